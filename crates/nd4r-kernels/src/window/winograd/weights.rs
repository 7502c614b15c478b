//! The two forms of Winograd's weights.
//!
//! *Points* are transformed beforehand and take four times the bytes. *Taps* are transformed as they are used, a
//! block at a time into the first-level cache. That is as fast only where there are few tiles, which is where a
//! network has most of its weights.

use std::{
    array,
    f32::consts::{FRAC_1_SQRT_2, SQRT_2},
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use fearless_simd::{Simd, prelude::*};
use nd4r_indexing::Layout;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::{LANES, POINTS, Points, SIDE, SIZE, Shared, Winograd};
use crate::{
    Chunks, Cpu, Isa,
    gemm::{self, Axes, LINE, Matrix, load, load_part, prefetch, store, store_part},
    simd::dispatch,
};

const TAPS: usize = 9;
/// The tiles whose sums are held in registers together.
pub(super) const TILES_AT_ONCE: usize = 4;
/// The bytes of one point in a block of transformed taps.
const BLOCK: usize = 4 << 10;
/// The spare line keeps the points of a row in different cache sets.
const BLOCK_STEP: usize = BLOCK + LINE;
/// The scratch bytes of a task that transforms taps: a row of points.
pub(super) const TAP_SCRATCH: usize = SIDE * BLOCK_STEP;
/// Where the inner points evaluate.
const PLACES: [f32; SIDE - 2] = [FRAC_1_SQRT_2, -FRAC_1_SQRT_2, SQRT_2, -SQRT_2];

type Line = [f32; LANES];

impl Winograd {
    /// Transforms `[filters, channels, 3, 3]` weights into panels for each point. Returns whether they are finite.
    pub(in crate::window) fn pack_points(
        cpu: &Cpu,
        layout: &Layout,
        source: &[u8],
        target: &mut [u8],
    ) -> bool {
        let points = target.chunks_exact_mut(target.len() / POINTS);
        let panels: SmallVec<[_; POINTS]> =
            points.map(|point| Chunks::new(point, layout.shape()[1] * LINE)).collect();
        let (finite, alone, strides) = (AtomicBool::new(true), cpu.one_thread(), layout.strides());
        cpu.for_each(panels, |panel, mut points| {
            // The points lie a power of two apart, so they are gathered here first.
            let (mut taps, mut block_points) = ([[[0; LINE]; TAPS]; LANES], [[0; LANES * LINE]; POINTS]);
            for first in (0..layout.shape()[1]).step_by(LANES) {
                let corner = (panel * LANES) as isize * strides[0] + first as isize * strides[1];
                let block = Matrix {
                    start: layout.offset().wrapping_add_signed(corner),
                    batches: Axes::default(),
                    outer: Axes::one(LANES, strides[0]),
                    depth: [(LANES, strides[1])].into_iter().chain(layout.axes().skip(2)).collect(),
                };
                gemm::pack(&alone, DType::F32, &block, source, bytemuck::bytes_of_mut(&mut taps));
                if !dispatch!(cpu.isa(), simd => transform_filters(simd, &taps, &mut block_points)) {
                    finite.store(false, Relaxed);
                }
                for (point, lines) in points.iter_mut().zip(&block_points) {
                    point[first * LINE..][..lines.len()].copy_from_slice(lines);
                }
            }
        });
        finite.into_inner()
    }

    /// Undoes packing for part of the direct product's right operand.
    #[cold]
    pub(in crate::window) fn recover(
        &self,
        weights: &[u8],
        [depth, columns]: [Range<usize>; 2],
        panels: &mut [u8],
    ) {
        let (weights, channels) = (weights.as_chunks::<LINE>().0, self.geometry.channels);
        let places = (columns.start / LANES..).flat_map(|panel| depth.clone().map(move |k| (panel, k)));
        for (line, (panel, k)) in panels.as_chunks_mut::<LINE>().0.iter_mut().zip(places) {
            let (tap, channel) = (k / channels, k % channels);
            *line = match self.taps {
                true => weights[(panel * channels + channel) * TAPS + tap],
                false => tap_from(tap, |point| {
                    weights[(point * (self.filters / LANES) + panel) * channels + channel]
                }),
            };
        }
    }
}

fn tap_from(tap: usize, point: impl Fn(usize) -> [u8; LINE]) -> [u8; LINE] {
    // The outer taps are points themselves, and the middle one is a difference of two.
    let terms =
        [[(0, 1.0), (0, 0.0)], [(1, FRAC_1_SQRT_2), (2, -FRAC_1_SQRT_2)], [(SIDE - 1, 1.0), (0, 0.0)]];
    let (mut sum, mut scale) = ([0f32; LANES], [0f32; LANES]);
    for (y, down) in terms[tap / 3] {
        for (x, across) in terms[tap % 3] {
            for (lane, point) in bytemuck::cast::<_, Line>(point(y * SIDE + x)).into_iter().enumerate() {
                sum[lane] += down * across * point;
                scale[lane] += (down * across * point).abs();
            }
        }
    }
    // A tap of zero must come back as zero, since it turns an infinity into NaN.
    let exact =
        |lane: usize| if sum[lane].abs() <= 4.0 * f32::EPSILON * scale[lane] { 0.0 } else { sum[lane] };
    bytemuck::cast::<Line, _>(array::from_fn(exact))
}

/// Writes the points of a panel of filters for some channels. Returns whether they are finite.
#[inline(always)]
fn transform_filters<S: Simd>(
    simd: S,
    taps: &[[[u8; LINE]; TAPS]],
    points: &mut [[u8; LANES * LINE]],
) -> bool {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut rows, mut poison) = ([[zero; 3]; SIDE], zero);
    for (channel, taps) in taps.iter().enumerate() {
        for lane in (0..LINE).step_by(S::u8s::LEN) {
            for x in 0..3 {
                let mut column = [zero; 3];
                for (y, tap) in column.iter_mut().enumerate() {
                    *tap = load_part(simd, &taps[3 * y + x][lane..]);
                }
                for (row, value) in rows.iter_mut().zip(spread::<S>(column)) {
                    row[x] = value;
                }
            }
            for (&row, points) in rows.iter().zip(points.chunks_exact_mut(SIDE)) {
                let mut sum = zero;
                for (point, value) in points.iter_mut().zip(spread::<S>(row)) {
                    store_part(value, &mut point[channel * LINE + lane..][..S::u8s::LEN]);
                    sum += value;
                }
                poison += sum * zero;
            }
        }
    }
    poison.reduce_sum() == 0.0
}

