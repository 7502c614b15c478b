//! Measures what a runner spends between kernels, on loops that do next to nothing.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::Builder;
use nd4r_ops::{
    Cpu,
    cost::{Costs, Kernel, TERMS},
};
use nd4r_perf::{CostFunction, Measure, Model, PerfTestDef, Point, Profile, Result, Sweep, Variable};

use super::{failed, stored};
use crate::{Options, Program, RunOptions};

pub(super) fn definition() -> PerfTestDef {
    let cycles = Variable::size("cycles", 1, 256, 3).logarithmic();
    let parts = [Variable::size("scalars", 0, 24, 3), Variable::size("steps", 0, 8, 3)];
    PerfTestDef::new("dispatch", Measure::Time, [&[cycles][..], &parts].concat())
}

/// A closure that runs the point's loop once.
pub(super) fn run(point: Point<'_>) -> crate::Result<impl FnMut() -> crate::Result<crate::Outputs> + use<>> {
    let (mut runner, cycles) = (program(point)?.runner(), cycles(point));
    Ok(move || runner.run_in_order(&[(&cycles).into()], RunOptions::default()))
}

/// Fits what is left of each time after the kernels that `profile` already knows.
pub(super) fn fit(sweep: &Sweep, profile: &Profile, costs: &Costs) -> Result<CostFunction> {
    let mut samples = Vec::new();
    for (point, nanos) in sweep.medians() {
        let estimate =
            program(point).and_then(|it| it.estimate([("cycles", &cycles(point))])).map_err(failed)?;
        let (mut chores, mut left) = ([0.0; TERMS.len()], nanos);
        for (work, times) in estimate.ledger.works() {
            let terms = costs.terms(work, false, 0.0).map(f64::from);
            match profile
                .get(&stored::name(work.kernel.name(), 1))
                .filter(|_| work.kernel != Kernel::Dispatch)
            {
                Some(kernel) => left -= times * kernel.eval(&terms),
                None => chores.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term),
            }
        }
        samples.push((chores, left.max(nanos / 10.0)));
    }
    Model::new(&TERMS, &TERMS)?.fit(samples)
}

fn cycles(point: Point<'_>) -> Array {
    Array::from(point.count("cycles") as i64)
}

/// Without rewrites, each operation on the vector stays a step of its own.
fn program(point: Point<'_>) -> crate::Result<Program> {
    let builder = Builder::new();
    let cycles = builder.input("cycles", DType::I64, [0usize; 0])?;
    let first = [Array::from(1i64), Array::from([1f32; 4])].map(|array| builder.constant(array));
    let steps = point.count("steps");
    let results = if steps == 0 {
        builder.repeat("loop", cycles, [first[0].clone()], |i, [sum]| Ok([add_up(point, sum, &i)?]))?.to_vec()
    } else {
        let body = |i, [sum, x]: [_; 2]| {
            Ok([add_up(point, sum, &i)?, (0..steps).try_fold(x, |x: nd4r_graph::Value, _| x.abs())?])
        };
        builder.repeat("loop", cycles, first, body)?.to_vec()
    };
    let graph = builder.finish(["sum", "x"].into_iter().zip(results))?;
    Program::compile_with(graph, Options { cpu: Cpu::serial(), rewrites: false, ..Options::default() })
}

fn add_up<T: Tensor>(point: Point<'_>, sum: T, counter: &T) -> nd4r_array::Result<T> {
    (0..point.count("scalars")).try_fold(sum, |sum, _| sum.try_add(counter))
}
