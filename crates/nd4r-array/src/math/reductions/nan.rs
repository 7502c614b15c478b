//! Reductions that leave NaN out.

use nd4r_ops::reduction::ReduceKind;
use nd4r_types::{DType, Kind};

use super::{Keep, Over, OverOne, Reductions, guard, inexact, over::Chosen, reduce};
use crate::{
    Result,
    math::{Elementwise, Math, Operand},
};

/// The [`Reductions`] of the elements that are not NaN. Medians and quantiles are in
/// [`Sorting`](crate::math::Sorting).
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let x = Array::from_vec(vec![1.0, f64::NAN, 4.0], &[3])?;
/// assert_eq!(x.nanmean(..)?.item::<f64>()?, 2.5);
/// assert_eq!(x.nanargmax(..)?.item::<i64>()?, 2);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait NanReductions: Math + Sized {
    /// The sum, with NaN taken as zero.
    fn nansum(&self, axes: impl Over) -> Result<Self::Tensor> {
        replace_nan(self, 0.0)?.sum(axes)
    }

    /// The product, with NaN taken as one.
    fn nanprod(&self, axes: impl Over) -> Result<Self::Tensor> {
        replace_nan(self, 1.0)?.prod(axes)
    }

    /// The running sum, with NaN taken as zero.
    fn nancumsum(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        replace_nan(self, 0.0)?.cumsum(axis)
    }

    /// The running product, with NaN taken as one.
    fn nancumprod(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        replace_nan(self, 1.0)?.cumprod(axis)
    }

    /// The largest element, or NaN if all are.
    fn nanmax(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::NanMax, axes, |dtype| dtype)
    }

    /// The smallest element, or NaN if all are.
    fn nanmin(&self, axes: impl Over) -> Result<Self::Tensor> {
        reduce(self.arg(), ReduceKind::NanMin, axes, |dtype| dtype)
    }

    /// The index of the first largest element. It is an error if all are NaN.
    fn nanargmax(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        let all_nan = self.isnan()?.all(Chosen::of(&axis))?;
        guard(replace_nan(self, f64::NEG_INFINITY)?.argmax(axis)?, all_nan, ALL_NAN)
    }

    /// The index of the first smallest element. It is an error if all are NaN.
    fn nanargmin(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        let all_nan = self.isnan()?.all(Chosen::of(&axis))?;
        guard(replace_nan(self, f64::INFINITY)?.argmin(axis)?, all_nan, ALL_NAN)
    }

    /// The mean, or NaN if all elements are.
    fn nanmean(&self, axes: impl Over) -> Result<Self::Tensor> {
        let (mean, _) = mean_and_count(self, &self.isnan()?, Chosen::of(&axes))?;
        mean.cast(inexact(self.arg().dtype()))
    }

    /// The variance, or NaN if there are no more than `ddof` elements.
    fn nanvar(&self, axes: impl Over, ddof: usize) -> Result<Self::Tensor> {
        variance(self, Chosen::of(&axes), ddof)?.cast(inexact(self.arg().dtype()).real())
    }

    /// The root of [`nanvar`](Self::nanvar).
    fn nanstd(&self, axes: impl Over, ddof: usize) -> Result<Self::Tensor> {
        variance(self, Chosen::of(&axes), ddof)?.sqrt()?.cast(inexact(self.arg().dtype()).real())
    }
}

impl<M: Math> NanReductions for M {}

const ALL_NAN: &str = "there is no index to give where all elements are NaN";

fn replace_nan<M: Math>(x: &M, by: f64) -> Result<M::Tensor> {
    match x.arg().dtype() {
        dtype if dtype.kind() < Kind::Float => x.cast(dtype),
        _ => x.isnan()?.if_else(by, x),
    }
}

/// Both are in the type that the elements are summed in.
fn mean_and_count<M: Math>(x: &M, is_nan: &M::Tensor, over: Chosen) -> Result<(M::Tensor, M::Tensor)> {
    let dtype = inexact(x.arg().dtype()).computed_as();
    let count = is_nan.try_not()?.sum(over.clone())?.cast(dtype.real())?;
    let sum: M::Tensor = reduce(is_nan.if_else(false, x)?.arg(), ReduceKind::Sum, over, |_| dtype)?;
    Ok((sum.try_div(&count)?, count))
}

fn variance<M: Math>(x: &M, over: Chosen, ddof: usize) -> Result<M::Tensor> {
    if x.arg().dtype().kind() < Kind::Float {
        return x.var(over, ddof);
    }
    let is_nan = x.isnan()?;
    let (mean, count) = mean_and_count(x, &is_nan, Chosen::of(&Keep(over.clone())))?;
    let distances = is_nan.if_else(0, x.try_sub(mean)?)?;
    let distances = if distances.arg().dtype().is_complex() { distances.abs()? } else { distances };
    let squares: M::Tensor = reduce(distances.arg(), ReduceKind::SumSquare, over.clone(), DType::real)?;
    // Each of the reduced axes has size 1 by now, so this only drops them where they are not kept.
    let freedom = count.sum(over)?.try_sub(ddof)?;
    freedom.greater(0)?.if_else(squares.try_div(&freedom)?, f64::NAN)
}
