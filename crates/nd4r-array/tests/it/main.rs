//! Tests of arrays that need no graph.

mod compare;
mod construct;
mod index;
#[cfg(feature = "ndarray")]
mod interop;
mod print;
#[cfg(feature = "serde")]
mod serialize;
mod sparse;
