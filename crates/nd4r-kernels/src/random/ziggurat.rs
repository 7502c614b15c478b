//! Normal and exponential numbers by Marsaglia and Tsang's ziggurat (2000).

use std::{
    f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2},
    sync::LazyLock,
};

use libm::{erfc, exp, log};

use super::philox::{Stream, unit};

const LAYERS: usize = 256;

/// Covers a falling density with layers of equal area. The lowest one also stands for the tail.
struct Ziggurat {
    widths: [f64; LAYERS + 1],
    heights: [f64; LAYERS + 1],
    density: fn(f64) -> f64,
    /// Draws from beyond the given point.
    tail: fn(&mut Stream, f64) -> f64,
}

static NORMAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    const EDGE: f64 = 3.654_152_885_361_009;
    let tail = |stream: &mut Stream, edge: f64| loop {
        let excess = stream.exponential() / edge;
        if 2.0 * stream.exponential() > excess * excess {
            return edge + excess;
        }
    };
    let tail_area = FRAC_PI_2.sqrt() * erfc(EDGE * FRAC_1_SQRT_2);
    Ziggurat::new(EDGE, tail_area, |x| exp(-0.5 * x * x), |y| (-2.0 * log(y)).sqrt(), tail)
});

static EXPONENTIAL: LazyLock<Ziggurat> = LazyLock::new(|| {
    const EDGE: f64 = 7.697_117_470_131_05;
    Ziggurat::new(EDGE, exp(-EDGE), |x| exp(-x), |y| -log(y), |stream, edge| edge + stream.exponential())
});

impl Ziggurat {
    /// `edge` is where the tail must start for the topmost layer to end at the peak.
    fn new(
        edge: f64,
        tail_area: f64,
        density: fn(f64) -> f64,
        inverse: fn(f64) -> f64,
        tail: fn(&mut Stream, f64) -> f64,
    ) -> Self {
        let area = edge * density(edge) + tail_area;
        let mut widths = [0.0; LAYERS + 1];
        (widths[0], widths[1]) = (area / density(edge), edge);
        for layer in 2..LAYERS {
            widths[layer] = inverse(density(widths[layer - 1]) + area / widths[layer - 1]);
        }
        Self { widths, heights: widths.map(density), density, tail }
    }

    /// A sample, and the word that it came from, whose bits 8 to 10 are still unused.
    #[inline(always)]
    fn sample(&self, stream: &mut Stream) -> (f64, u64) {
        loop {
            let word = stream.word();
            let layer = word as usize % LAYERS;
            let x = unit(word) * self.widths[layer];
            if x < self.widths[layer + 1] {
                return (x, word);
            }
            if let Some(x) = self.overhang(stream, layer, x) {
                return (x, word);
            }
        }
    }

    #[cold]
    fn overhang(&self, stream: &mut Stream, layer: usize, x: f64) -> Option<f64> {
        if layer == 0 {
            return Some((self.tail)(stream, self.widths[1]));
        }
        let (bottom, top) = (self.heights[layer], self.heights[layer + 1]);
        (bottom + stream.unit() * (top - bottom) < (self.density)(x)).then_some(x)
    }
}

impl Stream {
    /// Normal with mean 0 and deviation 1.
    #[inline(always)]
    pub(super) fn normal(&mut self) -> f64 {
        let (magnitude, word) = NORMAL.sample(self);
        f64::from_bits(magnitude.to_bits() | (word >> 8) << 63)
    }

    /// Exponential with mean 1.
    #[inline(always)]
    pub(super) fn exponential(&mut self) -> f64 {
        EXPONENTIAL.sample(self).0
    }
}
