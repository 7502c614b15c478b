//! Ops that pick elements by their positions or values.

mod nonzero;

pub use nonzero::NonZero;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<NonZero>();
}
