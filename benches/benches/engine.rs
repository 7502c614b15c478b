//! The suite's benchmarks under Criterion, with `ndarray` and `matrixmultiply` beside those that have a twin.

use std::time::Instant;

use criterion::{Criterion, criterion_group, criterion_main};
use nd4r_benches::{fill, reference, suite};

fn benchmarks(criterion: &mut Criterion) {
    let (ours, twins) = (suite(fill), suite(reference::fill));
    for benchmark in ours.benchmarks() {
        let mut group = criterion.benchmark_group(benchmark.name());
        let twin = twins.benchmarks().iter().find(|twin| twin.name() == benchmark.name());
        for (library, benchmark) in
            [("nd4r", benchmark)].into_iter().chain(twin.map(|twin| ("ndarray", twin)))
        {
            // What a filter leaves out is never prepared.
            let mut prepared = None;
            group.bench_function(library, |bencher| {
                let repeat = prepared.get_or_insert_with(|| benchmark.prepare());
                bencher.iter_custom(|calls| {
                    let start = Instant::now();
                    repeat(calls.try_into().expect("a sample has fewer than 2^32 calls"));
                    start.elapsed()
                });
            });
        }
    }
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
