//! The kernels against naive loops.

mod products;
mod reduce;
mod sort;
