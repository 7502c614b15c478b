//! Recognises GELU and SiLU in the products and sums that exporters write, however those are grouped.

use std::{
    f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI},
    sync::Arc,
};

use nd4r_array::DType;
use nd4r_ops::elementwise::{Func, Map};

use super::merge::Earlier;
use crate::{Graph, Kind, Node, ValueId};

/// The nodes that this makes needless are left for dead-code removal.
pub(super) fn recognise(graph: &mut Graph) {
    graph.merge_nodes(|graph, earlier, node| {
        let (func, x) = Search { graph, earlier }.activation(node)?;
        Some(Node { kind: Kind::Op(Arc::new(Map::func(func))), inputs: vec![x], ..node.clone() })
    });
}

struct Search<'a> {
    graph: &'a Graph,
    earlier: &'a Earlier<'a>,
}

/// A number times some values.
#[derive(Debug)]
struct Product(f64, Vec<ValueId>);

impl Product {
    /// Exporters round their constants to `float32`.
    fn is(&self, number: f64, values: &[ValueId]) -> bool {
        (self.0 / number - 1.0).abs() < 2e-7 && self.1 == values
    }
}

impl Search<'_> {
    /// No activation nests its products deeper.
    const DEPTH: usize = 3;

    fn activation(&self, node: &Node) -> Option<(Func, ValueId)> {
        let product = self
            .expand(node, Self::DEPTH)
            .filter(|_| self.graph.type_of(node.outputs[0]).dtype == DType::F32)?;
        let [a, b] = product.1[..] else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
            let (func, number) = self.gate(x, self.earlier.private(gate)?)?;
            product.is(number, &[a, b]).then_some((func, x))
        })
    }

    /// The activation that `x` times this node is, when it is multiplied by the number too.
    fn gate(&self, x: ValueId, node: &Node) -> Option<(Func, f64)> {
        if node.operands(Func::Sigmoid) == Some([x]) {
            return Some((Func::Silu, 1.0));
        }
        let (curve, _) = node.operand_pairs(Func::Add).find(|&(_, one)| self.number(one) == Some(1.0))?;
        let curve = self.earlier.private(curve)?;
        let product = |value| self.product(value, Self::DEPTH);
        if let Some([scaled]) = curve.operands(Func::Erf) {
            return product(scaled).is(FRAC_1_SQRT_2, &[x]).then_some((Func::Gelu, 0.5));
        }
        let scaled = product(curve.operands::<1>(Func::Tanh)?[0]);
        let sum = *scaled.1.first()?;
        let (_, cube) = self.earlier.private(sum)?.operand_pairs(Func::Add).find(|pair| pair.0 == x)?;
        (scaled.is(FRAC_2_PI.sqrt(), &[sum]) && product(cube).is(0.044715, &[x; 3]))
            .then_some((Func::GeluTanh, 0.5))
    }

    fn product(&self, value: ValueId, depth: usize) -> Product {
        let expanded = self.earlier.private(value).and_then(|node| self.expand(node, depth.checked_sub(1)?));
        expanded.unwrap_or_else(|| {
            self.number(value).map_or(Product(1.0, vec![value]), |it| Product(it, Vec::new()))
        })
    }

    fn expand(&self, node: &Node, depth: usize) -> Option<Product> {
        if let Some(factors) = node.operands::<2>(Func::Mul) {
            let [a, b] = factors.map(|factor| self.product(factor, depth));
            return Some(Product(a.0 * b.0, [a.1, b.1].concat()));
        }
        if let Some([base, exponent]) = node.operands(Func::Pow) {
            return (self.number(exponent)? == 3.0).then(|| Product(1.0, vec![base; 3]));
        }
        let [dividend, divisor] = node.operands(Func::Div)?;
        let Product(number, values) = self.product(dividend, depth);
        Some(Product(number / self.number(divisor)?, values))
    }

    fn number(&self, value: ValueId) -> Option<f64> {
        self.graph.number(value)
    }
}
