//! Softmax and its logarithm.

use nd4r_indexing::{Shape, resolve_axis};
use nd4r_kernels::reduce::{Rows, softmax};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::order_with_innermost;
use super::row_work;
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Kernel,
};

/// The exponentials of the elements over their sum along an axis, which is innermost in the output.
///
/// Where that axis holds NaN or positive infinity, or nothing but negative infinity, the result is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Softmax {
    /// The axis along which the results sum to one.
    pub axis: isize,
    /// Whether the result is the logarithm of that.
    pub log: bool,
}

impl Op for Softmax {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x] = arity(inputs)?;
        if x.is_float() { Ok([x].into()) } else { Err(Error::unsupported_type(self.label(), x)) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        resolve_axis(self.axis, inputs[0].rank())?;
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, log) = (inputs[0], self.log);
        let axis = resolve_axis(self.axis, x.rank())?;
        let (order, len, dtype) =
            (order_with_innermost(x.layout, axis), x.shape()[axis], x.dtype.computed_as());
        let work = row_work(Kernel::Softmax, x.layout.len(), len, dtype);
        let cpu = context.cpu_for_work(&work).clone();
        let staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
        staging.cast(0, dtype).narrow(0, dtype, x.dtype).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let input = call.overwriter_of(0).is_none().then_some(call.inputs[0].bytes);
                softmax(&cpu, Rows { dtype, len, input, output: call.outputs[0] }, log);
                Ok(())
            });
            Ok(step?.with_work(work).in_order(0, &order)?.may_overwrite(0, 0))
        })
    }

    fn label(&self) -> String {
        if self.log { "LogSoftmax" } else { "Softmax" }.to_owned()
    }
}
