//! The reverse of a sliding window: each place adds its taps onto the image.
//!
//! Here a [`Geometry`] describes the output as its input, and what is read has one entry for each of its places.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::DType;

use super::{Axis, Geometry};
use crate::{
    Chunks, Cpu,
    gemm::{Axes, Epilogue, LINE, Matrix, Product, Right, Target},
    simd::dispatch,
};

/// A planned transposed convolution: one product gives every tap of every place, and [`fold`] sums them.
pub struct TransposedConvolution {
    cpu: Cpu,
    dtype: DType,
    geometry: Geometry,
    groups: usize,
    /// A filter for each channel needs none: its taps are weighed as they are summed.
    product: Option<Product>,
}

impl TransposedConvolution {
    /// Plans for an input of `depth` channels in `groups` groups. Unless `packed` or
    /// [depthwise](Self::is_depthwise), the weights are a dense `[depth, kernel..., filters / groups]`.
    ///
    /// # Panics
    /// Unless the type is `f32` or `f64`.
    pub fn new(
        cpu: &Cpu,
        dtype: DType,
        geometry: Geometry,
        depth: usize,
        groups: usize,
        packed: bool,
    ) -> Self {
        let (own, columns) = (depth / groups, geometry.taps() * (geometry.channels / groups));
        let product = (!Self::is_depthwise(depth, geometry.channels, groups)).then(|| {
            let (batches, outer) =
                (Axes::one(groups, own as isize), Axes::one(geometry.places(), depth as isize));
            let x = Matrix { start: 0, batches, outer, depth: Axes::one(own, 1) };
            let weights = if packed {
                Right::Packed { columns }
            } else {
                Right::Strided(Self::matrix(groups, own, columns))
            };
            Product::with_target(cpu, dtype, x, weights, Target::SideBySide)
        });
        Self { cpu: cpu.clone(), dtype, geometry, groups, product }
    }

    /// Whether each channel has one filter of its own. The weights are then a dense `[kernel..., channels]`.
    pub fn is_depthwise(depth: usize, filters: usize, groups: usize) -> bool {
        groups > 1 && [depth, filters] == [groups; 2]
    }

    /// Dense weights as [`gemm::pack`](crate::gemm::pack) takes them: `columns` for each of the `depth` channels
    /// of a group.
    pub fn matrix(groups: usize, depth: usize, columns: usize) -> Matrix {
        let batches = Axes::one(groups, (depth * columns) as isize);
        Matrix { start: 0, batches, outer: Axes::one(columns, 1), depth: Axes::one(depth, columns as isize) }
    }

    /// The scratch bytes that [`run`](Self::run) needs. It saturates.
    pub fn scratch(&self) -> usize {
        self.product.as_ref().map_or(0, |product| self.column_bytes().saturating_add(product.scratch(0)))
    }

    fn column_bytes(&self) -> usize {
        let sizes = [self.geometry.places(), self.geometry.taps(), self.geometry.channels];
        let bytes = sizes.into_iter().fold(self.dtype.size(), usize::saturating_mul);
        bytes.checked_next_multiple_of(LINE).unwrap_or(usize::MAX)
    }

    /// Spreads the channels-last `x` into the channels-last `out`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes.
    pub fn run(&self, x: &[u8], weights: &[u8], bias: Option<&[u8]>, out: &mut [u8], scratch: &mut [u8]) {
        let Self { cpu, dtype, geometry, groups, product } = self;
        let mut fold = Fold { geometry, groups: *groups, source: x, weights: Some(weights), bias };
        if let Some(product) = product {
            let (columns, scratch) = scratch.split_at_mut(self.column_bytes());
            product.run(x, weights, columns, &Epilogue::default(), scratch);
            (fold.source, fold.weights) = (columns, None);
        }
        fold.run(cpu, *dtype, out);
    }
}

/// Sums `columns`, a dense `[batch, places..., taps..., channels]`, into the channels-last image `out`.
///
/// # Panics
/// Unless the type is `f32`, `f64` or `i64` and the buffers fit the geometry.
pub fn fold(cpu: &Cpu, dtype: DType, geometry: &Geometry, columns: &[u8], out: &mut [u8]) {
    Fold { geometry, groups: 1, source: columns, weights: None, bias: None }.run(cpu, dtype, out);
}

struct Fold<'a> {
    geometry: &'a Geometry,
    groups: usize,
    /// For each place: `[groups, taps..., channels / groups]`, or with `weights` just the channels.
    source: &'a [u8],
    weights: Option<&'a [u8]>,
    bias: Option<&'a [u8]>,
}

/// Part of a row of the image, and one row of taps of one row of places that falls on it.
struct Strip {
    pixels: Range<usize>,
    first_place: usize,
    first_tap: usize,
}

