//! Binds as many tasks of a block as the shapes at hand allow.

use std::{mem, ops::Range};

use nd4r_array::{Layout, evaluate};
use nd4r_graph::stand_in;
use nd4r_ops::{Binding, Fact, Need, ensure};
use smallvec::SmallVec;

use super::{
    Run, offload,
    plan::plan,
    segment::{Bound, Segment, Work},
    store::Store,
};
use crate::{
    Error, Result,
    code::{Code, Origin, SlotId, Task},
};

impl Segment {
    /// The segment that starts `tasks`: the one that is held, bound anew if need be.
    #[inline(always)]
    pub(super) fn current<'a>(
        held: &'a mut Option<Box<Self>>,
        tasks: Range<usize>,
        store: &mut Store,
        run: &mut Run<'_, '_>,
    ) -> Result<&'a Self, (usize, Error)> {
        let is_current = held.as_ref().is_some_and(|segment| segment.is_current(store, run));
        let segment = held.get_or_insert_default();
        if !is_current {
            run.refuel().map_err(|error| (tasks.start, error))?;
            segment.bind(tasks, store, run)?;
        }
        Ok(segment)
    }

    /// Whether what the segment was bound for still holds.
    #[inline]
    fn is_current(&self, store: &Store, run: &Run<'_, '_>) -> bool {
        let mut values = &self.values[..];
        self.stamps.iter().all(|&(slot, stamp)| store.slots[slot].stamp == stamp)
            && self.watched.iter().all(|&slot| {
                let bytes = store.bytes(slot, run.inputs);
                values.split_off(..bytes.len()) == Some(bytes)
            })
    }

    /// Binds from the first of `tasks` on. An error comes with the number of its task.
    ///
    /// The segment ends after a task whose shapes are known only after running. A task whose shapes depend
    /// on data is a segment of its own, so that new data rebinds nothing else unless the shapes change.
    pub(super) fn bind(
        &mut self,
        tasks: Range<usize>,
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<(), (usize, Error)> {
        let code = &run.program.code;
        self.clear();
        let mut earlier = mem::take(&mut self.earlier);
        self.end = tasks.start;
        for number in tasks.clone() {
            let task = &code.tasks[number];
            let watches = decisive_data(task, code).next().is_some();
            if watches && number > tasks.start {
                break;
            }
            let kept = earlier.pop_if(|bound| bound.task == number).filter(|_| !watches);
            let late = self.bind_task(number, kept, store, run).map_err(|error| (number, error))?;
            self.end = number + 1;
            if watches || late {
                break;
            }
        }
        earlier.clear();
        self.earlier = earlier;
        let own = &code.tasks[tasks.start..self.end];
        let defined = |slot: &SlotId| own.binary_search_by(|task| compare(&task.outputs, *slot)).is_ok();
        let given = own.iter().flat_map(|task| &task.inputs).map(|input| input.0);
        let given = given.filter(|slot| code.slots[*slot].origin != Origin::Constant && !defined(slot));
        self.stamps.extend(given.map(|slot| (slot, store.slots[slot].stamp)));
        self.stamps.sort_unstable();
        self.stamps.dedup();
        for slot in decisive_data(&own[0], code) {
            self.watched.push(slot);
            self.values.extend_from_slice(store.bytes(slot, run.inputs));
        }
        self.workspace = plan(&mut self.steps, self.end, code, store);
        Ok(())
    }

    /// Returns whether the task's shapes are known only after running. Its `earlier` binding is kept if
    /// nothing that it reads has changed.
    fn bind_task(
        &mut self,
        number: usize,
        earlier: Option<Bound>,
        store: &mut Store,
        run: &Run<'_, '_>,
    ) -> Result<bool> {
        let task = &run.program.code.tasks[number];
        if task.early {
            compute_early(task, store, run)?;
        }
        if !task.runs {
            return Ok(false);
        }
        let work = match earlier.filter(|bound| bound.stamp == stamp_of(task, store)).map(|bound| bound.work)
        {
            Some(Work::Run(running)) => Work::run(running.step, running.kernel, task, store),
            Some(view) => view,
            None => bind_op(task, store, run).map(|work| store.within_rooms(task, work))?,
        };
        let late = matches!(&work, Work::Run(it) if it.step.layouts().is_empty());
        if let Work::Run(running) = &work {
            self.scratch = self.scratch.max(running.step.scratch());
        }
        self.steps.push(Bound { task: number, stamp: stamp_of(task, store), work });
        Ok(late)
    }
}

