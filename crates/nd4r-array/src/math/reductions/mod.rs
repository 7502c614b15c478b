//! Functions that combine the elements along some axes.

mod nan;
mod over;
mod statistics;

pub use nan::NanReductions;
use nd4r_memory::Buffer;
use nd4r_ops::{
    Context, Cpu, Op,
    reduction::{
        ArgReduce, Axes, Cumulative, Guard, LayerNorm, Reduce, ReduceKind, Reducer, ScanKind, Softmax,
    },
};
use nd4r_types::{DType, Kind};
use over::Chosen;
pub use over::{Keep, Over, OverOne};
pub use statistics::{Metric, Statistics};

use super::{Arg, Elementwise, Math, Movement, Operand, Tensor};
use crate::{Array, Layout, Result};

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
pub trait Reductions: Math + Sized {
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
        if self.arg().dtype().is_complex() {
            return self
                .real()?
                .var(Chosen::of(&axes), ddof)?
                .try_add(self.imag()?.var(Chosen::of(&axes), ddof)?);
        }
        reduce(self.arg(), ReduceKind::Variance { ddof: ddof as f64 }, axes, inexact)
    }

    /// The standard deviation: the root of [`var`](Self::var).
    fn std(&self, axes: impl Over, ddof: usize) -> Result<Self::Tensor> {
        if self.arg().dtype().is_complex() {
            return self.var(axes, ddof)?.sqrt();
        }
        reduce(self.arg(), ReduceKind::Deviation { ddof: ddof as f64 }, axes, inexact)
    }

    /// The largest element less the smallest.
    fn ptp(&self, axes: impl Over) -> Result<Self::Tensor> {
        self.max(Chosen::of(&axes))?.try_sub(self.min(axes)?)
    }

    /// How many elements are not zero.
    fn count_nonzero(&self, axes: impl Over) -> Result<Self::Tensor> {
        self.cast(DType::Bool)?.sum(axes)
    }

    /// The norm of the elements along the axes, taken as one vector, like `np.linalg.vector_norm`.
    ///
    /// Order 0 counts the elements that are not zero, and the infinite orders give the largest and the
    /// smallest magnitude. Order 2 over both axes of a matrix is its Frobenius norm.
    fn norm(&self, order: f64, axes: impl Over) -> Result<Self::Tensor> {
        let (given, dtype) = (self.arg().dtype(), inexact(self.arg().dtype()).real());
        if (order == 1.0 || order == 2.0) && !given.is_complex() {
            return reduce(
                self.arg(),
                if order == 1.0 { ReduceKind::L1 } else { ReduceKind::L2 },
                axes,
                inexact,
            );
        }
        let magnitudes = self.cast(inexact(given).computed_as())?.abs()?;
        let norm = match order {
            0.0 => magnitudes.count_nonzero(axes),
            1.0 | 2.0 => magnitudes.norm(order, Chosen::of(&axes)),
            f64::INFINITY => {
                let largest = Reduce::new(ReduceKind::Max, axes.axes(), axes.keeps_dims());
                Self::Tensor::apply(largest, &[magnitudes.arg()])?.maximum(0)
            }
            f64::NEG_INFINITY => magnitudes.min(axes),
            _ => magnitudes.pow(order)?.sum(axes)?.pow(order.recip()),
        };
        norm?.cast(dtype)
    }

    /// The running sum along an axis, or over `..` of all elements as one vector.
    fn cumsum(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        scan(self, ScanKind::Sum, axis, widened)
    }

    /// The running product.
    fn cumprod(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        scan(self, ScanKind::Product, axis, widened)
    }

    /// The running maximum, like `np.maximum.accumulate`.
    fn cummax(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        scan(self, ScanKind::Max, axis, |dtype| dtype)
    }

    /// The running minimum.
    fn cummin(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        scan(self, ScanKind::Min, axis, |dtype| dtype)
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
    result: impl FnOnce(DType) -> DType,
) -> Result<T> {
    let refuse_empty =
        matches!(kind, ReduceKind::Max | ReduceKind::Min | ReduceKind::NanMax | ReduceKind::NanMin);
    let (axes, keep_dims, dtype) = (over.axes(), over.keeps_dims(), result(x.dtype()));
    if axes == Axes::All
        && !keep_dims
        && kind.computed_in(dtype).is_some()
        && let Some(result) = small(x, dtype, |cpu, input| Reducer::new(cpu, kind, input, !0, dtype))
    {
        return result;
    }
    T::apply(Reduce { kind, axes, keep_dims, dtype: Some(dtype), refuse_empty }, &[x])
}

#[inline]
fn search<T: Tensor>(x: Arg<'_, T>, largest: bool, over: impl OverOne) -> Result<T> {
    if over.axis().is_none()
        && !over.keeps_dims()
        && let Some(result) =
            small(x, DType::I64, |cpu, input| Reducer::search(cpu, largest, false, input, !0))
    {
        return result;
    }
    T::apply(ArgReduce { largest, axis: over.axis(), keep_dims: over.keeps_dims(), last: false }, &[x])
}

/// Reduces a small array to one number without an op, whose stages would take longer than the elements do.
#[inline]
fn small<T: Tensor>(
    x: Arg<'_, T>,
    result: DType,
    bind: impl FnOnce(&Cpu, (DType, &Layout)) -> Reducer,
) -> Option<Result<T>> {
    let Arg::View(x) = x else { return None };
    T::at_once(|| {
        (1..=4096).contains(&x.len()).then(|| {
            let reducer = bind(Context::shared().cpu_for(0), (x.dtype(), x.layout()));
            let mut output = Buffer::recycled(result.size())?;
            match reducer.scratch() {
                0 => reducer.run(x.bytes(), &mut output, &mut []),
                bytes => reducer.run(x.bytes(), &mut output, &mut Buffer::recycled(bytes)?),
            }
            Ok(Array::from_buffer(output, result, Layout::scalar()))
        })
    })
}

fn scan<M: Math>(x: &M, kind: ScanKind, over: impl OverOne, result: fn(DType) -> DType) -> Result<M::Tensor> {
    let dtype = Some(result(x.arg().dtype()));
    along(x, over, |axis| Cumulative { kind, axis: Some(axis), exclusive: false, reverse: false, dtype })
}

/// Applies an op along one axis, or along all elements as one vector.
pub(super) fn along<M: Math, O: Op>(
    x: &M,
    over: impl OverOne,
    op: impl FnOnce(isize) -> O,
) -> Result<M::Tensor> {
    match over.axis() {
        Some(axis) => Tensor::apply(op(axis), &[x.arg()]),
        None => Tensor::apply(op(0), &[x.ravel()?.arg()]),
    }
}

fn guard<T: Tensor>(result: T, faults: T, message: &str) -> Result<T> {
    T::apply(Guard { message: message.to_owned() }, &[result.arg(), faults.arg()])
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
