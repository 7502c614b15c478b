//! Times the array rows as `peers/arrays.py` does: `arrays [--json] [--ndarray] [FILTER]`.
//!
//! Unlike the suite, it runs them all in one process, and does not count allocations, which takes time.

use std::time::Duration;

use nd4r_benches::{arrays, reference, suite};
use nd4r_perf::Sampler;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let filter = words.iter().find(|word| !word.starts_with("--")).map_or("", String::as_str);
    let suite = suite(if has("--ndarray") { reference::fill } else { arrays::fill });
    let sampler = Sampler { duration: Duration::from_millis(300), ..Sampler::default() };
    let times = suite.benchmarks().iter().filter_map(|benchmark| {
        let row = benchmark.name().strip_prefix(arrays::PREFIX).filter(|row| row.contains(filter))?;
        let mut repeat = benchmark.prepare();
        Some((row, sampler.time(|| repeat(1)).median / 1e3))
    });
    if has("--json") {
        println!("{}", serde_json::Value::from_iter(times));
    } else {
        times.for_each(|(row, time)| println!("{row:<18} {time:>12.3} µs"));
    }
}
