//! The kernels against naive loops.

mod reduce;
