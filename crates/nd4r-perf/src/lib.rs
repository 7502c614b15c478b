//! Measures closures, fits cost functions to them, and catches their regressions.
//!
//! A [`PerfTestDef`] says what to sweep. A [`Sampler`] takes the samples, a [`Model`] is fitted to them, and
//! a [`Profile`] keeps the resulting [`CostFunction`]s for one machine. The module `gate`, behind the feature
//! of that name, runs benchmark suites and fails on a regression.
//!
//! ```
//! use nd4r_perf::{Error, Measure, PerfTestDef, Sampler, Variable};
//!
//! let lengths = Variable::size("n", 100, 10_000, 6).logarithmic();
//! let sweep = PerfTestDef::new("sum", Measure::Time, [lengths]).sweep(&Sampler::default(), |point| {
//!     let values = vec![1.0f32; point.count("n")];
//!     Ok::<_, Error>(move || values.iter().sum::<f32>())
//! })?;
//! let cost = sweep.fit()?;
//! println!("{cost}, within {:.0}%", 100.0 * cost.held_out_error());
//! assert!(!cost.predict(&[5e3]).extrapolated && cost.predict(&[1e9]).extrapolated);
//! # Ok::<(), Error>(())
//! ```
#![forbid(unsafe_code)]

mod cost;
mod definition;
mod error;
mod fit;
#[cfg(feature = "gate")]
pub mod gate;
mod least_squares;
mod machine;
mod model;
mod profile;
#[cfg(feature = "report")]
mod report;
mod sampler;
mod store;
mod sweep;

pub use cost::{Cliff, CostFunction, Prediction};
pub use definition::{Format, Kind, Measure, PerfTestDef, Spacing, Variable};
pub use error::{Error, Result};
#[cfg(feature = "gate")]
pub use gate::Suite;
pub use machine::Machine;
pub use model::{Cliffs, Model};
pub use nd4r_memory::CountingAllocator;
pub use profile::Profile;
pub use sampler::{Sampler, Summary};
pub use sweep::{Point, Sample, Sweep};

#[cfg(all(doctest, feature = "gate"))]
#[doc = include_str!("../../../docs/benchmarks.md")]
struct Manual;
