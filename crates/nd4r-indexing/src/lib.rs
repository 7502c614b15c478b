//! Shapes, strides, broadcasting and NumPy's index expressions: where each element of a tensor lies in a flat buffer.
//!
//! The crate knows nothing of element types or of who owns the data.
//!
//! ```
//! use nd4r_indexing::{Index, Layout, idx};
//!
//! let data = [1, 2, 3, 4, 5, 6];
//! let transposed = Layout::contiguous(&[2, 3])?.permute(&[1, 0])?;
//! let seen: Vec<i32> = transposed.offsets().map(|at| data[at]).collect();
//! assert_eq!(seen, [1, 4, 2, 5, 3, 6]);
//!
//! let backwards: Index = idx![1.., ..;-1];
//! assert!(backwards.view(&transposed)?.offsets().map(|at| data[at]).eq([5, 2, 6, 3]));
//!
//! let (corners, shape) = "[0, -1], [0, -1]".parse::<Index>()?.select(&data, &transposed)?;
//! assert_eq!((corners, &shape[..]), (vec![1, 6], &[2][..]));
//! # Ok::<(), nd4r_indexing::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod copy;
mod error;
mod index;
mod interval;
mod layout;
pub mod mask;
mod picks;
mod runs;
mod shape;
mod subarrays;
mod views;

pub use error::{Error, Result};
pub use index::{
    Bounds, Index, IndexKind, Int, IntoIndex, Key, Literal, MAX_INDEX_TEXT, NDIndex, Nested, Values,
};
pub use interval::{Interval, Positions};
pub use layout::Layout;
pub use picks::Picks;
pub use runs::Runs;
pub use shape::{
    Dims, MAX_RANK, Shape, broadcast_shapes, element_count, resolve_axes, resolve_axis, resolve_index,
};
pub use subarrays::Subarrays;
