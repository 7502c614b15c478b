//! Sorts many short rows at once, each in one lane of the same vectors.

use super::keys::Word;
use crate::{Isa, simd::dispatch};

/// The rows that are sorted together.
pub(super) const LANES: usize = 16;

/// Whether rows of `len` keys of `size` bytes are sorted faster here than by counting.
pub(super) fn suits(len: usize, size: usize) -> bool {
    len <= if size == 4 { 1024 } else { 32 }
}

/// Sorts up to [`LANES`] rows, which are as long as `columns`.
pub(super) fn sort<W: Word>(isa: Isa, rows: &mut [W], columns: &mut [[W; LANES]]) {
    let len = columns.len();
    for (lane, row) in rows.chunks_exact(len).take(LANES).enumerate() {
        columns.iter_mut().zip(row).for_each(|(column, &key)| column[lane] = key);
    }
    // Batcher's merge exchange, which takes any length.
    dispatch!(isa, _ => for level in (0..len.next_power_of_two().ilog2()).rev() {
        let bit = 1 << level;
        exchange(columns, bit, 0, bit);
        let mut span = len.next_power_of_two() / 2;
        while span > bit {
            exchange(columns, bit, bit, span - bit);
            span /= 2;
        }
    });
    for (lane, row) in rows.chunks_exact_mut(len).take(LANES).enumerate() {
        columns.iter().zip(row).for_each(|(column, key)| *key = column[lane]);
    }
}

/// Orders each column whose index has `wanted` for its `bit` with the one `distance` after it.
#[inline(always)]
fn exchange<W: Word>(columns: &mut [[W; LANES]], bit: usize, wanted: usize, distance: usize) {
    let mut at = wanted;
    while at + distance < columns.len() {
        let (mut low, mut high) = (columns[at], columns[at + distance]);
        for (low, high) in low.iter_mut().zip(&mut high) {
            (*low, *high) = (W::min(*low, *high), W::max(*low, *high));
        }
        (columns[at], columns[at + distance]) = (low, high);
        at = ((at | bit) + 1) & !bit | wanted;
    }
}
