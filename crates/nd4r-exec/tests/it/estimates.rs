//! Estimates, held to what a budget counts in a real run.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_exec::{Estimate, Given, Options, Program, Unknown};
use nd4r_graph::{Builder, Dim, Graph, Result, Value};
use nd4r_memory::Budget;
use nd4r_ops::{Integers, movement::Reshape};

use crate::support::{SCALAR, Test, in_own_process, int};

const LEN: usize = 1 << 16;
const BYTES: usize = 4 * LEN;

/// A graph of a vector `x` and a number `n`.
fn graph(build: impl FnOnce(&Builder, Value, Value) -> Result<Value>) -> Graph {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, [Dim::named("len")]).unwrap();
    let y = build(&builder, x, builder.input("n", DType::I64, SCALAR).unwrap()).unwrap();
    builder.finish([("y", y)]).unwrap()
}

fn estimate(graph: &Graph, n: Option<i64>) -> Estimate {
    let n = n.map(int);
    let given = [("x", Given::from([LEN]))].into_iter().chain(n.as_ref().map(|n| ("n", n.into())));
    Program::compile(graph.clone()).unwrap().estimate(given).unwrap()
}

fn unknowns(estimate: &Estimate) -> Vec<Unknown> {
    estimate.caveats.iter().map(|caveat| caveat.unknown).collect()
}

fn growing() -> Graph {
    graph(|builder, x, n| {
        let [all] = builder.repeat("grow", n, [x.clone()], |_, [all]| Ok([concat([&all, &x], 0)?]))?;
        Ok(all.max(..)?)
    })
}

fn branching() -> Graph {
    graph(|builder, x, n| {
        let [y] = builder.branch(&n.less(5)?, || Ok([x.tile([4])?]), || Ok([x.exp()?]))?;
        Ok(y.cumsum(0)?)
    })
}

fn repeating() -> Graph {
    graph(|builder, x, n| {
        let [x] = builder.repeat("outer", n, [x], |_, [x]| {
            builder.repeat("inner", 3, [x], |_, [x]| Ok([x.flip(0)?.cumsum(0)?]))
        })?;
        Ok(x)
    })
}

#[test]
fn a_run_needs_what_was_estimated() {
    // Another test's blocks in the cache would blur the limits.
    in_own_process("estimates::a_run_needs_what_was_estimated", || {
        let graphs = [
            graph(|_, x, _| Ok((0..8).try_fold(x.clone(), |y, _| y.flip(0)?.cumsum(0)?.try_mul(&x))?)),
            graph(|_, x, _| {
                Ok(x.reshape([-1, 256])?.matmul(x.reshape([256, -1])?)?.softmax(0)?.transpose()?)
            }),
            graph(|builder, x, n| {
                let shape = stack([&n, &builder.constant(int(-1))], 0)?;
                let reshape = Reshape { shape: Integers::Input(1), zero_copies: false };
                Ok(builder.apply(reshape, &[&x.narrow(0, 0, 14 << 12)?, &shape])?.sum(0)?)
            }),
            graph(|builder, x, _| {
                let rows = x.reshape([64, -1])?;
                let first = rows.take(0, 0)?;
                Ok(builder.scan("sums", [first], [rows], |[sum], [row]| Ok(([sum.try_add(row)?], [sum])))?.1
                    [0]
                .clone())
            }),
            graph(|builder, x, n| {
                let empty = builder.list(DType::F32, &[])?;
                builder.repeat("list", n, [empty], |_, [list]| Ok([list.list_append(&x)?]))?[0].list_concat(0)
            }),
            growing(),
            branching(),
            repeating(),
        ];
        let x = Array::zeros(&[LEN], DType::F32).unwrap();
        for (graph, n) in graphs.iter().flat_map(|graph| [(graph, 2), (graph, 7)]) {
            let (estimate, program) = (estimate(graph, Some(n)), Program::compile(graph.clone()).unwrap());
            assert_eq!((estimate.inputs, unknowns(&estimate)), (BYTES + 8, vec![]), "{graph}");
            let fits = |percent: usize| {
                let budget = Budget::new(estimate.runner_bytes() * percent / 100);
                nd4r_memory::trim();
                budget.enter(|| program.runner().run([("x", &x), ("n", &int(n))])).is_ok()
            };
            assert_eq!((fits(95), fits(102)), (false, true), "{n}\n{estimate}{}", program.graph());
        }
    });
}

