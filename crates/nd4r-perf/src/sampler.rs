//! Times a closure.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{CountingAllocator, Result};

/// How long to warm up and to measure.
///
/// ```
/// let time = nd4r_perf::Sampler::default().time(|| vec![7u8; 4096]);
/// println!("{:.0} ns ± {:.0}%", time.median, 100.0 * time.spread);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    /// Calls in this time are not counted, nor is the first one, however long it takes.
    pub warm_up: Duration,
    /// Samples are taken for at least this time.
    pub duration: Duration,
    /// And there are at least this many.
    pub min_samples: usize,
    /// A sweep visits every point this many times, so that a noisy moment spoils only a part of its samples.
    pub rounds: usize,
}

/// The middle of some samples, and how far they stray from it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The median.
    pub median: f64,
    /// The median distance from the median, as a share of the median.
    pub spread: f64,
    /// The least sample.
    pub min: f64,
    /// The number of samples.
    pub count: usize,
}

impl Default for Sampler {
    /// 2 ms of warm-up, then 10 ms and at least 3 samples, in 3 rounds.
    fn default() -> Self {
        Self {
            warm_up: Duration::from_millis(2),
            duration: Duration::from_millis(10),
            min_samples: 3,
            rounds: 3,
        }
    }
}

impl Sampler {
    /// The nanoseconds that a call takes, with the dropping of its result.
    pub fn time<T>(&self, call: impl FnMut() -> T) -> Summary {
        Summary::of(&self.samples(&mut repeated(call)))
    }

    pub(crate) fn samples(&self, repeat: &mut dyn FnMut(u32)) -> Vec<f64> {
        let calls = warm_up(repeat, self.warm_up);
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < self.min_samples.max(1) || start.elapsed() < self.duration {
            samples.push(batch(repeat, calls));
        }
        samples
    }
}

/// A closure that makes a given number of calls. The loop is compiled with the call, so it adds no
/// indirection.
pub(crate) fn repeated<T>(mut call: impl FnMut() -> T) -> impl FnMut(u32) {
    move |calls| (0..calls).for_each(|_| drop(black_box(black_box(&mut call)())))
}

/// Gives the number of calls in a batch: so many that reading the clock does not show, and so few that most
/// batches escape the scheduler.
pub(crate) fn warm_up(repeat: &mut dyn FnMut(u32), duration: Duration) -> u32 {
    const BATCH_NANOS: f64 = 1e5;
    let (start, mut calls, mut fastest) = (Instant::now(), 1, f64::INFINITY);
    loop {
        fastest = fastest.min(batch(repeat, calls));
        calls = ((BATCH_NANOS / fastest) as u32).clamp(1, (16 * calls).min(1 << 20));
        if start.elapsed() >= duration {
            return calls;
        }
    }
}

/// The nanoseconds of each call in a batch.
pub(crate) fn batch(repeat: &mut dyn FnMut(u32), calls: u32) -> f64 {
    let start = Instant::now();
    repeat(calls);
    start.elapsed().as_nanos().max(1) as f64 / f64::from(calls)
}

/// The most bytes that one call holds at once. Blocks that were kept for reuse would hide some.
pub(crate) fn peak_bytes(repeat: &mut dyn FnMut(u32)) -> Result<usize> {
    nd4r_memory::trim();
    Ok(CountingAllocator::measure(|| repeat(1))?.1.peak)
}

impl Summary {
    /// Summarises `samples`. Without any, the figures are NaN.
    pub fn of(samples: &[f64]) -> Self {
        let middle = median(samples.to_vec());
        let distance = median(samples.iter().map(|sample| (sample - middle).abs()).collect());
        Self {
            median: middle,
            spread: if distance == 0.0 { 0.0 } else { distance / middle.abs() },
            min: samples.iter().copied().fold(f64::NAN, f64::min),
            count: samples.len(),
        }
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        len => values[(len - 1) / 2].midpoint(values[len / 2]),
    }
}
