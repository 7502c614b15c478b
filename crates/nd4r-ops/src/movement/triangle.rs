//! Matrices that are zero on one side of a diagonal, or on both.

use nd4r_indexing::{Layout, Shape, copy::Plan, element_count};
use nd4r_kernels::copy;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Chunks, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Step, arity, cost::Work,
    ensure, invalid,
};

/// Keeps a triangle of each matrix in the last two axes, and zeroes the rest: NumPy's `triu` and `tril`, and
/// ONNX's `Trilu`. A vector stands for the square matrix with it in every row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Triangle {
    /// Whether to keep what lies on and above the diagonal, and not what lies on and below it.
    pub upper: bool,
    /// How far the diagonal lies above the main one.
    pub offset: Integers,
}

impl Op for Triangle {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.offset)], 1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let offset = self.offset.get(inputs, "the offset")?;
        ensure!(offset.len() == 1, "the offset must be one integer, found {offset:?}");
        match *inputs[0].shape() {
            [] => Err(invalid!("a tensor of rank 0 has no triangle")),
            [len] => square(len),
            ref shape => Ok(Inferred::one(shape)),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (shape, size, upper) = (&shapes[0], inputs[0].dtype.size(), self.upper);
        let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let first_cut = self.offset.get(inputs, "the offset")?[0].saturating_add((!upper).into());
        let keep = Plan::packing(size, &inputs[0].layout.broadcast_to(shape)?);
        let work = Work::of_plan(&keep);
        let cpu = context.cpu_for_work(&work).clone();
        let rows_per_task = (16usize << 10).div_ceil(columns.max(1));
        let step = Step::new(shapes, move |call| {
            if call.overwriter_of(0).is_none() {
                copy::run(&cpu, &keep, call.inputs[0].bytes, call.outputs[0]);
            }
            cpu.for_each(Chunks::new(call.outputs[0], rows_per_task * columns * size), |task, target| {
                let numbers = (task * rows_per_task % rows..rows).chain((0..rows).cycle());
                for (row, number) in target.chunks_exact_mut(columns * size).zip(numbers) {
                    let cut = first_cut.saturating_add(number as i64).clamp(0, columns as i64) as usize;
                    let (below, above) = row.split_at_mut(cut * size);
                    (if upper { below } else { above }).fill(0);
                }
            });
            Ok(())
        });
        Ok(step?.with_work(work).may_overwrite(0, 0).into())
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.offset)], input)
    }
}

/// NumPy's `diag`: the square matrix with a vector on a diagonal, or a view of a matrix's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diag {
    /// How far the diagonal lies above the main one.
    pub offset: i64,
}

impl Op for Diag {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Ok(arity::<1>(inputs)?.into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        match *inputs[0].shape() {
            [len] => square(len.saturating_add(self.offset.unsigned_abs().try_into().unwrap_or(usize::MAX))),
            [_, _] => Ok(Inferred::one(inputs[0].layout.clone().diagonal(0, 1, self.offset)?.shape())),
            ref shape => Err(invalid!("diag takes a vector or a matrix, found shape {shape:?}")),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let Fact { layout, dtype, .. } = inputs[0];
        if layout.rank() == 2 {
            return Ok(Binding::View(layout.clone().diagonal(0, 1, self.offset)?));
        }
        let output = Layout::contiguous(&shapes[0])?;
        let cpu = context.cpu_for_bytes(output.len() * dtype.size()).clone();
        let plan = Plan::new(dtype.size(), layout, &output.diagonal(0, 1, self.offset)?);
        let step = Step::new(shapes, move |call| {
            cpu.for_each(Chunks::new(call.outputs[0], 64 << 10), |_, bytes| bytes.fill(0));
            plan.run(call.inputs[0].bytes, call.outputs[0]);
            Ok(())
        });
        step.map(Binding::Step)
    }
}

fn square(side: usize) -> Result<Inferred> {
    element_count(&[side; 2])?;
    Ok(Inferred::one(&[side; 2]))
}
