//! nd4r's benchmarks. Each is defined once, here, for the gate, for Criterion and for the counts.

pub mod arrays;
mod onnx;
pub mod programs;
pub mod reference;
mod sweeps;

use nd4r::{Array, DType, array::Philox};
use nd4r_perf::Suite;

/// Adds every benchmark and sweep.
pub fn fill(suite: &mut Suite) {
    arrays::fill(suite);
    programs::fill(suite);
    onnx::fill(suite);
    sweeps::fill(suite);
}

/// The suite that `fill` makes.
pub fn suite(fill: fn(&mut Suite)) -> Suite {
    let mut suite = Suite::default();
    fill(&mut suite);
    suite
}

/// Standard normal values. Each `seed` gives other ones.
pub fn normal(seed: u64, shape: &[usize], dtype: DType) -> Array {
    Philox::new(seed).normal(0.0, 1.0, shape, dtype).expect("the shape fits in memory")
}

fn floats(seed: u64, shape: &[usize]) -> Array {
    normal(seed, shape, DType::F32)
}
