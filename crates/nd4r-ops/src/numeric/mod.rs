//! Decompositions, transforms and interpolation.

pub(crate) fn register(_: &mut crate::Registry) {}
