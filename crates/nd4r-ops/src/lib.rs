//! Tensor operations, each defined once over borrowed views.
//!
//! An [`Op`] goes through up to four stages: *infer* gives its output types and shapes, *prepare* packs its
//! constants, *bind* turns concrete layouts into a [`Step`], and the step *runs* into storage that the
//! caller supplies. An eager call does them all; a compiled program keeps the steps.
//!
//! Ops never promote types and never allocate their outputs. The documentation of [`Op`] shows how to
//! define one outside this crate, which also takes `nd4r-types`, `nd4r-indexing` and `serde`. `nd4r-array` runs
//! ops on arrays.
#![forbid(unsafe_code)]

mod context;
mod error;
mod integers;
mod op;
mod pipeline;
mod registry;
mod staging;
mod step;
mod view;

pub mod contraction;
pub mod cost;
pub mod elementwise;
pub mod fused;
pub mod generate;
pub mod movement;
pub mod numeric;
pub mod order;
pub mod quantize;
pub mod random;
pub mod reduction;
pub mod select;
pub mod vision;
pub mod window;

pub use context::Context;
pub use error::{Error, Result};
pub use integers::Integers;
pub use nd4r_kernels::{Chunks, Cpu, Isa, ThreadError, copy};
pub use op::{Binding, Inferred, Named, Need, Op, Packed, PerOutput, Prepared, arity};
pub use registry::Registry;
pub use staging::Staging;
pub use step::{Allocate, Call, Step};
pub use view::{Fact, View, elements, elements_mut};
