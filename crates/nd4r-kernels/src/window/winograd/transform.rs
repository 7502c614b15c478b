//! Takes tiles of the input to their points, and points back to tiles of the output.

use std::{
    array,
    f32::consts::{FRAC_1_SQRT_2, SQRT_2},
    ops::Range,
    sync::atomic::Ordering::Relaxed,
};

use fearless_simd::{Simd, prelude::*};

use super::{Job, MOST_CHANNELS, POINTS, Points, SIDE, SIZE};
use crate::{
    gemm::{LINE, load, prefetch, store},
    simd::unrolled,
};

/// What tiles read in place of a pixel of the padding.
static ZEROS: [u8; MOST_CHANNELS * SIZE] = [0; _];

impl Job<'_> {
    /// The plane of a tile, counted through all images, and the first row and column of its output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let ([down, across], side) = (self.plan.grid, self.plan.tile);
        let row = tile / across;
        let image = if row < down { 0 } else { row / down };
        [image, (row - image * down) * side, tile % across * side]
    }

    /// Writes the points of a tile, or zeros for none, as number `index` of a band.
    #[inline(always)]
    pub(super) fn transform_input<S: Simd>(
        &self,
        simd: S,
        tile: Option<usize>,
        (points, order): (&mut [u8], Points),
        index: usize,
    ) {
        let ([planes, height, width], stride) = (self.input.axes, self.input.axes[2].stride);
        let ([plane, top, left], pixel) = (self.corner(tile.unwrap_or(0)), self.input.channels * SIZE);
        let (image, z) =
            if planes.output == 1 { (plane, 0) } else { (plane / planes.output, plane % planes.output) };
        // With a stride, neighbouring pixels of a row are read as one, and neighbouring rows in turn. What a vector
        // holds beyond them is overwritten or never used.
        let piece = stride * pixel;
        let end = (planes.kernel * stride - 1) * piece + piece.next_multiple_of(S::u8s::LEN);
        let (points, zero) =
            (points[..=order.at(POINTS - 1, index, end - 1)].as_mut_ptr(), S::f32s::splat(simd, 0.0));
        for phase in 0..planes.kernel * stride {
            let (tap, skipped) = if stride == 1 { (phase, 0) } else { (0, phase) };
            let mut pixels = [[ZEROS[..piece.next_multiple_of(LINE)].as_ptr(); SIDE]; SIDE];
            for y in (0..SIDE).filter(|_| tile.is_some() && planes.taps_inside(z).contains(&tap)) {
                let row = ((top + y) * stride + skipped).wrapping_sub(height.padding[0]);
                let first = ((image * planes.input + planes.index(z, tap)) * height.input)
                    .wrapping_add(row)
                    .wrapping_mul(width.input);
                for (x, starts) in pixels.iter_mut().enumerate() {
                    let column = ((left + x) * stride).wrapping_sub(width.padding[0]);
                    if row < height.input && column < width.input {
                        starts[y] = self.x.as_ptr().wrapping_add((first + column) * pixel);
                    }
                }
            }
            let mut rows = [[zero; SIDE]; SIDE];
            for channel in (0..piece).step_by(S::u8s::LEN) {
                let at = order.at(0, index, phase * piece + channel);
                for (x, starts) in pixels.iter().enumerate() {
                    let mut column = [zero; SIDE];
                    for y in 0..SIDE {
                        // SAFETY: a piece is a whole number of vectors, or else spare rows of padding follow it.
                        column[y] = unsafe { load(simd, starts[y].add(channel)) };
                    }
                    // What the next tile reads that this one does not.
                    if x >= 2 && channel.is_multiple_of(LINE) {
                        starts.iter().for_each(|start| prefetch(start.wrapping_add(channel + 4 * piece)));
                    }
                    for (y, value) in evaluate::<S>(column).into_iter().enumerate() {
                        rows[y][x] = value;
                    }
                }
                for (y, &row) in rows.iter().enumerate() {
                    for (x, value) in evaluate::<S>(row).into_iter().enumerate() {
                        // SAFETY: `points` reaches to the end of the last point's channels.
                        unsafe { store(value, points.add(at + (y * SIDE + x) * order.point_step)) };
                    }
                }
            }
        }
    }

    /// Writes `bytes` of each pixel of a tile, from the sums that are number `index` of a band. So many
    /// `ROWS` go through the epilogue together.
    ///
    /// # Safety
    /// Those bytes must be the caller's to write, and a whole number of vectors.
    #[inline(always)]
    pub(super) unsafe fn transform_output<S: Simd, const TILE: usize, const ROWS: usize>(
        &self,
        simd: S,
        (tile, bytes): (usize, Range<usize>),
        (sums, order): (&[u8], Points),
        index: usize,
        scratch: &mut [u8],
    ) {
        let ([_, height, width], pixel) = (self.input.axes, self.out.step);
        let [image, top, left] = self.corner(tile);
        let (down, across) = ((height.output - top).min(TILE), (width.output - left).min(TILE));
        let first_place = |y: usize| (image * height.output + top + y) * width.output + left;
        let (sums, out, zero) = (
            sums[..=order.at(POINTS - 1, index, bytes.len() - 1)].as_ptr(),
            self.out,
            S::f32s::splat(simd, 0.0),
        );
        let (mut rows, mut poison) = ([[zero; SIDE]; TILE], zero);
        // Places beyond the edge stand for the last ones inside it.
        let starts: [usize; TILE] = array::from_fn(|y| first_place(y.min(down - 1)) * pixel);
        let steps: [usize; TILE] = array::from_fn(|x| x.min(across - 1) * pixel);
        for channel in bytes.clone().step_by(S::u8s::LEN) {
            let at = sums.wrapping_add(order.at(0, index, channel - bytes.start));
            let step = order.point_step;
            unrolled!(x in [0, 1, 2, 3, 4, 5] {
                let mut column = [zero; SIDE];
                for (y, value) in column.iter_mut().enumerate() {
                    // SAFETY: `sums` reaches to the end of the last point's channels.
                    *value = unsafe { load(simd, at.add((y * SIDE + x) * step)) };
                }
                for (row, value) in rows.iter_mut().zip(interpolate::<S, TILE>(column)) {
                    row[x] = value;
                }
            });
            unrolled!(top in [0, 2] if top.is_multiple_of(ROWS) && top < down {
                let mut values = [[zero; TILE]; ROWS];
                for y in 0..ROWS {
                    let row = interpolate::<S, TILE>(rows[(top + y) % TILE]);
                    values[y] = row;
                    poison = ((row[0] + row[1]) + (row[2] + row[TILE - 1])).mul_add(zero, poison);
                }
                let place = |y: usize, x: usize| (starts[(top + y) % TILE] + channel + steps[x], channel);
                self.epilogue.apply::<S, f32, true, ROWS, TILE>(simd, &mut values, place);
                // Backwards, so that each place inside the edge is written last.
                for y in (0..ROWS).rev() {
                    for x in (0..TILE).rev() {
                        // SAFETY: the pixel lies within the output, and within this tile.
                        unsafe { store(values[y][x], out.at(0, place(y, x).0)) };
                    }
                }
            });
        }
        if poison.reduce_sum() != 0.0 {
            self.finite.store(false, Relaxed);
        }
        for y in 0..down {
            // SAFETY: as above.
            unsafe {
                self.epilogue.activate(out.from(first_place(y), bytes.start), across, bytes.len(), scratch)
            };
        }
    }
}

