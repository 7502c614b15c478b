//! Turns a condition on the data into an error.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure};

/// Passes its first input on, unless some element of the second is true. A function that refuses some values
/// then does so in a compiled program too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guard {
    /// The error.
    pub message: String,
}

impl Op for Guard {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, faults] = arity(inputs)?;
        ensure!(faults == DType::Bool, "the condition must be bool, found {faults}");
        Ok([x].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let message = self.message.clone();
        let step = Step::new(shapes, move |call| {
            ensure!(call.inputs[1].bytes.iter().all(|&fault| fault == 0), "{message}");
            call.outputs[0].copy_from_slice(call.inputs[0].bytes);
            Ok(())
        });
        Staging::new(inputs, context).contiguous(0).contiguous(1).bind(|_| step)
    }
}
