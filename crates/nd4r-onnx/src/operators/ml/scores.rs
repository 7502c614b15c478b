//! From a model's raw scores to its outputs.

use std::f64::consts::{PI, SQRT_2};

use nd4r_array::prelude::*;
use nd4r_graph::{Result, Value};

use super::{integers, vector};
use crate::{
    error::malformed,
    node::Node,
    operators::expansion::{Any, Is, conform, greatest},
};

/// The attribute `post_transform`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// In the order of their numbers.
    const ALL: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    pub(super) fn named(node: &Node<'_>) -> Result<Self> {
        node.choice("post_transform", &Self::ALL)
    }

    pub(super) fn numbered(node: &Node<'_>) -> Result<Self> {
        let number = node.size("post_transform", 0)?;
        Self::ALL
            .get(number)
            .map(|row| row.1)
            .ok_or_else(|| malformed!("there is no post_transform {number}"))
    }

    pub(super) fn apply(self, scores: &Value) -> Result<Value> {
        Ok(match self {
            Self::None => scores.clone(),
            Self::Softmax => scores.softmax(-1)?,
            Self::Logistic => scores.sigmoid()?,
            Self::SoftmaxZero => {
                let powers =
                    scores.abs()?.less_equal(1e-7)?.if_else(0, scores.try_sub(greatest(scores)?)?.exp()?)?;
                powers.try_div(powers.sum(Keep(-1))?)?
            }
            Self::Probit => probit(scores)?,
        })
    }
}

/// The standard's reference and ONNX Runtime both define it by Winitzki's formula for the inverse of `erf`.
fn probit(probability: &Value) -> nd4r_array::Result<Value> {
    const A: f64 = 0.147;
    let x = probability.try_mul(2)?.try_sub(1)?;
    let log = x.square()?.try_neg()?.log1p()?;
    let middle = log.try_mul(0.5)?.try_add(2.0 / (PI * A))?;
    middle
        .square()?
        .try_sub(log.try_div(A)?)?
        .sqrt()?
        .try_sub(middle)?
        .sqrt()?
        .try_mul(x.sign()?)?
        .try_mul(SQRT_2)
}

/// The label of each row's best score.
pub(super) fn best(node: &Node<'_>, labels: &[i64], scores: &Value) -> Result<Value> {
    let scores = conform(scores, "the scores of the labels", &[Any, Is(labels.len())])?;
    Ok(vector(node, labels)?.take(scores.argmax(1)?, 0)?)
}

/// The scores of two classes, from the margin of the second.
pub(super) fn both_sides(margin: &Value) -> Result<Value> {
    Ok(concat([&margin.try_neg()?, margin], 1)?)
}

/// nd4r has no maps. The scores stay a matrix, with a column for each label in the attribute's order.
pub(super) fn zip_map(node: &Node<'_>) -> Result<Vec<Value>> {
    let labels = integers(node, "classlabels_int64s")?;
    Ok(vec![conform(&node.input(0)?.at_least(2)?, "the scores of the labels", &[Any, Is(labels.len())])?])
}
