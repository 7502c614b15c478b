//! Matrix products and their epilogues.

pub(crate) fn register(_: &mut crate::Registry) {}
