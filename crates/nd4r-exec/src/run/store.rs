//! The slots of a runner, and the memory that they refer to.
//!
//! A slot is a layout and a range of bytes somewhere. Values that live within one segment are in the
//! workspace. Each other result is written to the cell that its slot owns. Views, branch results and carried
//! values only refer to those bytes, and so nothing is copied for control flow.

use std::{collections::BTreeSet, mem, ops::Range};

use nd4r_array::{Array, ArrayView, DType, Layout, evaluate};
use nd4r_memory::Buffer;
use nd4r_ops::{Context, View, movement::Contiguous};
use smallvec::SmallVec;

use super::rooms::Rooms;
use crate::{
    Datum, Input, Result,
    code::{Code, Move, SlotId},
};

/// From this size on, a cell is freed when its value is no longer needed.
pub(super) const LARGE: usize = 64 << 10;

pub(super) struct Store {
    pub(super) slots: Vec<Slot>,
    pub(super) workspace: Buffer,
    pub(super) scratch: Buffer,
    pub(super) cells: Vec<Buffer>,
    /// The cells that have been given a large buffer.
    large: BTreeSet<usize>,
    /// The slot that owns each cell.
    owners: Vec<SlotId>,
    /// For each slot: its constant, or what binding computed for it.
    pub(super) known: Vec<Option<Array>>,
    /// For each slot: its list or optional.
    pub(super) data: Vec<Datum>,
    /// The slots of lists and optionals.
    pub(super) holders: Vec<SlotId>,
    pub(super) rooms: Rooms,
}

pub(super) struct Slot {
    pub(super) dtype: DType,
    pub(super) is_tensor: bool,
    /// Rebased.
    pub(super) layout: Layout,
    /// Changes whenever the layout or the known value does.
    pub(super) stamp: u64,
    /// The slot, and its stamp, that the layout was last derived from. While those hold, so does the layout.
    pub(super) source: (SlotId, u64),
    pub(super) contiguous: bool,
    pub(super) at: Location,
    /// The cell that it owns. Carried values trade cells with the slots that computed them.
    pub(super) cell: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub(super) place: Place,
    pub(super) range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Workspace,
    Cell(usize),
    Known(SlotId),
    Input(usize),
}

impl Slot {
    #[inline]
    pub(super) fn set_layout(&mut self, layout: &Layout) {
        if self.layout != *layout {
            (self.layout, self.contiguous, self.source.0) =
                (layout.clone(), layout.is_contiguous(), SlotId::MAX);
            self.stamp += 1;
        }
    }

    #[inline]
    pub(super) fn view<'a>(&'a self, bytes: &'a [u8]) -> View<'a> {
        View { dtype: self.dtype, layout: &self.layout, bytes }
    }
}

impl Store {
    pub(super) fn new(code: &Code) -> Self {
        let count = code.slots.len();
        let slots = code.slots.iter().enumerate().map(|(cell, info)| Slot {
            dtype: info.ty.dtype,
            is_tensor: info.ty.is_tensor(),
            layout: Layout::scalar(),
            stamp: 0,
            source: (SlotId::MAX, 0),
            contiguous: true,
            at: Location { place: Place::Workspace, range: 0..0 },
            cell,
        });
        let mut store = Self {
            slots: slots.collect(),
            workspace: Buffer::default(),
            scratch: Buffer::default(),
            cells: (0..count).map(|_| Buffer::default()).collect(),
            large: BTreeSet::new(),
            owners: (0..count).collect(),
            known: vec![None; count],
            data: vec![Datum::Absent; count],
            holders: (0..count).filter(|&slot| !code.slots[slot].ty.is_tensor()).collect(),
            rooms: Rooms::default(),
        };
        code.constants.iter().for_each(|(slot, array)| store.set_known(*slot, array.clone()));
        store
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.cells.iter().chain([&self.workspace, &self.scratch]).map(Buffer::capacity).sum()
    }

    #[inline]
    pub(super) fn lend_input(&mut self, slot: SlotId, position: usize, view: &ArrayView<'_>) {
        self.slots[slot].set_layout(view.layout());
        self.slots[slot].at = Location { place: Place::Input(position), range: 0..view.bytes().len() };
    }

    pub(super) fn set_known(&mut self, slot: SlotId, array: Array) {
        let held = &mut self.slots[slot];
        held.set_layout(array.layout());
        held.at = Location { place: Place::Known(slot), range: 0..array.bytes().len() };
        held.stamp += u64::from(self.known[slot].as_ref().is_none_or(|old| old.bytes() != array.bytes()));
        self.known[slot] = Some(array);
    }

