//! Hands the results of a finished run to the caller.

use std::mem;

use nd4r_array::{Array, ArrayViewMut};
use nd4r_indexing::copy::Plan;
use nd4r_ops::{Context, copy, cost::Work};

use super::{
    State,
    store::{Place, Slot, Store},
};
use crate::{Datum, Error, Input, Result, code::SlotId, program::Compiled};

impl State {
    /// An output that stays in its room is absent.
    pub(crate) fn take_outputs(&mut self, program: &Compiled, inputs: &[Input<'_>]) -> Result<Vec<Datum>> {
        let (store, slots) = (&mut self.store, &program.code.outputs);
        let mut outputs = Vec::with_capacity(slots.len());
        for (position, &slot) in slots.iter().enumerate() {
            outputs.push(
                match store.slots[slot].is_tensor && !store.stays_in_room(position, &program.code) {
                    true => Datum::Tensor(store.take_tensor(
                        slot,
                        &slots[position + 1..],
                        inputs,
                        &program.context,
                    )?),
                    false => store.data[slot].clone(),
                },
            );
        }
        store.drop_lists();
        Ok(outputs)
    }

    /// Writes nothing unless every target has the shape of its output.
    pub(crate) fn copy_outputs(
        &mut self,
        program: &Compiled,
        inputs: &[Input<'_>],
        targets: &mut [ArrayViewMut<'_>],
    ) -> Result<()> {
        let (store, slots) = (&mut self.store, &program.code.outputs);
        for ((&slot, target), name) in slots.iter().zip(&*targets).zip(&*program.output_names) {
            let (own, given) = (store.slots[slot].layout.shape(), target.shape());
            if own != given {
                return Err(Error::Input(format!(
                    "output {name:?} has shape {own:?}, but its array has {given:?}"
                )));
            }
        }
        for (&slot, target) in slots.iter().zip(targets) {
            let plan = Plan::new(target.dtype().size(), &store.slots[slot].layout, target.layout());
            let cpu = program.context.cpu_for_work(&Work::of_plan(&plan));
            copy::run(cpu, &plan, store.bytes(slot, inputs), target.bytes_mut());
        }
        store.drop_lists();
        Ok(())
    }
}

impl Store {
    fn drop_lists(&mut self) {
        self.holders.iter().for_each(|&slot| self.data[slot] = Datum::Absent);
    }

    /// The cell that an output lies in, if it fills most of that and no `later` output needs it.
    pub(super) fn cell_to_hand_over(
        &self,
        slot: SlotId,
        later: &[SlotId],
        capacity: impl Fn(usize) -> usize,
    ) -> Option<usize> {
        let Slot { layout, at, .. } = &self.slots[slot];
        let Place::Cell(cell) = at.place else { return None };
        let is_whole = layout.is_contiguous()
            && at.range.start == 0
            && capacity(cell) <= at.range.end.saturating_mul(2).max(64);
        (is_whole && later.iter().all(|&other| self.slots[other].at.place != at.place)).then_some(cell)
    }

    /// Hands the slot's cell over if it can, and copies otherwise.
    fn take_tensor(
        &mut self,
        slot: SlotId,
        later: &[SlotId],
        inputs: &[Input<'_>],
        context: &Context,
    ) -> Result<Array> {
        let Slot { dtype, layout, .. } = &self.slots[slot];
        if let Some(cell) = self.cell_to_hand_over(slot, later, |cell| self.cells[cell].capacity()) {
            return Ok(Array::from_storage(mem::take(&mut self.cells[cell]), *dtype, layout.clone())?);
        }
        self.copy_out(slot, inputs, context)
    }
}
