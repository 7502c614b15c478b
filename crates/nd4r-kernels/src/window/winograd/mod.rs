//! Winograd's minimal filtering: F(4×4, 3×3), and for first layers also F(3×3, 4×4).
//!
//! The input is cut into overlapping tiles of 6×6. Each is transformed to as many *points*, the channels are mixed
//! by one product for each point, and the points are transformed back to a tile of the output. The transforms
//! evaluate at 0, ±√½, ±√2 and ∞, which rounds less than the customary ±1 and ±2.
//! In a volume, the planes under the window count as further channels.
//!
//! A task takes a band of tiles through all three stages for a group of filters, so points never pass between
//! cores. Threads that share a band each transform its input, which costs less than fetching it from another.

mod stem;
mod taps;
mod transform;
mod weights;

use std::{ops::Range, sync::atomic::AtomicBool};

use nd4r_types::DType;

use self::taps::{Mixing, TILES_AT_ONCE};
use super::{Axis, Geometry, Packing};
use crate::{
    Cpu,
    gemm::{Axes, Epilogue, LINE, Matrix, Product, Right, Rows, Target},
    simd::dispatch,
    team::Turn,
};

/// The side of a tile of the input.
const SIDE: usize = 6;
const POINTS: usize = SIDE * SIDE;
const SIZE: usize = size_of::<f32>();
const LANES: usize = LINE / SIZE;
const MOST_CHANNELS: usize = 2048;

pub(super) struct Winograd {
    cpu: Cpu,
    packing: Packing,
    /// A first layer's has enough padding for whole tiles and vectors.
    geometry: Geometry,
    filters: usize,
    /// The side of a tile of the output.
    tile: usize,
    /// The tiles down and across an image.
    grid: [usize; 2],
    tiles: usize,
    /// The channels of a point of the input.
    depth: usize,
    /// The tiles are cut into this many bands, whose points stay in the cache.
    bands: usize,
    /// The most filters in a task.
    group: usize,
}

impl Geometry {
    /// For a window that Winograd's form serves: its tiles, and the channels that each of their points sums.
    pub fn winograd_sizes(&self) -> [usize; 2] {
        let [depth, height, width] = self.axes;
        let grid = [height, width].map(|axis| axis.output.div_ceil(self.tile()));
        [self.batch * depth.output * grid[0] * grid[1], self.channels * depth.kernel * width.stride.pow(2)]
    }

    /// The side of a tile of the output.
    fn tile(&self) -> usize {
        SIDE + 1 - self.axes[2].kernel.div_ceil(self.axes[2].stride)
    }
}

impl Winograd {
    pub(super) fn serves(packing: Packing, geometry: &Geometry, filters: usize) -> bool {
        let [depth, height, width] = geometry.axes;
        let fits = |count: usize| count.is_multiple_of(LANES) && (LANES..=MOST_CHANNELS).contains(&count);
        let window = |axis: Axis| (axis.kernel, axis.stride, axis.dilation);
        let suits = match packing {
            Packing::WinogradStem => {
                matches!(window(width), (6..=8, 2, 1)) && (2..=8).contains(&geometry.channels)
            }
            _ => window(width) == (3, 1, 1) && fits(geometry.channels),
        };
        let flat = depth.kernel == 1 || packing == Packing::Winograd4;
        flat && window(height) == window(width) && suits && fits(filters)
    }

    pub(super) fn new(cpu: &Cpu, packing: Packing, mut geometry: Geometry, filters: usize) -> Self {
        let (tile, stride, [tiles, depth]) =
            (geometry.tile(), geometry.axes[2].stride, geometry.winograd_sizes());
        let grid = [1, 2].map(|axis| geometry.axes[axis].output.div_ceil(tile));
        if packing == Packing::WinogradStem {
            for (axis, tiles) in geometry.axes[1..].iter_mut().zip(grid) {
                let reach = (tiles * tile + SIDE - tile) * stride + 1;
                axis.padding[1] = reach.saturating_sub(axis.padding[0] + axis.input).max(1);
            }
        }
        let threads = cpu.threads();
        // Each band reads all of the weights, so large ones call for long bands.
        let longest = match packing {
            Packing::Winograd4Taps => 16,
            _ if POINTS * depth * filters * SIZE <= 1 << 20 => 28,
            _ => 96,
        };
        // Threads share the filters before they share a short band. None has so few tiles that its sums would differ.
        let (bands, panels) = (tiles.div_ceil(longest).max(1), filters / LANES);
        let bands = match tiles >= 24 * threads {
            true => bands.next_multiple_of(threads),
            false => bands.max(threads.div_ceil(panels).min(tiles / 8)),
        };
        let group = (bands * panels / (2 * threads)).clamp(1, 8) * LANES;
        Self {
            cpu: cpu.clone(),
            packing,
            geometry,
            filters,
            tile,
            grid,
            tiles,
            depth,
            bands,
            group: group.min(filters),
        }
    }

    /// The tiles that a band of `tiles` has room for, and where their points lie before and after they are mixed.
    fn points(&self, tiles: usize, filters: usize) -> (usize, [Points; 2]) {
        let depth = self.depth * SIZE;
        let (tiles, depth, block) = match self.packing {
            Packing::Winograd4Taps => {
                (tiles.next_multiple_of(TILES_AT_ONCE), depth, Some(taps::DEPTH * SIZE))
            }
            Packing::WinogradStem => {
                let read = (depth / 2).next_multiple_of(self.cpu.isa().vector_bytes());
                (tiles, (depth / 2 + read).next_multiple_of(LINE), None)
            }
            _ => (tiles, depth, None),
        };
        (tiles, [Points::new(tiles, depth, block), Points::new(tiles, filters * SIZE, None)])
    }

