//! Windows that keep the channels apart: depthwise convolution and pooling.
//!
//! Lanes run along the channels, and taps that fall on the padding are left out.

use std::marker::PhantomData;

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use super::Geometry;
use crate::{
    Chunks, Cpu,
    gemm::{Epilogue, Real, load, load_part, store_part},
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
    /// The sum.
    Sum,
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
    let slide = Slide::new(cpu, dtype, geometry, x);
    match (kind, dtype) {
        (Pooling::Max, DType::F32) => slide.run(&Max(f32::NEG_INFINITY), out, &mut []),
        (Pooling::Max, DType::F64) => slide.run(&Max(f64::NEG_INFINITY), out, &mut []),
        (Pooling::Max, DType::U8) => slide.run(&Max(u8::MIN), out, &mut []),
        (Pooling::Max, DType::I8) => slide.run(&Max(i8::MIN), out, &mut []),
        (_, DType::F32) => slide.run(&Sum::<f32>(kind, PhantomData), out, &mut []),
        (_, DType::F64) => slide.run(&Sum::<f64>(kind, PhantomData), out, &mut []),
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
    let slide = Slide::new(cpu, dtype, geometry, x);
    match dtype {
        DType::F32 => slide.run(&Weigh::<f32>(weights, epilogue, PhantomData), out, scratch),
        DType::F64 => slide.run(&Weigh::<f64>(weights, epilogue, PhantomData), out, scratch),
        _ => panic!("cannot convolve {dtype}"),
    }
}

/// How the taps of a window combine.
trait Fold: Sync {
    type Vector<S: Simd>: SimdBase<S>;

    /// Whether it is common enough to be worth the build time of more block shapes.
    const COMMON: bool = false;

    fn start<S: Simd>(&self, simd: S) -> Self::Vector<S>;

    /// The weights, with the channels innermost, if it has any.
    fn weights(&self) -> Option<&[u8]> {
        None
    }

    fn tap<S: Simd>(so_far: Self::Vector<S>, x: Self::Vector<S>, weight: Self::Vector<S>) -> Self::Vector<S>;

    /// `place` gives the byte of the output, and the byte of a pixel, at which each vector lies.
    fn finish<S: Simd, const P: usize, const V: usize>(
        &self,
        _: S,
        _: &mut [[Self::Vector<S>; V]; P],
        _: &Run,
        _place: impl Fn(usize, usize) -> (usize, usize),
    ) {
    }

    fn activate(&self, _pixels: &mut [u8], _scratch: &mut [u8]) {}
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
            fn tap<S: Simd>(most: S::$vector, x: S::$vector, _: S::$vector) -> S::$vector {
                (x.simd_gt(most) | x.simd_ne(x)).select(x, most)
            }
        }
    )*};
}

maxima!(f32: f32s, f64: f64s, u8: u8s, i8: i8s);

/// Holds what the sum is divided by.
struct Sum<T>(Pooling, PhantomData<T>);

impl<T: Real> Fold for Sum<T> {
    type Vector<S: Simd> = T::Native<S>;

    #[inline(always)]
    fn start<S: Simd>(&self, simd: S) -> T::Native<S> {
        T::Native::<S>::splat(simd, T::default())
    }

    #[inline(always)]
    fn tap<S: Simd>(sum: T::Native<S>, x: T::Native<S>, _: T::Native<S>) -> T::Native<S> {
        sum + x
    }

    #[inline(always)]
    fn finish<S: Simd, const P: usize, const V: usize>(
        &self,
        _: S,
        sums: &mut [[T::Native<S>; V]; P],
        run: &Run,
        _: impl Fn(usize, usize) -> (usize, usize),
    ) {
        let Pooling::Average { count_padding } = self.0 else { return };
        let count = if count_padding { run.padded_taps } else { run.taps.iter().product() };
        for sum in sums.as_flattened_mut() {
            *sum /= T::nearest(count as f64);
        }
    }
}

struct Weigh<'a, T>(&'a [u8], &'a Epilogue<'a>, PhantomData<T>);

