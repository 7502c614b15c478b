//! Runs the operations on lists and optionals.

use std::{hint::black_box, mem};

use nd4r_array::{Array, ArrayView, evaluate, prelude::*};
use nd4r_graph::ListOp;
use nd4r_memory::budget;
use nd4r_ops::{ensure, invalid, movement::Concat};

use super::{Run, store::Store};
use crate::{Datum, Result, code::SlotId};

/// What a tensor in a list takes beside its elements. No buffer counts that, yet it is most of a list of scalars.
const BYTES_AROUND_A_TENSOR: usize = 2 * size_of::<Array>();

impl Store {
    /// `dying` says that the first input is not needed again.
    pub(super) fn apply_list_op(
        &mut self,
        op: ListOp,
        inputs: &[SlotId],
        to: SlotId,
        dying: bool,
        run: &Run<'_, '_>,
    ) -> Result<()> {
        let result = match (op, inputs) {
            (ListOp::Make, _) => {
                Datum::List(inputs.iter().map(|&slot| self.array(slot, run)).collect::<Result<_>>()?)
            }
            (ListOp::Insert, &[list, tensor, ref position @ ..]) => {
                let mut arrays = self.list(list, dying);
                let len = arrays.len();
                budget::check(len * BYTES_AROUND_A_TENSOR)?;
                if len == arrays.capacity() {
                    // Small allocations abort if they fail, so the system is first asked for as many again at once.
                    let bytes = len * (BYTES_AROUND_A_TENSOR + size_of::<Array>());
                    let room = arrays
                        .try_reserve(1)
                        .and_then(|()| black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes));
                    room.map_err(|_| nd4r_memory::Error::Refused(bytes))?;
                }
                let at = position
                    .first()
                    .map_or(Ok(len), |&position| self.position(position, len, len + 1, run))?;
                arrays.insert(at, self.array(tensor, run)?);
                Datum::List(arrays)
            }
            (ListOp::Erase, &[list, position]) => {
                let mut arrays = self.list(list, dying);
                arrays.remove(self.position(position, arrays.len(), arrays.len(), run)?);
                Datum::List(arrays)
            }
            (ListOp::At, &[list, position]) => {
                let arrays = self.data[list].arrays();
                Datum::Tensor(arrays[self.position(position, arrays.len(), arrays.len(), run)?].clone())
            }
            (ListOp::Len, &[list]) => {
                return self.fill(to, &ArrayView::from_slice(&[self.data[list].arrays().len() as i64], &[])?);
            }
            (ListOp::Join { axis, stack }, &[list]) => {
                Datum::Tensor(join(self.data[list].arrays(), axis, stack, run)?)
            }
            (ListOp::Wrap, []) => Datum::Absent,
            (ListOp::Wrap, &[tensor]) if run.program.code.slots[tensor].ty.is_tensor() => {
                Datum::Tensor(self.array(tensor, run)?)
            }
            (ListOp::IsPresent, &[optional]) => {
                return self.fill(
                    to,
                    &ArrayView::from_slice(&[!matches!(self.data[optional], Datum::Absent)], &[])?,
                );
            }
            (ListOp::Wrap | ListOp::Unwrap, &[from]) => match self.datum(from, dying) {
                Datum::Absent => return Err(invalid!("the optional holds nothing").into()),
                datum => datum,
            },
            _ => unreachable!("the builder gives each list op its inputs"),
        };
        match result {
            Datum::Tensor(array) if run.program.code.slots[to].ty.is_tensor() => self.fill(to, &array)?,
            datum => self.data[to] = datum,
        }
        Ok(())
    }

    pub(super) fn datum(&mut self, slot: SlotId, dying: bool) -> Datum {
        if dying { mem::take(&mut self.data[slot]) } else { self.data[slot].clone() }
    }

    fn list(&mut self, slot: SlotId, dying: bool) -> Vec<Array> {
        if let Datum::List(arrays) = self.datum(slot, dying) { arrays } else { Vec::new() }
    }

    fn array(&self, slot: SlotId, run: &Run<'_, '_>) -> Result<Array> {
        self.copy_out(slot, run.inputs, &run.program.context)
    }

    /// Reads a position in a list of `len` tensors, which must be below `end`.
    fn position(&self, slot: SlotId, len: usize, end: usize, run: &Run<'_, '_>) -> Result<usize> {
        let given: i64 = self.view(slot, run.inputs)?.item()?;
        let position = if given < 0 { given + len as i64 } else { given };
        ensure!(
            (0..end as i64).contains(&position),
            "position {given} is out of range for a list of {len} tensors"
        );
        Ok(position as usize)
    }
}

fn join(arrays: &[Array], axis: isize, stack: bool, run: &Run<'_, '_>) -> Result<Array> {
    ensure!(!arrays.is_empty(), "cannot join an empty list");
    let part = |array: &Array| if stack { array.expand_dims(axis) } else { Ok(array.clone()) };
    let parts = arrays.iter().map(part).collect::<Result<Vec<_>, _>>()?;
    let views: Vec<_> = parts.iter().map(|part| &**part).collect();
    Ok(evaluate(&Concat { axis }, &views, &run.program.context)?.swap_remove(0))
}
