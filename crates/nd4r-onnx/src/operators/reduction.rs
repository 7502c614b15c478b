//! Operators that reduce, accumulate or rank along axes.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    generate::Range,
    order::TopK,
    reduction::{ArgReduce, Axes, Cumulative, Reduce, ReduceKind, ScanKind, Softmax},
    select::{Address, Combine, Scatter},
};

use super::{Rows, movement::Parameters, one, softmax::softmax};
use crate::node::{Node, to_axis};

pub(super) const ROWS: Rows = &[
    ("ArgMax", |node| arg_reduce(node, true)),
    ("ArgMin", |node| arg_reduce(node, false)),
    ("CumProd", |node| cumulative(node, ScanKind::Product)),
    ("CumSum", |node| cumulative(node, ScanKind::Sum)),
    ("Hardmax", hardmax),
    ("LogCumSumExp", |node| {
        let axis = Some(node.axis("axis", 0)?);
        node.forward(Cumulative {
            kind: ScanKind::LogSumExp,
            axis,
            exclusive: false,
            reverse: false,
            dtype: None,
        })
    }),
    ("LogSoftmax", |node| rowwise(node, |x, axis| node.builder().apply(Softmax { axis, log: true }, &[x]))),
    ("ReduceL1", |node| reduce(node, ReduceKind::L1)),
    ("ReduceL2", |node| reduce(node, ReduceKind::L2)),
    ("ReduceLogSum", log_sum),
    ("ReduceLogSumExp", |node| reduce(node, ReduceKind::LogSumExp)),
    ("ReduceMax", |node| reduce(node, ReduceKind::Max)),
    ("ReduceMean", |node| reduce(node, ReduceKind::Mean)),
    ("ReduceMin", |node| reduce(node, ReduceKind::Min)),
    ("ReduceProd", |node| reduce(node, ReduceKind::Product)),
    ("ReduceSum", |node| reduce(node, ReduceKind::Sum)),
    ("ReduceSumSquare", |node| reduce(node, ReduceKind::SumSquare)),
    ("Softmax", |node| rowwise(node, softmax)),
    ("TopK", top_k),
];

fn arg_reduce(node: &Node<'_>, largest: bool) -> Result<Vec<Value>> {
    let (axis, keep_dims) = (Some(node.axis("axis", 0)?), node.flag("keepdims", true)?);
    node.forward(ArgReduce { largest, axis, keep_dims, last: node.flag("select_last_index", false)? })
}

fn reduce(node: &Node<'_>, kind: ReduceKind) -> Result<Vec<Value>> {
    // These give fractions, which ONNX truncates for an integer input.
    let fractional = matches!(kind, ReduceKind::Mean | ReduceKind::L2 | ReduceKind::LogSumExp);
    let own = node.input(0)?.dtype();
    one(reduce_in(node, kind, (fractional && own.is_integer()).then_some(DType::F64))?.cast(own))
}

fn log_sum(node: &Node<'_>) -> Result<Vec<Value>> {
    // The sum may overflow the input's type, where its logarithm would not.
    let own = node.input(0)?.dtype();
    let wide = if own.is_float() { own.computed_as() } else { DType::F64 };
    one(reduce_in(node, ReduceKind::Sum, Some(wide))?.log()?.cast(own))
}

fn reduce_in(node: &Node<'_>, kind: ReduceKind, dtype: Option<DType>) -> Result<Value> {
    let (mut given, empty_means_all) = (Parameters::new(node)?, !node.flag("noop_with_empty_axes", false)?);
    let axes = match given.get("axes", 1)?.unwrap_or(Integers::Fixed(Default::default())) {
        Integers::Fixed(list) if list.is_empty() && empty_means_all => Axes::All,
        Integers::Fixed(list) => Axes::List(list.into_iter().map(to_axis).collect()),
        _ => Axes::Input { empty_means_all },
    };
    let op = Reduce { kind, axes, keep_dims: node.flag("keepdims", true)?, dtype, refuse_empty: false };
    node.builder().apply(op, &given.inputs)
}

fn cumulative(node: &Node<'_>, kind: ScanKind) -> Result<Vec<Value>> {
    let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    node.forward(Cumulative { kind, axis: None, exclusive, reverse, dtype: None })
}

fn top_k(node: &Node<'_>) -> Result<Vec<Value>> {
    // Unsorted results may come in any order, which includes the sorted one.
    node.ignore("sorted");
    let k = (node.opset() < 10).then(|| node.require(&["k"]).and(node.size("k", 0))).transpose()?;
    node.forward(TopK { k, axis: node.axis("axis", -1)?, largest: node.flag("largest", true)? })
}

/// Reduces every axis after the first two.
pub(super) fn global_pool(node: &Node<'_>, x: &Value, kind: ReduceKind) -> Result<Value> {
    let integer = |number: usize| node.scalar(number, DType::I64);
    let op = |axes| Reduce { kind, axes, keep_dims: true, dtype: None, refuse_empty: false };
    if let Some(rank) = x.rank() {
        return node.builder().apply(op(Axes::List((2..rank as isize).collect())), &[x]);
    }
    let axes = node
        .builder()
        .apply(Range { dtype: DType::I64 }, &[&integer(2)?, &x.shape_of()?.size_of()?, &integer(1)?])?;
    node.builder().apply(op(Axes::Input { empty_means_all: false }), &[x, &axes])
}

/// Applies `along` as the softmax of the node's opset does.
fn rowwise(node: &Node<'_>, along: impl Fn(&Value, isize) -> Result<Value>) -> Result<Vec<Value>> {
    let x = node.input(0)?;
    if node.opset() >= 13 {
        return Ok(vec![along(x, node.axis("axis", -1)?)?]);
    }
    // Until then, all axes from this one on were taken together.
    let axis = node.axis("axis", 1)?;
    if axis == -1 || x.rank().is_some_and(|rank| axis == rank as isize - 1) {
        return Ok(vec![along(x, -1)?]);
    }
    one(along(&x.flatten_at(axis)?, -1)?.reshape_like(x))
}

fn hardmax(node: &Node<'_>) -> Result<Vec<Value>> {
    rowwise(node, |x, axis| {
        let op = Scatter {
            at: Address::Elements { axis, broadcast: false },
            combine: Combine::Replace,
            exact: false,
        };
        node.builder().apply(op, &[&x.zeros_like()?, &node.scalar(1, x.dtype())?, &x.argmax(Keep(axis))?])
    })
}
