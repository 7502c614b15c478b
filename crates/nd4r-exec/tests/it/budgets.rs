//! Runs under a budget, alone and through a pool.

use std::{
    num::NonZero,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Cancel, Error, Options, Pool, PoolOptions, Program};
use nd4r_graph::{Builder, Dim, Graph};
use nd4r_memory::{Budget, Error::OverBudget};
use nd4r_ops::Cpu;

use crate::support::{SCALAR, Test, in_own_process, int};

const MB: usize = 1_000_000;
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn within(limit: usize, graph: Graph) -> Program {
    let options = Options { cpu: Cpu::serial(), budget: Budget::new(limit), ..Options::default() };
    Program::compile_with(graph, options).unwrap()
}

fn pool_of(program: Program, runners: usize) -> Pool {
    Pool::with_options(
        program,
        PoolOptions { runners: NonZero::new(runners).unwrap(), ..PoolOptions::default() },
    )
}

/// Holds a square matrix with the side of `x` while it spins for `n` cycles, and then reads row `row`.
fn square() -> Graph {
    let build = || {
        let builder = Builder::new();
        let x = builder.input("x", DType::F32, [Dim::named("side")])?;
        let [n, row] = ["n", "row"].map(|name| builder.input(name, DType::I64, SCALAR));
        let outer = builder.named("outer", || x.expand_dims(1)?.try_mul(&x))?;
        let [row] = builder.repeat("spin", n?, [row?], |i, [row]| Ok([row.minimum(row.try_add(i)?)?]))?;
        let y = outer.take(row, 0)?.try_add(outer.max(0)?)?;
        builder.finish([("y", y)])
    };
    build().unwrap()
}

