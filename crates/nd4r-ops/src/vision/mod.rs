//! Resampling of pictures and selection of boxes.

pub(crate) fn register(_: &mut crate::Registry) {}
