//! Ensembles of decision trees.

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::forest::{self, Tally};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
    invalid,
};

/// About how long a row takes to get from a root to a leaf.
const WALK_NANOS: usize = 20;

/// Sends each row of features down every tree, and combines the votes of the leaves into `float64` scores.
///
/// The inputs are a matrix of `float32` or `float64` features, and then the roots, splits and votes that the
/// [kernel](forest::Forest) describes, as unsigned integers of the same size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forest {
    /// The number of scores for each row.
    pub targets: usize,
    /// How the votes for a target combine.
    pub tally: Tally,
}

impl Op for Forest {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, tables @ ..] = arity::<4>(inputs)?;
        ensure!(
            [(DType::F32, [DType::U32; 3]), (DType::F64, [DType::U64; 3])].contains(&(x, tables)),
            "expected float32 features and uint32 tables, or float64 and uint64, found {inputs:?}"
        );
        Ok([DType::F64].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let [x, roots, splits, votes] = [0, 1, 2, 3].map(|input| inputs[input].shape());
        ensure!(x.len() == 2, "the features must be a matrix, but have shape {x:?}");
        ensure!(
            matches!((roots, splits, votes), ([_], [_, 4], [_, 2])),
            "expected tables of shapes [_], [_, 4] and [_, 2], found {roots:?}, {splits:?} and {votes:?}"
        );
        element_count(&[x[0], self.targets])?;
        Ok(Inferred::one(&[x[0], self.targets]))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Self { targets, tally }, dtype) = (*self, inputs[0].dtype);
        let walks = inputs[0].shape()[0].saturating_mul(inputs[1].layout.len());
        let work = Work::compute(walks.saturating_mul(WALK_NANOS), inputs[0].layout.len() * dtype.size());
        let cpu = context.cpu_for_work(&work).clone();
        let step = Step::new(shapes, move |mut call| {
            let [x, roots, splits, votes] = [0, 1, 2, 3].map(|input| call.inputs[input].bytes);
            let forest = forest::Forest { dtype, roots, splits, votes, tally };
            forest.run(&cpu, x, call.output(0), targets).map_err(|fault| invalid!("{fault}"))
        });
        (0..4).fold(Staging::new(inputs, context), Staging::contiguous).bind(|_| Ok(step?.with_work(work)))
    }

    fn rank(&self, _: &[usize]) -> Option<usize> {
        Some(2)
    }
}