/// Takes a row or column of a filter to its points. Their scales are left to the output's transform, where they
/// cost nothing.
#[inline(always)]
fn spread<S: Simd>([first, middle, last]: [S::f32s; 3]) -> [S::f32s; SIDE] {
    let (near, far, odd) = (last.mul_add(0.5, first), last.mul_add(2.0, first), middle * PLACES[0]);
    [first, near + odd, near - odd, odd.mul_add(2.0, far), odd.mul_add(-2.0, far), last]
}

/// The bytes of the filters and of the channels in a block of taps.
pub(super) fn block_of_taps(isa: Isa) -> (usize, usize) {
    let group = dispatch!(isa, simd => group_bytes(simd));
    (group, BLOCK / group * SIZE)
}

/// Whole panels, and at least two vectors, which gives the multipliers eight independent sums.
#[inline(always)]
fn group_bytes<S: Simd>(_: S) -> usize {
    LINE.max(2 * S::u8s::LEN)
}

/// Mixes the channels of a band's points for one group of filters, from their taps.
pub(super) struct Mixing<'a> {
    /// For each panel of the group and each channel, the nine taps.
    pub(super) taps: &'a [u8],
    pub(super) channels: usize,
    pub(super) tiles: usize,
    pub(super) inputs: (&'a [u8], Points),
    /// Where the group's block starts.
    pub(super) sums: (Shared, Points),
}

