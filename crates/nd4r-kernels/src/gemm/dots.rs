//! Floating-point products whose operands both lie along the depth, such as a matrix times a vector.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use super::{Real, plan::Loops, tile::load};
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
    /// The elements from one term to the next, in a row and in the vector. Both are 1 unless they are floats.
    pub steps: [isize; 2],
    pub out: *mut u8,
    pub out_step: usize,
}

/// Writes the inner product of two contiguous vectors, as far as the shorter one goes.
pub(crate) fn inner(isa: Isa, dtype: DType, [a, b]: [&[u8]; 2], out: &mut [u8]) {
    let (len, out) = (a.len().min(b.len()) / dtype.size(), out[..dtype.size()].as_mut_ptr());
    let dots =
        Dots { matrix: a.as_ptr(), rows: &[0], vector: b.as_ptr(), len, steps: [1; 2], out, out_step: 0 };
    // SAFETY: both vectors hold `len` elements, and `out` holds one.
    unsafe { (Loops::of(dtype).dots)(isa, &dots) }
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
    let (steps, len, skipped) = (dots.steps, range.len(), dots.steps.map(|step| range.start as isize * step));
    let row = |offset| dots.matrix.wrapping_offset(offset).cast::<T>().wrapping_offset(skipped[0]);
    let vector = dots.vector.cast::<T>().wrapping_offset(skipped[1]);
    if steps != [1; 2] {
        return dispatch!(isa, simd => for (&offset, sum) in dots.rows.iter().zip(sums) {
            // SAFETY: the range lies within the rows and the vector.
            [*sum] = unsafe { leaf::<_, _, 1, false>(simd, [row(offset)], vector, steps, len) };
        });
    }
    let (groups, rest) = dots.rows.as_chunks::<STREAMS>();
    // SAFETY: the range lies within the rows and the vector.
    dispatch!(isa, simd => unsafe {
        for (group, sums) in groups.iter().zip(sums.as_chunks_mut::<STREAMS>().0) {
            *sums = leaf::<_, _, STREAMS, true>(simd, group.map(row), vector, [1; 2], len);
        }
        for (&offset, sum) in rest.iter().zip(&mut sums[groups.len() * STREAMS..]) {
            [*sum] = leaf::<_, _, 1, true>(simd, [row(offset)], vector, [1; 2], len);
        }
    });
}

#[inline(always)]
unsafe fn leaf<S: Simd, T: Real, const R: usize, const ADJACENT: bool>(
    simd: S,
    rows: [*const T; R],
    vector: *const T,
    [row_step, vector_step]: [isize; 2],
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
                let factor = terms::<S, T, ADJACENT>(simd, vector, vector_step, at);
                for (sums, row) in sums.iter_mut().zip(rows) {
                    sums[half] = factor.mul_add(terms::<S, T, ADJACENT>(simd, row, row_step, at), sums[half]);
                }
            }
        }
        for at in whole as isize..len as isize {
            for (total, row) in totals.iter_mut().zip(rows) {
                *total += row.offset(at * row_step).read_unaligned()
                    * vector.offset(at * vector_step).read_unaligned();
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

/// The elements from index `at` on, of a sequence whose elements lie `step` apart.
#[inline(always)]
unsafe fn terms<S: Simd, T: Real, const ADJACENT: bool>(
    simd: S,
    start: *const T,
    step: isize,
    at: usize,
) -> T::Native<S> {
    // SAFETY: the caller keeps every lane within the sequence.
    unsafe {
        let first = start.offset(at as isize * step);
        if ADJACENT {
            return load(simd, first.cast());
        }
        T::Native::<S>::from_fn(simd, |lane| first.offset(lane as isize * step).read_unaligned())
    }
}
