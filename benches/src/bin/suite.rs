//! The whole suite, as `nd4r-perf`'s command.

nd4r_perf::main!(nd4r_benches::fill);