impl Mixing<'_> {
    /// # Safety
    /// The points must be in the blocks of [`block_of_taps`], with room for a multiple of [`TILES_AT_ONCE`] tiles.
    /// The inputs and the taps must cover all channels, and the block of sums must be the caller's to write.
    pub(super) unsafe fn run(&self, isa: Isa, scratch: &mut [u8]) {
        let row = scratch[..TAP_SCRATCH].as_mut_ptr();
        // SAFETY: the caller's promise is passed on.
        dispatch!(isa, simd => unsafe { self.blocks(simd, row) });
    }

    #[inline(always)]
    unsafe fn blocks<S: Simd>(&self, simd: S, row: *mut u8) {
        let ((inputs, from), (sums, to), group) = (self.inputs, self.sums, group_bytes(simd));
        // The next block's taps arrive from main memory evenly while this one's are used.
        let pace = (4 * TAPS * LINE).div_ceil(POINTS * self.tiles.div_ceil(TILES_AT_ONCE));
        for first in (0..self.channels).step_by(BLOCK / group) {
            let depth = (BLOCK / group).min(self.channels - first);
            let taps = self.taps.as_ptr().wrapping_add(first * TAPS * LINE);
            let mut ahead = (taps.wrapping_add(depth * TAPS * LINE), pace);
            for y in 0..SIDE {
                // SAFETY: these channels have taps, and `row` has a block for each point.
                unsafe { self.transform(simd, taps, y, depth, row) };
                for x in 0..SIDE {
                    let (point, weights) = (y * SIDE + x, row.wrapping_add(x * BLOCK_STEP));
                    for tile in (0..self.tiles).step_by(TILES_AT_ONCE) {
                        let start =
                            |offset: usize| from.at(point, (tile + offset).min(self.tiles - 1), first * SIZE);
                        let rows = array::from_fn(|offset| inputs.as_ptr().wrapping_add(start(offset)));
                        let out = (sums.0.wrapping_add(to.at(point, tile, 0)), first > 0);
                        // SAFETY: each tile has these channels in one block, and the sums have room for spare tiles.
                        unsafe { self.multiply(simd, rows, weights, depth, out, &mut ahead) };
                    }
                }
            }
        }
    }

    /// Writes row `y` of the points of `depth` channels.
    #[inline(always)]
    unsafe fn transform<S: Simd>(&self, simd: S, taps: *const u8, y: usize, depth: usize, row: *mut u8) {
        let (group, place) = (group_bytes(simd), PLACES.get(y.wrapping_sub(1)).copied());
        let [once, twice] = [place.unwrap_or(0.0), if y < 3 { 0.5 } else { 2.0 }];
        let taps = taps.wrapping_add(if y == SIDE - 1 { 6 * LINE } else { 0 });
        for channel in 0..depth {
            for vector in 0..group / S::u8s::LEN {
                let (byte, mut mixed) = (vector * S::u8s::LEN, [S::f32s::splat(simd, 0.0); 3]);
                let start =
                    taps.wrapping_add((byte / LINE * self.channels + channel) * TAPS * LINE + byte % LINE);
                // SAFETY: the caller's promise.
                unsafe {
                    for (x, value) in mixed.iter_mut().enumerate() {
                        *value = load(simd, start.add(x * LINE));
                        if place.is_some() {
                            *value =
                                load::<S, S::f32s>(simd, start.add((3 + x) * LINE)).mul_add(once, *value);
                            *value =
                                load::<S, S::f32s>(simd, start.add((6 + x) * LINE)).mul_add(twice, *value);
                        }
                    }
                    for (x, value) in spread::<S>(mixed).into_iter().enumerate() {
                        store(value, row.add(x * BLOCK_STEP + channel * group + byte));
                    }
                }
            }
        }
    }

    /// Sums `depth` channels of one point, and writes or adds that to `out`. The product core does the same, but
    /// its set-up takes as long as so short a sum.
    #[inline(always)]
    unsafe fn multiply<S: Simd>(
        &self,
        simd: S,
        rows: [*const u8; TILES_AT_ONCE],
        weights: *const u8,
        depth: usize,
        (out, adds): (*mut u8, bool),
        (ahead, pace): &mut (*const u8, usize),
    ) {
        let (group, width, zero) = (group_bytes(simd), S::u8s::LEN, S::f32s::splat(simd, 0.0));
        let (mut sums, vectors) = ([[zero; 4]; TILES_AT_ONCE], group / width);
        // SAFETY: the caller's promise. The depth is a multiple of four, as the channels are.
        unsafe {
            for four in (0..depth).step_by(4) {
                (0..group / LINE)
                    .for_each(|panel| prefetch(ahead.wrapping_add(panel * self.channels * TAPS * LINE)));
                *ahead = ahead.wrapping_add(*pace);
                for channel in [four, four + 1, four + 2, four + 3] {
                    let mut line = [zero; 4];
                    for (index, vector) in line[..vectors].iter_mut().enumerate() {
                        *vector = load(simd, weights.add(channel * group + index * width));
                    }
                    for (sums, row) in sums.iter_mut().zip(rows) {
                        let factor = S::f32s::splat(simd, row.cast::<f32>().add(channel).read_unaligned());
                        for index in 0..vectors {
                            sums[index] = factor.mul_add(line[index], sums[index]);
                        }
                    }
                }
            }
            for (tile, sums) in sums.into_iter().enumerate() {
                for (index, &sum) in sums[..vectors].iter().enumerate() {
                    let at = out.add(tile * group + index * width);
                    store(if adds { sum + load::<S, S::f32s>(simd, at) } else { sum }, at);
                }
            }
        }
    }
}
