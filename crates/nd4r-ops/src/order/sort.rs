//! Sorting along an axis, in full or as far as the first few elements.

use nd4r_indexing::{Shape, resolve_axis};
use nd4r_kernels::sort::{Order, Sorter, carrier};
use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};

use super::sorting;
use crate::{
    Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, arity, elements_mut,
    ensure, invalid, reduction::order_with_innermost,
};

/// The elements sorted along an axis, or the `int64` indices that sort them. That axis is innermost in the
/// output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sort {
    /// The axis.
    pub axis: isize,
    /// Whether the largest come first, and NaN before them.
    pub descending: bool,
    /// Whether the output is the indices. Equal elements keep their order.
    pub indices: bool,
}

impl Op for Sort {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x] = arity(inputs)?;
        Ok([if self.indices { DType::I64 } else { x }].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        resolve_axis(self.axis, inputs[0].rank())?;
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let order = Order { descending: self.descending, keep: shapes[0][axis], indices: self.indices };
        bind(inputs, shapes, context, axis, order, !self.indices)
    }
}

/// The `k` largest or smallest elements along an axis, best first, and their `int64` indices. Of equal
/// elements the earlier comes first, and NaN counts as largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopK {
    /// How many, or `None` if a second input says so.
    pub k: Option<usize>,
    /// The axis.
    pub axis: isize,
    /// Whether the largest are wanted.
    pub largest: bool,
}

impl Op for TopK {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let x = if self.k.is_some() { arity::<1>(inputs)?[0] } else { arity::<2>(inputs)?[0] };
        Ok([x, DType::I64].into_iter().collect())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (mut shape, axis) =
            (Shape::from_slice(inputs[0].shape()), resolve_axis(self.axis, inputs[0].rank())?);
        let k = match self.k.map_or_else(|| inputs[1].scalar("k"), |k| Ok(k.into()))? {
            Scalar::Int(k) => k,
            _ => return Err(invalid!("k must be an integer, but has type {}", inputs[1].dtype)),
        };
        ensure!(
            (0..=shape[axis] as i128).contains(&k),
            "cannot take {k} elements from axis {axis} of {shape:?}"
        );
        shape[axis] = k as usize;
        Ok(Inferred::Shapes(smallvec::smallvec![shape; 2]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let order = Order { descending: self.largest, keep: shapes[0][axis], indices: true };
        bind(inputs, shapes, context, axis, order, true)
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Value }
    }
}

/// The outputs are the values and then the indices, as far as each is wanted.
fn bind(
    inputs: &[Fact<'_>],
    shapes: &[Shape],
    context: &Context,
    axis: usize,
    order: Order,
    values: bool,
) -> Result<Binding> {
    let (x, len) = (inputs[0], inputs[0].shape()[axis]);
    let (nesting, dtype) = (order_with_innermost(x.layout, axis), carrier(x.dtype, len));
    let rows = x.layout.len() / len.max(1);
    let sorter = Sorter::new(context.cpu_for_work(&sorting(&x)), dtype, [rows, len], order);
    let staging = Staging::new(inputs, context).dense_in(0, nesting.iter().copied()).cast(0, dtype);
    if values { staging.narrow(0, dtype, x.dtype) } else { staging }.bind(|_| {
        let scratch = sorter.scratch();
        let step = Step::new(shapes, move |call| {
            let mut outputs = call.outputs.iter_mut().map(|bytes| &mut **bytes);
            let values = if values { outputs.next().unwrap_or_default() } else { &mut [] };
            sorter.run(
                call.inputs[0].bytes,
                values,
                elements_mut(outputs.next().unwrap_or_default()),
                call.scratch,
            );
            Ok(())
        })?;
        (0..shapes.len()).try_fold(step.with_scratch(scratch).with_work(sorting(&x)), |step, output| {
            step.in_order(output, &nesting)
        })
    })
}
