//! Conversions between element types.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};

use nd4r_ops::quantize::BitCast;

use super::{Rows, one};
use crate::node::{Node, required};

pub(super) const ROWS: Rows = &[
    ("BitCast", bit_cast),
    ("Cast", |node| cast(node, required(node.dtype("to")?, "to")?)),
    ("CastLike", |node| cast(node, node.input(1)?.dtype())),
];

#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
    Nearest,
}

fn cast(node: &Node<'_>, dtype: DType) -> Result<Vec<Value>> {
    let (x, saturate) = (node.input(0)?, node.flag("saturate", true)?);
    let modes = [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let rounding = node.choice("round_mode", &modes)?;
    one(match dtype {
        DType::F8E8M0 => to_power_of_two(x, rounding, saturate),
        _ if saturate => saturating(node, x, dtype),
        _ => x.cast(dtype),
    })
}

/// Any byte but 0 is true.
fn bit_cast(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, dtype) = (node.input(0)?, required(node.dtype("to")?, "to")?);
    let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
    one(node.builder().apply(BitCast { dtype: stored }, &[x])?.cast(dtype))
}

/// A cast that gives a small float its largest value for what lies beyond its range.
pub(super) fn saturating(node: &Node<'_>, x: &Value, dtype: DType) -> nd4r_array::Result<Value> {
    let Some(largest) = dtype.largest_coded_float() else { return x.cast(dtype) };
    let x = x.cast(x.dtype().promote(DType::F32))?;
    let clipped = x.clip(-largest, largest)?;
    if node.opset() < 24 && matches!(dtype, DType::F8E4M3Fnuz | DType::F8E5M2Fnuz) {
        // Infinity became NaN in those versions.
        return x.isinf()?.if_else(&x, clipped)?.cast(dtype);
    }
    clipped.cast(dtype)
}

/// The standard leaves negative numbers open, and its reference drops their sign.
fn to_power_of_two(x: &Value, rounding: Rounding, saturate: bool) -> nd4r_array::Result<Value> {
    let (least, most) = (2f64.powi(-127), 2f64.powi(127));
    let size = x.cast(DType::F64)?.abs()?;
    let mut inside = size.clip(least, most)?;
    if !saturate {
        inside = inside.equal(&size)?.if_else(&size, f64::NAN)?;
    }
    let nearest = inside.cast(DType::F8E8M0)?.cast(DType::F64)?;
    let power = match rounding {
        Rounding::Up => nearest.less(&inside)?.if_else(nearest.try_mul(2)?, &nearest)?,
        Rounding::Down => nearest.greater(&inside)?.if_else(nearest.try_div(2)?, &nearest)?,
        Rounding::Nearest => nearest,
    };
    power.cast(DType::F8E8M0)
}
