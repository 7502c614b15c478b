//! Tensors that repeat one value.

use nd4r_indexing::{Layout, Shape};
use nd4r_kernels::copy::pack;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::shape_from;
use crate::{Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Step, arity, cost::Work, ensure};

/// Repeats one number, by strides of zero, to fill a shape. The inputs are the number, at any rank, and the
/// shape as integers. This is ONNX's `ConstantOfShape`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fill;

impl Op for Fill {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [value, shape] = arity(inputs)?;
        ensure!(shape.is_integer(), "the shape must be integers, but has type {shape}");
        Ok([value].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let value = inputs[0].layout;
        ensure!(value.len() == 1, "the fill value must be one number, but has shape {:?}", value.shape());
        Ok(Inferred::one(&shape_from(&inputs[1])?))
    }

    fn bind(&self, _: &[Fact<'_>], shapes: &[Shape], _: &Context) -> Result<Binding> {
        Ok(Binding::View(Layout::scalar().broadcast_to(&shapes[0])?))
    }

    fn needs(&self, input: usize) -> Need {
        if input == 1 { Need::Value } else { Need::Data }
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// A dense tensor with the shape and axis order of input 0, and the type and broadcast elements of input 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FullLike;

impl Op for FullLike {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [_, value] = arity(inputs)?;
        Ok([value].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        inputs[1].layout.broadcast_to(inputs[0].shape())?;
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (order, dtype) = (inputs[0].layout.order(), inputs[1].dtype);
        let source = inputs[1].layout.broadcast_to(&shapes[0])?.permute(&order)?;
        let work = Work::copy(source.len() * dtype.size());
        let cpu = context.cpu_for_work(&work).clone();
        let step = Step::new(shapes, move |call| {
            pack(&cpu, call.inputs[1].bytes, dtype, &source, call.outputs[0], dtype);
            Ok(())
        })?;
        Ok(step.with_work(work).in_order(0, &order)?.into())
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Shape } else { Need::Data }
    }

    fn handles_codes(&self) -> bool {
        true
    }
}
