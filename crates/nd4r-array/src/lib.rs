//! N-dimensional arrays whose element type is chosen at run time, with NumPy's answers.
//!
//! [`Array`] owns shared, copy-on-write storage. [`ArrayView`] and [`ArrayViewMut`] borrow. The math is in
//! the traits of the `prelude`, behind the default `ops` feature.
//!
//! ```
//! use nd4r_array::Array;
//!
//! let a = Array::from_vec(vec![1, 2, 3, 4, 5, 6], &[2, 3])?;
//! assert_eq!(a.shape(), [2, 3]);
//! assert_eq!(a.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
//! # Ok::<(), nd4r_array::Error>(())
//! ```
#![forbid(unsafe_code)]

mod array;
mod compare;
mod construct;
mod error;
mod index;
mod print;
mod sparse;
mod view;
mod view_mut;

#[cfg(feature = "ops")]
mod eager;
#[cfg(feature = "ndarray")]
mod interop;
#[cfg(feature = "ops")]
pub mod math;
#[cfg(feature = "ops")]
mod random;
#[cfg(feature = "serde")]
mod serialize;

pub use array::Array;
pub use compare::{Comparison, Difference, Tolerance, compare};
pub use construct::Nested;
#[cfg(feature = "ops")]
pub use eager::{evaluate, evaluate_into};
pub use error::{Error, Result};
pub use index::{Coordinates, IndexArray, Source};
pub use nd4r_indexing::{Index, Interval, IntoIndex, Layout, NDIndex, Shape, idx};
pub use nd4r_types::{Complex32, Complex64, DType, Element, Scalar, bf16, f16};
#[cfg(feature = "ops")]
pub use random::{Philox, Seed};
pub use sparse::Csr;
pub use view::ArrayView;
pub use view_mut::ArrayViewMut;

/// The traits that hold the math vocabulary.
#[cfg(feature = "ops")]
pub mod prelude {
    pub use crate::{idx, math::*};
}
