//! Operators that reduce or normalise along axes.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    generate::Range,
    order::TopK,
    reduction::{ArgReduce, Axes, Cumulative, LayerNorm, Reduce, ReduceKind, ScanKind, Softmax},
};

use super::{Rows, movement::Parameters, one};
use crate::{
    error::malformed,
    node::{Node, to_axis},
};

pub(super) const ROWS: Rows = &[
    ("ArgMax", |node| arg_reduce(node, true)),
    ("ArgMin", |node| arg_reduce(node, false)),
    ("BatchNormalization", batch_norm),
    ("CumProd", |node| cumulative(node, ScanKind::Product)),
    ("CumSum", |node| cumulative(node, ScanKind::Sum)),
    ("GlobalAveragePool", |node| global_pool(node, ReduceKind::Mean)),
    ("GlobalMaxPool", |node| global_pool(node, ReduceKind::Max)),
    ("InstanceNormalization", instance_norm),
    ("LayerNormalization", |node| layer_norm(node, false)),
    ("LogSoftmax", |node| softmax(node, true)),
    ("RMSNormalization", |node| layer_norm(node, true)),
    ("ReduceL1", |node| reduce(node, ReduceKind::L1)),
    ("ReduceL2", |node| reduce(node, ReduceKind::L2)),
    ("ReduceLogSum", |node| one(reduce(node, ReduceKind::Sum)?[0].log()?.cast(node.input(0)?.dtype()))),
    ("ReduceLogSumExp", |node| reduce(node, ReduceKind::LogSumExp)),
    ("ReduceMax", |node| reduce(node, ReduceKind::Max)),
    ("ReduceMean", |node| reduce(node, ReduceKind::Mean)),
    ("ReduceMin", |node| reduce(node, ReduceKind::Min)),
    ("ReduceProd", |node| reduce(node, ReduceKind::Product)),
    ("ReduceSum", |node| reduce(node, ReduceKind::Sum)),
    ("ReduceSumSquare", |node| reduce(node, ReduceKind::SumSquare)),
    ("Softmax", |node| softmax(node, false)),
    ("TopK", top_k),
];

fn arg_reduce(node: &Node<'_>, largest: bool) -> Result<Vec<Value>> {
    let (axis, keep_dims) = (Some(node.axis("axis", 0)?), node.flag("keepdims", true)?);
    node.forward(ArgReduce { largest, axis, keep_dims, last: node.flag("select_last_index", false)? })
}

fn reduce(node: &Node<'_>, kind: ReduceKind) -> Result<Vec<Value>> {
    let (mut given, empty_means_all) = (Parameters::new(node)?, !node.flag("noop_with_empty_axes", false)?);
    let axes = match given.get("axes", 1)?.unwrap_or(Integers::Fixed(Default::default())) {
        Integers::Fixed(list) if list.is_empty() && empty_means_all => Axes::All,
        Integers::Fixed(list) => Axes::List(list.into_iter().map(to_axis).collect()),
        _ => Axes::Input { empty_means_all },
    };
    // These give fractions, which ONNX truncates for an integer input.
    let fractional = matches!(kind, ReduceKind::Mean | ReduceKind::L2 | ReduceKind::LogSumExp);
    let own = node.input(0)?.dtype();
    let dtype = (fractional && own.is_integer()).then_some(DType::F64);
    let op = Reduce { kind, axes, keep_dims: node.flag("keepdims", true)?, dtype, refuse_empty: false };
    one(node.apply(op, &given.inputs)?[0].cast(own))
}

fn cumulative(node: &Node<'_>, kind: ScanKind) -> Result<Vec<Value>> {
    let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    node.forward(Cumulative { kind, axis: None, exclusive, reverse, dtype: None })
}

fn top_k(node: &Node<'_>) -> Result<Vec<Value>> {
    // Unsorted results may come in any order, which includes the sorted one.
    node.ignore("sorted");
    let k = (node.opset() < 10).then(|| node.size("k", 0)).transpose()?;
    node.forward(TopK { k, axis: node.axis("axis", -1)?, largest: node.flag("largest", true)? })
}

fn global_pool(node: &Node<'_>, kind: ReduceKind) -> Result<Vec<Value>> {
    let (x, integer) = (node.input(0)?, |number: usize| node.scalar(number, DType::I64));
    let op = |axes| Reduce { kind, axes, keep_dims: true, dtype: None, refuse_empty: false };
    if let Some(rank) = x.rank() {
        return node.apply(op(Axes::List((2..rank as isize).collect())), &[x]);
    }
    let axes = node
        .builder()
        .apply(Range { dtype: DType::I64 }, &[&integer(2)?, &x.shape_of()?.size_of()?, &integer(1)?])?;
    node.apply(op(Axes::Input { empty_means_all: false }), &[x, &axes])
}

fn softmax(node: &Node<'_>, log: bool) -> Result<Vec<Value>> {
    if node.opset() >= 13 {
        return node.forward(Softmax { axis: node.axis("axis", -1)?, log });
    }
    // Until then, all axes from this one on were normalised together.
    let x = node.input(0)?;
    one(node.apply(Softmax { axis: -1, log }, &[&x.flatten_at(node.axis("axis", 1)?)?])?[0].reshape_like(x))
}

fn layer_norm(node: &Node<'_>, rms: bool) -> Result<Vec<Value>> {
    let (x, scale, bias) = (node.input(0)?, node.input(1)?, if rms { None } else { node.optional(2) });
    let (axis, epsilon) = (node.axis("axis", -1)?, node.float("epsilon", 1e-5)?.into());
    let (statistics, stash) = (node.output_count() > 1, node.dtype("stash_type")?.unwrap_or(DType::F32));
    let op = LayerNorm { axis, epsilon, rms, scale: true, bias: bias.is_some(), statistics };
    let mut outputs = node.apply(op, &[x, scale].into_iter().chain(bias).collect::<Vec<_>>())?;
    for statistic in &mut outputs[1..] {
        *statistic = statistic.cast(stash)?;
    }
    Ok(outputs)
}

fn instance_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    let epsilon = node.float("epsilon", 1e-5)?.into();
    let op = LayerNorm { axis: 2, epsilon, rms: false, scale: false, bias: false, statistics: false };
    one(per_channel(&node.builder().apply(op, &[node.input(0)?])?, node.input(1)?, node.input(2)?))
}

fn batch_norm(node: &Node<'_>) -> Result<Vec<Value>> {
    node.ignore("momentum");
    if node.flag("training_mode", false)? || !node.flag("spatial", true)? {
        return Err(malformed!("only training_mode=0 and spatial=1 are supported"));
    }
    let (x, epsilon) = (node.input(0)?, node.float("epsilon", 1e-5)?);
    let wide = |position| Ok::<_, nd4r_graph::Error>(node.input(position)?.cast(x.dtype().computed_as())?);
    let scale = wide(1)?.try_div(wide(4)?.try_add(epsilon)?.sqrt()?)?;
    one(per_channel(x, &scale, &wide(2)?.try_sub(wide(3)?.try_mul(&scale)?)?)?.cast(x.dtype()))
}

/// `x * scale + shift`, where those two run along axis 1.
fn per_channel(x: &Value, scale: &Value, shift: &Value) -> nd4r_array::Result<Value> {
    let Some(rank) = x.rank() else {
        return x.moveaxis(1, -1)?.try_mul(scale)?.try_add(shift)?.moveaxis(-1, 1);
    };
    let spatial: Vec<_> = (1..rank as i64 - 1).collect();
    x.try_mul(scale.expand_dims(&spatial[..])?)?.try_add(shift.expand_dims(&spatial[..])?)
}
