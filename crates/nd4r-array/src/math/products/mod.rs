//! Matrix and tensor products.

mod einsum;
mod term;

pub use einsum::einsum;
use nd4r_memory::Buffer;
pub use nd4r_ops::contraction::matmul_shape;
use nd4r_ops::{
    Context,
    contraction::{Contract, MatMul, Small},
    elementwise::{Func, Map},
    ensure,
    movement::Reshape,
};
pub(super) use term::{Term, combine};

use super::{Arg, IntList, Math, Operand, Tensor};
use crate::{Array, Layout, Result};

/// Products with NumPy's meanings. The operands are promoted to one type, in which integers wrap.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let a = Array::from_vec(vec![1, 2, 3, 4], &[2, 2])?;
/// let x = Array::from_vec(vec![0.5, 1.0], &[2])?;
/// assert_eq!(a.matmul(&x)?.to_vec::<f64>()?, [2.5, 5.5]);
/// assert_eq!(a.tensordot(&a, [0, 1], [0, 1])?.item::<i32>()?, 30);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Products: Math {
    /// The product of the matrices in the last two axes. The other axes broadcast, and a vector counts as a
    /// row on the left and as a column on the right. [`matmul_shape`] gives the shape beforehand.
    #[inline]
    fn matmul(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        Self::Tensor::apply_matmul(self.arg(), other.arg())
    }

    /// Sums over the last axis of `self` and the last but one of `other`, or its only one. For vectors and
    /// matrices that is [`matmul`](Self::matmul), and with a scalar it is a plain multiplication.
    fn dot(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let (left, right) = (self.arg(), other.arg());
        match (left.ndim()?, right.ndim()?) {
            (0, _) | (_, 0) => combine(Map::func(Func::Mul), left, right),
            (_, 1 | 2) => self.matmul(right),
            _ => self.tensordot(right, -1, -2),
        }
    }

    /// Sums over the last axis of both. With a scalar it is a plain multiplication.
    fn inner(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let (left, right) = (self.arg(), other.arg());
        if left.ndim()? == 0 || right.ndim()? == 0 { self.dot(right) } else { self.tensordot(right, -1, -1) }
    }

    /// The matrix of each element of `self` times each element of `other`.
    fn outer(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let (column, row) = (reshaped(self.arg(), &[-1, 1])?, reshaped(other.arg(), &[1, -1])?);
        combine(Map::func(Func::Mul), column.arg(), row.arg())
    }

    /// The inner product of the flattened operands, with `self` conjugated.
    fn vdot(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let (left, right) = (conjugated(reshaped(self.arg(), &[-1])?)?, reshaped(other.arg(), &[-1])?);
        combine(MatMul::default(), left.arg(), right.arg())
    }

    /// Sums over `axes` of `self` in step with `other_axes` of `other`. The result has the remaining axes of
    /// `self`, and then those of `other`.
    fn tensordot(
        &self,
        other: impl Operand<Self::Tensor>,
        axes: impl IntList,
        other_axes: impl IntList,
    ) -> Result<Self::Tensor> {
        let (axes, other_axes) = (axes.to_list(), other_axes.to_list());
        ensure!(axes.len() == other_axes.len(), "cannot pair the axes {axes:?} with {other_axes:?}");
        let summed = axes.into_iter().zip(other_axes).map(|(left, right)| [left as isize, right as isize]);
        combine(Contract { summed: summed.collect(), ..Contract::default() }, self.arg(), other.arg())
    }
}

impl<M: Math> Products for M {}

#[inline]
pub(super) fn through_op<T: Tensor>(left: Arg<'_, T>, right: Arg<'_, T>) -> Result<T> {
    combine(MatMul::default(), left, right)
}

/// The product of arrays, which skips the op if they are small matrices.
pub(super) fn on_arrays(left: Arg<'_, Array>, right: Arg<'_, Array>) -> Result<Array> {
    if let (Arg::View(a), Arg::View(b)) = (left, right)
        && let (&[rows, depth], &[other_depth, columns]) = (a.shape(), b.shape())
        && (depth, a.dtype()) == (other_depth, b.dtype())
        && let Some(small) = Small::new(a.dtype(), [rows, depth, columns])
        && a.layout().is_contiguous()
        && b.layout().is_contiguous()
    {
        let mut buffer = Buffer::recycled(rows * columns * a.dtype().size())?;
        small.run(Context::shared().cpu().isa(), a.bytes(), b.bytes(), &mut buffer);
        return Ok(Array::from_buffer(buffer, a.dtype(), Layout::contiguous(&[rows, columns])?));
    }
    through_op(left, right)
}

pub(super) fn reshaped<'a, T: Tensor>(arg: Arg<'a, T>, shape: &[i64]) -> Result<Term<'a, T>> {
    Term::Given(arg).then(Reshape { shape: shape.into(), zero_copies: false })
}

pub(super) fn conjugated<T: Tensor>(term: Term<'_, T>) -> Result<Term<'_, T>> {
    if term.arg().dtype().is_complex() { term.then(Map::func(Func::Conj)) } else { Ok(term) }
}
