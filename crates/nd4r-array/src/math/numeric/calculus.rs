//! Differences, integrals and interpolation of sampled functions, and the cross product.

use nd4r_ops::{ensure, numeric::Interp};
use nd4r_types::{DType, Kind};

use crate::{
    ArrayView, Result,
    math::{Arg, Elementwise, Math, Movement, Operand, Reductions, Selection, Tensor, concat},
};

/// Calculus on samples. A `spacing` is the distance between samples if it is a number or has rank 0, and
/// otherwise holds their coordinates.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let squares = Array::from([0.0, 1.0, 4.0, 9.0]);
/// assert_eq!(squares.diff(2, 0)?, Array::from([2.0, 2.0]));
/// assert_eq!(squares.gradient(1.0, 0)?, Array::from([1.0, 2.0, 4.0, 5.0]));
/// assert_eq!(squares.trapezoid(Array::from([0, 1, 2, 4]), 0)?, Array::from(16.0));
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Calculus: Math + Sized {
    /// The differences between neighbours along `axis`, taken `n` times. For booleans, whether they differ.
    fn diff(&self, n: usize, axis: isize) -> Result<Self::Tensor> {
        (0..n).try_fold(self.cast(self.arg().dtype())?, |x, _| {
            let (earlier, later) = neighbours(&x, 1, axis)?;
            if x.dtype() == DType::Bool { later.not_equal(earlier) } else { later.try_sub(earlier) }
        })
    }

    /// The slope along `axis`, by central differences inside and one-sided ones at the ends. Coordinates are
    /// a vector.
    fn gradient(&self, spacing: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        let y = inexact(self)?;
        let slopes = if is_step(spacing.arg()) {
            even_gradient(&y, spacing.arg(), axis)?
        } else {
            let y = y.moveaxis(axis, -1)?;
            uneven_gradient(&y, &beside(&y, inexact(&y.lift(spacing.arg())?)?)?)?.moveaxis(-1, axis)?
        };
        slopes.cast(y.dtype())
    }

    /// The integral along `axis` by the trapezoidal rule. Coordinates are a vector, or have the rank of `self`.
    fn trapezoid(&self, spacing: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        let y = self.moveaxis(axis, -1)?;
        let (earlier, later) = neighbours(&y, 1, -1)?;
        let heights = earlier.try_add(later)?;
        let areas = if is_step(spacing.arg()) {
            heights.try_mul(spacing)?
        } else {
            let x = y.lift(spacing.arg())?;
            let x = if axis == -1 || x.ndim()? == 1 { x } else { x.moveaxis(axis, -1)? };
            heights.try_mul(beside(&y, x)?.diff(1, -1)?)?
        };
        areas.try_div(2.0)?.sum(-1)
    }

    /// The line through the points `(xp, fp)`, at each element. `xp` must increase, and beyond its ends the
    /// nearest value holds.
    fn interp(&self, xp: impl Operand<Self::Tensor>, fp: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        Self::Tensor::apply(Interp, &[self.arg(), xp.arg(), fp.arg()])
    }

    /// The cross product of the vectors along the last axes, which have size 3. The other axes broadcast.
    fn cross(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let a = self.cast(self.arg().dtype())?;
        let (a, b) = (components(&a)?, components(&a.lift(other.arg())?)?);
        let minor = |i: usize, j: usize| a[i].try_mul(&b[j])?.try_sub(a[j].try_mul(&b[i])?);
        concat(&[minor(1, 2)?, minor(2, 0)?, minor(0, 1)?], -1)
    }
}

impl<M: Math> Calculus for M {}

fn even_gradient<T: Tensor>(y: &T, step: Arg<'_, T>, axis: isize) -> Result<T> {
    let (earlier, later) = neighbours(y, 2, axis)?;
    let inside = later.try_sub(earlier)?.try_div(2.0)?;
    concat(&[rise(y, 0, axis)?, inside, rise(y, -2, axis)?], axis)?.try_div(step)
}

/// Along the last axis. The slopes on either side are each weighted by the width of the other side.
fn uneven_gradient<T: Tensor>(y: &T, x: &T) -> Result<T> {
    let widths = x.diff(1, -1)?;
    let slopes = y.diff(1, -1)?.try_div(&widths)?;
    let ((left, right), (before, after)) = (neighbours(&slopes, 1, -1)?, neighbours(&widths, 1, -1)?);
    let inside = left.try_mul(&after)?.try_add(right.try_mul(&before)?)?.try_div(before.try_add(after)?)?;
    let end = |first| rise(y, first, -1)?.try_div(rise(x, first, -1)?);
    concat(&[end(0)?, inside, end(-2)?], -1)
}

/// The difference from the sample at `first` to the next. Unlike slicing, it refuses an axis that is too short.
fn rise<T: Tensor>(y: &T, first: i64, axis: isize) -> Result<T> {
    let sample = |index: i64| y.take(ArrayView::from_slice(&[index], &[1])?, axis);
    sample(first + 1)?.try_sub(sample(first)?)
}

/// The samples that have another `distance` places on, and those others.
fn neighbours<T: Tensor>(y: &T, distance: i64, axis: isize) -> Result<(T, T)> {
    Ok((y.narrow(axis, 0, -distance)?, y.narrow(axis, distance, i64::MAX)?))
}

/// Checks that `x` has a coordinate for each sample along the last axis of `y`, if their shapes are known.
fn beside<T: Tensor>(y: &T, x: T) -> Result<T> {
    if let (Ok(samples), Ok(coordinates)) = (y.dims(), x.dims())
        && let (Some(samples), Some(coordinates)) = (samples.last(), coordinates.last())
    {
        ensure!(samples == coordinates, "found {coordinates} coordinates for {samples} samples");
    }
    Ok(x)
}

fn is_step<T: Tensor>(spacing: Arg<'_, T>) -> bool {
    spacing.ndim() == Ok(0)
}

fn inexact<M: Math>(x: &M) -> Result<M::Tensor> {
    let dtype = x.arg().dtype();
    x.cast(if dtype.kind() < Kind::Float { DType::F64 } else { dtype })
}

fn components<T: Tensor>(vectors: &T) -> Result<Vec<T>> {
    if let Ok(shape) = vectors.dims() {
        ensure!(
            shape.last() == Some(&3),
            "a cross product needs vectors of size 3, but found shape {shape:?}"
        );
    }
    vectors.split_sizes([1, 1, 1], -1)
}