fn request(side: usize, n: i64, row: i64) -> [(&'static str, Array); 3] {
    let x = Array::from_vec((0..side).map(|it| (it % 7) as f32).collect(), &[side]).unwrap();
    [("x", x), ("n", int(n)), ("row", int(row))]
}

fn named<'a>(request: &'a [(&'static str, Array)]) -> impl Iterator<Item = (&'static str, &'a Array)> {
    request.iter().map(|(name, array)| (*name, array))
}

/// Doubles a vector `n` times.
fn doubling() -> Graph {
    let builder = Builder::new();
    let (n, first) = (builder.input("n", DType::I64, SCALAR).unwrap(), builder.constant(Array::from([1u8])));
    let [last] = builder.repeat("double", n, [first], |_, [x]| Ok([x.tile([2])?])).unwrap();
    builder.finish([("len", last.shape_of().unwrap()), ("top", last.max(..).unwrap())]).unwrap()
}

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn an_exceeded_budget_names_the_bytes_and_the_node_and_the_runner_goes_on() -> Test {
    let mut runner = within(MB, square()).runner();
    let error = runner.run(named(&request(1000, 0, 0))).unwrap_err();
    assert!(matches!(error.memory(), Some(OverBudget { needed: 4_000_000, allowed: MB, .. })), "{error}");
    assert!(error.to_string().contains("outer"), "{error}");
    assert_eq!(runner.run(named(&request(3, 0, 1)))?["y"], Array::from([0f32, 3., 6.]));
    Ok(())
}

#[test]
fn a_value_that_doubles_for_ever_meets_the_budget() -> Test {
    let program = within(5 * MB, doubling());
    let mut runner = program.runner();
    let error = runner.run([("n", &int(i64::MAX))]).unwrap_err();
    assert!(error.memory().is_some() && error.to_string().contains("loop \"double\", cycle 21"), "{error}");
    assert_eq!(runner.run([("n", &int(20))])?["len"], Array::from([1i64 << 20]));
    assert!(runner.workspace_bytes() > MB);
    runner.trim();
    assert!(program.budget().peak() <= 5 * MB && program.budget().used() < 1000);
    Ok(())
}

#[test]
fn packed_weights_count_against_the_budget_once_for_all_runners() -> Test {
    let compile = |limit| {
        let builder = Builder::new();
        let y = builder.input("x", DType::F32, [1, 512])?.matmul(Array::ones(&[512, 512], DType::F32)?)?;
        let options = Options { budget: Budget::new(limit), ..Options::default() };
        Program::compile_with(builder.finish([("y", y)])?, options)
    };
    assert!(compile(MB).is_err());
    let (program, x) = (compile(3 * MB / 2)?, Array::zeros(&[1, 512], DType::F32)?);
    let mut runners = [(); 8].map(|()| program.runner());
    runners.iter_mut().try_for_each(|runner| runner.run([("x", &x)]).map(drop))?;
    assert_eq!((program.weight_bytes(), program.budget().used() >> 20), (1 << 20, 1));
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn ten_thousand_runs_of_random_shapes_leave_the_resident_size_flat() {
    in_own_process("budgets::ten_thousand_runs_of_random_shapes_leave_the_resident_size_flat", || {
        let (mut runner, mut seed, mut failures) = (within(6 * MB / 5, square()).runner(), 1u64, [0; 2]);
        let mut resident_after = |runs| {
            for _ in 0..runs {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let side =
                    1 + [54, 44, 34].map(|shift| (seed >> shift) as usize % 1024).iter().product::<usize>()
                        / (1 << 20);
                if let Err(error) = runner.run(named(&request(side, 2, 5))) {
                    failures[usize::from(error.memory().is_some())] += 1;
                }
            }
            nd4r_memory::MemoryReport::capture().unwrap().resident
        };
        let (early, late) = (resident_after(1000), resident_after(9000));
        assert!(failures.iter().all(|&count| count > 100), "{failures:?}");
        // What the budget allows may be held at one moment and not at the other.
        assert!(late < early + 2 * MB, "{early} became {late}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn thirty_two_threads_of_mixed_sizes_stay_within_512_mb() {
    in_own_process("budgets::thirty_two_threads_of_mixed_sizes_stay_within_512_mb", || {
        // All at once, they would need 1.2 GB.
        let requests = [10, 700, 2500, 5500].map(|side| request(side, 1000, 5));
        let alone =
            |request: &[_; 3]| Program::compile(square()).unwrap().runner().run(named(request)).unwrap();
        let expected = requests.each_ref().map(|request| alone(request)["y"].clone());
        let pool = pool_of(within(512 * MB, square()), 32);
        let client = |first: usize| {
            for kind in [first % 4, first / 4 % 4] {
                assert_eq!(pool.run(named(&requests[kind])).unwrap()["y"], expected[kind]);
            }
        };
        nd4r_memory::trim();
        let clients =
            || thread::scope(|scope| (0..32).for_each(|first| _ = scope.spawn(move || client(first))));
        let ((), peak) = nd4r_memory::measure_peak(clients).unwrap();
        // The threads' stacks and heaps are not in the budget.
        assert!(peak.rise() < 525 * MB && pool.program().budget().peak() <= 512 * MB, "{peak:?}");
    });
}

#[test]
fn a_request_waits_for_room_in_order_and_can_give_up() {
    let (pool, stop, leave) = (pool_of(within(10 * MB, square()), 8), Cancel::default(), Cancel::default());
    let run =
        |side, n, cancel, timeout| pool.run_with(named(&request(side, n, 0)), cancel, timeout).map(drop);
    thread::scope(|scope| {
        let endless = scope.spawn(|| run(1200, i64::MAX, Some(&stop), Some(PATIENCE)));
        wait_until(|| pool.load() == (0, 1));
        let beside = run(100, 0, None, None);
        let large = scope.spawn(|| run(1300, 0, None, None));
        wait_until(|| pool.load() == (1, 1));
        // These would fit, but must not overtake.
        let cancelled = scope.spawn(|| run(100, 0, Some(&leave), None));
        wait_until(|| pool.load() == (2, 1));
        let late = run(100, 0, None, Some(Duration::from_millis(20)));
        let impossible = run(1600, 0, None, None);
        leave.cancel();
        let cancelled = cancelled.join().unwrap();
        stop.cancel();
        assert_eq!((beside, large.join().unwrap()), (Ok(()), Ok(())));
        assert_eq!((cancelled, endless.join().unwrap()), (Err(Error::Cancelled), Err(Error::Cancelled)));
        assert_eq!(late, Err(Error::TimedOut(Duration::from_millis(20))));
        let error = impossible.unwrap_err();
        assert!(error.memory().is_some() && error.to_string().contains("outer"), "{error}");
    });
}

#[test]
fn a_condition_stops_a_run_and_may_use_its_pool() {
    let pool = pool_of(within(10 * MB, square()), 1);
    let watched = pool.clone();
    let once_running = Cancel::when(move || watched.load() == (0, 1));
    let outcome = pool.run_with(named(&request(2, i64::MAX, 0)), Some(&once_running), Some(PATIENCE));
    assert_eq!(outcome.map(drop), Err(Error::Cancelled));
}

#[test]
fn runs_that_outgrow_their_estimates_fail_only_if_they_would_alone() {
    let (pool, (sender, lens)) = (pool_of(within(8 * MB, doubling()), 8), mpsc::channel());
    thread::scope(|scope| {
        for n in [22, 21, 22, 99, 22, 22, 99, 22] {
            let (pool, sender) = (&pool, sender.clone());
            scope.spawn(move || {
                sender.send((n, pool.run([("n", &int(n))]).map(|it| it["len"].item::<i64>())))
            });
        }
    });
    for (n, len) in lens.try_iter() {
        assert_eq!(
            len.map_err(|error| error.memory().is_some()),
            if n < 99 { Ok(Ok(1 << n)) } else { Err(true) }
        );
    }
}

#[test]
fn memory_held_outside_the_pool_gives_an_error_and_no_deadlock() -> Test {
    let pool = Pool::new(within(5 * MB, square()));
    let held = pool.program().budget().reserve(2 * MB)?;
    assert!(pool.run(named(&request(1000, 0, 0))).unwrap_err().memory().is_some());
    drop(held);
    Ok(pool.run(named(&request(1000, 0, 0))).map(drop)?)
}

#[test]
fn idle_runners_are_trimmed_on_request_and_in_time() -> Test {
    let keeping = Pool::new(within(5 * MB, square()));
    keeping.run(named(&request(1000, 0, 0)))?;
    assert!(keeping.idle_bytes() >= 4 * MB);
    keeping.trim();
    let brief = PoolOptions { keep_idle: Duration::from_millis(10), ..PoolOptions::default() };
    let brief = Pool::with_options(keeping.program().clone(), brief);
    brief.run(named(&request(1000, 0, 0)))?;
    wait_until(|| brief.program().budget().used() < 1000);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn idle_threads_sleep() {
    in_own_process("budgets::idle_threads_sleep", || {
        let options = Options { cpu: Cpu::new(3).unwrap(), ..Options::default() };
        let keep = PoolOptions { keep_idle: 2 * PATIENCE, ..PoolOptions::default() };
        let pool = Pool::with_options(Program::compile_with(square(), options).unwrap(), keep);
        pool.run(named(&request(2000, 0, 0))).unwrap();
        // The context switches of each sleeping thread.
        let sleepers = || -> Vec<String> {
            let status =
                |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("status")).unwrap();
            let all = std::fs::read_dir("/proc/self/task").unwrap().flatten().map(status);
            let switches =
                |status: String| status.lines().filter(|line| line.contains("ctxt_switches")).collect();
            all.filter(|status| status.contains("(sleeping)")).map(switches).collect()
        };
        wait_until(|| {
            let before = sleepers();
            thread::sleep(Duration::from_millis(100));
            let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
            threads > 3 && before.len() == threads - 1 && before == sleepers()
        });
    });
}
