//! Antialiased resizing, one axis at a time.

use std::ops::Range;

use nd4r_indexing::{Shape, resolve_axis};
use nd4r_kernels::resample::{Filter, Resampler};
use nd4r_memory::budget;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure};

/// Resizes one axis as Pillow does. `uint8` and `uint16` are rounded and clamped, and floats are not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resample {
    /// The axis.
    pub axis: isize,
    /// Its new size.
    pub size: usize,
    /// The part of the resized axis that is computed and returned.
    pub window: Range<usize>,
    /// How samples are weighed.
    pub filter: Filter,
}

impl Op for Resample {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        match arity(inputs)? {
            [x] if Resampler::TYPES.contains(&x.computed_as()) => Ok([x].into()),
            [x] => Err(Error::unsupported_type("resizing", x)),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (Self { size, window, .. }, mut shape) = (self, Shape::from_slice(inputs[0].shape()));
        let axis = resolve_axis(self.axis, shape.len())?;
        ensure!(
            window.start <= window.end && window.end <= *size,
            "{window:?} is not a part of {size} samples"
        );
        ensure!(shape[axis] > 0, "cannot resize axis {axis} of {shape:?}, which is empty");
        shape[axis] = window.len();
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let Fact { dtype, layout, .. } = inputs[0];
        let (axis, order) = (resolve_axis(self.axis, layout.rank())?, layout.order());
        let from = layout.shape()[axis];
        let inner = order
            .iter()
            .rev()
            .take_while(|&&other| other != axis)
            .map(|&other| layout.shape()[other])
            .product();
        let computed = dtype.computed_as();
        budget::check(Resampler::footprint(self.filter, from, self.size, self.window.len()))?;
        let resampler = Resampler::new(computed, self.filter, from, self.size, self.window.clone());
        let cpu = context.cpu_for((layout.len() / from).saturating_mul(from.max(self.window.len()))).clone();
        let staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
        staging.cast(0, computed).narrow(0, computed, dtype).bind(|_| {
            let step = Step::new(shapes, move |call| {
                resampler.run(&cpu, call.inputs[0].bytes, inner, call.outputs[0]);
                Ok(())
            });
            step?.in_order(0, &order)
        })
    }
}
