//! ONNX Runtime's attention operators. They compute 16-bit floats in `float32`, as its CPU kernels do.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    movement::{Parts, Reshape, Split},
};

use super::{
    heads::{self, Heads, after_past, count, merge, split},
    rotary::{look_up, rotate},
    states::write,
};
use crate::{
    error::malformed,
    node::Node,
    operators::expansion::{Any, Is, Like, conform, extend, parts, plus, positions, size, wide, within},
};

/// Self-attention with its projections.
pub(super) fn attention(node: &Node<'_>) -> Result<Vec<Value>> {
    refuse_flags(node, &["do_rotary", "past_present_share_buffer"])?;
    node.ignore("rotary_embedding_dim");
    let (x, count) = (conform(node.input(0)?, "the input", &[Any; 3])?, count(node, "num_heads")?);
    let packed = plus(&x.matmul(node.input(1)?)?, node.optional(2))?;
    let projections = match node.ints("qkv_hidden_sizes")? {
        Some(sizes @ [_, _, _]) => packed.split_sizes(sizes, -1)?,
        Some(sizes) => return Err(malformed!("qkv_hidden_sizes must be three sizes, but is {sizes:?}")),
        None => packed.split(3, -1)?,
    };
    let [queries, keys, values] = [0, 1, 2].map(|which| split(&projections[which], count));
    let past =
        node.optional(4).map(|past| conform(past, "the past", &[Is(2), Any, Any, Any, Any])).transpose()?;
    let half =
        |which: i64| past.as_ref().map(|past| past.narrow(0, which, which + 1)?.squeeze(0)).transpose();
    let (present, offset) = after_past([half(0)?.as_ref(), half(1)?.as_ref()], [keys?, values?])?;
    let heads = masked(node, &queries?, &present, &offset, [3, 5])?;
    let present = (node.output_count() > 1).then(|| stack(&present, 0)).transpose()?;
    Ok([merge(&heads.attend()?, &x)?.cast(x.dtype())?].into_iter().chain(present).collect())
}

pub(super) fn multi_head(node: &Node<'_>) -> Result<Vec<Value>> {
    let count = count(node, "num_heads")?;
    let (Some(keys), Some(values)) = (node.optional(1), node.optional(2)) else {
        return Err(malformed!("packed queries, keys and values are not supported"));
    };
    let x = conform(node.input(0)?, "the query", &[Any; 3])?;
    let mut inputs = [x.clone(), keys.clone(), values.clone()];
    if let Some(bias) = node.optional(3) {
        let (width, rest) = (size(&x, 2)?, size(bias, 0)?.try_sub(size(&x, 2)?.try_mul(2)?)?);
        let sizes = concat([&width, &width, &rest], 0)?;
        // Keys and values that come with their heads split are from a cache, and have their bias.
        let projected = if keys.rank() == Some(4) { 1 } else { 3 };
        for (part, input) in inputs.iter_mut().enumerate().take(projected) {
            let op = Split { axis: 0, parts: Parts::Sizes(Integers::Input(1)), part };
            *input = conform(input, "an input with a bias", &[Any; 3])?
                .try_add(node.builder().apply(op, &[bias, &sizes])?)?;
        }
    }
    let [queries, keys, values] = inputs.map(|input| split(&input, count));
    let (present, offset) = after_past([node.optional(6), node.optional(7)], [keys?, values?])?;
    let heads = masked(node, &queries?, &present, &offset, [4, 5])?;
    let scores =
        (node.output_count() > 3).then(|| Ok::<_, nd4r_graph::Error>(heads.stages()?[2].cast(x.dtype())?));
    let y = merge(&heads.attend()?, &x)?.cast(x.dtype())?;
    Ok([y].into_iter().chain(present).chain(scores.transpose()?).collect())
}

/// Attention with the padding mask and the bias at these inputs.
fn masked(
    node: &Node<'_>,
    queries: &Value,
    [keys, values]: &[Value; 2],
    offset: &Value,
    [mask, bias]: [usize; 2],
) -> Result<Heads> {
    let (mut heads, hidden) =
        (widened(node, queries, keys, values)?, node.float("mask_filter_value", -10000.0)?);
    heads.window(offset, None, node.flag("unidirectional", false)?.then_some(0))?;
    if let Some(bias) = node.optional(bias) {
        heads.add(bias)?;
    }
    let Some(mask) = node.optional(mask) else { return Ok(heads) };
    let seen = match mask.rank() {
        Some(1) => between_bounds(node, mask, keys)?,
        Some(2) => mask.greater(0)?.expand_dims([1, 2])?,
        Some(3) => mask.greater(0)?.expand_dims(1)?,
        _ => return Err(malformed!("only a mask that is known to have 1, 2 or 3 axes is supported")),
    };
    heads.add(&seen.if_else(0, node.scalar(hidden, DType::F32)?)?)?;
    Ok(heads)
}

