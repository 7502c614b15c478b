//! Windows that slide over images and sequences: convolution, correlation and pooling.
//!
//! The shapes of images are `[batch, channels, spatial...]`, with one to three spatial axes. The outputs lie
//! channels last, and an input that does so too is read without a copy.

mod conv;
mod correlate;
mod geometry;
mod pool;
mod work;

pub use conv::{Conv, PackedConv};
pub use correlate::Correlate;
pub use geometry::{Padding, Window};
pub use nd4r_kernels::window::{Packing, Pooling};
pub use pool::Pool;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Conv>().register::<PackedConv>().register::<Correlate>().register::<Pool>();
}
