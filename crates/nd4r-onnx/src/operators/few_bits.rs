//! ONNX Runtime's operators on constant weights of a few bits, which have a scale for each block.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_indexing::resolve_axis;
use nd4r_ops::quantize::{Digits, Granularity, Spread, Unpack};

use super::{
    Rows,
    expansion::{Is, conform},
    one,
    quantize::decode,
};
use crate::{error::malformed, node::Node};

pub(super) const ROWS: Rows = &[("GatherBlockQuantized", gather), ("MatMulBnb4", bitsandbytes)];

/// What the codes of bitsandbytes' FP4 stand for, in twelfths. The highest bit is the sign.
const FP4: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];
/// The same for NF4: quantiles of the normal distribution.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// Only the rows that are picked are decoded.
fn gather(node: &Node<'_>) -> Result<Vec<Value>> {
    let (data, indices, block) = (node.input(0)?, node.input(1)?, block_size(node, 128)?);
    let mut shape = data.shape().ok_or_else(|| malformed!("the data must have a fixed shape"))?;
    let (rank, bits, is_bytes) = (shape.len(), node.size("bits", 4)?, data.dtype() == DType::U8);
    let along = resolve_axis(node.axis("gather_axis", 0)?, rank)?;
    let blocked = resolve_axis(node.axis("quantize_axis", 1)?, rank)?;
    if along == blocked || is_bytes && (along != 0 || ![2, 4, 8].contains(&bits)) {
        return Err(malformed!(
            "gather_axis must differ from quantize_axis, and for bytes be 0 with 2, 4 or 8 bits; found {along}, {blocked} and {bits}"
        ));
    }
    let picked = |all: &Value, count: usize| match all.take(indices, along as isize)? {
        rows if is_bytes && bits < 8 => {
            let op = Unpack { digits: Digits { radix: 1 << bits, group: 1, axis: -1 } };
            node.builder().apply(op, &[&rows, &node.scalar(count, DType::I64)?])
        }
        rows => Ok(rows),
    };
    shape[rank - 1] = shape[rank - 1].saturating_mul(if is_bytes { 8 / bits } else { 1 });
    let codes = picked(data, shape[rank - 1])?;
    shape[blocked] = shape[blocked].div_ceil(block);
    let scales = conform(node.input(2)?, "the scales", &shape.iter().copied().map(Is).collect::<Vec<_>>())?;
    let middle = || is_bytes.then(|| node.scalar(1 << (bits - 1), DType::U8));
    let zeros = node.optional(3).map(|zeros| picked(zeros, shape[rank - 1])).or_else(middle).transpose()?;
    // The axes of the indices come between the two ends.
    let axis = blocked as isize - if blocked > along { rank as isize } else { 0 };
    let spread = Spread { axis, granularity: Granularity::Blocks(block) };
    one(decode(&codes, &scales.take(indices, along as isize)?, zeros.as_ref(), spread)?.cast(scales.dtype()))
}

/// The weights are expanded here, and multiplied as any other floats.
fn bitsandbytes(node: &Node<'_>) -> Result<Vec<Value>> {
    node.require(&["K", "N", "block_size", "quant_type"])?;
    node.ignore("training_mode");
    let table = match node.size("quant_type", 0)? {
        0 => Array::from([FP4, FP4.map(|size| -size)]).try_div(12)?.ravel()?,
        1 => Array::from(NF4),
        other => return Err(malformed!("attribute quant_type must be 0 or 1, but is {other}")),
    };
    let (Some(bytes), Some(scales)) = (node.input(1)?.constant(), node.input(2)?.constant()) else {
        return Err(malformed!("B and absmax must be constants"));
    };
    let (shape, block) = ([node.size("N", 0)?, node.size("K", 0)?], block_size(node, 0)?);
    let count = shape[0].saturating_mul(shape[1]);
    let (wanted, found) = ([count.div_ceil(2), count.div_ceil(block)], [bytes.len(), scales.len()]);
    if wanted != found || bytes.dtype() != DType::U8 {
        return Err(malformed!(
            "weights of shape {shape:?} need {wanted:?} bytes and scales, found {found:?} with B of type {}",
            bytes.dtype()
        ));
    }
    let codes = stack([&bytes.floor_divide(16)?, &bytes.try_rem(16)?], -1)?;
    let flat = |all: Array| all.ravel()?.narrow(0, 0, count as i64);
    let weights =
        flat(table.take(&codes, 0)?)?.try_mul(flat(scales.ravel()?.repeat(block.min(count), 0)?)?)?;
    let weights =
        weights.reshape(shape)?.permute(if node.flag("transB", true)? { [1, 0] } else { [0, 1] })?;
    one(node.wide(0)?.matmul(node.builder().constant(weights))?.cast(node.input(0)?.dtype()))
}

fn block_size(node: &Node<'_>, default: usize) -> Result<usize> {
    Some(node.size("block_size", default)?)
        .filter(|&size| size > 0)
        .ok_or_else(|| malformed!("attribute block_size must be positive"))
}
