//! Mixes the channels of points from weights that are not transformed yet.
//!
//! The columns of a block of taps are transformed into the first-level cache, and their rows in registers, just
//! before they are used. The product core cannot do that, and its set-up takes as long as these short sums.

use fearless_simd::{Simd, prelude::*};

use super::{
    Points, SIDE, SIZE,
    weights::{PLACES, TAPS, spread},
};
use crate::{
    Isa,
    gemm::{LINE, load, prefetch, store},
    simd::dispatch,
};

/// The tiles whose sums are held in registers together, for two points.
pub(super) const TILES_AT_ONCE: usize = 4;
/// The channels in a block.
pub(super) const DEPTH: usize = 32;
/// The bytes of a row of a window for one panel of filters.
const ROW: usize = 3 * LINE;
/// The scratch bytes of a task: the four rows of a block that are not taps themselves.
pub(super) const SCRATCH: usize = (SIDE - 2) * DEPTH * ROW;

pub(super) struct Mixing<'a> {
    /// For each panel of filters and each channel, the nine taps.
    pub(super) taps: &'a [u8],
    pub(super) channels: usize,
    pub(super) tiles: usize,
    pub(super) inputs: (&'a [u8], Points),
    pub(super) sums: (*mut u8, Points),
}

impl Mixing<'_> {
    /// # Safety
    /// The inputs must be in blocks of [`DEPTH`] that cover all channels, and the sums be the caller's to write for
    /// all panels of the taps. Both must have a multiple of [`TILES_AT_ONCE`] tiles.
    pub(super) unsafe fn run(&self, isa: Isa, scratch: &mut [u8]) {
        let (rows, panel_step) = (scratch[..SCRATCH].as_mut_ptr(), self.channels * TAPS * LINE);
        let (start, panels) = (self.taps.as_ptr(), self.taps.len() / panel_step);
        for first in (0..self.channels).step_by(DEPTH) {
            for panel in 0..panels {
                let taps = start.wrapping_add(panel * panel_step + first * TAPS * LINE);
                let next = match panel + 1 < panels {
                    true => taps.wrapping_add(panel_step),
                    false if first + DEPTH < self.channels => {
                        start.wrapping_add((first + DEPTH) * TAPS * LINE)
                    }
                    false => self.taps.as_ptr_range().end,
                };
                // SAFETY: the caller's promise is passed on.
                dispatch!(isa, simd => unsafe { self.block(simd, taps, [panel, first], rows, next) });
            }
        }
    }

    /// The taps at `ahead` arrive from main memory evenly while those of this block are used.
    #[inline(always)]
    unsafe fn block<S: Simd>(
        &self,
        simd: S,
        taps: *const u8,
        [panel, first]: [usize; 2],
        rows: *mut u8,
        mut ahead: *const u8,
    ) {
        let ((inputs, from), (sums, to), width) = (self.inputs, self.sums, S::u8s::LEN);
        let depth = DEPTH.min(self.channels - first);
        let passes = SIDE * (SIDE - 2) * self.tiles.div_ceil(TILES_AT_ONCE) * LINE / (2 * width);
        let pace = (TAPS * LINE).div_ceil(passes);
        for channel in 0..depth {
            for byte in (0..ROW).step_by(width) {
                // SAFETY: these channels have taps, and `rows` has room for a block.
                unsafe {
                    let column = three(simd, taps.add(channel * TAPS * LINE + byte), ROW);
                    for (y, &value) in spread::<S>(column)[1..SIDE - 1].iter().enumerate() {
                        store(value, rows.add((y * DEPTH + channel) * ROW + byte));
                    }
                }
            }
        }
        for y in 0..SIDE {
            let (row, step) = match y {
                0 => (taps, TAPS * LINE),
                1..=4 => (rows.wrapping_add((y - 1) * DEPTH * ROW).cast_const(), ROW),
                _ => (taps.wrapping_add(2 * ROW), TAPS * LINE),
            };
            for tile in (0..self.tiles).step_by(TILES_AT_ONCE) {
                for byte in (0..LINE).step_by(2 * width) {
                    let pass = Pass {
                        row: (row.wrapping_add(byte), step),
                        inputs: (inputs.as_ptr().wrapping_add(from.at(y * SIDE, tile, first * SIZE)), from),
                        sums: (sums.wrapping_add(to.at(y * SIDE, tile, panel * LINE + byte)), to),
                        depth,
                        adds: first > 0,
                        pace,
                    };
                    // SAFETY: each tile has these channels in one block.
                    unsafe {
                        let together = if width == LINE { 2 } else { 1 };
                        for x in (1..SIDE - 1).step_by(together) {
                            ahead = pass.run::<S, true>(simd, [x, x + together - 1], ahead);
                        }
                        for x in [0, SIDE - 1].into_iter().step_by(together) {
                            pass.run::<S, false>(simd, [x, x + (together - 1) * (SIDE - 1)], ahead);
                        }
                    }
                }
            }
        }
    }
}

