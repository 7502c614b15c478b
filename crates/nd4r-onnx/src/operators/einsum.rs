//! Einstein summation.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    generate::Fill,
    movement::{Expand, Reshape, ShapeOf},
};

use super::one;
use crate::{
    error::malformed,
    node::{Node, required},
    proto::AttributeKind,
};

const ELLIPSIS: &str = "...";

pub(super) fn import(node: &Node<'_>) -> Result<Vec<Value>> {
    let equation = required(node.attribute("equation", AttributeKind::String)?, "equation")?;
    let (equation, operands) = (String::from_utf8_lossy(&equation.s).replace(' ', ""), node.inputs_from(0)?);
    node.common_type()?;
    if equation.contains(ELLIPSIS) && operands.iter().any(|operand| operand.rank().is_none()) {
        return one_batch_axis(node, &equation, &operands);
    }
    one(einsum(&equation, operands))
}

/// Where a rank is unknown, so is the number of axes under an ellipsis. They are merged into one with a letter.
fn one_batch_axis(node: &Node<'_>, equation: &str, operands: &[&Value]) -> Result<Vec<Value>> {
    let letters = || ('A'..='Z').chain('a'..='z');
    let once: String = letters().filter(|&letter| equation.matches(letter).count() == 1).collect();
    let implicit = format!("{ELLIPSIS}{once}");
    let (inputs, output) = equation.split_once("->").unwrap_or((equation, &implicit));
    let terms: Vec<_> = inputs.split(',').collect();
    let unused = letters().find(|&letter| !equation.contains(letter));
    let (Some(batch), Some((before, after)), true) =
        (unused, output.split_once(ELLIPSIS), terms.len() == operands.len())
    else {
        return Err(malformed!("{equation:?} does not fit {} operands of unknown rank", operands.len()));
    };
    let (builder, filler) = (node.builder(), node.scalar(false, DType::Bool)?);
    let sizes = |value: &Value, start, end| builder.apply(ShapeOf { start, end }, &[value]);
    let reshaped = |value: &Value, parts: [&Value; 2]| {
        builder.apply(Reshape { shape: Integers::Input(1), zero_copies: false }, &[value, &concat(parts, 0)?])
    };
    // Each term, its operand with the batch axes first, and the sizes of its other axes.
    let (mut factors, mut whole_batch) = (Vec::new(), filler.clone());
    for (term, &operand) in terms.iter().zip(operands) {
        let Some((before, after)) = term.split_once(ELLIPSIS) else {
            factors.push(((*term).to_owned(), operand.clone(), None));
            continue;
        };
        let (from, to) = leading_axes(before, after);
        let operand = operand.moveaxis(from, to)?;
        // With an extra last axis, the border lies at a negative position even if no axis has a letter.
        let (padded, border) = (operand.expand_dims(-1)?, -1 - (before.len() + after.len()) as i64);
        whole_batch = whole_batch
            .broadcast_with(builder.apply(Fill, &[&filler, &sizes(&padded, 0, Some(border))?])?)?;
        factors.push((format!("{batch}{before}{after}"), operand, Some(sizes(&padded, border, Some(-1))?)));
    }
    let (shape, count) = (whole_batch.shape_of()?, whole_batch.size_of()?.reshape(1)?);
    for (_, operand, others) in &mut factors {
        let Some(others) = others else { continue };
        let spread =
            builder.apply(Expand { shape: Integers::Input(1) }, &[operand, &concat([&shape, others], 0)?])?;
        *operand = reshaped(&spread, [&count, others])?;
    }
    let terms: Vec<_> = factors.iter().map(|factor| factor.0.as_str()).collect();
    let merged = format!("{}->{batch}{before}{after}", terms.join(","));
    let (product, (to, from)) =
        (einsum(&merged, factors.iter().map(|factor| &factor.1))?, leading_axes(before, after));
    one(reshaped(&product, [&shape, &sizes(&product, 1, None)?])?.moveaxis(from, to))
}

/// Where the letters before an ellipsis lie, and where they lie once they follow it.
fn leading_axes(before: &str, after: &str) -> (Vec<i64>, Vec<i64>) {
    let named = (before.len() + after.len()) as i64;
    (0..before.len() as i64).map(|axis| (axis, axis - named)).unzip()
}
