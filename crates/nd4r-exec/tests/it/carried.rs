//! Values that are carried from run to run. Plain runs, whose outputs are fed back by hand, give what to expect.

use std::{collections::HashSet, panic::AssertUnwindSafe};

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Cancel, Carried, Error, Options, Outputs, Profile, Program, RunOptions, Runner};
use nd4r_graph::{Builder, Dim, Result, Value};
use nd4r_memory::Budget;
use nd4r_ops::{contraction::Attention, select::Gather};

use crate::{
    cases::stages::Shrink,
    support::{Test, int},
};

const WIDTH: usize = 4;

/// Tokens `[2, count, WIDTH]` that differ for each seed.
fn tokens(seed: usize, count: usize) -> Array {
    let values = (0..2 * count * WIDTH).map(|at| ((at * 7 + seed * 13) % 31) as f32 / 16.0 - 1.0);
    Array::from_vec(values.collect(), &[2, count, WIDTH]).unwrap()
}

/// `step` makes `y` and `present` from `x` and a `past` with these outer axes.
fn program(outer: &[usize], step: impl FnOnce(&Value, &Value) -> Result<[Value; 2]>) -> Program {
    let (builder, inner) = (Builder::new(), [Dim::from(2), Dim::named("length"), Dim::from(WIDTH)]);
    let x = builder.input("x", DType::F32, inner.clone()).unwrap();
    let past = builder.input("past", DType::F32, outer.iter().map(Dim::from).chain(inner)).unwrap();
    let [y, present] = step(&x, &past).unwrap();
    Program::compile(builder.finish([("present", present), ("y", y)]).unwrap()).unwrap()
}

fn attend(x: &Value, keys: &Value, values: &Value) -> Result<Value> {
    x.builder().apply(Attention::default(), &[x, &keys.swapaxes(-1, -2)?, values])
}

fn plain(x: &Value, past: &Value) -> Result<[Value; 2]> {
    let present = concat([past, x], 1)?;
    Ok([attend(x, &present, &present)?, present])
}

/// Three layers, whose keys and values are gathered from one tensor and stacked again.
fn stacked(x: &Value, past: &Value) -> Result<[Value; 2]> {
    let part = |of: &Value, at| x.builder().apply(Gather { axis: 0 }, &[of, &x.builder().constant(int(at))]);
    let (mut x, mut layers) = (x.clone(), Vec::new());
    for layer in 0..3 {
        let own = part(past, layer)?;
        let (keys, values) =
            (concat([&part(&own, 0)?, &x], -2)?, concat([&part(&own, -1)?, &x.tanh()?], -2)?);
        x = attend(&x, &keys, &values)?;
        layers.push(stack([&keys, &values], 0)?);
    }
    Ok([x, stack(&layers, 0)?])
}

fn advance(runner: &mut Runner, carried: &mut Carried, x: &Array) -> nd4r_exec::Result<Outputs> {
    runner.run_carrying(carried, [("x", x)], RunOptions::default())
}

fn past(carried: &Carried) -> Array {
    carried.get("past").unwrap()
}

/// Advances a request, and holds the results to those of a plain run on a new runner.
fn advance_and_check(runner: &mut Runner, carried: &mut Carried, x: &Array) {
    let copy = past(carried).to_dtype(DType::F32).unwrap();
    let expected = runner.program().runner().run([("x", x), ("past", &copy)]).unwrap();
    let found = advance(runner, carried, x).unwrap();
    assert!(found.iter().map(|output| output.0).eq(["y"]));
    assert_eq!((&found["y"], &past(carried)), (&expected["y"], &expected["present"]));
}

fn started(program: &Program, count: usize) -> (Runner, Carried) {
    let (mut runner, mut carried) = (program.runner(), Carried::empty_cache(program, 1).unwrap());
    advance_and_check(&mut runner, &mut carried, &tokens(0, count));
    (runner, carried)
}

