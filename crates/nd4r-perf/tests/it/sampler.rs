use std::time::Duration;

use nd4r_perf::{Measure, PerfTestDef, Sampler, Summary, Variable};

use crate::assert_fails;

const BRIEF: Sampler =
    Sampler { warm_up: Duration::ZERO, duration: Duration::ZERO, min_samples: 5, rounds: 2 };

#[test]
fn an_outlier_moves_neither_median_nor_spread() {
    let summary = Summary::of(&[11.0, 1e6, 9.0, 10.0, 8.0]);
    assert_eq!(summary, Summary { median: 10.0, spread: 0.1, min: 8.0, count: 5 });
    assert_eq!(Summary::of(&[1.0, 2.0, 4.0, 8.0]).median, 3.0);
}

#[test]
fn the_first_call_is_not_a_sample() {
    let mut calls = 0;
    let time = BRIEF.time(|| {
        calls += 1;
        std::thread::sleep(Duration::from_micros(200));
    });
    assert_eq!((calls, time.count), (6, 5));
    assert!(time.min >= 2e5);
}

#[test]
fn a_sweep_visits_each_point_in_each_round() {
    let definition = PerfTestDef::new("visits", Measure::Time, [Variable::size("n", 1, 3, 3)]);
    let mut seen = Vec::new();
    let sweep = definition.sweep(&BRIEF, |point| {
        seen.push(point.count("n"));
        Ok::<_, String>(|| ())
    });
    assert!(sweep.unwrap().samples.iter().all(|sample| sample.cost.count == 10));
    assert_eq!(seen, [1, 2, 3, 1, 2, 3]);
    let failing =
        definition.sweep(&BRIEF, |point| if point.count("n") < 2 { Ok(|| ()) } else { Err("too big") });
    assert_fails(failing, "visits: at n = 2: too big");
}
