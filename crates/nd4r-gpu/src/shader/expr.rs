//! Scalar expressions as WGSL. `None` leaves the step to the CPU.

use std::fmt::Write;

use nd4r_array::DType;
use nd4r_ops::elementwise::{Constant, Expr, Func, Node};

use super::{Launch, is_float, rounded, wgsl_type};

impl Launch {
    /// Statements that compute `expr`, and the name of each output. `input` gives the text of an input.
    pub(crate) fn expression(
        &mut self,
        expr: &Expr,
        inputs: &[DType],
        input: impl Fn(usize) -> String,
    ) -> Option<(String, Vec<String>)> {
        let (types, mut statements) = (expr.node_types(inputs).ok()?, String::new());
        for (index, node) in expr.nodes().iter().enumerate() {
            let names: Vec<_> = node.operands().iter().map(|id| format!("v{}", id.index())).collect();
            let operand_type = node.operands().last().map(|id| types[id.index()]);
            let value = match *node {
                Node::Input(number) => input(number),
                Node::Constant(constant) => self.number(constant)?,
                Node::Cast(_, to) => cast(&names[0], operand_type?, to)?,
                Node::Apply(Func::Pow, [_, exponent, _]) => {
                    power(&names[0], expr.real_constant(exponent)?, types[index])?
                }
                Node::Apply(func, _) => apply(func, operand_type?, &names)?,
            };
            _ = writeln!(statements, "let v{index}: {} = {value};", wgsl_type(types[index])?);
        }
        Some((statements, expr.outputs().iter().map(|id| format!("v{}", id.index())).collect()))
    }

    /// A constant, as a parameter. A driver would simplify around a literal in ways that lose NaN.
    pub(crate) fn number(&mut self, constant: Constant) -> Option<String> {
        wgsl_type(constant.dtype())?;
        let word = |bytes: &[u8]| {
            let name = format!("number{}", self.parameters.len());
            self.bits(&name, bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)));
            format!("p.{name}")
        };
        Some(match &constant.bytes().chunks(4).map(word).collect::<Vec<_>>()[..] {
            [word] => format!("decode_{}({word})", constant.dtype()),
            words => format!("decode_{}(vec2u({}))", constant.dtype(), words.join(", ")),
        })
    }
}

/// A function of values of type `dtype`, which are named.
pub(crate) fn apply(func: Func, dtype: DType, names: &[impl AsRef<str>]) -> Option<String> {
    let [a, b, c] = [0, 1, 2].map(|place| names.get(place).map_or("", AsRef::as_ref));
    let truth = |comparison: &str| {
        Some(format!(
            "{0}({a}) {comparison} {0}({b})",
            if dtype == DType::Bool { "u32" } else { wgsl_type(dtype)? }
        ))
    };
    let value = match func {
        Func::Select => return Some(format!("select({c}, {b}, {a})")),
        Func::Equal => return truth("=="),
        // WGSL's `!=` is false for NaN.
        Func::NotEqual => return Some(format!("!({})", truth("==")?)),
        Func::Less => return truth("<"),
        Func::LessEqual => return truth("<="),
        Func::Greater => return truth(">"),
        Func::GreaterEqual => return truth(">="),
        Func::Clip => return apply(Func::Min, dtype, &[&apply(Func::Max, dtype, &[a, b])?, c]),
        _ if dtype == DType::Bool => logical(func, a, b)?,
        Func::Add => format!("{a} + {b}"),
        Func::Sub => format!("{a} - {b}"),
        Func::Mul => format!("{a} * {b}"),
        Func::Square => format!("{a} * {a}"),
        Func::Abs => format!("abs({a})"),
        _ if is_float(dtype) => float(func, a, b)?,
        _ => integer(func, dtype, a, b)?,
    };
    Some(rounded(value, func.result_type(dtype)?))
}

fn logical(func: Func, a: &str, b: &str) -> Option<String> {
    Some(match func {
        Func::Not => format!("!{a}"),
        Func::And | Func::Mul | Func::Min | Func::Fmin => format!("({a} && {b})"),
        Func::Or | Func::Add | Func::Max | Func::Fmax => format!("({a} || {b})"),
        Func::Xor => format!("{a} != {b}"),
        _ => return None,
    })
}

