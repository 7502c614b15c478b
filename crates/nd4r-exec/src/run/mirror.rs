//! The device's counterpart of a [`Store`]: a memory for the workspace, and for each cell and input that it uses.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use super::{
    residency::{Residency, Side},
    store::{Location, Place, Store},
};
use crate::{
    Input, Result,
    code::{Code, SlotId},
    device::{DeviceArray, Memory, Queue, Resident, Span, WORD},
};

pub(super) struct Mirror {
    pub(super) resident: Arc<Resident>,
    pub(super) queue: Box<dyn Queue>,
    pub(super) residency: Residency,
    /// The size of the present segment's workspace.
    pub(super) planned: usize,
    workspace: Option<Held>,
    cells: Vec<Option<Held>>,
    inputs: Vec<Option<Held>>,
    /// By slot, so that a launch takes no lock.
    weights: Vec<Option<Memory>>,
}

#[derive(Clone)]
struct Held {
    memory: Memory,
    len: usize,
    /// Whether a [`DeviceArray`] refers to the memory, so that it may not be written.
    shared: bool,
}

impl Mirror {
    pub(super) fn new(resident: Arc<Resident>, code: &Code) -> Self {
        Self {
            queue: resident.device.queue(),
            resident,
            residency: Residency::new(code),
            planned: 0,
            workspace: None,
            cells: vec![None; code.slots.len()],
            inputs: vec![None; code.inputs.len()],
            weights: vec![None; code.slots.len()],
        }
    }

    /// The slot's bytes on the device, sent there if need be. `None` if it has none.
    pub(super) fn send(&mut self, slot: SlotId, store: &Store, inputs: &[Input<'_>]) -> Result<Option<Span>> {
        self.send_at(&store.slots[slot].at, store, inputs)
    }

    pub(super) fn send_at(
        &mut self,
        at: &Location,
        store: &Store,
        inputs: &[Input<'_>],
    ) -> Result<Option<Span>> {
        let host: &[u8] = match at.place {
            _ if at.range.is_empty() => return Ok(None),
            Place::Workspace => &store.workspace,
            Place::Cell(cell) => &store.cells[cell],
            Place::Input(position) => match inputs[position] {
                Input::Tensor(view) => view.bytes(),
                Input::List(_) | Input::Absent => unreachable!("only tensors are read where they lie"),
            },
            Place::Known(slot) => {
                let memory = match &mut self.weights[slot] {
                    Some(memory) => memory,
                    none => {
                        none.insert(self.resident.weight(store.known[slot].as_ref().expect("it is known"))?)
                    }
                };
                return Ok(Some(Span { memory: memory.clone(), range: at.range.clone() }));
            }
        };
        if let Some(range) = self.residency.read(at, Side::Device, host.len()) {
            let range = from_a_word(range);
            let target = self.writable(&Location { place: at.place, range: range.clone() }, false, store)?;
            self.queue.write(&target, &host[range])?;
        }
        Ok(Some(self.span(at)))
    }

    /// Brings to the host those of the slots that only the device holds. Returns whether there were any.
    pub(super) fn fetch(&mut self, slots: impl Iterator<Item = SlotId>, store: &mut Store) -> Result<bool> {
        let mut stale = SmallVec::<[Location; 4]>::new();
        for at in slots.map(|slot| &store.slots[slot].at) {
            let whole = if let Place::Cell(cell) = at.place { store.cells[cell].len() } else { 0 };
            let range = self.residency.read(at, Side::Host, whole);
            stale.extend(range.map(|range| Location { place: at.place, range: from_a_word(range) }));
        }
        if stale.is_empty() {
            return Ok(false);
        }
        let spans: SmallVec<[Span; 4]> = stale.iter().map(|at| self.span(at)).collect();
        self.queue.read(&spans, &mut |position, bytes| {
            let Location { place, range } = stale[position].clone();
            let host =
                if let Place::Cell(cell) = place { &mut store.cells[cell] } else { &mut store.workspace };
            host[range].copy_from_slice(bytes);
        })?;
        Ok(true)
    }

    /// Device memory for a location that is about to be written. With `keep`, what the place holds survives.
    pub(super) fn writable(&mut self, at: &Location, keep: bool, store: &Store) -> Result<Span> {
        let (needed, room) = match at.place {
            Place::Workspace => (self.planned, self.planned),
            Place::Cell(cell) => (store.cells[cell].len(), store.cells[cell].capacity()),
            Place::Known(_) | Place::Input(_) => (at.range.end, at.range.end),
        };
        let kept = self.held(at.place).take_if(|it| it.shared || it.len < needed).filter(|_| keep);
        if self.held(at.place).is_none() {
            let memory = self.resident.device.allocate(room)?;
            kept.map_or(Ok(()), |old| self.queue.copy(&old.memory, &memory, old.len.min(room)))?;
            *self.held(at.place) = Some(Held { memory, len: room, shared: false });
        }
        Ok(self.span(at))
    }

    /// Makes a device array the value of a slot, which then lies where it does in the array's memory.
    pub(super) fn borrow(&mut self, slot: SlotId, array: &DeviceArray, store: &mut Store) -> Result<()> {
        let Span { memory, range } = array.span.clone();
        store.claim(slot, range.end)?;
        let held = &mut store.slots[slot];
        held.set_layout(&array.layout);
        held.at.range = range.clone();
        self.residency.wrote(&held.at, Side::Device);
        self.cells[held.cell] = Some(Held { memory, len: range.end, shared: true });
        Ok(())
    }

    /// The slot's value as a device array.
    pub(super) fn share(&mut self, slot: SlotId, store: &Store, inputs: &[Input<'_>]) -> Result<DeviceArray> {
        let (device, held) = (self.resident.device.clone(), &store.slots[slot]);
        let span = match self.send(slot, store, inputs)? {
            Some(span) => span,
            None => Span { memory: device.allocate(0)?, range: 0..0 },
        };
        if !span.range.is_empty() && !matches!(held.at.place, Place::Known(_)) {
            self.held(held.at.place).as_mut().expect("it was sent").shared = true;
        }
        Ok(DeviceArray { device, span, dtype: held.dtype, layout: held.layout.clone() })
    }

    /// Lets go of the caller's arrays.
    pub(super) fn release_shared(&mut self) {
        self.cells.iter_mut().chain(&mut self.inputs).for_each(|held| drop(held.take_if(|it| it.shared)));
    }

    /// Frees the counterparts of the cells that the store has freed.
    pub(super) fn free_cells(&mut self, store: &Store) {
        let freed = self.cells.iter_mut().zip(&store.cells).filter(|(_, cell)| cell.capacity() == 0);
        freed.for_each(|(held, _)| *held = None);
    }

    fn held(&mut self, place: Place) -> &mut Option<Held> {
        match place {
            Place::Workspace => &mut self.workspace,
            Place::Cell(cell) => &mut self.cells[cell],
            Place::Input(position) => &mut self.inputs[position],
            Place::Known(_) => unreachable!("constants belong to the program"),
        }
    }

    fn span(&mut self, at: &Location) -> Span {
        let held = self.held(at.place).as_ref().expect("the device holds the value");
        Span { memory: held.memory.clone(), range: at.range.clone() }
    }
}

/// A range starts within a word only if it is a view that was overwritten, and what lies before it is then dead.
fn from_a_word(range: Range<usize>) -> Range<usize> {
    range.start - range.start % WORD..range.end
}
