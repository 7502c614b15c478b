//! Seeded random tensors.

pub(crate) fn register(_: &mut crate::Registry) {}
