//! What the expansions of operators into simpler ops are written with. None of it needs a shape to be known.

use nd4r_array::{DType, Shape, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_indexing::broadcast_shapes;
pub(super) use nd4r_ops::movement::Extent::{Any, Is, Like};
use nd4r_ops::{
    Integers,
    generate::Range,
    movement::{BroadcastTo, Conform, Extent, Pad, ShapeOf, Widths},
    reduction::{Axes, Guard, Reduce, ReduceKind},
};

/// The size of an axis, as an `int64` vector of one element.
pub(super) fn size(x: &Value, axis: i64) -> Result<Value> {
    x.builder().apply(ShapeOf { start: axis, end: (axis != -1).then_some(axis + 1) }, &[x])
}

/// The positions along an axis.
pub(super) fn positions(x: &Value, axis: i64) -> Result<Value> {
    let [zero, one] = [0, 1].map(|number| x.lift(Arg::Typed(number.into(), DType::I64)));
    x.builder().apply(Range { dtype: DType::I64 }, &[&zero?, &size(x, axis)?, &one?])
}

/// Zeros whose shape is that of these axes.
pub(super) fn zeros(dtype: DType, axes: &[(&Value, i64)]) -> Result<Value> {
    let shape = concat(&axes.iter().map(|&(x, axis)| size(x, axis)).collect::<Result<Vec<_>>>()?, 0)?;
    let zero = shape.lift(Arg::Typed(0.into(), dtype))?;
    Ok(shape.builder().apply(BroadcastTo { shape: Integers::Input(1) }, &[&zero, &shape])?.contiguous()?)
}

/// `x`, or an error that names it if it has another shape.
pub(super) fn conform(x: &Value, name: &str, extents: &[Extent<&Value>]) -> Result<Value> {
    let mut inputs = vec![x];
    let extents = extents.iter().map(|&extent| match extent {
        Any => Any,
        Is(size) => Is(size),
        Like(other, axis) => {
            inputs.push(other);
            Like(inputs.len() - 1, axis)
        }
    });
    x.builder().apply(Conform { name: name.to_owned(), extents: extents.collect() }, &inputs)
}

/// `x` for arithmetic with `like`, or an error if it would enlarge that.
pub(super) fn stretched(x: &Value, like: &Value) -> Result<Value> {
    // A view of `like`'s shape would keep the nodes before and after `like` from being fused.
    let fits = |own: Shape| match own.iter().all(|&size| size == 1) {
        true => own.is_empty() || like.rank() >= Some(own.len()),
        false => like.shape().is_some_and(|shape| broadcast_shapes(&own, &shape) == Ok(shape)),
    };
    if x.shape().is_some_and(fits) {
        return Ok(x.clone());
    }
    x.builder().apply(BroadcastTo { shape: Integers::ShapeOf(1) }, &[x, like])
}

/// Integers as `int64`, or an error that names them unless they lie from 0 to `most`.
pub(super) fn within(x: &Value, name: &str, most: &Value, what: &str) -> Result<Value> {
    nd4r_ops::ensure!(x.dtype().is_integer(), "{name} must be integers, but has type {}", x.dtype());
    let x = x.cast(DType::I64)?;
    let message = format!("{name} must lie between 0 and {what}");
    x.builder().apply(Guard { message }, &[&x, &x.less(0)?.logical_or(x.greater(most)?)?])
}

/// `x` in the type that its arithmetic is done in: 16-bit floats are widened.
pub(super) fn wide(x: &Value) -> Result<Value> {
    Ok(x.cast(x.dtype().computed_as())?)
}

/// `x`, plus `addend` if there is one.
pub(super) fn plus(x: &Value, addend: Option<&Value>) -> Result<Value> {
    Ok(addend.map_or_else(|| Ok(x.clone()), |addend| x.try_add(addend))?)
}

/// `x` times a factor, which is often 1.
pub(super) fn times(x: &Value, factor: f32) -> Result<Value> {
    Ok(if factor == 1.0 { x.clone() } else { x.try_mul(factor)? })
}

/// The equal parts of the last axis.
pub(super) fn parts<const N: usize>(x: &Value) -> Result<[Value; N]> {
    Ok(x.split(N, -1)?.try_into().expect("there are as many parts as were asked for"))
}

/// `x` with `count` more positions at the end of an axis, which hold `filler`.
pub(super) fn extend(x: &Value, axis: i64, count: &Value, filler: &Value) -> Result<Value> {
    let widths = count.ravel()?.pad([1, 0], PadMode::Constant)?;
    let (halves, axes) = (Widths::Halves(Integers::Input(2)), Some([axis].into()));
    x.builder()
        .apply(Pad { widths: halves, axes, mode: PadMode::Constant, has_value: true }, &[x, filler, &widths])
}

/// The maximum along the last axis, which stays. That of no elements is negative infinity.
pub(super) fn greatest(x: &Value) -> Result<Value> {
    let axes = Axes::List([-1][..].into());
    x.builder().apply(
        Reduce { kind: ReduceKind::Max, axes, keep_dims: true, dtype: None, refuse_empty: false },
        &[x],
    )
}