/// A row of points, for a vector of filters, a block of channels and the tiles that go together.
struct Pass {
    /// The row of the first channel, and the distance to the next.
    row: (*const u8, usize),
    inputs: (*const u8, Points),
    sums: (*mut u8, Points),
    depth: usize,
    /// Whether the sums hold those of earlier blocks.
    adds: bool,
    pace: usize,
}

impl Pass {
    /// Sums two vectors of filters for one point, or where a panel is one vector, that for two points. The weights of
    /// `INNER` points are transformed, and those of the others are taps.
    #[inline(always)]
    unsafe fn run<S: Simd, const INNER: bool>(
        &self,
        simd: S,
        points: [usize; 2],
        mut ahead: *const u8,
    ) -> *const u8 {
        let Self { row: (mut row, step), inputs: (inputs, from), sums: (out, to), .. } = *self;
        let bytes = [0, S::u8s::LEN % LINE];
        let places = if INNER { [PLACES[points[0] - 1], PLACES[points[1] - 1]] } else { [0.0; 2] };
        let mut sums = [[S::f32s::splat(simd, 0.0); 2]; TILES_AT_ONCE];
        // SAFETY: the caller's promise.
        unsafe {
            for channel in 0..self.depth {
                let mut weights = sums[0];
                for (half, weight) in weights.iter_mut().enumerate() {
                    *weight = if INNER {
                        let [first, middle, last] = three(simd, row.add(bytes[half]), LINE);
                        last.mul_add(places[half], middle).mul_add(places[half], first)
                    } else {
                        load(simd, row.add(bytes[half] + points[half].min(1) * 2 * LINE))
                    };
                }
                for (tile, sums) in sums.iter_mut().enumerate() {
                    for half in 0..2 {
                        let point = inputs.add(points[half] * from.point_step).cast::<f32>();
                        let factor = S::f32s::splat(simd, point.add(tile * DEPTH + channel).read_unaligned());
                        sums[half] = factor.mul_add(weights[half], sums[half]);
                    }
                }
                row = row.wrapping_add(step);
                if INNER {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(self.pace);
                }
            }
            for (tile, sums) in sums.into_iter().enumerate() {
                for (half, sum) in sums.into_iter().enumerate() {
                    let at = out.add(points[half] * to.point_step + tile * to.tile_step + bytes[half]);
                    store(if self.adds { sum + load::<S, S::f32s>(simd, at) } else { sum }, at);
                }
            }
        }
        ahead
    }
}

#[inline(always)]
unsafe fn three<S: Simd>(simd: S, at: *const u8, step: usize) -> [S::f32s; 3] {
    // SAFETY: the caller's promise.
    unsafe { [load(simd, at), load(simd, at.add(step)), load(simd, at.add(2 * step))] }
}
