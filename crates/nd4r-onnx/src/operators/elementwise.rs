//! Element-wise operators.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::elementwise::{Func, Map};

use super::{
    Rows,
    expansion::{Is, conform, stretched},
    one,
};
use crate::node::Node;

/// Puts rows for the operators that are one [`Func`] ahead of the others.
macro_rules! rows {
    ($($name:ident $(= $func:ident)?),*; $($row:expr),* $(,)?) => {
        &[$((stringify!($name), |node| node.forward(Map::func(rows!(@last $name $($func)?)))),)* $($row),*]
    };
    (@last $func:ident) => { Func::$func };
    (@last $name:ident $func:ident) => { Func::$func };
}

pub(super) const ROWS: Rows = rows![
    Abs, Acos, Acosh, Add, And, Asin, Asinh, Atan, Atanh, BitwiseAnd = And, BitwiseNot = Not, BitwiseOr = Or,
    BitwiseXor = Xor, Ceil, Cos, Cosh, Div, Equal, Erf, Exp, Expm1, Floor, Greater, GreaterOrEqual = GreaterEqual,
    IsNaN = IsNan, Less, LessOrEqual = LessEqual, Log, Log1p, Mul, Neg, Not, Or, Reciprocal, Relu, Round = Rint,
    Sigmoid, Sign, Sin, Sinh, Sqrt, Sub, Tan, Tanh, Where = Select, Xor;
    ("BitShift", shift),
    ("Celu", celu),
    ("Clip", clip),
    ("Elu", |node| one(node.input(0)?.elu(node.float("alpha", 1.0)?.into()))),
    ("Gelu", |node| node.forward(Map::func(node.choice("approximate", &[("none", Func::Gelu), ("tanh", Func::GeluTanh)])?))),
    ("HardSigmoid", |node| one(node.input(0)?.hard_sigmoid(node.float("alpha", 0.2)?.into(), node.float("beta", 0.5)?.into()))),
    ("HardSwish", |node| one(node.input(0)?.hard_swish())),
    ("Identity", |node| Ok(vec![node.input(0)?.clone()])),
    ("IsInf", is_inf),
    ("LeakyRelu", |node| one(node.input(0)?.leaky_relu(node.float("alpha", 0.01)?.into()))),
    ("Max", |node| fold(node, Func::Max)),
    ("Mean", mean),
    ("Min", |node| fold(node, Func::Min)),
    ("Mish", |node| one(node.input(0)?.try_mul(node.input(0)?.softplus()?.tanh()?))),
    ("Mod", |node| node.forward(Map::func(if node.flag("fmod", false)? { Func::Fmod } else { Func::Rem }))),
    ("PRelu", prelu),
    ("Pow", pow),
    ("Selu", |node| one(node.input(0)?.elu(node.float("alpha", 1.673_263_2)?.into())?.try_mul(node.float("gamma", 1.050_701)?))),
    ("Shrink", shrink),
    ("Softplus", |node| one(node.input(0)?.softplus())),
    ("Softsign", |node| one(node.input(0)?.try_div(node.input(0)?.abs()?.try_add(1)?))),
    ("Sum", |node| fold(node, Func::Add)),
    ("Swish", swish),
    ("ThresholdedRelu", |node| one(node.input(0)?.greater(node.float("alpha", 1.0)?)?.if_else(node.input(0)?, 0))),
];

fn celu(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, alpha) = (node.input(0)?, node.float("alpha", 1.0)?);
    one(x.maximum(0)?.try_add(x.try_div(alpha)?.expm1()?.try_mul(alpha)?.minimum(0)?))
}

fn clip(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut x = node.input(0)?.clone();
    if node.opset() < 11 {
        return one(x.clip(node.float("min", f32::MIN)?, node.float("max", f32::MAX)?));
    }
    for (position, name, func) in [(1, "min", Func::Max), (2, "max", Func::Min)] {
        if let Some(bound) = node.optional(position) {
            // Exporters also write a list of one.
            let bound = match bound.rank() {
                Some(0) => bound,
                _ => &conform(&bound.ravel()?, name, &[Is(1)])?.squeeze(0)?,
            };
            x = node.builder().apply(Map::func(func), &[&x, bound])?;
        }
    }
    Ok(vec![x])
}

fn is_inf(node: &Node<'_>) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    match (node.flag("detect_negative", true)?, node.flag("detect_positive", true)?) {
        (true, true) => one(x.isinf()),
        (true, false) => one(x.equal(f32::NEG_INFINITY)),
        (false, true) => one(x.equal(f32::INFINITY)),
        (false, false) => one(node.scalar(false, DType::Bool)?.broadcast_with(x)),
    }
}

fn fold(node: &Node<'_>, func: Func) -> Result<Vec<Value>> {
    let apply = |total: Value, next: &Value| node.builder().apply(Map::func(func), &[&total, next]);
    Ok(vec![node.inputs_from(1)?.into_iter().try_fold(node.input(0)?.clone(), apply)?])
}

fn mean(node: &Node<'_>) -> Result<Vec<Value>> {
    let (dtype, inputs) = (node.common_type()?, node.inputs_from(0)?);
    let total = inputs[1..]
        .iter()
        .try_fold(inputs[0].cast(dtype.computed_as())?, |total, next| total.try_add(next))?;
    one(total.try_div(inputs.len())?.cast(dtype))
}

/// The exponent may have any type, and the result has that of the base.
fn pow(node: &Node<'_>) -> Result<Vec<Value>> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let dtype = match (base.dtype(), exponent.dtype()) {
        (own, other) if own == other || (own.is_integer() && other.is_integer()) => own,
        (own, _) if own.is_integer() => DType::F64,
        (own, _) => own.computed_as(),
    };
    one(node
        .builder()
        .apply(Map::func(Func::Pow), &[&base.cast(dtype)?, &exponent.cast(dtype)?])?
        .cast(base.dtype()))
}

fn prelu(node: &Node<'_>) -> Result<Vec<Value>> {
    node.common_type()?;
    let x = node.input(0)?;
    one(x.less(0)?.if_else(x.try_mul(stretched(node.input(1)?, x)?)?, x))
}

fn shift(node: &Node<'_>) -> Result<Vec<Value>> {
    node.require(&["direction"])?;
    node.forward(Map::func(node.choice("direction", &[("LEFT", Func::Shl), ("RIGHT", Func::Shr)])?))
}

fn shrink(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, bound, bias) = (node.wide(0)?, node.float("lambd", 0.5)?, node.float("bias", 0.0)?);
    let above = x.greater(bound)?.if_else(x.try_sub(bias)?, 0)?;
    one(x.less(-bound)?.if_else(x.try_add(bias)?, above)?.cast(node.input(0)?.dtype()))
}

fn swish(node: &Node<'_>) -> Result<Vec<Value>> {
    match node.float("alpha", 1.0)? {
        1.0 => node.forward(Map::func(Func::Silu)),
        alpha => {
            let x = node.wide(0)?;
            one(x.try_mul(x.try_mul(alpha)?.sigmoid()?)?.cast(node.input(0)?.dtype()))
        }
    }
}
