//! Shapes, strides and broadcasting: where each element of a tensor lies in a flat buffer.
//!
//! The crate knows nothing of element types or of who owns the data.
//!
//! ```
//! use nd4r_indexing::Layout;
//!
//! let data = [1, 2, 3, 4, 5, 6];
//! let transposed = Layout::contiguous(&[2, 3])?.permute(&[1, 0])?;
//! let seen: Vec<i32> = transposed.offsets().map(|at| data[at]).collect();
//! assert_eq!(seen, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), nd4r_indexing::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod copy;
mod error;
mod interval;
mod layout;
mod picks;
mod runs;
mod shape;
mod views;

pub use error::{Error, Result};
pub use interval::{Interval, Positions};
pub use layout::Layout;
pub use picks::Picks;
pub use runs::Runs;
pub use shape::{
    Dims, MAX_RANK, Shape, broadcast_shapes, element_count, resolve_axes, resolve_axis, resolve_index,
};