impl<T: Real> Fold for Weigh<'_, T> {
    type Vector<S: Simd> = T::Native<S>;

    const COMMON: bool = size_of::<T>() == 4;

    #[inline(always)]
    fn start<S: Simd>(&self, simd: S) -> T::Native<S> {
        T::Native::<S>::splat(simd, T::default())
    }

    #[inline(always)]
    fn weights(&self) -> Option<&[u8]> {
        Some(self.0)
    }

    #[inline(always)]
    fn tap<S: Simd>(sum: T::Native<S>, x: T::Native<S>, weight: T::Native<S>) -> T::Native<S> {
        x.mul_add(weight, sum)
    }

    #[inline(always)]
    fn finish<S: Simd, const P: usize, const V: usize>(
        &self,
        simd: S,
        sums: &mut [[T::Native<S>; V]; P],
        _: &Run,
        place: impl Fn(usize, usize) -> (usize, usize),
    ) {
        self.1.apply::<S, T, false, P, V>(simd, sums, place);
    }

    fn activate(&self, pixels: &mut [u8], scratch: &mut [u8]) {
        if let Some(activation) = self.1.activation {
            activation(pixels, scratch);
        }
    }
}

/// Neighbouring places in a row, whose windows have the same taps on the input. Positions are in bytes.
struct Run {
    places: usize,
    /// How many taps fall on the input along each axis.
    taps: [usize; 3],
    /// How many fall on the input or its padding, in all.
    padded_taps: usize,
    /// Where the first of them lies in the input and in the weights, for the first place.
    first: [usize; 2],
    /// Where the first place lies in the output.
    out: usize,
}

struct Slide<'a> {
    cpu: &'a Cpu,
    geometry: &'a Geometry,
    x: &'a [u8],
    /// The bytes of all channels at one position.
    pixel: usize,
    /// From one tap to the next along each axis, in the input and in the weights.
    steps: [[usize; 2]; 3],
    /// From one place in a row to the next, in the input.
    stride: usize,
}

impl<'a> Slide<'a> {
    fn new(cpu: &'a Cpu, dtype: DType, geometry: &'a Geometry, x: &'a [u8]) -> Self {
        let pixel = geometry.channels * dtype.size();
        let (mut steps, mut sizes) = ([[0; 2]; 3], [pixel; 2]);
        for (step, axis) in steps.iter_mut().zip(&geometry.axes).rev() {
            *step = [sizes[0].saturating_mul(axis.dilation), sizes[1]];
            sizes = [sizes[0].saturating_mul(axis.input), sizes[1].saturating_mul(axis.kernel)];
        }
        Self { cpu, geometry, x, pixel, steps, stride: pixel.saturating_mul(geometry.axes[2].stride) }
    }

    fn run<F: Fold>(&self, fold: &F, out: &mut [u8], scratch: &mut [u8]) {
        const TASK_BYTES: usize = 16 << 10;
        let (pixel, width) = (self.pixel.max(1), self.geometry.axes[2].output.max(1));
        let places = (out.len() / (4 * self.cpu.threads())).clamp(1, TASK_BYTES).div_ceil(pixel);
        let per_task = if width > 8 * places { places } else { places.next_multiple_of(width) };
        self.cpu.for_each_with(Chunks::new(out, per_task * self.pixel), scratch, |task, out, scratch| {
            self.for_each_run(task * per_task, out, fold.weights(), &mut |run, out| {
                // SAFETY: `for_each_run` has checked the run.
                dispatch!(self.cpu.isa(), simd => unsafe { self.fold_run(simd, fold, run, out) });
            });
            fold.activate(out, scratch);
        });
    }

    /// Divides `out`, which starts at the place `first`, into runs whose taps lie within the input and `weights`.
    fn for_each_run(
        &self,
        mut first: usize,
        mut out: &mut [u8],
        weights: Option<&[u8]>,
        then: &mut dyn FnMut(&Run, &mut [u8]),
    ) {
        let (axes @ [depth, height, width], pixel) = (&self.geometry.axes, self.pixel);
        let (whole, mut left) = (width.whole_windows(), out.len() / pixel);
        while left > 0 {
            let (row, mut x) = (first / width.output, first % width.output);
            let (plane, y) = (row / height.output, row % height.output);
            let (image, z, end) = (plane / depth.output, plane % depth.output, width.output.min(x + left));
            while x < end {
                let places = if whole.contains(&x) { whole.end.min(end) - x } else { 1 };
                let mut run =
                    Run { places, taps: [0; 3], padded_taps: 1, first: [image, 0], out: first * pixel };
                for ((axis, place), count) in axes.iter().zip([z, y, x]).zip(&mut run.taps) {
                    let taps = axis.taps_inside(place);
                    (*count, run.padded_taps) =
                        (taps.len(), run.padded_taps * axis.taps_before(place, axis.padded()));
                    if !taps.is_empty() {
                        let [input, weight] = run.first;
                        run.first = [
                            input * axis.input + axis.index(place, taps.start),
                            weight * axis.kernel + taps.start,
                        ];
                    }
                }
                run.first = run.first.map(|at| at * pixel);
                self.check(&run, weights);
                then(&run, out.split_off_mut(..places * pixel).expect("the places are counted"));
                (x, first, left) = (x + places, first + places, left - places);
            }
        }
    }

