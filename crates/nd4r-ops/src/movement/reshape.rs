//! The same elements in row-major order under another shape: a view if the strides allow, else a copy.

use nd4r_indexing::{Shape, copy::Plan, element_count, resolve_axis};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::copy_step;
use crate::{Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, arity, invalid};

/// Gives the elements a new shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reshape {
    /// The new shape. One size may be -1, for whatever is left.
    pub shape: Integers,
    /// Whether a size of 0 stands for the input's size on that axis, as in ONNX without `allowzero`.
    pub zero_copies: bool,
}

impl Op for Reshape {
    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        match self.shape {
            Integers::Fixed(ref sizes) => Some(sizes.len()),
            Integers::ShapeOf(input) => Some(inputs[input]),
            Integers::Input(_) => None,
        }
    }

    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.shape)], 1, inputs)?;
        Ok([inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (old, wanted) = (inputs[0].shape(), self.shape.get(inputs, "the shape")?);
        let refuse = |why: &str| invalid!("cannot reshape {old:?} to {wanted:?}: {why}");
        let (mut shape, mut open) = (Shape::new(), None);
        for (axis, &size) in wanted.iter().enumerate() {
            shape.push(match size {
                -1 if open.replace(axis).is_none() => 1,
                ..0 => return Err(refuse("only one size may be negative, and it must be -1")),
                0 if self.zero_copies => *old.get(axis).ok_or_else(|| refuse("a 0 has no size to copy"))?,
                _ => usize::try_from(size).unwrap_or(usize::MAX),
            });
        }
        let (given, count) = (element_count(&shape)?, inputs[0].layout.len());
        match open {
            Some(_) if given == 0 => return Err(refuse("beside a size of 0, -1 could be any size")),
            Some(axis) if count.is_multiple_of(given) => shape[axis] = count / given,
            None if given == count => {}
            _ => return Err(refuse("the element counts differ")),
        }
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        view_or_copy(&inputs[0], shapes, context)
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.shape)], input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// Makes a matrix: the axes before `axis` become its rows, and the others its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flatten {
    /// The first axis of the columns. It may equal the rank.
    pub axis: isize,
}

impl Op for Flatten {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Ok(arity::<1>(inputs)?.into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let rank = inputs[0].rank();
        let axis = if self.axis == rank as isize { rank } else { resolve_axis(self.axis, rank)? };
        let (rows, columns) = inputs[0].shape().split_at(axis);
        Ok(Inferred::one(&[rows.iter().product(), columns.iter().product()]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        view_or_copy(&inputs[0], shapes, context)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// Lays the elements out in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contiguous {
    /// Whether to copy even an input that is in that order already.
    pub always_copy: bool,
}

impl Op for Contiguous {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Ok(arity::<1>(inputs)?.into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        if inputs[0].layout.is_contiguous() && !self.always_copy {
            return Ok(Binding::View(inputs[0].layout.clone()));
        }
        packed(&inputs[0], shapes, context)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

pub(super) fn view_or_copy(input: &Fact<'_>, shapes: &[Shape], context: &Context) -> Result<Binding> {
    input
        .layout
        .reshape(&shapes[0])?
        .map_or_else(|| packed(input, shapes, context), |view| Ok(Binding::View(view)))
}

fn packed(input: &Fact<'_>, shapes: &[Shape], context: &Context) -> Result<Binding> {
    Ok(copy_step(Plan::packing(input.dtype.size(), input.layout), shapes, context)?.into())
}
