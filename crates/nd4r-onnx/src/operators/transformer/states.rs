//! Operators that hand a state on from one call to the next.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Cycle, Result, Value};
use nd4r_ops::{
    select::{Address, Combine, Scatter},
    window::Conv,
};

use super::heads::{count, split};
use crate::{
    error::malformed,
    node::Node,
    operators::{
        expansion::{Any, Is, Like, conform, plus, positions, size, wide, within, zeros},
        one,
    },
};

pub(super) fn linear_attention(node: &Node<'_>) -> Result<Vec<Value>> {
    node.ignore("chunk_size");
    let rules = [
        ("gated_delta", [true; 2]),
        ("linear", [false; 2]),
        ("gated", [true, false]),
        ("delta", [false, true]),
    ];
    let (x, past, decay, beta) = (node.input(0)?, node.optional(3), node.optional(4), node.optional(5));
    if node.choice("update_rule", &rules)? != [decay.is_some(), beta.is_some()] {
        return Err(malformed!(
            "a gated update_rule takes decay, a delta rule takes beta, and no other rule does"
        ));
    }
    let (query_heads, key_heads) = (count(node, "q_num_heads")?, count(node, "kv_num_heads")?);
    let stated = if node.opset() >= 29 { node.size("v_num_heads", 0)? } else { 0 };
    if !query_heads.is_multiple_of(key_heads)
        || (stated > 0 && (query_heads != key_heads || !stated.is_multiple_of(key_heads)))
    {
        return Err(malformed!(
            "cannot group {query_heads} query heads, {key_heads} key heads and v_num_heads={stated}"
        ));
    }
    let heads = stated.max(key_heads);
    // Each is `[length, batch, heads, width]`.
    let sequence = |input: &Value, name: &str, count: usize| -> Result<Value> {
        let input = conform(&wide(input)?, name, &[Like(x, 0), Like(x, 1), Any])?;
        Ok(split(&input, count)?.permute([2, 0, 1, 3])?)
    };
    let shared = |input: usize, name| -> Result<Value> {
        Ok(sequence(node.input(input)?, name, key_heads)?.repeat(heads / key_heads, 2)?)
    };
    let (keys, values) = (shared(1, "key")?, sequence(node.input(2)?, "value", heads)?);
    let scale = match node.float("scale", 0.0)? {
        0.0 => size(&keys, 3)?.cast(keys.dtype())?.sqrt()?.reciprocal()?,
        scale => node.scalar(scale, keys.dtype())?,
    };
    let first = match past {
        Some(past) => {
            conform(&wide(past)?, "past_state", &[Like(x, 0), Is(heads), Like(&keys, 3), Like(&values, 3)])?
        }
        None => zeros(keys.dtype(), &[(x, 0), (&keys, 2), (&keys, 3), (&values, 3)])?,
    };
    let mut scanned = vec![shared(0, "query")?, keys, values];
    scanned.extend(
        decay.map(|decay| Ok::<_, nd4r_graph::Error>(sequence(decay, "decay", heads)?.exp()?)).transpose()?,
    );
    scanned.extend(beta.map(|beta| sequence(beta, "beta", 1)).transpose()?);
    let state_type = past.unwrap_or(x).dtype();
    let results =
        node.builder().general_scan(node.proto.name_or_output(), &[first], &scanned, |state, token| {
            let (key, mut state, mut value) =
                (token[1].expand_dims(2)?, state[0].clone(), token[2].expand_dims(2)?);
            if decay.is_some() {
                state = state.try_mul(token[3].expand_dims(3)?)?;
            }
            if beta.is_some() {
                let rate = token[token.len() - 1].swapaxes(1, 2)?.expand_dims(3)?;
                value = value.try_sub(key.matmul(&state)?)?.try_mul(rate)?;
            }
            let state = state.try_add(key.swapaxes(2, 3)?.try_mul(value)?)?;
            let queries = split(&token[0], query_heads / key_heads)?.swapaxes(1, 2)?;
            let mut stacked = vec![queries.matmul(&state)?.try_mul(&scale)?.cast(x.dtype())?.flatten_at(1)?];
            if node.output_count() > 2 && node.opset() >= 29 {
                stacked.push(state.cast(state_type)?);
            }
            Ok::<_, nd4r_graph::Error>(Cycle { carried: vec![state], stacked, ..Cycle::default() })
        })?;
    let mut outputs = results[1..].iter().map(|stack| stack.swapaxes(0, 1)).collect::<Result<Vec<_>, _>>()?;
    outputs.insert(1, results[0].cast(state_type)?);
    Ok(outputs)
}

