//! Ops that make tensors from a few numbers.

mod fill;
mod range;

pub use fill::{Fill, FullLike};
pub use range::Range;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Fill>().register::<FullLike>().register::<Range>();
}

/// The value of an input that holds a shape.
pub(crate) fn shape_from(input: &crate::Fact<'_>) -> crate::Result<nd4r_indexing::Shape> {
    let sizes = input.integers("the shape")?;
    let size =
        |&size| usize::try_from(size).map_err(|_| crate::invalid!("shape {sizes:?} has a negative size"));
    let shape = sizes.iter().map(size).collect::<crate::Result<nd4r_indexing::Shape>>()?;
    nd4r_indexing::element_count(&shape)?;
    Ok(shape)
}
