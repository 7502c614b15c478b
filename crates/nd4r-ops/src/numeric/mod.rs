//! Sparse products, interpolation, and behind features of their names, `linalg` and `fft`.

#[cfg(feature = "fft")]
mod fft;
mod interp;
#[cfg(feature = "linalg")]
mod linalg;
mod sparse;

#[cfg(feature = "fft")]
pub use fft::{Fft, FftNorm, Transform};
pub use interp::Interp;
#[cfg(feature = "linalg")]
pub use linalg::{Basis, Linalg};
pub use sparse::SparseMatMul;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Interp>().register::<SparseMatMul>();
    #[cfg(feature = "fft")]
    registry.register::<Fft>();
    #[cfg(feature = "linalg")]
    registry.register::<Linalg>();
}
