//! Moves nodes that give the same result in every cycle into their loop's prologue.
//!
//! The prologue runs only if a cycle does, and nodes inside branches stay where they are, so nothing runs
//! that would not have.

use std::collections::{HashMap, HashSet};

use nd4r_ops::{contraction::MatMul, movement::CommonLength, select::Gather};

use crate::{Facts, Graph, Kind, Loop, Node};

/// A hoisted product exists whole, so it may be only this many times as large as the sequence.
const MOST_WIDENING: usize = 4;

pub(super) fn invariants(graph: &mut Graph) {
    graph.for_each_region(|_, nodes| {
        for node in nodes {
            if let Kind::Loop(it) = &mut node.kind {
                hoist(it);
            }
        }
    });
}

fn hoist(it: &mut Loop) {
    let mut varying: HashSet<_> = it.carried.iter().copied().chain([it.counter]).collect();
    let invariant = it.body.nodes.extract_if(.., |node| {
        let mut varies = !node.is_pure();
        node.for_each_use(&mut |value| varies |= varying.contains(&value));
        if varies {
            varying.extend(&node.outputs);
        }
        !varies
    });
    it.prologue.nodes.extend(invariant);
}

/// Turns `xs[counter] @ w` in a loop over all of `xs` into `(xs @ w)[counter]`: one large product, in the
/// prologue, in place of many small ones.
pub(super) fn scanned_products(graph: &mut Graph) {
    let (facts, mut lengths) = (Facts::of(graph), HashMap::new());
    graph.for_each_node(|node| {
        if node.op::<CommonLength>().is_some() {
            lengths.insert(node.outputs[0], node.inputs.clone());
        }
    });
    graph.for_each_region(|graph, nodes| {
        for node in nodes {
            let mut varying = HashSet::new();
            let Kind::Loop(it) = &mut node.kind else { continue };
            let (Some(count), None) = (it.count, it.again) else { continue };
            varying.extend(
                it.carried.iter().chain(it.body.nodes.iter().flat_map(|node| &node.outputs)).copied(),
            );
            let fixed_count = graph.constant(count).and_then(|count| count.item::<i64>().ok());
            let mut rows = HashMap::new();
            for node in &mut it.body.nodes {
                let &[left, right] = &node.inputs[..] else { continue };
                if node.op() == Some(&Gather { axis: 0 }) && right == it.counter && !varying.contains(&left) {
                    let whole = lengths.get(&count).is_some_and(|scanned| scanned.contains(&left))
                        || facts
                            .shape(graph, left)
                            .and_then(<[_]>::first)
                            .is_some_and(|&len| Some(len as i64) == fixed_count);
                    if whole && facts.rank(graph, left) >= Some(2) {
                        rows.insert(node.outputs[0], (left, node.kind.clone()));
                    }
                } else if let (Some((sequence, gather)), Some(_)) = (rows.get(&left), node.op::<MatMul>())
                    && !varying.contains(&right)
                    && matches!(facts.shape(graph, right), Some(&[depth, width]) if width <= MOST_WIDENING * depth)
                {
                    let products = graph.values.add(graph.type_of(node.outputs[0]));
                    it.prologue.nodes.push(Node {
                        inputs: vec![*sequence, right],
                        outputs: vec![products],
                        ..node.clone()
                    });
                    (node.kind, node.inputs) = (gather.clone(), vec![products, it.counter]);
                }
            }
        }
    });
}