impl Fold<'_> {
    fn run(&self, cpu: &Cpu, dtype: DType, out: &mut [u8]) {
        const TASK_BYTES: usize = 16 << 10;
        let Geometry { channels, axes: [depth, height, width], .. } = *self.geometry;
        let add = |strip: &Strip, out: &mut [u8]| match dtype {
            DType::F32 => dispatch!(cpu.isa(), _ => self.add::<f32>(strip, out)),
            DType::F64 => self.add::<f64>(strip, out),
            DType::I64 => self.add::<i64>(strip, out),
            _ => panic!("cannot fold {dtype}"),
        };
        let pixel = channels * dtype.size();
        let per_task = TASK_BYTES.div_ceil(pixel.max(1));
        cpu.for_each(Chunks::new(out, per_task * pixel), |task, mut out| {
            match self.bias {
                Some(bias) => out.chunks_exact_mut(pixel).for_each(|out| out.copy_from_slice(bias)),
                None => out.fill(0),
            }
            let (mut row, mut x) = (task * per_task / width.input, task * per_task % width.input);
            while !out.is_empty() {
                let pixels = x..width.input.min(x + out.len() / pixel);
                let out = out.split_off_mut(..pixels.len() * pixel).expect("the pixels are counted");
                let (plane, y) = (row / height.input, row % height.input);
                for (z_place, z_tap) in depth.reaching(plane % depth.input) {
                    for (y_place, y_tap) in height.reaching(y) {
                        let places = (plane / depth.input * depth.output + z_place) * height.output + y_place;
                        let first_tap = (z_tap * height.kernel + y_tap) * width.kernel;
                        add(
                            &Strip { pixels: pixels.clone(), first_place: places * width.output, first_tap },
                            out,
                        );
                    }
                }
                (row, x) = (row + 1, 0);
            }
        });
    }

    #[inline(always)]
    fn add<T: Term>(&self, Strip { pixels, first_place, first_tap }: &Strip, out: &mut [u8]) {
        let Geometry { channels, axes: [.., width], .. } = *self.geometry;
        let (source, out) = (cast_slice::<_, T>(self.source), cast_slice_mut::<_, T>(out));
        let (all_taps, own) = (self.geometry.taps(), channels / self.groups);
        let [start, end] = [pixels.start, pixels.end].map(|edge| edge + width.padding[0]);
        for place in width.places_over(pixels.clone()) {
            let taps = width.taps_before(place, start)..width.taps_before(place, end);
            // Neighbouring taps that lie side by side in both buffers are added as one.
            let adjacent = self.groups == 1 && width.dilation == 1;
            let (count, together) = if adjacent { (taps.len().min(1), taps.len()) } else { (taps.len(), 1) };
            for tap in taps.start..taps.start + count {
                let out =
                    &mut out[(width.index(place, tap) - pixels.start) * channels..][..together * channels];
                let (place, tap) = (first_place + place, first_tap + tap);
                if let Some(weights) = self.weights {
                    let (x, weights) = (&source[place * channels..], &cast_slice(weights)[tap * channels..]);
                    for ((sum, &x), &weight) in out.iter_mut().zip(x).zip(weights) {
                        *sum = sum.plus(x.times(weight));
                    }
                    continue;
                }
                for group in 0..self.groups {
                    let terms = &source[((place * self.groups + group) * all_taps + tap) * own..];
                    for (sum, &term) in out[group * own..][..together * own].iter_mut().zip(terms) {
                        *sum = sum.plus(term);
                    }
                }
            }
        }
    }
}

impl Axis {
    /// The places whose windows overlap `pixels`, which is not empty.
    #[inline]
    fn places_over(&self, pixels: Range<usize>) -> Range<usize> {
        let first = (pixels.start + self.padding[0]).saturating_sub((self.kernel - 1) * self.dilation);
        first.div_ceil(self.stride)..self.output.min((pixels.end + self.padding[0]).div_ceil(self.stride))
    }

    /// Each place with a tap on `pixel`, and that tap.
    fn reaching(self, pixel: usize) -> impl Iterator<Item = (usize, usize)> {
        self.places_over(pixel..pixel + 1).filter_map(move |place| {
            let distance = pixel + self.padding[0] - place * self.stride;
            distance.is_multiple_of(self.dilation).then_some((place, distance / self.dilation))
        })
    }
}

trait Term: Pod {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! terms {
    ($($type:ty: $plus:expr, $times:expr;)*) => {$(
        impl Term for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

terms! {
    f32: std::ops::Add::add, std::ops::Mul::mul;
    f64: std::ops::Add::add, std::ops::Mul::mul;
    i64: i64::wrapping_add, i64::wrapping_mul;
}
