//! Removes the nodes, branch results, stacked outputs and constants that no output depends on.

use crate::{Graph, Kind, Node, ValueId};

pub(super) fn remove(graph: &mut Graph) {
    let mut live = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|port| live[port.value.0] = true);
    sweep(&mut graph.nodes, &mut live);
    for dead in (0..live.len()).filter(|&value| !live[value]) {
        graph.values.set_constant(ValueId(dead), None);
    }
}

fn sweep(nodes: &mut Vec<Node>, live: &mut [bool]) {
    nodes.reverse();
    nodes.retain_mut(|node| {
        if !node.outputs.iter().any(|output| live[output.0]) {
            return false;
        }
        drop_unused_results(node, live);
        node.own_uses().for_each(|value| live[value.0] = true);
        node.regions_mut().rev().for_each(|region| sweep(&mut region.nodes, live));
        true
    });
    nodes.reverse();
}

fn drop_unused_results(node: &mut Node, live: &[bool]) {
    for place in (0..node.outputs.len()).rev() {
        if live[node.outputs[place].0] {
            continue;
        }
        match &mut node.kind {
            Kind::If(branches) => branches.iter_mut().for_each(|branch| _ = branch.results.remove(place)),
            Kind::Loop(it) if place >= it.carried.len() => {
                it.body.results.remove(place);
                it.empty_rows.remove(place - it.carried.len());
            }
            _ => continue,
        }
        node.outputs.remove(place);
    }
}
