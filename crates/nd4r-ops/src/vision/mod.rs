//! Resizing and warping of pictures, and pooling and selection of boxes.

mod blocks;
mod deform;
mod grid;
mod regions;
mod resample;
mod resize;
mod sampling;
mod suppression;

pub use blocks::Blocks;
pub use deform::DeformedWindows;
pub use grid::{AffineGrid, GridFilter, GridSample, Outside};
pub use nd4r_kernels::resample::Filter;
pub use regions::{RoiMethod, RoiPool};
pub use resample::Resample;
pub use resize::{Aspect, Coordinates, Resize, ResizeMode, Rounding};
pub use suppression::{BoxFormat, NonMaxSuppression};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Blocks>().register::<Resample>().register::<Resize>();
    registry.register::<AffineGrid>().register::<GridSample>().register::<DeformedWindows>();
    registry.register::<RoiPool>().register::<NonMaxSuppression>();
}
