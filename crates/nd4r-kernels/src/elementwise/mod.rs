//! Element-wise loops: a [`Func`] names a scalar function, and a [`Plan`] runs a chain of them in one pass.

pub mod math;
pub mod scalar;

mod casts;
mod complex;
mod direct;
mod func;
mod loops;
mod plan;
mod run;
mod table;

pub use direct::{Direct, Given};
pub use func::Func;
pub use plan::{Access, Plan, Planner, Slot};
