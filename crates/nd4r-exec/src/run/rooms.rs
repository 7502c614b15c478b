//! Lets a [carried](crate::Carried) tensor grow where it lies.
//!
//! The tensor is the start of a longer one, its *room*, along the axis that grows. Binding follows it through views.
//! A concatenation along that axis is a longer view, and writes only what it adds. A concatenation of views that lie
//! side by side, as when the layers of a cache are stacked again, is a wider view. Anything else copies as usual.
//! Nothing that the tensor held is ever written, so a run that fails loses nothing.

use std::{collections::HashMap, ops::Range};

use nd4r_array::{Array, DType, Layout, Shape};
use nd4r_indexing::{Dims, copy::Plan, resolve_axis};
use nd4r_ops::{copy, cost, movement::Concat};
use smallvec::SmallVec;

use super::{
    Run, State,
    segment::Work,
    store::{Location, Place, Store},
};
use crate::{
    Result,
    code::{Code, SlotId, Task},
};

/// A tensor with room to grow along one axis.
#[derive(Clone, Debug)]
pub(crate) struct Room {
    /// Row-major. A runner has it for the length of a run.
    storage: Option<Array>,
    whole: Layout,
    axis: usize,
    /// How much of the axis the tensor fills.
    len: usize,
}

impl Room {
    /// A room for `new`, if that has grown from shape `old` along one axis, and the budget allows.
    pub(crate) fn for_growth(old: &[usize], new: &Array) -> Option<Self> {
        let mut changed = old.iter().zip(new.shape()).enumerate().filter(|(_, (old, new))| old != new);
        let (axis, (&before, &len)) = changed.next()?;
        if old.len() != new.rank() || before > len || changed.next().is_some() || new.is_empty() {
            return None;
        }
        let mut shape = Shape::from_slice(new.shape());
        shape[axis] = len + len / 2 + 1;
        let mut storage = Array::zeros(&shape, new.dtype()).ok()?;
        let room = Self { storage: None, whole: storage.layout().clone(), axis, len };
        storage.view_mut().ok()?.with_layout(room.layout()).ok()?.assign(new).ok()?;
        Some(Self { storage: Some(storage), ..room })
    }

    pub(crate) fn tensor(&self) -> Array {
        self.storage().clone().with_layout(self.layout()).expect("the tensor lies in its room")
    }

    pub(crate) fn dtype(&self) -> DType {
        self.storage().dtype()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.storage().bytes().len()
    }

    /// That of the tensor.
    pub(crate) fn layout(&self) -> Layout {
        self.first(self.len)
    }

    fn first(&self, len: usize) -> Layout {
        self.whole.clone().narrow(self.axis, 0..len).expect("the room has its axis")
    }

    fn storage(&self) -> &Array {
        self.storage.as_ref().expect("it is lent only during a run")
    }
}

/// The rooms that one run has borrowed. Their storage follows the slots' in [`Store::known`], which no step overwrites.
#[derive(Default)]
pub(super) struct Rooms {
    borrowed: Vec<Borrowed>,
    /// The slots that binding has found to lie in a room.
    spots: HashMap<SlotId, Spot>,
}

struct Borrowed {
    room: Room,
    /// The positions of its ports.
    input: usize,
    output: usize,
    /// The elements that a concatenation has taken the spare places among. Another one must copy.
    taken: Vec<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Spot {
    room: usize,
    /// The position of the lowest element.
    start: usize,
}

/// A concatenation whose first input stays where it is.
pub(super) struct Extension {
    to: SlotId,
    /// The room's place in [`Store::known`].
    storage: usize,
    range: Range<usize>,
    /// How each other input gets into those bytes.
    copies: SmallVec<[(SlotId, Plan); 1]>,
}

impl State {
    /// Takes a room, whose tensor is the input and should be the output at these positions.
    pub(crate) fn borrow_room(&mut self, room: &mut Room, [input, output]: [usize; 2]) {
        self.store.known.push(room.storage.take());
        self.store.rooms.borrowed.push(Borrowed { room: room.clone(), input, output, taken: Vec::new() });
    }

