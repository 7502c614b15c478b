//! Functions that combine the elements along some axes.

mod over;

use nd4r_ops::reduction::{ArgReduce, LayerNorm, Reduce, ReduceKind, Softmax};
use nd4r_types::{DType, Kind};
pub use over::{Keep, Over, OverOne};

use super::{Arg, Math, Operand, Tensor};
use crate::Result;

/// Reductions over [any axes](Over), with NumPy's result types.
///
/// Sums are pairwise along every axis, and the 16-bit floats are summed in `float32`.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let x = Array::from_vec(vec![1u8, 2, 3, 200, 250, 240], &[2, 3])?;
/// assert_eq!(x.sum(..)?.item::<u64>()?, 696);
/// assert_eq!(x.mean(-1)?.to_vec::<f64>()?, [2.0, 230.0]);
/// assert_eq!(x.max(Keep([0, 1]))?.shape(), [1, 1]);
/// assert_eq!(x.argmax(1)?.to_vec::<i64>()?, [2, 1]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Reductions: Math {
    /// The sum. Booleans and integers are summed in 64 bits.
    #[inline]
    fn sum(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Sum, axes, widened)
    }

    /// The product. Booleans and integers are multiplied in 64 bits.
    fn prod(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Product, axes, widened)
    }

    /// The mean, which is `float64` for booleans and integers, and NaN of no elements.
    #[inline]
    fn mean(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Mean, axes, inexact)
    }

    /// The largest element, or NaN if there is one. An empty axis is an error.
    #[inline]
    fn max(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Max, axes, |dtype| dtype)
    }

    /// The smallest element, or NaN if there is one. An empty axis is an error.
    #[inline]
    fn min(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Min, axes, |dtype| dtype)
    }

    /// The index of the first largest element, or of the first NaN. Over `..` it counts in row-major order.
    #[inline]
    fn argmax(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        search(self.arg(), true, axis)
    }

    /// The index of the first smallest element, or of the first NaN.
    #[inline]
    fn argmin(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        search(self.arg(), false, axis)
    }

    /// Whether some element is not zero.
    fn any(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Any, axes, |_| DType::Bool)
    }

    /// Whether no element is zero.
    fn all(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::All, axes, |_| DType::Bool)
    }

    /// The variance: the sum of the squared distances from the mean, over the count less `ddof`.
    fn var(&self, axes: impl Over, ddof: usize) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::Variance { ddof: ddof as f64 }, axes, inexact)
    }

    /// The logarithm of the sum of the exponentials, without overflow.
    fn logsumexp(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::LogSumExp, axes, inexact)
    }

    /// The exponentials over their sum along an axis. The elements must be floats.
    fn softmax(&self, axis: isize) -> Result<Self::Tensor> {
        Tensor::apply(Softmax { axis, log: false }, &[self.arg()])
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    fn log_softmax(&self, axis: isize) -> Result<Self::Tensor> {
        Tensor::apply(Softmax { axis, log: true }, &[self.arg()])
    }

    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the axes from `axis` to the last.
    fn layer_norm(
        &self,
        axis: isize,
        scale: impl Operand<Self::Tensor>,
        bias: impl Operand<Self::Tensor>,
        epsilon: f64,
    ) -> Result<Self::Tensor> {
        let op = LayerNorm { axis, epsilon, rms: false, scale: true, bias: true, statistics: false };
        Tensor::apply(op, &[self.arg(), scale.arg(), bias.arg()])
    }

    /// `x / sqrt(mean(x * x) + epsilon) * scale`, over the axes from `axis` to the last.
    fn rms_norm(&self, axis: isize, scale: impl Operand<Self::Tensor>, epsilon: f64) -> Result<Self::Tensor> {
        let op = LayerNorm { axis, epsilon, rms: true, scale: true, bias: false, statistics: false };
        Tensor::apply(op, &[self.arg(), scale.arg()])
    }
}

impl<M: Math> Reductions for M {}

/// `result` gives the type of the result from that of `x`.
#[inline]
fn reduce<T: Tensor>(
    x: Arg<'_, T>,
    kind: ReduceKind,
    over: impl Over,
    result: fn(DType) -> DType,
) -> Result<T> {
    let refuse_empty =
        matches!(kind, ReduceKind::Max | ReduceKind::Min | ReduceKind::NanMax | ReduceKind::NanMin);
    let (axes, keep_dims, dtype) = (over.axes(), over.keeps_dims(), Some(result(x.dtype())));
    T::apply(Reduce { kind, axes, keep_dims, dtype, refuse_empty }, &[x])
}

#[inline]
fn search<T: Tensor>(x: Arg<'_, T>, largest: bool, over: impl OverOne) -> Result<T> {
    T::apply(ArgReduce { largest, axis: over.axis(), keep_dims: over.keeps_dims(), last: false }, &[x])
}

/// The type of NumPy's sums.
#[inline]
fn widened(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed => DType::I64,
        Kind::Unsigned => DType::U64,
        Kind::Float | Kind::Complex => dtype,
    }
}

/// The type of NumPy's means.
#[inline]
pub(super) fn inexact(dtype: DType) -> DType {
    if dtype.kind() < Kind::Float { DType::F64 } else { dtype }
}
