//! Rows and slices whose position is in registers. While their shape holds, a cycle only moves an offset.

use nd4r_indexing::{Interval, resolve_axis, resolve_index};

use super::{State, store::Location};
use crate::{
    Result,
    code::{Part, Pick},
};

/// What was derived from the layout of the whole.
#[derive(Clone, Default)]
pub(super) struct Cursor {
    /// The stamp of the whole, once the rest has been derived from it.
    stamp: Option<u64>,
    axis: usize,
    size: usize,
    /// The positions that the part covers, once its layout has been set.
    count: Option<usize>,
    /// In bytes: where the part at position 0 starts, how far it moves for each position, and its length.
    origin: isize,
    step: isize,
    len: usize,
}

impl State {
    #[inline]
    pub(super) fn view_part(&mut self, part: &Part) -> Result<()> {
        let (cursor, whole) = (&mut self.cursors[part.cursor], &self.store.slots[part.from]);
        if cursor.stamp != Some(whole.stamp) {
            let axis = resolve_axis(part.axis, whole.layout.rank())?;
            let size = whole.layout.shape()[axis];
            *cursor = Cursor { stamp: Some(whole.stamp), axis, size, ..Cursor::default() };
        }
        let read = |register| self.registers[register as usize] as i64;
        let (position, count) = match part.pick {
            Pick::Row(index) => (resolve_index(read(index), cursor.axis, cursor.size)?, 1),
            Pick::Interval([start, end]) => {
                let interval = Interval { start: Some(read(start)), end: Some(read(end)), step: 1 };
                let mut positions = interval.positions(cursor.size).expect("the step is not zero");
                let count = positions.len();
                (positions.next().unwrap_or(0), count)
            }
        };
        if cursor.count != Some(count) {
            self.lay_out(part, count)?;
        }
        let (cursor, Location { place, range }) =
            (&self.cursors[part.cursor], &self.store.slots[part.from].at);
        let start = range.start.wrapping_add_signed(cursor.origin + position as isize * cursor.step);
        self.store.slots[part.to].at = Location { place: *place, range: start..start + cursor.len };
        Ok(())
    }

    #[cold]
    fn lay_out(&mut self, part: &Part, count: usize) -> Result<()> {
        let (cursor, whole) = (&mut self.cursors[part.cursor], &self.store.slots[part.from]);
        let first = match part.pick {
            Pick::Row(_) => whole.layout.clone().select(cursor.axis, 0),
            Pick::Interval(_) => whole.layout.clone().narrow(cursor.axis, 0..count),
        }?;
        let (span, bytes) = (first.span(), whole.dtype.size());
        let stride = if span.is_empty() { 0 } else { whole.layout.strides()[cursor.axis] };
        (cursor.origin, cursor.step) = ((span.start * bytes) as isize, stride * bytes as isize);
        (cursor.count, cursor.len) = (Some(count), span.len() * bytes);
        self.store.slots[part.to].set_layout(&first.rebased());
        Ok(())
    }
}
