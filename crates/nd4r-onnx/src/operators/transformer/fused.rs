//! ONNX Runtime's fused layers. They are taken apart, and the rewrites fuse them again.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::reduction::LayerNorm;

use super::layers::swish;
use crate::{
    error::malformed,
    node::Node,
    operators::{
        activation::Activation,
        expansion::{Any, Like, conform, plus, positions, size, times, within},
        layers, one,
    },
    proto::AttributeKind,
};

pub(super) fn gelu(node: &Node<'_>) -> Result<Vec<Value>> {
    one(node.input(0)?.gelu())
}

pub(super) fn bias_gelu(node: &Node<'_>) -> Result<Vec<Value>> {
    one(node.input(0)?.try_add(node.input(1)?)?.gelu())
}

pub(super) fn fast_gelu(node: &Node<'_>) -> Result<Vec<Value>> {
    one(plus(node.input(0)?, node.optional(1))?.gelu_tanh())
}

pub(super) fn quick_gelu(node: &Node<'_>) -> Result<Vec<Value>> {
    Ok(vec![swish(node.input(0)?, node.float("alpha", 1.702)?)?])
}

pub(super) fn matmul(node: &Node<'_>) -> Result<Vec<Value>> {
    let operand = |position: usize, side: &str| -> Result<Value> {
        let mut x = node.wide(position)?;
        if node.flag(&format!("transBatch{side}"), false)? {
            x = x.moveaxis(0, -2)?;
        }
        let transposed = node.flag(&format!("trans{side}"), false)? && x.rank() != Some(1);
        Ok(if transposed { x.swapaxes(-1, -2)? } else { x })
    };
    let product = operand(0, "A")?.matmul(operand(1, "B")?)?;
    one(times(&product, node.float("alpha", 1.0)?)?.cast(node.input(0)?.dtype()))
}

pub(super) fn gemm(node: &Node<'_>) -> Result<Vec<Value>> {
    let product = layers::gemm(node)?;
    let Some(name) = node.attribute("activation", AttributeKind::String)? else { return Ok(product) };
    let mut parameter =
        |name: &str| Ok(node.attribute(&format!("activation_{name}"), AttributeKind::Float)?.map(|it| it.f));
    Ok(vec![Activation::named(&name.s, &mut parameter)?.apply(&product[0])?])
}

pub(super) fn simplified_layer_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, scale, stash) = (node.input(0)?, node.input(1)?, node.dtype("stash_type")?.unwrap_or(DType::F32));
    let (axis, epsilon) = (node.axis("axis", -1)?, node.float("epsilon", 1e-5)?.into());
    let op =
        LayerNorm { axis, epsilon, rms: true, scale: true, bias: false, statistics: node.output_count() > 1 };
    let dtype = x.dtype().promote(scale.dtype());
    let results = node.apply(op, &[&x.cast(dtype)?, &scale.cast(dtype)?])?;
    let inverse = results.get(2).map(|inverse| inverse.cast(stash)).transpose()?;
    Ok([results[0].cast(scale.dtype())?].into_iter().chain(inverse).collect())
}

pub(super) fn skip_layer_norm(node: &Node<'_>, rms: bool) -> Result<Vec<Value>> {
    let (beta, bias) = if rms { (None, node.optional(3)) } else { (node.optional(3), node.optional(4)) };
    let sum = plus(node.input(0)?, bias)?.try_add(node.input(1)?)?;
    let statistics = node.proto.output.iter().skip(1).take(2).any(|name| !name.is_empty());
    let epsilon = node.float("epsilon", 1e-12)?.into();
    let op = LayerNorm { axis: -1, epsilon, rms, scale: true, bias: beta.is_some(), statistics };
    let mut outputs = node.apply(op, &[&sum, node.input(2)?].into_iter().chain(beta).collect::<Vec<_>>())?;
    // The sum also takes the places of statistics that have no name.
    outputs.resize(4, sum);
    Ok(outputs)
}

pub(super) fn embed_layer_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    // It only says whether the second output has a shape.
    node.ignore("mask_index_type");
    let ids = conform(node.input(0)?, "input_ids", &[Any; 2])?;
    let like_ids = |x: &Value, name| conform(x, name, &[Like(&ids, 0), Like(&ids, 1)]);
    let places = node.optional(8).cloned().map_or_else(|| positions(&ids, 1), Ok)?;
    let rows = |table: &Value, ids: &Value, name| -> Result<Value> {
        Ok(table.take(within(ids, name, &size(table, 0)?.try_sub(1)?, "the last row of its table")?, 0)?)
    };
    let mut sum =
        rows(node.input(2)?, &ids, "input_ids")?.try_add(rows(node.input(3)?, &places, "each position")?)?;
    match (node.optional(1), node.optional(4)) {
        (Some(segments), Some(table)) => {
            sum = sum.try_add(rows(table, &like_ids(segments, "segment_ids")?, "segment_ids")?)?
        }
        (None, None) => {}
        _ => return Err(malformed!("segment_ids and segment_embedding must be given together")),
    }
    let words = match node.optional(7) {
        Some(mask) => like_ids(mask, "the mask")?.equal(1)?,
        None => node.scalar(false, DType::Bool)?.broadcast_with(&ids)?,
    };
    let y = sum.layer_norm(-1, node.input(5)?, node.input(6)?, node.float("epsilon", 1e-12)?.into())?;
    Ok(vec![y, words.count_nonzero(1)?.cast(DType::I32)?, sum])
}
