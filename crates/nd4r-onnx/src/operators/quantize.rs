//! Quantised operators. Each is stated as what it means: ordinary ops between decoding and encoding.
//!
//! The graph's rewrites then put the products among them on the integer kernel, so a model runs alike whether its
//! layers are `QLinear` operators or float ones between `DequantizeLinear` and `QuantizeLinear`.

use std::sync::Arc;

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    contraction::{Epilogue, MatMul},
    movement::Concat,
    quantize::{
        self, BlockMatMul, DequantizePacked, Digits, DynamicQuantize, Granularity, Pack, Spread, Unpack,
    },
    reduction::{ReduceKind, Softmax},
    window::Pooling,
};

use super::{
    Rows,
    cast::saturating,
    one,
    reduction::global_pool,
    window::{conv, pool, window},
};
use crate::{
    error::malformed,
    node::{Node, required},
    proto::AttributeKind,
};

pub(super) const ROWS: Rows = &[
    ("ConvInteger", |node| {
        let (x, weights) = (centred(node, [0, 2], EACH_IMAGE)?, centred(node, [1, 3], EACH_FILTER)?);
        conv(node, [&x, &weights], window(node)?, None)
    }),
    ("DequantizeLinear", dequantize_linear),
    ("DequantizePacked", dequantize_packed),
    ("DynamicQuantizeLinear", |node| node.forward(DynamicQuantize)),
    ("MatMulInteger", |node| {
        node.apply(
            MatMul::default(),
            &[&centred(node, [0, 2], EACH_ROW)?, &centred(node, [1, 3], EACH_COLUMN)?],
        )
    }),
    ("Pack", |node| {
        node.forward(Pack { digits: digits(node)?, word: node.dtype("output_type")?.unwrap_or(DType::U8) })
    }),
    ("QLinearConv", qlinear_conv),
    ("QLinearMatMul", |node| {
        let (a, b) = (operand(node, [0, 1, 2], EACH_ROW)?, operand(node, [3, 4, 5], EACH_COLUMN)?);
        result(node, &matmul(&a, &b)?, 6, 0)
    }),
    ("QuantizeLinear", quantize_linear),
    ("Unpack", |node| node.forward(Unpack { digits: digits(node)? })),
];

/// What ONNX Runtime's quantiser and optimiser write.
pub(super) const MICROSOFT: Rows = &[
    ("DequantizeLinear", dequantize_linear),
    ("DynamicQuantizeMatMul", |node| {
        let product = dynamic_product(node.input(0)?, node.input(1)?, node.input(2)?, node.optional(3))?;
        biased(product, node.optional(4), DType::F32)
    }),
    ("MatMulIntegerToFloat", |node| {
        let (a, b) = (operand(node, [0, 2, 4], EACH_ROW)?, operand(node, [1, 3, 5], EACH_COLUMN)?);
        biased(matmul(&a, &b)?, node.optional(6), node.input(2)?.dtype())
    }),
    ("MatMulNBits", matmul_bits),
    ("QGemm", qgemm),
    ("QLinearAdd", |node| result(node, &whole(node, 0)?.try_add(whole(node, 3)?)?, 6, 0)),
    ("QLinearAveragePool", |node| {
        let pool = pool(node, Pooling::Average { count_padding: node.flag("count_include_pad", false)? })?;
        pooled(node, |x| node.builder().apply(pool, &[x]))
    }),
    ("QLinearConcat", |node| {
        let parts = (2..node.proto.input.len())
            .step_by(3)
            .map(|first| whole(node, first))
            .collect::<Result<Vec<_>>>()?;
        node.require(&["axis"])?;
        let joined = node
            .builder()
            .apply(Concat { axis: node.axis("axis", 0)? }, &parts.iter().collect::<Vec<_>>())?;
        result(node, &joined, 0, 2)
    }),
    ("QLinearGlobalAveragePool", |node| pooled(node, |x| global_pool(node, x, ReduceKind::Mean))),
    ("QLinearLeakyRelu", |node| {
        result(node, &whole(node, 0)?.leaky_relu(node.float("alpha", 0.01)?.into())?, 3, 0)
    }),
    ("QLinearMul", |node| result(node, &whole(node, 0)?.try_mul(whole(node, 3)?)?, 6, 0)),
    ("QLinearSigmoid", |node| result(node, &whole(node, 0)?.sigmoid()?, 3, 0)),
    ("QLinearSoftmax", qlinear_softmax),
    ("QLinearWhere", |node| result(node, &node.input(0)?.if_else(whole(node, 1)?, whole(node, 4)?)?, 7, 1)),
    ("QuantizeLinear", quantize_linear),
];

