//! Element-wise ops: rows of one scalar expression type.

mod expr;
mod lower;
mod map;

pub use expr::{Constant, Expr, Id, Node};
pub use lower::InPlace;
pub use map::Map;
pub use nd4r_kernels::elementwise::{Direct, Func, Given, scalar};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Map>();
}