#[test]
fn a_cache_is_appended_to_where_it_lies() -> Test {
    for program in [program(&[], plain), program(&[3, 2], stacked)] {
        let ((mut runner, mut carried), mut profile) = (started(&program, 100), Profile::default());
        let (address, bytes) = (past(&carried).bytes().as_ptr(), carried.bytes());
        for seed in 0..20 {
            advance_and_check(&mut runner, &mut carried, &tokens(seed, seed % 3));
            let options = RunOptions { profile: Some(&mut profile), ..RunOptions::default() };
            runner.run_carrying(&mut carried, [("x", &tokens(seed, 1))], options)?;
            assert_eq!((past(&carried).bytes().as_ptr(), carried.bytes()), (address, bytes));
        }
        let wrote = profile.steps.iter().map(|step| step.output_bytes / 20).max();
        assert_eq!(wrote, Some(tokens(0, 1).bytes().len() as u64), "no step copies the cache");
    }
    Ok(())
}

#[test]
fn a_cache_moves_ever_more_rarely() {
    let ((mut runner, mut carried), mut sizes) = (started(&program(&[3, 2], stacked), 1), HashSet::new());
    for seed in 0..100 {
        advance_and_check(&mut runner, &mut carried, &tokens(seed, 1));
        assert!(carried.bytes() <= 2 * size_of::<f32>() * past(&carried).len());
        sizes.insert(carried.bytes());
    }
    assert!(sizes.len() <= 10, "{sizes:?}");
}

#[test]
fn requests_forks_and_plain_runs_can_share_runners() -> Test {
    let program = program(&[3, 2], stacked);
    let (runner, first) = started(&program, 20);
    let (kept, copy) = (past(&first), past(&first).to_dtype(DType::F32)?);
    let (mut runners, mut requests) = ([runner, program.runner()], [first.clone(), first.clone(), first]);
    for turn in 0..40 {
        let (runner, request, x) = (&mut runners[turn / 4 % 2], &mut requests[turn % 3], tokens(turn, 1));
        // The same strides as in the run that follows, but nothing to append to.
        let expected = runner.run([("x", &x), ("past", &past(request))])?;
        let before = past(request);
        advance_and_check(runner, request, &x);
        assert_eq!(runner.run([("x", &x), ("past", &before)])?["present"], expected["present"]);
    }
    assert_eq!(kept, copy);
    Ok(())
}

#[test]
fn other_uses_of_a_carried_value_give_the_plain_results() {
    type Step = fn(&Value, &Value) -> Result<[Value; 2]>;
    let steps: [Step; 10] = [
        |x, past| Ok([concat([past, &x.try_neg()?], 1)?, concat([past, x], 1)?]),
        |x, past| Ok([concat([past, x], 1)?, concat([past, &x.try_neg()?], 1)?]),
        |x, past| Ok([past.clone(), concat([x, past], 1)?]),
        |x, past| Ok([concat([past, past], 0)?, concat([past, &past.index(":, -1:")?, x], 1)?]),
        |x, past| Ok([concat([past, past], 2)?, concat([&concat([past, x], 1)?, x], 1)?]),
        |x, past| Ok([concat([&past.index(":, :-1")?, x], 1)?, concat([past, x], 1)?.index(":, -9:")?]),
        |x, past| Ok([concat([&past.flip(0)?, x], 1)?, concat([&past.flip(1)?, x], 1)?]),
        |x, past| {
            Ok([
                concat([&past.index(":, :, 1:")?, &x.index(":, :, :3")?], 1)?,
                concat([past, x], 1)?.try_mul(2)?,
            ])
        },
        |x, past| {
            let row = |at: &str| concat([&past.index(at)?, &x.index(at)?], 1);
            Ok([x.clone(), concat([&row("1:")?, &row(":1")?], 0)?])
        },
        |x, past| {
            let first = [concat([past, x], 1)?, x.clone()];
            let [sum, _] = x.builder().repeat("loop", 3, first, |_, [sum, x]| {
                Ok([sum.try_add(concat([past, &x], 1)?)?, x.try_add(1)?])
            })?;
            Ok([sum, concat([past, x], 1)?])
        },
    ];
    for step in steps {
        let (mut runner, mut carried) = started(&program(&[], step), 4);
        (0..12).for_each(|seed| advance_and_check(&mut runner, &mut carried, &tokens(seed, 1 + seed / 8)));
    }
}

