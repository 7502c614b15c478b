//! Ops that make tensors from a few numbers.

pub(crate) fn register(_: &mut crate::Registry) {}