    /// Makes the outputs that lie in their rooms the tensors of those.
    pub(crate) fn settle_rooms(&mut self, code: &Code) {
        for number in 0..self.store.rooms.borrowed.len() {
            if let Some(len) = self.store.length_in_room(number, code) {
                self.store.rooms.borrowed[number].room.len = len;
            }
        }
    }

    /// Gives back the rooms, in the order that they were borrowed.
    pub(crate) fn return_rooms<'a>(&mut self, rooms: impl Iterator<Item = &'a mut Room>) {
        let Store { slots, known, rooms: Rooms { borrowed, spots }, .. } = &mut self.store;
        for ((room, borrowed), storage) in rooms.zip(borrowed.drain(..)).zip(known.drain(slots.len()..)) {
            *room = Room { storage, ..borrowed.room };
        }
        // What was bound for these rooms must serve no other run.
        spots.drain().for_each(|(slot, _)| slots[slot].stamp += 1);
    }
}

impl Store {
    /// Points the inputs that have rooms at their tensors.
    pub(super) fn enter_rooms(&mut self, code: &Code) {
        for number in 0..self.rooms.borrowed.len() {
            let Borrowed { ref room, input, .. } = self.rooms.borrowed[number];
            let (slot, layout) = (code.inputs[input], room.layout());
            let range = self.settle(slot, Spot { room: number, start: 0 }, &layout);
            self.slots[slot].at = Location { place: Place::Known(self.slots.len() + number), range };
        }
    }

    /// Whether the output at this position is the next tensor of its room as it lies.
    pub(super) fn stays_in_room(&self, output: usize, code: &Code) -> bool {
        let number = self.rooms.borrowed.iter().position(|it| it.output == output);
        number.is_some_and(|number| self.length_in_room(number, code).is_some())
    }

    fn length_in_room(&self, number: usize, code: &Code) -> Option<usize> {
        let Borrowed { ref room, output, .. } = self.rooms.borrowed[number];
        let slot = &self.slots[code.outputs[output]];
        let len = *slot.layout.shape().get(room.axis)?;
        let starts_room =
            slot.at.place == Place::Known(self.slots.len() + number) && slot.at.range.start == 0;
        (starts_room && len > 0 && slot.layout.matches(&room.first(len))).then_some(len)
    }

    /// What does the job of a task's `work` within a room, or else that work.
    #[inline]
    pub(super) fn within_rooms(&mut self, task: &Task, work: Work) -> Work {
        // A loop would write the same spare places again while its earlier results are in use.
        if self.rooms.borrowed.is_empty() || task.survivors.is_some() {
            return work;
        }
        let Some(&spot) = task.inputs.first().and_then(|input| self.rooms.spots.get(&input.0)) else {
            return work;
        };
        if let Work::View { to, ref range, .. } = work {
            let (start, layout) =
                (spot.start + range.start / self.slots[to].dtype.size(), self.slots[to].layout.clone());
            self.settle(to, Spot { start, ..spot }, &layout);
            return work;
        }
        let first = &self.slots[task.inputs[0].0].layout;
        let axis = task.op.downcast::<Concat>().and_then(|op| resolve_axis(op.axis, first.rank()).ok());
        let axis = axis.filter(|_| !first.is_empty() && first.offset() == 0);
        axis.and_then(|axis| self.widen(task, spot, axis).or_else(|| self.extend(task, spot, axis)))
            .unwrap_or(work)
    }

    /// The view of all inputs, if they lie evenly spaced in one room.
    fn widen(&mut self, task: &Task, spot: Spot, axis: usize) -> Option<Work> {
        let (from, to, spots) = (task.inputs[0].0, task.outputs.start, &self.rooms.spots);
        let (size, own_stride) = self.slots[from].layout.axes().nth(axis)?;
        let stride = match task.inputs.get(1) {
            Some(second) => (spots.get(&second.0)?.start.checked_sub(spot.start)? / size) as isize,
            None => own_stride,
        };
        let joined = with_axis(&self.slots[from].layout, axis, self.slots[to].layout.shape()[axis], stride)?;
        let in_place = self.shares(task, &joined, axis).all(|(slot, share)| {
            spots.get(&slot) == Some(&Spot { start: spot.start + share.offset(), ..spot })
                && share.matches(&self.slots[slot].layout)
        });
        in_place.then(|| Work::View { from, to, range: 0..self.settle(to, spot, &joined).len() })
    }

