//! Random numbers and dropout.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::random::{Categorical, Distribution, FreshSeed, Random};

use super::{Rows, one};
use crate::{
    error::malformed,
    node::{Node, required},
    proto::AttributeKind,
};

pub(super) const ROWS: Rows = &[
    ("Bernoulli", |node| {
        let chance = node.input(0)?;
        Ok(vec![coins(node, chance, chance, node.dtype("dtype")?.unwrap_or(chance.dtype()))?])
    }),
    ("Dropout", dropout),
    ("Multinomial", multinomial),
    ("RandomNormal", |node| sample(node, NORMAL, false)),
    ("RandomNormalLike", |node| sample(node, NORMAL, true)),
    ("RandomUniform", |node| sample(node, UNIFORM, false)),
    ("RandomUniformLike", |node| sample(node, UNIFORM, true)),
];

/// A distribution, and the attributes that hold its parameters. Those default to 0 and 1.
type Family = (Distribution, [&'static str; 2]);

const NORMAL: Family = (Distribution::Normal, ["mean", "scale"]);
const UNIFORM: Family = (Distribution::Uniform, ["low", "high"]);

/// A node with a seed draws the same numbers in each run, though not in each cycle of a loop around it.
fn seed(node: &Node<'_>) -> Result<Value> {
    const SPREAD: i64 = 0x2545_f491_4f6c_dd1d;
    let given = match &*node.proto.op_type {
        "Dropout" => node.int("seed")?,
        _ => node.attribute("seed", AttributeKind::Float)?.map(|seed| seed.f.to_bits().into()),
    };
    let Some(given) = given else { return node.builder().apply(FreshSeed, &[]) };
    let mix = |seed: Value, counter: &Value| seed.try_add(1)?.try_mul(SPREAD)?.try_add(counter);
    Ok(node.builder().counters().iter().try_fold(node.scalar(given, DType::I64)?, mix)?)
}

fn sample(node: &Node<'_>, (distribution, names): Family, like: bool) -> Result<Vec<Value>> {
    let (shape, default) = if like {
        (node.input(0)?.clone(), node.input(0)?.dtype())
    } else {
        let sizes = required(node.ints("shape")?, "shape")?;
        (node.builder().constant(Array::from_slice(sizes, &[sizes.len()])?), DType::F32)
    };
    let parameter = |name, default| node.scalar(node.float(name, default)?, DType::F64);
    let op = Random { distribution, dtype: node.dtype("dtype")?.unwrap_or(default), draw: 0, like };
    node.apply(op, &[&seed(node)?, &shape, &parameter(names[0], 0.0)?, &parameter(names[1], 1.0)?])
}

fn coins(node: &Node<'_>, like: &Value, chance: &Value, dtype: DType) -> Result<Value> {
    let op = Random { distribution: Distribution::Bernoulli, dtype, draw: 0, like: true };
    node.builder().apply(op, &[&seed(node)?, like, chance])
}

fn multinomial(node: &Node<'_>) -> Result<Vec<Value>> {
    let dtype = node.dtype("dtype")?.unwrap_or(DType::I32);
    if !matches!(dtype, DType::I32 | DType::I64) {
        return Err(malformed!("attribute dtype must be int32 or int64, but is {dtype}"));
    }
    let op = Categorical { count: node.size("sample_size", 1)?, draw: 0 };
    one(node.builder().apply(op, &[&seed(node)?, &node.wide(0)?.softmax(-1)?])?.cast(dtype))
}

fn dropout(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    let unchanged = |dtype| Ok([x.clone(), node.scalar(true, dtype)?.broadcast_with(x)?]);
    if node.opset() < 12 {
        // These versions cannot ask for training, and the first gives its mask the type of the data.
        node.ignore("ratio");
        return unchanged(if node.opset() < 10 { x.dtype() } else { DType::Bool }).map(Vec::from);
    }
    let (ratio, training) = (node.optional(1), node.optional(2));
    let is_false = |flag: &Value| flag.constant().is_some_and(|it| it.item() == Ok(false));
    let Some(training) = training.filter(|flag| !is_false(flag)) else {
        node.ignore("seed");
        return unchanged(DType::Bool).map(Vec::from);
    };
    let dropped = || {
        let ratio = ratio.map_or_else(|| node.scalar(0.5, DType::F64), |_| node.number(1, DType::F64))?;
        let outside = ratio.greater_equal(0)?.try_bitand(ratio.less(1)?)?.try_not()?;
        let chance = node
            .guard(&ratio, &outside, "the ratio must be at least 0 and below 1")?
            .try_neg()?
            .try_add(1)?;
        let (kept, wide) = (coins(node, x, &chance, DType::Bool)?, node.wide(0)?);
        let y = wide.try_mul(&kept)?.try_div(chance.cast(wide.dtype())?)?;
        Ok([y.cast(x.dtype())?, kept])
    };
    node.builder().branch(training, dropped, || unchanged(DType::Bool)).map(Vec::from)
}
