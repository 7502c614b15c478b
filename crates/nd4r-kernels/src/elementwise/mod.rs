//! Element-wise loops.

pub mod math;
