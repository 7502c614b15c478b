//! The suite with a planted regression, which tells how well the gate sees on a machine.
//!
//! Each call is followed by a busy wait of a tenth of its time. That suits calls of 10 µs and more.

use std::time::Instant;

nd4r_perf::main!(|slowed| {
    for (index, benchmark) in nd4r_benches::suite(nd4r_benches::fill).benchmarks().iter().enumerate() {
        slowed.bench(benchmark.name(), move || {
            let mut repeat = nd4r_benches::suite(nd4r_benches::fill).benchmarks()[index].prepare();
            move || {
                let start = Instant::now();
                repeat(1);
                let end = start + start.elapsed().mul_f64(1.1);
                while Instant::now() < end {}
            }
        });
    }
});
