//! Windows that slide over images and sequences: convolution, correlation and pooling, and their reverses.
//!
//! The shapes of images are `[batch, channels, spatial...]`, with one to three spatial axes. The outputs lie
//! channels last, and an input that does so too is read without a copy.

mod banded;
mod conv;
mod correlate;
mod fold;
mod geometry;
mod pool;
mod transposed;
mod unpool;
mod work;

pub use banded::BandedConvs;
pub use conv::{Conv, PackedConv};
pub use correlate::Correlate;
pub use fold::Fold;
pub use geometry::{Padding, Window};
pub(crate) use geometry::{channels_last, kept_order};
pub use nd4r_kernels::window::{Geometry, Packing, Pooling};
pub use pool::Pool;
pub use transposed::{ConvTranspose, Margin};
pub use unpool::{ArgMaxPool, Unpool};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Conv>().register::<PackedConv>().register::<Correlate>().register::<Pool>();
    registry.register::<BandedConvs>();
    registry.register::<ConvTranspose>().register::<Fold>().register::<ArgMaxPool>().register::<Unpool>();
}
