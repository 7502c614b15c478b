//! The distinct elements or slices.

use bytemuck::cast_slice;
use nd4r_indexing::{Shape, resolve_axis};
use nd4r_kernels::sort::{Distinct, carrier};
use nd4r_types::{DType, converter};
use serde::{Deserialize, Serialize};

use super::sorting;
use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity};

/// The distinct elements, or the distinct slices along an axis. All NaNs count as one.
///
/// The other outputs are `int64` vectors, and follow the values in the order of the flags that ask for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unique {
    /// The axis whose slices are compared, or `None` for the elements in row-major order.
    pub axis: Option<isize>,
    /// Whether the values ascend. If not, they come as they first appear.
    pub sorted: bool,
    /// Whether to give the index at which each value first appears.
    pub indices: bool,
    /// Whether to give the index among the values of each element or slice.
    pub inverse: bool,
    /// Whether to give how often each value appears.
    pub counts: bool,
}

impl Op for Unique {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let extras = [self.indices, self.inverse, self.counts].into_iter().filter(|&wanted| wanted);
        Ok(arity::<1>(inputs)?.into_iter().chain(extras.map(|_| DType::I64)).collect())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.axis.map(|axis| resolve_axis(axis, inputs[0].rank())).transpose()?;
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let (x, op, result) = (inputs[0], *self, inputs[0].dtype);
        let (shape, axis) = match self.axis {
            Some(axis) => (Shape::from_slice(x.shape()), resolve_axis(axis, x.rank())?),
            None => (Shape::from_elem(x.layout.len(), 1), 0),
        };
        let (outer, inner): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let (dtype, cpu) = (carrier(x.dtype, shape[axis]), context.cpu_for_work(&sorting(&x)));
        let distinct =
            Distinct::new(cpu, dtype, [shape[axis], outer * inner], op.sorted, op.indices || op.inverse);
        let order = (axis..x.rank().min(axis + 1)).chain(0..axis).chain(axis + 1..x.rank());
        let (scratch, convert) = (distinct.scratch(), converter(dtype, result));
        let step = Step::late(move |call| {
            let groups = distinct.run(call.inputs[0].bytes, call.scratch);
            let mut shape = shape.clone();
            shape[axis] = groups.firsts.len();
            let values = call.late.allocate(0, &shape)?;
            if !values.is_empty() {
                let (mut values, bytes) = (values, inner * dtype.size());
                for piece in 0..outer {
                    for run in groups.firsts.chunk_by(|a, b| outer == 1 && a + 1 == *b) {
                        let target = values.split_off_mut(..run.len() * inner * result.size());
                        let source = &groups.records[(run[0] as usize * outer + piece) * bytes..];
                        convert(&source[..run.len() * bytes], target.expect("each group has its place"));
                    }
                }
            }
            let extras =
                [(op.indices, groups.firsts), (op.inverse, groups.inverse), (op.counts, groups.counts)];
            for (output, (_, list)) in (1..).zip(extras.into_iter().filter(|extra| extra.0)) {
                call.late.allocate(output, &[list.len()])?.copy_from_slice(cast_slice(list));
            }
            Ok(())
        });
        Staging::new(inputs, context)
            .dense_in(0, order)
            .cast(0, dtype)
            .bind(|_| Ok(step.with_scratch(scratch).with_work(sorting(&x))))
    }
}
