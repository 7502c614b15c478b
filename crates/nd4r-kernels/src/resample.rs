//! Resamples one axis with a filter that widens as it shrinks, so that fine patterns do not alias.
//!
//! The weights and the rounding are Pillow's, because that is what most vision models were trained on.

use std::{f64::consts::PI, ops::Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{Chunks, Cpu, simd::dispatch};

/// The fraction bits of the weights for `u8`, which leave room for a filter's overshoot in an `i32`.
const PRECISION: u32 = 22;

/// How a new sample weighs the old ones around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Filter {
    /// The closest sample alone, for masks and labels.
    Nearest,
    /// A triangle.
    Bilinear,
    /// Catmull-Rom's cubic.
    Bicubic,
    /// A windowed sinc with three lobes.
    Lanczos,
}

impl Filter {
    fn radius(self) -> f64 {
        match self {
            Self::Nearest => 0.0,
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let (x, sinc) = (distance.abs(), |x: f64| if x == 0.0 { 1.0 } else { libm::sin(x * PI) / (x * PI) });
        match self {
            Self::Nearest => 1.0,
            _ if x >= self.radius() => 0.0,
            Self::Bilinear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// The weights that take an axis from one size to another.
#[derive(Debug)]
pub struct Resampler {
    dtype: DType,
    from: usize,
    taps: Vec<Taps>,
    weights: Vec<f64>,
    /// The weights in fixed point, for `u8`.
    fixed: Vec<i32>,
}

/// What one output reads: inputs from `first` on, one for each of its weights.
#[derive(Debug)]
struct Taps {
    first: usize,
    weights: Range<usize>,
}

impl Resampler {
    /// The element types that can be resampled.
    pub const TYPES: [DType; 4] = [DType::U8, DType::U16, DType::F32, DType::F64];

    /// At least the bytes that [`new`](Self::new) allocates for `outputs` of `to` outputs.
    pub fn footprint(filter: Filter, from: usize, to: usize, outputs: usize) -> usize {
        let taps = 2.0 * filter.radius() * (from as f64 / to as f64).max(1.0) + 2.0;
        ((taps * 12.0 + size_of::<Taps>() as f64) * outputs as f64) as usize
    }

    /// Resizes `from` samples, of which there is at least one, to `to`, and keeps those in `window`.
    pub fn new(dtype: DType, filter: Filter, from: usize, to: usize, window: Range<usize>) -> Self {
        assert!(Self::TYPES.contains(&dtype) && from > 0 && window.end <= to);
        let scale = from as f64 / to as f64;
        let (stretch, mut weights) = (scale.max(1.0), Vec::new());
        let taps = window.map(|output| {
            let (centre, reach) = ((output as f64 + 0.5) * scale, filter.radius() * stretch);
            let first = if filter == Filter::Nearest { centre } else { centre - reach + 0.5 };
            let first = (first as usize).min(from - 1);
            let end = if filter == Filter::Nearest { 0 } else { (centre + reach + 0.5) as usize };
            let inputs = first..end.clamp(first + 1, from);
            let exact = inputs.map(|input| filter.weight((input as f64 - centre + 0.5) * stretch.recip()));
            let (total, start) = (exact.clone().sum::<f64>(), weights.len());
            weights.extend(exact.map(|weight| weight / total));
            Taps { first, weights: start..weights.len() }
        });
        let taps = taps.collect();
        let fixed =
            weights.iter().map(|weight| (weight * f64::from(1 << PRECISION)).round() as i32).collect();
        Self { dtype, from, taps, weights, fixed }
    }

    /// Resamples the middle axis of `source`, which is `[outer, from, inner]` and not empty. Integers are
    /// rounded and clamped.
    pub fn run(&self, cpu: &Cpu, source: &[u8], inner: usize, target: &mut [u8]) {
        match self.dtype {
            DType::U8 => self.run_as::<u8>(cpu, &self.fixed, source, inner, target),
            DType::U16 => self.run_as::<u16>(cpu, &self.weights, source, inner, target),
            DType::F32 => self.run_as::<f32>(cpu, &self.weights, source, inner, target),
            _ => self.run_as::<f64>(cpu, &self.weights, source, inner, target),
        }
    }

    fn run_as<T: Sample>(&self, cpu: &Cpu, all: &[T::Sum], source: &[u8], inner: usize, target: &mut [u8]) {
        const TASK: usize = 4096;
        let (source, target) = (cast_slice::<_, T>(source), cast_slice_mut::<_, T>(target));
        let per_task = TASK.div_ceil(inner);
        cpu.for_each(Chunks::new(target, per_task * inner), |task, target| {
            let (mut outer, mut output) = (task * per_task / self.taps.len(), task * per_task % self.taps.len());
            dispatch!(cpu.isa(), _ => {
                for target in target.chunks_exact_mut(inner) {
                    let Taps { first, weights } = &self.taps[output];
                    let rows = &source[(outer * self.from + first) * inner..][..weights.len() * inner];
                    weigh(rows, &all[weights.clone()], target);
                    (outer, output) = if output + 1 == self.taps.len() { (outer + 1, 0) } else { (outer, output + 1) };
                }
            });
        });
    }
}

/// Sums the rows, each as long as `target`, times their weights.
#[inline(always)]
fn weigh<T: Sample>(rows: &[T], weights: &[T::Sum], target: &mut [T]) {
    let inner = target.len();
    match inner {
        1 => weigh_columns::<T, 1>(rows, 1, weights, target),
        3 => weigh_columns::<T, 3>(rows, 3, weights, target),
        4 => weigh_columns::<T, 4>(rows, 4, weights, target),
        ..32 => {
            (0..inner).for_each(|at| weigh_columns::<T, 1>(&rows[at..], inner, weights, &mut target[at..]))
        }
        _ => {
            // The last stretch overlaps the one before it.
            for at in (0..inner).step_by(32).map(|at| at.min(inner - 32)) {
                weigh_columns::<T, 32>(&rows[at..], inner, weights, &mut target[at..]);
            }
        }
    }
}

#[inline(always)]
fn weigh_columns<T: Sample, const N: usize>(rows: &[T], stride: usize, weights: &[T::Sum], target: &mut [T]) {
    let mut sums = [T::START; N];
    for (tap, &weight) in weights.iter().enumerate() {
        for (sum, &sample) in sums.iter_mut().zip(&rows[tap * stride..][..N]) {
            *sum = *sum + T::Sum::from(sample) * weight;
        }
    }
    for (slot, sum) in target[..N].iter_mut().zip(sums) {
        *slot = T::finish(sum);
    }
}

trait Sample: Pod + Send + Sync {
    type Sum: Copy + Sync + From<Self> + std::ops::Add<Output = Self::Sum> + std::ops::Mul<Output = Self::Sum>;
    /// Half a step for integers, so that cutting off the fraction rounds.
    const START: Self::Sum;

    fn finish(sum: Self::Sum) -> Self;
}

macro_rules! samples {
    ($($type:ty: $sum_type:ty = $start:expr, |$sum:ident| $finish:expr;)*) => {$(
        impl Sample for $type {
            type Sum = $sum_type;
            const START: $sum_type = $start;

            #[inline(always)]
            fn finish($sum: $sum_type) -> Self {
                $finish
            }
        }
    )*};
}

samples! {
    u8: i32 = 1 << (PRECISION - 1), |sum| (sum >> PRECISION).clamp(0, 255) as u8;
    u16: f64 = 0.5, |sum| sum as u16;
    f32: f64 = 0.0, |sum| sum as f32;
    f64: f64 = 0.0, |sum| sum;
}
