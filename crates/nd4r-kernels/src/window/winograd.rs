//! Winograd's minimal filtering for 3×3 convolutions of stride 1, on the product core.
//!
//! The input is cut into overlapping square tiles with a side of 4 or 6. Each is transformed to as many
//! *points*, the channels are mixed by one product for each point, and the points are transformed back to a
//! tile of the output that is 2 narrower. Tiles of 6 evaluate at 0, ±√½, ±√2 and ∞, which rounds less than
//! the customary ±1 and ±2.

use std::{
    f32::consts::{FRAC_1_SQRT_2, SQRT_2},
    ops::Range,
    slice,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use fearless_simd::{Simd, prelude::*};
use nd4r_indexing::Layout;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::{Axis, Geometry};
use crate::{
    Chunks, Cpu,
    gemm::{
        self, Axes, Epilogue, LINE, Matrix, Product, Right, Target, load, load_part, prefetch, store,
        store_part,
    },
    simd::dispatch,
};

const SIZE: usize = size_of::<f32>();
const LANES: usize = LINE / SIZE;
const MOST_CHANNELS: usize = 2048;

/// How far ahead the points are fetched. They are more streams than hardware follows.
const AHEAD: usize = 2 * LINE;

/// What tiles read in place of a pixel of the padding.
static ZEROS: [u8; MOST_CHANNELS * SIZE] = [0; _];

type Line = [f32; LANES];

pub(super) struct Winograd {
    cpu: Cpu,
    side: usize,
    geometry: Geometry,
    filters: usize,
    /// The tiles down and across an image.
    grid: [usize; 2],
    /// Tiles go through all three stages in this many bands, so that their points stay in the cache.
    bands: usize,
    /// Whether each band is one thread's. Otherwise all threads share each stage, and read each weight once.
    private: bool,
}

impl Winograd {
    pub(super) fn serves(geometry: &Geometry, filters: usize) -> bool {
        let [depth, height, width] = geometry.axes;
        let plain = |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
        let fits = |count: usize| count.is_multiple_of(LANES) && (2 * LANES..=MOST_CHANNELS).contains(&count);
        depth == Axis::UNIT && plain(height) && plain(width) && fits(geometry.channels) && fits(filters)
    }

    pub(super) fn new(cpu: &Cpu, side: usize, geometry: Geometry, filters: usize) -> Self {
        let grid = [1, 2].map(|axis| geometry.axes[axis].output.div_ceil(side - 2));
        let (tiles, threads) = (geometry.batch * grid[0] * grid[1], cpu.threads());
        // Each band reads all of the weights, so large ones call for long bands.
        let band = if side * side * geometry.channels * filters * SIZE <= 1 << 20 { 28 } else { 96 };
        let private = threads == 1 || tiles >= 24 * threads;
        let bands =
            if private { tiles.div_ceil(band).next_multiple_of(threads) } else { tiles.div_ceil(256) };
        Self { cpu: cpu.clone(), side, geometry, filters, grid, bands: bands.max(1), private }
    }

    fn tiles(&self) -> usize {
        self.geometry.batch * self.grid[0] * self.grid[1]
    }

    /// The bytes from one point to the next. The spare line keeps the points of a tile in different cache sets.
    fn point_step(tiles: usize, channels: usize) -> usize {
        (tiles * channels * SIZE) | LINE
    }

    pub(super) fn scratch(&self, activation: usize) -> usize {
        let tiles = self.tiles().div_ceil(self.bands);
        let steps = Self::point_step(tiles, self.geometry.channels) + Self::point_step(tiles, self.filters);
        let points = self.side * self.side * steps;
        if self.private {
            self.cpu.scratch_for(points + activation)
        } else {
            points + self.cpu.scratch_for(activation)
        }
    }

    /// Returns false, with the output spoilt, if some sum is not finite. The transforms would carry an
    /// infinity or NaN to the whole of a tile, where it belongs only to the windows that hold it.
    pub(super) fn run(
        &self,
        x: &[u8],
        weights: &[u8],
        out: &mut [u8],
        epilogue: &Epilogue<'_>,
        scratch: &mut [u8],
    ) -> bool {
        let Geometry { batch, channels, axes: [_, height, width] } = self.geometry;
        let bytes = |sizes: [usize; 4]| sizes.into_iter().fold(SIZE, usize::saturating_mul);
        assert!(x.len() >= bytes([batch, height.input, width.input, channels]));
        assert!(out.len() >= bytes([batch, height.output, width.output, self.filters]));
        let job = Job {
            plan: self,
            x,
            weights,
            out: Shared(out.as_mut_ptr()),
            epilogue,
            finite: AtomicBool::new(true),
        };
        let start = |band: usize| (band as u128 * self.tiles() as u128 / self.bands as u128) as usize;
        if self.private {
            let alone = self.cpu.one_thread();
            self.cpu.for_each_with(self.bands, scratch, |band, (), scratch| {
                job.band(&alone, start(band)..start(band + 1), scratch);
            });
        } else {
            (0..self.bands).for_each(|band| job.band(&self.cpu, start(band)..start(band + 1), scratch));
        }
        job.finite.into_inner()
    }

    /// Transforms `[filters, channels, 3, 3]` weights into panels for each point. Returns whether they are finite.
    pub(super) fn pack(cpu: &Cpu, side: usize, layout: &Layout, source: &[u8], target: &mut [u8]) -> bool {
        let points = target.chunks_exact_mut(target.len() / (side * side));
        let panels: SmallVec<[_; 36]> =
            points.map(|point| Chunks::new(point, layout.shape()[1] * LINE)).collect();
        let (finite, alone, strides) = (AtomicBool::new(true), cpu.one_thread(), layout.strides());
        cpu.for_each(panels, |panel, mut points| {
            // The points lie a power of two apart, so they are gathered here first.
            let (mut taps, mut block_points) = ([[[0; LINE]; 9]; LANES], [[0; LANES * LINE]; 36]);
            for first in (0..layout.shape()[1]).step_by(LANES) {
                let corner = (panel * LANES) as isize * strides[0] + first as isize * strides[1];
                let block = Matrix {
                    start: layout.offset().wrapping_add_signed(corner),
                    batches: Axes::default(),
                    outer: Axes::one(LANES, strides[0]),
                    depth: [(LANES, strides[1])].into_iter().chain(layout.axes().skip(2)).collect(),
                };
                gemm::pack(&alone, DType::F32, &block, source, bytemuck::bytes_of_mut(&mut taps));
                if !dispatch!(cpu.isa(), simd => transform_filters(simd, side, &taps, &mut block_points)) {
                    finite.store(false, Relaxed);
                }
                for (point, lines) in points.iter_mut().zip(&block_points) {
                    point[first * LINE..][..lines.len()].copy_from_slice(lines);
                }
            }
        });
        finite.into_inner()
    }

    /// Undoes [`pack`](Self::pack) for part of the direct product's right operand.
    #[cold]
    pub(super) fn recover(&self, weights: &[u8], [depth, columns]: [Range<usize>; 2], panels: &mut [u8]) {
        let (side, channels) = (self.side, self.geometry.channels);
        let (weights, middle) = (weights.as_chunks::<LINE>().0, if side == 4 { 1.0 } else { -0.75 * SQRT_2 });
        // The outer taps are points themselves, and the middle one is a difference of two.
        let terms = [[(0, 1.0), (0, 0.0)], [(1, middle), (2, -middle)], [(side - 1, 1.0), (0, 0.0)]];
        let places = (columns.start / LANES..).flat_map(|panel| depth.clone().map(move |k| (panel, k)));
        for (line, (panel, k)) in panels.chunks_exact_mut(LINE).zip(places) {
            let (mut tap, mut scale) = ([0f32; LANES], [0f32; LANES]);
            for (y, down) in terms[k / channels / 3] {
                for (x, across) in terms[k / channels % 3] {
                    let at = ((y * side + x) * (self.filters / LANES) + panel) * channels + k % channels;
                    for (lane, point) in bytemuck::cast::<_, Line>(weights[at]).into_iter().enumerate() {
                        tap[lane] += down * across * point;
                        scale[lane] += (down * across * point).abs();
                    }
                }
            }
            // A tap of zero must come back as zero, since it turns an infinity into NaN.
            let tap: Line = std::array::from_fn(|lane| {
                if tap[lane].abs() <= 4.0 * f32::EPSILON * scale[lane] { 0.0 } else { tap[lane] }
            });
            line.copy_from_slice(bytemuck::bytes_of(&tap));
        }
    }
}

/// A buffer whose tiles different threads write.
#[derive(Clone, Copy)]
struct Shared(*mut u8);

// SAFETY: each tile is given to one task, and tiles write disjoint bytes.
unsafe impl Sync for Shared {}

/// One run, over an input and an output that are known to fit the geometry.
struct Job<'a> {
    plan: &'a Winograd,
    x: &'a [u8],
    weights: &'a [u8],
    out: Shared,
    epilogue: &'a Epilogue<'a>,
    finite: AtomicBool,
}

