//! Makes a pixel from weighted pixels anywhere in a channels-last image. Lanes run along the channels.

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use crate::{
    Isa,
    gemm::{Real, load_part, store_part},
    simd::dispatch,
};

/// The most taps that are listed before they are applied.
const BATCH: usize = 64;

/// Lists the taps of one pixel after another, and applies them.
///
/// ```
/// use nd4r_kernels::{Isa, resample::{Blend, Blender}};
///
/// let (image, mut pixel) = ([1f32, 10., 3., 30.], [0f32; 2]);
/// let (x, out) = (bytemuck::cast_slice(&image), bytemuck::cast_slice_mut(&mut pixel));
/// let mut blender = Blender::new(Isa::best(), nd4r_types::DType::F32, Blend::Sum, x);
/// blender.add(0, 0.5, out);
/// blender.add(8, 0.5, out);
/// blender.finish(out);
/// assert_eq!(pixel, [2., 20.]);
/// ```
#[derive(Debug)]
pub struct Blender<'a> {
    isa: Isa,
    blend: Blend,
    x: &'a [u8],
    apply: fn(&Self, &mut [u8]),
    /// The byte at which each tap's channels start, and its weight.
    taps: [(usize, f64); BATCH],
    len: usize,
    /// Whether the pixel holds the result of earlier taps.
    begun: bool,
}

/// How the weighted taps of a pixel combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blend {
    /// Their sum.
    Sum,
    /// The largest, or NaN if there is one.
    Max,
}

impl<'a> Blender<'a> {
    /// Reads from the image `x`.
    ///
    /// # Panics
    /// Unless the type is `f32` or `f64`.
    pub fn new(isa: Isa, dtype: DType, blend: Blend, x: &'a [u8]) -> Self {
        let apply = match dtype {
            DType::F32 => Self::apply::<f32>,
            DType::F64 => Self::apply::<f64>,
            _ => panic!("cannot blend {dtype}"),
        };
        Self { isa, blend, x, apply, taps: [(0, 0.0); BATCH], len: 0, begun: false }
    }

    /// Adds the channels from byte `at` on, as many as `pixel` has, to it.
    #[inline]
    pub fn add(&mut self, at: usize, weight: f64, pixel: &mut [u8]) {
        if self.len == BATCH {
            (self.apply)(self, pixel);
            (self.len, self.begun) = (0, true);
        }
        self.taps[self.len] = (at, weight);
        self.len += 1;
    }

    /// Completes the pixel. With no taps it is zero.
    #[inline]
    pub fn finish(&mut self, pixel: &mut [u8]) {
        if self.len == 0 {
            pixel.fill(0)
        } else {
            (self.apply)(self, pixel)
        }
        (self.len, self.begun) = (0, false);
    }

    fn apply<T: Real>(&self, pixel: &mut [u8]) {
        dispatch!(self.isa, simd => self.apply_with::<_, T>(simd, pixel));
    }

    #[inline(always)]
    fn apply_with<S: Simd, T: Real>(&self, simd: S, mut pixel: &mut [u8]) {
        let (vector, mut channel) = (S::u8s::LEN, 0);
        while let Some(block) = pixel.split_off_mut(..4 * vector) {
            self.block::<S, T, 4>(simd, channel, block);
            channel += 4 * vector;
        }
        for block in pixel.chunks_mut(vector) {
            self.block::<S, T, 1>(simd, channel, block);
            channel += vector;
        }
    }

    /// Writes `V` vectors from byte `channel` on. Lanes beyond `out` are computed from what follows, and dropped.
    #[inline(always)]
    fn block<S: Simd, T: Real, const V: usize>(&self, simd: S, channel: usize, out: &mut [u8]) {
        let start = T::nearest(if self.blend == Blend::Sum { -0.0 } else { f64::NEG_INFINITY });
        let (vector, mut results) = (S::u8s::LEN, [T::Native::<S>::splat(simd, start); V]);
        for (index, result) in results.iter_mut().enumerate().filter(|_| self.begun) {
            *result = load_part(simd, &out[index * vector..]);
        }
        for &(at, weight) in &self.taps[..self.len] {
            let (x, weight) = (&self.x[at + channel..], T::Native::<S>::splat(simd, T::nearest(weight)));
            let x = if V > 1 { &x[..V * vector] } else { x };
            for (index, result) in results.iter_mut().enumerate() {
                let term = load_part::<S, T::Native<S>>(simd, &x[index * vector..]) * weight;
                *result = match self.blend {
                    Blend::Sum => *result + term,
                    Blend::Max => (term.simd_gt(*result) | term.simd_ne(term)).select(term, *result),
                };
            }
        }
        for (index, &result) in results.iter().enumerate() {
            store_part(result, &mut out[index * vector..]);
        }
    }
}
