//! Transforms of one length on `rustfft`, kept for reuse.

use std::{
    f64::consts::TAU,
    sync::{Arc, Mutex, PoisonError},
};

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_memory::budget;
use nd4r_types::{Complex, Scalar, Stored};
use rustfft::{FftDirection, FftNum, FftPlanner};

use super::Transform;
use crate::Result;

/// A precision that transforms are computed in.
pub(super) trait Real: FftNum + Stored {
    /// The plans used last, oldest first.
    fn recent() -> &'static Mutex<Vec<Arc<Plan<Self>>>>;

    fn nearest(value: f64) -> Self {
        Self::from_scalar(Scalar::Float(value))
    }
}

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Real for $type {
            fn recent() -> &'static Mutex<Vec<Arc<Plan<Self>>>> {
                static PLANS: Mutex<Vec<Arc<Plan<$type>>>> = Mutex::new(Vec::new());
                &PLANS
            }
        }
    )*};
}

reals!(f32, f64);

/// A real signal of even length is transformed as a complex one of half the length, with its even samples
/// as the real parts and its odd ones as the imaginary parts. The twiddles then tell the two spectra apart.
pub(super) struct Plan<T> {
    transform: Transform,
    len: usize,
    complex: Arc<dyn rustfft::Fft<T>>,
    /// `-i exp(-2πik / len)`, for `k` up to a quarter of the length.
    twiddles: Vec<Complex<T>>,
}

impl<T: Real> Plan<T> {
    pub(super) fn cached(transform: Transform, len: usize) -> Result<Arc<Self>> {
        const MOST_PLANS: usize = 16;
        const MOST_POINTS: usize = 4 << 20;
        let recent = || T::recent().lock().unwrap_or_else(PoisonError::into_inner);
        let same = |plan: &Arc<Self>| (plan.transform, plan.len) == (transform, len);
        let found = recent().iter().find(|plan| same(plan)).cloned();
        let plan = found.map_or_else(|| Self::new(transform, len).map(Arc::new), Ok)?;
        let mut plans = recent();
        plans.retain(|plan| !same(plan));
        plans.push(plan.clone());
        while plans.len() > MOST_PLANS
            || plans.len() > 1 && plans.iter().map(|plan| plan.len).sum::<usize>() > MOST_POINTS
        {
            plans.remove(0);
        }
        Ok(plan)
    }

    fn new(transform: Transform, len: usize) -> Result<Self> {
        // The tables for a prime length are a few times as long as the signal.
        budget::check(len.saturating_mul(4 * size_of::<Complex<T>>()))?;
        let halved =
            matches!(transform, Transform::RealForward | Transform::RealInverse) && len.is_multiple_of(2);
        let direction = if transform.is_inverse() { FftDirection::Inverse } else { FftDirection::Forward };
        let complex = FftPlanner::new().plan_fft(if halved { len / 2 } else { len }, direction);
        let twiddle = |k: usize| {
            let (sine, cosine) = (TAU * k as f64 / len as f64).sin_cos();
            Complex::new(T::nearest(-sine), T::nearest(-cosine))
        };
        Ok(Self {
            transform,
            len,
            complex,
            twiddles: (0..if halved { len / 4 + 1 } else { 0 }).map(twiddle).collect(),
        })
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        (self.complex.get_inplace_scratch_len() + self.whole_lane()) * size_of::<Complex<T>>()
    }

    /// A real signal of odd length goes through a complex copy, which has this length.
    fn whole_lane(&self) -> usize {
        let real = matches!(self.transform, Transform::RealForward | Transform::RealInverse);
        if real && self.twiddles.is_empty() { self.len } else { 0 }
    }

