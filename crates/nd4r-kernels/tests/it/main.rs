//! The kernels against naive loops.

mod copy;
mod products;
mod random;
mod reduce;
mod sort;
mod sparse;
