//! Ops that rearrange elements without looking at them.

pub(crate) fn register(_: &mut crate::Registry) {}
