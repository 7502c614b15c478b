//! Lays the values of a segment out in the workspace by their lifetimes, and decides what is done in place.

use std::ops::Range;

use nd4r_memory::ALIGNMENT;
use nd4r_ops::{Need, movement::Append};
use smallvec::{SmallVec, smallvec};

use super::{
    segment::{Bound, Running, Target, Work},
    store::Store,
};
use crate::code::{Code, SlotId, Task};

/// The bytes that one output and all views of it occupy.
struct Extent {
    /// The last task that reads them. It is past the segment if they must outlive that.
    last_read: usize,
    /// The extent whose bytes it overwrites, or itself.
    root: usize,
}

/// Sets the targets of `steps`, which end before task `end`. Returns the workspace size.
pub(super) fn plan(steps: &mut [Bound], end: usize, code: &Code, store: &Store) -> usize {
    if steps.iter().all(|step| matches!(step.work, Work::View { .. })) {
        return 0;
    }
    let slots = code.tasks[steps[0].task].outputs.start..code.tasks[end - 1].outputs.end;
    let (extents, extent_of) = (SmallVec::new(), smallvec![None; slots.len()]);
    let mut planner = Planner { extents, extent_of, first: slots.start, store };
    for Bound { task, work, .. } in steps.iter() {
        match *work {
            Work::View { from, to, .. } => {
                if let Some(extent) = planner.extent(from) {
                    planner.extent_of[to - slots.start] = Some(extent);
                    let last_read = &mut planner.extents[extent].last_read;
                    *last_read = code.slots[to].last_read.max(*last_read);
                }
            }
            Work::Extend(_) => {}
            Work::Run(_) => {
                for slot in code.tasks[*task].outputs.clone() {
                    let root = planner.extents.len();
                    planner.extent_of[slot - slots.start] = Some(root);
                    planner.extents.push(Extent { last_read: code.slots[slot].last_read.max(*task), root });
                }
            }
        }
    }
    for (number, running) in runs(steps) {
        planner.choose_in_place(number, &code.tasks[number], running);
    }
    let mut workspace = Workspace::default();
    for (number, running) in runs(steps) {
        workspace.release_before(number);
        for (slot, target) in code.tasks[number].outputs.clone().zip(&mut running.targets) {
            let last_read = planner.root_of(slot).expect("every output has an extent").last_read;
            if let (Target::Cell { len, overwrite: None }, true) = (&*target, last_read < end) {
                *target = Target::Workspace(workspace.allocate(*len, last_read));
            }
        }
    }
    workspace.size
}

fn runs(steps: &mut [Bound]) -> impl Iterator<Item = (usize, &mut Running)> {
    steps
        .iter_mut()
        .filter_map(|it| if let Work::Run(running) = &mut it.work { Some((it.task, running)) } else { None })
}

struct Planner<'a> {
    extents: SmallVec<[Extent; 32]>,
    /// From slot `first` on, for those whose bytes this segment writes.
    extent_of: SmallVec<[Option<usize>; 32]>,
    first: SlotId,
    store: &'a Store,
}

impl Planner<'_> {
    fn extent(&self, slot: SlotId) -> Option<usize> {
        *self.extent_of.get(slot.checked_sub(self.first)?)?
    }

    fn root(&self, slot: SlotId) -> Option<usize> {
        self.extent(slot).map(|extent| self.extents[extent].root)
    }

    fn root_of(&self, slot: SlotId) -> Option<&Extent> {
        self.root(slot).map(|root| &self.extents[root])
    }

    fn choose_in_place(&mut self, number: usize, task: &Task, running: &mut Running) {
        let mut spent = SmallVec::<[usize; 8]>::new();
        for (output, input) in running.step.overwrites() {
            let (Some(&(from, _)), Some(Target::Cell { len, overwrite: None })) =
                (task.inputs.get(input), running.targets.get(output))
            else {
                continue;
            };
            let to = task.outputs.start + output;
            let (source, result) = (&self.store.slots[from], &self.store.slots[to]);
            // Only a cell can have room behind a value.
            let grows = self.root(from).is_none() && task.op.downcast::<Append>().is_some();
            if spent.contains(&input)
                || source.dtype.size() != result.dtype.size()
                || !(grows || source.layout.matches(&result.layout))
            {
                continue;
            }
            let others =
                task.inputs.iter().enumerate().filter(|&(other, it)| other != input && it.1 != Need::Shape);
            running.targets[output] = match self.root(from) {
                Some(root) => {
                    if self.extents[root].last_read > number
                        || others.clone().any(|(_, it)| self.root(it.0) == Some(root))
                    {
                        continue;
                    }
                    let own = self.extent(to).expect("every output has an extent");
                    (self.extents[root].last_read, self.extents[own].root) =
                        (self.extents[own].last_read, root);
                    Target::Over(input)
                }
                // The input comes from another segment or cycle, and who else refers to it shows only then.
                None if task.survivors.as_ref().is_some_and(|it| !it.contains(&from))
                    && self.store.known[from].is_none() =>
                {
                    Target::Cell { len: *len, overwrite: Some(input) }
                }
                None => continue,
            };
            spent.push(input);
        }
    }
}

/// Hands out ranges in running order, each into the tightest gap that fits.
#[derive(Default)]
struct Workspace {
    /// Each range in use, with the last task that needs it. Sorted by position.
    used: SmallVec<[(Range<usize>, usize); 16]>,
    size: usize,
}

impl Workspace {
    fn release_before(&mut self, task: usize) {
        self.used.retain(|used| used.1 >= task);
    }

    fn allocate(&mut self, len: usize, until: usize) -> Range<usize> {
        if len == 0 {
            return 0..0;
        }
        let aligned = |end: usize| end.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let start_before = |place: usize| if place == 0 { 0 } else { aligned(self.used[place - 1].0.end) };
        let gap_before = |place: usize| self.used[place].0.start.saturating_sub(start_before(place));
        let fitting = (0..self.used.len()).filter(|&place| gap_before(place) >= len);
        let place = fitting.min_by_key(|&place| gap_before(place)).unwrap_or(self.used.len());
        let range = start_before(place)..start_before(place).saturating_add(len);
        self.size = self.size.max(range.end);
        self.used.insert(place, (range.clone(), until));
        range
    }
}
