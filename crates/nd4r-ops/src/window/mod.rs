//! Convolution and pooling.

pub(crate) fn register(_: &mut crate::Registry) {}
