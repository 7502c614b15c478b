//! Memory that is measured and bounded, for any Rust program.
//!
//! - [`MemoryReport`], [`available_bytes`], [`measure_peak`] and [`CountingAllocator`] tell what is used.
//! - A [`Buffer`] is aligned, counts against a [`Budget`], and fails with an error instead of aborting.
//! - A [`Workspace`] lets a loop make and drop buffers without allocating.
//!
//! ```
//! use nd4r_memory::Buffer;
//!
//! let buffer = Buffer::zeroed(1000)?;
//! assert_eq!(buffer.as_ptr().addr() % nd4r_memory::ALIGNMENT, 0);
//! assert!(Buffer::zeroed(1 << 60).is_err());
//! # Ok::<(), nd4r_memory::Error>(())
//! ```

mod arena;
mod block;
mod boxed;
pub mod budget;
mod buffer;
mod cache;
mod counting;
#[cfg(feature = "map")]
mod mapping;
mod pages;
mod peak;
mod report;
mod scope;
mod shared;
mod storage;
mod workspace;

pub use block::ALIGNMENT;
pub use boxed::RecycledBox;
pub use budget::{Budget, Reservation};
pub use buffer::Buffer;
pub use cache::trim;
pub use counting::{Allocations, CountingAllocator};
#[cfg(feature = "map")]
pub use mapping::{Mapping, MappingMut};
pub use peak::{Peak, measure_peak, peak_resident_bytes};
pub use report::{ByteCount, MemoryChange, MemoryReport, available_bytes};
pub use shared::SharedStorage;
pub use storage::{Foreign, Storage};
pub use workspace::Workspace;

/// The result of asking for memory or for a figure about it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Memory that cannot be had, or a figure that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request would exceed a [`Budget`].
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
    /// [`CountingAllocator`] is not the global allocator.
    #[error("cannot count allocations: `CountingAllocator` is not the `#[global_allocator]`")]
    NotCounting,
}
