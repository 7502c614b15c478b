//! Moves the products and convolutions of dequantised bytes onto the integer kernel.

use std::sync::Arc;

use nd4r_array::{Array, DType, prelude::*};
use nd4r_ops::{
    Op,
    contraction::{Epilogue, MatMul},
    elementwise::{Func, Map},
    movement::Transpose,
    quantize::{self, DequantizePacked, DynamicQuantize, Granularity, IntegerProduct, Layer, Spread},
    window::Conv,
};

use super::merge::Earlier;
use crate::{Facts, Graph, Kind, Node, ValueId};

/// Whether the op is a step from codes to the numbers that they stand for. Weights are worth taking through those
/// ahead of time, however much they grow.
pub(super) fn expands(op: &dyn Op) -> bool {
    op.downcast::<Map>().is_some_and(is_decoding)
        || op.downcast::<Spread>().is_some_and(|it| matches!(it.granularity, Granularity::Blocks(_)))
        || op.downcast::<DequantizePacked>().is_some()
}

/// The nodes that this makes needless are left for dead-code removal, since others may use them.
pub(super) fn recognise(graph: &mut Graph) {
    let facts = Facts::of(graph);
    graph.merge_nodes(|graph, earlier, node| {
        product(graph, &facts, earlier, node).or_else(|| scaled(graph, &facts, earlier, node))
    });
}

fn is_decoding(map: &Map) -> bool {
    *map == quantize::dequantize() || *map == quantize::centre()
}

/// A layer whose input has one scale and zero point, and whose weights are constant and have at most one of each
/// for a column or filter.
fn product(graph: &mut Graph, facts: &Facts, earlier: &Earlier<'_>, node: &Node) -> Option<Node> {
    let (layer, epilogue) = match node.op::<Conv>().cloned() {
        Some(Conv { window, groups, bias, epilogue }) => (Layer::Conv { window, groups, bias }, epilogue),
        None => (Layer::MatMul, node.op::<MatMul>()?.epilogue.clone()),
    };
    let input = decoded(graph, earlier, node.inputs[0])?;
    let number = |&value: &ValueId| {
        let given =
            earlier.producer(value).filter(|it| it.op::<Spread>().is_some()).map_or(value, |it| it.inputs[0]);
        matches!(shape(graph, facts, earlier, given)?, [] | [1]).then_some(given)
    };
    let parameters = input[1..].iter().map(number).collect::<Option<Vec<_>>>()?;
    let weights = weights(graph, earlier, node.inputs[1])?;
    let (sizes, scaled) = (weights[0].shape(), input.len() == 3);
    let axis = match (&layer, sizes) {
        (Layer::MatMul, [_, _]) => 1,
        // Depthwise filters would leave most lanes idle, and have a kernel of their own for floats.
        (Layer::Conv { groups: 2.., .. }, [_, 1, ..]) if scaled => return None,
        (Layer::Conv { .. }, [_, _, _, ..]) => 0,
        _ => return None,
    };
    let lined_up =
        |it: &Array| it.rank() <= sizes.len() && varies_only(it.shape(), sizes.len() - 1 - axis, sizes[axis]);
    if weights[0].is_empty() || !weights[1..].iter().all(lined_up) {
        return None;
    }
    // A product of floats must not become one of integers that could wrap.
    if scaled && weights[0].len() / sizes[axis] > i32::MAX as usize / (255 * 255) {
        return None;
    }
    let own = [input[0]].into_iter().chain(parameters);
    let pairs = own.zip(weights).flat_map(|(own, weights)| [own, graph.values.add_constant(weights)]);
    let inputs = pairs.chain(node.inputs[2..].iter().copied()).collect();
    let kind = Kind::Op(Arc::new(IntegerProduct { layer, scaled, epilogue, packed: None }));
    Some(Node { kind, inputs, ..node.clone() })
}

