//! Profiles, trace spans and the check for NaN. A run that has none of them never comes here.

use std::time::Instant;

use tracing::span::EnteredSpan;

use super::{
    Run, finite,
    segment::{Running, reads},
    store::Store,
};
use crate::{FrameProfile, Profile, Result, StepProfile, code::Code};

/// A loop that has been entered and not yet left.
pub(super) struct OpenFrame {
    id: usize,
    since: Instant,
    _span: EnteredSpan,
}

impl Run<'_, '_> {
    #[cold]
    pub(super) fn open_frame(&mut self, id: usize) {
        let span = tracing::trace_span!("loop", name = &*self.program.code.frames[id].name);
        self.open.push(OpenFrame { id, since: Instant::now(), _span: span.entered() });
    }

    #[cold]
    pub(super) fn close_frame(&mut self, cycles: u64) {
        if let (Some(open), Some(profile)) = (self.open.pop(), &mut self.options.profile) {
            let frame = &mut profile.frames[open.id];
            (frame.cycles, frame.time) = (frame.cycles + cycles, frame.time + open.since.elapsed());
        }
    }
}

impl Running {
    /// `step` runs it.
    #[cold]
    pub(super) fn observe(
        &self,
        number: usize,
        store: &mut Store,
        run: &mut Run<'_, '_>,
        step: impl FnOnce(&mut Store, &Run<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let task = &run.program.code.tasks[number];
        let inputs = || task.inputs.iter().filter(reads).map(|input| input.0);
        let before = run.program.check_finite.then(|| finite::survey(inputs(), store, run));
        let (span, start) = (tracing::trace_span!("step", name = &*task.site), Instant::now());
        span.in_scope(|| step(store, run))?;
        if let Some(profile) = &mut run.options.profile {
            let step = &mut profile.steps[number];
            (step.time, step.calls) = (step.time + start.elapsed(), step.calls + 1);
            let bytes = |slot: usize| store.slots[slot].at.range.len() as u64;
            let (read, written): (u64, u64) =
                (inputs().map(bytes).sum(), task.outputs.clone().map(bytes).sum());
            (step.input_bytes, step.output_bytes) = (step.input_bytes + read, step.output_bytes + written);
            let start = |slot: usize| (store.slots[slot].at.place, store.slots[slot].at.range.start);
            step.in_place +=
                u64::from(written > 0 && inputs().any(|slot| start(slot) == start(task.outputs.start)));
            step.scratch_bytes = step.scratch_bytes.max(self.step.scratch());
            step.frame = run.open.last().map(|open| open.id);
            store.slots[task.outputs.start].layout.shape().clone_into(&mut step.shape);
            for open in &run.open {
                let frame = &mut profile.frames[open.id];
                (frame.input_bytes, frame.output_bytes) =
                    (frame.input_bytes + read, frame.output_bytes + written);
            }
        }
        if let Some(before) = before {
            finite::survey(task.outputs.clone(), store, run)?.no_worse_than(before?)?;
        }
        Ok(())
    }
}

impl Profile {
    pub(super) fn begin_run(&mut self, code: &Code) {
        if self.steps.len() != code.tasks.len() || self.frames.len() != code.frames.len() {
            let steps = code
                .tasks
                .iter()
                .map(|task| StepProfile { node: task.site.to_string(), ..Default::default() });
            let frames = code
                .frames
                .iter()
                .map(|frame| FrameProfile { name: frame.name.to_string(), ..Default::default() });
            *self = Self { runs: 0, steps: steps.collect(), frames: frames.collect() };
        }
        self.runs += 1;
    }
}
