//! A run of bound steps, and how each gets its storage.

use std::{mem, ops::Range, time::Instant};

use nd4r_array::{DType, Layout};
use nd4r_memory::Buffer;
use nd4r_ops::{Allocate, Call, Need, PerOutput, Step, View, invalid};
use smallvec::SmallVec;

use super::{
    Run, finite,
    store::{Location, Place, Slot, Store, outside_workspace},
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
    /// The most that any of its steps asks for.
    pub(super) scratch: usize,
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
        Self::Run(Running { step, targets, weight })
    }
}

impl Segment {
    pub(super) fn clear(&mut self) {
        self.scratch = 0;
        self.steps.clear();
        self.stamps.clear();
        self.watched.clear();
        self.values.clear();
    }

    /// Runs the steps. An error comes with the number of its task.
    #[inline]
    pub(super) fn run(&self, store: &mut Store, run: &mut Run<'_, '_>) -> Result<(), (usize, Error)> {
        for (buffer, len) in [(&mut store.workspace, self.workspace), (&mut store.scratch, self.scratch)] {
            if buffer.len() < len {
                buffer.resize_for_overwrite(len).map_err(|error| (self.largest_task(), error.into()))?;
            }
        }
        for Bound { task, work } in &self.steps {
            match work {
                Work::View { from, to, range } => {
                    let Location { place, range: Range { start, .. } } = store.slots[*from].at;
                    store.slots[*to].at = Location { place, range: start + range.start..start + range.end };
                }
                Work::Run(running) => {
                    let outcome = match run.program.check_finite || run.options.profile.is_some() {
                        true => running.run_watched(*task, store, run),
                        false => running.run(&run.program.code.tasks[*task], store, run),
                    };
                    outcome.and_then(|()| run.spend(running.weight)).map_err(|error| (*task, error))?;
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
    #[cold]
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
        Ok(())
    }

    #[inline]
    fn run(&self, task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
        if self.targets.is_empty() {
            return self.run_late(task, store, run);
        }
        let mut overwritten = SmallVec::<[(usize, usize); 8]>::new();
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
        self.call(task, &overwritten, &mut (), store, run)
    }

    #[inline(never)]
    fn run_late(&self, task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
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

    /// Lends the step its outputs, and its inputs from what is left.
    #[inline(always)]
    fn call(
        &self,
        task: &Task,
        overwritten: &[(usize, usize)],
        late: &mut dyn Allocate,
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<()> {
        let Store { slots, workspace, scratch, cells, known, .. } = store;
        let mut invoke = |outputs: &mut [&mut [u8]], gaps: &[(usize, &[u8])], cells: &[Buffer]| {
            let view = |input: usize| {
                let (slot, need) = task.inputs[input];
                let Location { place, range } = &slots[slot].at;
                if need == Need::Shape || range.is_empty() || overwritten.iter().any(|pair| pair.1 == input) {
                    return slots[slot].view(&[]);
                }
                let (start, bytes) = match outside_workspace(*place, cells, known, run.inputs) {
                    Some(bytes) => (0, bytes),
                    None => *gaps.iter().rfind(|gap| gap.0 <= range.start).expect("a gap starts at 0"),
                };
                slots[slot].view(&bytes[range.start - start..range.end - start])
            };
            let (few, many): ([View<'_>; 4], SmallVec<[View<'_>; 32]>);
            let inputs = match task.inputs.len() {
                count @ 1..=4 => {
                    let mut views = [view(0); 4];
                    (1..count).for_each(|input| views[input] = view(input));
                    few = views;
                    &few[..count]
                }
                count => {
                    many = (0..count).map(view).collect();
                    &many[..]
                }
            };
            self.step.run(Call {
                inputs,
                outputs,
                overwritten,
                scratch: &mut scratch[..self.step.scratch()],
                late,
            })
        };
        let outputs = &slots[task.outputs.start..][..self.targets.len()];
        Ok(match outputs {
            [Slot { at: Location { place: Place::Cell(cell), range }, .. }] => {
                let mut buffer = mem::take(&mut cells[*cell]);
                let outcome = invoke(&mut [&mut buffer[range.clone()]], &[(0, workspace)], cells);
                cells[*cell] = buffer;
                outcome
            }
            [Slot { at: Location { range, .. }, .. }] => {
                let (before, rest) = workspace.split_at_mut(range.start);
                let (output, after) = rest.split_at_mut(range.len());
                invoke(&mut [output], &[(0, before), (range.end, after)], cells)
            }
            _ => lend_several(outputs, workspace, cells, &mut invoke),
        }?)
    }
}

/// Takes the outputs, the stretches of the workspace between them with their starts, and the other cells.
type Invoke<'a> = dyn FnMut(&mut [&mut [u8]], &[(usize, &[u8])], &[Buffer]) -> nd4r_ops::Result<()> + 'a;

fn lend_several(
    slots: &[Slot],
    workspace: &mut [u8],
    cells: &mut [Buffer],
    invoke: &mut Invoke<'_>,
) -> nd4r_ops::Result<()> {
    let mut borrowed = SmallVec::<[(usize, usize, Buffer); 8]>::new();
    let mut writes = SmallVec::<[(usize, usize, usize); 8]>::new();
    for (output, Slot { at, .. }) in slots.iter().enumerate().filter(|(_, slot)| !slot.at.range.is_empty()) {
        match at.place {
            Place::Cell(cell) => borrowed.push((output, cell, mem::take(&mut cells[cell]))),
            _ => writes.push((at.range.start, at.range.end, output)),
        }
    }
    writes.sort_unstable();
    let outcome = {
        let mut outputs: SmallVec<[&mut [u8]; 8]> = slots.iter().map(|_| Default::default()).collect();
        for (output, _, buffer) in &mut borrowed {
            outputs[*output] = &mut buffer[slots[*output].at.range.clone()];
        }
        let (mut position, mut rest, mut gaps) = (0, workspace, SmallVec::<[(usize, &[u8]); 9]>::new());
        for (start, end, output) in writes {
            let (gap, tail) = rest.split_at_mut(start - position);
            gaps.push((position, gap));
            (outputs[output], rest) = tail.split_at_mut(end - start);
            position = end;
        }
        gaps.push((position, rest));
        invoke(&mut outputs, &gaps, cells)
    };
    borrowed.into_iter().for_each(|(_, cell, buffer)| cells[cell] = buffer);
    outcome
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
