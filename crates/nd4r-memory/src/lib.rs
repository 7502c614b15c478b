//! Aligned buffers that fail with an error instead of aborting, the budget that they count against, and
//! reports of what the process holds.
//!
//! ```
//! use nd4r_memory::Buffer;
//!
//! let buffer = Buffer::zeroed(1000)?;
//! assert_eq!(buffer.as_ptr().addr() % nd4r_memory::ALIGNMENT, 0);
//! assert!(Buffer::zeroed(1 << 60).is_err());
//! # Ok::<(), nd4r_memory::Error>(())
//! ```

mod block;
pub mod budget;
mod buffer;
mod cache;
#[cfg(feature = "map")]
mod mapping;
mod report;
mod storage;

pub use block::ALIGNMENT;
pub use buffer::Buffer;
pub use cache::trim;
#[cfg(feature = "map")]
pub use mapping::{Mapping, MappingMut};
pub use report::{ByteCount, available_bytes, peak_resident_bytes};
pub use storage::{Foreign, Storage};

/// The result of asking for memory or for a figure about it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Memory that cannot be had, or a figure that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request would take the process past its [`budget`].
    #[error(
        "out of memory: {} more is needed, and {} of the {} allowed is in use",
        ByteCount(*needed), ByteCount(*used), ByteCount(*allowed)
    )]
    OverBudget {
        /// The bytes asked for.
        needed: usize,
        /// The bytes already held.
        used: usize,
        /// The limit.
        allowed: usize,
    },
    /// The system refused this many bytes.
    #[error("out of memory: the system refused {}", ByteCount(*.0))]
    Refused(usize),
    /// The system does not tell the named figure.
    #[error("cannot read {0} on this system")]
    Unreadable(&'static str),
}
