//! One program over many inputs.

use std::{
    collections::HashSet,
    sync::{Barrier, Mutex},
    thread,
    time::Duration,
};

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Cancel, Error, Options, Parfor, Partitioning, Program, Schedule, Workload};
use nd4r_graph::{Builder, Dim};
use nd4r_memory::Budget;
use nd4r_ops::Cpu;

use crate::support::{SCALAR, Test, int};

const ALL: [Partitioning; 3] = [Partitioning::Single, Partitioning::Static, Partitioning::Factoring];

fn schedule(workers: usize, threads: usize, partitioning: Partitioning) -> Schedule {
    Schedule { workers, threads, partitioning }
}

/// Sums the numbers below `n`, in a loop.
fn summer() -> Result<Program, Box<dyn std::error::Error>> {
    let builder = Builder::new();
    let (n, zero) = (builder.input("n", DType::I64, SCALAR)?, builder.constant(int(0)));
    let [sum] = builder.repeat("sum", n, [zero], |i, [sum]| Ok([sum.try_add(i)?]))?;
    Ok(Program::compile_with(
        builder.finish([("sum", sum)])?,
        Options { cpu: Cpu::new(4)?, ..Options::default() },
    )?)
}

#[test]
fn shares_cover_every_task_once() {
    let sizes = |partitioning, tasks| {
        schedule(4, 1, partitioning).shares(tasks).map(|it| it.len()).collect::<Vec<_>>()
    };
    assert_eq!(sizes(Partitioning::Single, 3), [1, 1, 1]);
    assert_eq!(sizes(Partitioning::Static, 10), [3, 3, 2, 2]);
    assert_eq!(sizes(Partitioning::Factoring, 100), [13, 6, 3, 2, 1].map(|size| [size; 4]).concat());
    for (partitioning, workers) in ALL.into_iter().flat_map(|it| (0..6).map(move |workers| (it, workers))) {
        assert!((0..40).all(|tasks| schedule(workers, 1, partitioning).shares(tasks).flatten().eq(0..tasks)));
    }
}

#[test]
fn the_choice_follows_time_and_memory() {
    let choose = |tasks, cores, room, serial: f64, parallel: f64| {
        let workload = Workload { tasks, cores, worker_bytes: 100, room };
        Schedule::choose(workload, |threads| serial + parallel / threads as f64)
    };
    assert_eq!(choose(200, 8, 800, 1e5, 1e5), schedule(8, 1, Partitioning::Single));
    assert_eq!(choose(100_000, 8, 800, 1e3, 0.0), schedule(8, 1, Partitioning::Factoring));
    // Spare cores become threads, whether tasks or memory are short.
    assert_eq!(choose(2, 8, 800, 1e7, 1e8), schedule(2, 4, Partitioning::Single));
    assert_eq!(choose(200, 8, 499, 1e7, 1e8), schedule(4, 2, Partitioning::Single));
    assert_eq!(choose(200, 8, 0, 1e7, 1e8), schedule(1, 8, Partitioning::Static));
    // A third task would leave one of two workers idle, and a few microseconds are not worth a thread.
    assert_eq!(choose(3, 2, 800, 1e6, 1e8).workers, 1);
    assert_eq!(choose(10, 8, 800, 1e3, 0.0).workers, 1);
    assert_eq!(choose(0, 0, 0, f64::NAN, 0.0), schedule(1, 1, Partitioning::Static));
}

#[test]
fn results_keep_their_order_around_failures() -> Test {
    let program = summer()?;
    for (partitioning, (workers, threads)) in
        ALL.into_iter().flat_map(|it| [(it, (1, 4)), (it, (2, 2)), (it, (5, 1))])
    {
        let mut parfor = Parfor::new(&program, 30);
        parfor.schedule = schedule(workers, threads, partitioning);
        let results = parfor.run(|task| match task.index() {
            7 => std::panic::resume_unwind(Box::new("seven")),
            9 => task.run([("m", &int(0))]),
            n => task.run([("n", &int(n as i64))]),
        });
        for (n, result) in (0..).zip(results) {
            match n {
                7 => assert_eq!(result.unwrap_err(), Error::Panicked("seven".to_owned())),
                9 => assert!(matches!(result, Err(Error::Input(_)))),
                n => assert_eq!(result?["sum"], int(n * (n - 1) / 2)),
            }
        }
    }
    let inputs = [int(4), Array::from([1.5]), int(5)];
    let sums =
        program.parfor(inputs.iter().map(|n| [("n", n)])).into_iter().map(|it| Some(it.ok()?["sum"].clone()));
    assert!(sums.eq([Some(int(6)), None, Some(int(10))]));
    assert!(program.parfor(inputs[..0].iter().map(|n| [("n", n)])).is_empty());
    Ok(())
}

