//! Distances between vectors.

use nd4r_indexing::{Layout, Shape, broadcast_shapes};
use nd4r_kernels::reduce::distances;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::Metric;
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
    invalid,
};

/// The distances between the vectors along the last axes of two inputs, whose other axes broadcast. So
/// `[m, 1, d]` and `[n, d]` give the distances between all pairs, with no array of their differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Distance {
    /// Which distance.
    pub metric: Metric,
}

impl Op for Distance {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [a, b] = arity(inputs)?;
        ensure!(a == b, "the vectors must have one type, found {a} and {b}");
        if a.is_float() { Ok([a].into()) } else { Err(Error::unsupported_type(self.label(), a)) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (a, b) = (inputs[0].shape(), inputs[1].shape());
        let refuse = |why: String| invalid!("cannot measure from {a:?} to {b:?}: {why}");
        match (a, b) {
            ([a @ .., m], [b @ .., n]) if m == n => Ok(Inferred::one(&broadcast_shapes(a, b)?)),
            ([.., m], [.., n]) => Err(refuse(format!("the last sizes {m} and {n} differ"))),
            _ => Err(refuse("both need an axis".into())),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (metric, given, len) = (self.metric, inputs[0].dtype, inputs[0].shape()[inputs[0].rank() - 1]);
        let dtype = given.computed_as();
        let stage = |staging, input: usize| match inputs[input].layout.strides() {
            [.., 1] if given == dtype => staging,
            _ => Staging::contiguous(staging, input).cast(input, dtype),
        };
        (0..2).fold(Staging::new(inputs, context).narrow(0, dtype, given), stage).bind(|inputs| {
            let starts = |Fact { layout, .. }: Fact<'_>| {
                let (shape, rank) = (layout.shape(), layout.rank() - 1);
                let rows = match layout.is_empty() {
                    true => Layout::scalar(),
                    false => Layout::new(&shape[..rank], &layout.strides()[..rank], layout.offset())?,
                };
                rows.broadcast_to(&shapes[0])
            };
            let (left, right) = (starts(inputs[0])?, starts(inputs[1])?);
            let bytes =
                (inputs[0].layout.len() + inputs[1].layout.len() + left.len()).saturating_mul(dtype.size());
            let work = Work::compute(left.len().saturating_mul(len / 4 + 4), bytes);
            let (cpu, flops) = (context.cpu_for_work(&work).clone(), left.len().saturating_mul(3 * len));
            let step = Step::new(shapes, move |call| {
                let sides = [(call.inputs[0].bytes, &left), (call.inputs[1].bytes, &right)];
                distances(&cpu, metric, dtype, len, sides, call.outputs[0]);
                Ok(())
            });
            Ok(step?.with_work(work.flops(flops)))
        })
    }

    fn label(&self) -> String {
        format!("{:?}Distance", self.metric)
    }
}
