//! Follows the sizes of lists and optionals.

use std::mem;

use nd4r_array::{Array, DType, Layout, Shape};
use nd4r_graph::ListOp;
use nd4r_indexing::resolve_axis;

use super::{Dry, Shadow};
use crate::{
    Unknown,
    code::{Site, SlotId},
};

/// What a list or an optional holds, in brief.
#[derive(Clone, Default)]
pub(super) struct Holding {
    is_present: bool,
    pub(super) len: usize,
    bytes: usize,
    /// The shape and the size of its largest tensor.
    largest: (Shape, usize),
}

impl Holding {
    pub(super) fn of<'a>(is_present: bool, shapes: impl Iterator<Item = &'a [usize]>, dtype: DType) -> Self {
        shapes.fold(Self { is_present, ..Self::default() }, |holding, shape| holding.with(shape, dtype))
    }

    fn with(mut self, shape: &[usize], dtype: DType) -> Self {
        let bytes = shape.iter().copied().fold(dtype.size(), usize::saturating_mul);
        if bytes >= self.largest.1 {
            self.largest = (Shape::from_slice(shape), bytes);
        }
        Self { len: self.len.saturating_add(1), bytes: self.bytes.saturating_add(bytes), ..self }
    }

    /// What it would be after `cycles` that each added what the latest has added to `before`.
    pub(super) fn extrapolated(&self, before: &Self, cycles: u64) -> Self {
        let more = usize::try_from(cycles - 1).unwrap_or(usize::MAX);
        let grown =
            |now: usize, before: usize| now.saturating_sub(before).saturating_mul(more).saturating_add(now);
        Self { len: grown(self.len, before.len), bytes: grown(self.bytes, before.bytes), ..self.clone() }
    }

    fn joined(&self, axis: isize, stack: bool) -> Option<Shape> {
        let (mut shape, bytes) = self.largest.clone();
        let axis = resolve_axis(axis, shape.len() + usize::from(stack)).ok()?;
        match stack {
            true => shape.insert(axis, self.len),
            false if bytes == 0 => shape[axis] = shape[axis].saturating_mul(self.len),
            false => shape[axis] = self.bytes / (bytes / shape[axis]),
        }
        Some(shape)
    }
}

impl Dry<'_> {
    /// A tensor that is read from a list is taken to be its largest.
    pub(super) fn apply_list_op(
        &mut self,
        op: ListOp,
        inputs: &[SlotId],
        to: SlotId,
        dying: bool,
        site: &Site,
    ) {
        let (code, slots) = (&self.run.program.code, &self.state.store.slots);
        let (dtype, is_tensor) = (slots[to].dtype, |slot: SlotId| code.slots[slot].ty.is_tensor());
        let shapes = inputs.iter().map(|&slot| slots[slot].layout.shape());
        let source = inputs.first().copied().filter(|&slot| !is_tensor(slot));
        let mut holding = match source {
            Some(slot) => self.shadows[slot].holding.clone(),
            None => Holding::of(op == ListOp::Make || !inputs.is_empty(), shapes, dtype),
        };
        let mut result =
            Shadow { lost: inputs.iter().any(|&slot| self.shadows[slot].lost), ..Shadow::default() };
        let mut shape = Some(holding.largest.0.clone());
        match op {
            ListOp::Insert => holding = holding.with(slots[inputs[1]].layout.shape(), dtype),
            ListOp::Erase if holding.len > 0 => {
                (holding.bytes, holding.len) = (holding.bytes - holding.bytes / holding.len, holding.len - 1);
            }
            ListOp::Join { axis, stack } => shape = holding.joined(axis, stack),
            ListOp::Len | ListOp::IsPresent => {
                let number = if op == ListOp::Len { holding.len } else { holding.is_present.into() };
                let is_known = self.estimate.caveats.is_empty();
                result = Shadow {
                    value: Array::scalar(number as i64, dtype).ok().filter(|_| is_known),
                    ..Shadow::default()
                };
                shape = Some(Shape::new());
            }
            _ => {}
        }
        if !is_tensor(to) {
            source.filter(|_| dying).into_iter().for_each(|slot| self.hold(slot, Holding::default()));
            self.hold(to, holding);
        } else if let Some(layout) = shape.and_then(|shape| Layout::contiguous(&shape).ok()) {
            self.state.store.slots[to].set_layout(&layout);
            self.claim(to, layout.len() * dtype.size());
            if matches!(op, ListOp::Join { .. }) {
                // The joined tensor is made first, and then copied to its cell.
                self.change_held(0, holding.bytes);
                self.change_held(holding.bytes, 0);
            }
        } else {
            self.caveat(site, Unknown::Shape);
            result.lost = true;
        }
        (self.shadows[to].lost, self.shadows[to].value) = (result.lost, result.value);
    }

    pub(super) fn hold(&mut self, slot: SlotId, holding: Holding) {
        let old = mem::replace(&mut self.shadows[slot].holding, holding);
        self.change_held(old.bytes, self.shadows[slot].holding.bytes);
    }

    /// Each list and optional that holds something.
    pub(super) fn holdings(&self) -> Vec<(SlotId, Holding)> {
        let all = self.shadows.iter().map(|shadow| &shadow.holding).enumerate();
        all.filter(|(_, holding)| holding.is_present).map(|(slot, holding)| (slot, holding.clone())).collect()
    }

    /// The bytes of a tensor, or of all those in a list.
    pub(super) fn size(&self, slot: SlotId) -> usize {
        self.bytes(slot).max(self.shadows[slot].holding.bytes)
    }
}
