//! Generated tensors, calculus, and behind the `fft` and `linalg` features, Fourier transforms and solvers.

mod calculus;
#[cfg(feature = "fft")]
mod fourier;
mod generate;
#[cfg(feature = "linalg")]
mod linalg;

pub use calculus::Calculus;
#[cfg(feature = "fft")]
pub use fourier::{FftNorm, Fourier};
pub use generate::Fills;
#[cfg(feature = "linalg")]
pub use linalg::LinearAlgebra;
