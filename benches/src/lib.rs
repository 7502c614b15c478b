//! What the benchmarks share: their data, and the timer that the peers' scripts use too.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use nd4r::{Array, DType, array::Philox};

/// Standard normal values. Each `seed` gives other ones.
pub fn normal(seed: u64, shape: &[usize], dtype: DType) -> Array {
    Philox::new(seed).normal(0.0, 1.0, shape, dtype).expect("the shape fits in memory")
}

/// The median time of a call, from batches of about 200 µs over 0.3 s. It includes dropping the result.
pub fn microseconds<T>(mut call: impl FnMut() -> T) -> f64 {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(call())));
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    batch(1);
    let calls = ((2e-4 / batch(1)) as u32).clamp(1, 10_000);
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed() < Duration::from_millis(300) {
        times.push(batch(calls));
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2] * 1e6
}
