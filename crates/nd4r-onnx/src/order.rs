//! Puts a graph's nodes in an order in which each follows those that it reads from.

use std::collections::{HashMap, HashSet};

use nd4r_graph::{Result, topological_order};

use crate::{error::malformed, proto};

/// Keeps the file's order where that is already right. A cycle is an error.
pub(crate) fn sorted(graph: &proto::Graph) -> Result<Vec<&proto::Node>> {
    let mut producers = HashMap::new();
    for (number, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), number).is_some() {
                return Err(malformed!("two nodes define {name:?}"));
            }
        }
    }
    let sources = |number: usize| {
        reads(&graph.node[number]).iter().filter_map(|name| producers.get(name).copied()).collect()
    };
    match topological_order(graph.node.len(), sources) {
        Ok(order) => Ok(order.into_iter().map(|number| &graph.node[number]).collect()),
        Err(cycle) => {
            let names: Vec<_> =
                cycle.into_iter().take(8).map(|number| graph.node[number].name_or_output()).collect();
            Err(malformed!("the graph has a cycle, through the nodes {names:?}"))
        }
    }
}

/// The names that a node reads: its inputs, and what its graphs take from outside.
fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<_> = node.input.iter().map(String::as_str).collect();
    for graph in node.graphs() {
        let defined = graph
            .input
            .iter()
            .map(|input| &input.name)
            .chain(graph.node.iter().flat_map(|node| &node.output));
        let local: HashSet<_> = defined.map(String::as_str).chain(graph.initialised()).collect();
        let used =
            graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| output.name.as_str()));
        names.extend(used.filter(|name| !local.contains(name)));
    }
    names
}