/// Takes a row or column of an input tile to its points.
#[inline(always)]
fn evaluate<S: Simd>([a, b, c, d, e, f]: [S::f32s; SIDE]) -> [S::f32s; SIDE] {
    let (near_even, near_odd) = (c.mul_add(-2.0, e), b.mul_add(-2.0, d));
    let (far_even, far_odd) = (c.mul_add(-0.5, e), b.mul_add(-0.5, d));
    [
        c.mul_add(-2.5, a + e),
        near_odd.mul_add(FRAC_1_SQRT_2, near_even),
        near_odd.mul_add(-FRAC_1_SQRT_2, near_even),
        far_odd.mul_add(SQRT_2, far_even),
        far_odd.mul_add(-SQRT_2, far_even),
        d.mul_add(-2.5, b + f),
    ]
}

/// Takes a row or column of points to 3 or 4 outputs.
#[inline(always)]
fn interpolate<S: Simd, const TILE: usize>([a, b, c, d, e, f]: [S::f32s; SIDE]) -> [S::f32s; TILE] {
    const NEAR: f32 = -2.0 / 3.0;
    const FAR: f32 = 1.0 / 6.0;
    let (near_even, near_odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
    let outputs = [
        far_even.mul_add(FAR, near_even.mul_add(NEAR, a)),
        far_odd.mul_add(FAR * SQRT_2, near_odd * (NEAR * FRAC_1_SQRT_2)),
        far_even.mul_add(
            FAR * 2.0,
            if TILE == 3 { near_even.mul_add(NEAR * 0.5, f) } else { near_even * (NEAR * 0.5) },
        ),
        far_odd.mul_add(FAR * 2.0 * SQRT_2, near_odd.mul_add(NEAR * 0.5 * FRAC_1_SQRT_2, f)),
    ];
    *outputs.first_chunk().expect("a tile has at most four")
}
