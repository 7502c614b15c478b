//! Computes ahead of time what follows from constants and fixed shapes, and drops decided control flow.

use std::collections::HashMap;

use nd4r_array::Array;
use nd4r_ops::{Context, Op};

use super::{Uses, quantized};
use crate::{Facts, Graph, Kind, Loop, Node, ValueId};

/// A folded result may exceed its inputs by this many bytes. Larger ones are cheaper to compute than to keep.
const GROWTH_ALLOWED: usize = 1 << 20;

pub(super) fn constants(graph: &mut Graph, context: &Context) {
    // Quantised weights are expanded only after the products that can use them as they are have been found.
    if fold(graph, context, true) {
        quantized::recognise(graph);
        super::dead::remove(graph);
        fold(graph, context, false);
    }
}

/// Returns whether it has left out a node because it `keeps_codes`.
fn fold(graph: &mut Graph, context: &Context, keeps_codes: bool) -> bool {
    let (facts, uses, nodes) = (Facts::of(graph), graph.use_counts(), std::mem::take(&mut graph.nodes));
    let mut folder =
        Folder { graph, facts, uses, context, renamed: HashMap::new(), keeps_codes, kept_codes: false };
    let mut kept = Vec::new();
    folder.fold_into(nodes, &mut kept);
    for place in 0..folder.graph.outputs.len() {
        folder.graph.outputs[place].value = folder.current(folder.graph.outputs[place].value);
    }
    folder.graph.nodes = kept;
    folder.kept_codes
}

struct Folder<'a> {
    graph: &'a mut Graph,
    facts: Facts,
    uses: Uses,
    context: &'a Context,
    /// Values that turned out to be other values.
    renamed: HashMap<ValueId, ValueId>,
    keeps_codes: bool,
    kept_codes: bool,
}

impl Folder<'_> {
    fn fold_into(&mut self, nodes: Vec<Node>, kept: &mut Vec<Node>) {
        for mut node in nodes {
            node.rename_own_uses(|value| self.current(value));
            match &mut node.kind {
                Kind::Op(op) if self.keeps_codes && quantized::expands(&**op) => self.kept_codes = true,
                Kind::Op(op) => {
                    if let Some(arrays) = self.evaluate(&**op, &node.inputs, &node.outputs) {
                        for (&output, array) in node.outputs.iter().zip(arrays) {
                            self.graph.values.set_constant(output, Some(array));
                        }
                        node.inputs.iter().for_each(|&input| self.uses.release(self.graph, input));
                        continue;
                    }
                }
                Kind::If(branches) => {
                    if let Some(truth) = self.truth(node.inputs[0]) {
                        let taken = std::mem::take(&mut branches[usize::from(!truth)]);
                        self.fold_into(taken.nodes, kept);
                        node.outputs
                            .iter()
                            .zip(taken.results)
                            .for_each(|(&output, result)| self.rename(output, result));
                        continue;
                    }
                }
                Kind::Loop(it) => self.uncarry_invariants(it, &mut node.inputs, &mut node.outputs),
                Kind::List(_) => {}
            }
            for region in node.regions_mut() {
                self.fold_into(std::mem::take(&mut region.nodes), &mut region.nodes);
            }
            node.rename_own_uses(|value| self.current(value));
            if let Kind::Loop(it) = &mut node.kind {
                it.enter = it.enter.filter(|&enter| self.truth(enter) != Some(true));
                it.again = it.again.filter(|&again| self.truth(again) != Some(true));
            }
            kept.push(node);
        }
    }

    fn evaluate(&self, op: &dyn Op, inputs: &[ValueId], outputs: &[ValueId]) -> Option<Vec<Array>> {
        let graph = &*self.graph;
        let given = inputs.iter().filter_map(|&input| self.facts.value(graph, input));
        let allowed = given.fold(GROWTH_ALLOWED, |bytes, array| bytes.saturating_add(array.bytes().len()));
        for &output in outputs {
            let count = self.facts.shape(graph, output)?.iter().product::<usize>();
            if count.saturating_mul(graph.type_of(output).dtype.size()) > allowed && !quantized::expands(op) {
                return None;
            }
        }
        self.facts.evaluate(graph, op, inputs, self.context)
    }

    /// A carried value that the body hands on untouched is its first value throughout.
    fn uncarry_invariants(&mut self, it: &mut Loop, inputs: &mut Vec<ValueId>, outputs: &mut Vec<ValueId>) {
        for place in (0..it.carried.len()).rev() {
            if it.body.results[place] == it.carried[place] {
                let first = inputs.remove(place);
                it.body.results.remove(place);
                self.rename(it.carried.remove(place), first);
                self.rename(outputs.remove(place), first);
            }
        }
    }

    fn truth(&self, value: ValueId) -> Option<bool> {
        self.graph.constant(value)?.item().ok()
    }

    fn rename(&mut self, old: ValueId, new: ValueId) {
        let new = self.current(new);
        self.uses.0[new.0] += self.uses.of(old);
        self.renamed.insert(old, new);
    }

    fn current(&self, value: ValueId) -> ValueId {
        self.renamed.get(&value).copied().unwrap_or(value)
    }
}
