//! A tensor's shape as data.

use nd4r_indexing::{Dims, Interval, Shape};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Step, arity};

/// The sizes of the axes `start..end`, as an `int64` vector. Both may count from the end, and are clamped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShapeOf {
    /// The first axis.
    pub start: i64,
    /// The axis to stop short of. `None` is the rank.
    pub end: Option<i64>,
}

impl ShapeOf {
    fn sizes(self, shape: &[usize]) -> Dims<i64> {
        let axes = Interval { start: Some(self.start), end: self.end, step: 1 }.positions(shape.len());
        axes.into_iter().flatten().map(|axis| shape[axis] as i64).collect()
    }
}

impl Op for ShapeOf {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        arity::<1>(inputs).map(|_| [DType::I64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(&[self.sizes(inputs[0].shape()).len()]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], _: &Context) -> Result<Binding> {
        constant(shapes, self.sizes(inputs[0].shape()))
    }

    fn needs(&self, _: usize) -> Need {
        Need::Shape
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// The number of elements, as an `int64` of rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size;

impl Op for Size {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        arity::<1>(inputs).map(|_| [DType::I64].into())
    }

    fn infer(&self, _: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(&[]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], _: &Context) -> Result<Binding> {
        constant(shapes, Dims::from_elem(inputs[0].layout.len() as i64, 1))
    }

    fn needs(&self, _: usize) -> Need {
        Need::Shape
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

pub(super) fn constant(shapes: &[Shape], values: Dims<i64>) -> Result<Binding> {
    let step = Step::new(shapes, move |mut call| {
        call.output(0).copy_from_slice(&values);
        Ok(())
    });
    step.map(Binding::Step)
}
