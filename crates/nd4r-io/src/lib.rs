//! Arrays and pictures, from and to files and memory.
//!
//! [`load`] recognises a file by its content, and [`save`] chooses the format by the extension. [`Archive`]
//! describes a file without reading its data, and reads members one at a time. The modules hold what is
//! particular to one format, and each format is behind a feature of its name.
//!
//! A load copies, so nothing depends on the file afterwards. A save replaces the file whole or not at all.
//!
//! ```
//! use nd4r_io::Array;
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("weights.npy");
//! let weights = Array::from_vec(vec![0.5f32, 1.5, 2.5, 3.5], &[2, 2])?;
//! nd4r_io::save(&path, &weights)?;
//! assert_eq!(nd4r_io::load(&path)?, weights);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg_attr(not(feature = "all"), allow(unused, reason = "shared code serves formats that are left out"))]

mod archive;
mod elements;
mod error;
mod format;
mod replace;
mod save;
mod source;

#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "npz")]
pub mod npz;
pub mod picture;
#[cfg(feature = "raw")]
pub mod raw;
#[cfg(feature = "safetensors")]
pub mod safetensors;

pub use archive::{Archive, Description, decode, load, load_all};
pub use elements::ByteOrder;
pub use error::{Cause, Error, Result};
pub use format::Format;
pub use nd4r_array::{self as array, Array, ArrayView, DType};
pub use replace::{Output, write_atomically};
pub use save::{encode, save, save_all};
