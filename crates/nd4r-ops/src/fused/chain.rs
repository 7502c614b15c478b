//! An element-wise expression whose parts may have different shapes.

use std::collections::HashMap;

use nd4r_indexing::{Shape, broadcast_shapes, element_count};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result,
    elementwise::{Expr, Id, Map, Node},
    pipeline::Pipeline,
};

/// Like [`Map`], but each value has the shape that its own operands broadcast to, and is computed once for
/// each element of that. There is one pass for each shape.
///
/// Rewrites can therefore fuse nodes without knowing their shapes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    /// What is computed.
    pub expr: Expr,
}

impl Op for Chain {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let types = self.expr.node_types(inputs)?;
        Ok(self.expr.outputs().iter().map(|output| types[output.index()]).collect())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let shapes = self.node_shapes(inputs)?;
        Ok(Inferred::Shapes(
            self.expr.outputs().iter().map(|output| shapes[output.index()].clone()).collect(),
        ))
    }

    fn bind(&self, inputs: &[Fact<'_>], outputs: &[Shape], context: &Context) -> Result<Binding> {
        let shapes = self.node_shapes(inputs)?;
        let passes = self.passes(&shapes);
        if passes.len() == 1 {
            return Map { expr: self.expr.clone() }.bind(inputs, outputs, context);
        }
        let (mut pipeline, mut made) = (Pipeline::new(inputs), HashMap::new());
        let mut results = vec![0; outputs.len()];
        for shape in passes {
            let (expr, reads, keeps) = self.pass(shape, &shapes, &made);
            let values = pipeline.add(&Map { expr }, &reads, context)?;
            for ((id, output), value) in keeps.into_iter().zip(values) {
                made.insert(id, value);
                output.into_iter().for_each(|output| results[output] = value);
            }
        }
        Ok(pipeline.finish(&results).into())
    }

    fn label(&self) -> String {
        self.expr.to_string()
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// A node that a pass writes, and the output of the chain that this is.
type Kept = (Id, Option<usize>);

impl Chain {
    fn node_shapes(&self, inputs: &[Fact<'_>]) -> Result<Vec<Shape>> {
        let mut shapes = Vec::<Shape>::with_capacity(self.expr.nodes().len());
        for node in self.expr.nodes() {
            let own = if let Node::Input(input) = *node {
                Shape::from_slice(inputs[input].shape())
            } else {
                Shape::new()
            };
            let shape = node
                .operands()
                .iter()
                .try_fold(own, |shape, it| broadcast_shapes(&shape, &shapes[it.index()]))?;
            element_count(&shape)?;
            shapes.push(shape);
        }
        Ok(shapes)
    }

    /// The shapes of the computed values. A shape comes before all that it broadcasts to.
    fn passes<'a>(&self, shapes: &'a [Shape]) -> Vec<&'a Shape> {
        let operands = self.expr.nodes().iter().flat_map(Node::operands).filter(|&&id| self.is_computed(id));
        let mut passes: Vec<_> = operands.chain(self.expr.outputs()).map(|id| &shapes[id.index()]).collect();
        passes.sort_by_key(|&shape| (shape.len(), shape.iter().filter(|&&size| size != 1).count(), shape));
        passes.dedup();
        passes
    }

    /// The expression of one pass, the pipeline's values that it reads, and what it writes.
    fn pass(
        &self,
        shape: &Shape,
        shapes: &[Shape],
        made: &HashMap<Id, usize>,
    ) -> (Expr, Vec<usize>, Vec<Kept>) {
        let is_here = |id: &Id| shapes[id.index()] == *shape;
        let outputs = self.expr.outputs().iter().enumerate().filter(|output| is_here(output.1));
        let mut keeps: Vec<Kept> = outputs.map(|(output, &id)| (id, Some(output))).collect();
        let later = self
            .expr
            .nodes()
            .iter()
            .zip(shapes)
            .filter(|node| node.1 != shape)
            .flat_map(|node| node.0.operands());
        for &id in later.filter(|&id| is_here(id) && self.is_computed(*id)) {
            if keeps.iter().all(|kept| kept.0 != id) {
                keeps.push((id, None));
            }
        }
        let mut pass =
            Pass { chain: self, made, expr: Expr::default(), reads: Vec::new(), ids: HashMap::new() };
        let ids: Vec<_> = keeps.iter().map(|kept| pass.copy(kept.0)).collect();
        (pass.expr.returning(&ids), pass.reads, keeps)
    }

    fn is_computed(&self, id: Id) -> bool {
        !self.expr.nodes()[id.index()].operands().is_empty()
    }
}

/// Copies nodes into the expression of one pass.
struct Pass<'a> {
    chain: &'a Chain,
    made: &'a HashMap<Id, usize>,
    expr: Expr,
    reads: Vec<usize>,
    ids: HashMap<Id, Id>,
}

impl Pass<'_> {
    fn copy(&mut self, id: Id) -> Id {
        if let Some(&copied) = self.ids.get(&id) {
            return copied;
        }
        let copied = match (self.made.get(&id), self.chain.expr.nodes()[id.index()]) {
            (Some(&value), _) | (None, Node::Input(value)) => {
                self.reads.push(value);
                self.expr.input(self.reads.len() - 1)
            }
            (None, Node::Constant(constant)) => self.expr.constant(constant.value(), constant.dtype()),
            (None, Node::Cast(operand, dtype)) => {
                let operand = self.copy(operand);
                self.expr.cast(operand, dtype)
            }
            (None, node @ Node::Apply(func, _)) => {
                let operands: Vec<_> = node.operands().iter().map(|&operand| self.copy(operand)).collect();
                self.expr.apply(func, &operands)
            }
        };
        self.ids.insert(id, copied);
        copied
    }
}