impl Job<'_> {
    fn band(&self, cpu: &Cpu, tiles: Range<usize>, scratch: &mut [u8]) {
        let Winograd { side, filters, geometry: Geometry { channels, .. }, .. } = *self.plan;
        let (points, count) = (side * side, tiles.len());
        let [in_step, out_step] = [channels, filters].map(|width| Winograd::point_step(count, width));
        let (inputs, scratch) = scratch.split_at_mut(points * in_step);
        let (sums, scratch) = scratch.split_at_mut(points * out_step);

        let shared = Shared(inputs.as_mut_ptr());
        cpu.for_each(count, |index, ()| {
            let (tile, at) = (tiles.start + index, index * channels * SIZE);
            // SAFETY: each point has a row of its own for this tile.
            dispatch!(cpu.isa(), simd => unsafe {
                match side {
                    4 => self.transform_input::<_, 4>(simd, tile, &shared, at, in_step),
                    _ => self.transform_input::<_, 6>(simd, tile, &shared, at, in_step),
                }
            });
        });

        let left = Matrix {
            start: 0,
            batches: Axes::one(points, (in_step / SIZE) as isize),
            outer: Axes::one(count, channels as isize),
            depth: Axes::one(channels, 1),
        };
        let target = Target::Stacked { gap: out_step / SIZE - count * filters };
        let product = Product::with_target(cpu, DType::F32, left, Right::Packed { columns: filters }, target);
        product.run(inputs, self.weights, sums, &Epilogue::default(), &mut []);

        cpu.for_each_with(count, scratch, |index, (), scratch| {
            let (tile, sums) = (tiles.start + index, &sums[index * filters * SIZE..]);
            dispatch!(cpu.isa(), simd => match side {
                4 => self.transform_output::<_, 4>(simd, tile, sums, out_step, scratch),
                _ => self.transform_output::<_, 6>(simd, tile, sums, out_step, scratch),
            });
        });
    }

    /// The image of a tile, and the first row and column of its output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let Winograd { side, grid: [down, across], .. } = *self.plan;
        [tile / across / down, tile / across % down * (side - 2), tile % across * (side - 2)]
    }

    /// # Safety
    /// A row of channels at `at`, and at each `step` from there for each point, must be the caller's to write.
    #[inline(always)]
    unsafe fn transform_input<S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: usize,
        points: &Shared,
        at: usize,
        step: usize,
    ) {
        let Geometry { channels, axes: [_, height, width], .. } = self.plan.geometry;
        let ([image, top, left], pixel) = (self.corner(tile), channels * SIZE);
        let mut pixels = [[ZEROS[..pixel].as_ptr(); N]; N];
        for (x, column) in (left..).zip(&mut pixels) {
            for (y, start) in (top..).zip(column) {
                let (y, x) = (y.wrapping_sub(height.padding[0]), x.wrapping_sub(width.padding[0]));
                if y < height.input && x < width.input {
                    *start =
                        self.x.as_ptr().wrapping_add(((image * height.input + y) * width.input + x) * pixel);
                }
            }
        }
        let (points, zero) = (*points, S::f32s::splat(simd, 0.0));
        let mut rows = [[zero; N]; N];
        for channel in (0..pixel).step_by(S::u8s::LEN) {
            for (x, starts) in pixels.iter().enumerate() {
                let mut column = [zero; N];
                for y in 0..N {
                    // SAFETY: each start has a pixel of channels, which is a whole number of vectors.
                    column[y] = unsafe { load(simd, starts[y].add(channel)) };
                    // What the next tile reads that this one does not.
                    if x >= 2 {
                        prefetch(starts[y].wrapping_add(channel + (N - 2) * pixel));
                    }
                }
                for (y, value) in evaluate::<S, N>(column).into_iter().enumerate() {
                    rows[y][x] = value;
                }
            }
            for (y, &row) in rows.iter().enumerate() {
                for (x, value) in evaluate::<S, N>(row).into_iter().enumerate() {
                    // SAFETY: the caller's promise.
                    unsafe { store(value, points.0.add(at + (y * N + x) * step + channel)) };
                    prefetch(points.0.wrapping_add(at + (y * N + x) * step + channel + AHEAD));
                }
            }
        }
    }

    #[inline(always)]
    fn transform_output<S: Simd, const N: usize>(
        &self,
        simd: S,
        tile: usize,
        sums: &[u8],
        step: usize,
        scratch: &mut [u8],
    ) {
        let ([_, height, width], pixel) = (self.plan.geometry.axes, self.plan.filters * SIZE);
        let [image, top, left] = self.corner(tile);
        let (down, across) = ((height.output - top).min(N - 2), (width.output - left).min(N - 2));
        let row_start = |y: usize| ((image * height.output + top + y) * width.output + left) * pixel;
        let (sums, out, zero) =
            (sums[..(N * N - 1) * step + pixel].as_ptr(), self.out, S::f32s::splat(simd, 0.0));
        let (mut rows, mut poison) = ([[zero; N]; 4], zero);
        for channel in (0..pixel).step_by(S::u8s::LEN) {
            for x in 0..N {
                let mut column = [zero; N];
                for (y, value) in column.iter_mut().enumerate() {
                    // SAFETY: `sums` reaches to the end of the last point's row.
                    *value = unsafe { load(simd, sums.add((y * N + x) * step + channel)) };
                    prefetch(sums.wrapping_add((y * N + x) * step + channel + AHEAD));
                }
                for (row, value) in rows.iter_mut().zip(interpolate::<S, N>(column)).take(N - 2) {
                    row[x] = value;
                }
            }
            for (y, &row) in rows[..down].iter().enumerate() {
                let (mut values, start) = (interpolate::<S, N>(row), row_start(y) + channel);
                poison = ((values[0] + values[1]) + (values[2] + values[3])).mul_add(zero, poison);
                self.epilogue.apply::<S, f32>(simd, &mut values[..N - 2], |x| {
                    (start + x.min(across - 1) * pixel, channel)
                });
                for (x, &value) in values[..N - 2].iter().enumerate() {
                    if x < across {
                        // SAFETY: the pixel lies within the output, and within this tile.
                        unsafe { store(value, out.0.add(start + x * pixel)) };
                    }
                }
            }
        }
        if poison.reduce_sum() != 0.0 {
            self.finite.store(false, Relaxed);
        }
        if let Some(activation) = self.epilogue.activation {
            for y in 0..down {
                // SAFETY: as above.
                activation(
                    unsafe { slice::from_raw_parts_mut(out.0.add(row_start(y)), across * pixel) },
                    scratch,
                );
            }
        }
    }
}

