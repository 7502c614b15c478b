//! Inputs, changing shapes, and the state that a runner keeps.

use std::{panic::AssertUnwindSafe, time::Duration};

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Cancel, Error, Program, RunOptions};
use nd4r_graph::{Builder, Dim};
use nd4r_ops::{Integers, movement::Reshape};

use crate::{
    cases::stages::Shrink,
    support::{Test, ints},
};

/// Turns `[rows, columns]` into `[columns, rows]` through a shape that the graph computes.
fn reshaper() -> Result<Program, Box<dyn std::error::Error>> {
    let builder = Builder::new();
    let x = builder.input("x", DType::I64, [Dim::named("n"), Dim::named("n")])?;
    let shape = x.shape_of()?.flip(0)?;
    let y = builder
        .apply(Reshape { shape: Integers::Input(1), zero_copies: false }, &[&x.try_add(1)?, &shape])?;
    Ok(Program::compile(builder.finish([("y", y), ("shape", shape), ("x", x)])?)?)
}

#[test]
fn one_runner_follows_changing_shapes_and_leaves_earlier_outputs_alone() -> Test {
    let (mut runner, mut kept) = (reshaper()?.runner(), Vec::new());
    for [rows, columns] in [[2, 3], [3, 2], [0, 4], [50, 40], [2, 3]] {
        let values: Vec<_> = (0..rows * columns).map(|it| (it + kept.len()) as i64).collect();
        let x = ints(&values, &[rows, columns]);
        kept.push((runner.run([("x", &x)])?, x));
    }
    for (outputs, x) in kept {
        let shape = [x.shape()[1], x.shape()[0]];
        assert_eq!(
            outputs["y"],
            ints(&x.to_vec::<i64>()?.iter().map(|it| it + 1).collect::<Vec<_>>(), &shape)
        );
        assert_eq!(
            (outputs["shape"].to_vec::<i64>()?, &outputs["x"]),
            (shape.map(|it| it as i64).into(), &x)
        );
    }
    Ok(())
}

#[test]
fn threads_share_a_program() -> Test {
    let program = reshaper()?;
    std::thread::scope(|scope| {
        for rows in 1..5 {
            let mut runner = program.runner();
            scope.spawn(move || {
                let x = Array::zeros(&[rows, 50_000], DType::I64).unwrap();
                assert_eq!(runner.run([("x", &x)]).unwrap()["y"].to_vec::<i64>().unwrap(), vec![1; x.len()]);
            });
        }
    });
    Ok(())
}

#[test]
fn wrong_inputs_are_told_what_was_expected() -> Test {
    let (mut runner, x) = (reshaper()?.runner(), ints(&[1, 2], &[1, 2]));
    let (vector, floats) = (x.ravel()?, x.cast(DType::F32)?);
    let cases: [(&[(&str, &Array)], &str); 5] = [
        (&[], "input \"x\" must be int64[n, n], but found nothing: it is missing"),
        (&[("X", &x)], "no input is named \"X\"; the inputs are [\"x\"]"),
        (&[("x", &x), ("x", &x)], "input \"x\" is given twice"),
        (&[("x", &vector)], "input \"x\" must be int64[n, n], but found int64[2]"),
        (&[("x", &floats)], "input \"x\" must be int64[n, n], but found float32[1, 2]"),
    ];
    for (inputs, message) in cases {
        assert_eq!(runner.run(inputs.iter().copied()).unwrap_err().to_string(), message);
    }
    Ok(())
}

#[test]
fn a_graph_without_loops_can_be_stopped() -> Test {
    let (mut runner, x, cancel) = (reshaper()?.runner(), ints(&[1], &[1, 1]), Cancel::default());
    cancel.cancel();
    let cancelled =
        runner.run_with([("x", &x)], RunOptions { cancel: Some(&cancel), ..RunOptions::default() });
    let late =
        runner.run_with([("x", &x)], RunOptions { timeout: Some(Duration::ZERO), ..RunOptions::default() });
    assert_eq!(
        (cancelled.unwrap_err(), late.unwrap_err()),
        (Error::Cancelled, Error::TimedOut(Duration::ZERO))
    );
    Ok(())
}

#[test]
fn a_runner_survives_a_panic_in_an_op() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [1])?;
    let [y] = builder.repeat("shrink", 3, [x], |_, [x]| Ok([builder.apply(Shrink { by: 1.0 }, &[&x])?]))?;
    let mut runner = Program::compile(builder.finish([("y", y)])?)?.runner();
    let mut run =
        |x: f32| runner.run([("x", &Array::from_vec(vec![x], &[1]).unwrap())]).unwrap()[0].item::<f32>();
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| run(f32::MAX))).is_err());
    assert_eq!(run(10.0)?, 7.0);
    Ok(())
}
