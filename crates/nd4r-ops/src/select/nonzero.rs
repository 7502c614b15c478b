//! The indices of the elements that are not zero.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, elements_mut};

/// The indices of the elements that are not zero, in row-major order, as `int64` of shape `[rank, count]`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NonZero;

impl Op for NonZero {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [_] = arity(inputs)?;
        Ok([DType::I64].into())
    }

    fn infer(&self, _: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        Staging::new(inputs, context).contiguous(0).cast(0, DType::Bool).bind(|_| {
            Ok(Step::late(|call| {
                let (mask, shape) = (call.inputs[0].bytes, call.inputs[0].shape());
                let count = mask.iter().filter(|&&flag| flag != 0).count();
                let indices = elements_mut::<i64>(call.late.allocate(0, &[shape.len(), count])?);
                let positions = (0..mask.len()).filter(|&position| mask[position] != 0);
                for (found, mut position) in positions.enumerate() {
                    for (axis, &size) in shape.iter().enumerate().rev() {
                        (indices[axis * count + found], position) =
                            ((position % size) as i64, position / size);
                    }
                }
                Ok(())
            }))
        })
    }
}
