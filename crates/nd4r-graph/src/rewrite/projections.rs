//! Merges the products that make an attention's queries, keys and values, where they share their input.
//!
//! One wide product divides better between threads than three narrow ones, and its parts are views.

use std::{collections::HashMap, sync::Arc};

use nd4r_array::math::concat;
use nd4r_ops::{
    contraction::{Attention, MatMul},
    movement::{Parts, Split},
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
                path.find(|&at| nodes[at].op::<MatMul>().is_some())
            };
            let mut products: Vec<_> = attention.inputs[..3].iter().filter_map(source).collect();
            products.retain(|at| !merged.contains_key(at) && is_projection(graph, &uses, &nodes[*at]));
            // In cross-attention the queries have another input, so the last one sets the pattern.
            let Some(last) = products.last().map(|&at| &nodes[at]) else { continue };
            products.retain(|&at| {
                nodes[at].inputs[0] == last.inputs[0] && nodes[at].inputs.len() == last.inputs.len()
            });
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

/// Whether the node is a product with a matrix of weights and at most a bias, which nothing else uses.
fn is_projection(graph: &Graph, uses: &Uses, node: &Node) -> bool {
    let shape = |&value: &ValueId| graph.constant(value).filter(|_| uses.of(value) == 1).map(|it| it.shape());
    let plain = node.op::<MatMul>().is_some_and(|op| op.epilogue.activation.is_none());
    let Some(&[_, columns]) = shape(&node.inputs[1]) else { return false };
    plain && node.inputs[2..].iter().all(|bias| shape(bias) == Some(&[columns]))
}

/// One product for all `members`, and then a view for each.
fn widen(graph: &mut Graph, uses: &mut Uses, members: &[&Node]) -> Option<Vec<Node>> {
    let [first, _, ..] = *members else { return None };
    let constants =
        |input: usize| members.iter().filter_map(|it| graph.constant(it.inputs[input])).collect::<Vec<_>>();
    let sizes: Vec<_> = constants(1).iter().map(|weights| weights.shape()[1] as i64).collect();
    let joined =
        (1..first.inputs.len()).map(|input| concat(constants(input), -1).ok()).collect::<Option<Vec<_>>>()?;
    members.iter().flat_map(|member| &member.inputs[1..]).for_each(|&value| uses.release(graph, value));
    let output = graph.values.add(graph.type_of(first.outputs[0]));
    let mut product = Node { outputs: vec![output], ..first.clone() };
    product.inputs.splice(1.., joined.into_iter().map(|array| graph.values.add_constant(array)));
    let view = |(part, member): (usize, &&Node)| {
        let split =
            Split { axis: -1, parts: Parts::Sizes(nd4r_ops::Integers::Fixed(sizes[..].into())), part };
        Node { kind: Kind::Op(Arc::new(split)), inputs: vec![output], ..(*member).clone() }
    };
    Some([product].into_iter().chain(members.iter().enumerate().map(view)).collect())
}
