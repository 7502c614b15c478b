//! Binds the tasks of a block, and counts what their steps would write.

use std::{mem, ops::Range};

use nd4r_array::{Array, Shape, evaluate};
use nd4r_graph::stand_in;
use nd4r_ops::Need;

use super::{Dry, SMALL, Shadow};
use crate::{
    Error, Result, StepEstimate, Unknown,
    code::{SlotId, Task},
    ledger::Chore,
    run::{
        bind::decisive_data,
        residency::Side,
        segment::{Bound, Running, Segment, Target, Work, is_spare},
        store::{LARGE, Location, Place, room_for},
    },
};

impl Dry<'_> {
    pub(super) fn block(&mut self, mut tasks: Range<usize>) -> Result<()> {
        let code = &self.run.program.code;
        if let Some(live) = &code.tasks[tasks.start].live_before {
            self.free_cells_except(live);
        }
        while !tasks.is_empty() {
            let task = &code.tasks[tasks.start];
            tasks.start = match self.segment(tasks.clone()) {
                Ok(Some(end)) => end,
                // A failure is certain only while nothing has been assumed.
                Err(error) if self.estimate.caveats.is_empty() => {
                    return Err(self.state.locate(error, &task.site));
                }
                Ok(None) | Err(_) => {
                    self.lose_outputs(task);
                    tasks.start + 1
                }
            };
        }
        Ok(())
    }

    /// Walks the first segment of `tasks` and returns its end, unless too little is known to bind the first task.
    fn segment(&mut self, tasks: Range<usize>) -> Result<Option<usize>> {
        let code = &self.run.program.code;
        let first_own = code.tasks[tasks.start].outputs.start;
        let is_blocked =
            |task: &Task| task.inputs.iter().any(|input| input.0 < first_own && self.shadows[input.0].lost);
        let mut end = tasks.clone().find(|&number| is_blocked(&code.tasks[number])).unwrap_or(tasks.end);
        let watched =
            decisive_data(&code.tasks[tasks.start], code).map(|slot| Some((slot, self.value(slot)?.clone())));
        let Some(watched) = watched.collect::<Option<Vec<_>>>().filter(|_| end > tasks.start) else {
            return Ok(None);
        };
        watched.iter().for_each(|it| self.transfer(it.0, Side::Host, &code.tasks[tasks.start].site));
        let mut segment = Segment::default();
        while let Err((failed, error)) = self.bind(&mut segment, tasks.start..end, &watched) {
            if failed == tasks.start {
                return Err(error);
            }
            (segment, end) = (Segment::default(), failed);
        }
        for task in &code.tasks[tasks.start..segment.end] {
            self.shadows[task.outputs.clone()].fill(Shadow::default());
        }
        self.workspace = self.workspace.max(segment.workspace);
        self.estimate.scratch = self.estimate.scratch.max(segment.scratch);
        self.fuel = self.fuel.saturating_sub(segment.steps.len());
        segment.steps.iter().try_for_each(|bound| self.step(bound))?;
        Ok(Some(segment.end))
    }

    /// The values that decide the first task's shapes stand in the store while it is bound.
    fn bind(
        &mut self,
        segment: &mut Segment,
        tasks: Range<usize>,
        watched: &[(SlotId, Array)],
    ) -> Result<(), (usize, Error)> {
        let store = &mut self.state.store;
        let places: Vec<_> = watched.iter().map(|(slot, _)| (*slot, store.slots[*slot].at.clone())).collect();
        watched.iter().for_each(|(slot, array)| store.set_known(*slot, array.clone()));
        let outcome = segment.bind(tasks, store, &self.run);
        places.into_iter().for_each(|(slot, at)| (store.slots[slot].at, store.known[slot]) = (at, None));
        outcome
    }

    fn step(&mut self, Bound { task: number, work, .. }: &Bound) -> Result<()> {
        let task = &self.run.program.code.tasks[*number];
        let is_late = matches!(work, Work::Run(running) if running.targets.is_empty());
        let is_small =
            is_late || task.outputs.clone().all(|slot| self.state.store.slots[slot].layout.len() <= SMALL);
        let values = is_small.then(|| self.compute(task)).flatten();
        if let Work::Run(running) = work {
            self.transfer_inputs(task, running.kernel.as_deref());
        }
        match (work, &values) {
            (Work::View { from, to, range }, _) => self.state.store.refer(*to, *from, range),
            (Work::Extend(_), _) => unreachable!("an estimate borrows no room"),
            (Work::Run(_), None) if is_late => self.lose_outputs(task),
            (Work::Run(_), Some(values)) if is_late => {
                for (slot, value) in task.outputs.clone().zip(values) {
                    self.state.store.slots[slot].set_layout(value.layout());
                    self.claim(slot, value.bytes().len());
                }
            }
            (Work::Run(running), _) => {
                task.outputs
                    .clone()
                    .zip(&running.targets)
                    .for_each(|(slot, target)| self.place(slot, target, task));
            }
        }
        task.outputs
            .clone()
            .zip(values.into_iter().flatten())
            .for_each(|(slot, value)| self.shadows[slot].value = Some(value));
        if let Work::Run(running) = work {
            self.note_written(
                task.outputs.clone(),
                if running.kernel.is_some() { Side::Device } else { Side::Host },
            );
            self.record(*number, running);
        }
        Ok(())
    }

    /// The task's results, if all that it reads is small and known.
    fn compute(&self, task: &Task) -> Option<Vec<Array>> {
        let view = |&(slot, need): &(SlotId, Need)| match &self.state.store.slots[slot] {
            held if need == Need::Shape => stand_in(held.dtype, held.layout.shape()).ok(),
            _ => self.value(slot).filter(|array| array.len() <= SMALL).map(|array| array.view()),
        };
        let views = task.inputs.iter().map(view).collect::<Option<Vec<_>>>().filter(|_| task.op.is_pure())?;
        Some(
            evaluate(&*task.op, &views.iter().collect::<Vec<_>>(), &self.run.program.context)
                .ok()?
                .into_vec(),
        )
    }

    /// Counts one pass of a run over a step.
    fn record(&mut self, number: usize, Running { step, kernel, .. }: &Running) {
        let task = &self.run.program.code.tasks[number];
        let bytes = task.outputs.clone().map(|slot| self.bytes(slot)).fold(0, usize::saturating_add);
        self.traffic +=
            task.inputs.iter().map(|input| self.bytes(input.0) as u128).sum::<u128>() + bytes as u128 + 1;
        let steps = &mut self.estimate.steps;
        let position = *self.entries[number].get_or_insert_with(|| {
            let frames =
                self.state.frames.iter().filter(|frame| frame.active).map(|frame| frame.id()).collect();
            steps.push(StepEstimate { node: task.site.to_string(), frames, ..StepEstimate::default() });
            steps.len() - 1
        });
        let read = task
            .inputs
            .iter()
            .filter(|input| input.1 != Need::Shape)
            .map(|input| &self.state.store.slots[input.0]);
        let touched =
            read.map(|held| held.layout.len() * held.dtype.size()).fold(bytes, usize::saturating_add);
        let on_cpu = step.work(touched).filter(|_| kernel.is_none());
        on_cpu.for_each(|work| self.ledger.add(Some(position), work, self.times));
        self.ledger.add_chore(Chore::Step, self.times);
        let entry = &mut steps[position];
        entry.on_device = kernel.is_some();
        (entry.calls, entry.scratch) = (entry.calls + self.times, entry.scratch.max(step.scratch()));
        if bytes >= entry.bytes && !self.shadows[task.outputs.start].lost {
            (entry.bytes, entry.shape) =
                (bytes, self.state.store.slots[task.outputs.start].layout.shape().to_vec());
        }
    }

    /// Only the first task to be lost is worth a caveat.
    fn lose_outputs(&mut self, task: &Task) {
        if !task.inputs.iter().any(|input| self.shadows[input.0].lost) {
            self.caveat(&task.site, Unknown::Shape);
        }
        self.shadows[task.outputs.clone()].fill(Shadow { lost: true, ..Shadow::default() });
    }

    fn place(&mut self, slot: SlotId, target: &Target, task: &Task) {
        let store = &mut self.state.store;
        store.slots[slot].at = match *target {
            Target::Workspace(ref range) => Location { place: Place::Workspace, range: range.clone() },
            Target::Over(input) => store.slots[task.inputs[input].0].at.clone(),
            Target::Cell { len, overwrite } => {
                let spare = overwrite.filter(|&input| is_spare(input, task, store));
                match spare.map(|input| &store.slots[task.inputs[input].0].at) {
                    Some(&Location { place: place @ Place::Cell(cell), range: Range { start, .. } })
                        if len <= self.cells[cell].saturating_sub(start) =>
                    {
                        Location { place, range: start..start + len }
                    }
                    _ => return self.claim(slot, len),
                }
            }
        };
    }

    pub(super) fn claim(&mut self, slot: SlotId, len: usize) {
        let held = &mut self.state.store.slots[slot];
        held.at = Location { place: Place::Cell(held.cell), range: 0..len };
        let cell = held.cell;
        if len > self.cells[cell] {
            self.resize(cell, room_for(len, self.cells[cell] > 0));
        }
    }

    /// Makes room for the present cycle's rows. The old cell is held until its rows have been copied.
    pub(super) fn stack(&mut self, id: usize) {
        let (code, frame) = (&self.run.program.code.frames[id], self.state.frames[id].clone());
        for (position, &(stack, row)) in code.stacks.iter().enumerate() {
            let (slots, len) = (&self.state.store.slots, self.bytes(row));
            let (cell, size_of) = (slots[stack].cell, |rows: u64| {
                usize::try_from(rows).unwrap_or(usize::MAX).saturating_mul(len)
            });
            self.state.rows[id][position] = Shape::from_slice(slots[row].layout.shape());
            self.add_copy(len);
            if self.cells[cell] < size_of(frame.cycles + 1) {
                let rows =
                    if code.counted { frame.limit } else { frame.cycles.saturating_mul(2).saturating_add(1) };
                let old = mem::take(&mut self.cells[cell]);
                self.resize(cell, size_of(rows));
                self.change_held(old, 0);
            }
        }
    }

    fn free_cells_except(&mut self, live: &[SlotId]) {
        for cell in 0..self.cells.len() {
            let refers = |slot: &SlotId| self.state.store.slots[*slot].at.place == Place::Cell(cell);
            if self.cells[cell] >= LARGE && !live.iter().any(refers) {
                self.resize(cell, 0);
            }
        }
    }

    /// Takes back the cells that one side of a branch has freed, and the other may need.
    pub(super) fn restore_cells(&mut self, earlier: &[usize]) {
        for (cell, &capacity) in earlier.iter().enumerate() {
            self.resize(cell, self.cells[cell].max(capacity));
        }
    }

    fn resize(&mut self, cell: usize, capacity: usize) {
        let old = mem::replace(&mut self.cells[cell], capacity);
        self.change_held(old, capacity);
    }
}
