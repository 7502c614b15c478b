//! Quantisation over the range that the data turn out to have.

use nd4r_indexing::Shape;
use nd4r_kernels::quantize;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
};

/// ONNX's `DynamicQuantizeLinear`: gives `uint8` codes for `float32` numbers, their scale and their zero point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DynamicQuantize;

impl Op for DynamicQuantize {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        match arity(inputs)? {
            [DType::F32] => Ok([DType::U8, DType::F32, DType::U8].into_iter().collect()),
            [other] => Err(Error::unsupported_type(self.label(), other)),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::Shapes([inputs[0].shape(), &[], &[]].into_iter().map(Shape::from_slice).collect()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (len, order) = (inputs[0].layout.len(), inputs[0].layout.order());
        let work = Work::compute(len / 4, 5 * len).flops(4 * len);
        let cpu = context.cpu_for_work(&work).clone();
        Staging::new(inputs, context).dense_in(0, order.iter().copied()).bind(|_| {
            let step = Step::new(shapes, move |mut call| {
                let (scale, zero) = quantize::dynamic(&cpu, call.inputs[0].data(), call.outputs[0]);
                call.output(1)[0] = scale;
                call.output(2)[0] = zero;
                Ok(())
            });
            step?.with_work(work).in_order(0, &order)
        })
    }
}
