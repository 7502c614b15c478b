//! The table of distributions: what each requires, and how it is drawn.

use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};

use super::{
    continuous::{Gamma, TruncatedNormal},
    discrete::Counts,
    philox::{Stream, unit},
};

pub(super) const MOST_PARAMETERS: usize = 4;

/// A family of distributions. Each variant names its parameters, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    /// `low`, `high`. Rounding to the output's type never reaches `high`.
    Uniform,
    /// `mean`, `deviation`.
    Normal,
    /// The `mean` and `deviation` of the logarithm.
    LogNormal,
    /// `mean`, `deviation`, `low`, `high`: a normal distribution without what lies outside the bounds.
    TruncatedNormal,
    /// `scale`, which is the mean.
    Exponential,
    /// `shape`, `scale`.
    Gamma,
    /// `a`, `b`.
    Beta,
    /// The `chance` of a 1.
    Bernoulli,
    /// `mean`.
    Poisson,
    /// `trials`, `chance`.
    Binomial,
    /// Equally likely integers, with no further parameters.
    Integers {
        /// The least.
        low: i128,
        /// One more than the greatest.
        high: i128,
    },
}

impl Distribution {
    /// The number of parameters.
    pub fn parameters(self) -> usize {
        match self {
            Self::Integers { .. } => 0,
            Self::Exponential | Self::Bernoulli | Self::Poisson => 1,
            Self::Uniform | Self::Normal | Self::LogNormal | Self::Gamma | Self::Beta | Self::Binomial => 2,
            Self::TruncatedNormal => 4,
        }
    }
}

/// A distribution with its parameters checked and its constants worked out.
pub(super) enum Sampler {
    Uniform { low: f64, width: f64, top: f64 },
    Normal { mean: f64, deviation: f64 },
    LogNormal { mean: f64, deviation: f64 },
    TruncatedNormal { standard: TruncatedNormal, mean: f64, deviation: f64, low: f64, high: f64 },
    Exponential { scale: f64 },
    Gamma { standard: Gamma, scale: f64 },
    Beta(Gamma, Gamma),
    Bernoulli { chance: f64 },
    Counts(Counts),
    Failures { failures: Counts, trials: f64 },
    Integers { low: u64, count: u64 },
}

/// Up to here, counts and their likely excess are whole numbers in an `f64`.
const MOST_COUNT: f64 = 1e15;