#[test]
fn a_value_of_one_shape_is_carried_too() -> Test {
    let program = program(&[], |x, past| Ok([past.sum(..)?, past.try_add(x)?]));
    let (mut runner, mut carried) = (program.runner(), Carried::default());
    carried.insert("past", "present", tokens(1, 3));
    (0..4).for_each(|seed| advance_and_check(&mut runner, &mut carried, &tokens(seed, 3)));
    Ok(())
}

#[test]
fn a_run_that_fails_loses_nothing() -> Test {
    let program = program(&[], |x, past| {
        let present = concat([past, x], 1)?;
        let shrunk = x.builder().apply(Shrink { by: 1.0 }, &[&present.index("0, -1, :1")?])?;
        Ok([present.take(shrunk.cast(DType::I64)?, 1)?, present])
    });
    let (mut runner, mut carried) = started(&program, 10);
    let (before, cancel) = (past(&carried).to_dtype(DType::F32)?, Cancel::default());
    let filled = |value: f32| Array::from_vec(vec![value; 2 * WIDTH], &[2, 1, WIDTH]).unwrap();
    cancel.cancel();
    let options = RunOptions { cancel: Some(&cancel), ..RunOptions::default() };
    assert_eq!(
        runner.run_carrying(&mut carried, [("x", &filled(1.0))], options).unwrap_err(),
        Error::Cancelled
    );
    assert!(advance(&mut runner, &mut carried, &filled(99.0)).unwrap_err().to_string().contains("98"));
    assert!(
        std::panic::catch_unwind(AssertUnwindSafe(|| advance(&mut runner, &mut carried, &filled(f32::MAX))))
            .is_err()
    );
    assert_eq!(past(&carried), before);
    advance_and_check(&mut runner, &mut carried, &filled(3.0));
    Ok(())
}

#[test]
fn a_cache_counts_against_the_budget() -> Test {
    let (budget, graph) =
        (Budget::new(2 << 20), program(&[], |x, past| Ok([x.sum(..)?, concat([past, x], 1)?])));
    let options = Options { budget: budget.clone(), ..Options::default() };
    let program = Program::compile_with(graph.graph().clone(), options)?;
    let (mut runner, mut carried, x) =
        (program.runner(), Carried::empty_cache(&program, 1)?, tokens(0, 4096));
    let runs = (0..20).take_while(|_| advance(&mut runner, &mut carried, &x).is_ok()).count();
    assert!(advance(&mut runner, &mut carried, &x).unwrap_err().memory().is_some());
    assert!(runs > 4 && budget.used() >= carried.bytes());
    assert_eq!(past(&carried), concat(vec![&x; runs], 1)?);
    drop((runner, carried));
    nd4r_memory::trim();
    assert!(budget.used() < 4096);
    Ok(())
}

#[test]
fn wrong_pairs_are_told_why() -> Test {
    let program = program(&[], |x, past| Ok([x.cast(DType::I32)?, concat([past, x], 1)?]));
    let (x, message) = (tokens(0, 1), |error: Error| error.to_string());
    let cases: [(&[[&str; 2]], &str); 5] = [
        (&[["old", "present"]], r#"no input is named "old"; the inputs are ["x", "past"]"#),
        (
            &[["past", "new"]],
            r#"cannot carry output "new" to input "past": the outputs are ["present", "y"]"#,
        ),
        (&[["past", "y"]], "they must be tensors of one type, but are int32 and float32"),
        (&[["past", "present"], ["x", "present"]], "it is carried to another input"),
        (&[["x", "present"]], r#"input "x" is given, but is also carried"#),
    ];
    for (pairs, expected) in cases {
        let mut carried = Carried::default();
        pairs.iter().for_each(|&[input, output]| carried.insert(input, output, x.clone()));
        let found = message(advance(&mut program.runner(), &mut carried, &x).unwrap_err());
        assert!(found.ends_with(expected), "{found}");
    }
    for (name, expected) in [("past", "which has no free axis to grow along"), ("x", "starts with \"past\"")]
    {
        let builder = Builder::new();
        let fixed = builder.input(name, DType::F32, [3])?;
        let program = Program::compile(builder.finish([("present", fixed)])?)?;
        assert!(message(Carried::empty_cache(&program, 1).unwrap_err()).ends_with(expected));
    }
    Ok(())
}
