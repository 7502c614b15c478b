//! States what shape a tensor must have.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, ensure};

/// Passes input 0 on as a view, unless it has the wrong shape. An op that is expanded into others can then
/// refuse in its own words what they would broadcast.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conform {
    /// What the error calls the tensor.
    pub name: String,
    /// One for each axis that it must have.
    pub extents: Vec<Extent>,
}

/// The size that an axis must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Extent<T = usize> {
    /// Any.
    Any,
    /// This one.
    Is(usize),
    /// That of an axis of another tensor. [`Conform`] has that as the input with this number.
    Like(T, usize),
}

impl Op for Conform {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let last =
            self.extents.iter().map(|extent| if let Extent::Like(input, _) = extent { *input } else { 0 });
        let last = last.max().unwrap_or(0);
        ensure!(
            inputs.len().checked_sub(1) == Some(last),
            "expected inputs 0 to {last}, found {}",
            inputs.len()
        );
        Ok([inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let size = |extent: &Extent| match *extent {
            Extent::Any => None,
            Extent::Is(size) => Some(size),
            Extent::Like(input, axis) => inputs[input].shape().get(axis).copied(),
        };
        let (shape, sizes) = (inputs[0].shape(), self.extents.iter().map(size));
        ensure!(
            shape.len() == sizes.len()
                && sizes.clone().zip(shape).all(|(size, own)| size.is_none_or(|it| it == *own)),
            "{} must have shape [{}], but has {shape:?}",
            self.name,
            sizes
                .map(|size| size.map_or("_".to_owned(), |size| size.to_string()))
                .collect::<Vec<_>>()
                .join(", ")
        );
        Ok(Inferred::one(shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], _: &Context) -> Result<Binding> {
        Ok(Binding::View(inputs[0].layout.clone()))
    }

    fn rank(&self, _: &[usize]) -> Option<usize> {
        Some(self.extents.len())
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Shape }
    }
}
