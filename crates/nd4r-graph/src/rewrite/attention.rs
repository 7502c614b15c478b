//! Recognises attention in the product, scale, mask, softmax and product that exporters write.

use std::sync::Arc;

use nd4r_array::DType;
use nd4r_ops::{
    contraction::{Attention, Blank, MatMul},
    elementwise::Func,
    reduction::Softmax,
};

use super::merge::Earlier;
use crate::{Facts, Graph, Kind, Node, ValueId};

/// The nodes that this makes needless are left for dead-code removal.
pub(super) fn recognise(graph: &mut Graph) {
    let facts = Facts::of(graph);
    graph.merge_nodes(|graph, earlier, node| Search { graph, facts: &facts, earlier }.attention(node));
}

struct Search<'a> {
    graph: &'a Graph,
    facts: &'a Facts,
    earlier: &'a Earlier<'a>,
}

impl Search<'_> {
    fn attention(&self, node: &Node) -> Option<Node> {
        let [weights, values] = product(node)?;
        let (softmax, blank) = self.softmax(weights)?;
        let (&Softmax { axis, log: false }, scores) = (softmax.op()?, softmax.inputs[0]) else { return None };
        let is_last =
            axis == -1 || self.facts.rank(self.graph, scores).is_some_and(|rank| axis == rank as isize - 1);
        let unbiased =
            self.earlier.private(scores)?.operand_pairs(Func::Add).map(|(scores, bias)| (scores, Some(bias)));
        let ([queries, keys], scale, bias) =
            unbiased.chain([(scores, None)]).find_map(|(scores, bias)| {
                let (scores, scale) = self.unscaled(scores);
                Some((product(self.earlier.private(scores)?)?, scale, bias))
            })?;
        let [(queries, of_queries), (keys, of_keys)] = [queries, keys].map(|value| self.unscaled(value));
        let scale = (scale * of_queries * of_keys) as f32;
        let matrices =
            [queries, keys, values].iter().all(|&value| self.facts.rank(self.graph, value) >= Some(2));
        // Constants are better packed once, as any other weights.
        let computed = [keys, values].iter().all(|&value| self.graph.constant(value).is_none());
        let op = Attention { scale: Some(scale), bias: bias.is_some(), blank, ..Attention::default() };
        (is_last
            && matrices
            && computed
            && scale.is_normal()
            // A scale this small is there to keep the product finite, and must come before it.
            && (of_queries * of_keys).abs() > 1e-6
            && self.graph.type_of(values).dtype == DType::F32)
            .then(|| Node {
                kind: Kind::Op(Arc::new(op)),
                inputs: [queries, keys, values].into_iter().chain(bias).collect(),
                ..node.clone()
            })
    }

    /// The node that makes the weights, unless it only replaces the NaNs of another by zeros.
    fn softmax(&self, weights: ValueId) -> Option<(&Node, Blank)> {
        let node = self.earlier.private(weights)?;
        let Some([is_nan, zero, weights]) = node.operands(Func::Select) else {
            return Some((node, Blank::None));
        };
        let cleans = self.earlier.private(is_nan)?.operands(Func::IsNan) == Some([weights])
            && self.number(zero) == Some(0.0)
            && self.earlier.uses(weights) == 2;
        cleans.then_some((self.earlier.producer(weights)?, Blank::Undefined))
    }

    /// A value before it was multiplied or divided by a number, and the factor.
    fn unscaled(&self, value: ValueId) -> (ValueId, f64) {
        let scaled = self.earlier.private(value).and_then(|node| {
            let quotient =
                node.operands(Func::Div).and_then(|[x, divisor]| Some((x, self.number(divisor)?.recip())));
            quotient.or_else(|| {
                node.operand_pairs(Func::Mul).find_map(|(x, factor)| Some((x, self.number(factor)?)))
            })
        });
        scaled.unwrap_or((value, 1.0))
    }

    fn number(&self, value: ValueId) -> Option<f64> {
        self.graph.constant(value).filter(|array| array.rank() <= 1 && array.len() == 1)?.item().ok()
    }
}

fn product(node: &Node) -> Option<[ValueId; 2]> {
    (node.op() == Some(&MatMul::default())).then(|| node.inputs[..].try_into().ok())?
}
