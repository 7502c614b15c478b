//! Normalisations.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    movement::{Extent, Reshape, ShapeOf},
    reduction::LayerNorm,
};

use super::{
    Rows,
    expansion::{Is, Like, conform},
    one,
};
use crate::{error::malformed, node::Node};

pub(super) const ROWS: Rows = &[
    ("BatchNormalization", batch_norm),
    ("GroupNormalization", group_norm),
    ("InstanceNormalization", |node| {
        let [scale, bias] = scale_and_bias(node, Like(node.input(0)?, 1))?;
        one(per_channel(&standardised(node, node.input(0)?)?, &scale, &bias))
    }),
    ("LayerNormalization", |node| layer_norm(node, false)),
    ("LpNormalization", lp_norm),
    ("MeanVarianceNormalization", mean_variance_norm),
    ("RMSNormalization", |node| layer_norm(node, true)),
];

fn layer_norm(node: &Node<'_>, rms: bool) -> Result<Vec<Value>> {
    let (x, scale, bias) = (node.input(0)?, node.input(1)?, if rms { None } else { node.optional(2) });
    let (axis, epsilon) = (node.axis("axis", -1)?, node.float("epsilon", 1e-5)?.into());
    let (statistics, stash) = (!rms && node.output_count() > 1, stash_type(node)?);
    // The scale of RMSNormalization may have a type of its own, which is that of the result.
    let inputs: Vec<_> = [x, scale].into_iter().chain(bias).collect();
    let dtype = at_least(x, stash).promote(scale.dtype());
    let inputs = inputs.iter().map(|input| input.cast(dtype)).collect::<Result<Vec<_>, _>>()?;
    let op = LayerNorm { axis, epsilon, rms, scale: true, bias: bias.is_some(), statistics };
    let outputs = node.apply(op, &inputs.iter().collect::<Vec<_>>())?;
    outputs.iter().zip([scale.dtype(), stash, stash]).map(|(it, dtype)| Ok(it.cast(dtype)?)).collect()
}

fn stash_type(node: &Node<'_>) -> Result<DType> {
    match node.dtype("stash_type")?.unwrap_or(DType::F32) {
        dtype if dtype.is_float() => Ok(dtype),
        dtype => Err(malformed!("attribute stash_type must be a float, but is {dtype}")),
    }
}

/// The type to hand `x` to the op in. That computes in `float32` at least.
fn at_least(x: &Value, stash: DType) -> DType {
    if stash == DType::F64 && x.dtype().is_float() { stash } else { x.dtype() }
}

/// `x` with mean 0 and variance 1 at each position on its first two axes.
fn standardised(node: &Node<'_>, x: &Value) -> Result<Value> {
    let epsilon = node.float("epsilon", 1e-5)?.into();
    let op = LayerNorm { axis: 2, epsilon, rms: false, scale: false, bias: false, statistics: false };
    node.builder().apply(op, &[x])
}

fn scale_and_bias(node: &Node<'_>, len: Extent<&Value>) -> Result<[Value; 2]> {
    Ok([conform(node.input(1)?, "the scale", &[len])?, conform(node.input(2)?, "the bias", &[len])?])
}

fn group_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, builder, count) = (node.input(0)?, node.builder(), node.size("num_groups", 0)?);
    if count == 0 {
        return Err(malformed!("attribute num_groups must be given, and be positive"));
    }
    let sizes = |start, end| builder.apply(ShapeOf { start, end }, &[x]);
    let groups = node.scalar(count, DType::I64)?.reshape(1)?;
    let width = sizes(1, Some(2))?.floor_divide(&groups)?;
    let shape = concat([&sizes(0, Some(1))?, &groups, &width, &sizes(2, None)?], 0)?;
    let wide = x.cast(at_least(x, stash_type(node)?))?;
    let grouped =
        builder.apply(Reshape { shape: Integers::Input(1), zero_copies: false }, &[&wide, &shape])?;
    // Until opset 21 there was a scale and a bias for each group, not for each channel.
    let [scale, bias] = &scale_and_bias(node, if node.opset() < 21 { Is(count) } else { Like(x, 1) })?;
    let normalised = standardised(node, &grouped)?;
    let result = match node.opset() {
        ..21 => per_channel(&normalised, scale, bias)?.reshape_like(x)?,
        _ => per_channel(&normalised.reshape_like(x)?, scale, bias)?,
    };
    one(result.cast(x.dtype()))
}

