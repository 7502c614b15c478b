//! A run of bound steps, and how each gets its storage.

use std::{mem, ops::Range};

use nd4r_array::{Array, DType, Layout};
use nd4r_memory::Buffer;
use nd4r_ops::{Allocate, Call, Need, PerOutput, Step, View, invalid};
use smallvec::SmallVec;

use super::{
    Run,
    rooms::Extension,
    store::{Location, Place, Slot, Store},
};
use crate::{
    Error, Input, Result,
    code::{SlotId, Task},
    device::Kernel,
};

/// Consecutive tasks that were bound together and share a layout of the workspace.
#[derive(Default)]
pub(super) struct Segment {
    pub(super) steps: Vec<Bound>,
    /// While it is bound anew: the steps that it had, last first.
    pub(super) earlier: Vec<Bound>,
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
    /// Tells whether the layouts of its inputs and outputs still hold.
    pub(super) stamp: u64,
    pub(super) work: Work,
}

#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each step a load, and each binding an allocation"
)]
pub(super) enum Work {
    /// `to` is this range of the bytes of `from`.
    View {
        from: SlotId,
        to: SlotId,
        range: Range<usize>,
    },
    Run(Running),
    Extend(Box<Extension>),
}

pub(super) struct Running {
    pub(super) step: Step,
    /// What a device runs in its place.
    pub(super) kernel: Option<Box<dyn Kernel>>,
    /// Empty for a late step.
    pub(super) targets: PerOutput<Target>,
    /// A rough measure of its work: the bytes that it reads and writes.
    pub(super) weight: usize,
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
    pub(super) fn run(step: Step, kernel: Option<Box<dyn Kernel>>, task: &Task, store: &Store) -> Self {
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
        Self::Run(Running { step, kernel, targets, weight })
    }
}

impl Segment {
    pub(super) fn clear(&mut self) {
        self.scratch = 0;
        mem::swap(&mut self.steps, &mut self.earlier);
        self.earlier.reverse();
        self.stamps.clear();
        self.watched.clear();
        self.values.clear();
    }

