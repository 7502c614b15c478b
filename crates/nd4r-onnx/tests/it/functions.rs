//! The functions that a model defines.

use nd4r_onnx::Model;

use crate::{Test, array, refusal, run, writer::*};

fn call(name: &str, inputs: &[&str], output: &str) -> Message {
    node(name, inputs, &[output]).bytes(7, "local")
}

/// A function from `a` and `b` to `c`.
fn function(name: &str, nodes: &[Message]) -> Message {
    Message::default().bytes(1, name).each(4, ["a", "b"]).bytes(5, "c").each(7, nodes).bytes(10, "local")
}

fn with_functions(nodes: &[Message], functions: impl IntoIterator<Item = Message>) -> Vec<u8> {
    Message(model(17, graph(&[input("x", FLOAT, &[-1])], nodes, &["y"]))).each(25, functions).0
}

fn answer(bytes: &[u8]) -> Test<Vec<f32>> {
    Ok(run(Model::from_bytes(bytes)?, &[array(&[-4.0, 2.0], &[2])])?[0].to_vec()?)
}

#[test]
fn attributes_come_from_the_call_or_a_default_or_nowhere() -> Test {
    let refer = |name: &str, to: &str| Message::default().bytes(1, name).int(20, 1).bytes(21, to);
    let leak = function("Leak", &[node("LeakyRelu", &["a"], &["c"]).bytes(5, refer("alpha", "slope"))]);
    let with_default = leak.clone().bytes(11, float_attribute("slope", 0.5));
    let (plain, given) = (call("Leak", &["x"], "y"), call("Leak", &["x"], "y").with_float("slope", 2.0));
    assert_eq!(answer(&with_functions(&[given], [with_default.clone()]))?, [-8.0, 2.0]);
    let plain = [plain];
    assert_eq!(answer(&with_functions(&plain, [with_default.clone()]))?, [-2.0, 2.0]);
    assert_eq!(answer(&with_functions(&plain, [leak.clone().bytes(6, "slope")]))?, [-0.04, 2.0]);
    assert!(
        refusal(&with_functions(&plain, [leak])).contains("refers to \"slope\", which no function declares")
    );

    // The reference is passed on, from inside a branch.
    let branch = graph(&[], &[call("Leak", &["a"], "r").bytes(5, refer("slope", "outer"))], &["r"]);
    let choice = node("If", &["t"], &["c"])
        .with_graph("then_branch", branch.clone())
        .with_graph("else_branch", branch);
    let truth = [node("Size", &["a"], &["n"]), node("Equal", &["n", "n"], &["t"]), choice];
    let functions = [function("Outer", &truth).bytes(6, "outer"), with_default];
    let outer = |name| [call("Outer", &["x"], "y").with_float(name, 3.0)];
    assert_eq!(answer(&with_functions(&outer("outer"), functions.clone()))?, [-12.0, 2.0]);
    assert!(refusal(&with_functions(&outer("other"), functions)).contains("has no attribute \"other\""));
    Ok(())
}

#[test]
fn overloads_differ_and_inputs_may_be_left_out() -> Test {
    let functions = [
        function("F", &[node("Clip", &["a", "", "b"], &["c"])]),
        function("F", &[node("Neg", &["a"], &["c"])]).bytes(13, "minus"),
    ];
    let nodes = [call("F", &["x"], "h"), call("F", &["h"], "y").bytes(8, "minus")];
    assert_eq!(answer(&with_functions(&nodes, functions))?, [4.0, -2.0]);
    Ok(())
}

#[test]
fn a_body_has_its_own_names_and_opsets() -> Test {
    let clip = [node("Clip", &["a"], &["c"]).with_float("max", 1.0)];
    let (old, main) =
        (function("F", &clip).bytes(9, Message::default().int(2, 10)), [call("F", &["x"], "y")]);
    assert_eq!(answer(&with_functions(&main, [old]))?, [-4.0, 1.0]);
    assert_eq!(
        refusal(&with_functions(&main, [function("F", &clip)])),
        "attribute \"max\" is not supported\n  in Clip \"c\"\n  in F \"y\""
    );
    let peeking = function("F", &[node("Neg", &["x"], &["c"])]);
    assert!(refusal(&with_functions(&main, [peeking])).starts_with("\"x\" is used, but"));
    let unknown = |name, operator| function(name, &[node(operator, &["a"], &["c"])]);
    assert!(
        refusal(&with_functions(&main, [unknown("F", "Used"), unknown("G", "Unused")]))
            .ends_with(": operator Used")
    );
    Ok(())
}

