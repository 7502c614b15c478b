//! Entering and leaving loops, and their stacked outputs.

use std::mem;

use nd4r_array::{ArrayView, Layout, Shape};
use nd4r_graph::{Facts, Known};
use nd4r_indexing::copy;
use nd4r_memory::Buffer;
use nd4r_ops::ensure;

use super::{
    Run, State,
    store::{Location, Place},
};
use crate::{
    Result,
    code::{Home, Outline, SlotId},
};

impl State {
    #[inline]
    pub(super) fn enter(&mut self, id: usize, run: &mut Run<'_, '_>) {
        if run.observed {
            run.open_frame(id);
        }
        let (code, frame) = (&run.program.code.frames[id], &mut self.frames[id]);
        let count = code.count.map(|count| (self.registers[count as usize] as i64).max(0) as u64);
        (frame.cycles, frame.limit, frame.active) = (0, count.unwrap_or(u64::MAX), true);
        self.registers[code.counter as usize] = 0;
        self.registers[code.proceed as usize] =
            u64::from(frame.limit > 0 && self.registers[code.enter as usize] != 0);
    }

    /// Makes room for this cycle's rows, and copies each to its stack if that `is_here`.
    #[inline]
    pub(super) fn stack(
        &mut self,
        id: usize,
        run: &mut Run<'_, '_>,
        is_here: impl Fn(SlotId) -> bool,
    ) -> Result<()> {
        let (code, frame, store) = (&run.program.code.frames[id], &self.frames[id], &mut self.store);
        for (&(stack, row), first) in code.stacks.iter().zip(&mut self.rows[id]) {
            let (layout, size) = (&store.slots[row].layout, store.slots[row].dtype.size());
            if frame.cycles == 0 {
                *first = Shape::from_slice(layout.shape());
            }
            let shape = layout.shape();
            ensure!(
                first.iter().eq(shape),
                "a stacked output has rows of shape {first:?}, but this one is {shape:?}"
            );
            let (len, number) = (layout.len() * size, store.slots[stack].cell);
            let filled = frame.cycles as usize * len;
            let mut cell = mem::take(&mut store.cells[number]);
            if cell.len() < filled + len {
                let rows = if code.counted { frame.limit } else { 2 * frame.cycles + 1 };
                let mut larger =
                    Buffer::recycled(usize::try_from(rows).unwrap_or(usize::MAX).saturating_mul(len))?;
                larger[..filled].copy_from_slice(&cell[..filled]);
                cell = larger;
            }
            let (source, target) = (store.bytes(row, run.inputs), &mut cell[filled..filled + len]);
            match (is_here(stack), store.slots[row].contiguous) {
                (true, true) => target.copy_from_slice(source),
                (true, false) => copy::read(size, source, &layout.coalesced(), 0, target),
                (false, _) => {}
            }
            store.cells[number] = cell;
            run.spend(len)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn exit(&mut self, id: usize, run: &mut Run<'_, '_>) -> Result<()> {
        let (code, frame) = (&run.program.code.frames[id], &mut self.frames[id]);
        let cycles = frame.cycles;
        (frame.active, frame.rewind) = (false, false);
        if run.observed {
            run.close_frame(cycles);
        }
        if let (0, Some(outline)) = (cycles, &code.outline) {
            self.rows[id] = self.infer_rows(outline, run)?;
        }
        for (&(stack, _), row) in code.stacks.iter().zip(&self.rows[id]) {
            let shape: Shape = [cycles as usize].iter().chain(row).copied().collect();
            let (layout, slot) = (Layout::contiguous(&shape)?, &mut self.store.slots[stack]);
            slot.at = Location { place: Place::Cell(slot.cell), range: 0..layout.len() * slot.dtype.size() };
            slot.set_layout(&layout);
        }
        Ok(())
    }

    /// The shapes that the rows would have had in the first cycle.
    #[cold]
    fn infer_rows(&self, Outline { it, first, given }: &Outline, run: &Run<'_, '_>) -> Result<Vec<Shape>> {
        let (graph, mut facts) = (&run.program.graph, Facts::default());
        for &(value, home) in given {
            let known = match home {
                Home::Slot(slot) => match &self.store.known[slot] {
                    Some(array) => Known::Value(array.clone()),
                    None => Known::Shape(Shape::from_slice(self.store.slots[slot].layout.shape())),
                },
                Home::Register(register, dtype) => {
                    let word = [self.registers[register as usize]];
                    let word = ArrayView::from_slice(&word, &[])?;
                    Known::Value(ArrayView::from_bytes(word.bytes(), dtype, Layout::scalar())?.into_array()?)
                }
            };
            facts.set(value, Some(known));
        }
        facts.visit_first_cycle(graph, it, first);
        let rows = it.body.results[it.carried.len()..].iter().zip(&it.empty_rows);
        Ok(rows
            .map(|(&row, declared)| Shape::from_slice(facts.shape(graph, row).unwrap_or(declared)))
            .collect())
    }
}