/// Takes a row or column of an input tile to its points.
#[inline(always)]
fn evaluate<S: Simd, const N: usize>(mut values: [S::f32s; N]) -> [S::f32s; N] {
    match values[..] {
        [a, b, c, d] => values.copy_from_slice(&[a - c, b + c, c - b, d - b]),
        [a, b, c, d, e, f] => {
            let (near_even, near_odd) = (c.mul_add(-2.0, e), b.mul_add(-2.0, d));
            let (far_even, far_odd) = (c.mul_add(-0.5, e), b.mul_add(-0.5, d));
            values.copy_from_slice(&[
                c.mul_add(-2.5, a + e),
                near_odd.mul_add(FRAC_1_SQRT_2, near_even),
                near_odd.mul_add(-FRAC_1_SQRT_2, near_even),
                far_odd.mul_add(SQRT_2, far_even),
                far_odd.mul_add(-SQRT_2, far_even),
                d.mul_add(-2.5, b + f),
            ]);
        }
        _ => unreachable!("tiles have a side of 4 or 6"),
    }
    values
}

/// Takes a row or column of points to `N - 2` outputs, followed by zeros.
#[inline(always)]
fn interpolate<S: Simd, const N: usize>(points: [S::f32s; N]) -> [S::f32s; 4] {
    let zero = S::f32s::splat(points[0].token(), 0.0);
    match points[..] {
        [a, b, c, d] => [a + b + c, b - c + d, zero, zero],
        [a, b, c, d, e, f] => {
            let (near_even, near_odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
            [
                a + near_even + far_even,
                far_odd.mul_add(SQRT_2, near_odd * FRAC_1_SQRT_2),
                far_even.mul_add(2.0, near_even * 0.5),
                far_odd.mul_add(2.0 * SQRT_2, near_odd.mul_add(0.5 * FRAC_1_SQRT_2, f)),
            ]
        }
        _ => unreachable!("tiles have a side of 4 or 6"),
    }
}

/// Writes the points of a panel of filters for some channels. Returns whether they are finite.
#[inline(always)]
fn transform_filters<S: Simd>(
    simd: S,
    side: usize,
    taps: &[[[u8; LINE]; 9]],
    points: &mut [[u8; LANES * LINE]],
) -> bool {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut rows, mut poison) = ([[zero; 3]; 6], zero);
    for (channel, taps) in taps.iter().enumerate() {
        for lane in (0..LINE).step_by(S::u8s::LEN) {
            for x in 0..3 {
                let mut column = [zero; 3];
                for (y, tap) in column.iter_mut().enumerate() {
                    *tap = load_part(simd, &taps[3 * y + x][lane..]);
                }
                for (row, value) in rows.iter_mut().zip(spread::<S>(side, column)) {
                    row[x] = value;
                }
            }
            for (&row, points) in rows.iter().zip(points.chunks_exact_mut(side)) {
                let mut sum = zero;
                for (point, value) in points.iter_mut().zip(spread::<S>(side, row)) {
                    store_part(value, &mut point[channel * LINE + lane..][..S::u8s::LEN]);
                    sum += value;
                }
                poison += sum * zero;
            }
        }
    }
    poison.reduce_sum() == 0.0
}

/// Takes a row or column of a filter to its `side` points. Nothing is fused, so every machine packs alike.
#[inline(always)]
fn spread<S: Simd>(side: usize, [first, middle, last]: [S::f32s; 3]) -> [S::f32s; 6] {
    if side == 4 {
        let (even, odd) = ((first + last) * 0.5, middle * 0.5);
        return [first, even + odd, even - odd, last, last, last];
    }
    let (near_even, near_odd) = ((first + last * 0.5) * (-2.0 / 3.0), middle * (-SQRT_2 / 3.0));
    let (far_even, far_odd) = ((first + last * 2.0) * (1.0 / 6.0), middle * (SQRT_2 / 6.0));
    [first, near_even + near_odd, near_even - near_odd, far_even + far_odd, far_even - far_odd, last]
}
