//! Ops that pick elements by their positions or values.

mod address;
mod forest;
mod gather;
mod masks;
mod scatter;
mod segment;

pub use address::{Address, Indexer};
pub use forest::Forest;
pub use gather::{Gather, Pick};
pub use masks::{Compress, NonZero};
pub use nd4r_kernels::forest::Tally;
pub use nd4r_kernels::gather::{Combine, gather};
pub use scatter::Scatter;
pub use segment::{Fold, Segment};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Forest>();
    registry.register::<Gather>().register::<Pick>();
    registry.register::<Compress>().register::<NonZero>();
    registry.register::<Scatter>().register::<Segment>();
}
