//! Tests of arrays that need no graph.

mod compare;
mod index;
//! What arrays do by themselves. The math vocabulary is tested with the programs that it also builds.

mod construct;
#[cfg(feature = "ndarray")]
mod interop;
mod print;
#[cfg(feature = "serde")]
mod serialize;
mod sparse;