    /// The bytes of a slot.
    #[inline]
    pub(super) fn bytes<'a>(&'a self, slot: SlotId, inputs: &'a [Input<'a>]) -> &'a [u8] {
        let at = &self.slots[slot].at;
        at.borrowed(&self.known, inputs).unwrap_or_else(|| match at.place {
            Place::Cell(cell) => &self.cells[cell][at.range.clone()],
            _ => &self.workspace[at.range.clone()],
        })
    }

    pub(super) fn view<'a>(&'a self, slot: SlotId, inputs: &'a [Input<'a>]) -> Result<ArrayView<'a>> {
        let Slot { dtype, layout, .. } = &self.slots[slot];
        Ok(ArrayView::from_bytes(self.bytes(slot, inputs), *dtype, layout.clone())?)
    }

    /// Points a slot at `len` bytes of its own cell, which are about to be written.
    #[inline(always)]
    pub(super) fn claim(&mut self, slot: SlotId, len: usize) -> nd4r_memory::Result<&mut [u8]> {
        let number = self.slots[slot].cell;
        if len != self.cells[number].len() {
            self.resize(number, len)?;
        }
        self.slots[slot].at = Location { place: Place::Cell(number), range: 0..len };
        Ok(&mut self.cells[number])
    }

    #[inline(never)]
    fn resize(&mut self, number: usize, len: usize) -> nd4r_memory::Result<()> {
        let cell = &mut self.cells[number];
        if len > cell.capacity() {
            let has_grown = !mem::take(cell).is_empty();
            *cell = Buffer::recycled(room_for(len, has_grown))?;
            self.large.extend((len >= LARGE).then_some(number));
        }
        cell.resize_for_overwrite(len)
    }

    /// The `len` bytes that start with those of a slot, if its cell has that many.
    #[inline]
    pub(super) fn stretched(&mut self, slot: SlotId, len: usize) -> Option<Location> {
        let Location { place: place @ Place::Cell(cell), ref range } = self.slots[slot].at else {
            return None;
        };
        let (cell, range) = (&mut self.cells[cell], range.start..range.start.checked_add(len)?);
        let fits = range.end <= cell.len()
            || (range.end <= cell.capacity() && cell.resize_for_overwrite(range.end).is_ok());
        fits.then_some(Location { place, range })
    }

    /// Points `to` at a range of the bytes of `from`.
    #[inline]
    pub(super) fn refer(&mut self, to: SlotId, from: SlotId, range: &Range<usize>) {
        let Location { place, range: Range { start, .. } } = self.slots[from].at;
        self.slots[to].at = Location { place, range: start + range.start..start + range.end };
    }

    /// Frees the large cells that none of these slots refers to. A later claim finds them in the buffer cache.
    pub(super) fn free_cells_except(&mut self, live: &[SlotId]) {
        let unused = |cell: &usize| live.iter().all(|&slot| self.slots[slot].at.place != Place::Cell(*cell));
        self.large.extract_if(.., unused).for_each(|cell| self.cells[cell] = Buffer::default());
    }

    /// Copies a dense array into a slot's own cell.
    pub(super) fn fill(&mut self, slot: SlotId, array: &ArrayView<'_>) -> Result<()> {
        self.claim(slot, array.bytes().len())?.copy_from_slice(array.bytes());
        self.slots[slot].set_layout(array.layout());
        Ok(())
    }

    /// Makes each `to` refer to what its `from` does, all at once.
    ///
    /// At the end of a cycle, `locals` are the slots that the next cycle writes anew. A carried value takes
    /// over the cell that it refers to if one of them, or another carried value, owns that.
    pub(super) fn pass(&mut self, moves: &[Move], locals: Option<&Range<SlotId>>) {
        let carries = |slot| moves.iter().any(|it| it.to == slot);
        let crossed = locals.is_some() && moves.iter().any(|it| it.from != it.to && carries(it.from));
        if crossed {
            let mut lift = |it: &Move| {
                (
                    self.slots[it.from].at.clone(),
                    self.slots[it.from].layout.clone(),
                    self.datum(it.from, it.dying),
                )
            };
            for (it, (at, layout, datum)) in
                moves.iter().zip(moves.iter().map(&mut lift).collect::<SmallVec<[_; 8]>>())
            {
                self.slots[it.to].set_layout(&layout);
                (self.slots[it.to].at, self.data[it.to]) = (at, datum);
            }
        } else {
            for it in moves {
                match self.slots.get_disjoint_mut([it.to, it.from]) {
                    Ok([to, from]) if to.is_tensor => {
                        if to.source != (it.from, from.stamp) {
                            to.set_layout(&from.layout);
                            to.source = (it.from, from.stamp);
                        }
                        to.at = from.at.clone();
                    }
                    Ok(_) => self.data[it.to] = self.datum(it.from, it.dying),
                    Err(_) => {}
                }
            }
        }
        let Some(locals) = locals else { return };
        for it in moves {
            let Place::Cell(cell) = self.slots[it.to].at.place else { continue };
            let owner = self.owners[cell];
            if locals.contains(&owner) || (carries(owner) && self.slots[owner].at.place != Place::Cell(cell))
            {
                let old = mem::replace(&mut self.slots[it.to].cell, cell);
                self.slots[owner].cell = old;
                self.owners.swap(cell, old);
            }
        }
    }

    /// A row-major copy of a slot.
    pub(super) fn copy_out(&self, slot: SlotId, inputs: &[Input<'_>], context: &Context) -> Result<Array> {
        Ok(evaluate(&Contiguous { always_copy: true }, &[&self.view(slot, inputs)?], context)?.swap_remove(0))
    }
}

/// The capacity of a new cell. A value that has grown once will likely grow again.
pub(super) fn room_for(len: usize, has_grown: bool) -> usize {
    len.saturating_add(if has_grown { len / 4 } else { 0 })
}

impl Location {
    /// The bytes, if they are those of a constant or an input.
    #[inline(always)]
    pub(super) fn borrowed<'a>(
        &self,
        known: &'a [Option<Array>],
        inputs: &'a [Input<'a>],
    ) -> Option<&'a [u8]> {
        let all = match self.place {
            Place::Workspace | Place::Cell(_) => return None,
            Place::Known(slot) => known[slot].as_ref()?.bytes(),
            Place::Input(position) => match inputs[position] {
                Input::Tensor(view) => view.bytes(),
                Input::List(_) | Input::Absent => return None,
            },
        };
        Some(&all[self.range.clone()])
    }
}