/// Which keys are seen, if `mask` holds the end of each sequence and perhaps then the start of each.
fn between_bounds(node: &Node<'_>, mask: &Value, keys: &Value) -> Result<Value> {
    let shape = size(keys, 0)?.pad_with([1, 0], -1)?;
    let rows =
        node.builder().apply(Reshape { shape: Integers::Input(1), zero_copies: false }, &[mask, &shape])?;
    let rows =
        extend(&rows, 0, &size(&rows, 0)?.equal(1)?.cast(DType::I64)?, &node.scalar(0, mask.dtype())?)?;
    let [end, start] = parts(
        &conform(&rows, "the ends and starts in the mask", &[Is(2), Any])?
            .transpose()?
            .expand_dims([1, 2])?,
    )?;
    let places = positions(keys, 2)?;
    Ok(places.less(end)?.logical_and(places.greater_equal(start)?)?)
}

pub(super) fn group_query(node: &Node<'_>) -> Result<Vec<Value>> {
    refuse_flags(node, &["qk_output", "sliding_window_cache", "kv_cache_bit_width"])?;
    for name in ["k_quant_type", "v_quant_type"] {
        node.choice(name, &[("NONE", ())])?;
    }
    let x = conform(node.input(0)?, "the query", &[Any; 3])?;
    let [mut queries, mut keys, values] = group_inputs(node, &x)?;
    let total = node.input(6)?.cast(DType::I64)?.reshape(1)?;
    let lengths = conform(&node.input(5)?.ravel()?, "seqlens_k", &[Like(&x, 0)])?;
    let lengths =
        within(&lengths, "seqlens_k", &total.try_sub(1)?, "total_sequence_length - 1")?.try_add(1)?;
    // A first prompt starts at 0, and its shorter sequences are padded on the right.
    let offsets = total.equal(size(&x, 1)?)?.if_else(0, lengths.try_sub(size(&x, 1)?)?)?;
    let places = offsets.expand_dims(1)?.try_add(positions(&x, 1)?)?;
    let (caches, ids, interleaved) =
        ([7, 8].map(|at| node.input(at)), node.optional(9), node.flag("rotary_interleaved", false)?);
    if node.flag("do_rotary", false)? {
        let [cosines, sines] = caches;
        let angles = look_up([cosines?, sines?], ids.unwrap_or(&places))?;
        (queries, keys) =
            (rotate(&queries, angles.clone(), interleaved)?, rotate(&keys, angles, interleaved)?);
    }
    let places = within(&places, "each new position", &total.try_sub(1)?, "total_sequence_length - 1")?;
    let cache = |past: Option<&Value>, new: &Value| -> Result<Value> {
        let past = past.cloned().map_or_else(|| Ok(new.narrow(2, 0, 0)?), Ok::<_, nd4r_graph::Error>)?;
        let past = conform(&past, "the past", &[Like(new, 0), Like(new, 1), Any, Like(new, 3)])?;
        let grown =
            extend(&past, 2, &total.try_sub(size(&past, 2)?)?.maximum(0)?, &node.scalar(0, past.dtype())?)?;
        Ok(write(&grown.swapaxes(1, 2)?, &places, &new.swapaxes(1, 2)?)?.swapaxes(1, 2)?)
    };
    let present = [cache(node.optional(3), &keys)?, cache(node.optional(4), &values)?];
    let mut heads = widened(node, &queries, &present[0], &present[1])?;
    let before = node.int("local_window_size")?.filter(|&size| size >= 0).map(|size| size - 1);
    heads.window(&offsets, before, node.flag("causal", true)?.then_some(0))?;
    heads.shorten(&lengths)?;
    if let Some(bias) = node.optional(10) {
        heads.add_short(bias)?;
    }
    heads.softcap = node.float("softcap", 0.0)?;
    let smooth = (node.int("smooth_softmax")? == Some(1)).then(|| node.scalar(0, x.dtype())).transpose()?;
    heads.sink = node.optional(11).cloned().or(smooth);
    Ok([merge(&heads.attend()?, &x)?.cast(x.dtype())?].into_iter().chain(present).collect())
}

/// The heads of the queries, keys and values, which may all be packed into `x`.
fn group_inputs(node: &Node<'_>, x: &Value) -> Result<[Value; 3]> {
    let (own, shared) = (count(node, "num_heads")?, count(node, "kv_num_heads")?);
    match (node.optional(1), node.optional(2)) {
        (Some(keys), Some(values)) => Ok([split(x, own)?, split(keys, shared)?, split(values, shared)?]),
        (None, None) => {
            let all = split(x, own.saturating_add(shared.saturating_mul(2)))?
                .split_sizes([own, shared, shared], 1)?;
            Ok([0, 1, 2].map(|which| all[which].clone()))
        }
        _ => Err(malformed!("key and value must be given together")),
    }
}

fn widened(node: &Node<'_>, queries: &Value, keys: &Value, values: &Value) -> Result<Heads> {
    Heads::new(&wide(queries)?, keys, values, heads::scale(node)?.filter(|&scale| scale != 0.0))
}

fn refuse_flags(node: &Node<'_>, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| match node.flag(name, false)? {
        true => Err(malformed!("attribute {name} is not supported unless it is 0")),
        false => Ok(()),
    })
}
