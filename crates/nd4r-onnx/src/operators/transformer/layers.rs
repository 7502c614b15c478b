//! The feed-forward layers of transformers: gated activations, and mixtures of experts.

use nd4r_array::prelude::*;
use nd4r_graph::{Cycle, Result, Value};
use nd4r_ops::{
    Integers,
    elementwise::{Func, Map},
    movement::BroadcastTo,
    select::Combine,
};

use crate::{
    node::Node,
    operators::{
        expansion::{Any, Like, conform, plus, positions, size, times, within, zeros},
        one,
    },
};

pub(super) fn geglu(node: &Node<'_>) -> Result<Vec<Value>> {
    let func = node.choice("approximate", &[("none", Func::Gelu), ("tanh", Func::GeluTanh)])?;
    gated(node, &node.builder().apply(Map::func(func), &[&node.wide(0)?])?)
}

pub(super) fn swiglu(node: &Node<'_>) -> Result<Vec<Value>> {
    gated(node, &swish(node.input(0)?, node.float("alpha", 1.0)?)?)
}

pub(super) fn swish(x: &Value, alpha: f32) -> Result<Value> {
    Ok(x.try_mul(times(x, alpha)?.sigmoid()?)?)
}

fn gated(node: &Node<'_>, gate: &Value) -> Result<Vec<Value>> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    // Neither may be enlarged. Views of the inputs do not come between the steps that are fused.
    let to = |x: &Value, like| node.builder().apply(BroadcastTo { shape: Integers::ShapeOf(1) }, &[x, like]);
    let like = to(a, b)?;
    one(gate.try_mul(to(b, &to(&like, a)?)?)?.cast(a.dtype()))
}

/// Each group multiplies all the tokens that chose it at once.
pub(super) fn grouped_matmul(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, mut weights) = (conform(node.input(0)?, "the input", &[Any; 2])?, node.input(1)?.clone());
    if node.flag("transB", false)? {
        weights = weights.swapaxes(-1, -2)?;
    }
    let weights = conform(&weights, "the weights, as [groups, depth, columns],", &[Any, Like(&x, 1), Any])?;
    let groups = conform(node.input(2)?, "group_indices", &[Like(&x, 0), Any])?;
    let groups = within(&groups, "group_indices", &size(&weights, 0)?.try_sub(1)?, "the last group")?;
    let bias =
        node.optional(3).map(|bias| conform(bias, "the bias", &[Like(&weights, 0), Like(&weights, 2)]));
    let first = zeros(x.dtype(), &[(&groups, 0), (&groups, 1), (&weights, 2)])?;
    let scanned: Vec<_> = [positions(&weights, 0)?, weights].into_iter().chain(bias.transpose()?).collect();
    node.builder().general_scan(node.proto.name_or_output(), &[first], &scanned, |results, group| {
        let choices = groups.equal(&group[0])?.nonzero()?;
        let tokens = x.take(choices.narrow(0, 0, 1)?.squeeze(0)?, 0)?;
        let products = plus(&tokens.matmul(&group[1])?, group.get(2))?;
        let carried = vec![results[0].scatter_nd(choices.transpose()?, products, Combine::Replace)?];
        Ok(Cycle { carried, ..Cycle::default() })
    })
}
