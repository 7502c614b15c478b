//! The largest, the mean or the sum of each window.

use nd4r_indexing::{Dims, Shape};
use nd4r_kernels::window::{Geometry, Pooling, pool};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    Window,
    geometry::{channels_last, output_shape},
    work,
};
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Kernel,
};

/// Pools each channel of `[batch, channels, spatial...]`, as ONNX's `MaxPool` and `AveragePool` do.
///
/// It takes floats, and for the maximum also `u8` and `i8`. Padding never wins a maximum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    /// What is taken of each window.
    pub kind: Pooling,
    /// The taps along each spatial axis.
    pub kernel: Dims<usize>,
    /// How the window moves.
    pub window: Window,
    /// Whether a last window that hangs over the padded end is kept.
    pub ceil_mode: bool,
}

impl Pool {
    pub(super) fn geometry(&self, input: Fact<'_>) -> Result<Geometry> {
        self.window.geometry(input.shape(), &self.kernel, self.ceil_mode)
    }
}

impl Op for Pool {
    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }

    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [dtype] = arity(inputs)?;
        if self.kind.serves(dtype.computed_as()) {
            Ok([dtype].into())
        } else {
            Err(Error::unsupported_type(self.label(), dtype))
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let geometry = self.geometry(inputs[0])?;
        Ok(Inferred::one(&output_shape(&geometry, geometry.channels, inputs[0].rank())?))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (kind, geometry, order) = (self.kind, self.geometry(inputs[0])?, channels_last(inputs[0].rank()));
        let (dtype, wide) = (inputs[0].dtype, inputs[0].dtype.computed_as());
        let work = work::slide(Kernel::Pool, wide, &geometry);
        let cpu = context.cpu_for_work(&work).clone();
        Staging::new(inputs, context)
            .dense_in(0, order.iter().copied())
            .cast(0, wide)
            .narrow(0, wide, dtype)
            .bind(|_| {
                let step = Step::new(shapes, move |call| {
                    pool(&cpu, wide, &geometry, kind, call.inputs[0].bytes, call.outputs[0]);
                    Ok(())
                });
                step?.with_work(work).in_order(0, &order)
            })
    }

    fn label(&self) -> String {
        match self.kind {
            Pooling::Max => "MaxPool",
            Pooling::Average { .. } => "AveragePool",
            Pooling::Sum => "SumPool",
        }
        .to_owned()
    }
}
