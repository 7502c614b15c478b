//! Rewrites that make a graph cheaper to run without changing its answers.
//!
//! None of them raises an error: a node that fails is left to fail if it ever runs.

mod activations;
mod attention;
mod bands;
mod chains;
mod cycles;
mod dead;
mod epilogue;
mod fold;
mod hoist;
mod layer_norm;
mod merge;
mod prepare;
mod projections;
mod quantized;
mod softmax;
mod views;

use crate::{Graph, Kind, Node, ValueId};
use nd4r_ops::Context;

impl Graph {
    /// Applies every rewrite.
    pub fn optimize(&mut self, context: &Context) {
        dead::remove(self);
        fold::constants(self, context);
        dead::remove(self);
        if self.has_loops() {
            cycles::steady(self);
            hoist::invariants(self);
            hoist::scanned_products(self);
        }
        layer_norm::recognise(self);
        activations::recognise(self);
        softmax::recognise(self);
        attention::recognise(self);
        epilogue::fold_scales(self);
        dead::remove(self);
        epilogue::fuse_addends(self);
        chains::fuse(self);
        epilogue::fuse_activations(self);
        projections::merge(self);
        chains::fuse_reductions(self);
        views::replace_gathers(self);
        dead::remove(self);
    }

    fn has_loops(&self) -> bool {
        let mut found = false;
        self.for_each_node(|node| found |= matches!(node.kind, Kind::Loop(_)));
        found
    }

    /// How often each value is used, as an output of the graph too.
    fn use_counts(&self) -> Uses {
        let mut uses = Uses(vec![0; self.values.len()]);
        self.nodes.iter().for_each(|node| node.for_each_use(&mut |value| uses.0[value.0] += 1));
        self.outputs.iter().for_each(|port| uses.0[port.value.0] += 1);
        uses
    }

    /// Calls `rewrite` on the nodes of each region, innermost first. They are out of the graph meanwhile.
    fn for_each_region(&mut self, mut rewrite: impl FnMut(&mut Self, &mut Vec<Node>)) {
        fn descend(
            graph: &mut Graph,
            nodes: &mut Vec<Node>,
            rewrite: &mut dyn FnMut(&mut Graph, &mut Vec<Node>),
        ) {
            for region in nodes.iter_mut().flat_map(Node::regions_mut) {
                descend(graph, &mut region.nodes, rewrite);
            }
            rewrite(graph, nodes);
        }
        let mut nodes = std::mem::take(&mut self.nodes);
        descend(self, &mut nodes, &mut rewrite);
        self.nodes = nodes;
    }
}

/// The number of uses of each value.
struct Uses(Vec<usize>);

impl Uses {
    /// Values made since the count have no uses.
    fn of(&self, value: ValueId) -> usize {
        self.0.get(value.0).copied().unwrap_or(0)
    }

    /// Forgets one use, and frees the value's data if it is a constant and that was the last.
    fn release(&mut self, graph: &mut Graph, value: ValueId) {
        if let Some(count) = self.0.get_mut(value.0) {
            *count -= 1;
            if *count == 0 {
                graph.values.set_constant(value, None);
            }
        }
    }
}
