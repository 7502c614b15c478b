//! Predicted times and choices of threads, under rates that the tests lay down, and the making of a profile.

use std::time::Duration;

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{
    Estimate, Given, Options, Program,
    calibrate::{Calibration, calibrate, costs_of},
};
use nd4r_graph::{Builder, Graph};
use nd4r_ops::{
    Context, Cpu, Step,
    cost::{Costs, Kernel, KernelCosts, TERMS, Work},
    window::Window,
};
use nd4r_perf::{Model, Profile, Sampler};

use crate::support::{SCALAR, Test, int};

fn term(name: &str) -> usize {
    TERMS.iter().position(|term| *term == name).unwrap()
}

/// Only layers take time: 1 ns for a multiply-add, or on 4 threads 3 µs and a quarter of that.
fn layers_only() -> Costs {
    let mut costs = Costs { threads: 4, calibrated: true, cache_bytes: [1e6; 2], ..Costs::default() };
    costs.kernels.fill(KernelCosts::default());
    let layer = &mut costs[Kernel::Layer];
    (layer.serial[term("operations")], layer.threaded[term("operations")]) = (1.0, 0.25);
    (layer.threaded[term("calls")], layer.sampled[term("operations")]) = (3000.0, 1e6);
    costs
}

fn compile(graph: &Graph, costs: Costs, threads: usize) -> Program {
    let options = Options { cpu: Cpu::new(threads).unwrap(), costs: costs.into(), ..Options::default() };
    Program::compile_with(graph.clone(), options).unwrap()
}

fn ones(shape: &[usize]) -> Array {
    Array::from_fn(shape, |_| 1f32).unwrap()
}

#[test]
fn threads_are_taken_where_the_rates_say_that_they_pay() -> Test {
    let threads = |costs: Costs, rows| {
        let work = Work::product(DType::F32, [1, rows, 16, 16], true);
        let context = Context::with_costs(Cpu::new(4).unwrap(), costs.into());
        [work, work.serial()].map(|work| context.cpu_for_work(&work).threads())
    };
    // The two lines cross at 4,000 multiply-adds, or 16 rows, and a near tie goes to the threads.
    assert_eq!([threads(layers_only(), 13), threads(layers_only(), 15)], [[1, 1], [4, 1]]);

    let mut slow_threads = layers_only();
    slow_threads[Kernel::Layer].threaded[term("calls")] = 1e9;
    assert_eq!(threads(slow_threads.clone(), 700), [1, 1]);
    assert_eq!(threads(slow_threads, 7000), [4, 1], "a bad profile must not keep long work on one thread");
    Ok(())
}

#[test]
fn an_estimate_prices_each_step_for_any_number_of_threads() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [nd4r_graph::Dim::named("rows"), 32.into()])?;
    let graph = builder.finish([("y", x.matmul(&ones(&[32, 64]))?.matmul(&ones(&[64, 16]))?)])?;
    let program = compile(&graph, layers_only(), 1);

    let estimate = program.estimate([("x", [100, 32])])?;
    let steps: Vec<_> =
        estimate.steps.iter().map(|it| [it.cost.nanos, it.cost.flops, it.cost.bytes]).collect();
    let expected = |k: f64, n: f64| [100.0 * k * n, 200.0 * k * n, 4.0 * (100.0 * (k + n) + k * n)];
    assert_eq!(steps, [expected(32.0, 64.0), expected(64.0, 16.0)]);
    assert_eq!((estimate.cost.nanos, estimate.cost.flops), (307_200.0, 614_400.0));
    assert!(estimate.is_calibrated && !estimate.cost.is_extrapolated);

    // Two threads save two thirds of what four do, and the machine has no more than four.
    assert_eq!(
        [1, 2, 4, 64].map(|threads| estimate.nanos_on(threads)),
        [307_200.0, 157_600.0, 82_800.0, 82_800.0]
    );
    assert_eq!(compile(&graph, layers_only(), 4).estimate([("x", [100, 32])])?.cost.nanos, 82_800.0);

    let large = program.estimate([("x", [5000, 32])])?;
    assert_eq!(large.steps.iter().map(|it| it.cost.is_extrapolated).collect::<Vec<_>>(), [true, false]);
    assert!(large.to_string().contains("far outside the sampled range"));
    Ok(())
}

#[test]
fn weights_stream_once_the_whole_run_outgrows_the_cache() -> Test {
    let mut costs = layers_only();
    costs[Kernel::Layer].serial = Default::default();
    costs[Kernel::Layer].serial[term("streamed_weights")] = 1.0;
    let nanos = |layers: usize| -> Result<f64, Box<dyn std::error::Error>> {
        let builder = Builder::new();
        let mut x = builder.input("x", DType::F32, [8, 256])?;
        for layer in 1..=layers {
            x = x.matmul(&ones(&[256, 256]).try_mul(layer as f32)?)?;
        }
        Ok(compile(&builder.finish([("y", x)])?, costs.clone(), 1).estimate(Given::NONE)?.cost.nanos)
    };
    assert_eq!([nanos(1)?, nanos(8)?], [0.0, 8.0 * 256.0 * 256.0 * 4.0]);
    Ok(())
}

