//! The folds that find where a maximum lies.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase, SimdMask};

use super::{
    fold::{Flip, Fold, Max, Tile, row},
    number::{Lane, Number, load},
};
use crate::{Isa, simd::dispatch};

/// The total of a search: the best element so far, flipped, and its index.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Best {
    value: [u8; 16],
    pub(super) index: u64,
    padding: u64,
}

impl Best {
    #[inline(always)]
    fn value<T: Number>(&self) -> T {
        bytemuck::pod_read_unaligned(&self.value[..size_of::<T>()])
    }

    #[inline(always)]
    fn set<T: Number>(&mut self, value: T, index: usize) {
        self.value[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        self.index = index as u64;
    }
}

impl Fold {
    pub(super) fn vector_search<T: Lane>() -> Self {
        Self { tile: vector_tile::<T>, merge: merge::<T> }
    }

    pub(super) fn scalar_search<T: Number>() -> Self {
        Self { tile: scalar_tile::<T>, merge: merge::<T> }
    }
}

fn merge<T: Number>(bests: &mut [u8], later: &[u8]) {
    for (best, later) in cast_slice_mut::<_, Best>(bests).iter_mut().zip(cast_slice::<_, Best>(later)) {
        if later.value::<T>().beats(best.value()) {
            *best = *later;
        }
    }
}

fn scalar_tile<T: Number>(_: Isa, tile: &Tile<'_>, masks: &[u8], bests: &mut [u8]) {
    let (data, mask) = (tile.data::<T>(), cast_slice::<_, T>(masks)[0]);
    for (output, best) in cast_slice_mut::<_, Best>(bests)[..tile.outputs].iter_mut().enumerate() {
        let term = |at| data[tile.position(output, at)].flip(mask);
        let (mut value, mut index) =
            if tile.resumes { (best.value(), best.index as usize) } else { (term(0), tile.elements.start) };
        for (at, candidate) in tile.elements.clone().enumerate() {
            if term(at).beats(value) {
                (value, index) = (term(at), candidate);
            }
        }
        best.set(value, index);
    }
}

/// Tracks no indices while it looks for the maximum. Few tiles improve on the best so far, and those are
/// still in the cache when they are read again.
fn vector_tile<T: Lane>(isa: Isa, tile: &Tile<'_>, masks: &[u8], bests: &mut [u8]) {
    if !tile.in_rows {
        let search = if tile.outputs < COLUMNS || tile.elements.len() > u32::MAX as usize {
            scalar_tile::<T>
        } else {
            column_tile::<T>
        };
        return search(isa, tile, masks, bests);
    }
    let (data, mask) = (tile.data::<T>(), cast_slice::<_, T>(masks)[0]);
    let bests = &mut cast_slice_mut::<_, Best>(bests)[..tile.outputs];
    dispatch!(isa, simd => for (output, best) in bests.iter_mut().enumerate() {
        let start = tile.line(output);
        let value = row::<_, T, Flip, Max>(simd, data, start, tile.elements.len(), mask);
        if !tile.resumes || value.beats(best.value()) {
            best.set(value, tile.elements.start + locate(simd, data, start, value.flip(mask)));
        }
    });
}

/// The outputs that are searched side by side.
const COLUMNS: usize = 8;

/// For at least [`COLUMNS`] adjacent outputs. The last group overlaps the one before, which changes nothing there.
fn column_tile<T: Lane>(isa: Isa, tile: &Tile<'_>, masks: &[u8], bests: &mut [u8]) {
    let (data, mask, bests) =
        (tile.data::<T>(), cast_slice::<_, T>(masks)[0], cast_slice_mut::<_, Best>(bests));
    dispatch!(isa, _ => for first in (0..tile.outputs).step_by(COLUMNS).map(|first| first.min(tile.outputs - COLUMNS)) {
        let line = |at| *data[tile.position(first, at)..].first_chunk::<COLUMNS>().expect("the tile lies in the data");
        let (mut values, mut places) = (line(0).map(|value| value.flip(mask)), [0u32; COLUMNS]);
        for at in 1..tile.elements.len() {
            let terms = line(at);
            for lane in 0..COLUMNS {
                let term = terms[lane].flip(mask);
                let wins = term.beats(values[lane]);
                (values[lane], places[lane]) = (if wins { term } else { values[lane] }, if wins { at as u32 } else { places[lane] });
            }
        }
        for (lane, best) in bests[first..first + COLUMNS].iter_mut().enumerate() {
            if !tile.resumes || values[lane].beats(best.value()) {
                best.set(values[lane], tile.elements.start + places[lane] as usize);
            }
        }
    });
}

/// How far from `start` the first element lies that is `value` or NaN. There must be one.
#[inline(always)]
fn locate<S: Simd, T: Lane>(simd: S, data: &[T], start: usize, value: T) -> usize {
    let mut offset = 0;
    loop {
        let x = load(simd, data, start + offset);
        match (x.simd_eq(T::Vector::<S>::splat(simd, value)) | x.simd_ne(x)).to_bitmask() {
            0 => offset += T::Vector::<S>::LEN,
            hits => return offset + hits.trailing_zeros() as usize,
        }
    }
}
