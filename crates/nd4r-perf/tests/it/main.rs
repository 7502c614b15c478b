//! Tests of definitions, fits, profiles and the gate.

mod definition;
mod fit;
#[cfg(feature = "gate")]
mod gate;
mod profile;
#[cfg(feature = "report")]
mod report;
#[cfg(feature = "gate")]
mod revision;
mod sampler;
#[cfg(feature = "gate")]
mod verdict;

use std::{fmt::Debug, path::PathBuf};

#[track_caller]
fn assert_fails<T: Debug>(outcome: nd4r_perf::Result<T>, expected: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

fn data(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/data", name].iter().collect()
}

/// Seeded values, uniform from -1 to 1.
fn noise(mut state: u64) -> impl FnMut() -> f64 {
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }
}