fn batch_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, epsilon, momentum) = (node.input(0)?, node.float("epsilon", 1e-5)?, node.float("momentum", 0.9)?);
    let training =
        if node.opset() < 14 { node.output_count() > 1 } else { node.flag("training_mode", false)? };
    let spatial = node.opset() >= 9 || node.flag("spatial", true)?;
    // Parameters that wait for a free shape could not be folded into the convolution before them.
    let channels = match node.input(1)?.shape().as_deref() {
        Some(&[count @ (2..)]) if x.shape().is_none() => Is(count),
        _ => Like(x, 1),
    };
    let wide = |position: usize| match node.input(position)?.cast(x.dtype().computed_as())? {
        input if position == 0 || !spatial => Ok(input),
        input => {
            conform(&input, ["the scale", "the bias", "the mean", "the variance"][position - 1], &[channels])
        }
    };
    let (mut statistics, mut outputs) = ([wide(3)?, wide(4)?], Vec::new());
    if training {
        let (samples, axis) =
            if spatial { (wide(0)?.moveaxis(1, 0)?.flatten_at(1)?, 1) } else { (wide(0)?, 0) };
        let running = std::mem::replace(&mut statistics, [samples.mean(axis)?, samples.var(axis, 0)?]);
        for (position, (old, new)) in (3..).zip(running.iter().zip(&statistics)) {
            let blended = old.try_mul(momentum)?.try_add(new.try_mul(1.0 - momentum)?)?;
            outputs.push(blended.cast(node.input(position)?.dtype())?);
        }
        if node.opset() < 14 {
            outputs.extend([statistics[0].cast(x.dtype())?, statistics[1].cast(x.dtype())?]);
        }
    }
    let [mean, variance] = statistics;
    let scale = wide(1)?.try_div(variance.try_add(epsilon)?.sqrt()?)?;
    let shift = wide(2)?.try_sub(mean.try_mul(&scale)?)?;
    let y = if spatial { per_channel(x, &scale, &shift)? } else { x.try_mul(scale)?.try_add(shift)? };
    outputs.insert(0, y.cast(x.dtype())?);
    Ok(outputs)
}

/// `x * scale + shift`, where those two run along axis 1.
fn per_channel(x: &Value, scale: &Value, shift: &Value) -> nd4r_array::Result<Value> {
    let Some(rank) = x.rank() else {
        return x.moveaxis(1, -1)?.try_mul(scale)?.try_add(shift)?.moveaxis(-1, 1);
    };
    let spatial: Vec<_> = (1..rank as i64 - 1).collect();
    x.try_mul(scale.expand_dims(&spatial[..])?)?.try_add(shift.expand_dims(&spatial[..])?)
}

fn lp_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, order) = (node.wide(0)?, node.int("p")?.unwrap_or(2));
    if !matches!(order, 1 | 2) {
        return Err(malformed!("attribute p must be 1 or 2, but is {order}"));
    }
    let norm = x.norm(order as f64, Keep(node.axis("axis", -1)?))?;
    one(x.try_div(norm.equal(0)?.if_else(1, &norm)?)?.cast(node.input(0)?.dtype()))
}

fn mean_variance_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axes) = (node.wide(0)?, node.ints("axes")?.unwrap_or(&[0, 2, 3]));
    let mean = |x: &Value| if axes.is_empty() { x.mean(Keep(..)) } else { x.mean(Keep(axes)) };
    let centred = x.try_sub(mean(&x)?)?;
    let deviation = mean(&centred.square()?)?.sqrt()?.try_add(node.float("epsilon", 1e-9)?)?;
    one(centred.try_div(deviation)?.cast(node.input(0)?.dtype()))
}
