//! Resampling of pictures and selection of boxes.

mod resample;
mod suppression;

pub use nd4r_kernels::resample::Filter;
pub use resample::Resample;
pub use suppression::{BoxFormat, NonMaxSuppression};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Resample>().register::<NonMaxSuppression>();
}
