//! Windows that keep the channels apart: depthwise convolution and pooling.
//!
//! Lanes run along the channels, and taps that fall on the padding are left out.

use std::{marker::PhantomData, ops::Range};

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use super::Geometry;
use crate::{
    Chunks, Cpu,
    gemm::{Epilogue, Real, load_part, store_part},
    simd::dispatch,
};

/// What [`pool`] takes of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Pooling {
    /// The largest element, or NaN if there is one.
    Max,
    /// The mean.
    Average {
        /// Whether the padding counts as zeros, or does not count.
        count_padding: bool,
    },
}

impl Pooling {
    /// Whether [`pool`] takes this type.
    pub fn serves(self, dtype: DType) -> bool {
        matches!((self, dtype), (_, DType::F32 | DType::F64) | (Self::Max, DType::U8 | DType::I8))
    }
}

/// Pools the channels-last `x` into the channels-last `out`.
///
/// # Panics
/// If `kind` does not [serve](Pooling::serves) the type, or a buffer does not fit the geometry.
pub fn pool(cpu: &Cpu, dtype: DType, geometry: &Geometry, kind: Pooling, x: &[u8], out: &mut [u8]) {
    let slide = Slide { cpu, geometry, pixel: geometry.channels * dtype.size(), x };
    let average = kind == Pooling::Average { count_padding: true };
    match (kind, dtype) {
        (Pooling::Max, DType::F32) => slide.run(&Max(f32::NEG_INFINITY), out, &mut []),
        (Pooling::Max, DType::F64) => slide.run(&Max(f64::NEG_INFINITY), out, &mut []),
        (Pooling::Max, DType::U8) => slide.run(&Max(u8::MIN), out, &mut []),
        (Pooling::Max, DType::I8) => slide.run(&Max(i8::MIN), out, &mut []),
        (_, DType::F32) => slide.run(&Mean::<f32>(average.then_some(geometry), PhantomData), out, &mut []),
        (_, DType::F64) => slide.run(&Mean::<f64>(average.then_some(geometry), PhantomData), out, &mut []),
        _ => panic!("cannot pool {dtype}"),
    }
}

/// Convolves each channel of `x` with its own filter. The weights have the channels innermost.
pub(super) fn depthwise(
    cpu: &Cpu,
    dtype: DType,
    geometry: &Geometry,
    [x, weights]: [&[u8]; 2],
    out: &mut [u8],
    epilogue: &Epilogue<'_>,
    scratch: &mut [u8],
) {
    let slide = Slide { cpu, geometry, pixel: geometry.channels * dtype.size(), x };
    match dtype {
        DType::F32 => slide.run(&Weigh::<f32>(weights, epilogue, PhantomData), out, scratch),
        DType::F64 => slide.run(&Weigh::<f64>(weights, epilogue, PhantomData), out, scratch),
        _ => panic!("cannot convolve {dtype}"),
    }
}

/// How the taps of a window combine, for `N` vectors of channels. Positions are in bytes.
trait Fold: Sync {
    type Vector<S: Simd>: SimdBase<S>;

    fn start<S: Simd>(&self, simd: S) -> Self::Vector<S>;

    /// Takes in one tap, whose weights would lie at `weight`.
    fn tap<S: Simd, const N: usize>(
        &self,
        so_far: &mut [Self::Vector<S>; N],
        x: [Self::Vector<S>; N],
        weight: usize,
    );

    fn finish<S: Simd>(&self, _: S, _: &mut [Self::Vector<S>], _: &Place, _channel: usize) {}

    fn activate(&self, _rows: &mut [u8], _scratch: &mut [u8]) {}
}

/// Holds the lowest value.
struct Max<T>(T);

macro_rules! maxima {
    ($($type:ty: $vector:ident),*) => {$(
        impl Fold for Max<$type> {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn start<S: Simd>(&self, simd: S) -> S::$vector {
                S::$vector::splat(simd, self.0)
            }

            #[inline(always)]
            fn tap<S: Simd, const N: usize>(&self, so_far: &mut [S::$vector; N], x: [S::$vector; N], _: usize) {
                for (most, x) in so_far.iter_mut().zip(x) {
                    *most = (x.simd_gt(*most) | x.simd_ne(x)).select(x, *most);
                }
            }
        }
    )*};
}

maxima!(f32: f32s, f64: f64s, u8: u8s, i8: i8s);

/// Holds the geometry if the padding counts.
struct Mean<'a, T>(Option<&'a Geometry>, PhantomData<T>);

impl<T: Real> Fold for Mean<'_, T> {
    type Vector<S: Simd> = T::Native<S>;

    #[inline(always)]
    fn start<S: Simd>(&self, simd: S) -> T::Native<S> {
        T::Native::<S>::splat(simd, T::default())
    }

    #[inline(always)]
    fn tap<S: Simd, const N: usize>(&self, so_far: &mut [T::Native<S>; N], x: [T::Native<S>; N], _: usize) {
        for (sum, x) in so_far.iter_mut().zip(x) {
            *sum += x;
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, _: S, sums: &mut [T::Native<S>], place: &Place, _: usize) {
        let count = |axis: usize| match self.0.map(|geometry| &geometry.axes[axis]) {
            Some(along) => along.taps_before(place.index[axis], along.padded()),
            None => place.taps[axis].len(),
        };
        let count = T::nearest((count(0) * count(1) * count(2)) as f64);
        for sum in sums {
            *sum /= count;
        }
    }
}

struct Weigh<'a, T>(&'a [u8], &'a Epilogue<'a>, PhantomData<T>);

