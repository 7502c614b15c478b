//! Which old samples each new sample of an axis reads, and how it weighs them.

use std::{f64::consts::PI, ops::Range};

use serde::{Deserialize, Serialize};

/// The weights that take an axis from one size to another.
#[derive(Debug)]
pub struct Table {
    pub(super) from: usize,
    pub(super) taps: Vec<Taps>,
    pub(super) weights: Vec<f64>,
}

/// What one output reads: inputs from `first` on, one for each of its weights.
#[derive(Debug)]
pub(super) struct Taps {
    pub first: usize,
    pub weights: Range<usize>,
}

impl Table {
    /// A table with no outputs yet, for an axis of `from` samples.
    pub fn new(from: usize) -> Self {
        Self { from, taps: Vec::new(), weights: Vec::new() }
    }

    /// Adds an output that reads samples from `first` on. Its weights are scaled to sum to 1. If it has none,
    /// it is the resampler's filling.
    pub fn push(&mut self, first: usize, weights: impl IntoIterator<Item = f64>) {
        let start = self.weights.len();
        self.weights.extend(weights);
        let total: f64 = self.weights[start..].iter().sum();
        self.weights[start..].iter_mut().for_each(|weight| *weight /= total);
        self.taps.push(Taps { first, weights: start..self.weights.len() });
    }

    /// Resizes `from` samples, of which there is at least one, to `to`, and keeps those in `window`.
    ///
    /// The filter widens as the axis shrinks, so that fine patterns do not alias. The weights are Pillow's,
    /// because that is what most vision models were trained on.
    pub fn pillow(filter: Filter, from: usize, to: usize, window: Range<usize>) -> Self {
        let (scale, mut table) = (from as f64 / to as f64, Self::new(from));
        let stretch = scale.max(1.0);
        for output in window {
            let (centre, reach) = ((output as f64 + 0.5) * scale, filter.radius() * stretch);
            let first = if filter == Filter::Nearest { centre } else { centre - reach + 0.5 };
            let first = (first as usize).min(from - 1);
            let end = if filter == Filter::Nearest { 0 } else { (centre + reach + 0.5) as usize };
            let weight = |input: usize| filter.weight((input as f64 - centre + 0.5) * stretch.recip());
            table.push(first, (first..end.clamp(first + 1, from)).map(weight));
        }
        table
    }

    /// At least the bytes that are allocated for `outputs` outputs, each of which reads `reach` samples to
    /// either side. It saturates.
    pub fn footprint(reach: f64, outputs: usize) -> usize {
        (((2.0 * reach + 2.0) * 12.0 + size_of::<Taps>() as f64) * outputs as f64) as usize
    }
}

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
    /// How far from a new sample the old ones count.
    pub fn radius(self) -> f64 {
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
            Self::Bicubic => cubic(-0.5, x),
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

/// Keys's cubic weight for a sample at most 2 away. `a` is its slope at a distance of 1.
#[inline]
pub fn cubic(a: f64, distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        x => (((x - 5.0) * x + 8.0) * x - 4.0) * a,
    }
}
