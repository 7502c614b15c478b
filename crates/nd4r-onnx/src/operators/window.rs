//! Convolution and pooling, and their reverses.

use nd4r_array::{DType, Shape, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    movement::{Pad, Widths},
    reduction::ReduceKind,
    vision::DeformedWindows,
    window::{ArgMaxPool, Conv, ConvTranspose, Fold, Margin, Padding, Pool, Pooling, Unpool, Window},
};

use super::{
    Rows,
    activation::Activation,
    expansion::{Any, Is, conform, plus},
    movement::Parameters,
    one,
    reduction::global_pool,
};
use crate::{
    error::malformed,
    node::{Node, same_length},
    proto::AttributeKind,
};

pub(super) const ROWS: Rows = &[
    ("AveragePool", average_pool),
    ("Col2Im", col2im),
    ("Conv", |node| conv(node, [node.input(0)?, node.input(1)?], window(node)?, node.optional(2))),
    ("ConvTranspose", conv_transpose),
    ("DeformConv", deform_conv),
    ("GlobalAveragePool", |node| Ok(vec![global_pool(node, node.input(0)?, ReduceKind::Mean)?])),
    ("GlobalLpPool", |node| lp_pool(node, |powers| global_pool(node, powers, ReduceKind::Sum))),
    ("GlobalMaxPool", |node| Ok(vec![global_pool(node, node.input(0)?, ReduceKind::Max)?])),
    ("LpPool", |node| lp_pool(node, |powers| node.builder().apply(pool(node, Pooling::Sum)?, &[powers]))),
    ("LRN", local_response_norm),
    ("MaxPool", max_pool),
    ("MaxUnpool", max_unpool),
];

/// What ONNX Runtime's optimiser writes.
pub(super) const MICROSOFT: Rows = &[("FusedConv", fused_conv)];

pub(super) fn conv(
    node: &Node<'_>,
    [x, weights]: [&Value; 2],
    window: Window,
    bias: Option<&Value>,
) -> Result<Vec<Value>> {
    let weights = &fitting(node, weights)?;
    let op = Conv { window, groups: node.size("group", 1)?, bias: bias.is_some(), ..Conv::default() };
    node.apply(op, &[x, weights].into_iter().chain(bias).collect::<Vec<_>>())
}

fn fused_conv(node: &Node<'_>) -> Result<Vec<Value>> {
    let y = conv(node, [node.input(0)?, node.input(1)?], window(node)?, node.optional(2))?.remove(0);
    let y = plus(&y, node.optional(3))?;
    let Some(name) = node.attribute("activation", AttributeKind::String)? else { return Ok(vec![y]) };
    let given = node.floats("activation_params")?.unwrap_or_default();
    if let (b"Clip", &[least, most]) = (&name.s[..], given) {
        return one(y.clip(least, most));
    }
    let mut unused = given.iter().copied();
    let activation = Activation::named(&name.s, &mut |_| Ok(unused.next()))?;
    same_length("activation_params", given.len(), given.len() - unused.len())?;
    Ok(vec![activation.apply(&y)?])
}

fn conv_transpose(node: &Node<'_>) -> Result<Vec<Value>> {
    let (weights, bias, mut sizes) =
        (fitting(node, node.input(1)?)?, node.optional(2), node.sizes::<Shape>("output_shape")?);
    // Early exporters put the batch and the channels first.
    if weights.rank() == Some(sizes.len()) {
        sizes = sizes.into_iter().skip(2).collect();
    }
    let (margin, groups) = (Margin { extra: node.sizes("output_padding")?, sizes }, node.size("group", 1)?);
    let op = ConvTranspose { window: window(node)?, margin, groups, bias: bias.is_some(), packed: None };
    node.apply(op, &[node.input(0)?, &weights].into_iter().chain(bias).collect::<Vec<_>>())
}

fn deform_conv(node: &Node<'_>) -> Result<Vec<Value>> {
    let (mut kernel, mask) = (kernel(node, node.input(1)?)?, node.optional(4));
    if kernel.is_empty() {
        let shape = node.input(1)?.shape();
        let shape = shape
            .ok_or_else(|| malformed!("kernel_shape is needed where the weights' shape is not fixed"))?;
        kernel = shape.into_iter().skip(2).collect();
    }
    let (side_by_side, groups) = (Window::new(&kernel, &[]), node.size("offset_group", 1)?);
    let op = DeformedWindows { kernel, window: window(node)?, groups, mask: mask.is_some() };
    let inputs: Vec<_> = [node.input(0)?, node.input(2)?].into_iter().chain(mask).collect();
    conv(node, [&node.builder().apply(op, &inputs)?, node.input(1)?], side_by_side, node.optional(3))
}

/// The weights. If their shape is free, they are checked against `kernel_shape` as the model runs.
fn fitting(node: &Node<'_>, weights: &Value) -> Result<Value> {
    let kernel = kernel(node, weights)?;
    if kernel.is_empty() || weights.shape().is_some() {
        return Ok(weights.clone());
    }
    let extents: Vec<_> = [Any; 2].into_iter().chain(kernel.into_iter().map(Is)).collect();
    conform(weights, "the weights", &extents)
}

/// The attribute `kernel_shape`, which must fit the weights if it is given.
fn kernel(node: &Node<'_>, weights: &Value) -> Result<Shape> {
    let kernel: Shape = node.sizes("kernel_shape")?;
    match weights.shape() {
        Some(shape) if !kernel.is_empty() && shape.get(2..) != Some(&kernel) => {
            Err(malformed!("kernel_shape is {kernel:?}, but the weights have shape {shape:?}"))
        }
        _ => Ok(kernel),
    }
}

