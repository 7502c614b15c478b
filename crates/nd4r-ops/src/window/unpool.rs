//! Max pooling that notes where each maximum lay, and its reverse.

use nd4r_indexing::{Dims, Shape, element_count};
use nd4r_kernels::window::pool_with_indices;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Pool, Pooling, Window, channels_last, work};
use crate::{
    Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Staging, Step, cost::Kernel,
    ensure, invalid,
};

/// ONNX's `MaxPool` with both outputs: the maxima, and their `int64` indices in the flattened input.
///
/// The first of equal elements wins. A window that has only padding gives an index of -1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgMaxPool {
    /// The pooling, whose kind must be the maximum.
    pub pool: Pool,
    /// Whether the spatial axes are flattened with the first varying fastest.
    pub column_major: bool,
}

impl Op for ArgMaxPool {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        ensure!(self.pool.kind == Pooling::Max, "only maxima have indices");
        Ok([self.pool.types(inputs)?[0], DType::I64][..].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::Shapes(PerOutput::from_elem(self.pool.infer(inputs)?.shapes()[0].clone(), 2)))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (geometry, order) = (self.pool.geometry(inputs[0])?, channels_last(inputs[0].rank()));
        let dtype = inputs[0].dtype;
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let [depth, height, width] = geometry.axes.map(|axis| axis.input);
        let [z, y, x] =
            if self.column_major { [1, depth, depth * height] } else { [height * width, width, 1] };
        let steps = [geometry.channels * depth * height * width, depth * height * width, z, y, x];
        let work = work::slide(Kernel::Pool, DType::I64, &geometry).times(2);
        let cpu = context.cpu_for_work(&work).clone();
        let staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
        staging.cast(0, wide).narrow(0, wide, dtype).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let [maxima, indices] = call.outputs else { unreachable!("the op has two outputs") };
                pool_with_indices(&cpu, wide, &geometry, steps, call.inputs[0].bytes, [maxima, indices]);
                Ok(())
            });
            step?.with_work(work).in_order(0, &order)?.in_order(1, &order)
        })
    }
}

/// ONNX's `MaxUnpool`: zeros, with the elements of input 0 at the flat `int64` indices of input 1.
///
/// Of elements with the same index, the last in row-major order wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unpool {
    /// The taps along each spatial axis of the pooling that this reverses.
    pub kernel: Dims<usize>,
    /// How its window moved.
    pub window: Window,
    /// The shape of the output. `None` is the smallest that pools to the input's.
    pub shape: Option<Integers>,
}

impl Op for Unpool {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[self.shape.as_ref()], 2, inputs)?;
        ensure!(inputs[1] == DType::I64, "the indices must be int64, but have type {}", inputs[1]);
        Ok([inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (x, indices) = (inputs[0].shape(), inputs[1].shape());
        ensure!(x == indices, "expected indices of shape {x:?}, found {indices:?}");
        let smallest = self.window.smallest_input(x, &self.kernel)?;
        let shape = self.shape.as_ref().map_or(Ok(smallest), |shape| shape.sizes(inputs, "the shape"))?;
        ensure!(shape.len() == x.len(), "cannot unpool {x:?} to {shape:?}: the ranks differ");
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (size, len) = (inputs[0].dtype.size(), element_count(&shapes[0])?);
        Staging::new(inputs, context).contiguous(0).contiguous(1).bind(|_| {
            let step = Step::new(shapes, move |call| {
                call.outputs[0].fill(0);
                for (element, &index) in
                    call.inputs[0].bytes.chunks_exact(size).zip(call.inputs[1].data::<i64>())
                {
                    let at = usize::try_from(index).ok().filter(|&at| at < len);
                    let at =
                        at.ok_or_else(|| invalid!("index {index} is out of range for {len} elements"))?;
                    call.outputs[0][at * size..][..size].copy_from_slice(element);
                }
                Ok(())
            });
            Ok(step?.even_if_empty(true))
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[self.shape.as_ref()], input)
    }
}
