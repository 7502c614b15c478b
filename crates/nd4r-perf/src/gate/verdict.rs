//! Decides from repeated measurements whether a cost has changed.
//!
//! The estimates and intervals are Hodges and Lehmann's, on logarithms. They rest on ranks, so they assume
//! no distribution, and a few disturbed rounds cannot carry them off.

use std::fmt;

use serde::Serialize;

use crate::sampler::median;

/// Each end of an interval is wrong about once in 160 times.
const DEVIATIONS: f64 = 2.5;
/// How far an interval may reach across the threshold, as a share of the threshold. Without such a margin, a
/// change close to the threshold could never be decided.
const MARGIN: f64 = 0.6;

/// How a cost compares with the earlier one. For memory, slower means more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It fell by more than the threshold.
    Faster,
    /// It did not rise by more than the threshold.
    Same,
    /// It rose by more than the threshold.
    Slower,
    /// The measurements vary too much to rule a rise in or out.
    Inconclusive,
}

/// The ratio of a new cost to an old one, and its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The estimate.
    pub ratio: f64,
    /// The ends of its 99% confidence interval. They are 0 and infinity if there are too few measurements.
    pub interval: [f64; 2],
    /// What follows from them.
    pub verdict: Verdict,
    /// Whether the interval is so narrow that more measurements would not change the verdict.
    pub settled: bool,
}

impl Change {
    /// Judges ratios of new to old, each from an independent round, by Wilcoxon's signed ranks. `threshold`
    /// is the least change that matters, such as 0.05.
    ///
    /// ```
    /// use nd4r_perf::gate::{Change, Verdict};
    ///
    /// let ratios = [1.09, 1.12, 1.10, 1.08, 1.11, 1.35, 1.10, 1.09];
    /// assert_eq!(Change::of_pairs(&ratios, 0.05).verdict, Verdict::Slower);
    /// ```
    pub fn of_pairs(ratios: &[f64], threshold: f64) -> Self {
        let (logs, n) = (logs(ratios), ratios.len() as f64);
        let means = logs.iter().enumerate().flat_map(|(i, a)| logs[i..].iter().map(|&b| a.midpoint(b)));
        Self::of(means.collect(), n * (n + 1.0) * (2.0 * n + 1.0) / 24.0, threshold)
    }

    /// Judges costs that were measured apart, by Mann and Whitney's ranks.
    pub fn of_groups(old: &[f64], new: &[f64], threshold: f64) -> Self {
        let (m, n, new) = (old.len() as f64, new.len() as f64, logs(new));
        let differences = logs(old).into_iter().flat_map(|old| new.iter().map(move |new| new - old));
        Self::of(differences.collect(), m * n * (m + n + 1.0) / 12.0, threshold)
    }

    /// `variance` is that of the number of `estimates` that lie below the truth.
    fn of(mut estimates: Vec<f64>, variance: f64, threshold: f64) -> Self {
        estimates.sort_by(f64::total_cmp);
        let cut = estimates.len() as f64 / 2.0 - DEVIATIONS * variance.sqrt();
        let [low, high] = match cut > 0.0 {
            true => [estimates[cut as usize], estimates[estimates.len() - 1 - cut as usize]],
            false => [f64::NEG_INFINITY, f64::INFINITY],
        };
        let (middle, limit) = (median(estimates), threshold.ln_1p());
        let (inner, outer) = (limit * (1.0 - MARGIN), limit * (1.0 + MARGIN));
        let (verdict, settled) = if middle > limit && low > inner {
            (Verdict::Slower, true)
        } else if middle < -limit && high < -inner {
            (Verdict::Faster, true)
        } else if middle <= limit && high < outer {
            (Verdict::Same, middle >= -limit && low > -outer)
        } else {
            (Verdict::Inconclusive, false)
        };
        Self { ratio: middle.exp(), interval: [low.exp(), high.exp()], verdict, settled }
    }
}

fn logs(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

impl Verdict {
    /// Whether the gate lets it through.
    pub fn passes(self) -> bool {
        matches!(self, Self::Faster | Self::Same)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Faster => "faster",
            Self::Same => "same",
            Self::Slower => "slower",
            Self::Inconclusive => "inconclusive",
        })
    }
}
