//! Fourier transforms. ONNX keeps the real part, and the imaginary one if there is one, on the last axis.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    elementwise::{Func, Map},
    movement::Frames,
    numeric::{Dft, Transform},
};

use super::{Rows, movement::Parameters, one};
use crate::node::Node;

pub(super) const ROWS: Rows = &[("DFT", dft), ("STFT", stft)];

fn dft(node: &Node<'_>) -> Result<Vec<Value>> {
    let transform = match (node.flag("inverse", false)?, node.flag("onesided", false)?) {
        (false, false) => Transform::Forward,
        (false, true) => Transform::RealForward,
        (true, false) => Transform::Inverse,
        (true, true) => Transform::RealInverse,
    };
    by_kind(node, &node.wide(0)?, transform, |signal| {
        let mut given = Parameters::new(node)?;
        given.inputs[0] = &signal;
        let len = given.input(1)?;
        let axis = match node.opset() {
            ..20 => [node.int("axis")?.unwrap_or(1)].into(),
            _ => given.input(2)?.unwrap_or([-2].into()),
        };
        node.builder().apply(Dft { transform, len, axis }, &given.inputs)
    })
}

fn stft(node: &Node<'_>) -> Result<Vec<Value>> {
    let transform = if node.flag("onesided", true)? { Transform::RealForward } else { Transform::Forward };
    // PyTorch exports a real signal without its last axis. These orders add that, and refuse other ranks.
    let signal = node.input(0)?.moveaxis([0, 1], [-1, -2])?.at_least(3)?.permute([2, 1, 0])?;
    let window = node.optional(2).map(|window| window.permute([0])).transpose()?;
    let len = match (node.optional(3), &window) {
        (None, None) => signal.shape_of()?.take(1, 0)?,
        (None, Some(window)) => window.size_of()?,
        (Some(len), None) => len.clone(),
        (Some(len), Some(window)) => {
            node.guard(len, &len.not_equal(window.size_of()?)?, "the window's length is not frame_length")?
        }
    };
    // In single precision, the faint bins of a steady signal round to zero. Exported models divide by them.
    by_kind(node, &signal.cast(DType::F64)?, transform, |signal| {
        let op = Frames { axis: 1, len: Integers::Input(1), step: Integers::Input(2) };
        let mut frames = node.builder().apply(op, &[&signal, &len, node.input(1)?])?;
        if let Some(window) = &window {
            frames = frames.try_mul(window.expand_dims(-1)?)?;
        }
        node.builder().apply(Dft { transform, len: None, axis: [2].into() }, &[&frames])
    })
}

/// Applies `apply` to the real or complex numbers that `x` holds, whose last axis stays with size 1, and gives the
/// parts of its result.
fn by_kind(
    node: &Node<'_>,
    x: &Value,
    transform: Transform,
    apply: impl Fn(Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    let count = x.shape_of()?.take(-1, 0)?;
    let (first, is_other) = (x.narrow(-1, 0, 1)?, count.not_equal(1)?);
    let complex = || {
        let real = node.guard(&first, &count.not_equal(2)?, "the last axis must have size 1 or 2")?;
        Ok([apply(node.builder().apply(Map::func(Func::Complex), &[&real, &x.narrow(-1, -1, 2)?])?)?])
    };
    let [numbers] = match transform {
        Transform::RealForward => {
            [apply(node.guard(x, &is_other, "a one-sided transform needs a last axis of size 1")?)?]
        }
        _ => node.builder().branch(&is_other, complex, || Ok([apply(first.clone())?]))?,
    };
    let dtype = node.input(0)?.dtype();
    if numbers.dtype().is_complex() {
        return one(concat([&numbers.real()?.cast(dtype)?, &numbers.imag()?.cast(dtype)?], -1));
    }
    one(numbers.cast(dtype))
}