    /// Runs the steps. An error comes with the number of its task.
    #[inline]
    pub(super) fn run(&self, store: &mut Store, run: &mut Run<'_, '_>) -> Result<(), (usize, Error)> {
        self.make_room(store)?;
        for Bound { task, work, .. } in &self.steps {
            match work {
                Work::View { from, to, range } => store.refer(*to, *from, range),
                Work::Extend(extension) => extension.run(store, run).map_err(|error| (*task, error))?,
                Work::Run(running) => {
                    let own = &run.program.code.tasks[*task];
                    let outcome = match run.observed {
                        true => running.observe(*task, store, run, |store, run| running.run(own, store, run)),
                        false => running.run(own, store, run),
                    };
                    outcome.and_then(|()| run.spend(running.weight)).map_err(|error| (*task, error))?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn make_room(&self, store: &mut Store) -> Result<(), (usize, Error)> {
        for (buffer, len) in [(&mut store.workspace, self.workspace), (&mut store.scratch, self.scratch)] {
            if buffer.len() < len {
                buffer.resize_for_overwrite(len).map_err(|error| (self.largest_task(), error.into()))?;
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
    pub(super) fn run(&self, task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
        let [target] = &self.targets[..] else { return self.run_several(task, store, run) };
        let slot = task.outputs.start;
        let overwritten = target.place(slot, task, store)?.map(|input| (0, input));
        let Store { slots, workspace, scratch, cells, known, .. } = store;
        let (Location { place, range }, overwritten) = (&slots[slot].at, overwritten.as_slice());
        let lender = Lender { task, overwritten, slots, known, inputs: run.inputs };
        let scratch = &mut scratch[..self.step.scratch()];
        if let Place::Cell(cell) = *place {
            let (before, rest) = cells.split_at_mut(cell);
            let (own, after) = rest.split_first_mut().expect("the cell exists");
            let bytes = |at: &Location| match at.place {
                Place::Cell(other) if other < cell => &before[other][at.range.clone()],
                Place::Cell(other) => &after[other - cell - 1][at.range.clone()],
                _ => &workspace[at.range.clone()],
            };
            lender.call(&self.step, bytes, &mut [&mut own[range.clone()]], scratch, &mut ())
        } else {
            let (before, rest) = workspace.split_at_mut(range.start);
            let (output, after) = rest.split_at_mut(range.len());
            let bytes = |at: &Location| match at.place {
                Place::Cell(cell) => &cells[cell][at.range.clone()],
                _ if at.range.start < range.start => &before[at.range.clone()],
                _ => &after[at.range.start - range.end..at.range.end - range.end],
            };
            lender.call(&self.step, bytes, &mut [output], scratch, &mut ())
        }
    }

    #[inline(never)]
    fn run_several(&self, task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
        if self.targets.is_empty() {
            return self.run_late(task, store, run);
        }
        let mut overwritten = SmallVec::<[(usize, usize); 8]>::new();
        for (output, target) in self.targets.iter().enumerate() {
            overwritten
                .extend(target.place(task.outputs.start + output, task, store)?.map(|input| (output, input)));
        }
        self.call(task, &overwritten, &mut (), store, run)
    }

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
    fn call(
        &self,
        task: &Task,
        overwritten: &[(usize, usize)],
        late: &mut dyn Allocate,
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<()> {
        let Store { slots, workspace, scratch, cells, known, .. } = store;
        let own = &slots[task.outputs.start..][..self.targets.len()];
        let mut borrowed = SmallVec::<[(usize, usize, Buffer); 4]>::new();
        let mut writes = SmallVec::<[(usize, usize, usize); 8]>::new();
        for (output, Slot { at, .. }) in own.iter().enumerate().filter(|(_, slot)| !slot.at.range.is_empty())
        {
            match at.place {
                Place::Cell(cell) => borrowed.push((output, cell, mem::take(&mut cells[cell]))),
                _ => writes.push((at.range.start, at.range.end, output)),
            }
        }
        writes.sort_unstable();
        let outcome = {
            let mut outputs: SmallVec<[&mut [u8]; 8]> = own.iter().map(|_| Default::default()).collect();
            for (output, _, buffer) in &mut borrowed {
                outputs[*output] = &mut buffer[own[*output].at.range.clone()];
            }
            // The stretches of the workspace between the outputs, with their starts.
            let (mut position, mut rest) = (0, &mut workspace[..]);
            let mut gaps = SmallVec::<[(usize, &[u8]); 9]>::new();
            for &(start, end, output) in &writes {
                let (gap, tail) = rest.split_at_mut(start - position);
                gaps.push((position, gap));
                (outputs[output], rest) = tail.split_at_mut(end - start);
                position = end;
            }
            gaps.push((position, rest));
            let bytes = |Location { place, range }: &Location| {
                let (start, bytes) = match *place {
                    Place::Cell(cell) => (0, &cells[cell][..]),
                    _ => *gaps.iter().rfind(|gap| gap.0 <= range.start).expect("a gap starts at 0"),
                };
                &bytes[range.start - start..range.end - start]
            };
            let lender = Lender { task, overwritten, slots, known, inputs: run.inputs };
            lender.call(&self.step, bytes, &mut outputs, &mut scratch[..self.step.scratch()], late)
        };
        borrowed.iter_mut().for_each(|(_, cell, buffer)| mem::swap(&mut cells[*cell], buffer));
        outcome
    }
}

impl Target {
    /// Points a slot at the bytes that it is about to get. Returns the input that they held, if any.
    #[inline(always)]
    pub(super) fn place(&self, slot: SlotId, task: &Task, store: &mut Store) -> Result<Option<usize>> {
        let (at, overwritten) = match *self {
            Self::Workspace(ref range) => (Location { place: Place::Workspace, range: range.clone() }, None),
            Self::Over(input) => (store.slots[task.inputs[input].0].at.clone(), Some(input)),
            Self::Cell { len, overwrite } => {
                let spare = overwrite.filter(|&input| is_spare(input, task, store));
                match spare.and_then(|input| store.stretched(task.inputs[input].0, len)) {
                    Some(at) => (at, spare),
                    None => return Ok(store.claim(slot, len).map(|_| None)?),
                }
            }
        };
        store.slots[slot].at = at;
        Ok(overwritten)
    }
}

/// Finds the inputs of a task.
struct Lender<'a> {
    task: &'a Task,
    overwritten: &'a [(usize, usize)],
    slots: &'a [Slot],
    known: &'a [Option<Array>],
    inputs: &'a [Input<'a>],
}

impl<'a> Lender<'a> {
    /// `bytes` gives what lies in a cell or in the workspace.
    #[inline(always)]
    fn call(
        &self,
        step: &Step,
        bytes: impl Fn(&Location) -> &'a [u8],
        outputs: &mut [&mut [u8]],
        scratch: &mut [u8],
        late: &mut dyn Allocate,
    ) -> Result<()> {
        const FEW: usize = 6;
        let count = self.task.inputs.len();
        let (mut few, mut many) = ([self.slots[0].view(&[]); FEW], SmallVec::<[View<'_>; 32]>::new());
        let views = if count <= FEW {
            &mut few[..count]
        } else {
            many.resize(count, few[0]);
            &mut many[..]
        };
        for (input, (view, &(slot, need))) in views.iter_mut().zip(&self.task.inputs).enumerate() {
            let (slot, spent) = (&self.slots[slot], self.overwritten.iter().any(|pair| pair.1 == input));
            *view = slot.view(match need == Need::Shape || spent || slot.at.range.is_empty() {
                true => &[],
                false => slot.at.borrowed(self.known, self.inputs).unwrap_or_else(|| bytes(&slot.at)),
            });
        }
        Ok(step.run(Call { inputs: views, outputs, overwritten: self.overwritten, scratch, late })?)
    }
}

pub(super) fn reads(input: &&(SlotId, Need)) -> bool {
    input.1 != Need::Shape
}

/// Whether an input lies in a cell to which no other input and no slot that is still needed refers.
#[inline]
pub(super) fn is_spare(input: usize, task: &Task, store: &Store) -> bool {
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
