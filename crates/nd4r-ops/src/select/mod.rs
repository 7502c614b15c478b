//! Ops that pick elements by their positions or values.

mod gather;
mod nonzero;

pub use gather::Gather;
pub use nonzero::NonZero;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Gather>().register::<NonZero>();
}
