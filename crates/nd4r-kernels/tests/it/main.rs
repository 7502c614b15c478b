//! The kernels against naive loops.

mod copy;
mod elementwise;
mod products;
mod quantized;
mod random;
mod reduce;
mod sort;
mod sparse;
