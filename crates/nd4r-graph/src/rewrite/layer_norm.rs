//! Recognises layer normalisation in the nine nodes that exporters write for opsets before 17.

use std::sync::Arc;

use nd4r_ops::{
    elementwise::Func,
    reduction::{Axes, LayerNorm, Reduce, ReduceKind},
};

use super::merge::Earlier;
use crate::{Facts, Graph, Kind, Node, ValueId};

/// The nodes that this makes needless are left for dead-code removal, since others may use them.
pub(super) fn recognise(graph: &mut Graph) {
    let hints = graph.hints();
    graph.merge_nodes(|graph, earlier, node| {
        normalisation(graph, earlier, node).or_else(|| affine(graph, &hints, earlier, node))
    });
}

/// `centred / sqrt(mean(centred ** 2) + epsilon)`, where `centred` is `x - mean(x)`.
fn normalisation(graph: &Graph, earlier: &Earlier<'_>, node: &Node) -> Option<Node> {
    let number = |value| graph.number(value);
    let averaged = |mean: ValueId| {
        let node = earlier.producer(mean)?;
        let Reduce {
            kind: ReduceKind::Mean,
            axes: Axes::List(axes),
            keep_dims: true,
            dtype: None,
            refuse_empty: false,
        } = node.op()?
        else {
            return None;
        };
        (axes[..] == [-1]).then_some(node.inputs[0])
    };
    let [centred, deviation] = node.operands(Func::Div)?;
    let [shifted] = earlier.producer(deviation)?.operands(Func::Sqrt)?;
    let (variance, epsilon) =
        earlier.producer(shifted)?.operand_pairs(Func::Add).find_map(|(a, b)| Some((a, number(b)?)))?;
    let square = earlier.producer(averaged(variance)?)?;
    let squares = square.operands(Func::Mul) == Some([centred; 2])
        || square
            .operands(Func::Pow)
            .is_some_and(|[base, exponent]| base == centred && number(exponent) == Some(2.0));
    let [x, mean] = earlier.producer(centred)?.operands(Func::Sub)?;
    let op = LayerNorm { axis: -1, epsilon, rms: false, scale: false, bias: false, statistics: false };
    (squares && averaged(mean)? == x && epsilon > 0.0 && graph.type_of(x).dtype.is_float()).then(|| Node {
        kind: Kind::Op(Arc::new(op)),
        inputs: vec![x],
        ..node.clone()
    })
}

/// A constant vector that scales or shifts a normalisation, and is as long as its rows.
fn affine(graph: &Graph, hints: &Facts, earlier: &mut Earlier<'_>, node: &Node) -> Option<Node> {
    let scales = node.operands::<2>(Func::Mul).is_some();
    let (normalised, vector, op) =
        node.operand_pairs(if scales { Func::Mul } else { Func::Add }).find_map(|(a, b)| {
            let op = earlier.private(a)?.op::<LayerNorm>().filter(|op| !(op.bias || (scales && op.scale)))?;
            (hints.shape(graph, a)?.last().map(std::slice::from_ref) == Some(graph.constant(b)?.shape()))
                .then_some((a, b, LayerNorm { scale: op.scale || scales, bias: !scales, ..*op }))
        })?;
    let mut fused =
        Node { kind: Kind::Op(Arc::new(op)), outputs: node.outputs.clone(), ..earlier.take(normalised) };
    fused.inputs.push(vector);
    Some(fused)
}
