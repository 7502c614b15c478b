//! Ops that fold, scan or normalise along axes.

pub(crate) fn register(_: &mut crate::Registry) {}
