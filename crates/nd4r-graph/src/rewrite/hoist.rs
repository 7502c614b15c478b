//! Moves nodes that give the same result in every cycle into their loop's prologue.
//!
//! The prologue runs only if a cycle does, and nodes inside branches stay where they are, so nothing runs
//! that would not have.

use std::collections::HashSet;

use crate::{Graph, Kind, Loop};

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
        let mut varies = false;
        node.for_each_use(&mut |value| varies |= varying.contains(&value));
        if varies {
            varying.extend(&node.outputs);
        }
        !varies
    });
    it.prologue.nodes.extend(invariant);
}
