//! Losses, and the updates of optimisers.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};

use super::{Rows, expansion::stretched};
use crate::{error::malformed, node::Node};

pub(super) const LOSSES: Rows = &[
    ("NegativeLogLikelihoodLoss", |node| Ok(vec![loss(node, node.input(0)?)?])),
    ("SoftmaxCrossEntropyLoss", |node| {
        let log_chances = node.wide(0)?.log_softmax(1)?;
        Ok(vec![loss(node, &log_chances)?, log_chances.cast(node.input(0)?.dtype())?])
    }),
];

pub(super) const OPTIMISERS: Rows = &[("Adagrad", adagrad), ("Adam", adam), ("Momentum", momentum)];

#[derive(Clone)]
enum Reduction {
    Mean,
    Sum,
    None,
}

fn loss(node: &Node<'_>, log_chances: &Value) -> Result<Value> {
    let (targets, dtype) = (node.input(1)?, log_chances.dtype().computed_as());
    let counted = match node.int("ignore_index")? {
        Some(ignored) => targets.not_equal(ignored)?,
        None => node.scalar(true, DType::Bool)?.broadcast_with(targets)?,
    };
    let classes = counted.if_else(targets, 0)?;
    let classes = node.guard(&classes, &classes.less(0)?, "a target is negative, and is not ignore_index")?;
    let weights = match node.optional(2) {
        Some(weights) => {
            let unequal = weights.size_of()?.not_equal(log_chances.shape_of()?.take(1, 0)?)?;
            let weights = node.guard(weights, &unequal, "there must be one weight for each class")?;
            counted.if_else(weights.permute([0])?.take(&classes, 0)?.cast(dtype)?, 0)?
        }
        None => counted.cast(dtype)?,
    };
    let places = stretched(&classes.expand_dims(1)?, &log_chances.narrow(1, 0, 1)?)?;
    let picked = log_chances.take_along_axis(places, 1)?.reshape_like(targets)?;
    // An ignored target has no loss, even where the chance of class 0 is zero.
    let losses = counted.if_else(picked.cast(dtype)?.try_neg()?.try_mul(&weights)?, 0)?;
    let choices = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let reduced = match node.choice("reduction", &choices)? {
        Reduction::Mean => losses.sum(..)?.try_div(weights.sum(..)?)?,
        Reduction::Sum => losses.sum(..)?,
        Reduction::None => losses,
    };
    Ok(reduced.cast(node.input(0)?.dtype())?)
}

fn adagrad(node: &Node<'_>) -> Result<Vec<Value>> {
    let (decay, epsilon) = (node.float("decay_factor", 0.0)?, node.float("epsilon", 1e-6)?);
    let rate =
        node.number(0, DType::F64)?.try_div(node.number(1, DType::F64)?.try_mul(decay)?.try_add(1)?)?;
    update(node, 1, |x, gradient, state| {
        let squares = state[0].try_add(gradient.square()?)?;
        let change = gradient.try_mul(rate.cast(x.dtype())?)?.try_div(squares.sqrt()?.try_add(epsilon)?)?;
        Ok(vec![x.try_sub(change)?, squares])
    })
}

fn adam(node: &Node<'_>) -> Result<Vec<Value>> {
    let (alpha, beta) = (f64::from(node.float("alpha", 0.9)?), f64::from(node.float("beta", 0.999)?));
    let (epsilon, shrinkage) = (node.float("epsilon", 1e-6)?, node.float("norm_coefficient_post", 0.0)?);
    let (steps, unit) = (node.number(1, DType::F64)?, node.scalar(1, DType::F64)?);
    let share = |decay: f64| unit.try_sub(unit.try_mul(decay)?.pow(&steps)?);
    let correction = steps.greater(0)?.if_else(share(beta)?.sqrt()?.try_div(share(alpha)?)?, 1)?;
    let rate = node.number(0, DType::F64)?.try_mul(correction)?;
    update(node, 2, |x, gradient, state| {
        let blend =
            |old: &Value, new: &Value, decay: f64| old.try_mul(decay)?.try_add(new.try_mul(1.0 - decay)?);
        let (mean, squares) =
            (blend(state[0], gradient, alpha)?, blend(state[1], &gradient.square()?, beta)?);
        let change = mean.try_mul(rate.cast(x.dtype())?)?.try_div(squares.sqrt()?.try_add(epsilon)?)?;
        Ok(vec![x.try_sub(change)?.try_mul(1.0 - f64::from(shrinkage))?, mean, squares])
    })
}

fn momentum(node: &Node<'_>) -> Result<Vec<Value>> {
    node.require(&["alpha", "beta", "mode", "norm_coefficient"])?;
    let nesterov = node.choice("mode", &[("standard", false), ("nesterov", true)])?;
    let (alpha, beta) = (node.float("alpha", 0.0)?, node.scalar(node.float("beta", 0.0)?, DType::F64)?);
    let (rate, beta) =
        (node.number(0, DType::F64)?, node.number(1, DType::I64)?.greater(0)?.if_else(beta, 1)?);
    update(node, 1, |x, gradient, state| {
        let velocity = state[0].try_mul(alpha)?.try_add(gradient.try_mul(beta.cast(x.dtype())?)?)?;
        let direction = if nesterov { gradient.try_add(velocity.try_mul(alpha)?)? } else { velocity.clone() };
        Ok(vec![x.try_sub(direction.try_mul(rate.cast(x.dtype())?)?)?, velocity])
    })
}

/// After the rate and the count of steps come all tensors, then all gradients, and then each of `states` kinds of
/// state. `step` gets those of one tensor, with the gradient regularised, and gives the new tensor and state.
fn update(
    node: &Node<'_>,
    states: usize,
    step: impl Fn(&Value, &Value, &[&Value]) -> nd4r_array::Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let (inputs, penalty) = (node.inputs_from(2)?, node.float("norm_coefficient", 0.0)?);
    let (kinds, count) = (2 + states, inputs.len() / (2 + states));
    if count == 0 || inputs.len() != count * kinds {
        return Err(malformed!("it needs {kinds} inputs for each tensor, but has {} for all", inputs.len()));
    }
    let mut updated = Vec::new();
    for tensor in 0..count {
        let own: Vec<_> = inputs[tensor..].iter().step_by(count).copied().collect();
        updated.push(step(own[0], &own[0].try_mul(penalty)?.try_add(own[1])?, &own[2..])?);
    }
    Ok((0..=states).flat_map(|kind| updated.iter().map(move |own| own[kind].clone())).collect())
}