    /// Lengthens the first input, if it is whole runs of the growing axis whose spare places are free and enough.
    fn extend(&mut self, task: &Task, spot: Spot, axis: usize) -> Option<Work> {
        let (first, to) = (&self.slots[task.inputs[0].0].layout, task.outputs.start);
        let Borrowed { room, taken, .. } = &self.rooms.borrowed[spot.room];
        let ((capacity, stride), len) =
            (room.whole.axes().nth(room.axis)?, self.slots[to].layout.shape()[axis]);
        let whole = with_axis(first, axis, capacity, stride)?;
        let runs = spot.start..spot.start + whole.len();
        let fits = first.matches(&with_axis(first, axis, room.len, stride)?)
            && whole.is_dense()
            && spot.start.is_multiple_of(capacity * stride as usize)
            && len <= capacity
            && taken.iter().all(|other| other.end <= runs.start || runs.end <= other.start);
        let joined = with_axis(first, axis, len, stride).filter(|_| fits)?;
        let plan = |(slot, share): (SlotId, Layout)| {
            (slot, Plan::new(self.slots[slot].dtype.size(), &self.slots[slot].layout, &share))
        };
        let copies = self.shares(task, &joined, axis).skip(1).map(plan).collect();
        self.rooms.borrowed[spot.room].taken.push(runs);
        let (storage, range) = (self.slots.len() + spot.room, self.settle(to, spot, &joined));
        Some(Work::Extend(Box::new(Extension { to, storage, range, copies })))
    }

    /// Each input of a concatenation, with its part of the result.
    fn shares<'a>(
        &'a self,
        task: &'a Task,
        joined: &'a Layout,
        axis: usize,
    ) -> impl Iterator<Item = (SlotId, Layout)> {
        task.inputs.iter().scan(0, move |end, &(slot, _)| {
            let start = *end;
            *end += self.slots[slot].layout.shape()[axis];
            Some((slot, joined.clone().narrow(axis, start..*end).expect("the result has the axis")))
        })
    }

    /// Notes that a slot lies in a room, and gives its bytes there. All that reads it is then bound anew.
    fn settle(&mut self, slot: SlotId, spot: Spot, layout: &Layout) -> Range<usize> {
        let held = &mut self.slots[slot];
        held.set_layout(layout);
        held.stamp += 1;
        self.rooms.spots.insert(slot, spot);
        spot.start * held.dtype.size()..(spot.start + layout.span().end) * held.dtype.size()
    }
}

/// `layout` with another size and stride on one axis.
fn with_axis(layout: &Layout, axis: usize, size: usize, stride: isize) -> Option<Layout> {
    let (mut shape, mut strides) = (Shape::from_slice(layout.shape()), Dims::from_slice(layout.strides()));
    (shape[axis], strides[axis]) = (size, stride);
    Layout::new(&shape, &strides, 0).ok()
}

impl Extension {
    /// A room that a fork shares is copied first.
    pub(super) fn run(&self, store: &mut Store, run: &Run<'_, '_>) -> Result<()> {
        let place = Place::Known(self.storage);
        for &(slot, ref plan) in &self.copies {
            let source = store.slots[slot].at.clone();
            // Holding on to a source that is in the same room makes that shared too.
            let known =
                if let Place::Known(known) = source.place { store.known[known].clone() } else { None };
            let Store { known: all, cells, workspace, .. } = store;
            let mut room = all[self.storage].as_mut().expect("the room is borrowed").view_mut()?;
            let bytes = match (source.place, &known) {
                _ if source.range.is_empty() => continue,
                (Place::Workspace, _) => &workspace[source.range],
                (Place::Cell(cell), _) => &cells[cell][source.range],
                (_, Some(array)) => &array.bytes()[source.range],
                (_, None) => source.borrowed(&[], run.inputs).expect("it is an input"),
            };
            let cpu = run.program.context.cpu_for_work(&cost::Work::of_plan(plan));
            copy::run(cpu, plan, bytes, &mut room.bytes_mut()[self.range.clone()]);
        }
        store.slots[self.to].at = Location { place, range: self.range.clone() };
        Ok(())
    }
}
