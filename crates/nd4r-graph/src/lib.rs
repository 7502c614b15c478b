//! Tensor graphs with nested regions: their builder, their checks and their rewrites.
//!
//! A graph's [`Value`]s have the math vocabulary of arrays, so a function written once can be traced.
//! The [`Builder`] checks each node as it is added, and so a [`Graph`] is always well formed.
//!
//! The vocabulary is that of `nd4r-array`, and `nd4r-exec` runs the graph. The crate `nd4r` has them all.
//!
//! ```
//! use nd4r_array::{DType, prelude::*};
//! use nd4r_graph::{Builder, Dim};
//!
//! let builder = Builder::new();
//! let x = builder.input("x", DType::F32, [Dim::named("rows"), Dim::from(3)])?;
//! let graph = builder.finish([("centred", &x - x.mean(0)?)])?;
//! assert_eq!(graph.inputs()[0].to_string(), "x: float32[rows, 3]");
//! # Ok::<(), nd4r_graph::Error>(())
//! ```
#![forbid(unsafe_code)]

mod builder;
mod check;
mod control;
mod dataflow;
mod error;
mod facts;
mod graph;
mod lists;
mod operators;
mod order;
mod port;
mod print;
mod rewrite;
mod stored;
mod value;

pub use builder::Builder;
pub use control::{Cycle, Limits, MAX_NESTING, Steady};
pub use dataflow::Dataflow;
pub use error::{Error, Result};
pub use facts::{Facts, Known, stand_in};
pub use graph::{Graph, Kind, Loop, Node, Region, ValueId};
pub use lists::ListOp;
pub use order::topological_order;
pub use port::{Datum, Dim, Port, Type, signature};
pub use value::Value;
