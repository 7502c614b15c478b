//! Planes whose source runs along one axis and whose target along the other.

use std::array;

use fearless_simd::{Bytes, Simd, SimdBase, u8x16};
use nd4r_indexing::copy::Plane;

use crate::{Isa, simd::dispatch};

/// Does what [`Plane::copy`] does if the plane is a transposition, and says whether it was.
#[inline]
pub(super) fn try_copy(isa: Isa, plane: &Plane, source: &[u8], from: usize, target: &mut [u8]) -> bool {
    let Plane { width, rows, columns } = *plane;
    if rows.from != width as isize || columns.to != width {
        return false;
    }
    match width {
        1 => copy::<1, 16>(isa, plane, source, from, target),
        2 => copy::<2, 8>(isa, plane, source, from, target),
        4 => copy::<4, 4>(isa, plane, source, from, target),
        8 => copy::<8, 2>(isa, plane, source, from, target),
        _ => false,
    }
}

/// `L` items of `N` bytes fill a vector of 128 bits, which every instruction set shuffles in one step.
fn copy<const N: usize, const L: usize>(
    isa: Isa,
    plane: &Plane,
    source: &[u8],
    from: usize,
    target: &mut [u8],
) -> bool {
    let Plane { rows, columns, .. } = *plane;
    let (packed_target, packed_source) =
        (rows.to == columns.len * N, columns.from == (rows.len * N) as isize);
    match (rows.len, columns.len) {
        (height, width) if height >= L && width >= L => {
            dispatch!(isa, simd => in_squares::<_, N, L>(simd, plane, source, from, target));
        }
        (32.., 2) if packed_target => dispatch!(isa, _ => interleave::<N, 2>(plane, source, from, target)),
        (32.., 3) if packed_target => dispatch!(isa, _ => interleave::<N, 3>(plane, source, from, target)),
        (32.., 4) if packed_target && L > 4 => {
            dispatch!(isa, _ => interleave::<N, 4>(plane, source, from, target))
        }
        (2, 32..) if packed_source => {
            dispatch!(isa, _ => deinterleave::<N, 2>(plane, &source[from..], target))
        }
        (3, 32..) if packed_source => {
            dispatch!(isa, _ => deinterleave::<N, 3>(plane, &source[from..], target))
        }
        (4, 32..) if packed_source && L > 4 => {
            dispatch!(isa, _ => deinterleave::<N, 4>(plane, &source[from..], target))
        }
        _ => return false,
    }
    true
}

/// Covers the plane with squares of `L` items a side. Those at the far edges overlap their neighbours.
#[inline(always)]
fn in_squares<S: Simd, const N: usize, const L: usize>(
    simd: S,
    plane: &Plane,
    source: &[u8],
    from: usize,
    target: &mut [u8],
) {
    let Plane { rows, columns, .. } = *plane;
    let last_column =
        columns.from.checked_mul(columns.len as isize - 1).and_then(|reach| from.checked_add_signed(reach));
    let read = last_column.and_then(|last| last.max(from).checked_add(rows.len.checked_mul(N)?));
    let written =
        rows.to.checked_mul(rows.len - 1).and_then(|last| last.checked_add(columns.len.checked_mul(N)?));
    assert!(read.is_some_and(|end| end <= source.len()) && written.is_some_and(|end| end <= target.len()));
    // A strip is one cache line wide in the target, and a band few enough rows to stay in the cache.
    let (strip, band) = (4 * L, 64);
    for top in (0..rows.len).step_by(band) {
        for left in (0..columns.len).step_by(strip) {
            for row in (top..rows.len.min(top + band)).step_by(L).map(|row| row.min(rows.len - L)) {
                for square in 0..strip.min(columns.len - left).div_ceil(L) {
                    let column = (left + square * L).min(columns.len - L);
                    let mut vectors = [u8x16::splat(simd, 0); L];
                    for (line, vector) in vectors.iter_mut().enumerate() {
                        let start = columns.source_at(from, column + line) + row * N;
                        // SAFETY: these `L` items lie in the plane, whose corners were checked above.
                        *vector = u8x16::from_slice(simd, unsafe { source.get_unchecked(start..start + 16) });
                    }
                    for (line, vector) in transposed::<S, N, L>(simd, vectors).iter().enumerate() {
                        let start = (row + line) * rows.to + column * N;
                        // SAFETY: as for the source.
                        vector.store_slice(unsafe { target.get_unchecked_mut(start..start + 16) });
                    }
                }
            }
        }
    }
}

/// Each round of perfect shuffles moves one bit of an item's row number into its column number.
#[inline(always)]
fn transposed<S: Simd, const N: usize, const L: usize>(simd: S, mut vectors: [u8x16<S>; L]) -> [u8x16<S>; L] {
    macro_rules! zip {
        ($interleave:ident, $a:ident, $b:ident) => {{
            let (low, high) = simd.$interleave($a.bitcast(), $b.bitcast());
            (low.bitcast(), high.bitcast())
        }};
    }
    for _ in 0..L.ilog2() {
        let before = vectors;
        for pair in 0..L / 2 {
            let (a, b) = (before[pair], before[pair + L / 2]);
            (vectors[2 * pair], vectors[2 * pair + 1]) = match N {
                1 => simd.interleave_u8x16(a, b),
                2 => zip!(interleave_u16x8, a, b),
                4 => zip!(interleave_u32x4, a, b),
                _ => zip!(interleave_u64x2, a, b),
            };
        }
    }
    vectors
}

/// Planes of `C` channels into pixels. With a constant count, the compiler finds the shuffles.
#[inline(always)]
fn interleave<const N: usize, const C: usize>(plane: &Plane, source: &[u8], from: usize, target: &mut [u8]) {
    let len = plane.rows.len;
    let channels: [&[[u8; N]]; C] =
        array::from_fn(|channel| source[plane.columns.source_at(from, channel)..].as_chunks().0);
    let pixels = &mut target.as_chunks_mut::<N>().0.as_chunks_mut::<C>().0[..len];
    assert!(channels.iter().all(|items| items.len() >= len));
    for (index, pixel) in pixels.iter_mut().enumerate() {
        for (item, items) in pixel.iter_mut().zip(channels) {
            // SAFETY: every channel was just checked to have `len` items.
            *item = unsafe { *items.get_unchecked(index) };
        }
    }
}

/// Pixels of `C` channels into planes.
#[inline(always)]
fn deinterleave<const N: usize, const C: usize>(plane: &Plane, source: &[u8], target: &mut [u8]) {
    const BLOCK: usize = 1024;
    let pixels = &source.as_chunks::<N>().0.as_chunks::<C>().0[..plane.columns.len];
    for (block, pixels) in pixels.chunks(BLOCK).enumerate() {
        for channel in 0..C {
            let items = target[channel * plane.rows.to + block * BLOCK * N..].as_chunks_mut::<N>().0;
            items[..pixels.len()].iter_mut().zip(pixels).for_each(|(item, pixel)| *item = pixel[channel]);
        }
    }
}
