//! Functions that rest on the order of the elements.

pub use nd4r_ops::order::Interpolation;
use nd4r_ops::{
    PerOutput,
    order::{BinCount, BinEdges, Histogram, Quantile, SearchSorted, Sort, TopK, Unique},
};

use super::{
    Arg, Elementwise, Math, Movement, Operand, Over, OverOne, Tensor,
    reductions::{along, inexact},
};
use crate::Result;

/// Sorting, searching, counting and quantiles.
///
/// The order is NumPy's: NaN comes last, the two zeros are equal, and complex numbers compare by real part
/// first.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let x = Array::from_vec(vec![3.0, 1.0, 4.0, 1.0, 5.0], &[5])?;
/// assert_eq!(x.argsort(0)?.to_vec::<i64>()?, [1, 3, 0, 2, 4]);
/// assert_eq!(x.top_k(2, 0)?.0.to_vec::<f64>()?, [5.0, 4.0]);
/// assert_eq!(x.unique_counts()?.1.to_vec::<i64>()?, [2, 1, 1, 1]);
/// assert_eq!(x.quantile(0.625, .., Interpolation::Linear)?.item::<f64>()?, 3.5);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Sorting: Math + Sized {
    /// The elements in ascending order along an axis, or over `..` as one vector.
    fn sort(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        along(self, axis, |axis| Sort { axis, descending: false, indices: false })
    }

    /// The indices that sort along an axis. Equal elements keep their order.
    fn argsort(&self, axis: impl OverOne) -> Result<Self::Tensor> {
        along(self, axis, |axis| Sort { axis, descending: false, indices: true })
    }

    /// The `k` largest elements along an axis, largest first, and their indices. NaN counts as largest.
    fn top_k(&self, k: usize, axis: isize) -> Result<(Self::Tensor, Self::Tensor)> {
        Ok(outputs(Tensor::apply_all(TopK { k: Some(k), axis, largest: true }, &[self.arg()])?).into())
    }

    /// The `k` smallest elements along an axis, smallest first, and their indices.
    fn bottom_k(&self, k: usize, axis: isize) -> Result<(Self::Tensor, Self::Tensor)> {
        Ok(outputs(Tensor::apply_all(TopK { k: Some(k), axis, largest: false }, &[self.arg()])?).into())
    }

    /// The distinct elements in ascending order. All NaNs count as one.
    fn unique(&self) -> Result<Self::Tensor> {
        Tensor::apply(UNIQUE, &[self.arg()])
    }

    /// The distinct slices along an axis, in ascending order.
    fn unique_along(&self, axis: isize) -> Result<Self::Tensor> {
        Tensor::apply(Unique { axis: Some(axis), ..UNIQUE }, &[self.arg()])
    }

    /// The distinct elements, and how often each occurs.
    fn unique_counts(&self) -> Result<(Self::Tensor, Self::Tensor)> {
        Ok(outputs(Tensor::apply_all(Unique { counts: true, ..UNIQUE }, &[self.arg()])?).into())
    }

    /// The distinct elements, with where and how often they occur.
    fn unique_all(&self) -> Result<Uniques<Self::Tensor>> {
        let op = Unique { indices: true, inverse: true, counts: true, ..UNIQUE };
        let [values, indices, inverse, counts] = outputs(Self::Tensor::apply_all(op, &[self.arg()])?);
        Ok(Uniques { values, indices, inverse: inverse.reshape_like(self)?, counts })
    }

    /// The index at which each of `values` would be inserted into this sorted vector.
    fn searchsorted(&self, values: impl Operand<Self::Tensor>, side: Side) -> Result<Self::Tensor> {
        let (op, dtype) =
            (SearchSorted { right: side == Side::Right }, self.arg().dtype().promote(values.arg().dtype()));
        let sorted = self.cast(dtype)?;
        Tensor::apply(op, &[sorted.arg(), sorted.lift(values.arg())?.cast(dtype)?.arg()])
    }

    /// How often each number from zero up occurs in this vector, in at least `min_length` bins.
    fn bincount(&self, min_length: usize) -> Result<Self::Tensor> {
        Tensor::apply(BinCount { min_length, weights: false }, &[self.arg()])
    }

    /// Like [`bincount`](Self::bincount), but each bin is the sum of its weights, as `float64`.
    fn bincount_weighted(
        &self,
        weights: impl Operand<Self::Tensor>,
        min_length: usize,
    ) -> Result<Self::Tensor> {
        Tensor::apply(BinCount { min_length, weights: true }, &[self.arg(), weights.arg()])
    }

    /// The counts and the edges of equally wide bins over `range`, or from the smallest element to the
    /// largest.
    fn histogram(&self, bins: usize, range: Option<[f64; 2]>) -> Result<(Self::Tensor, Self::Tensor)> {
        let edges = self.histogram_bin_edges(bins, range)?;
        Ok((self.histogram_between(&edges)?, edges))
    }

    /// The edges that [`histogram`](Self::histogram) uses.
    fn histogram_bin_edges(&self, bins: usize, range: Option<[f64; 2]>) -> Result<Self::Tensor> {
        Tensor::apply(BinEdges { bins, range }, &[self.arg()])
    }

    /// The counts between ascending edges. A bin holds its lower edge, and the last one its upper edge too.
    fn histogram_between(&self, edges: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        Tensor::apply(Histogram { weights: false }, &[self.arg(), edges.arg()])
    }

    /// Like [`histogram_between`](Self::histogram_between), but each bin is the sum of its weights.
    fn histogram_weighted(
        &self,
        edges: impl Operand<Self::Tensor>,
        weights: impl Operand<Self::Tensor>,
    ) -> Result<Self::Tensor> {
        let sums =
            Self::Tensor::apply(Histogram { weights: true }, &[self.arg(), edges.arg(), weights.arg()])?;
        sums.cast(weights.arg().dtype())
    }

    /// The middle element, or the mean of the middle two. It is NaN if an element is.
    fn median(&self, axes: impl Over) -> Result<Self::Tensor> {
        quantile(self.arg(), Arg::Number(0.5.into()), axes, Interpolation::Midpoint, false)
    }

    /// The median of the elements that are not NaN.
    fn nanmedian(&self, axes: impl Over) -> Result<Self::Tensor> {
        quantile(self.arg(), Arg::Number(0.5.into()), axes, Interpolation::Midpoint, true)
    }

    /// The values below which `fractions` of the elements lie. The axes of `fractions` come first in the
    /// result.
    fn quantile(
        &self,
        fractions: impl Operand<Self::Tensor>,
        axes: impl Over,
        method: Interpolation,
    ) -> Result<Self::Tensor> {
        quantile(self.arg(), fractions.arg(), axes, method, false)
    }

    /// The quantiles of the elements that are not NaN.
    fn nanquantile(
        &self,
        fractions: impl Operand<Self::Tensor>,
        axes: impl Over,
        method: Interpolation,
    ) -> Result<Self::Tensor> {
        quantile(self.arg(), fractions.arg(), axes, method, true)
    }
}