    /// Transforms as many lanes as `output` holds. Complex numbers come and go as pairs of reals.
    /// The plan for a real signal also serves the whole `transform` of one, in either direction.
    pub(super) fn run<'a>(
        &self,
        transform: Transform,
        lanes: impl Iterator<Item = &'a [T]>,
        output: &mut [T],
        scale: T,
        scratch: &mut [T],
    ) {
        let (whole, scratch) = cast_slice_mut(scratch).split_at_mut(self.whole_lane());
        match transform {
            Transform::Forward | Transform::Inverse if self.transform == Transform::RealForward => {
                for (output, lane) in cast_slice_mut(output).chunks_exact_mut(self.len).zip(lanes) {
                    let (rising, falling) = output.split_at_mut(self.len / 2 + 1);
                    self.real_forward(lane, rising, scale, whole, scratch);
                    if transform.is_inverse() {
                        rising.iter_mut().for_each(|bin| bin.im = T::zero() - bin.im);
                    }
                    mirror(rising, falling);
                }
            }
            Transform::Forward | Transform::Inverse => {
                output
                    .chunks_exact_mut(2 * self.len)
                    .zip(lanes)
                    .for_each(|(output, lane)| load(lane, output, scale));
                self.complex.process_with_scratch(cast_slice_mut(output), scratch);
            }
            Transform::RealForward => {
                for (output, lane) in cast_slice_mut(output).chunks_exact_mut(self.len / 2 + 1).zip(lanes) {
                    self.real_forward(lane, output, scale, whole, scratch);
                }
            }
            Transform::RealInverse => {
                for (output, lane) in output.chunks_exact_mut(self.len).zip(lanes) {
                    self.real_inverse(cast_slice(lane), output, scale, whole, scratch);
                }
            }
        }
    }

    fn real_forward(
        &self,
        signal: &[T],
        spectrum: &mut [Complex<T>],
        scale: T,
        whole: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        if !whole.is_empty() {
            whole.fill(Complex::from(T::zero()));
            whole.iter_mut().zip(signal).for_each(|(slot, &sample)| slot.re = sample * scale);
            self.complex.process_with_scratch(whole, scratch);
            spectrum.copy_from_slice(&whole[..spectrum.len()]);
            spectrum[0].im = T::zero();
            return;
        }
        let (packed, highest) = spectrum.split_at_mut(self.len / 2);
        load(signal, cast_slice_mut(packed), scale);
        self.complex.process_with_scratch(packed, scratch);
        let Complex { re: even, im: odd } = packed[0];
        (packed[0], highest[0]) = (Complex::from(even + odd), Complex::from(even - odd));
        self.mix(packed, T::nearest(0.5), T::one());
    }

    fn real_inverse(
        &self,
        spectrum: &[Complex<T>],
        signal: &mut [T],
        scale: T,
        whole: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        let half = self.len / 2;
        if !whole.is_empty() {
            let (rising, falling) = whole.split_at_mut(half + 1);
            load(cast_slice(spectrum), cast_slice_mut(rising), scale);
            rising[0].im = T::zero();
            mirror(rising, falling);
            self.complex.process_with_scratch(whole, scratch);
            signal.iter_mut().zip(whole).for_each(|(slot, sample)| *slot = sample.re);
            return;
        }
        load(cast_slice(spectrum), signal, scale);
        let packed: &mut [Complex<T>] = cast_slice_mut(signal);
        let (lowest, highest) = (packed[0].re, spectrum.get(half).map_or(T::zero(), |last| last.re * scale));
        packed[0] = Complex::new(lowest + highest, lowest - highest);
        self.mix(packed, T::one(), -T::one());
        self.complex.process_with_scratch(packed, scratch);
    }

    /// Combines each frequency but the first with its mirror image. With `turn` negated it undoes itself.
    fn mix(&self, packed: &mut [Complex<T>], weight: T, turn: T) {
        let pairs = (packed.len() - 1) / 2;
        let (rising, rest) = packed[1..].split_at_mut(pairs);
        let (middle, falling) = rest.split_at_mut(rest.len() - pairs);
        for ((low, high), twiddle) in rising.iter_mut().zip(falling.iter_mut().rev()).zip(&self.twiddles[1..])
        {
            let even = (*low + high.conj()) * weight;
            let odd = (*low - high.conj()) * weight * Complex::new(twiddle.re, twiddle.im * turn);
            (*low, *high) = (even + odd, (even - odd).conj());
        }
        if let [middle] = middle {
            *middle = middle.conj() * (weight + weight);
        }
    }
}

/// Completes the spectrum of a real signal from its frequencies from zero up.
fn mirror<T: Real>(rising: &[Complex<T>], falling: &mut [Complex<T>]) {
    falling.iter_mut().rev().zip(&rising[1..]).for_each(|(slot, bin)| *slot = bin.conj());
}

/// Copies a lane, scaled, and cut or padded with zeros to the length of `target`.
fn load<T: Real>(lane: &[T], target: &mut [T], scale: T) {
    let (given, padding) = target.split_at_mut(lane.len().min(target.len()));
    given.iter_mut().zip(lane).for_each(|(slot, &value)| *slot = value * scale);
    padding.fill(T::zero());
}
