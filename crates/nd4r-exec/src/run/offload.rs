//! The actions of a run that has a device: each step runs where it was bound, after its inputs are brought there.

use std::{collections::HashMap, ops::Range};

use nd4r_array::Layout;
use nd4r_ops::{
    Fact, Need, PerOutput, Step, invalid,
    movement::{Append, Contiguous},
};
use smallvec::SmallVec;

use super::{
    Run, State,
    bind::decisive_data,
    mirror::Mirror,
    residency::Side,
    segment::{Bound, Running, Segment, Work, reads},
    store::{Location, Place, Store},
};
use crate::{
    Error, FrameState, Input, Result,
    code::{Action, Site, SlotId, Task},
    device::{Device, DeviceArray, Kernel, Locate},
    program::Compiled,
};

pub(super) struct Offload {
    mirror: Mirror,
    /// For each slot that is a row of a stacked output: its stamp, and the kernel that packs it.
    packers: HashMap<SlotId, (u64, Box<dyn Kernel>)>,
    /// The inputs of the coming run, if they and its outputs are device arrays.
    lent: Option<Vec<DeviceArray>>,
}

/// The device's kernel for a step that the CPU has bound, and a step with the same layouts for the planner.
pub(super) fn bind(
    device: &dyn Device,
    task: &Task,
    inputs: &[Fact<'_>],
    step: &Step,
    store: &Store,
) -> Result<Option<(Step, Box<dyn Kernel>)>> {
    if step.layouts().iter().all(Layout::is_empty) {
        return Ok(None);
    }
    let shapes: PerOutput<_> = step.layouts().iter().map(|layout| layout.shape().into()).collect();
    let mut outline = Step::new(&shapes, |_| Err(invalid!("the step is bound to a device")))?;
    for (output, layout) in step.layouts().iter().enumerate() {
        outline = outline.in_order(output, &layout.order())?;
    }
    if task.op.downcast::<Append>().is_some() && step.overwrites().next().is_some() {
        outline = outline.may_overwrite(0, 0);
    }
    let fact = |(slot, layout): (SlotId, _)| Fact { dtype: store.slots[slot].dtype, layout, value: None };
    let outputs: Vec<_> = task.outputs.clone().zip(outline.layouts()).map(fact).collect();
    Ok(device.bind(&*task.op, inputs, &outputs)?.map(|kernel| (outline, kernel)))
}

impl Offload {
    pub(super) fn new(program: &Compiled) -> Option<Box<Self>> {
        let mirror = Mirror::new(program.resident.clone()?, &program.code);
        Some(Box::new(Self { mirror, packers: HashMap::new(), lent: None }))
    }
}

impl State {
    /// Makes the next run read these in place of its inputs, and leave its outputs on the device.
    pub(crate) fn lend(&mut self, arrays: Vec<DeviceArray>) {
        self.offload.as_mut().expect("the program has a device").lent = Some(arrays);
    }

    /// The outputs of a run that was [lent](Self::lend) its inputs.
    pub(crate) fn share_outputs(
        &mut self,
        program: &Compiled,
        inputs: &[Input<'_>],
    ) -> Result<Vec<DeviceArray>> {
        let mirror = &mut self.offload.as_mut().expect("the program has a device").mirror;
        let outputs = program.code.outputs.iter().map(|&slot| mirror.share(slot, &self.store, inputs));
        let outputs = outputs.collect::<Result<_>>()?;
        mirror.release_shared();
        mirror.queue.read(&[], &mut |_, _| {})?;
        Ok(outputs)
    }

    #[inline(never)]
    pub(super) fn execute_with(&mut self, mut offload: Box<Offload>, run: &mut Run<'_, '_>) -> Result<()> {
        let (code, lent) = (&run.program.code, offload.lent.take());
        offload.mirror.residency.reset();
        for (&slot, array) in code.inputs.iter().zip(lent.iter().flatten()) {
            offload.mirror.borrow(slot, array, &mut self.store)?;
        }
        self.execute(run, |state, action, site, run| match action {
            Action::Block(tasks) => state.offload_block(tasks.clone(), &mut offload.mirror, run),
            _ => state.offload_action(action, &mut offload, run).map_err(|error| state.locate(error, site)),
        })?;
        // A kernel may have failed even if no output comes from the device.
        if lent.is_none() && !offload.mirror.fetch(code.outputs.iter().copied(), &mut self.store)? {
            offload.mirror.queue.read(&[], &mut |_, _| {})?;
        }
        self.offload = Some(offload);
        Ok(())
    }

    fn offload_block(
        &mut self,
        mut tasks: Range<usize>,
        mirror: &mut Mirror,
        run: &mut Run<'_, '_>,
    ) -> Result<()> {
        let code = &run.program.code;
        if let Some(live) = &code.tasks[tasks.start].live_before {
            self.store.free_cells_except(live);
            mirror.free_cells(&self.store);
        }
        while !tasks.is_empty() {
            mirror.fetch(decisive_data(&code.tasks[tasks.start], code), &mut self.store)?;
            let (held, store) = (&mut self.segments[tasks.start], &mut self.store);
            let outcome = Segment::current(held, tasks.clone(), store, run).and_then(|segment| {
                mirror.planned = segment.workspace;
                let mut steps = segment.steps.iter();
                steps.try_for_each(|bound| {
                    segment
                        .offload(bound, mirror, &self.frames, store, run)
                        .map_err(|error| (bound.task, error))
                })?;
                Ok(segment.end)
            });
            tasks.start = outcome.map_err(|(task, error)| self.locate(error, &code.tasks[task].site))?;
        }
        Ok(())
    }

    fn offload_action(
        &mut self,
        action: &Action,
        offload: &mut Offload,
        run: &mut Run<'_, '_>,
    ) -> Result<()> {
        let mirror = &mut offload.mirror;
        match action {
            Action::Stack { frame } => return self.offload_stack(*frame, offload, run),
            Action::Load { from, .. } => _ = mirror.fetch([*from].into_iter(), &mut self.store)?,
            Action::List { inputs, .. } => _ = mirror.fetch(inputs.iter().copied(), &mut self.store)?,
            _ => {}
        }
        self.act(action, run)?;
        if let Action::Store { to, .. } | Action::List { to, .. } = action {
            mirror.residency.wrote(&self.store.slots[*to].at, Side::Host);
        }
        Ok(())
    }

    /// A stacked output is on the device from the first of its rows that is.
    fn offload_stack(&mut self, id: usize, offload: &mut Offload, run: &mut Run<'_, '_>) -> Result<()> {
        let (Offload { mirror, packers, .. }, stacks) = (offload, &run.program.code.frames[id].stacks);
        let cycles = self.frames[id].cycles as usize;
        let rows = |store: &Store, (stack, row): (SlotId, SlotId), rows: Range<usize>| {
            let len = store.slots[row].layout.len() * store.slots[row].dtype.size();
            Location { place: Place::Cell(store.slots[stack].cell), range: rows.start * len..rows.end * len }
        };
        let mut is_remote = |&pair: &(SlotId, SlotId)| {
            mirror.residency.is_on_device_alone(&self.store.slots[pair.1].at)
                || mirror.residency.is_on_device_alone(&rows(&self.store, pair, 0..cycles))
        };
        let remote: SmallVec<[SlotId; 4]> = stacks.iter().filter(|it| is_remote(it)).map(|it| it.0).collect();
        self.stack(id, run, |stack| !remote.contains(&stack))?;
        for &(stack, row) in stacks {
            let (store, at) = (&self.store, rows(&self.store, (stack, row), cycles..cycles + 1));
            if !remote.contains(&stack) {
                mirror.residency.wrote(&at, Side::Host);
                continue;
            }
            let held = &store.slots[row];
            if packers.get(&row).is_none_or(|packer| packer.0 != held.stamp) {
                let (input, packed) = (held.view(&[]).fact(), Layout::contiguous(held.layout.shape())?);
                let (op, output) = (Contiguous { always_copy: true }, Fact { layout: &packed, ..input });
                let kernel = mirror.resident.device.bind(&op, &[input], &[output])?;
                packers.insert(
                    row,
                    (held.stamp, kernel.ok_or_else(|| invalid!("the device cannot copy the row"))?),
                );
            }
            mirror.send_at(&rows(store, (stack, row), 0..cycles), store, run.inputs)?;
            let (source, target) =
                (mirror.send(row, store, run.inputs)?, mirror.writable(&at, cycles > 0, store)?);
            mirror
                .queue
                .launch(&*packers[&row].1, &[source], &[Some(target)], &|| Box::new(|error| error))?;
            mirror.residency.wrote(&at, Side::Device);
        }
        Ok(())
    }
}

impl Segment {
    fn offload(
        &self,
        Bound { task: number, work, .. }: &Bound,
        mirror: &mut Mirror,
        frames: &[FrameState],
        store: &mut Store,
        run: &mut Run<'_, '_>,
    ) -> Result<()> {
        let running = match work {
            Work::View { from, to, range } => {
                store.refer(*to, *from, range);
                return Ok(());
            }
            Work::Run(running) => running,
            Work::Extend(_) => unreachable!("a run with a device borrows no room"),
        };
        let (task, checked) = (&run.program.code.tasks[*number], run.program.check_finite);
        if running.kernel.is_none() || checked {
            self.make_room(store).map_err(|failure| failure.1)?;
            mirror.fetch(task.inputs.iter().filter(reads).map(|input| input.0), store)?;
        }
        let mut step = |store: &mut Store, run: &Run<'_, '_>| {
            let Some(kernel) = &running.kernel else {
                running.run(task, store, run)?;
                task.outputs
                    .clone()
                    .for_each(|slot| mirror.residency.wrote(&store.slots[slot].at, Side::Host));
                return Ok(());
            };
            running.launch(&**kernel, task, mirror, frames, store, run)?;
            // A time or a check needs the step to have ended.
            if run.observed && !mirror.fetch(task.outputs.clone().filter(|_| checked), store)? {
                mirror.queue.read(&[], &mut |_, _| {})?;
            }
            Ok(())
        };
        if run.observed {
            running.observe(*number, store, run, step)?
        } else {
            step(store, run)?
        }
        run.spend(running.weight)
    }
}

impl Running {
    fn launch(
        &self,
        kernel: &dyn Kernel,
        task: &Task,
        mirror: &mut Mirror,
        frames: &[FrameState],
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<()> {
        let (mut inputs, mut outputs) = (SmallVec::<[_; 6]>::new(), PerOutput::new());
        for &(slot, need) in &task.inputs {
            inputs.push(if need == Need::Data { mirror.send(slot, store, run.inputs)? } else { None });
        }
        for (slot, target) in task.outputs.clone().zip(&self.targets) {
            let overwritten = target.place(slot, task, store)?;
            let at = &store.slots[slot].at;
            let span = (!at.range.is_empty()).then(|| mirror.writable(at, overwritten.is_some(), store));
            outputs.push(span.transpose()?);
            mirror.residency.wrote(at, Side::Device);
            if let Some(input) = overwritten {
                inputs[input] = mirror.send(task.inputs[input].0, store, run.inputs)?;
            }
        }
        mirror.queue.launch(kernel, &inputs, &outputs, &|| locator(&task.site, frames))
    }
}

fn locator(site: &Site, frames: &[FrameState]) -> Locate {
    let (site, frames) = (site.clone(), frames.to_vec());
    Box::new(move |error: Error| error.at(&site, &frames))
}