    fn padded_bytes(&self) -> usize {
        if self.packing == Packing::WinogradStem { self.geometry.padded_bytes(SIZE) } else { 0 }
    }

    pub(super) fn scratch(&self, activation: usize) -> usize {
        let (_, [from, to]) = self.points(self.tiles.div_ceil(self.bands), self.group);
        let task = activation.max(if self.packing == Packing::Winograd4Taps { taps::SCRATCH } else { 0 });
        self.padded_bytes().saturating_add(self.cpu.scratch_for(from.bytes + to.bytes + task))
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
        let mut input = self.geometry;
        let Geometry { batch, channels, axes: [planes, height, width] } = input;
        let bytes = |sizes: [usize; 5]| sizes.into_iter().fold(SIZE, usize::saturating_mul);
        assert!(x.len() >= bytes([batch, planes.input, height.input, width.input, channels]));
        assert!(out.len() >= bytes([batch, planes.output, height.output, width.output, self.filters]));
        let (x, scratch) = if self.padded_bytes() == 0 {
            (x, scratch)
        } else {
            input.axes = input.axes.map(|axis| Axis { input: axis.padded(), padding: [0; 2], ..axis });
            self.geometry.padded(&self.cpu, SIZE, x, scratch)
        };
        let out = Rows::of(out, self.filters * SIZE);
        let job = Job { plan: self, input, x, weights, out, epilogue, finite: AtomicBool::new(true) };
        let start = |band: usize| (band as u128 * self.tiles as u128 / self.bands as u128) as usize;
        let groups = self.filters.div_ceil(self.group);
        self.cpu.take_turns(self.bands * groups, scratch, |Turn { number, previous, .. }, scratch| {
            let (band, first) = (number / groups, number % groups * self.group);
            let transformed = previous.is_some_and(|previous| previous / groups == band);
            let filters = first..self.filters.min(first + self.group);
            // SAFETY: no other task has these tiles and filters.
            unsafe { job.task(start(band)..start(band + 1), filters, transformed, scratch) };
        });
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

/// One run, over an input and an output that are known to fit the geometry.
struct Job<'a> {
    plan: &'a Winograd,
    /// The geometry of `x`, which may be a padded copy.
    input: Geometry,
    x: &'a [u8],
    weights: &'a [u8],
    /// A row for each place.
    out: Rows,
    epilogue: &'a Epilogue<'a>,
    finite: AtomicBool,
}

// SAFETY: the output comes from an exclusive borrow, and tasks write disjoint parts of it.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    /// If the tiles are `transformed`, their points are in the scratch space already.
    ///
    /// # Safety
    /// These filters of these tiles of the output must be the caller's to write.
    unsafe fn task(&self, tiles: Range<usize>, filters: Range<usize>, transformed: bool, scratch: &mut [u8]) {
        let (plan, cpu) = (self.plan, self.plan.cpu.one_thread());
        let (room, [from, to]) = plan.points(tiles.len(), filters.len());
        let (inputs, scratch) = scratch.split_at_mut(from.bytes);
        let (sums, scratch) = scratch.split_at_mut(to.bytes);
        if !transformed {
            dispatch!(cpu.isa(), simd => for index in 0..room {
                self.transform_input(simd, tiles.clone().nth(index), (inputs, from), index);
            });
        }
        let (depth, bytes) = (plan.depth, filters.start * SIZE..filters.end * SIZE);
        if plan.packing == Packing::Winograd4Taps {
            let taps = &self.weights[bytes.start * depth * 9..bytes.end * depth * 9];
            let sums = (sums.as_mut_ptr(), to);
            // SAFETY: the points are laid out for taps.
            unsafe {
                Mixing { taps, channels: depth, tiles: room, inputs: (inputs, from), sums }
                    .run(cpu.isa(), scratch)
            };
        } else {
            let left = Matrix {
                start: 0,
                batches: Axes::one(POINTS, (from.point_step / SIZE) as isize),
                outer: Axes::one(room, (from.tile_step / SIZE) as isize),
                depth: Axes::one(depth, 1),
            };
            let target = Target::Stacked { gap: to.point_step / SIZE - room * filters.len() };
            let product = Product::with_target(
                &cpu,
                DType::F32,
                left,
                Right::Packed { columns: filters.len() },
                target,
            );
            let weights = &self.weights[bytes.start * depth..];
            product.among(plan.filters).run(inputs, weights, sums, &Epilogue::default(), &mut []);
        }
        macro_rules! outputs {
            ($tile:literal, $rows:literal) => {
                dispatch!(cpu.isa(), simd => for (index, tile) in tiles.enumerate() {
                    // SAFETY: the caller's promise. The filters are whole panels.
                    unsafe { self.transform_output::<_, $tile, $rows>(simd, (tile, bytes.clone()), (sums, to), index, scratch) };
                })
            };
        }
        if plan.tile == 3 { outputs!(3, 3) } else { outputs!(4, 2) }
    }
}
