//! The standard's attention operators.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};

use super::heads::{self, Heads, after_past, merge, split};
use crate::{
    error::malformed,
    node::Node,
    operators::{
        expansion::{Like, conform, size, within},
        one,
        softmax::softmax,
    },
    proto::AttributeKind,
};

pub(super) fn standard(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, shared) = (node.input(0)?, node.size("kv_num_heads", 0)?);
    let (queries, past) = (split(x, node.size("q_num_heads", 0)?)?, [node.optional(4), node.optional(5)]);
    let (present, mut offset) =
        after_past(past, [split(node.input(1)?, shared)?, split(node.input(2)?, shared)?])?;
    let mut heads = Heads::new(&queries, &present[0], &present[1], heads::scale(node)?)?;
    heads.softcap = node.float("softcap", 0.0)?;
    heads.precision = precision(node)?.unwrap_or(x.dtype());
    match node.optional(3) {
        Some(mask) if node.opset() >= 24 => heads.add_short(mask)?,
        Some(mask) => heads.add(mask)?,
        None => {}
    }
    if let Some(lengths) = (node.opset() >= 24).then(|| node.optional(6)).flatten() {
        if past[0].is_some() {
            return Err(malformed!("nonpad_kv_seqlen cannot be given beside past_key"));
        }
        let lengths = conform(lengths, "nonpad_kv_seqlen", &[Like(x, 0)])?;
        let lengths = within(&lengths, "nonpad_kv_seqlen", &size(&present[0], 2)?, "the number of keys")?;
        heads.shorten(&lengths)?;
        offset = lengths.try_sub(size(&queries, 2)?)?;
    }
    let (before, after) = (reach(node, "left_window_size")?, reach(node, "right_window_size")?);
    heads.window(&offset, before, if node.flag("is_causal", false)? { Some(0) } else { after })?;
    let mut outputs = [vec![merge(&heads.attend()?, x)?], present.into()].concat();
    let mode = node.size("qk_matmul_output_mode", 0)?;
    if node.output_count() > 3 || mode > 3 {
        let stage = heads.stages()?.into_iter().nth(mode);
        outputs.push(stage.ok_or_else(|| malformed!("qk_matmul_output_mode must be 0 to 3, but is {mode}"))?);
    }
    Ok(outputs)
}

fn reach(node: &Node<'_>, name: &str) -> Result<Option<i64>> {
    match if node.opset() >= 25 { node.int(name)? } else { None } {
        Some(size @ ..-1) => Err(malformed!("attribute {name} must be -1 or more, but is {size}")),
        size => Ok(size.filter(|&size| size >= 0)),
    }
}

fn precision(node: &Node<'_>) -> Result<Option<DType>> {
    match node.dtype("softmax_precision")? {
        Some(dtype) if !dtype.is_float() => {
            Err(malformed!("softmax_precision must be a float type, but is {dtype}"))
        }
        dtype => Ok(dtype),
    }
}

pub(super) fn flex(node: &Node<'_>) -> Result<Vec<Value>> {
    let heads = Heads::new(node.input(0)?, node.input(1)?, node.input(2)?, heads::scale(node)?)?;
    let dtype = node.input(0)?.dtype();
    let precision = precision(node)?.unwrap_or(dtype.computed_as());
    let [score_mod, prob_mod] =
        ["score_mod", "prob_mod"].map(|name| node.attribute(name, AttributeKind::Graph));
    if precision == dtype && score_mod?.or(prob_mod?).is_none() {
        return Ok(vec![heads.attend()?]);
    }
    let modified = |name: &str, x: Value| {
        if node.attribute(name, AttributeKind::Graph)?.is_none() {
            return Ok(x);
        }
        match &node.scope.nested(node.graph(name)?, vec![x.clone()])?[..] {
            [y] if y.dtype() == precision => conform(y, name, &[0, 1, 2, 3].map(|axis| Like(&x, axis))),
            _ => Err(malformed!("{name} must give one tensor of {precision}")),
        }
    };
    let scores = modified("score_mod", heads.scores()?.cast(precision)?)?;
    one(heads.mix(&modified("prob_mod", softmax(&scores, -1)?)?)?.cast(dtype))
}