fn col2im(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    let (image, kernel) = (given.require("image_shape", 1)?, given.require("block_shape", 2)?);
    node.apply(Fold { image, kernel, window: window(node)? }, &given.inputs)
}

/// With `ceil_mode`, a last window may hang over the padding. By the specification the overhang is padding too,
/// but in the frameworks that export `ceil_mode`, and in ONNX Runtime, it never counts. Their models must keep
/// their results, so the specification decides only for dilated windows, which those frameworks do not have.
fn average_pool(node: &Node<'_>) -> Result<Vec<Value>> {
    let count_padding = node.flag("count_include_pad", false)?;
    let op = pool(node, Pooling::Average { count_padding })?;
    if !(count_padding && op.ceil_mode && op.window.dilations.iter().any(|&dilation| dilation > 1)) {
        return node.forward(op);
    }
    let taps: f64 = op.kernel.iter().map(|&size| size as f64).product();
    let sums = node.builder().apply(Pool { kind: Pooling::Sum, ..op }, &[&node.wide(0)?])?;
    one(sums.try_div(taps)?.cast(node.input(0)?.dtype()))
}

fn max_pool(node: &Node<'_>) -> Result<Vec<Value>> {
    let (pool, column_major) = (pool(node, Pooling::Max)?, node.flag("storage_order", false)?);
    if node.output_count() > 1 { node.forward(ArgMaxPool { pool, column_major }) } else { node.forward(pool) }
}

fn max_unpool(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    given.inputs.push(node.input(1)?);
    let shape = given.get("output_shape", 2)?;
    node.apply(Unpool { kernel: node.sizes("kernel_shape")?, window: window(node)?, shape }, &given.inputs)
}

fn lp_pool(node: &Node<'_>, sum: impl FnOnce(&Value) -> Result<Value>) -> Result<Vec<Value>> {
    let (x, wide) = (node.input(0)?, node.wide(0)?);
    if !x.dtype().is_float() {
        return Err(malformed!("the input must be floats, but has type {}", x.dtype()));
    }
    let norms = match node.size("p", 2)? {
        0 => return Err(malformed!("attribute p must be positive, but is 0")),
        1 => sum(&wide.abs()?)?,
        2 => sum(&wide.square()?)?.sqrt()?,
        // Higher powers of ordinary numbers leave the range of `f32`.
        p => sum(&x.cast(DType::F64)?.abs()?.pow(p as f64)?)?.pow((p as f64).recip())?,
    };
    one(norms.cast(x.dtype()))
}

fn local_response_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, size) = (node.wide(0)?, node.size("size", 0)? as i64);
    if size == 0 {
        return Err(malformed!("attribute size must be given, and be positive"));
    }
    let widths = Widths::Halves([(size - 1) / 2, size / 2].into());
    let pad = Pad { widths, axes: Some([1].into()), mode: PadMode::Constant, has_value: false };
    let squares = node.builder().apply(pad, &[&x.square()?])?;
    // Sums of `len` neighbours grow to those of `size`, one binary digit at a time.
    let (mut sums, mut len) = (squares.clone(), 1);
    for digit in (0..size.ilog2()).rev() {
        (sums, len) = (sums.narrow(1, 0, -len)?.try_add(sums.narrow(1, len, i64::MAX)?)?, 2 * len);
        if size >> digit & 1 == 1 {
            (sums, len) = (sums.narrow(1, 0, -1)?.try_add(squares.narrow(1, len, i64::MAX)?)?, len + 1);
        }
    }
    let base = sums
        .try_mul(f64::from(node.float("alpha", 1e-4)?) / size as f64)?
        .try_add(node.float("bias", 1.0)?)?;
    let divisor = match node.float("beta", 0.75)? {
        0.75 => base.sqrt().and_then(|root| root.sqrt()?.try_mul(&root))?,
        beta => base.pow(beta)?,
    };
    one(x.try_div(divisor)?.cast(node.input(0)?.dtype()))
}

pub(super) fn pool(node: &Node<'_>, kind: Pooling) -> Result<Pool> {
    let (window, automatic) = padded_window(node)?;
    let ceil_mode = node.flag("ceil_mode", false)? && !automatic;
    Ok(Pool { kind, kernel: node.sizes("kernel_shape")?, window, ceil_mode })
}

pub(super) fn window(node: &Node<'_>) -> Result<Window> {
    Ok(padded_window(node)?.0)
}

/// The window, and whether `auto_pad` chose its padding.
fn padded_window(node: &Node<'_>) -> Result<(Window, bool)> {
    let pads: Vec<usize> = node.sizes("pads")?;
    if pads.len() % 2 == 1 {
        return Err(malformed!("pads needs two numbers for each axis, but is {pads:?}"));
    }
    let (begins, ends) = pads.split_at(pads.len() / 2);
    let choices = [
        ("NOTSET", None),
        ("", None),
        ("VALID", Some(Padding::default())),
        ("SAME_UPPER", Some(Padding::SameUpper)),
        ("SAME_LOWER", Some(Padding::SameLower)),
    ];
    let automatic = node.choice("auto_pad", &choices)?;
    if automatic.is_some() && pads.iter().any(|&pad| pad > 0) {
        return Err(malformed!("auto_pad chooses the padding, but pads is {pads:?}"));
    }
    let explicit = || Padding::Explicit(begins.iter().copied().zip(ends.iter().copied()).collect());
    let (strides, dilations) = (node.sizes("strides")?, node.sizes("dilations")?);
    Ok((
        Window { strides, dilations, padding: automatic.clone().unwrap_or_else(explicit) },
        automatic.is_some(),
    ))
}
