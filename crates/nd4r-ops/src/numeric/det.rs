//! Determinants, for builds without the `linalg` feature.

use nd4r_indexing::Shape;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Chunks, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
    elements_mut, invalid,
};

/// The determinant of each real matrix in the last two axes, by Gaussian elimination in double precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Det;

impl Op for Det {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x] = arity(inputs)?;
        if x.is_float() { Ok([x].into()) } else { Err(Error::unsupported_type("Det", x)) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        match inputs[0].shape() {
            [stack @ .., rows, columns] if rows == columns => Ok(Inferred::one(stack)),
            shape => Err(invalid!("a determinant needs square matrices, but found shape {shape:?}")),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, size) = (inputs[0], inputs[0].shape()[inputs[0].rank() - 1]);
        let work = Work::compute(x.layout.len().saturating_mul(size) / 8, 0);
        let cpu = context.cpu_for_work(&work).clone();
        let area = x.layout.len().min(size.saturating_mul(size));
        let scratch = cpu.scratch_for(area * size_of::<f64>());
        let batch = (4096 / area.max(1)).max(1);
        Staging::new(inputs, context).contiguous(0).cast(0, DType::F64).narrow(0, DType::F64, x.dtype).bind(
            |_| {
                let step = Step::new(shapes, move |call| {
                    let (matrices, results) =
                        (call.inputs[0].data::<f64>(), elements_mut::<f64>(call.outputs[0]));
                    let tasks = Chunks::new(results, batch);
                    cpu.for_each_with(tasks, &mut call.scratch[..scratch], |task, results, scratch| {
                        let copy = &mut elements_mut(scratch)[..area];
                        for (number, result) in (task * batch..).zip(results) {
                            copy.copy_from_slice(&matrices[number * area..][..area]);
                            *result = eliminate(copy, size);
                        }
                    });
                    Ok(())
                });
                Ok(step?.with_scratch(scratch).with_work(work))
            },
        )
    }
}

fn eliminate(mut rows: &mut [f64], size: usize) -> f64 {
    let mut product = 1.0;
    for column in 0..size {
        let magnitude = |row: &usize| rows[row * size + column].abs();
        let best = (0..size - column).rev().max_by(|a, b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(0);
        let (pivot, below) = rows.split_at_mut(size);
        if best > 0 {
            pivot.swap_with_slice(&mut below[(best - 1) * size..][..size]);
            product = -product;
        }
        product *= pivot[column];
        for row in below.chunks_exact_mut(size).filter(|_| pivot[column] != 0.0) {
            let factor = row[column] / pivot[column];
            row[column..].iter_mut().zip(&pivot[column..]).for_each(|(x, above)| *x -= factor * above);
        }
        rows = below;
    }
    product
}
