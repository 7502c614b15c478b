//! Control flow from Enter, Merge, Switch, LoopCond, NextIteration and Exit.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Builder, Dataflow, Graph, Result};

use crate::{
    control::collatz_steps,
    support::{SCALAR, Test, expect, int},
};

type Add = fn(&mut Dataflow<'_>);

/// Nested frames with a branch inside, as in `control::collatz`.
const COLLATZ: &[Add] = &[
    |it| {
        _ = it
            .enter("n in", "n", "starts")
            .enter("i in", "zero", "starts")
            .enter("total in", "zero", "starts")
    },
    |it| _ = it.merge("i", ["i in", "i next"]).merge("total", ["total next", "total in"]),
    |it| _ = it.compute("start", ["i"], |[i]| i.try_add(1)),
    |it| {
        _ = it.compute("more", ["start", "n in"], |[start, n]| start.less_equal(n)).loop_cond("outer", "more")
    },
    |it| _ = it.switch("start?", "start", "outer").switch("total?", "total", "outer"),
    |it| _ = it.next_iteration("i next", "start?:1").exit("result", "total?:0").exit("past", "start?:0"),
    |it| _ = it.enter("v in", "start?:1", "steps").merge("v", ["v in", "v next"]),
    |it| _ = it.enter("s in", "total?:1", "steps").merge("s", ["s in", "s next"]),
    |it| _ = it.compute("big", ["v"], |[v]| v.greater(1)).loop_cond("inner", "big"),
    |it| _ = it.switch("v?", "v", "inner").switch("s?", "s", "inner"),
    |it| _ = it.compute("even", ["v?:1"], |[v]| v.try_rem(2)?.equal(0)).switch("side", "v?:1", "even"),
    |it| _ = it.compute("half", ["side:1"], |[v]| v.trunc_divide(2)),
    |it| _ = it.compute("triple", ["side:0"], |[v]| v.try_mul(3)?.try_add(1)),
    |it| _ = it.merge("joined", ["half", "triple"]).next_iteration("v next", "joined"),
    |it| _ = it.compute("counted", ["s?:1"], |[s]| s.try_add(1)).next_iteration("s next", "counted"),
    |it| _ = it.exit("s out", "s?:0").next_iteration("total next", "s out"),
];

fn build<'a>(parts: impl IntoIterator<Item = &'a Add>, results: [&str; 2]) -> Result<Graph> {
    let builder = Builder::new();
    let mut flow = Dataflow::new(&builder);
    parts.into_iter().for_each(|add| add(&mut flow));
    flow.value("n", builder.input("n", DType::I64, SCALAR)?).value("zero", builder.constant(int(0)));
    let values = flow.finish(results)?;
    builder.finish(results.into_iter().zip(values))
}

#[test]
fn nested_frames_give_the_same_answer_in_any_order() -> Test {
    for step in [1, 3, 7, 15] {
        let graph = build(
            (0..COLLATZ.len()).map(|place| &COLLATZ[(step + place * step) % COLLATZ.len()]),
            ["result", "past"],
        )?;
        [0, 12]
            .into_iter()
            .try_for_each(|n| expect(&graph, &[int(n)], &[int(collatz_steps(n)), int(n + 1)]))?;
    }
    Ok(())
}

#[test]
fn a_dead_side_does_not_run_and_one_condition_serves_twice() -> Test {
    let network: Add = |it| {
        it.compute("zero?", ["n"], |[n]| n.equal(0)).switch("first", "n", "zero?");
        it.compute("checked", ["first:1"], |[n]| n.reshape(1)?.take(n, 0))
            .merge("once", ["first:0", "checked"]);
        it.switch("second", "once", "zero?").compute("sum", ["second:0", "n"], |[a, b]| a.try_add(b));
        it.merge("twice", ["sum", "second:1"]);
    };
    let graph = build([&network], ["once", "twice"])?;
    expect(&graph, &[int(5)], &[int(5), int(10)])?;
    expect(&graph, &[int(0)], &[int(0), int(0)])
}

#[test]
fn malformed_frames_are_refused_by_name() {
    let faults: [(Add, &str); 8] = [
        (|it| _ = it.exit("bad", "n"), "no Enter"),
        (|it| _ = it.compute("bad", ["n", "v"], |[a, b]| a.try_add(b)), "different frames"),
        (|it| _ = it.compute("bad", ["bad"], |[a]| a.exp()), "has no Merge"),
        (|it| _ = it.compute("bad", ["half", "triple"], |[a, b]| a.try_add(b)), "different branches"),
        (|it| _ = it.merge("bad", ["half", "v"]), "two sides"),
        (|it| _ = it.enter("bad", "n", "lonely"), "no LoopCond"),
        (|it| _ = it.exit("bad", "v"), "output 0 of a Switch"),
        (|it| _ = it.switch("bad", "v:2", "inner"), "no node gives \"v:2\""),
    ];
    for (fault, words) in faults {
        let message = build(COLLATZ.iter().chain([&fault]), ["result", "past"]).unwrap_err().to_string();
        assert!(message.contains(words) && message.ends_with("\"bad\""), "{message}");
    }
    assert!(build(COLLATZ, ["result", "total"]).unwrap_err().to_string().contains("outside all frames"));
}