#[test]
fn an_estimate_takes_no_memory_for_activations() -> Test {
    let options = Options { budget: Budget::new(10_000), ..Options::default() };
    let program = Program::compile_with(repeating(), options)?;
    let estimate = program
        .budget()
        .enter(|| program.estimate([("x", Given::from([1 << 40])), ("n", (&int(9)).into())]))?;
    assert!(estimate.activations >= 2 << 42);
    Ok(())
}

#[test]
fn steps_are_listed_with_their_loops_and_calls() {
    let estimate = estimate(&repeating(), Some(1_000_000_000_000));
    let frames: Vec<_> = estimate.frames.iter().map(|it| (&*it.name, it.cycles, it.is_exact)).collect();
    assert_eq!(frames, [("outer", 1_000_000_000_000, true), ("inner", 3, true)]);
    let [step] = &estimate.steps[..] else { panic!("{:?}", estimate.steps) };
    assert_eq!(
        (&step.shape[..], step.bytes, step.calls, &step.frames[..]),
        (&[LEN][..], BYTES, 3e12, &[0, 1][..])
    );
}

#[test]
fn a_known_condition_is_followed_to_its_end() {
    let halving = graph(|builder, x, n| {
        let body = |[n, x]: [Value; 2]| Ok([n.floor_divide(2)?, x.cumsum(0)?]);
        Ok(builder.while_loop("halve", [n, x], |[n, _]| Ok(n.greater(0)?), body)?[1].clone())
    });
    let (known, unknown) = (estimate(&halving, Some(1000)), estimate(&halving, None));
    assert_eq!((known.frames[0].cycles, unknowns(&known)), (10, vec![]));
    assert_eq!((unknown.frames[0].is_exact, unknowns(&unknown)), (false, vec![Unknown::Cycles]));
    assert_eq!(estimate(&halving, Some(0)).frames[0].cycles, 0);
}

#[test]
fn one_cycle_does_not_settle_the_conditions_of_the_others() {
    let nested = graph(|builder, _, n| {
        let [sum] = builder.repeat("outer", 1000, [n], |i, [sum]| {
            let [rest] =
                builder.while_loop("inner", [i], |[i]| Ok(i.greater(6)?), |[i]| Ok([i.floor_divide(2)?]))?;
            Ok([sum.try_add(rest)?])
        })?;
        Ok(sum)
    });
    let exact: Vec<_> = estimate(&nested, Some(0)).frames.iter().map(|frame| frame.is_exact).collect();
    assert_eq!(exact, [true, false]);
}

#[test]
fn what_depends_on_data_is_said() {
    assert_eq!(unknowns(&estimate(&growing(), None)), [Unknown::Cycles, Unknown::Growth]);

    let either = estimate(&branching(), None);
    assert_eq!(unknowns(&either), [Unknown::Branch]);
    assert!(either.activations >= estimate(&branching(), Some(0)).activations);

    let late = graph(|builder, x, _| {
        let hits = builder.named("hits", || x.argwhere())?;
        Ok(x.tile([3])?.cumsum(0)?.max(..)?.try_add(hits.cumsum(0)?.sum(..)?)?)
    });
    let late = estimate(&late, None);
    assert_eq!(unknowns(&late), [Unknown::Shape]);
    assert!(late.activations >= 3 * BYTES && late.to_string().contains("hits"), "{late}");
}

#[test]
fn bad_shapes_are_errors() -> Test {
    let program = Program::compile(graph(|_, x, _| Ok(x.reshape([-1, 256])?.exp()?)))?;
    let refusal =
        |given: &[(&str, &[usize])]| program.estimate(given.iter().copied()).unwrap_err().to_string();
    assert!(refusal(&[]).contains("x: float32[len] is not fixed"));
    assert!(refusal(&[("x", &[2, 2])]).contains("must be float32[len]"));
    assert!(refusal(&[("z", &[2])]).contains("no input is named"));
    assert!(refusal(&[("x", &[256]), ("x", &[256])]).contains("twice"));
    assert!(refusal(&[("x", &[100])]).contains("in Reshape"));
    assert!(program.estimate([("x", [usize::MAX])]).is_err());
    Ok(())
}
