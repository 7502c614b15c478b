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
    // In single precision, a bin that should be zero gets the rounding errors of the largest.
    let signal = numbers(node, &node.input(0)?.cast(DType::F64)?, transform)?;
    let mut given = Parameters::new(node)?;
    given.inputs[0] = &signal;
    let len = given.input(1)?;
    let axis = match node.opset() {
        ..20 => [node.int("axis")?.unwrap_or(1)].into(),
        _ => given.input(2)?.unwrap_or([-2].into()),
    };
    parts(node, &node.builder().apply(Dft { transform, len, axis }, &given.inputs)?)
}

fn stft(node: &Node<'_>) -> Result<Vec<Value>> {
    let transform = if node.flag("onesided", true)? { Transform::RealForward } else { Transform::Forward };
    // These orders change nothing, and refuse other ranks.
    let signal = numbers(node, &node.wide(0)?, transform)?.permute([0, 1, 2])?;
    let window = node.optional(2).map(|window| window.permute([0])).transpose()?;
    let len = match (node.optional(3), &window) {
        (None, None) => signal.shape_of()?.take(1, 0)?,
        (None, Some(window)) => window.size_of()?,
        (Some(len), None) => len.clone(),
        (Some(len), Some(window)) => {
            node.guard(len, &len.not_equal(window.size_of()?)?, "the window's length is not frame_length")?
        }
    };
    let op = Frames { axis: 1, len: Integers::Input(1), step: Integers::Input(2) };
    let mut frames = node.builder().apply(op, &[&signal, &len, node.input(1)?])?;
    if let Some(window) = window {
        frames = frames.try_mul(window.expand_dims(-1)?)?;
    }
    parts(node, &node.builder().apply(Dft { transform, len: None, axis: [2].into() }, &[&frames])?)
}

/// `x` as the real or complex numbers that `transform` takes. Its last axis stays, with size 1.
fn numbers(node: &Node<'_>, x: &Value, transform: Transform) -> Result<Value> {
    let count = x.shape_of()?.take(-1, 0)?;
    if transform == Transform::RealForward {
        return node.guard(x, &count.not_equal(1)?, "a one-sided transform needs a last axis of size 1");
    }
    let wrong = count.not_equal(1)?.try_bitand(count.not_equal(2)?)?;
    let real = node.guard(&x.narrow(-1, 0, 1)?, &wrong, "the last axis must have size 1 or 2")?;
    // The sum over no imaginary parts is zero.
    node.builder().apply(Map::func(Func::Complex), &[&real, &x.narrow(-1, 1, 2)?.sum(Keep(-1))?])
}

fn parts(node: &Node<'_>, numbers: &Value) -> Result<Vec<Value>> {
    let dtype = node.input(0)?.dtype();
    if numbers.dtype().is_complex() {
        return one(concat([&numbers.real()?, &numbers.imag()?], -1)?.cast(dtype));
    }
    one(numbers.cast(dtype))
}
