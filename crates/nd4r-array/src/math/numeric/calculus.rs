//! Differences, integrals and interpolation of sampled functions, and the cross product.

use nd4r_indexing::resolve_axis;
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
        let spacing = inexact(&y.lift(spacing.arg())?)?;
        if is_step(spacing.arg()) {
            return even_gradient(&y, &spacing.cast(y.dtype())?, axis);
        }
        let y = y.moveaxis(axis, -1)?;
        uneven_gradient(&y, &beside(&y, spacing)?)?.moveaxis(-1, axis)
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
        areas.sum(-1)?.try_div(2.0)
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

fn even_gradient<T: Tensor>(y: &T, step: &T, axis: isize) -> Result<T> {
    let (earlier, later) = neighbours(y, 2, axis)?;
    let inside = later.try_sub(earlier)?.try_div(step.try_mul(2.0)?)?;
    let end = |first| rise(y, first, axis)?.try_div(step);
    concat(&[end(0)?, inside, end(-2)?], axis)
}

/// Along the last axis. The slopes on either side are each weighted by the width of the other side.
fn uneven_gradient<T: Tensor>(y: &T, x: &T) -> Result<T> {
    let (left, right) = neighbours(&y.diff(1, -1)?, 1, -1)?;
    let (before, after) = neighbours(&x.diff(1, -1)?, 1, -1)?;
    let span = before.try_add(&after)?;
    let weight = |own: &T, other: &T| other.try_div(own.try_mul(&span)?)?.cast(y.dtype());
    let inside = left.try_mul(weight(&before, &after)?)?.try_add(right.try_mul(weight(&after, &before)?)?)?;
    let end = |first| rise(y, first, -1)?.try_div(rise(x, first, -1)?)?.cast(y.dtype());
    concat(&[end(0)?, inside, end(-2)?], -1)
}

/// The difference from the sample at `first` to the next. Unlike slicing, it refuses an axis that is too short.
fn rise<T: Tensor>(y: &T, first: i64, axis: isize) -> Result<T> {
    // `take` checks no index if its result is empty.
    if let Ok(shape) = y.dims() {
        let len = shape[resolve_axis(axis, shape.len())?];
        ensure!(
            len >= 2,
            "a gradient needs two samples, but index 1 is out of range for an axis of size {len}"
        );
    }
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
