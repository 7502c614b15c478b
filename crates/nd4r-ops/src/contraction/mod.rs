//! Matrix products and their epilogues.

mod epilogue;
mod general;
mod matmul;

pub use epilogue::Epilogue;
pub(crate) use epilogue::{Fused, Output, prepare_weights};
pub use general::Contract;
pub use matmul::{MatMul, PackedMatMul, matmul_shape};
pub use nd4r_kernels::gemm::Small;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Contract>().register::<MatMul>().register::<PackedMatMul>();
}
