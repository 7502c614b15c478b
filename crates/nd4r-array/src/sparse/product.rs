//! Products with dense data.

use nd4r_ops::numeric::SparseMatMul;

use super::Csr;
use crate::{
    Result,
    math::{Elementwise, Math, Operand, Tensor},
};

impl Csr {
    /// The product with a dense vector or matrix, in their promoted type. If that is a graph's value, the
    /// matrix becomes a constant of the graph.
    ///
    /// ```
    /// use nd4r_array::{Array, Csr};
    ///
    /// let matrix = Csr::from_dense(&Array::from([[2, 0, 0], [0, 0, 3]]))?;
    /// assert_eq!(matrix.matmul(&Array::from([0.5, f64::NAN, 1.0]))?, Array::from([1.0, 3.0]));
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn matmul<M: Math>(&self, dense: &M) -> Result<M::Tensor> {
        let dtype = self.dtype().promote(dense.arg().dtype());
        let (values, dense) = (self.values.cast(dtype)?, dense.cast(dtype)?);
        let inputs = [self.offsets.arg(), self.columns.arg(), values.arg(), dense.arg()];
        M::Tensor::apply(SparseMatMul { columns: self.shape[1] }, &inputs)
    }
}
