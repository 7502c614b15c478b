//! The Poisson and binomial distributions.

use std::f64::consts::TAU;

use libm::{exp, lgamma, log, log1p};

use super::philox::Stream;

/// From this mean on, rejection is valid, and quicker than a search from zero.
const LARGE_MEAN: f64 = 10.0;

/// A distribution over whole numbers, which are exact in an `f64`.
pub(super) enum Counts {
    /// Walks up the probabilities, each `growth / k - shrink` times the one before.
    Search {
        first: f64,
        growth: f64,
        shrink: f64,
        last: f64,
    },
    Poisson {
        hat: Hat,
        mean: f64,
    },
    Binomial {
        hat: Hat,
        trials: f64,
        mean: f64,
        mode: f64,
    },
}

impl Counts {
    /// Beyond this, a distribution with a small mean has less than 10⁻⁶⁰ of its mass.
    const SEARCH_LIMIT: f64 = 100.0;

    pub(super) fn poisson(mean: f64) -> Self {
        if mean < LARGE_MEAN {
            return Self::Search { first: exp(-mean), growth: mean, shrink: 0.0, last: Self::SEARCH_LIMIT };
        }
        let b = 0.931 + 2.53 * mean.sqrt();
        let (squeeze, height) = (0.9277 - 3.6224 / (b - 2.0), 1.1239 + 1.1328 / (b - 3.4));
        Self::Poisson { hat: Hat { a: 0.02483 * b - 0.059, b, centre: mean + 0.43, squeeze, height }, mean }
    }

    /// `chance` must be at most one half.
    pub(super) fn binomial(trials: f64, chance: f64) -> Self {
        let mean = trials * chance;
        if mean < LARGE_MEAN {
            let (first, odds) = (exp(trials * log1p(-chance)), chance / (1.0 - chance));
            let last = trials.min(Self::SEARCH_LIMIT);
            return Self::Search { first, growth: (trials + 1.0) * odds, shrink: odds, last };
        }
        let deviation = (mean * (1.0 - chance)).sqrt();
        let b = 1.15 + 2.53 * deviation;
        let (squeeze, height) = (0.92 - 4.2 / b, (2.83 + 5.1 / b) * deviation);
        let hat = Hat { a: 0.0248 * b - 0.0873 + 0.01 * chance, b, centre: mean + 0.5, squeeze, height };
        Self::Binomial { hat, trials, mean, mode: (mean + chance).floor() }
    }

    pub(super) fn sample(&self, stream: &mut Stream) -> f64 {
        match *self {
            // Rounding can leave a sliver of mass beyond the last count, which is drawn again.
            Self::Search { first, growth, shrink, last } => loop {
                let (mut count, mut mass, mut left) = (0.0, first, stream.unit());
                while left >= mass && count <= last {
                    (left, count) = (left - mass, count + 1.0);
                    mass *= growth / count - shrink;
                }
                if count <= last {
                    return count;
                }
            },
            Self::Poisson { ref hat, mean } => hat.sample(stream, f64::MAX, |count| log_poisson(count, mean)),
            Self::Binomial { ref hat, trials, mean, mode } => {
                // Successes and failures are two Poisson counts, given their sum.
                let log_mass = |count| log_poisson(count, mean) + log_poisson(trials - count, trials - mean);
                hat.sample(stream, trials, |count| log_mass(count) - log_mass(mode))
            }
        }
    }
}

/// Hörmann's transformed rejection with a squeeze (PTRS and BTRS, 1993), with his names `a` and `b`.
pub(super) struct Hat {
    a: f64,
    b: f64,
    centre: f64,
    squeeze: f64,
    height: f64,
}

impl Hat {
    #[inline(always)]
    fn sample(&self, stream: &mut Stream, last: f64, log_mass: impl Fn(f64) -> f64) -> f64 {
        loop {
            let (across, level) = (stream.unit() - 0.5, stream.unit());
            let margin = 0.5 - across.abs();
            let point = (2.0 * self.a / margin + self.b) * across + self.centre;
            let count = point as i64 as f64;
            if point < 0.0 || count > last {
                continue;
            }
            if margin >= 0.07 && level <= self.squeeze
                || log(level * self.height / (self.a / (margin * margin) + self.b)) <= log_mass(count)
            {
                return count;
            }
        }
    }
}

/// The logarithm of a Poisson probability. Stirling's series lets the huge terms cancel exactly.
fn log_poisson(count: f64, mean: f64) -> f64 {
    if count < 16.0 {
        return count * log(mean) - mean - lgamma(count + 1.0);
    }
    let (excess, inverse_square) = (count - mean, 1.0 / (count * count));
    let series = (1.0 / 12.0 - (1.0 / 360.0 - inverse_square / 1260.0) * inverse_square) / count;
    excess - count * log1p(excess / mean) - 0.5 * log(TAU * count) - series
}
