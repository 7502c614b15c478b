//! Floating-point products whose operands both lie along the depth, such as a matrix times a vector.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};

use super::{Real, tile::load};
use crate::{Isa, simd::dispatch};

/// The most elements that are summed in sequence. Longer rows are halved, which keeps the error small.
const LEAF: usize = 4096;

/// The rows that are read together: as many streams as it takes to reach the bandwidth of memory.
const STREAMS: usize = 4;

/// The most rows in one call. They are still in the cache for a further vector.
pub(super) const HANDFUL: usize = 16;

/// The inner products of a handful of rows with one vector. Distances are in bytes.
///
/// It is *valid* if `len` elements can be read at the vector and at each row, and this thread alone may write
/// the results.
pub(super) struct Dots<'a> {
    pub matrix: *const u8,
    /// Where each row starts, from `matrix`.
    pub rows: &'a [isize],
    pub vector: *const u8,
    pub len: usize,
    pub out: *mut u8,
    pub out_step: usize,
}

/// # Safety
/// `dots` must be valid for `T`.
pub(super) unsafe fn multiply<T: Real>(isa: Isa, dots: &Dots<'_>) {
    let mut sums = [T::default(); HANDFUL];
    // SAFETY: the caller's promise.
    unsafe {
        pairwise(isa, dots, 0..dots.len, &mut sums);
        for (row, &sum) in sums[..dots.rows.len()].iter().enumerate() {
            dots.out.add(row * dots.out_step).cast::<T>().write_unaligned(sum);
        }
    }
}

unsafe fn pairwise<T: Real>(isa: Isa, dots: &Dots<'_>, range: Range<usize>, sums: &mut [T; HANDFUL]) {
    if range.len() > LEAF {
        let (middle, mut high) = (range.start + (range.len() / 2).next_multiple_of(64), *sums);
        // SAFETY: the halves lie within the range.
        unsafe {
            pairwise(isa, dots, range.start..middle, sums);
            pairwise(isa, dots, middle..range.end, &mut high);
        }
        return sums.iter_mut().zip(high).for_each(|(sum, high)| *sum += high);
    }
    let row = |offset| dots.matrix.wrapping_offset(offset).cast::<T>().wrapping_add(range.start);
    let (vector, (groups, rest)) =
        (dots.vector.cast::<T>().wrapping_add(range.start), dots.rows.as_chunks::<STREAMS>());
    // SAFETY: the range lies within the rows and the vector.
    dispatch!(isa, simd => unsafe {
        for (group, sums) in groups.iter().zip(sums.as_chunks_mut::<STREAMS>().0) {
            *sums = leaf(simd, group.map(row), vector, range.len());
        }
        for (&offset, sum) in rest.iter().zip(&mut sums[groups.len() * STREAMS..]) {
            [*sum] = leaf(simd, [row(offset)], vector, range.len());
        }
    });
}

#[inline(always)]
unsafe fn leaf<S: Simd, T: Real, const R: usize>(
    simd: S,
    rows: [*const T; R],
    vector: *const T,
    len: usize,
) -> [T; R] {
    let lanes = T::Native::<S>::LEN;
    let mut sums = [[T::Native::<S>::splat(simd, T::default()); 2]; R];
    let mut totals = [T::default(); R];
    let whole = len - len % (2 * lanes);
    // SAFETY: every index is below `len`.
    unsafe {
        for block in 0..whole / (2 * lanes) {
            for half in 0..2 {
                let at = (2 * block + half) * lanes;
                let factor: T::Native<S> = load(simd, vector.add(at).cast());
                for (sums, row) in sums.iter_mut().zip(rows) {
                    sums[half] =
                        factor.mul_add(load::<S, T::Native<S>>(simd, row.add(at).cast()), sums[half]);
                }
            }
        }
        for at in whole..len {
            for (total, row) in totals.iter_mut().zip(rows) {
                *total += row.add(at).read_unaligned() * vector.add(at).read_unaligned();
            }
        }
    }
    if whole > 0 {
        for (total, [low, high]) in totals.iter_mut().zip(sums) {
            *total += (low + high).reduce_sum();
        }
    }
    totals
}
