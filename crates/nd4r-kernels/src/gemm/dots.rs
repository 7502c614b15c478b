//! Floating-point products whose operands both lie along the depth, such as a matrix times a vector.

use fearless_simd::{Simd, prelude::*};

use super::{Real, tile::load};
use crate::{Isa, simd::dispatch};

/// The most elements that are summed in sequence. Longer rows are halved, which keeps the error small.
const LEAF: usize = 4096;

/// The rows that are read together: as many streams as it takes to reach the bandwidth of memory.
const STREAMS: usize = 4;

/// The inner products of several rows with one vector. Distances are in bytes.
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
    let (groups, rest) = dots.rows.as_chunks::<STREAMS>();
    let row = |offset| dots.matrix.wrapping_offset(offset).cast::<T>();
    let mut out = dots.out;
    let mut write = |sum: T| {
        // SAFETY: it is called once for each row.
        unsafe { out.cast::<T>().write_unaligned(sum) };
        out = out.wrapping_add(dots.out_step);
    };
    for group in groups {
        // SAFETY: these are rows of valid `dots`.
        unsafe { pairwise(isa, group.map(row), dots.vector.cast(), dots.len) }
            .into_iter()
            .for_each(&mut write);
    }
    for &offset in rest {
        // SAFETY: as above.
        write(unsafe { pairwise(isa, [row(offset)], dots.vector.cast(), dots.len) }[0]);
    }
}

unsafe fn pairwise<T: Real, const R: usize>(
    isa: Isa,
    rows: [*const T; R],
    vector: *const T,
    len: usize,
) -> [T; R] {
    // SAFETY: `len` elements can be read at each pointer, and the halves lie within them.
    unsafe {
        if len <= LEAF {
            return dispatch!(isa, simd => leaf(simd, rows, vector, len));
        }
        let half = (len / 2).next_multiple_of(64);
        let low = pairwise(isa, rows, vector, half);
        let high = pairwise(isa, rows.map(|row| row.add(half)), vector.add(half), len - half);
        std::array::from_fn(|row| low[row] + high[row])
    }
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
    for (total, [low, high]) in totals.iter_mut().zip(sums) {
        *total += (low + high).reduce_sum();
    }
    totals
}
