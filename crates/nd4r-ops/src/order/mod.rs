//! Ops that sort, rank or count values.

pub(crate) fn register(_: &mut crate::Registry) {}
