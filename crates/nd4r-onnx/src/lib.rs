//! Reads ONNX models into graphs, which `nd4r-exec` runs. It needs no `protoc` and no build script.
//!
//! ```no_run
//! use nd4r_onnx::Model;
//!
//! let model = Model::open("resnet18.onnx")?;
//! println!("{}", model.summary());
//! let graph = model.into_graph()?;
//! # Ok::<(), nd4r_onnx::Error>(())
//! ```
#![forbid(unsafe_code)]

mod data;
mod error;
mod external;
mod function;
mod import;
mod model;
mod node;
mod operators;
mod order;
mod proto;
mod reader;
mod sparse;
mod summary;
mod tensor;

pub use data::load_datum;
pub use error::{Error, Result};
pub use model::{Model, OPSETS};
pub use operators::supported_operators;
pub use summary::Summary;
