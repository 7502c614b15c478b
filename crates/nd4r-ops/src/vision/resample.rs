//! Antialiased resizing, one axis at a time.

use std::ops::Range;

use nd4r_indexing::{Shape, element_count, resolve_axis};
use nd4r_kernels::resample::{Filter, Resampler, Table};
use nd4r_memory::{ALIGNMENT, budget};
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
    let plan = |from: &[usize], to: &[usize], mut tables: Vec<(usize, Table)>| {
        let mut table = |axis: usize| Some(tables.swap_remove(tables.iter().position(|it| it.0 == axis)?).1);
        let resampler = Resampler::new(
            wide,
            order.iter().map(|&axis| (from[axis], table(axis))).collect(),
            filling.into(),
        );
        let (inputs, outputs) = (element_count(from)?, element_count(to)?);
        let nanos = inputs.max(outputs) / 8 + 3 * outputs / resampler.run_length().max(1);
        let work = Work::compute(nanos, (inputs + outputs).saturating_mul(wide.size()));
        Ok::<_, Error>((resampler, context.cpu_for_work(&work).clone(), work))
    };
    // Samples with few channels are slow to make, so that is done before the outer axes multiply their number.
    tables.sort_by_key(|table| order.iter().position(|&axis| axis == table.0));
    let (innermost, mut between) = (tables[tables.len() - 1].0, Shape::from_slice(layout.shape()));
    between[innermost] = shapes[0][innermost];
    let inside = order.iter().rev().take_while(|&&axis| axis != innermost).map(|&axis| between[axis]);
    let smaller = element_count(&between).ok().filter(|&count| count < shapes[0].iter().product());
    let (first, len) = match smaller.filter(|_| inside.product::<usize>() < 8) {
        Some(count) => {
            (Some(plan(layout.shape(), &between, Vec::from_iter(tables.pop()))?), count * wide.size())
        }
        None => (None, 0),
    };
    let (resampler, cpu, work) =
        plan(if first.is_some() { &between } else { layout.shape() }, &shapes[0], tables)?;
    let staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
    staging.cast(0, wide).narrow(0, wide, dtype).bind(|_| {
        let scratch = len.next_multiple_of(ALIGNMENT).saturating_add(resampler.scratch(&cpu));
        let works = first.as_ref().map(|first| first.2).into_iter().chain([work]);
        let step = Step::new(shapes, move |call| {
            let (mut source, (held, scratch)) =
                (call.inputs[0].bytes, call.scratch.split_at_mut(len.next_multiple_of(ALIGNMENT)));
            if let Some((resampler, cpu, _)) = &first {
                resampler.run(cpu, source, &mut held[..len], &mut []);
                source = held;
            }
            resampler.run(&cpu, source, call.outputs[0], scratch);
            Ok(())
        });
        works.fold(step?, Step::with_work).with_scratch(scratch).in_order(0, &order)
    })
}
