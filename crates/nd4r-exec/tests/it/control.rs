//! Loops, branches and lists built from closures.

use std::time::Duration;

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Cancel, Error, FrameState, Options, Profile, Program, RunOptions};
use nd4r_graph::{Builder, Cycle, Dim, Graph, Limits, MAX_NESTING, Result, Value};
use nd4r_ops::elementwise::{Func, Map};

use crate::support::{SCALAR, Test, expect, int, ints};

/// The total number of Collatz steps from 1 to `n`: nested loops and a branch, all on scalars.
pub fn collatz() -> Result<Graph> {
    let builder = Builder::new();
    let n = builder.input("n", DType::I64, SCALAR)?;
    let [total] = builder.repeat("starts", &n, [builder.constant(int(0))], |i, [total]| {
        let above_one = |[value, _]: &[Value; 2]| Ok(value.greater(1)?);
        let [_, total] =
            builder.while_loop("steps", [i.try_add(1)?, total], above_one, |[value, steps]| {
                let halve = || Ok([value.trunc_divide(2)?]);
                let [next] = builder
                    .branch(&value.try_rem(2)?.equal(0)?, halve, || Ok([value.try_mul(3)?.try_add(1)?]))?;
                Ok([next, steps.try_add(1)?])
            })?;
        Ok([total])
    })?;
    builder.finish([("total", total)])
}

pub fn collatz_steps(n: i64) -> i64 {
    let next = |&value: &i64| (value > 1).then(|| if value % 2 == 0 { value / 2 } else { 3 * value + 1 });
    (1..=n).map(|start| std::iter::successors(Some(start), next).count() as i64 - 1).sum()
}

#[test]
fn nested_scalar_loops() -> Test {
    [0, 1, 30, -4].into_iter().try_for_each(|n| expect(&collatz()?, &[int(n)], &[int(collatz_steps(n))]))
}

#[test]
fn carried_values_trade_places() -> Test {
    for dims in [vec![], vec![2]] {
        let builder = Builder::new();
        let [a, b] = ["a", "b"].map(|name| builder.input(name, DType::I64, &dims).unwrap());
        let [a, b, old] = builder
            .repeat("fibonacci", 10, [a.clone(), b, a], |_, [a, b, _]| Ok([b.clone(), a.try_add(&b)?, a]))?;
        let full = |value: i64| Array::from_vec(vec![value; dims.iter().product()], &dims).unwrap();
        expect(
            &builder.finish([("a", a), ("b", b), ("old", old)])?,
            &[0, 1].map(full),
            &[55, 89, 34].map(full),
        )?;
    }
    Ok(())
}

#[test]
fn a_carried_value_grows() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::I64, [1])?;
    let [grown] = builder.repeat("grow", 3, [x], |i, [x]| Ok([concat([&x, &x.try_add(i)?], 0)?]))?;
    expect(
        &builder.finish([("grown", grown)])?,
        &[ints(&[5], &[1])],
        &[ints(&[5, 5, 6, 6, 7, 7, 8, 8], &[8])],
    )
}

#[test]
fn a_scan_stacks_its_rows_even_when_there_are_none() -> Test {
    let builder = Builder::new();
    let xs = builder.input("xs", DType::I64, [Dim::named("time"), Dim::named("width")])?;
    let weights = ints(&[1, 0, 1, 0, 1, 1], &[2, 3]);
    let ([last], [sums]) =
        builder.scan("sums", [builder.constant(ints(&[0; 3], &[3]))], [xs], |[sum], [x]| {
            let sum = x.matmul(&weights)?.try_add(sum)?;
            Ok(([sum.clone()], [sum]))
        })?;
    let graph = builder.finish([("last", last), ("sums", sums)])?;
    expect(
        &graph,
        &[ints(&[1, 2, 3, 4], &[2, 2])],
        &[ints(&[4, 6, 10], &[3]), ints(&[1, 2, 3, 4, 6, 10], &[2, 3])],
    )?;
    expect(&graph, &[ints(&[], &[0, 2])], &[ints(&[0; 3], &[3]), ints(&[], &[0, 3])])?;
    let text = Program::compile(graph)?.graph().to_string();
    assert!(text.find("MatMul") < text.find("cycle"), "the product is not hoisted:\n{text}");
    Ok(())
}

#[test]
fn a_list_is_carried_through_a_branch_and_keeps_its_earlier_form() -> Test {
    let builder = Builder::new();
    let first = builder.list(DType::I64, &[builder.input("x", DType::I64, SCALAR)?])?;
    let [odd] = builder.repeat("filter", 6, [first.clone()], |i, [list]| {
        builder.branch(&i.try_rem(2)?.equal(1)?, || Ok([list.list_append(&i)?]), || Ok([list.clone()]))
    })?;
    let edited = odd.list_erase(1)?.list_insert(0, &odd.list_at(-1)?)?;
    let graph = builder.finish([
        ("odd", odd.list_stack(0)?),
        ("edited", edited.list_stack(0)?),
        ("first", first.list_len()?),
    ])?;
    expect(&graph, &[int(9)], &[ints(&[9, 1, 3, 5], &[4]), ints(&[5, 9, 3, 5], &[4]), int(1)])
}

