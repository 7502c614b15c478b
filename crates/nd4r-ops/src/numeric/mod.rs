//! Sparse products, determinants, interpolation, and behind features of their names, `linalg` and `fft`.

mod det;
#[cfg(feature = "fft")]
mod fft;
mod interp;
#[cfg(feature = "linalg")]
mod linalg;
mod sparse;

pub use det::Det;
#[cfg(feature = "fft")]
pub use fft::{Dft, Fft, FftNorm, Transform};
pub use interp::Interp;
#[cfg(feature = "linalg")]
pub use linalg::{Basis, Linalg};
pub use sparse::SparseMatMul;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Det>().register::<Interp>().register::<SparseMatMul>();
    #[cfg(feature = "fft")]
    registry.register::<Dft>().register::<Fft>();
    #[cfg(feature = "linalg")]
    registry.register::<Linalg>();
}
