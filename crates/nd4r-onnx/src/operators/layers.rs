//! Matrix products and determinants.

use nd4r_array::prelude::*;
use nd4r_graph::{Result, Value};
use nd4r_ops::{contraction::MatMul, numeric::Det};

use super::{Rows, einsum, expansion::stretched, one};
use crate::{error::malformed, node::Node};

pub(super) const ROWS: Rows = &[
    ("Det", |node| node.forward(Det)),
    ("Einsum", einsum::import),
    ("Gemm", gemm),
    ("MatMul", |node| node.forward(MatMul::default())),
];

pub(super) fn gemm(node: &Node<'_>) -> Result<Vec<Value>> {
    let (a, dtype) = (node.input(0)?, node.common_type()?);
    if let Some(rank @ 3..) = a.rank().filter(|_| node.opset() < 29) {
        return Err(malformed!("A must be a matrix before opset 29, but has {rank} axes"));
    }
    let a = if node.flag("transA", false)? && a.rank() != Some(1) { a.swapaxes(-1, -2)? } else { a.clone() };
    // Either order is a view, and refuses all but a matrix.
    let b = node.input(1)?.permute(if node.flag("transB", false)? { [1, 0] } else { [0, 1] })?;
    let scaled = |value: &Value, factor: f32| match factor {
        1.0 => Ok(value.clone()),
        _ if dtype.is_integer() && factor.fract() == 0.0 => value.try_mul(factor as i64),
        _ => value.try_mul(factor),
    };
    // A product of 16-bit floats may overflow, where its scaled form would not.
    let alpha = node.float("alpha", 1.0)?;
    let wide = if alpha == 1.0 { dtype } else { dtype.computed_as() };
    let product =
        scaled(&node.builder().apply(MatMul::default(), &[&a.cast(wide)?, &b.cast(wide)?])?, alpha)?;
    match (node.optional(2), node.float("beta", 1.0)?) {
        (Some(addend), beta) if beta != 0.0 => {
            // A bias for each column fits whatever the number of rows.
            let is_bias = addend.shape().zip(b.shape()).is_some_and(|(own, weights)| match own[..] {
                [columns] => columns == weights[1],
                [1, columns] => columns == weights[1] && a.rank() != Some(1),
                _ => false,
            });
            let addend = scaled(addend, beta)?;
            one(product.try_add(if is_bias { addend } else { stretched(&addend, &product)? })?.cast(dtype))
        }
        _ => one(product.cast(dtype)),
    }
}
