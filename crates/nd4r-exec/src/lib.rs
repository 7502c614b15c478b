//! Compiles graphs into programs, and runs them.
//!
//! A [`Program`] is one flat list of instructions, in which loops are jumps. It never changes, and threads
//! share it. Each thread has a [`Runner`], which binds the steps to the shapes that it meets, lays their
//! values out in one workspace, and keeps both for as long as the shapes hold.
//!
//! Its graphs come from `nd4r-graph` or `nd4r-onnx`, and its arrays from `nd4r-array`. The crate `nd4r` has them all.
//!
//! ```
//! use nd4r_array::{Array, DType, prelude::*};
//! use nd4r_exec::Program;
//! use nd4r_graph::{Builder, Dim};
//!
//! let builder = Builder::new();
//! let x = builder.input("x", DType::I32, [Dim::named("rows"), Dim::from(2)])?;
//! let program = Program::compile(builder.finish([("flat", x.transpose()?.ravel()?)])?)?;
//!
//! let outputs = program.runner().run([("x", &Array::from_vec(vec![1, 2, 3, 4], &[2, 2])?)])?;
//! assert_eq!(outputs["flat"].as_slice::<i32>()?, [1, 3, 2, 4]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("scalar registers keep narrow types in their low bytes, which assumes little-endian order");

pub mod calibrate;
mod carried;
mod code;
mod compile;
mod datum;
pub mod device;
mod error;
mod estimate;
mod file;
mod frame;
mod ledger;
mod parfor;
mod pool;
mod profile;
mod program;
mod run;
mod runner;
mod scalar;

pub use carried::Carried;
pub use datum::{Input, Outputs};
pub use error::{Error, Result};
pub use estimate::{Caveat, Estimate, FrameEstimate, Given, StepEstimate, Transfer, Unknown};
pub use file::{FileCause, FileError, FileSummary, ProgramFile};
pub use frame::FrameState;
pub use ledger::Cost;
pub use nd4r_graph::Datum;
pub use parfor::{Parfor, Partitioning, Schedule, Task, Workload};
pub use pool::{Pool, PoolOptions};
pub use profile::{FrameProfile, Profile, StepProfile};
pub use program::{Options, Program};
pub use runner::{Cancel, RunOptions, Runner};
