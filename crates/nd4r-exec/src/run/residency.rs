//! Which side holds the present bytes of each value, for a run with a device and for its estimate.

use std::ops::Range;

use super::store::{Location, Place};
use crate::code::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Host,
    Device,
    Both,
}

/// A value is transferred whole, however little of it a view reads.
pub(super) struct Residency {
    cells: Vec<Side>,
    inputs: Vec<Side>,
    /// What steps have written to the workspace, and later ones have not written over.
    extents: Vec<(Range<usize>, Side)>,
}

impl Residency {
    pub(super) fn new(code: &Code) -> Self {
        let on_host = |count| vec![Side::Host; count];
        Self { cells: on_host(code.slots.len()), inputs: on_host(code.inputs.len()), extents: Vec::new() }
    }

    /// As at the start of a run: everything is on the host.
    pub(super) fn reset(&mut self) {
        self.cells.fill(Side::Host);
        self.inputs.fill(Side::Host);
        self.extents.clear();
    }

    pub(super) fn wrote(&mut self, Location { place, range }: &Location, side: Side) {
        match *place {
            _ if range.is_empty() => {}
            Place::Cell(cell) => self.cells[cell] = side,
            Place::Workspace => {
                self.extents.retain(|(other, _)| other.end <= range.start || other.start >= range.end);
                self.extents.push((range.clone(), side));
            }
            Place::Known(_) | Place::Input(_) => unreachable!("steps write to cells and the workspace"),
        }
    }

    /// Notes that `side` is about to read a value. If that needs a transfer first, returns the bytes to transfer.
    /// `whole` is the length of the cell or the input.
    pub(super) fn read(&mut self, at: &Location, side: Side, whole: usize) -> Option<Range<usize>> {
        let (range, holder) = self.find(at, whole)?;
        (*holder != side && std::mem::replace(holder, Side::Both) != Side::Both).then_some(range)
    }

    pub(super) fn is_on_device_alone(&mut self, at: &Location) -> bool {
        self.find(at, 0).is_some_and(|(_, holder)| *holder == Side::Device)
    }

    /// Constants are on both sides from the first time that the device reads them.
    fn find(&mut self, at: &Location, whole: usize) -> Option<(Range<usize>, &mut Side)> {
        match at.place {
            _ if at.range.is_empty() => None,
            Place::Known(_) => None,
            Place::Cell(cell) => Some((0..whole, &mut self.cells[cell])),
            Place::Input(position) => Some((0..whole, &mut self.inputs[position])),
            Place::Workspace => {
                let extent = self.extents.iter_mut().find(|extent| extent.0.contains(&at.range.start))?;
                Some((extent.0.clone(), &mut extent.1))
            }
        }
    }
}