#[test]
fn code_that_does_not_run_raises_no_error() -> Test {
    let builder = Builder::new();
    let (n, table) = (builder.input("n", DType::I64, SCALAR)?, builder.constant(ints(&[1, 2], &[2])));
    let [looped] = builder.repeat("never", &n, [n.clone()], |_, [x]| Ok([x.try_add(table.take(7, 0)?)?]))?;
    let [chosen] = builder.branch(&n.greater(0)?, || Ok([table.reshape(3)?]), || Ok([table.clone()]))?;
    let graph = builder.finish([("looped", looped), ("chosen", chosen)])?;
    expect(&graph, &[int(0)], &[int(0), ints(&[1, 2], &[2])])?;
    let error = Program::compile(graph)?.runner().run([("n", &int(1))]).unwrap_err();
    assert!(error.to_string().contains("index 7 is out of range"), "{error}");
    Ok(())
}

#[test]
fn an_error_names_its_node_frames_and_cycles_and_the_runner_recovers() -> Test {
    let builder = Builder::new();
    let table = builder.input("table", DType::I64, [Dim::named("n")])?;
    let [sum] = builder.repeat("outer", 3, [builder.constant(int(0))], |i, [sum]| {
        builder.repeat("inner", 2, [sum], |j, [sum]| {
            Ok([sum.try_add(builder.named("lookup", || table.take(i.try_add(j)?, 0))?)?])
        })
    })?;
    let mut runner = Program::compile(builder.finish([("sum", sum)])?)?.runner();
    assert_eq!(
        runner.run([("table", &ints(&[1, 2, 3], &[3]))]).unwrap_err().to_string(),
        "index 3 is out of range for axis 0 of size 3\n  in Gather \"lookup\", loop \"inner\", cycle 1, loop \"outer\", cycle 2"
    );
    assert_eq!(runner.run([("table", &ints(&[1, 2, 3, 4], &[4]))])?[0], int(15));
    Ok(())
}

#[test]
fn the_hook_and_the_profile_see_each_cycle() -> Test {
    let (mut seen, mut profile) = (Vec::new(), Profile::default());
    let mut hook = |frame: &FrameState| {
        assert!(frame.is_active() && frame.rewind_position().is_some() == frame.is_rewind_planned());
        seen.push((frame.id(), frame.name().to_owned(), frame.cycles(), frame.is_rewind_planned()));
    };
    let options =
        RunOptions { on_cycle: Some(&mut hook), profile: Some(&mut profile), ..RunOptions::default() };
    Program::compile(collatz()?)?.runner().run_with([("n", &int(2))], options)?;
    assert_eq!(
        seen,
        [(0, "starts".into(), 1, true), (1, "steps".into(), 1, false), (0, "starts".into(), 2, false)]
    );
    assert_eq!(
        profile.frames.iter().map(|frame| (&*frame.name, frame.cycles)).collect::<Vec<_>>(),
        [("starts", 2), ("steps", 1)]
    );
    Ok(())
}

#[test]
fn cancelling_and_timing_out_stop_one_run() -> Test {
    let (mut runner, cancel) = (Program::compile(collatz()?)?.runner(), Cancel::default());
    let (started, wait) = std::sync::mpsc::channel();
    let other = cancel.clone();
    let canceller = std::thread::spawn(move || wait.recv().map(|()| other.cancel()));
    let mut hook = |_: &FrameState| _ = started.send(());
    let options = RunOptions { cancel: Some(&cancel), on_cycle: Some(&mut hook), ..RunOptions::default() };
    assert_eq!(runner.run_with([("n", &int(i64::MAX))], options).unwrap_err(), Error::Cancelled);
    canceller.join().unwrap()?;
    let timeout = Duration::from_millis(5);
    let options = RunOptions { timeout: Some(timeout), ..RunOptions::default() };
    assert_eq!(runner.run_with([("n", &int(i64::MAX))], options).unwrap_err(), Error::TimedOut(timeout));
    assert_eq!(runner.run([("n", &int(7))])?[0], int(collatz_steps(7)));
    Ok(())
}

#[test]
fn the_check_names_the_first_node_that_makes_a_nan() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::F64, SCALAR)?;
    let [y] =
        builder.repeat("down", 5, [x], |_, [x]| Ok([builder.named("root", || x.sqrt())?.try_sub(1)?]))?;
    let options = Options { check_finite: true, ..Options::default() };
    let mut runner = Program::compile_with(builder.finish([("y", y)])?, options)?.runner();
    let error = runner.run([("x", &Array::scalar(4, DType::F64)?)]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the result holds NaN, which no input did\n  in Sqrt \"root\", loop \"down\", cycle 3"
    );
    assert!(runner.run([("x", &Array::scalar(1e30, DType::F64)?)]).is_ok());
    Ok(())
}