const EACH_ROW: Spread = Spread { axis: -2, granularity: Granularity::Broadcast };
const EACH_COLUMN: Spread = Spread { axis: -1, granularity: Granularity::Broadcast };
const EACH_FILTER: Spread = Spread { axis: 0, granularity: Granularity::Axis };
const EACH_IMAGE: Spread = EACH_FILTER;

fn quantize_linear(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, scale, zero, spread) = (node.input(0)?, node.input(1)?, node.optional(2), spread(node)?);
    let dtype = match (optional_type(node, "output_dtype")?, zero.map(Value::dtype)) {
        (Some(wanted), Some(given)) if wanted != given => {
            return Err(malformed!("output_dtype is {wanted}, but the zero point is {given}"));
        }
        (wanted, given) => wanted.or(given).unwrap_or(DType::U8),
    };
    let precision = optional_type(node, "precision")?.unwrap_or(match scale.dtype() {
        DType::I32 => DType::F64,
        DType::F8E8M0 => DType::F32,
        float => float,
    });
    if !precision.is_float() || !(dtype.is_coded() || dtype.is_integer() && dtype.size() <= 2) {
        return Err(malformed!("cannot quantise to {dtype} by a division in {precision}"));
    }
    let steps = x.cast(precision)?.try_div(lined_up(&scale.cast(precision)?, x, spread)?)?;
    let zero = zero.map(|zero| lined_up(zero, x, spread)).transpose()?;
    one(encode(node, &steps, zero.as_ref(), dtype, node.flag("saturate", true)?))
}

fn dequantize_linear(node: &Node<'_>) -> Result<Vec<Value>> {
    let scale = node.input(1)?.dtype();
    let dtype = optional_type(node, "output_dtype")?.unwrap_or(scale);
    if !dtype.is_float() || dtype.is_coded() {
        return Err(malformed!(
            "cannot dequantise to {dtype}: output_dtype must be a float of 16 bits or more"
        ));
    }
    one(operand(node, [0, 1, 2], spread(node)?)?.cast(dtype))
}

fn dequantize_packed(node: &Node<'_>) -> Result<Vec<Value>> {
    let format = required(node.attribute("format", AttributeKind::String)?, "format")?;
    let op =
        DequantizePacked { format: String::from_utf8_lossy(&format.s).into(), shape: node.sizes("shape")? };
    match node.dtype("output_dtype")?.unwrap_or(DType::F32) {
        dtype if dtype.is_float() && !dtype.is_coded() => one(node.forward(op)?[0].cast(dtype)),
        dtype => Err(malformed!("output_dtype must be a float of 16 bits or more, but is {dtype}")),
    }
}

fn qlinear_conv(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, weights) = (whole(node, 0)?, operand(node, [3, 4, 5], EACH_FILTER)?);
    let bias = node.optional(8).map(|bias| in_units_of_sums(node, bias)).transpose()?;
    result(node, &conv(node, [&x, &weights], window(node)?, bias.as_ref())?[0], 6, 0)
}

fn qgemm(node: &Node<'_>) -> Result<Vec<Value>> {
    let [left, right] = ["transA", "transB"].map(|name| node.flag(name, false));
    let (order, right) = (|transposed| if transposed { [1, 0] } else { [0, 1] }, right?);
    let a = decode(&node.input(0)?.permute(order(left?))?, node.input(1)?, node.optional(2), EACH_ROW)?;
    let b = decode(&node.input(3)?.permute(order(right))?, node.input(4)?, node.optional(5), EACH_COLUMN)?;
    let mut product = matmul(&a, &b)?;
    if let Some(addend) = node.optional(6) {
        product = product.try_add(in_units_of_sums(node, addend)?)?;
    }
    let alpha = node.float("alpha", 1.0)?;
    if alpha != 1.0 {
        product = product.try_mul(alpha)?;
    }
    if node.optional(7).is_some() { result(node, &product, 7, 0) } else { Ok(vec![product]) }
}

