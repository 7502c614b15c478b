//! What the rewrites that merge a node with those before it have in common.

use std::collections::HashMap;

use nd4r_ops::elementwise::{Func, Map};

use super::Uses;
use crate::{Graph, Node, ValueId};

/// The nodes of a region so far.
pub(super) struct Earlier<'a> {
    nodes: Vec<Option<Node>>,
    positions: HashMap<ValueId, usize>,
    uses: &'a Uses,
}

impl Earlier<'_> {
    /// The node of this region that defines `value`.
    pub(super) fn producer(&self, value: ValueId) -> Option<&Node> {
        self.nodes[*self.positions.get(&value)?].as_ref()
    }

    /// That node, if `value` is its only output and has one use.
    pub(super) fn private(&self, value: ValueId) -> Option<&Node> {
        self.producer(value).filter(|node| node.outputs.len() == 1 && self.uses.of(value) == 1)
    }

    /// How often `value` is used.
    pub(super) fn uses(&self, value: ValueId) -> usize {
        self.uses.of(value)
    }

    /// Removes a [private](Self::private) node, so that it can be merged into its user.
    pub(super) fn take(&mut self, value: ValueId) -> Node {
        self.nodes[self.positions[&value]].take().expect("it was found before")
    }

    /// Values that are defined later come later, and those from outside the region first.
    pub(super) fn position(&self, value: ValueId) -> Option<usize> {
        self.positions.get(&value).copied()
    }
}

impl Graph {
    /// The value of a constant of rank 0.
    pub(super) fn number(&self, value: ValueId) -> Option<f64> {
        self.constant(value).filter(|it| it.rank() == 0)?.item().ok()
    }

    /// Offers `merge` each node in turn, with those before it. What it returns takes the node's place.
    pub(super) fn merge_nodes(
        &mut self,
        mut merge: impl FnMut(&mut Self, &mut Earlier<'_>, &Node) -> Option<Node>,
    ) {
        let uses = self.use_counts();
        self.for_each_region(|graph, nodes| {
            let mut earlier =
                Earlier { nodes: Vec::with_capacity(nodes.len()), positions: HashMap::new(), uses: &uses };
            for node in nodes.drain(..) {
                let node = merge(graph, &mut earlier, &node).unwrap_or(node);
                earlier.positions.extend(node.outputs.iter().map(|&output| (output, earlier.nodes.len())));
                earlier.nodes.push(Some(node));
            }
            nodes.extend(earlier.nodes.into_iter().flatten());
        });
    }
}

impl Node {
    /// The operands, if the node applies just this function.
    pub(super) fn operands<const N: usize>(&self, func: Func) -> Option<[ValueId; N]> {
        (self.op::<Map>()?.expr.as_func()? == func).then(|| self.inputs[..].try_into().ok())?
    }

    /// The operands of a commutative function, in both orders.
    pub(super) fn operand_pairs(&self, func: Func) -> impl Iterator<Item = (ValueId, ValueId)> + use<> {
        self.operands(func).into_iter().flat_map(|[a, b]| [(a, b), (b, a)])
    }
}
