//! Vectorised, threaded loops over slices.
//!
//! Each loop is written once, generic over the instruction set, and takes a [`Cpu`] that says which set
//! and which threads to use. The thread count never changes a bit of a result.
//!
//! ```
//! use nd4r_kernels::{Cpu, quantize};
//!
//! let mut codes = [0; 3];
//! let (scale, zero_point) = quantize::dynamic(Cpu::shared(), &[0.0, 2.0, 510.0], &mut codes);
//! assert_eq!((scale, zero_point, codes), (2.0, 0, [0, 1, 255]));
//! ```
//!
//! Most loops serve many types. They take bytes, a `DType` of `nd4r-types` and a `Layout` of `nd4r-indexing`, as
//! the example of [`gemm`] shows.
#![allow(unsafe_code, reason = "inner loops and the thread team need raw pointers")]

pub mod copy;
pub mod elementwise;
pub mod forest;
pub mod fourier;
pub mod gather;
pub mod gemm;
pub mod quantize;
pub mod random;
pub mod reduce;
pub mod resample;
pub mod sort;
pub mod sparse;
pub mod window;

mod cpu;
mod fork;
mod simd;
mod split;
mod team;

pub use cpu::{Cpu, ThreadError};
pub use simd::Isa;
pub use split::{Chunks, Split};
