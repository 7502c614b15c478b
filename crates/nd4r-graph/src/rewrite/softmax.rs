//! Recognises a softmax, or its logarithm, that is written out in five or six nodes.
//!
//! The one op is faster. It is also more exact where a probability is nearly 1, and the sum would round to that.

use std::sync::Arc;

use nd4r_ops::{
    elementwise::Func,
    reduction::{Axes, Reduce, ReduceKind, Softmax},
};

use super::merge::Earlier;
use crate::{Graph, Kind, Node, ValueId};

/// The nodes that this makes needless are left for dead-code removal, since others may use them.
pub(super) fn recognise(graph: &mut Graph) {
    graph.merge_nodes(|graph, earlier, node| {
        let (x, op) = softmax(graph, earlier, node)?;
        // In 16 bits each node's rounding shows in a probability, and ONNX's Softmax is imported to keep it.
        let dtype = graph.type_of(x).dtype;
        (dtype.is_float() && (op.log || dtype == dtype.computed_as())).then(|| Node {
            kind: Kind::Op(Arc::new(op)),
            inputs: vec![x],
            ..node.clone()
        })
    });
}

/// `exp(shifted) / total` or `shifted - log(total)`, where `shifted` is `x - max(x)` and `total` is
/// `sum(exp(shifted))`.
fn softmax(graph: &Graph, earlier: &Earlier<'_>, node: &Node) -> Option<(ValueId, Softmax)> {
    let argument = |value, func| earlier.producer(value)?.operands(func).map(|[argument]| argument);
    let reduced = |value, wanted| {
        let node = earlier.producer(value)?;
        let Reduce { kind, axes: Axes::List(axes), keep_dims: true, dtype, .. } = node.op()? else {
            return None;
        };
        let converts = dtype.is_some_and(|dtype| dtype != graph.type_of(node.inputs[0]).dtype);
        (*kind == wanted && axes.len() == 1 && !converts).then(|| (node.inputs[0], axes[0]))
    };
    let (shifted, total, log) = match node.operands(Func::Div) {
        Some([powers, total]) => (argument(powers, Func::Exp)?, total, false),
        None => {
            let [shifted, logarithm] = node.operands(Func::Sub)?;
            (shifted, argument(logarithm, Func::Log)?, true)
        }
    };
    let (powers, axis) = reduced(total, ReduceKind::Sum)?;
    let [x, largest] = earlier.producer(shifted)?.operands(Func::Sub)?;
    (argument(powers, Func::Exp)? == shifted && reduced(largest, ReduceKind::Max)? == (x, axis))
        .then_some((x, Softmax { axis, log }))
}