impl Sampler {
    /// Fails with the rule that the parameters break. NaN breaks every rule.
    #[inline]
    pub(super) fn new(
        distribution: Distribution,
        [first, second, third, fourth]: [f64; MOST_PARAMETERS],
        dtype: DType,
    ) -> Result<Self, &'static str> {
        let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
        let size = |value: f64| (0.0..f64::INFINITY).contains(&value);
        let chance = |value: f64| (0.0..=1.0).contains(&value);
        Ok(match distribution {
            Distribution::Uniform => {
                require(size(second - first), "uniform bounds must be in order and a finite distance apart")?;
                Self::Uniform {
                    low: first,
                    width: second - first,
                    top: last_before(second, dtype).max(first),
                }
            }
            Distribution::Normal | Distribution::LogNormal => {
                let rule = "a normal distribution needs a finite mean and a finite deviation of at least 0";
                require(first.is_finite() && size(second), rule)?;
                match distribution {
                    Distribution::Normal => Self::Normal { mean: first, deviation: second },
                    _ => Self::LogNormal { mean: first, deviation: second },
                }
            }
            Distribution::TruncatedNormal => {
                let (mean, deviation, low, high) = (first, second, third, fourth);
                let (from, to) = ((low - mean) / deviation, (high - mean) / deviation);
                let rule = "a truncated normal distribution needs a finite mean, a positive deviation and bounds in order";
                require(
                    deviation > 0.0 && size(deviation) && low <= high && from < f64::MAX && to > f64::MIN,
                    rule,
                )?;
                Self::TruncatedNormal { standard: TruncatedNormal::new(from, to), mean, deviation, low, high }
            }
            Distribution::Exponential => {
                require(size(first), "an exponential distribution needs a finite scale of at least 0")?;
                Self::Exponential { scale: first }
            }
            Distribution::Gamma => {
                require(
                    size(first) && size(second),
                    "a gamma distribution needs a finite shape and scale of at least 0",
                )?;
                Self::Gamma { standard: Gamma::new(first), scale: second }
            }
            Distribution::Beta => {
                let positive = size(first) && size(second) && first.min(second) > 0.0;
                require(positive, "a beta distribution needs two positive, finite shapes")?;
                Self::Beta(Gamma::new(first), Gamma::new(second))
            }
            Distribution::Bernoulli => {
                require(chance(first), "a chance must be from 0 to 1")?;
                Self::Bernoulli { chance: first }
            }
            Distribution::Poisson => {
                require((0.0..=MOST_COUNT).contains(&first), "a Poisson mean must be from 0 to 1e15")?;
                Self::Counts(Counts::poisson(first))
            }
            Distribution::Binomial => {
                let whole = (0.0..=MOST_COUNT).contains(&first) && first as i64 as f64 == first;
                require(
                    whole && chance(second),
                    "a binomial distribution needs 0 to 1e15 whole trials and a chance from 0 to 1",
                )?;
                if second <= 0.5 {
                    Self::Counts(Counts::binomial(first, second))
                } else {
                    Self::Failures { failures: Counts::binomial(first, 1.0 - second), trials: first }
                }
            }
            Distribution::Integers { low, high } => {
                Self::Integers { low: low as u64, count: high.wrapping_sub(low) as u64 }
            }
        })
    }

    /// Integers are written as their bits.
    pub(super) fn fill(&self, stream: &mut Stream, block: &mut [f64]) {
        match *self {
            Self::Uniform { low, width, top } => from_units(stream, block, |unit| {
                let value = low + unit * width;
                if value < top { value } else { top }
            }),
            Self::Bernoulli { chance } => from_units(stream, block, |unit| f64::from(unit < chance)),
            Self::Normal { mean, deviation } => block.fill_with(|| mean + deviation * stream.normal()),
            Self::LogNormal { mean, deviation } => {
                block.fill_with(|| libm::exp(mean + deviation * stream.normal()))
            }
            Self::TruncatedNormal { ref standard, mean, deviation, low, high } => {
                block.fill_with(|| (mean + deviation * standard.sample(stream)).clamp(low, high));
            }
            Self::Exponential { scale } => block.fill_with(|| scale * stream.exponential()),
            Self::Gamma { ref standard, scale } => block.fill_with(|| scale * standard.sample(stream)),
            Self::Beta(ref first, ref second) => block.fill_with(|| first.share(second, stream)),
            Self::Counts(ref counts) => block.fill_with(|| counts.sample(stream)),
            Self::Failures { ref failures, trials } => block.fill_with(|| trials - failures.sample(stream)),
            Self::Integers { low, count } => {
                bytemuck::cast_slice_mut(block).fill_with(|| low.wrapping_add(stream.below(count)));
            }
        }
    }
}

#[inline(always)]
fn from_units(stream: &mut Stream, mut block: &mut [f64], transform: impl Fn(f64) -> f64) {
    while !block.is_empty() {
        let words = stream.words(block.len());
        let (slots, rest) = block.split_at_mut(words.len());
        slots.iter_mut().zip(words).for_each(|(slot, &word)| *slot = transform(unit(word)));
        block = rest;
    }
}

/// The greatest number of type `dtype` that is less than `bound`.
fn last_before(bound: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F32 if f64::from(bound as f32) < bound => (bound as f32).into(),
        DType::F32 => (bound as f32).next_down().into(),
        DType::F16 | DType::BF16 => {
            let mut bytes = [0; 2];
            Scalar::Float(bound).write(dtype, &mut bytes, 0);
            let value = |bits: u16| Scalar::read(dtype, &bits.to_ne_bytes(), 0).real();
            match u16::from_ne_bytes(bytes) {
                bits if value(bits) < bound => value(bits),
                0 => value(0x8001),
                bits @ 1..0x8000 => value(bits - 1),
                bits => value(bits.saturating_add(1)),
            }
        }
        _ => bound.next_down(),
    }
}
