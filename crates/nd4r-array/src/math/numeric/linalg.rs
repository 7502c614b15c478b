//! Solving with matrices and factorising them.

use nd4r_ops::numeric::{Basis, Linalg};

use crate::{
    Result,
    math::{Arg, Math, Operand, Tensor},
};

/// `numpy.linalg`, on the matrices in the last two axes.
///
/// Arithmetic is in double precision, and results are single only if the inputs are. A singular matrix, or
/// one that is not positive definite, is an error that gives its position in the stack. NaN and infinity
/// spread through `solve`, `inv`, `det` and `lu`, and are an error in the other factorisations. The signs of
/// singular vectors and eigenvectors are arbitrary, and may differ from NumPy's.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let a = Array::from([[4.0, 2.0], [2.0, 5.0]]);
/// assert_eq!(a.solve(Array::from([8.0, 12.0]))?, Array::from([1.0, 2.0]));
/// assert_eq!(a.cholesky()?, Array::from([[2.0, 0.0], [1.0, 2.0]]));
///
/// let error = Array::from([[[1.0]], [[0.0]]]).inv().unwrap_err();
/// assert_eq!(error.to_string(), "the matrix at position [1] is singular");
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait LinearAlgebra: Math {
    /// The `x` with `self @ x = b`. `b` is one vector, or a stack of matrices that broadcasts with `self`.
    fn solve(&self, b: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Solve, &[self.arg(), b.arg()])
    }

    /// The inverse.
    fn inv(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Inverse, &[self.arg()])
    }

    /// The determinant.
    fn det(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Determinant, &[self.arg()])
    }

    /// The determinant's sign and the logarithm of its magnitude, which do not overflow.
    fn slogdet(&self) -> Result<[Self::Tensor; 2]> {
        outputs(Linalg::LogDeterminant, &[self.arg()])
    }

    /// The shortest `x` that minimises `|self @ x - b|`, then the squared residual of each column of `b`, the
    /// rank, and the singular values. Those up to `rcond` times the largest count as zero.
    ///
    /// Unlike NumPy's, it takes stacks, and so gives the residuals whatever the rank.
    fn lstsq(&self, b: impl Operand<Self::Tensor>, rcond: Option<f64>) -> Result<[Self::Tensor; 4]> {
        outputs(Linalg::LeastSquares { cutoff: rcond }, &[self.arg(), b.arg()])
    }

    /// The lower triangular `l` with `self = l @ lᴴ`. Only the lower triangle of `self` is read.
    fn cholesky(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Cholesky, &[self.arg()])
    }

    /// `[rows, l, u]` with `self = l[rows] @ u`, as SciPy's `lu` gives with `p_indices=True`.
    fn lu(&self) -> Result<[Self::Tensor; 3]> {
        outputs(Linalg::Lu, &[self.arg()])
    }

    /// `[q, r]` with `self = q @ r`: orthonormal columns, as many as the shorter side has, and an upper
    /// triangle.
    fn qr(&self) -> Result<[Self::Tensor; 2]> {
        outputs(Linalg::Qr(Basis::Reduced), &[self.arg()])
    }

    /// Like [`qr`](Self::qr), with a square `q`.
    fn qr_complete(&self) -> Result<[Self::Tensor; 2]> {
        outputs(Linalg::Qr(Basis::Complete), &[self.arg()])
    }

    /// The `r` of [`qr`](Self::qr) alone.
    fn qr_r(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Qr(Basis::Omitted), &[self.arg()])
    }

    /// `[u, s, vh]` with `self = u @ diag(s) @ vh` and `s` falling. With `full_matrices`, `u` and `vh` are square.
    fn svd(&self, full_matrices: bool) -> Result<[Self::Tensor; 3]> {
        outputs(Linalg::Svd(if full_matrices { Basis::Complete } else { Basis::Reduced }), &[self.arg()])
    }

    /// The singular values, falling.
    fn svdvals(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Svd(Basis::Omitted), &[self.arg()])
    }

    /// The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns. Only the lower triangle
    /// is read.
    fn eigh(&self) -> Result<[Self::Tensor; 2]> {
        outputs(Linalg::Eigh { vectors: true }, &[self.arg()])
    }

    /// The eigenvalues of [`eigh`](Self::eigh) alone.
    fn eigvalsh(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(Linalg::Eigh { vectors: false }, &[self.arg()])
    }
}

impl<M: Math> LinearAlgebra for M {}

fn outputs<T: Tensor, const N: usize>(op: Linalg, inputs: &[Arg<'_, T>]) -> Result<[T; N]> {
    let mut outputs = T::apply_all(op, inputs)?.into_iter();
    Ok(std::array::from_fn(|_| outputs.next().expect("the routine has this many outputs")))
}