#[test]
fn loops_are_priced_by_the_cycle() -> Test {
    let builder = Builder::new();
    let (n, x) = (builder.input("n", DType::I64, SCALAR)?, builder.input("x", DType::F32, [10, 16])?);
    let weights = ones(&[16, 16]);
    let [y] = builder.repeat("outer", n, [x], |_, [x]| {
        builder.repeat("inner", builder.constant(int(3)), [x], |_, [x]| Ok([x.matmul(&weights)?]))
    })?;
    let program = compile(&builder.finish([("y", y)])?, layers_only(), 1);
    let cycles = |estimate: &Estimate| -> Vec<_> {
        estimate.frames.iter().map(|frame| (frame.is_exact, frame.cycle.nanos.round())).collect()
    };

    let counted = program.estimate([("n", &int(1_000_000))])?;
    assert_eq!(counted.cost.nanos, 3e6 * 2560.0);
    assert_eq!(cycles(&counted), [(true, 3.0 * 2560.0), (true, 2560.0)]);

    assert_eq!(cycles(&program.estimate([("n", &int(0))])?), [(true, 0.0); 2]);

    let open = program.estimate(Given::NONE)?;
    assert_eq!(cycles(&open), [(false, 3.0 * 2560.0), (true, 2560.0)]);
    assert!(open.to_string().contains(r#"loop "outer": each cycle takes 7.68µs"#), "{open}");
    Ok(())
}

#[test]
fn a_convolution_reports_the_flops_of_the_plain_algorithm() -> Test {
    for (groups, label) in [(1, "WinogradConv"), (32, "DepthwiseConv"), (2, "Conv")] {
        let builder = Builder::new();
        let (x, weights) = (builder.input("x", DType::F32, [1, 32, 20, 20])?, ones(&[32, 32 / groups, 3, 3]));
        let graph = builder.finish([("y", x.grouped_conv(&weights, Window::default(), groups)?)])?;
        let estimate = Program::compile(graph)?.estimate(Given::NONE)?;
        assert!(estimate.steps[0].node.starts_with(label) && !estimate.is_calibrated);
        assert_eq!(estimate.cost.flops, (2 * 18 * 18 * weights.len()) as f64);
    }
    Ok(())
}

#[test]
fn a_step_that_says_nothing_is_priced_by_its_bytes() -> Test {
    let step = Step::new(&[], |_| Ok(()))?;
    let nanos = |bytes| step.work(bytes).map(|work| Costs::default().nanos(&work, 2, 0.0)).sum::<f32>();
    assert!(nanos(0) > 0.0 && nanos(1 << 20) > 100.0 * nanos(1 << 10));
    Ok(())
}

/// One test, since even the smallest calibration takes seconds. It asserts nothing about a time.
#[test]
fn a_calibration_gives_every_rate_and_other_profiles_are_refused() -> Test {
    let sampler = Sampler { warm_up: Duration::ZERO, duration: Duration::ZERO, min_samples: 1, rounds: 9 };
    let how = Calibration { cpu: Cpu::serial(), sampler, time_limit: Duration::ZERO, pool_bytes: 32 << 20 };
    let mut shares = Vec::new();
    let profile = calibrate(&how, |progress| shares.push(progress.done))?;
    assert!(shares.is_sorted() && shares[shares.len() - 1] < 1.0 / 9.0, "the limit leaves one round");

    let costs = costs_of(&profile)?;
    assert!(costs.calibrated && costs.kernels.iter().all(|it| it.serial.iter().sum::<f32>() > 0.0));
    assert!(costs.shares(&Work::copy(1 << 30), 2), "threads are still used after a calibration on one");

    let mut older = Profile::default();
    profile.iter().filter(|it| it.0 != "pool/1").for_each(|(name, it)| older.insert(name, it.clone()));
    let refusal = |profile: &Profile| costs_of(profile).unwrap_err().to_string();
    assert!(refusal(&older).starts_with("costs.pool/1: it is missing"));
    older.insert("pool/1", Model::new(&["n"], &["n"])?.fit([([1.0], 1.0), ([2.0], 2.0)])?);
    assert!(refusal(&older).contains("has other terms"));

    let starved = calibrate(&Calibration { pool_bytes: 1000, ..how }, |_| {});
    assert!(starved.unwrap_err().to_string().contains("a pool of 1000 bytes"));
    Ok(())
}
