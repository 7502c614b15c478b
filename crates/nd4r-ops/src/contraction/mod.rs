//! Matrix products and their epilogues.

mod epilogue;
mod matmul;

pub use epilogue::Epilogue;
pub(crate) use epilogue::{Fused, Output, prepare_weights};
pub use matmul::{MatMul, PackedMatMul, matmul_shape};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<MatMul>().register::<PackedMatMul>();
}
