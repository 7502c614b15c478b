//! A run of bound steps, and how each gets its storage.

use std::{mem, ops::Range, time::Instant};

use nd4r_array::{DType, Layout};
use nd4r_memory::Buffer;
use nd4r_ops::{Allocate, Call, Need, PerOutput, Step, View, invalid};
use smallvec::SmallVec;

use super::{
    Run, finite,
    store::{Location, Place, Store, outside_workspace},
};
use crate::{
    Error, Result,
    code::{SlotId, Task},
};

/// Consecutive tasks that were bound together and share a layout of the workspace.
#[derive(Default)]
pub(super) struct Segment {
    pub(super) steps: Vec<Bound>,
    /// The task after its last.
    pub(super) end: usize,
    pub(super) workspace: usize,
    /// The slots from outside that it reads, with their stamps when it was bound.
    pub(super) stamps: Vec<(SlotId, u64)>,
    /// The slots whose data decided its shapes, and that data.
    pub(super) watched: Vec<SlotId>,
    pub(super) values: Vec<u8>,
}

pub(super) struct Bound {
    pub(super) task: usize,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// `to` is this range of the bytes of `from`.
    View {
        from: SlotId,
        to: SlotId,
        range: Range<usize>,
    },
    Run(Running),
}

pub(super) struct Running {
    pub(super) step: Step,
    /// Empty for a late step.
    pub(super) targets: PerOutput<Target>,
    pub(super) scratch: Range<usize>,
    /// A rough measure of its work: the bytes that it reads and writes.
    weight: usize,
}

/// Where an output goes.
pub(super) enum Target {
    Workspace(Range<usize>),
    /// Over this input.
    Over(usize),
    /// Into the slot's own cell, or over the given input if nothing else refers to that.
    Cell {
        len: usize,
        overwrite: Option<usize>,
    },
}

impl Work {
    /// Every output goes to its cell until the segment is planned.
    pub(super) fn run(step: Step, task: &Task, store: &Store) -> Self {
        let bytes = |slot: SlotId| store.slots[slot].layout.len() * store.slots[slot].dtype.size();
        let outputs = task.outputs.clone().take(step.layouts().len());
        let targets =
            outputs.clone().map(|slot| Target::Cell { len: bytes(slot), overwrite: None }).collect();
        let weight = task
            .inputs
            .iter()
            .map(|input| input.0)
            .chain(outputs)
            .map(bytes)
            .fold(256, usize::saturating_add);
        Self::Run(Running { step, targets, scratch: 0..0, weight })
    }
}

impl Segment {
    pub(super) fn clear(&mut self) {
        self.steps.clear();
        self.stamps.clear();
        self.watched.clear();
        self.values.clear();
    }

    /// Runs the steps. An error comes with the number of its task.
    #[inline]
    pub(super) fn run(&self, store: &mut Store, run: &mut Run<'_, '_>) -> Result<(), (usize, Error)> {
        if store.workspace.len() < self.workspace {
            store
                .workspace
                .resize_for_overwrite(self.workspace)
                .map_err(|error| (self.largest_task(), error.into()))?;
        }
        for Bound { task, work } in &self.steps {
            match work {
                Work::View { from, to, range } => {
                    let Location { place, range: Range { start, .. } } = store.slots[*from].at;
                    store.slots[*to].at = Location { place, range: start + range.start..start + range.end };
                }
                Work::Run(running) => {
                    running.run_watched(*task, store, run).map_err(|error| (*task, error))?
                }
            }
        }
        Ok(())
    }

    fn largest_task(&self) -> usize {
        let weight = |it: &&Bound| if let Work::Run(running) = &it.work { running.weight } else { 0 };
        self.steps.iter().max_by_key(weight).map_or(self.end - 1, |it| it.task)
    }
}

impl Running {
    #[inline]
    fn run_watched(&self, number: usize, store: &mut Store, run: &mut Run<'_, '_>) -> Result<()> {
        let task = &run.program.code.tasks[number];
        let before = run
            .program
            .check_finite
            .then(|| finite::survey(task.inputs.iter().filter(reads).map(|it| it.0), store, run));
        let start = run.options.profile.is_some().then(Instant::now);
        self.run(task, store, run)?;
        if let (Some(profile), Some(start)) = (&mut run.options.profile, start) {
            let step = &mut profile.steps[number];
            (step.time, step.calls) = (step.time + start.elapsed(), step.calls + 1);
            store.slots[task.outputs.start].layout.shape().clone_into(&mut step.shape);
        }
        if let Some(before) = before {
            finite::survey(task.outputs.clone(), store, run)?.no_worse_than(before?)?;
        }
        run.spend(self.weight)
    }

