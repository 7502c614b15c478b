//! Winograd's minimal filtering, F(4×4, 3×3), for convolutions of stride 1.
//!
//! The input is cut into overlapping tiles of 6×6. Each is transformed to as many *points*, the channels are mixed
//! by one product for each point, and the points are transformed back to a 4×4 tile of the output. The transforms
//! evaluate at 0, ±√½, ±√2 and ∞, which rounds less than the customary ±1 and ±2.

mod weights;

use std::{
    f32::consts::{FRAC_1_SQRT_2, SQRT_2},
    ops::Range,
    slice,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use self::weights::{Mixing, TAP_SCRATCH, TILES_AT_ONCE, block_of_taps};
use super::{Axis, Geometry};
use crate::{
    Chunks, Cpu,
    gemm::{Axes, Epilogue, LINE, Matrix, Product, Right, Target, load, prefetch, store},
    simd::dispatch,
};

/// The side of a tile of the input, and of the output.
const SIDE: usize = 6;
const TILE: usize = SIDE - 2;
const POINTS: usize = SIDE * SIDE;
const SIZE: usize = size_of::<f32>();
const LANES: usize = LINE / SIZE;
const MOST_CHANNELS: usize = 2048;

/// How far ahead the points are fetched. They are more streams than hardware follows.
const AHEAD: usize = 2 * LINE;

/// What tiles read in place of a pixel of the padding.
static ZEROS: [u8; MOST_CHANNELS * SIZE] = [0; _];

pub(super) struct Winograd {
    cpu: Cpu,
    /// Whether the weights are taps, and not points.
    taps: bool,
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
    pub(super) fn serves(geometry: &Geometry, filters: usize, taps: bool) -> bool {
        let [depth, height, width] = geometry.axes;
        let plain = |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
        let fits = |count: usize| count.is_multiple_of(LANES) && (2 * LANES..=MOST_CHANNELS).contains(&count);
        let grouped = !taps || filters.is_multiple_of(2 * LANES);
        depth == Axis::UNIT
            && plain(height)
            && plain(width)
            && fits(geometry.channels)
            && fits(filters)
            && grouped
    }

    pub(super) fn new(cpu: &Cpu, taps: bool, geometry: Geometry, filters: usize) -> Self {
        let grid = [1, 2].map(|axis| geometry.axes[axis].output.div_ceil(TILE));
        let (tiles, threads) = (geometry.batch * grid[0] * grid[1], cpu.threads());
        // Each band reads all of the weights, so large ones call for long bands. Taps go over a band for each
        // group of filters, and so need it in the cache.
        let (own_band, shared_band) = match POINTS * geometry.channels * filters * SIZE {
            _ if taps => (32, 32),
            bytes if bytes <= 1 << 20 => (28, 256),
            _ => (96, 256),
        };
        let private = threads == 1 || tiles >= 24 * threads;
        let bands = if private {
            tiles.div_ceil(own_band).next_multiple_of(threads)
        } else {
            tiles.div_ceil(shared_band)
        };
        Self { cpu: cpu.clone(), taps, geometry, filters, grid, bands: bands.max(1), private }
    }

    fn tiles(&self) -> usize {
        self.geometry.batch * self.grid[0] * self.grid[1]
    }

    /// Where the points of a band lie, before and after their channels are mixed.
    fn points(&self, tiles: usize) -> [Points; 2] {
        let [input, output] = [self.geometry.channels * SIZE, self.filters * SIZE];
        if !self.taps {
            return [Points::new(tiles, input, None), Points::new(tiles, output, None)];
        }
        let ((group, depth), tiles) = (block_of_taps(self.cpu.isa()), tiles.next_multiple_of(TILES_AT_ONCE));
        [Points::new(tiles, input, Some(depth)), Points::new(tiles, output, Some(group))]
    }

    pub(super) fn scratch(&self, activation: usize) -> usize {
        let points: usize = self.points(self.tiles().div_ceil(self.bands)).iter().map(|it| it.bytes).sum();
        let task = activation.max(if self.taps { TAP_SCRATCH } else { 0 });
        if self.private { self.cpu.scratch_for(points + task) } else { points + self.cpu.scratch_for(task) }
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
}

/// The order of a band's points in memory: blocks of channels, points, tiles, and the channels of a block.
#[derive(Clone, Copy)]
struct Points {
    /// The logarithm of a block's bytes for one tile, rounded up.
    shift: u32,
    tile_step: usize,
    point_step: usize,
    bytes: usize,
}

impl Points {
    /// A `block` must be a power of two. Without one, the `pixel` of channels is whole.
    fn new(tiles: usize, pixel: usize, block: Option<usize>) -> Self {
        let tile_step = block.unwrap_or(pixel);
        // The spare line keeps the points of a tile in different cache sets.
        let (point_step, shift) = ((tiles * tile_step) | LINE, tile_step.next_power_of_two().ilog2());
        Self { shift, tile_step, point_step, bytes: pixel.div_ceil(tile_step) * POINTS * point_step }
    }

    /// The position of the channel at `byte` of a pixel.
    #[inline(always)]
    fn at(self, point: usize, tile: usize, byte: usize) -> usize {
        let (block, within) = (byte >> self.shift, byte & ((1 << self.shift) - 1));
        (block * POINTS + point) * self.point_step + tile * self.tile_step + within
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
        let count = tiles.len();
        let [from, to] = self.plan.points(count);
        let (inputs, scratch) = scratch.split_at_mut(from.bytes);
        let (sums, scratch) = scratch.split_at_mut(to.bytes);

        let shared = Shared(inputs.as_mut_ptr());
        cpu.for_each(count, |index, ()| {
            // SAFETY: each point has channels of its own for this tile.
            dispatch!(cpu.isa(), simd => unsafe { self.transform_input(simd, tiles.start + index, &shared, from, index) });
        });
        match self.plan.taps {
            true => self.mix_from_taps(cpu, count, (inputs, from), (sums, to), scratch),
            false => self.mix(cpu, count, (inputs, from), (sums, to)),
        }
        cpu.for_each_with(count, scratch, |index, (), scratch| {
            dispatch!(cpu.isa(), simd => self.transform_output(simd, tiles.start + index, (sums, to), index, scratch));
        });
    }

    fn mix(&self, cpu: &Cpu, tiles: usize, (inputs, from): (&[u8], Points), (sums, to): (&mut [u8], Points)) {
        let (channels, filters) = (self.plan.geometry.channels, self.plan.filters);
        let left = Matrix {
            start: 0,
            batches: Axes::one(POINTS, (from.point_step / SIZE) as isize),
            outer: Axes::one(tiles, channels as isize),
            depth: Axes::one(channels, 1),
        };
        let target = Target::Stacked { gap: to.point_step / SIZE - tiles * filters };
        let product = Product::with_target(cpu, DType::F32, left, Right::Packed { columns: filters }, target);
        product.run(inputs, self.weights, sums, &Epilogue::default(), &mut []);
    }

    fn mix_from_taps(
        &self,
        cpu: &Cpu,
        tiles: usize,
        inputs: (&[u8], Points),
        (sums, to): (&mut [u8], Points),
        scratch: &mut [u8],
    ) {
        let (channels, group) = (self.plan.geometry.channels, to.tile_step);
        let len = channels * 9 * group;
        cpu.for_each_with(Chunks::new(sums, POINTS * to.point_step), scratch, |number, sums, scratch| {
            let (taps, sums) = (&self.weights[number * len..][..len], (Shared(sums.as_mut_ptr()), to));
            // SAFETY: the points are laid out for taps, and the chunk is this group's block.
            unsafe { Mixing { taps, channels, tiles, inputs, sums }.run(cpu.isa(), scratch) };
        });
    }

    /// The image of a tile, and the first row and column of its output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let [down, across] = self.plan.grid;
        [tile / across / down, tile / across % down * TILE, tile % across * TILE]
    }

    /// # Safety
    /// The channels of tile `index` of each point must be the caller's to write.
    #[inline(always)]
    unsafe fn transform_input<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        points: &Shared,
        order: Points,
        index: usize,
    ) {
        let Geometry { channels, axes: [_, height, width], .. } = self.plan.geometry;
        let ([image, top, left], pixel) = (self.corner(tile), channels * SIZE);
        let mut pixels = [[ZEROS[..pixel].as_ptr(); SIDE]; SIDE];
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
        let mut rows = [[zero; SIDE]; SIDE];
        for channel in (0..pixel).step_by(S::u8s::LEN) {
            let at = order.at(0, index, channel);
            for (x, starts) in pixels.iter().enumerate() {
                let mut column = [zero; SIDE];
                for y in 0..SIDE {
                    // SAFETY: each start has a pixel of channels, which is a whole number of vectors.
                    column[y] = unsafe { load(simd, starts[y].add(channel)) };
                    // What the next tile reads that this one does not.
                    if x >= 2 {
                        prefetch(starts[y].wrapping_add(channel + TILE * pixel));
                    }
                }
                for (y, value) in evaluate::<S>(column).into_iter().enumerate() {
                    rows[y][x] = value;
                }
            }
            for (y, &row) in rows.iter().enumerate() {
                for (x, value) in evaluate::<S>(row).into_iter().enumerate() {
                    // SAFETY: the caller's promise.
                    unsafe { store(value, points.0.add(at + (y * SIDE + x) * order.point_step)) };
                    prefetch(points.0.wrapping_add(at + AHEAD + (y * SIDE + x) * order.point_step));
                }
            }
        }
    }

    #[inline(always)]
    fn transform_output<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        (sums, order): (&[u8], Points),
        index: usize,
        scratch: &mut [u8],
    ) {
        let ([_, height, width], pixel) = (self.plan.geometry.axes, self.plan.filters * SIZE);
        let [image, top, left] = self.corner(tile);
        let (down, across) = ((height.output - top).min(TILE), (width.output - left).min(TILE));
        let row_start = |y: usize| ((image * height.output + top + y) * width.output + left) * pixel;
        let (sums, out, zero) =
            (sums[..=order.at(POINTS - 1, index, pixel - 1)].as_ptr(), self.out, S::f32s::splat(simd, 0.0));
        let (mut rows, mut poison) = ([[zero; SIDE]; TILE], zero);
        for channel in (0..pixel).step_by(S::u8s::LEN) {
            let at = order.at(0, index, channel);
            for x in 0..SIDE {
                let mut column = [zero; SIDE];
                for (y, value) in column.iter_mut().enumerate() {
                    // SAFETY: `sums` reaches to the end of the last point's channels.
                    *value = unsafe { load(simd, sums.add(at + (y * SIDE + x) * order.point_step)) };
                    prefetch(sums.wrapping_add(at + AHEAD + (y * SIDE + x) * order.point_step));
                }
                for (row, value) in rows.iter_mut().zip(interpolate::<S>(column)) {
                    row[x] = value;
                }
            }
            for (y, &row) in rows[..down].iter().enumerate() {
                let (mut values, start) = (interpolate::<S>(row), row_start(y) + channel);
                poison = ((values[0] + values[1]) + (values[2] + values[3])).mul_add(zero, poison);
                self.epilogue
                    .apply::<S, f32>(simd, &mut values, |x| (start + x.min(across - 1) * pixel, channel));
                for (x, &value) in values.iter().enumerate() {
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

/// Takes a row or column of points to outputs.
#[inline(always)]
fn interpolate<S: Simd>([a, b, c, d, e, f]: [S::f32s; SIDE]) -> [S::f32s; TILE] {
    const NEAR: f32 = -2.0 / 3.0;
    const FAR: f32 = 1.0 / 6.0;
    let (near_even, near_odd, far_even, far_odd) = (b + c, b - c, d + e, d - e);
    [
        far_even.mul_add(FAR, near_even.mul_add(NEAR, a)),
        far_odd.mul_add(FAR * SQRT_2, near_odd * (NEAR * FRAC_1_SQRT_2)),
        far_even.mul_add(FAR * 2.0, near_even * (NEAR * 0.5)),
        far_odd.mul_add(FAR * 2.0 * SQRT_2, near_odd.mul_add(NEAR * 0.5 * FRAC_1_SQRT_2, f)),
    ]
}
