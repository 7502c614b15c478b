//! The kernels against naive loops.

mod copy;
mod elementwise;
mod products;
mod random;
mod reduce;
mod sort;
mod sparse;
