//! Merges the products that make an attention's queries, keys and values, where they share their input.
//!
//! One wide product divides better between threads than three narrow ones, and its parts are views.

use std::{collections::HashMap, sync::Arc};

use nd4r_array::prelude::*;
use nd4r_ops::{
    contraction::{Attention, Epilogue, MatMul},
    movement::{Parts, Split},
    quantize::{IntegerProduct, Layer},
};

use super::Uses;
use crate::{Graph, Kind, Node, ValueId};

/// The most nodes between a product and its attention: reshapes, transposes, a scale, a rotation or a cache.
const FARTHEST: usize = 6;

pub(super) fn merge(graph: &mut Graph) {
    let mut uses = graph.use_counts();
    graph.for_each_region(|graph, nodes| {
        let outputs =
            nodes.iter().enumerate().flat_map(|(at, node)| node.outputs.iter().map(move |&it| (it, at)));
        let producers: HashMap<_, _> = outputs.collect();
        let mut merged = HashMap::new();
        for attention in nodes.iter().filter(|node| node.op::<Attention>().is_some()) {
            let source = |value: &ValueId| {
                let before = |&at: &usize| producers.get(nodes[at].inputs.first()?).copied();
                let mut path =
                    std::iter::successors(producers.get(value).copied(), before).take(FARTHEST + 1);
                path.find(|&at| product(&nodes[at]).is_some())
            };
            let mut products: Vec<_> = attention.inputs[..3].iter().filter_map(source).collect();
            products.retain(|at| !merged.contains_key(at) && is_projection(graph, &uses, &nodes[*at]));
            // In cross-attention the queries have another input, so the last one sets the pattern.
            let Some(last) = products.last().map(|&at| &nodes[at]) else { continue };
            products.retain(|&at| share_left(&nodes[at], last));
            products.sort_unstable();
            products.dedup();
            let members: Vec<_> = products.iter().map(|&at| &nodes[at]).collect();
            if let Some(wide) = widen(graph, &mut uses, &members) {
                merged.extend(products.iter().map(|&at| (at, Vec::new())));
                merged.insert(products[0], wide);
            }
        }
        let old = std::mem::take(nodes).into_iter().enumerate();
        nodes.extend(old.flat_map(|(at, node)| merged.remove(&at).unwrap_or_else(|| vec![node])));
    });
}

/// If the node is a matrix product: its epilogue, and the inputs that describe its left operand. Each other input
/// describes the columns.
fn product(node: &Node) -> Option<(&Epilogue, &'static [usize])> {
    match node.op::<IntegerProduct>() {
        Some(IntegerProduct { layer: Layer::MatMul, scaled, epilogue, .. }) => {
            Some((epilogue, if *scaled { &[0, 2, 4] } else { &[0, 2] }))
        }
        _ => Some((&node.op::<MatMul>()?.epilogue, &[0])),
    }
}

/// The inputs that describe the left operand, or those that do not.
fn inputs(node: &Node, of_left: bool) -> impl Iterator<Item = usize> + use<> {
    let left = product(node).map_or(&[][..], |it| it.1);
    (0..node.inputs.len()).filter(move |input| left.contains(input) == of_left)
}

fn share_left(node: &Node, other: &Node) -> bool {
    node.inputs.len() == other.inputs.len()
        && inputs(node, true).eq(inputs(other, true))
        && inputs(node, true).all(|input| node.inputs[input] == other.inputs[input])
}

/// Whether the node is a product with a matrix of weights that nothing else uses, and at most a bias.
fn is_projection(graph: &Graph, uses: &Uses, node: &Node) -> bool {
    let shape = |input: usize| graph.constant(node.inputs[input]).map(|it| it.shape());
    let (Some((epilogue, _)), Some(&[_, columns])) = (product(node), shape(1)) else { return false };
    let biases = node.inputs.len() - epilogue.addends;
    let fits = |input| shape(input).is_some_and(|shape| input < biases || shape == [columns]);
    epilogue.activation.is_none() && uses.of(node.inputs[1]) == 1 && inputs(node, false).all(fits)
}

/// One product for all `members`, and then a view for each.
fn widen(graph: &mut Graph, uses: &mut Uses, members: &[&Node]) -> Option<Vec<Node>> {
    let [first, _, ..] = *members else { return None };
    let constant = |member: &Node, input: usize| graph.constant(member.inputs[input]);
    let sizes: Vec<_> = members.iter().filter_map(|it| Some(constant(it, 1)?.shape()[1] as i64)).collect();
    let join = |input: usize| {
        // One scale or zero point may stand for all columns.
        let part = |(member, &size): (&&Node, &i64)| match constant(member, input)? {
            weights if input == 1 => Some(weights.clone()),
            list => list.ravel().ok()?.broadcast_to([size]).ok(),
        };
        let parts = members.iter().zip(&sizes).map(part).collect::<Option<Vec<_>>>()?;
        let alike = parts.iter().all(|part| part.dtype() == parts[0].dtype());
        Some((input, alike.then(|| concat(&parts, -1))?.ok()?))
    };
    let joined = inputs(first, false).map(join).collect::<Option<Vec<_>>>()?;
    let output = graph.values.add(graph.type_of(first.outputs[0]));
    let mut product = Node { outputs: vec![output], ..first.clone() };
    for (input, array) in joined {
        members.iter().for_each(|member| uses.release(graph, member.inputs[input]));
        product.inputs[input] = graph.values.add_constant(array);
    }
    let view = |(part, member): (usize, &&Node)| {
        let split =
            Split { axis: -1, parts: Parts::Sizes(nd4r_ops::Integers::Fixed(sizes[..].into())), part };
        Node { kind: Kind::Op(Arc::new(split)), inputs: vec![output], ..(*member).clone() }
    };
    Some([product].into_iter().chain(members.iter().enumerate().map(view)).collect())
}
