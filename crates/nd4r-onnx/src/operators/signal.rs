//! Window functions and the mel filter bank.

use std::f64::consts::TAU;

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};

use super::{Rows, one};
use crate::node::Node;

pub(super) const ROWS: Rows = &[
    ("BlackmanWindow", |node| cosine_sum(node, &[0.42, -0.5, 0.08])),
    ("HammingWindow", hamming),
    ("HannWindow", |node| cosine_sum(node, &[0.5, -0.5])),
    ("MelWeightMatrix", mel_weights),
];

fn hamming(node: &Node<'_>) -> Result<Vec<Value>> {
    match node.opset() {
        ..29 => cosine_sum(node, &[25.0 / 46.0, -21.0 / 46.0]),
        _ => cosine_sum(node, &[node.float("alpha", 0.54)?, -node.float("beta", 0.46)?].map(f64::from)),
    }
}

/// The window that has this much of each harmonic, from the constant one on.
fn cosine_sum(node: &Node<'_>, weights: &[f64]) -> Result<Vec<Value>> {
    let size = count(node, 0, "size")?;
    let period = size.try_sub(i64::from(!node.flag("periodic", true)?))?;
    let phase = node.count_to(&size, DType::F64)?.try_mul(TAU)?.try_div(period)?;
    let mut total = node.scalar(weights[0], DType::F64)?;
    for (harmonic, &weight) in weights.iter().enumerate().skip(1) {
        total = total.try_add(phase.try_mul(harmonic)?.cos()?.try_mul(weight)?)?;
    }
    one(total.cast(output_type(node)?))
}

/// One triangle for each band, whose corners lie on whole bins.
fn mel_weights(node: &Node<'_>) -> Result<Vec<Value>> {
    const KNEE_HERTZ: f64 = 700.0;
    let (bands, len) = (count(node, 0, "num_mel_bins")?, count(node, 1, "dft_length")?);
    let (rate, bins) = (node.number(2, DType::F64)?, len.floor_divide(2)?.try_add(1)?);
    // The factor of the mel scale cancels on the way back to hertz.
    let mel = |hertz: Value| hertz.try_div(KNEE_HERTZ)?.log1p();
    let (lowest, points) = (mel(node.number(3, DType::F64)?)?, bands.try_add(2)?);
    let step = mel(node.number(4, DType::F64)?)?.try_sub(&lowest)?.try_div(&points)?;
    let hertz =
        node.count_to(&points, DType::F64)?.try_mul(step)?.try_add(lowest)?.expm1()?.try_mul(KNEE_HERTZ)?;
    let corners = hertz.try_mul(len.try_add(1)?)?.floor_divide(rate)?;
    let outside = corners.greater_equal(0)?.try_bitand(corners.less_equal(&bins)?)?.try_not()?;
    let corners = node.guard(&corners, &outside, "the edges must lie between 0 and half the sample rate")?;
    let (left, peak, right) =
        (corners.narrow(0, 0, -2)?, corners.narrow(0, 1, -1)?, corners.narrow(0, 2, i64::MAX)?);
    let offset = node.count_to(&bins, DType::F64)?.expand_dims(-1)?.try_sub(&peak)?;
    let reach = offset.less(0)?.if_else(peak.try_sub(left)?, right.try_sub(&peak)?)?.maximum(1)?;
    one(reach.try_sub(offset.abs()?)?.try_div(reach)?.maximum(0)?.cast(output_type(node)?))
}

fn count(node: &Node<'_>, position: usize, name: &str) -> Result<Value> {
    let count = node.number(position, DType::I64)?;
    node.guard(&count, &count.less(0)?, &format!("{name} must not be negative"))
}

fn output_type(node: &Node<'_>) -> Result<DType> {
    Ok(node.dtype("output_datatype")?.unwrap_or(DType::F32))
}
