//! Sparse recovery by iterative soft thresholding, with the threshold as an op of our own inside a compiled loop.

use nd4r::{
    Builder, Program, RunOptions,
    array::{Philox, Shape},
    exec::FrameState,
    ops::{self, Binding, Context, Fact, Inferred, Op, PerOutput, Staging, Step},
    prelude::*,
};

/// Moves each number toward zero, and stops there.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Shrink {
    by: f32,
}

impl Op for Shrink {
    fn types(&self, inputs: &[DType]) -> ops::Result<PerOutput<DType>> {
        let [x] = ops::arity(inputs)?;
        ops::ensure!(x == DType::F32 && self.by >= 0.0, "cannot shrink {x} by {}", self.by);
        Ok([x].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> ops::Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    /// This is called once, and the step that it returns in every cycle.
    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> ops::Result<Binding> {
        let by = self.by;
        Staging::new(inputs, context).contiguous(0).bind(|_| {
            Step::new(shapes, move |mut call| {
                let input = call.inputs[0].data::<f32>();
                for (y, x) in call.output::<f32>(0).iter_mut().zip(input) {
                    *y = x - x.clamp(-by, by);
                }
                Ok(())
            })
        })
    }
}

fn main() -> nd4r::Result<()> {
    const UNKNOWNS: usize = 100;
    const READINGS: usize = 40;
    let sensors = Philox::new(1).normal(0.0, 0.05, &[READINGS, UNKNOWNS], DType::F32)?;
    let mut truth = Array::zeros(&[UNKNOWNS], DType::F32)?;
    for position in [7, 42, 90] {
        truth.as_slice_mut::<f32>()?[position] = 1.0;
    }

    let builder = Builder::new();
    let readings = builder.input("readings", DType::F32, [READINGS])?;
    let (a, start) = (builder.constant(sensors.clone()), builder.constant(truth.zeros_like()?));
    let [estimate] = builder.repeat("threshold", 2000, [start], |_, [x]| {
        let improved = (&readings - a.matmul(&x)?).matmul(&a)? + x;
        Ok([builder.apply(Shrink { by: 1e-3 }, &[&improved])?])
    })?;
    let program = Program::compile(builder.finish([("estimate", estimate)])?)?;
    println!("{}", program.graph());

    let mut report = |frame: &FrameState| {
        if !frame.is_rewind_planned() {
            println!("loop {:?} ran {} cycles", frame.name(), frame.cycles());
        }
    };
    let options = RunOptions { on_cycle: Some(&mut report), ..RunOptions::default() };
    let outputs = program.runner().run_with([("readings", &sensors.matmul(&truth)?)], options)?;
    let found = outputs["estimate"].greater(0.5)?.flatnonzero()?;
    println!("the signal lies at {found}");
    assert_eq!(found, truth.flatnonzero()?);
    Ok(())
}