/// The bytes that `value` is decoded from, their zero points, and their scales if they have any.
fn decoded<'a>(graph: &Graph, earlier: &'a Earlier<'_>, value: ValueId) -> Option<&'a [ValueId]> {
    let inputs = &earlier.producer(value).filter(|node| node.op().is_some_and(is_decoding))?.inputs;
    let [codes, zeros] = [0, 1].map(|input| graph.type_of(inputs[input]).dtype);
    (matches!(codes, DType::U8 | DType::I8) && zeros == codes).then_some(inputs)
}

/// The same for constants, which may be a matrix that is transposed afterwards.
fn weights(graph: &Graph, earlier: &Earlier<'_>, value: ValueId) -> Option<Vec<Array>> {
    let node = earlier.producer(value)?;
    let transpose = node.op::<Transpose>();
    let parts = decoded(graph, earlier, if transpose.is_some() { node.inputs[0] } else { value })?;
    let part = |&part: &ValueId| match (graph.constant(part)?, transpose) {
        (array, Some(transpose)) if array.rank() == 2 => {
            array.permute(transpose.order(2).ok()?.iter().map(|&axis| axis as isize).collect::<Vec<_>>()).ok()
        }
        (array, _) => (transpose.is_none() || array.rank() == 0).then(|| array.clone()),
    };
    parts.iter().map(part).collect()
}

/// Integer sums that are cast to `float32` and multiplied by a number, or by one for each column or filter.
fn scaled(graph: &mut Graph, facts: &Facts, earlier: &mut Earlier<'_>, node: &Node) -> Option<Node> {
    let (cast, sums, scale, op) = node.operand_pairs(Func::Mul).find_map(|(cast, scale)| {
        let sums = earlier.private(cast).filter(|it| it.op() == Some(&Map::cast(DType::F32)))?.inputs[0];
        let product = earlier.private(sums)?;
        let op =
            product.op::<IntegerProduct>().filter(|op| !op.scaled && op.epilogue == Epilogue::default())?;
        let (sizes, scales) =
            (graph.constant(product.inputs[1])?.shape(), shape(graph, facts, earlier, scale)?);
        let fits = match op.layer {
            Layer::MatMul => scales.len() <= 1 && varies_only(scales, 0, *sizes.last()?),
            Layer::Conv { bias, .. } => {
                !bias
                    && scales.len() <= sizes.len()
                    && varies_only(scales, sizes.len().checked_sub(2)?, sizes[0])
            }
        };
        fits.then(|| (cast, sums, scale, IntegerProduct { scaled: true, ..op.clone() }))
    })?;
    let factors = match found_factor(earlier, scale) {
        Some((found, other)) => [found, other],
        None => [graph.values.add_constant(Array::scalar(1, DType::F32).ok()?), scale],
    };
    earlier.take(cast);
    let mut fused =
        Node { kind: Kind::Op(Arc::new(op)), outputs: node.outputs.clone(), ..earlier.take(sums) };
    fused.inputs.extend(factors);
    Some(fused)
}

/// Whether every axis has size 1, except that the one with `inner` axes after it may have `size`.
fn varies_only(shape: &[usize], inner: usize, size: usize) -> bool {
    shape.iter().rev().enumerate().all(|(place, &own)| own == 1 || (place, own) == (inner, size))
}

/// The shape of a scale or zero point. Those that are found from a tensor are numbers even if nothing is known of it.
fn shape<'a>(
    graph: &'a Graph,
    facts: &'a Facts,
    earlier: &Earlier<'_>,
    value: ValueId,
) -> Option<&'a [usize]> {
    let own = found_factor(earlier, value).map_or(value, |(_, other)| other);
    if is_found(earlier, value) { Some(&[]) } else { facts.shape(graph, own) }
}

fn is_found(earlier: &Earlier<'_>, value: ValueId) -> bool {
    earlier.producer(value).is_some_and(|it| it.op::<DynamicQuantize>().is_some() && it.outputs[0] != value)
}

/// The factors of a product, if the first is a scale that is found from a tensor.
fn found_factor(earlier: &Earlier<'_>, value: ValueId) -> Option<(ValueId, ValueId)> {
    earlier.producer(value)?.operand_pairs(Func::Mul).find(|&(found, _)| is_found(earlier, found))
}
