//! The kernels against naive loops.

mod copy;
mod products;
mod reduce;
mod sort;
