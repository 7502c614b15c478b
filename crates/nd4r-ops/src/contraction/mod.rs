//! Matrix products and their epilogues.

mod attention;
mod epilogue;
mod general;
mod matmul;
mod pruned;

pub use attention::Attention;
pub use epilogue::Epilogue;
pub(crate) use epilogue::{Fused, Output, prepare_weights};
pub use general::Contract;
pub use matmul::{MatMul, PackedMatMul, matmul_shape};
pub use nd4r_kernels::gemm::{Blank, Small};
pub use pruned::PrunedMatMul;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Attention>().register::<PrunedMatMul>();
    registry.register::<Contract>().register::<MatMul>().register::<PackedMatMul>();
}
