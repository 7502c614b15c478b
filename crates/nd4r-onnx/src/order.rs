//! Puts a graph's nodes in an order in which each follows those that it reads from.

use std::collections::{HashMap, HashSet};

use nd4r_graph::Result;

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
    let sources = |number: usize| -> Vec<usize> {
        reads(&graph.node[number]).iter().rev().filter_map(|name| producers.get(name).copied()).collect()
    };
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let (mut marks, mut order) = (vec![Mark::New; graph.node.len()], Vec::with_capacity(graph.node.len()));
    // The root of the search stands for the whole graph. A stack of our own serves chains of any length.
    let mut path = vec![(usize::MAX, (0..graph.node.len()).rev().collect::<Vec<_>>())];
    while let Some((number, pending)) = path.last_mut() {
        match pending.pop().map(|source| (source, marks[source])) {
            Some((_, Mark::Done)) => {}
            Some((source, Mark::New)) => {
                marks[source] = Mark::Open;
                path.push((source, sources(source)));
            }
            Some((source, Mark::Open)) => {
                let cycle = path.iter().map(|step| step.0).skip_while(|&number| number != source);
                let names: Vec<_> = cycle.take(8).map(|number| graph.node[number].name_or_output()).collect();
                return Err(malformed!("the graph has a cycle, through the nodes {names:?}"));
            }
            None => {
                if let Some(node) = graph.node.get(*number) {
                    marks[*number] = Mark::Done;
                    order.push(node);
                }
                path.pop();
            }
        }
    }
    Ok(order)
}

/// The names that a node reads: its inputs, and what its graphs take from outside.
fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names: Vec<_> = node.input.iter().map(String::as_str).collect();
    for graph in node.graphs() {
        let given =
            graph.input.iter().map(|input| &input.name).chain(graph.initializer.iter().map(|it| &it.name));
        let local: HashSet<_> =
            given.chain(graph.node.iter().flat_map(|node| &node.output)).map(String::as_str).collect();
        let used =
            graph.node.iter().flat_map(reads).chain(graph.output.iter().map(|output| output.name.as_str()));
        names.extend(used.filter(|name| !local.contains(name)));
    }
    names
}
