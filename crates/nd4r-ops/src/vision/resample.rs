//! Antialiased resizing, one axis at a time.

use std::ops::Range;

use nd4r_indexing::{Shape, element_count, resolve_axis};
use nd4r_kernels::resample::{Filter, Resampler, Table};
use nd4r_memory::budget;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
    window::kept_order,
};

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
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let from = inputs[0].shape()[axis];
        let reach = self.filter.radius() * (from as f64 / self.size as f64).max(1.0);
        budget::check(Table::footprint(reach, self.window.len()))?;
        let table = Table::pillow(self.filter, from, self.size, self.window.clone());
        bind_tables(inputs, shapes, context, inputs[0].dtype.computed_as(), vec![(axis, table)], 0.0)
    }
}

/// Binds the step that takes input 0 through a table on each of some axes, as `wide`.
pub(super) fn bind_tables(
    inputs: &[Fact<'_>],
    shapes: &[Shape],
    context: &Context,
    wide: DType,
    mut tables: Vec<(usize, Table)>,
    filling: f32,
) -> Result<Binding> {
    let (Fact { dtype, layout, .. }, order) = (inputs[0], kept_order(inputs[0].layout));
    let mut table = |axis: usize| Some(tables.swap_remove(tables.iter().position(|it| it.0 == axis)?).1);
    let axes = order.iter().map(|&axis| (layout.shape()[axis], table(axis))).collect();
    let resampler = Resampler::new(wide, axes, filling.into());
    let outputs = element_count(&shapes[0])?;
    let (most, slabs) = (layout.len().max(outputs), outputs / resampler.run_length().max(1));
    let work = Work::compute(most / 8 + 2 * slabs, (layout.len() + outputs).saturating_mul(wide.size()));
    let cpu = context.cpu_for_work(&work).clone();
    let staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
    staging.cast(0, wide).narrow(0, wide, dtype).bind(|_| {
        let scratch = resampler.scratch(&cpu);
        let step = Step::new(shapes, move |call| {
            resampler.run(&cpu, call.inputs[0].bytes, call.outputs[0], call.scratch);
            Ok(())
        });
        step?.with_scratch(scratch).with_work(work).in_order(0, &order)
    })
}