    #[inline]
    fn run(&self, task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
        let mut overwritten = SmallVec::<[(usize, usize); 4]>::new();
        for (output, target) in self.targets.iter().enumerate() {
            let slot = task.outputs.start + output;
            match *target {
                Target::Workspace(ref range) => {
                    store.slots[slot].at = Location { place: Place::Workspace, range: range.clone() }
                }
                Target::Cell { len, overwrite }
                    if overwrite.is_none_or(|input| !is_spare(input, task, store)) =>
                {
                    store.claim(slot, len)?;
                }
                Target::Over(input) | Target::Cell { overwrite: Some(input), .. } => {
                    store.slots[slot].at = store.slots[task.inputs[input].0].at.clone();
                    overwritten.push((output, input));
                }
                Target::Cell { overwrite: None, .. } => unreachable!("the guard above takes it"),
            }
        }
        if !self.targets.is_empty() {
            return self.call(task, &overwritten, &mut (), store, run);
        }
        let cell = |slot: SlotId| {
            (store.slots[slot].dtype, mem::take(&mut store.cells[store.slots[slot].cell]), None)
        };
        let mut late = Late(task.outputs.clone().map(cell).collect());
        self.call(task, &[], &mut late, store, run)?;
        for (slot, (_, cell, layout)) in task.outputs.clone().zip(late.0) {
            let (held, len) = (&mut store.slots[slot], cell.len());
            held.set_layout(&layout.ok_or_else(|| invalid!("the op did not ask for all of its outputs"))?);
            held.at = Location { place: Place::Cell(held.cell), range: 0..len };
            store.cells[held.cell] = cell;
        }
        Ok(())
    }

    /// Lends the step its outputs and scratch space, and its inputs from what is left.
    #[inline]
    fn call(
        &self,
        task: &Task,
        overwritten: &[(usize, usize)],
        late: &mut dyn Allocate,
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<()> {
        let Store { slots, workspace, cells, known, .. } = store;
        let count = self.targets.len();
        let mut borrowed = SmallVec::<[(usize, usize, Buffer); 2]>::new();
        let mut writes = SmallVec::<[(usize, usize, usize); 4]>::new();
        for (output, slot) in slots[task.outputs.start..][..count].iter().enumerate() {
            match slot.at.place {
                _ if slot.at.range.is_empty() => {}
                Place::Cell(cell) => borrowed.push((output, cell, mem::take(&mut cells[cell]))),
                _ => writes.push((slot.at.range.start, slot.at.range.end, output)),
            }
        }
        if !self.scratch.is_empty() {
            writes.push((self.scratch.start, self.scratch.end, count));
        }
        writes.sort_unstable();
        let outcome = {
            let mut outputs: SmallVec<[&mut [u8]; 4]> = (0..=count).map(|_| Default::default()).collect();
            for (output, _, buffer) in &mut borrowed {
                outputs[*output] = &mut buffer[slots[task.outputs.start + *output].at.range.clone()];
            }
            let (mut rest, mut gaps) = ((0, &mut workspace[..]), SmallVec::<[(usize, &[u8]); 4]>::new());
            for &(start, end, output) in &writes {
                let (gap, tail) = rest.1.split_at_mut(start - rest.0);
                gaps.push((rest.0, gap));
                (outputs[output], rest.1) = tail.split_at_mut(end - start);
                rest.0 = end;
            }
            let view = |(input, &(slot, need)): (usize, &(SlotId, Need))| {
                let Location { place, range } = &slots[slot].at;
                if need == Need::Shape || range.is_empty() || overwritten.iter().any(|pair| pair.1 == input) {
                    return slots[slot].view(&[]);
                }
                let (start, bytes) = match outside_workspace(*place, cells, known, run.inputs) {
                    Some(bytes) => (0, bytes),
                    None => {
                        *gaps.iter().find(|gap| range.end <= gap.0 + gap.1.len()).unwrap_or(&(rest.0, rest.1))
                    }
                };
                slots[slot].view(&bytes[range.start - start..range.end - start])
            };
            let inputs: SmallVec<[View<'_>; 6]> = task.inputs.iter().enumerate().map(view).collect();
            let (scratch, outputs) = outputs.split_last_mut().expect("the scratch space is last");
            self.step.run(Call { inputs: &inputs, outputs, overwritten, scratch, late })
        };
        borrowed.into_iter().for_each(|(_, cell, buffer)| cells[cell] = buffer);
        Ok(outcome?)
    }
}

fn reads(input: &&(SlotId, Need)) -> bool {
    input.1 != Need::Shape
}

/// Whether an input lies in a cell to which no other input and no slot that is still needed refers.
#[inline]
fn is_spare(input: usize, task: &Task, store: &Store) -> bool {
    let place = store.slots[task.inputs[input].0].at.place;
    let shares = |slot: &SlotId| store.slots[*slot].at.place == place;
    matches!(place, Place::Cell(_))
        && task.inputs.iter().filter(reads).filter(|it| shares(&it.0)).count() == 1
        && task.survivors.as_ref().is_some_and(|survivors| !survivors.iter().any(shares))
}

/// The cells of a late step's outputs, with the layouts that it asked for.
struct Late(PerOutput<(DType, Buffer, Option<Layout>)>);

impl Allocate for Late {
    fn allocate(&mut self, output: usize, shape: &[usize]) -> nd4r_ops::Result<&mut [u8]> {
        let (dtype, cell, layout) = &mut self.0[output];
        cell.resize_for_overwrite(layout.insert(Layout::contiguous(shape)?).len() * dtype.size())?;
        Ok(cell)
    }
}
