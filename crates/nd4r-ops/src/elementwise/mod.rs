//! Element-wise ops: rows of one scalar expression type.

pub(crate) fn register(_: &mut crate::Registry) {}