fn qlinear_softmax(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axis) = (whole(node, 0)?, node.axis("axis", -1)?);
    let along = |x: &Value, axis| node.builder().apply(Softmax { axis, log: false }, &[x]);
    let shares = match required(node.int("opset")?, "opset")? {
        13.. => along(&x, axis)?,
        _ => along(&x.flatten_at(axis)?, -1)?.reshape_like(&x)?,
    };
    result(node, &shares, 3, 0)
}

fn matmul_bits(node: &Node<'_>) -> Result<Vec<Value>> {
    node.require(&["K", "N", "block_size"])?;
    // It allows less accuracy, and `float32` is the most.
    node.ignore("accuracy_level");
    if node.flag("weight_prepacked", false)? || node.optional(4).is_some() {
        return Err(malformed!("weight_prepacked and the input g_idx are not supported"));
    }
    let (shape, block, bits) =
        ([node.size("K", 0)?, node.size("N", 0)?], node.size("block_size", 0)?, node.size("bits", 4)?);
    let scales = node.wide(2)?;
    let zeros = match node.optional(3) {
        Some(_) => node.wide(3)?,
        None => scales.zeros_like()?.try_add(2f64.powf(bits as f64 - 1.0))?,
    };
    let op = BlockMatMul { shape, block, bits, epilogue: Epilogue::default(), packed: false };
    let product = node.builder().apply(op, &[&node.wide(0)?, node.input(1)?, &scales, &zeros])?;
    biased(product, node.optional(5), node.input(0)?.dtype())
}

fn pooled(node: &Node<'_>, pool: impl FnOnce(&Value) -> Result<Value>) -> Result<Vec<Value>> {
    if !node.flag("channels_last", false)? {
        return result(node, &pool(&whole(node, 0)?)?, 3, 0);
    }
    result(node, &pool(&whole(node, 0)?.moveaxis(-1, 1)?)?.moveaxis(1, -1)?, 3, 0)
}

fn matmul(a: &Value, b: &Value) -> Result<Value> {
    a.builder().apply(MatMul::default(), &[a, b])
}

/// Quantises `x` over its own range, and multiplies it by a matrix of codes with these scales and zero points.
pub(super) fn dynamic_product(
    x: &Value,
    codes: &Value,
    scale: &Value,
    zero: Option<&Value>,
) -> Result<Value> {
    let found = x.builder().apply_all(Arc::new(DynamicQuantize), &[x])?;
    matmul(
        &decode(&found[0], &found[1], Some(&found[2]), EACH_ROW)?,
        &decode(codes, scale, zero, EACH_COLUMN)?,
    )
}

fn biased(product: Value, bias: Option<&Value>, dtype: DType) -> Result<Vec<Value>> {
    one(bias.map_or(Ok(product.clone()), |bias| product.try_add(bias))?.cast(dtype))
}

/// The number that an integer stands for, if its scale is the product of inputs 1 and 4.
fn in_units_of_sums(node: &Node<'_>, integers: &Value) -> Result<Value> {
    Ok(integers.cast(DType::F32)?.try_mul(node.wide(1)?.try_mul(node.wide(4)?)?)?)
}

/// The numbers that three inputs in a row stand for: codes, their one scale and their one zero point.
fn whole(node: &Node<'_>, first: usize) -> Result<Value> {
    operand(node, [first, first + 1, first + 2], EACH_IMAGE)
}

/// The `float32` numbers that the codes, scales and zero points at these positions stand for.
fn operand(node: &Node<'_>, [codes, scale, zero]: [usize; 3], spread: Spread) -> Result<Value> {
    decode(node.input(codes)?, node.input(scale)?, node.optional(zero), spread)
}

