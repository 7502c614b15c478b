//! Statistics of two arrays, or of several variables.

use nd4r_indexing::{Dims, resolve_axes};
pub use nd4r_ops::reduction::Metric;
use nd4r_ops::{
    ensure,
    reduction::{Axes, Distance},
};
use nd4r_types::DType;

use super::{Keep, Over, Reductions, guard, inexact, over::Chosen};
use crate::{
    Result,
    math::{Arg, Elementwise, Math, Movement, Operand, Products, Tensor},
};

/// Weighted means, distances, covariances and comparisons of whole arrays.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let points = Array::from_vec(vec![0.0, 0.0, 3.0, 4.0], &[2, 2])?;
/// assert_eq!(points.cdist(&points, Metric::Euclidean)?.to_vec::<f64>()?, [0.0, 5.0, 5.0, 0.0]);
/// assert_eq!(points.cov(1)?.to_vec::<f64>()?, [0.0, 0.0, 0.0, 0.5]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Statistics: Math + Sized {
    /// The weighted mean. The weights have the sizes of the given axes, or else broadcast to the whole shape.
    /// It is an error if they sum to zero.
    fn average(&self, weights: impl Operand<Self::Tensor>, axes: impl Over) -> Result<Self::Tensor> {
        let result = inexact(self.arg().dtype()).promote(weights.arg().dtype());
        let (shape, over) = (self.arg().dims()?, Chosen::of(&axes));
        let mut weights = lifted(self, weights.arg())?.cast(result.computed_as())?;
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
    fn distance(&self, other: impl Operand<Self::Tensor>, metric: Metric) -> Result<Self::Tensor> {
        let dtype = inexact(Arg::common_type(&[self.arg(), other.arg()]));
        Tensor::apply(
            Distance { metric },
            &[self.cast(dtype)?.arg(), lifted(self, other.arg())?.cast(dtype)?.arg()],
        )
    }

    /// The distance from each row to each row of `other`: `[m, d]` and `[n, d]` give `[m, n]`.
    fn cdist(&self, other: impl Operand<Self::Tensor>, metric: Metric) -> Result<Self::Tensor> {
        self.expand_dims(-2)?.distance(lifted(self, other.arg())?.expand_dims(-3)?, metric)
    }

    /// The covariance between the rows, each a variable, in double precision. NumPy's default `ddof` is 1.
    /// One variable gives rank 0.
    fn cov(&self, ddof: usize) -> Result<Self::Tensor> {
        let shape = self.arg().dims()?;
        ensure!(
            matches!(shape.len(), 1 | 2),
            "a covariance needs a vector or a matrix, found shape {shape:?}"
        );
        let x = self.cast(self.arg().dtype().promote(DType::F64))?;
        let centred = x.try_sub(x.mean(Keep(-1))?)?;
        let mirrored = if x.dtype().is_complex() { centred.conj()? } else { centred.clone() }.transpose()?;
        centred.matmul(mirrored)?.try_div(shape[shape.len() - 1].saturating_sub(ddof))?.squeeze_all()
    }

    /// Pearson's correlation between the rows.
    fn corrcoef(&self) -> Result<Self::Tensor> {
        let covariance = self.cov(1)?;
        if covariance.dims()?.is_empty() {
            return covariance.try_div(&covariance);
        }
        let deviations = covariance.diagonal(0, 0, 1)?.real()?.sqrt()?;
        let correlation = covariance.try_div(deviations.expand_dims(1)?)?.try_div(deviations)?;
        if correlation.dtype().is_complex() { Ok(correlation) } else { correlation.clip(-1, 1) }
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

/// `other` as a tensor of the same kind as `x`.
fn lifted<M: Math>(x: &M, other: Arg<'_, M::Tensor>) -> Result<M::Tensor> {
    x.cast(x.arg().dtype())?.lift(other)
}