impl<T: Real> Fold for Weigh<'_, T> {
    type Vector<S: Simd> = T::Native<S>;

    #[inline(always)]
    fn start<S: Simd>(&self, simd: S) -> T::Native<S> {
        T::Native::<S>::splat(simd, T::default())
    }

    #[inline(always)]
    fn tap<S: Simd, const N: usize>(
        &self,
        so_far: &mut [T::Native<S>; N],
        x: [T::Native<S>; N],
        weight: usize,
    ) {
        let weights: [T::Native<S>; N] = load_several(x[0].token(), self.0, weight);
        for index in 0..N {
            so_far[index] = x[index].mul_add(weights[index], so_far[index]);
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, sums: &mut [T::Native<S>], place: &Place, channel: usize) {
        let column = |index: usize| channel + index * S::u8s::LEN;
        self.1.apply::<S, T>(simd, sums, |index| (place.out + column(index), column(index)));
    }

    fn activate(&self, rows: &mut [u8], scratch: &mut [u8]) {
        if let Some(activation) = self.1.activation {
            activation(rows, scratch);
        }
    }
}

/// Only a single vector may reach past the last channel.
#[inline(always)]
fn load_several<S: Simd, V: SimdBase<S>, const N: usize>(simd: S, bytes: &[u8], at: usize) -> [V; N] {
    let bytes = if N == 1 { &bytes[at..] } else { &bytes[at..at + N * S::u8s::LEN] };
    let mut vectors = [load_part(simd, bytes); N];
    for (index, vector) in vectors.iter_mut().enumerate().skip(1) {
        *vector = load_part(simd, &bytes[index * S::u8s::LEN..]);
    }
    vectors
}

/// One place of the window.
struct Place {
    image: usize,
    index: [usize; 3],
    /// The taps that fall on the input.
    taps: [Range<usize>; 3],
    /// The byte of the output at which it starts.
    out: usize,
}

struct Slide<'a> {
    cpu: &'a Cpu,
    geometry: &'a Geometry,
    /// The bytes of all channels at one position.
    pixel: usize,
    x: &'a [u8],
}

impl Slide<'_> {
    fn run(&self, fold: &impl Fold, out: &mut [u8], scratch: &mut [u8]) {
        const TASK_BYTES: usize = 16 << 10;
        let per_task =
            (out.len() / (4 * self.cpu.threads())).clamp(1, TASK_BYTES).div_ceil(self.pixel.max(1));
        self.cpu.for_each_with(Chunks::new(out, per_task * self.pixel), scratch, |task, out, scratch| {
            dispatch!(self.cpu.isa(), simd => self.places(simd, fold, task * per_task, out));
            fold.activate(out, scratch);
        });
    }

    #[inline(always)]
    fn places<S: Simd>(&self, simd: S, fold: &impl Fold, first: usize, out: &mut [u8]) {
        let ([depth, height, width], vector) = (&self.geometry.axes, S::u8s::LEN);
        let mut place = Place { image: 0, index: [0, 0, width.output], taps: [0..0, 0..0, 0..0], out: 0 };
        for (number, out) in (first..).zip(out.chunks_exact_mut(self.pixel)) {
            place.index[2] += 1;
            if place.index[2] >= width.output {
                let (row, x) = (number / width.output, number % width.output);
                let (plane, y) = (row / height.output, row % height.output);
                (place.image, place.index) = (plane / depth.output, [plane % depth.output, y, x]);
                (place.taps[0], place.taps[1]) = (depth.taps_inside(place.index[0]), height.taps_inside(y));
            }
            (place.taps[2], place.out) = (width.taps_inside(place.index[2]), number * self.pixel);
            let mut channel = 0;
            while channel < self.pixel {
                channel += match (self.pixel - channel) / vector {
                    8.. => self.channels::<S, _, 8>(simd, fold, &place, channel, out),
                    4.. => self.channels::<S, _, 4>(simd, fold, &place, channel, out),
                    2.. => self.channels::<S, _, 2>(simd, fold, &place, channel, out),
                    _ => self.channels::<S, _, 1>(simd, fold, &place, channel, out),
                };
            }
        }
    }

    /// Writes `N` vectors from byte `channel` of a pixel on, and gives their size.
    #[inline(always)]
    fn channels<S: Simd, F: Fold, const N: usize>(
        &self,
        simd: S,
        fold: &F,
        place: &Place,
        channel: usize,
        out: &mut [u8],
    ) -> usize {
        let ([depth, height, width], pixel) = (&self.geometry.axes, self.pixel);
        let mut so_far = [fold.start(simd); N];
        for z in place.taps[0].clone() {
            let plane = place.image * depth.input + depth.index(place.index[0], z);
            for y in place.taps[1].clone() {
                let row = (plane * height.input + height.index(place.index[1], y)) * width.input;
                for x in place.taps[2].clone() {
                    let at = (row + width.index(place.index[2], x)) * pixel + channel;
                    let weight = ((z * height.kernel + y) * width.kernel + x) * pixel + channel;
                    fold.tap(&mut so_far, load_several(simd, self.x, at), weight);
                }
            }
        }
        fold.finish(simd, &mut so_far, place, channel);
        let out = if N == 1 { &mut out[channel..] } else { &mut out[channel..channel + N * S::u8s::LEN] };
        for (index, vector) in so_far.into_iter().enumerate() {
            store_part(vector, &mut out[index * S::u8s::LEN..]);
        }
        N * S::u8s::LEN
    }
}
