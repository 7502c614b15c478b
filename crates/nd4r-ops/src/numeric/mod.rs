//! Sparse products, linear algebra, Fourier transforms and interpolation.

mod sparse;

pub use sparse::SparseMatMul;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<SparseMatMul>();
}
