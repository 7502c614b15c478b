//! What work a step is, and how long this machine takes over it.
//!
//! A bound [`Step`](crate::Step) describes itself as [`Work`]: a class of [`Kernel`] and plain quantities. The
//! [`Costs`] of a [`Context`](crate::Context) price those, on one thread and on all, and ops choose by the price.
//!
//! ```
//! use nd4r_ops::{Context, Cpu, cost::Work};
//!
//! let context = Context::new(Cpu::new(2)?);
//! let (small, large) = (Work::copy(100), Work::copy(100 << 20));
//! assert_eq!([small, large].map(|work| context.cpu_for_work(&work).threads()), [1, 2]);
//! assert!(context.costs().nanos(&large, 2, 0.0) > 1e6);
//! # Ok::<(), nd4r_ops::ThreadError>(())
//! ```

mod defaults;
mod table;
mod work;

pub use table::{Costs, KernelCosts, TERMS, Terms};
pub use work::{Kernel, Work};
