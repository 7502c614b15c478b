//! Runs programs on a GPU, through Vulkan, Metal or DirectX 12. No vendor's toolkit is needed.
//!
//! A [`Gpu`] is a [`Device`](nd4r_exec::device::Device): it supplies memory, a queue and compute shaders, and all
//! else is the [`Program`](nd4r_exec::Program) that runs on the CPU. Steps without a shader still do.
//!
//! ```no_run
//! use nd4r_array::{Array, DType, prelude::*};
//! use nd4r_exec::Program;
//! use nd4r_gpu::Gpu;
//! use nd4r_graph::Builder;
//!
//! let builder = Builder::new();
//! let x = builder.input("x", DType::F32, [2, 2])?;
//! let graph = builder.finish([("y", x.matmul(&x)?.tanh()?)])?;
//!
//! let gpu = Gpu::open()?;
//! let mut runner = Program::compile_with(graph, gpu.options())?.runner();
//! let x = Array::from_vec(vec![0.1f32, 0.2, 0.3, 0.4], &[2, 2])?;
//! println!("{} on {gpu}", runner.run([("x", &x)])?["y"]);
//!
//! // Device arrays pass from one run to the next without a transfer.
//! let mut state = gpu.upload(&x)?;
//! for _ in 0..10 {
//!     state = runner.run_on_device([("x", &state)], Default::default())?.remove(0);
//! }
//! println!("{}", *state.map()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache;
mod context;
mod gpu;
mod kernels;
mod memory;
mod pipeline;
mod queue;
mod shader;

pub use cache::CacheState;
pub use gpu::{Gpu, GpuOptions, Usage};
pub use nd4r_exec::device::{DeviceArray, Mapped, MappedMut};
