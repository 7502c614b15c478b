//! Element types: their names and sizes, NumPy 2's promotion rules, and conversion between them.
//!
//! ```
//! use nd4r_types::{DType, Scalar};
//!
//! assert_eq!(DType::U8.promote(DType::I8), DType::I16);
//! assert_eq!(DType::F32.promote_weak(Scalar::from(0.5)), DType::F32);
//! ```
#![forbid(unsafe_code)]

mod coded;
mod convert;
mod dtype;
mod element;
mod promote;
mod scalar;

pub use convert::converter;
pub use dtype::{DType, Kind};
pub use element::{Bool, Element, Stored};
pub use half::{bf16, f16};
pub use num_complex::{Complex, Complex32, Complex64};
pub use scalar::Scalar;

/// A name or a value that no element type can stand for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text names no type.
    #[error("{0:?} is not an element type; expected one of {names}", names = DType::ALL.map(DType::name).join(", "))]
    UnknownName(String),
    /// The integer does not fit the type.
    #[error("{0} is out of range for {1}")]
    OutOfRange(i128, DType),
}