pub(super) fn causal_conv(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, weights) = (node.input(0)?, node.input(1)?);
    let dilation = if node.opset() >= 29 { node.size("dilation", 1)? } else { 1 };
    let (channels, history) = match weights.shape().as_deref() {
        Some(&[channels, 1, taps @ (1..)]) if dilation > 0 => (channels, (taps - 1).checked_mul(dilation)),
        Some(shape) => {
            return Err(malformed!("cannot use weights of shape {shape:?} at a dilation of {dilation}"));
        }
        None => return Err(malformed!("weights whose shape is not fixed are not supported")),
    };
    let history = history
        .and_then(|it| i64::try_from(it).ok())
        .ok_or_else(|| malformed!("the dilation is too large"))?;
    let x = conform(x, "the input", &[Any, Is(channels), Any])?;
    let all = match node.optional(3) {
        Some(past) => concat(
            [&conform(past, "past_state", &[Like(&x, 0), Is(channels), Is(history as usize)])?, &x],
            2,
        )?,
        None => x.pad([[0, 0], [0, 0], [history, 0]], PadMode::Constant)?,
    };
    // With one position of padding, whose result is dropped, even an empty input fills a window.
    let window = Window {
        dilations: [dilation][..].into(),
        padding: Padding::Explicit([(0, 1)][..].into()),
        ..Window::default()
    };
    let conv = Conv { window, groups: channels, bias: node.optional(2).is_some(), ..Conv::default() };
    let mut y = node
        .builder()
        .apply(conv, &[&all, weights].into_iter().chain(node.optional(2)).collect::<Vec<_>>())?;
    if node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        y = y.silu()?;
    }
    Ok(vec![y.narrow(2, 0, -1)?, all.narrow(2, -history, if history == 0 { 0 } else { i64::MAX })?])
}

pub(super) fn tensor_scatter(node: &Node<'_>) -> Result<Vec<Value>> {
    let (axis, circular) =
        (node.axis("axis", -2)?, node.choice("mode", &[("linear", false), ("circular", true)])?);
    // Naming axis 0 as well refuses an `axis` that is the batch.
    let forward = |input| Ok::<_, nd4r_graph::Error>(node.input(input)?.moveaxis([0, axis], [0, 1])?);
    let (cache, update) = (forward(0)?, forward(1)?);
    let starts =
        node.optional(2).map(|starts| conform(starts, "write_indices", &[Like(&cache, 0)])).transpose()?;
    let starts = starts.map(|starts| starts.expand_dims(1)).transpose()?;
    let (room, mut places) = (size(&cache, 1)?, plus(&positions(&update, 1)?, starts.as_ref())?);
    places = match circular {
        true => places.try_rem(room)?,
        false => within(&places, "each written position", &room.try_sub(1)?, "the end of the cache")?,
    };
    one(write(&cache, &places, &update)?.moveaxis(1, axis))
}

/// Writes `update[b, i]` to `cache[b, places[b, i]]`.
pub(super) fn write(cache: &Value, places: &Value, update: &Value) -> Result<Value> {
    let sequences = positions(cache, 0)?.expand_dims(1)?.broadcast_with(places)?;
    let points = stack([&sequences, &places.cast(DType::I64)?.broadcast_with(&sequences)?], -1)?;
    let op = Scatter { at: Address::Points { batch: 0 }, combine: Combine::Replace, exact: true };
    cache.builder().apply(op, &[cache, &update.cast(cache.dtype())?, &points])
}
