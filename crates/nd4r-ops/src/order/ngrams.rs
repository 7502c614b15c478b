//! Counts of known sequences of tokens.

use std::collections::HashMap;

use nd4r_indexing::{Shape, element_count};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, elements_mut,
    ensure,
};

/// How often each of some n-grams occurs along the last axis of a vector or matrix of integers, as `float32`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountNgrams {
    /// The tokens of each n-gram, and the column that counts it.
    pub grams: Vec<(Vec<i64>, usize)>,
    /// The number of columns.
    pub columns: usize,
    /// An n-gram also counts if its tokens lie evenly apart, with up to this many others between them.
    pub skips: usize,
}

impl Op for CountNgrams {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        for (tokens, column) in &self.grams {
            ensure!(!tokens.is_empty(), "an n-gram has no tokens");
            ensure!(*column < self.columns, "column {column} is not one of the {} columns", self.columns);
        }
        let [x] = arity(inputs)?;
        if x.is_integer() { Ok([DType::F32].into()) } else { Err(Error::unsupported_type(self.label(), x)) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let mut shape = Shape::from_slice(inputs[0].shape());
        ensure!(matches!(shape.len(), 1 | 2), "the tokens must be a vector or a matrix, found {shape:?}");
        shape[inputs[0].rank() - 1] = self.columns;
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (len, columns, skips) = (inputs[0].shape()[inputs[0].rank() - 1], self.columns, self.skips);
        let mut sizes: Vec<_> = self.grams.iter().map(|gram| gram.0.len()).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let scratch = sizes.last().map_or(0, |longest| longest * size_of::<i64>());
        let known: HashMap<Box<[i64]>, usize> =
            self.grams.iter().map(|(tokens, column)| (tokens[..].into(), *column)).collect();
        Staging::new(inputs, context).contiguous(0).cast(0, DType::I64).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let (counts, key) =
                    (elements_mut::<f32>(call.outputs[0]), elements_mut(&mut call.scratch[..scratch]));
                counts.fill(0.0);
                let rows = call.inputs[0].data::<i64>().chunks(len.max(1));
                for (row, counts) in rows.zip(counts.chunks_mut(columns)) {
                    for &size in &sizes {
                        let widest =
                            (len - 1).checked_div(size - 1).unwrap_or(1).min(skips.saturating_add(1));
                        for distance in 1..=widest {
                            for span in row.windows((size - 1) * distance + 1) {
                                key.iter_mut()
                                    .zip(span.iter().step_by(distance))
                                    .for_each(|(to, from)| *to = *from);
                                known.get(&key[..size]).into_iter().for_each(|&column| counts[column] += 1.0);
                            }
                        }
                    }
                }
                Ok(())
            });
            Ok(step?.with_scratch(scratch))
        })
    }
}
