//! The correlation of two sequences, which NumPy's `convolve` and `correlate` come down to.

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::{gemm::work_nanos, window::Correlation};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
    invalid,
};

/// Slides the second input, the taps, along the first and sums the products at each place. Both are vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correlate {
    /// How many taps lie beyond the ends at the first place and at the last. Such taps are left out of a sum.
    pub overhang: [usize; 2],
}

impl Op for Correlate {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, taps] = arity(inputs)?;
        ensure!(x == taps, "cannot correlate {x} with {taps}: the types differ");
        Ok([x].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (shapes, [before, after]) = ([inputs[0].shape(), inputs[1].shape()], self.overhang);
        let [&[len], &[taps]] = shapes else {
            return Err(invalid!("only vectors can be correlated, found shapes {shapes:?}"));
        };
        ensure!(
            taps <= len && before.max(after) < taps,
            "cannot slide {taps} taps along {len} elements with overhangs of {before} and {after}"
        );
        let shape = [(len - taps + 1 + before).saturating_add(after)];
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (dtype, wide) = (inputs[0].dtype, inputs[0].dtype.computed_as());
        let (len, taps, places) = (inputs[0].layout.len(), inputs[1].layout.len(), shapes[0][0]);
        let products = places.saturating_mul(taps).saturating_mul(4);
        let elements = len.saturating_add(places);
        let work = Work::compute(work_nanos(wide, products, elements), elements.saturating_mul(wide.size()));
        let cpu = context.cpu_for_work(&work);
        let staging = Staging::new(inputs, context).contiguous(0).contiguous(1);
        staging.cast(0, wide).cast(1, wide).narrow(0, wide, dtype).bind(|_| {
            let plan = Correlation::new(cpu, wide, [len, taps], self.overhang);
            let scratch = plan.scratch();
            let step = Step::new(shapes, move |call| {
                let [x, taps] =
                    [(0, len), (1, taps)].map(|(input, len)| &call.inputs[input].bytes[..len * wide.size()]);
                plan.run(x, taps, call.outputs[0], call.scratch);
                Ok(())
            });
            Ok(step?.with_scratch(scratch).with_work(work.flops(products.saturating_mul(2))))
        })
    }
}