#[test]
fn a_schedule_is_obeyed_or_refused() -> Test {
    let (program, threads) = (summer()?, Mutex::new(HashSet::new()));
    let (mut parfor, all_at_once) = (Parfor::new(&program, 3), Barrier::new(3));
    parfor.run(|_| {
        Ok::<_, Error>((all_at_once.wait(), threads.lock().unwrap().insert(thread::current().id())))
    });
    assert_eq!(threads.lock().unwrap().len(), 3);
    parfor.schedule.threads = 0;
    assert!(parfor.run(|_| Ok::<_, Error>(())).iter().all(Result::is_err));
    Ok(())
}

#[test]
fn cancellation_and_time_limits_keep_what_is_done() -> Test {
    let (program, cancel, endless) = (summer()?, Cancel::default(), int(i64::MAX));
    let mut parfor = Parfor::new(&program, 10);
    (parfor.schedule, parfor.cancel) = (schedule(2, 1, Partitioning::Single), Some(&cancel));
    let results = parfor.run(|task| match task.index() {
        0 => task.run([("n", &endless)]).map(drop),
        3 => Ok::<_, Error>(()).inspect(|()| cancel.cancel()),
        _ => task.run([("n", &int(1))]).map(drop),
    });
    for (index, result) in results.iter().enumerate() {
        assert_eq!(
            result.as_ref().err().map(Error::cause),
            (!(1..=3).contains(&index)).then_some(&Error::Cancelled)
        );
    }
    let mut parfor = Parfor::new(&program, 2);
    parfor.timeout = Some(Duration::from_millis(1));
    let results = parfor.run(|task| task.run([("n", &endless)]));
    assert!(results.iter().all(|it| matches!(it.as_ref().unwrap_err().cause(), Error::TimedOut(_))));
    Ok(())
}

/// Doubles bytes, within a budget that has room for one result of a megabyte.
fn doubler() -> Result<Program, Box<dyn std::error::Error>> {
    let (builder, budget) = (Builder::new(), Budget::new(1_500_000));
    let doubled = builder.input("x", DType::U8, [Dim::named("n")])?.try_mul(2)?;
    let options = Options { cpu: Cpu::new(2)?, budget, ..Options::default() };
    Ok(Program::compile_with(builder.finish([("y", doubled)])?, options)?)
}

#[test]
fn a_run_that_lacks_memory_beside_others_is_repeated_alone() -> Test {
    let program = doubler()?;
    let (x, both_tried) = (Array::zeros(&[1_000_000], DType::U8)?, Barrier::new(2));
    let retried = Parfor::new(&program, 2).run(|task| {
        let outputs = task.run([("x", &x)]);
        if !task.is_retry() {
            both_tried.wait();
        }
        outputs.map(|_| task.is_retry())
    });
    assert!(retried.contains(&Ok(true)) && retried.contains(&Ok(false)), "{retried:?}");
    Ok(())
}

#[test]
fn even_a_lone_worker_repeats_a_run_that_lacked_memory_and_only_once() -> Test {
    let (program, calls) = (doubler()?, Mutex::new(Vec::new()));
    let inputs = [Array::zeros(&[1_000_000], DType::U8)?, Array::zeros(&[2_000_000], DType::U8)?];
    let held = Mutex::new(Some(program.budget().reserve(1_000_000)?));
    let mut parfor = Parfor::new(&program, 2);
    parfor.schedule = schedule(1, 1, Partitioning::Static);
    let results = parfor.run(|task| {
        calls.lock().unwrap().push((task.index(), task.is_retry()));
        let outcome = task.run([("x", &inputs[task.index()])]);
        drop(held.lock().unwrap().take());
        outcome.map(drop)
    });
    assert!(results[0].is_ok() && results[1].as_ref().unwrap_err().memory().is_some(), "{results:?}");
    assert_eq!(calls.into_inner()?, [(0, false), (1, false), (0, true), (1, true)]);
    Ok(())
}

#[test]
fn tuning_counts_the_programs_time_and_budget() -> Test {
    let tuned = |len: usize, limit| -> Result<_, Box<dyn std::error::Error>> {
        let builder = Builder::new();
        let y = builder.input("x", DType::F32, [len])?.exp()?;
        let options = Options { cpu: Cpu::new(4)?, budget: Budget::new(limit), ..Options::default() };
        let program = Program::compile_with(builder.finish([("y", y)])?, options)?;
        Ok(Parfor::new(&program, 4)
            .tuned(&program.estimate([("x", [len])])?, Duration::ZERO)
            .schedule
            .workers)
    };
    assert_eq!([tuned(1, 1 << 30)?, tuned(1 << 22, 1 << 30)?, tuned(1 << 22, 40 << 20)?], [1, 4, 1]);
    Ok(())
}