/// Stamps only grow, so their sum changes if any of them does.
fn stamp_of(task: &Task, store: &Store) -> u64 {
    let slots = task.inputs.iter().map(|input| input.0).chain(task.outputs.clone());
    slots.map(|slot| store.slots[slot].stamp).sum()
}

fn bind_op(task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<Work> {
    let fact = |&(slot, need): &(SlotId, Need)| match &store.known[slot] {
        Some(array) if need == Need::Value => array.as_op_input().fact(),
        None if need == Need::Value => store.slots[slot].view(store.bytes(slot, run.inputs)).fact(),
        _ => Fact { dtype: store.slots[slot].dtype, layout: &store.slots[slot].layout, value: None },
    };
    let facts: SmallVec<[Fact<'_>; 8]> = task.inputs.iter().map(fact).collect();
    let binding = task.op.bind(&facts, task.op.infer(&facts)?.shapes(), &run.program.context)?;
    let (mut step, mut kernel) = match binding {
        Binding::View(layout) => {
            drop(facts);
            return bind_view(task, layout, store);
        }
        Binding::Step(step) => (step, None),
    };
    if let Some(resident) = &run.program.resident
        && let Some(offloaded) = offload::bind(&*resident.device, task, &facts, &step, store)?
    {
        (step, kernel) = (offloaded.0, Some(offloaded.1));
    }
    drop(facts);
    let count = step.layouts().len();
    ensure!(count == 0 || count == task.outputs.len(), "the op gave unequal numbers of types and shapes");
    task.outputs.clone().zip(step.layouts()).for_each(|(slot, layout)| store.slots[slot].set_layout(layout));
    Ok(Work::run(step, kernel, task, store))
}

fn bind_view(task: &Task, layout: Layout, store: &mut Store) -> Result<Work> {
    let (span, to) = (layout.span(), task.outputs.start);
    let source = task.inputs.first().map(|input| &store.slots[input.0]);
    let fits = source.is_some_and(|it| {
        span.end <= it.layout.span().end && it.dtype.size() == store.slots[to].dtype.size()
    });
    ensure!(fits && task.outputs.len() == 1, "the op gave a view that is not one of its first input");
    let size = store.slots[to].dtype.size();
    store.slots[to].set_layout(&layout.rebased());
    Ok(Work::View { from: task.inputs[0].0, to, range: span.start * size..span.end * size })
}

fn compute_early(task: &Task, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
    let view = |&(slot, need): &(SlotId, Need)| match &store.known[slot] {
        Some(array) if need != Need::Shape => Ok(array.view()),
        _ => stand_in(store.slots[slot].dtype, store.slots[slot].layout.shape()),
    };
    let views = task.inputs.iter().map(view).collect::<Result<SmallVec<[_; 4]>, _>>()?;
    let arrays = evaluate(&*task.op, &views.iter().collect::<SmallVec<[_; 4]>>(), &run.program.context)?;
    drop(views);
    task.outputs.clone().zip(arrays).for_each(|(slot, array)| store.set_known(slot, array));
    Ok(())
}

/// The inputs whose values decide the task's shapes, and are known only as the program runs.
pub(super) fn decisive_data<'a>(task: &'a Task, code: &'a Code) -> impl Iterator<Item = SlotId> + 'a {
    let decisive =
        |&&(slot, need): &&(SlotId, Need)| need == Need::Value && code.slots[slot].origin == Origin::Data;
    task.inputs.iter().filter(decisive).map(|input| input.0)
}

/// Orders a range of slots against one slot.
pub(super) fn compare(slots: &Range<SlotId>, slot: SlotId) -> std::cmp::Ordering {
    if slots.contains(&slot) { std::cmp::Ordering::Equal } else { slots.start.cmp(&slot) }
}
