//! Indexing, gathers and scatters.

use nd4r_ops::select::Gather;

use super::{Math, Operand, Tensor};
use crate::Result;

/// Functions that read or replace the elements which indices or masks pick. Indices may count from the end.
pub trait Selection: Math {
    /// The slices at `indices` along `axis`, which the axes of the indices replace.
    fn take(&self, indices: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Gather { axis }, &[self.arg(), indices.arg()])
    }
}

impl<M: Math> Selection for M {}