pub(super) fn decode(codes: &Value, scale: &Value, zero: Option<&Value>, spread: Spread) -> Result<Value> {
    let scale = lined_up(&scale.cast(DType::F32)?, codes, spread)?;
    codes.builder().apply(quantize::dequantize(), &[codes, &zero_point(zero, codes, spread)?, &scale])
}

/// The codes at a position minus the zero points at another, as `int32`.
fn centred(node: &Node<'_>, [codes, zero]: [usize; 2], spread: Spread) -> Result<Value> {
    let codes = node.input(codes)?;
    if !matches!(codes.dtype(), DType::U8 | DType::I8) {
        return Err(malformed!("the codes must be uint8 or int8, but are {}", codes.dtype()));
    }
    node.builder().apply(quantize::centre(), &[codes, &zero_point(node.optional(zero), codes, spread)?])
}

fn zero_point(zero: Option<&Value>, codes: &Value, spread: Spread) -> Result<Value> {
    match zero {
        None => Ok(codes.lift(Arg::Typed(0.into(), codes.dtype()))?),
        Some(zero) if zero.dtype() == codes.dtype() => lined_up(zero, codes, spread),
        Some(zero) => Err(malformed!("the zero point of {} codes has type {}", codes.dtype(), zero.dtype())),
    }
}

/// Quantises by the scale at a position and the zero point after it, or else to the type of input `like`.
fn result(node: &Node<'_>, numbers: &Value, scale: usize, like: usize) -> Result<Vec<Value>> {
    let zero = node.optional(scale + 1).map(|zero| zero.reshape([0; 0])).transpose()?;
    let dtype = zero.as_ref().unwrap_or(node.input(like)?).dtype();
    one(encode(node, &numbers.try_div(node.number(scale, DType::F32)?)?, zero.as_ref(), dtype, true))
}

/// The codes that lie so many `steps` from the zero point.
fn encode(
    node: &Node<'_>,
    steps: &Value,
    zero: Option<&Value>,
    dtype: DType,
    saturate: bool,
) -> nd4r_array::Result<Value> {
    let steps = steps.cast(steps.dtype().computed_as())?;
    let shift =
        |steps: Value| zero.map_or(Ok(steps.clone()), |zero| steps.try_add(zero.cast(steps.dtype())?));
    match dtype.integer_range() {
        Some(range) => shift(steps.rint()?)?.clip(*range.start() as f64, *range.end() as f64)?.cast(dtype),
        None if saturate => saturating(node, &shift(steps)?, dtype),
        None => shift(steps)?.cast(dtype),
    }
}

/// Scales or zero points in a shape that broadcasts to that of `tensor`.
fn lined_up(parameters: &Value, tensor: &Value, spread: Spread) -> Result<Value> {
    match parameters.shape().as_deref() {
        Some([]) => Ok(parameters.clone()),
        Some([1]) => Ok(parameters.reshape([0; 0])?),
        _ => tensor.builder().apply(spread, &[parameters, tensor]),
    }
}

fn spread(node: &Node<'_>) -> Result<Spread> {
    let granularity = match node.size("block_size", 0)? {
        0 => Granularity::Axis,
        size => Granularity::Blocks(size),
    };
    Ok(Spread { axis: node.axis("axis", 1)?, granularity })
}

fn digits(node: &Node<'_>) -> Result<Digits> {
    let (radix, group) = match [node.int("bits")?, node.int("radix")?, node.int("group_size")?] {
        [Some(bits @ 1..=8), None, None] => (1 << bits, 1),
        [None, Some(_), Some(_)] => (node.size("radix", 0)?, node.size("group_size", 0)?),
        _ => return Err(malformed!("expected either bits, from 1 to 8, or both radix and group_size")),
    };
    Ok(Digits { radix, group, axis: node.axis("axis", -1)? })
}

/// A type attribute for which 0 means none.
fn optional_type(node: &Node<'_>, name: &str) -> Result<Option<DType>> {
    if node.flag(name, false)? { node.dtype(name) } else { Ok(None) }
}
