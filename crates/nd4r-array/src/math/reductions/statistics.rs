//! Statistics of two arrays, or of several variables.

use nd4r_indexing::{Dims, resolve_axes};
pub use nd4r_ops::reduction::Metric;
use nd4r_ops::reduction::{Axes, Distance};

use super::{Over, Reductions, guard, inexact, over::Chosen};
use crate::{
    Result,
    math::{Arg, Elementwise, Math, Movement, Operand, Tensor},
};

/// Weighted means, distances and comparisons of whole arrays.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let points = Array::from_vec(vec![0.0, 0.0, 3.0, 4.0], &[2, 2])?;
/// assert_eq!(points.cdist(&points, Metric::Euclidean)?.to_vec::<f64>()?, [0.0, 5.0, 5.0, 0.0]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Statistics: Math + Sized {
    /// The weighted mean. The weights have the sizes of the given axes, or else broadcast to the whole shape.
    /// It is an error if they sum to zero.
    fn average(&self, weights: &impl Math<Tensor = Self::Tensor>, axes: impl Over) -> Result<Self::Tensor> {
        let result = inexact(self.arg().dtype()).promote(weights.arg().dtype());
        let (shape, over) = (self.arg().dims()?, Chosen::of(&axes));
        let mut weights = weights.cast(result.computed_as())?;
        if let (Axes::List(axes), given) = (axes.axes(), weights.dims()?) {
            let axes = resolve_axes(&axes, shape.len())?;
            if given != shape && axes.iter().map(|&axis| shape[axis]).eq(given) {
                let added: Dims<_> = (axes.len()..shape.len()).collect();
                let own: Dims<_> = (0..axes.len()).collect();
                weights = weights.expand_dims(&added[..])?.moveaxis(&own[..], &axes[..])?;
            }
        }
        let total = weights.broadcast_to(&shape[..])?.sum(over.clone())?;
        let mean = self.try_mul(weights)?.sum(over)?.try_div(&total)?;
        guard(mean.cast(result)?, total.equal(0)?, "the weights sum to zero")
    }

    /// The distances between the vectors along the last axes. The other axes broadcast.
    fn distance(&self, other: &impl Math<Tensor = Self::Tensor>, metric: Metric) -> Result<Self::Tensor> {
        let dtype = inexact(Arg::common_type(&[self.arg(), other.arg()]));
        Tensor::apply(Distance { metric }, &[self.cast(dtype)?.arg(), other.cast(dtype)?.arg()])
    }

    /// The distance from each row to each row of `other`: `[m, d]` and `[n, d]` give `[m, n]`.
    fn cdist(&self, other: &impl Math<Tensor = Self::Tensor>, metric: Metric) -> Result<Self::Tensor> {
        self.expand_dims(-2)?.distance(&other.expand_dims(-3)?, metric)
    }

    /// Whether all elements are [close](Elementwise::isclose). NumPy's defaults are `1e-5` and `1e-8`.
    fn allclose(&self, other: impl Operand<Self::Tensor>, rtol: f64, atol: f64) -> Result<Self::Tensor> {
        self.isclose(other, rtol, atol)?.all(..)
    }

    /// Whether the shapes and all elements are equal. NaN equals nothing.
    fn array_equal(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        if self.arg().dims()? == other.arg().dims()? {
            self.equal(other)?.all(..)
        } else {
            self.size_of()?.less(0)
        }
    }
}

impl<M: Math> Statistics for M {}