fn float(func: Func, a: &str, b: &str) -> Option<String> {
    Some(match func {
        Func::Neg => format!("-{a}"),
        Func::Sign => format!("unless_nan({a}, f32({a} > 0.0) - f32({a} < 0.0))"),
        Func::Reciprocal => format!("1.0 / {a}"),
        Func::Sqrt => format!("sqrt({a})"),
        Func::Exp => format!("exponential({a})"),
        Func::Exp2 => format!("binary_power({a})"),
        Func::Expm1 => format!("exp_minus_one({a})"),
        Func::Log => format!("natural_log({a})"),
        Func::Log2 => format!("binary_log({a})"),
        Func::Log1p => format!("log_one_plus({a})"),
        Func::Sin => format!("select(1.0, -1.0, has_sign_bit({a})) * turned_sine({a}, 0u)"),
        Func::Cos => format!("turned_sine({a}, 1u)"),
        Func::Tanh => format!("hyperbolic_tangent({a})"),
        Func::Floor => format!("floor({a})"),
        Func::Ceil => format!("ceil({a})"),
        Func::Trunc => format!("trunc({a})"),
        Func::Rint => format!("round({a})"),
        Func::Erf => format!("error_function({a})"),
        Func::Sigmoid => format!("sigmoid({a})"),
        Func::Relu => format!("unless_nan({a}, max({a}, 0.0))"),
        Func::Gelu => format!("exact_gelu({a})"),
        Func::GeluTanh => format!("{a} * sigmoid({a} * fma({a} * {a}, 0.071354816, 1.5957691))"),
        Func::Silu => format!("{a} * sigmoid({a})"),
        Func::IsNan => format!("is_nan({a})"),
        Func::IsInf => format!("is_infinite({a})"),
        Func::IsFinite => format!("is_bounded({a})"),
        Func::SignBit => format!("has_sign_bit({a})"),
        Func::Div => format!("{a} / {b}"),
        Func::Min => format!("least({a}, {b})"),
        Func::Max => format!("greatest({a}, {b})"),
        Func::Fmin => format!("ignoring_nan({a}, {b}, min({a}, {b}))"),
        Func::Fmax => format!("ignoring_nan({a}, {b}, max({a}, {b}))"),
        Func::CopySign => format!("copy_sign({a}, {b})"),
        Func::LogAddExp => format!("log_add_exp({a}, {b})"),
        _ => return None,
    })
}

fn integer(func: Func, dtype: DType, a: &str, b: &str) -> Option<String> {
    let (ty, width) = (wgsl_type(dtype)?, dtype.bits());
    let rest = format!("({a} - {a} / {b} * {b})");
    let borrows = format!("({rest} != 0 && ({a} ^ {b}) < 0)");
    let unless_by_zero = |value: String| format!("select({value}, {ty}(0), {b} == 0)");
    let is_within = format!("({b} >= 0 && {b} < {width})");
    Some(match func {
        Func::Neg => format!("{ty}(0) - {a}"),
        Func::Sign => format!("{ty}({a} > 0) - {ty}({a} < 0)"),
        Func::Relu => format!("max({a}, {ty}(0))"),
        Func::Floor | Func::Ceil | Func::Trunc | Func::Rint => a.to_owned(),
        Func::Not => format!("~{a}"),
        Func::Div => unless_by_zero(format!("{a} / {b}")),
        Func::FloorDiv => unless_by_zero(format!("{a} / {b} - {ty}({borrows})")),
        Func::Rem => unless_by_zero(format!("{rest} + {b} * {ty}({borrows})")),
        Func::Fmod => unless_by_zero(rest),
        Func::Min | Func::Fmin => format!("min({a}, {b})"),
        Func::Max | Func::Fmax => format!("max({a}, {b})"),
        Func::And => format!("{a} & {b}"),
        Func::Or => format!("{a} | {b}"),
        Func::Xor => format!("{a} ^ {b}"),
        Func::Shl => format!("select({ty}(0), {a} << u32({b}), {is_within})"),
        Func::Shr => format!("select(({a} >> {}u) >> 1u, {a} >> u32({b}), {is_within})", width - 1),
        _ => return None,
    })
}

/// WGSL's `pow` is neither exact on whole numbers nor defined for negative ones, so only these powers have shaders.
fn power(base: &str, exponent: f64, dtype: DType) -> Option<String> {
    let value = match exponent {
        -1.0 if is_float(dtype) => format!("1.0 / {base}"),
        0.5 => format!("sqrt({base})"),
        1.0 => base.to_owned(),
        2.0 => format!("{base} * {base}"),
        3.0 => format!("{base} * {base} * {base}"),
        4.0 => format!("({base} * {base}) * ({base} * {base})"),
        _ => return None,
    };
    Some(rounded(value, dtype))
}

/// The conversion that the CPU makes: a float saturates at 32 or 64 bits and then wraps, and NaN becomes 0.
fn cast(value: &str, from: DType, to: DType) -> Option<String> {
    let [source, target] = [wgsl_type(from)?, wgsl_type(to)?];
    let converted = match (source, target) {
        _ if from == to => return Some(value.to_owned()),
        ("f32", "bool") => format!("(bitcast<u32>({value}) << 1u) != 0u"),
        (_, "bool") => format!("{value} != 0"),
        // A direct conversion extends the top bit, as if it were a sign.
        ("u32", "i64") => format!("i64(u64({value}))"),
        ("f32", "i64") => format!("saturated_i64({value})"),
        ("f32", "u32") if to == DType::U32 => format!("u32(saturated_i64({value}))"),
        ("f32", "i32" | "u32") => format!("{target}(saturated_i32({value}))"),
        _ => format!("{target}({value})"),
    };
    Some(rounded(converted, to))
}
