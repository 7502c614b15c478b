//! The two forms of a sequence in attention: `[batch, length, heads * width]` and `[batch, heads, length, width]`.
//!
//! Attention operators take either, and a graph with computed shapes cannot tell which before it runs.

use nd4r_indexing::{Layout, Shape};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::reshape::view_or_copy;
use crate::{
    Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, arity, ensure, invalid,
};

const SWAP: [usize; 4] = [0, 2, 1, 3];

/// Gives the heads an axis of their own, unless they have one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitHeads {
    /// How many heads an input of rank 3 has.
    pub count: Integers,
}

impl SplitHeads {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let (layout, shape) = (inputs[0].layout, inputs[0].shape());
        let &[batch, length, all] = shape else {
            ensure!(shape.len() == 4, "a sequence with heads must have 3 or 4 axes, but has shape {shape:?}");
            return Ok(layout.clone());
        };
        let count = self.count.sizes(inputs, "the number of heads")?.first().copied().unwrap_or(0);
        let split = (count > 0 && all.is_multiple_of(count))
            .then(|| layout.reshape(&[batch, length, count, all / count]));
        let split = split.transpose()?.flatten();
        Ok(split
            .ok_or_else(|| invalid!("cannot split the last axis of {shape:?} into {count} heads"))?
            .permute(&SWAP)?)
    }
}

view_op!(SplitHeads, |op| [Some(&op.count)], rank 4);

/// Gives input 0, whose heads have their own axis, the form of input 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeHeads;

impl Op for MergeHeads {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Ok([arity::<2>(inputs)?[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        match (inputs[0].shape(), inputs[1].rank()) {
            (&[batch, heads, length, width], 3) => Ok(Inferred::one(&[batch, length, heads * width])),
            (shape @ [_, _, _, _], 4) => Ok(Inferred::one(shape)),
            (shape, rank) => Err(invalid!("cannot merge the heads of {shape:?} into {rank} axes")),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        if inputs[1].rank() == 4 {
            return Ok(Binding::View(inputs[0].layout.clone()));
        }
        view_or_copy(&Fact { layout: &inputs[0].layout.permute(&SWAP)?, ..inputs[0] }, shapes, context)
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Shape }
    }
}