#[test]
fn calls_that_would_not_end_are_refused() -> Test {
    let chain = |len: usize, twice: bool| {
        let link = |number: usize| {
            let next = format!("F{}", number + 1);
            let second = if twice { call(&next, &["h"], "c") } else { node("Neg", &["h"], &["c"]) };
            function(&format!("F{number}"), &[call(&next, &["a"], "h"), second])
        };
        let last = function(&format!("F{len}"), &[node("Neg", &["a"], &["c"])]);
        with_functions(&[call("F1", &["x"], "y")], (1..len).map(link).chain([last]))
    };
    assert_eq!(answer(&chain(64, false))?, [-4.0, 2.0]);
    assert!(refusal(&chain(65, false)).contains("nest deeper than the limit of 64"));
    assert!(refusal(&chain(10_000, false)).contains("nest deeper than the limit of 64"));
    assert!(refusal(&chain(64, true)).contains("expand beyond the limit of 1048576 nodes"));
    let [f, g] = [("F", "G"), ("G", "F")].map(|(name, other)| function(name, &[call(other, &["a"], "c")]));
    let main = [call("F", &["x"], "y")];
    assert!(refusal(&with_functions(&main, [f.clone(), g.clone()])).contains("\"F\" calls itself"));
    assert!(refusal(&with_functions(&main, [f, g.clone(), g])).contains("two functions are named \"G\""));
    Ok(())
}

fn graph_reference(name: &str, to: &str) -> Message {
    Message::default().bytes(1, name).int(20, 5).bytes(21, to)
}

/// Gives the result of its attribute `body`, which it uses twice. It has a name `h` of its own.
fn chooser() -> Message {
    let choice = node("If", &["t"], &["c"])
        .each(5, ["then_branch", "else_branch"].map(|it| graph_reference(it, "body")));
    function("Choose", &[node("Size", &["a"], &["h"]), node("Equal", &["h", "h"], &["t"]), choice])
}

fn default_body(nodes: &[Message]) -> Message {
    Message::default().bytes(1, "body").int(20, 5).bytes(6, graph(&[], nodes, &["r"]))
}

#[test]
fn a_graph_that_is_passed_sees_the_names_of_its_caller() -> Test {
    let body = graph(&[], &[node("Add", &["h", "h"], &["r"])], &["r"]);
    let relay = function("Relay", &[call("Choose", &["a"], "c").bytes(5, graph_reference("body", "inner"))]);
    let seven = default_body(&[node("Constant", &[], &["r"]).with_float("value_float", 7.0)]);
    let functions = [chooser().bytes(11, seven), relay.bytes(6, "inner")];
    for (last, expected) in [
        (call("Choose", &["x"], "y").with_graph("body", body.clone()), &[8.0, -4.0][..]),
        (call("Relay", &["x"], "y").with_graph("inner", body), &[8.0, -4.0]),
        (call("Relay", &["x"], "y"), &[7.0]),
    ] {
        assert_eq!(
            answer(&with_functions(&[last, node("Neg", &["x"], &["h"])], functions.clone()))?,
            expected
        );
    }
    Ok(())
}

#[test]
fn graphs_that_are_passed_do_not_evade_the_limits() {
    let main = [call("Choose", &["x"], "y")];
    let again = [node("Constant", &[], &["k"]).with_int("value_int", 0), call("Choose", &["k"], "r")];
    assert!(
        refusal(&with_functions(&main, [chooser().bytes(11, default_body(&again))])).contains("limit of 64")
    );

    // Each level doubles the copies of a graph of one megabyte.
    let large = graph(&[], &[node("Neg", &["x"], &["r"])], &["r"]).with_weight(floats(
        &"w".repeat(1 << 20),
        &[],
        &[0.0],
    ));
    let around = |inner, output: &str| call("Choose", &["x"], output).with_graph("body", inner);
    let nested = (0..8).fold(large, |inner, _| graph(&[], &[around(inner, "r")], &["r"]));
    assert!(
        refusal(&with_functions(&[around(nested, "y")], [chooser().bytes(6, "body")]))
            .contains("expand beyond")
    );
}