impl<M: Math> Sorting for M {}

/// Where [`searchsorted`](Sorting::searchsorted) puts a value among its equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// The result of [`unique_all`](Sorting::unique_all).
#[derive(Clone, Debug)]
pub struct Uniques<T> {
    /// The distinct elements in ascending order.
    pub values: T,
    /// Where each first occurs, counted in row-major order.
    pub indices: T,
    /// For each element of the input, its index in `values`.
    pub inverse: T,
    /// How often each value occurs.
    pub counts: T,
}

const UNIQUE: Unique = Unique { axis: None, sorted: true, indices: false, inverse: false, counts: false };

fn outputs<T, const N: usize>(all: PerOutput<T>) -> [T; N] {
    let mut all = all.into_iter();
    [(); N].map(|()| all.next().expect("the op has this many outputs"))
}

fn quantile<T: Tensor>(
    x: Arg<'_, T>,
    fractions: Arg<'_, T>,
    over: impl Over,
    method: Interpolation,
    skip_nan: bool,
) -> Result<T> {
    let dtype = match method.picks_an_element() {
        true => x.dtype(),
        false => inexact(x.dtype()).promote(Arg::common_type(&[x, fractions])),
    };
    T::apply(
        Quantile { axes: over.axes(), keep_dims: over.keeps_dims(), method, skip_nan, dtype },
        &[x, fractions],
    )
}
