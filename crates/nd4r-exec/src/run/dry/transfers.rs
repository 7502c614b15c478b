//! Counts what a run with a device would transfer, and what it would keep there.

use std::collections::BTreeSet;

use nd4r_ops::Need;

use super::Dry;
use crate::{
    Transfer,
    code::{Action, Code, Site, SlotId, Task},
    device::Kernel,
    run::{
        residency::{Residency, Side},
        segment::reads,
        store::Place,
    },
};

pub(super) struct Remote {
    residency: Residency,
    /// The constants that the device reads.
    weights: BTreeSet<SlotId>,
    scratch: usize,
}

impl Remote {
    pub(super) fn new(code: &Code) -> Self {
        Self { residency: Residency::new(code), weights: BTreeSet::new(), scratch: 0 }
    }
}

impl Dry<'_> {
    /// Before a step's outputs are placed.
    pub(super) fn transfer_inputs(&mut self, task: &Task, kernel: Option<&dyn Kernel>) {
        let Some(remote) = &mut self.remote else { return };
        remote.scratch = remote.scratch.max(kernel.map_or(0, Kernel::scratch));
        for &(slot, need) in task.inputs.iter().filter(reads) {
            let side = if kernel.is_some() && need == Need::Data { Side::Device } else { Side::Host };
            self.transfer(slot, side, &task.site);
        }
    }

    pub(super) fn note_written(&mut self, slots: impl Iterator<Item = SlotId>, side: Side) {
        if let Some(remote) = &mut self.remote {
            let written =
                slots.filter(|&slot| !self.shadows[slot].lost).map(|slot| &self.state.store.slots[slot].at);
            written.filter(|at| matches!(at.place, Place::Cell(_) | Place::Workspace)).for_each(|at| {
                remote.residency.wrote(at, side);
            });
        }
    }

    /// After an action other than a block.
    pub(super) fn transfer_for(&mut self, action: &Action, site: &Site) {
        let Some(remote) = &mut self.remote else { return };
        match action {
            Action::Load { from, .. } => self.transfer(*from, Side::Host, site),
            Action::Store { to, .. } => self.note_written([*to].into_iter(), Side::Host),
            Action::List { inputs, to, .. } => {
                inputs.iter().for_each(|&slot| self.transfer(slot, Side::Host, site));
                self.note_written([*to].into_iter(), Side::Host);
            }
            Action::Exit { frame } => {
                for &(stack, row) in &self.run.program.code.frames[*frame].stacks {
                    let slots = &self.state.store.slots;
                    let is_remote = remote.residency.is_on_device_alone(&slots[row].at);
                    remote
                        .residency
                        .wrote(&slots[stack].at, if is_remote { Side::Device } else { Side::Host });
                }
            }
            _ => {}
        }
    }

    /// After the last instruction.
    pub(super) fn transfer_outputs(&mut self) {
        let program = self.run.program;
        for (&slot, name) in program.code.outputs.iter().zip(&*program.output_names) {
            self.transfer(slot, Side::Host, &format!("output {name:?}").into());
        }
        if let Some(Remote { weights, scratch, .. }) = &self.remote {
            let weights = weights.iter().map(|&slot| self.state.store.slots[slot].at.range.len());
            let held = [*scratch, self.estimate.inputs, self.estimate.activations, self.workspace];
            self.estimate.device_bytes = weights.chain(held).fold(0, usize::saturating_add);
        }
    }

    pub(super) fn transfer(&mut self, slot: SlotId, side: Side, site: &Site) {
        let (Some(remote), at) = (&mut self.remote, &self.state.store.slots[slot].at) else { return };
        if let (Place::Known(constant), Side::Device) = (at.place, side) {
            remote.weights.insert(constant);
        }
        let whole = match at.place {
            Place::Input(position) => {
                self.state.store.slots[self.run.program.code.inputs[position]].at.range.len()
            }
            Place::Cell(cell) => self.cells[cell],
            Place::Workspace | Place::Known(_) => 0,
        };
        let Some(range) = remote.residency.read(at, side, whole) else { return };
        let (transfers, to_device) = (&mut self.estimate.transfers, side == Side::Device);
        let known = transfers.iter().position(|it| it.node == **site && it.to_device == to_device);
        let position = known.unwrap_or_else(|| {
            let before_step = self.estimate.steps.len();
            transfers.push(Transfer {
                node: site.to_string(),
                to_device,
                before_step,
                bytes: 0.0,
                calls: 0.0,
            });
            transfers.len() - 1
        });
        transfers[position].bytes += range.len() as f64 * self.times;
        transfers[position].calls += self.times;
    }
}