#[test]
fn malformed_regions_are_refused_as_they_are_built() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [2])?;
    let yes = builder.constant(Array::scalar(true, DType::Bool)?);
    let message = |result: Result<[Value; 1]>| result.unwrap_err().to_string();
    let unequal =
        builder.named("pick", || builder.branch(&yes, || Ok([x.clone()]), || Ok([x.cast(DType::I8)?])));
    assert_eq!(
        message(unequal),
        "result 0 has type float32 in one branch and int8 in the other\n  in If \"pick\""
    );
    let changed = builder.repeat("widen", 2, [x.clone()], |_, [x]| Ok([x.cast(DType::F64)?]));
    assert!(message(changed).ends_with("must have type float32, but has type float64\n  in Loop \"widen\""));
    let measured = builder.repeat("measure", 2, [x.clone()], |_, [x]| Ok([x.tile(x.dims()?[0])?]));
    assert!(message(measured).contains("may change shape"));
    let mut inner = None;
    builder.repeat("leak", 1, [x.clone()], |_, [x]| Ok([inner.insert(x.exp()?).clone()]))?;
    assert!(inner.unwrap().exp().unwrap_err().to_string().contains("outside the loop"));
    Ok(())
}

#[test]
fn nesting_works_up_to_its_limit() -> Test {
    fn nest(x: Value, depth: usize) -> Result<[Value; 1]> {
        match depth {
            0 => Ok([x.try_add(1)?]),
            _ => x.builder().repeat("level", 1, [x.clone()], |_, [x]| nest(x, depth - 1)),
        }
    }
    let builder = Builder::new();
    let x = builder.input("x", DType::I64, SCALAR)?;
    assert!(nest(x.clone(), MAX_NESTING + 1).unwrap_err().to_string().contains("limit of 64"));
    let [y] = nest(x, MAX_NESTING)?;
    expect(&builder.finish([("y", y)])?, &[int(1)], &[int(2)])
}

#[test]
fn registers_compute_what_arrays_do() -> Test {
    use Func::*;
    let funcs =
        [Add, Sub, Mul, Div, FloorDiv, Rem, Fmod, Min, Max, Neg, Abs, Square, Sqrt, Floor, Not, And, Or, Xor];
    let funcs = funcs.into_iter().chain([Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual]);
    let types = [DType::Bool, DType::I32, DType::I64, DType::F32, DType::F64];
    for (dtype, [a, b]) in types.into_iter().flat_map(|dtype| {
        [[-7.5, 2.0], [9.0, -4.0], [3.0, 0.0], [f64::NAN, 1.0], [-1e30, -1.0]].map(|pair| (dtype, pair))
    }) {
        let maps = funcs.clone().filter(|func| func.result_type(dtype).is_some()).map(Map::func);
        let maps: Vec<_> = maps.chain(types.map(Map::cast)).collect();
        let (builder, [a, b]) = (Builder::new(), [a, b].map(|value| Array::scalar(value, dtype).unwrap()));
        let (x, y) = (builder.input("x", dtype, SCALAR)?, builder.constant(b.clone()));
        let limits = Limits { count: Some(builder.constant(int(1))), enter: None };
        let results = builder.general_loop("once", limits, &[x], |_, x| -> Result<Cycle> {
            let stacked =
                maps.iter().map(|map| builder.apply(map.clone(), &[&x[0], &y][..map.expr.inputs()]));
            Ok(Cycle {
                stacked: stacked.collect::<Result<_>>()?,
                carried: vec![y.clone()],
                ..Cycle::default()
            })
        })?;
        let eager = maps
            .iter()
            .map(|map| Array::apply(map.clone(), &[a.arg(), b.arg()][..map.expr.inputs()])?.reshape(1));
        let expected = eager.collect::<nd4r_array::Result<Vec<_>>>()?;
        expect(&builder.finish(results.into_iter().skip(1).map(|it| ("", it)))?, &[a], &expected)?;
    }
    Ok(())
}

#[test]
fn a_long_stretch_of_scalar_arithmetic() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::I64, SCALAR)?;
    let [y] = builder.repeat("long", 3, [x], |_, [x]| Ok([(0..20_000).try_fold(x, |x, _| x.try_add(1))?]))?;
    expect(&builder.finish([("y", y)])?, &[int(5)], &[int(60_005)])
}

#[test]
fn an_invariant_branch_is_hoisted() -> Test {
    let builder = Builder::new();
    let x = builder.input("x", DType::I64, [Dim::named("n")])?;
    let [total] = builder.repeat("sum", 3, [x.size_of()?], |_, [total]| {
        let [step] = builder.branch(&x.min(..)?.less(0)?, || Ok([x.max(..)?]), || Ok([x.sum(..)?]))?;
        Ok([total.try_add(step)?])
    })?;
    let graph = builder.finish([("total", total)])?;
    expect(&graph, &[ints(&[-1, 4], &[2])], &[int(14)])?;
    expect(&graph, &[ints(&[1, 4], &[2])], &[int(17)])
}
