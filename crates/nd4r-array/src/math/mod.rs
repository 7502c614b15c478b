//! The math vocabulary that arrays and graph values share.
//!
//! Each family of functions is a trait with a blanket implementation over [`Math`]. They promote types as
//! NumPy does and hand ops to [`Tensor::apply`], which either runs them or adds them to a graph. A function
//! that is generic over [`Tensor`] therefore runs at once on arrays, and can be traced into a program.

mod elementwise;
mod movement;
mod numeric;
mod ordering;
mod products;
mod reductions;
mod selection;
mod tensor;
mod vision;
mod windows;

pub use elementwise::*;
pub use movement::*;
pub use numeric::*;
pub use ordering::*;
pub use products::*;
pub use reductions::*;
pub use selection::*;
pub use tensor::{Arg, Math, Operand, Tensor};
pub use vision::*;
pub use windows::*;