    #[inline]
    fn check(&self, run: &Run, weights: Option<&[u8]>) {
        let end = |buffer: usize, more: usize| {
            let reaches =
                run.taps.iter().zip(&self.steps).map(|(taps, step)| (taps - 1).saturating_mul(step[buffer]));
            reaches.chain([self.pixel, more]).fold(run.first[buffer], usize::saturating_add)
        };
        if !run.taps.contains(&0) {
            assert!(end(0, (run.places - 1).saturating_mul(self.stride)) <= self.x.len());
            assert!(weights.is_none_or(|weights| end(1, 0) <= weights.len()));
        }
    }

    /// # Safety
    /// The run must have been checked.
    #[inline(always)]
    unsafe fn fold_run<S: Simd, F: Fold>(&self, simd: S, fold: &F, run: &Run, out: &mut [u8]) {
        let (vector, pixel) = (S::u8s::LEN, self.pixel);
        let mut place = 0;
        while place < run.places {
            // Places share their weights. Where the last block overlaps another, it writes the same values again.
            let several = F::COMMON
                && (vector > 16 || cfg!(target_arch = "aarch64"))
                && run.places >= 4
                && pixel >= vector;
            place = if several { place.min(run.places - 4) } else { place };
            let mut channel = 0;
            while channel < pixel {
                let (vectors, last) = ((pixel - channel) / vector, channel.min(pixel.saturating_sub(vector)));
                // SAFETY: each block lies within the run, and one that reaches past the pixel says so.
                let done = unsafe {
                    match vectors {
                        2.. if several => {
                            self.block::<S, F, 4, 2, true>(simd, fold, run, [place, channel], out)
                        }
                        _ if several => self.block::<S, F, 4, 1, true>(simd, fold, run, [place, last], out),
                        4.. => self.block::<S, F, 1, 4, true>(simd, fold, run, [place, channel], out),
                        _ => self.block::<S, F, 1, 1, false>(simd, fold, run, [place, channel], out),
                    }
                };
                channel += done * vector;
            }
            place += if several { 4 } else { 1 };
        }
    }

    /// Writes `V` vectors from byte `channel` on for `P` places, and returns `V`.
    ///
    /// # Safety
    /// The places must lie within a checked run, and if `WHOLE` the vectors within a pixel.
    #[inline(always)]
    unsafe fn block<S: Simd, F: Fold, const P: usize, const V: usize, const WHOLE: bool>(
        &self,
        simd: S,
        fold: &F,
        run: &Run,
        [place, channel]: [usize; 2],
        out: &mut [u8],
    ) -> usize {
        let (vector, &Self { x, pixel, stride, steps, .. }, start) = (S::u8s::LEN, self, fold.start(simd));
        macro_rules! read {
            ($bytes:expr, $at:expr) => {
                if WHOLE {
                    // SAFETY: the caller's promise.
                    unsafe { load(simd, $bytes.as_ptr().add($at)) }
                } else {
                    load_part(simd, &$bytes[$at..])
                }
            };
        }
        let advance = |at: [usize; 2], axis: usize| {
            [at[0].wrapping_add(steps[axis][0]), at[1].wrapping_add(steps[axis][1])]
        };
        let (mut so_far, mut plane) =
            ([[start; V]; P], [run.first[0] + place * stride + channel, run.first[1] + channel]);
        for _ in 0..run.taps[0] {
            let mut row = plane;
            for _ in 0..run.taps[1] {
                let mut at = row;
                for _ in 0..run.taps[2] {
                    for index in 0..V {
                        let weight = match fold.weights() {
                            Some(weights) => read!(weights, at[1] + index * vector),
                            None => start,
                        };
                        for (place, so_far) in so_far.iter_mut().enumerate() {
                            so_far[index] = F::tap::<S>(
                                so_far[index],
                                read!(x, at[0] + place * stride + index * vector),
                                weight,
                            );
                        }
                    }
                    at = advance(at, 2);
                }
                row = advance(row, 1);
            }
            plane = advance(plane, 0);
        }
        let column = |index: usize| channel + index * vector;
        let at = |row: usize, index: usize| (place + row) * pixel + column(index);
        fold.finish(simd, &mut so_far, run, |row, index| (run.out + at(row, index), column(index)));
        for (row, sums) in so_far.into_iter().enumerate() {
            for (index, sum) in sums.into_iter().enumerate() {
                store_part(sum, &mut out[at(row, index)..][..if WHOLE { vector } else { pixel - channel }]);
            }
        }
        V
    }
}
