//! A pure-Rust tensor engine. It computes on arrays with NumPy's answers, and compiles ONNX models and
//! graphs with loops into programs.
//!
//! ```
//! use nd4r::prelude::*;
//!
//! let x = Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let centred = &x - x.mean(0)?;
//! assert_eq!(centred.to_vec::<f32>()?, [-1.0, -1.0, 1.0, 1.0]);
//! # Ok::<(), nd4r::Error>(())
//! ```
//!
//! ```no_run
//! let program = nd4r::load_program("model.onnx")?;
//! let outputs = program.runner().run([("x", &nd4r::load("input.npy")?)])?;
//! println!("{}", outputs["logits"]);
//! # Ok::<(), nd4r::Error>(())
//! ```
//!
//! Each module but `example` and `prelude` is a crate that can also be used alone.
#![forbid(unsafe_code)]

#[cfg(all(feature = "exec", feature = "io"))]
mod decoder;
mod error;
pub mod example;
#[cfg(feature = "exec")]
mod program;

#[cfg(all(feature = "exec", feature = "io"))]
pub use decoder::{ImageDecoder, PixelFormat};
pub use error::{Error, Result};
pub use nd4r_array::{self as array, Array, ArrayView, ArrayViewMut, DType, Scalar};
#[cfg(feature = "exec")]
pub use nd4r_exec::{
    self as exec, Carried, Options, Pool, Program, ProgramFile, RunOptions, Runner, calibrate::use_profile,
};
#[cfg(feature = "gpu")]
pub use nd4r_gpu::{self as gpu, Gpu};
#[cfg(feature = "exec")]
pub use nd4r_graph::{self as graph, Builder, Dim, Value};
pub use nd4r_indexing as indexing;
#[cfg(feature = "io")]
pub use nd4r_io::{self as io, load, save};
pub use nd4r_memory as memory;
#[cfg(feature = "onnx")]
pub use nd4r_onnx as onnx;
#[cfg(feature = "ops")]
pub use nd4r_ops::{self as ops, Cpu};
#[cfg(feature = "exec")]
pub use nd4r_perf as perf;
pub use nd4r_types as types;
#[cfg(feature = "exec")]
pub use program::*;

/// The array types and the math vocabulary.
pub mod prelude {
    #[cfg(feature = "ops")]
    pub use nd4r_array::prelude::*;

    pub use crate::{Array, ArrayView, ArrayViewMut, DType};
}

#[cfg(all(doctest, feature = "io", feature = "onnx"))]
#[doc = include_str!("../../../docs/arrays.md")]
#[doc = include_str!("../../../docs/numpy.md")]
#[doc = include_str!("../../../docs/pictures.md")]
#[doc = include_str!("../../../docs/graphs.md")]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/transformers.md")]
#[doc = include_str!("../../../docs/memory.md")]
#[doc = include_str!("../../../docs/program-files.md")]
#[doc = include_str!("../../../docs/costs.md")]
#[doc = include_str!("../../../README.md")]
struct Manual;

#[cfg(all(doctest, feature = "gpu", feature = "io", feature = "onnx"))]
#[doc = include_str!("../../../docs/gpu.md")]
struct GpuManual;
