//! The structure of graphs: order, scopes, versions and what is refused.

use nd4r_array::{Array, DType, Shape, Tolerance, compare};
use nd4r_onnx::Model;
use nd4r_ops::{Binding, Context, Fact, Inferred, Op, PerOutput, Registry, Step};

use crate::{Test, array, refusal, run, writer::*};

fn of_x(opset: i64, nodes: &[Message]) -> Vec<u8> {
    model(opset, graph(&[input("x", FLOAT, &[-1, -1])], nodes, &["y"]))
}

#[test]
fn nodes_may_come_in_any_order_and_axes_of_one_name_may_differ() -> Test {
    let bytes = of_x(17, &[node("Add", &["h", "x"], &["y"]), node("Relu", &["x"], &["h"])]);
    assert_eq!(
        run(Model::from_bytes(&bytes)?, &[array(&[-1.0, 2.0], &[1, 2])])?,
        [array(&[-1.0, 4.0], &[1, 2])]
    );
    Ok(())
}

#[test]
fn everything_unsupported_is_listed_at_once() {
    let branch = graph(&[], &[node("Nested", &[], &["a"])], &["a"]);
    let nodes = [
        node("Frobnicate", &["x"], &["h"]),
        node("Gelu", &["h"], &["g"]).bytes(7, "com.example"),
        node("Cast", &["g"], &["c"]).with_int("to", 8),
        node("If", &["c"], &["y"]).with_graph("then_branch", branch),
    ];
    let listed = "element type string, operator Frobnicate, operator Nested, operator com.example.Gelu, opset 99 (expected 7 to 29)";
    assert_eq!(refusal(&of_x(99, &nodes)), format!("the model uses what nd4r does not support: {listed}"));
}

#[test]
fn malformed_graphs_are_refused_with_the_cause() {
    let relu = |from, to| node("Relu", &[from], &[to]);
    let cases = [
        (vec![relu("h", "y"), relu("y", "h")], "the graph has a cycle, through the nodes [\"y\", \"h\"]"),
        (
            vec![relu("x", "y"), node("Constant", &[], &["x"]).with_int("value_int", 1)],
            "\"x\" is already an input or an initialiser\n  in Constant \"x\"",
        ),
        (vec![relu("x", "y"), relu("x", "y")], "two nodes define \"y\""),
        (
            vec![relu("z", "y")],
            "\"z\" is used, but no input, initialiser or node defines it\n  in Relu \"y\"",
        ),
        (vec![relu("x", "y").with_int("alpha", 1)], "attribute \"alpha\" is not supported\n  in Relu \"y\""),
        (
            vec![node("Identity", &["x", "x"], &["y"])],
            "input 1 is one too many, or an attribute takes its place\n  in Identity \"y\"",
        ),
        (
            vec![node("Flatten", &["x"], &["y"]).with_ints("axis", &[1])],
            "attribute axis must be of type Int\n  in Flatten \"y\"",
        ),
    ];
    for (nodes, message) in cases {
        assert_eq!(refusal(&of_x(17, &nodes)), message);
    }
}

#[test]
fn graphs_nest_up_to_the_limit() -> Test {
    let nested = |depth| {
        let leaf = graph(&[], &[node("Neg", &["x"], &["y"])], &["y"]);
        let branch = |inner| {
            node("If", &["c"], &["y"])
                .with_graph("then_branch", inner)
                .with_graph("else_branch", leaf.clone())
        };
        let inner = (1..depth).fold(leaf.clone(), |inner, _| graph(&[], &[branch(inner)], &["y"]));
        model(17, graph(&[input("x", FLOAT, &[]), input("c", BOOL, &[])], &[branch(inner)], &["y"]))
    };
    assert_eq!(
        run(Model::from_bytes(&nested(30))?, &[array(&[2.0], &[]), Array::scalar(true, DType::Bool)?])?,
        [array(&[-2.0], &[])]
    );
    assert!(refusal(&nested(500)).contains("nest deeper than the limit of 30"));
    Ok(())
}

#[test]
fn softmax_follows_its_opset() -> Test {
    for (opset, share) in [(11, 1.0 / 6.0), (13, 1.0 / 2.0)] {
        let bytes = model(
            opset,
            graph(
                &[input("x", FLOAT, &[1, 2, 3])],
                &[node("Softmax", &["x"], &["y"]).with_int("axis", 1)],
                &["y"],
            ),
        );
        let found = run(Model::from_bytes(&bytes)?, &[array(&[4.0; 6], &[1, 2, 3])])?;
        assert!(compare(&found[0], &array(&[share; 6], &[1, 2, 3]), Tolerance::new(1e-6, 0.0))?.matches());
    }
    Ok(())
}

#[test]
fn a_loop_shadows_an_outer_name_and_may_run_no_cycle() -> Test {
    let inputs = [input("i", INT64, &[]), input("c", BOOL, &[]), input("x", FLOAT, &[])];
    let body = graph(&inputs, &[node("Add", &["x", "x"], &["twice"])], &["c", "twice", "x", "i"]);
    let nodes = [node("Loop", &["n", "", "x"], &["last", "all", "counters"]).with_graph("body", body)];
    let bytes = model(
        17,
        graph(&[input("n", INT64, &[]), input("x", FLOAT, &[-1])], &nodes, &["last", "all", "counters"]),
    );
    let cycles = |count| {
        run(Model::from_bytes(&bytes)?, &[Array::scalar(count, DType::I64)?, array(&[1.0, 3.0], &[2])])
    };
    let counters = |all: &[i64]| Array::from_slice(all, &[all.len()]).unwrap();
    assert_eq!(
        cycles(2)?,
        [array(&[4.0, 12.0], &[2]), array(&[1.0, 3.0, 2.0, 6.0], &[2, 2]), counters(&[0, 1])]
    );
    assert_eq!(cycles(0)?, [array(&[1.0, 3.0], &[2]), array(&[], &[0, 2]), counters(&[])]);
    Ok(())
}

#[derive(Debug, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Stamp {
    with: i16,
}

impl Op for Stamp {
    fn types(&self, _: &[DType]) -> nd4r_ops::Result<PerOutput<DType>> {
        Ok([DType::F32].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> nd4r_ops::Result<Inferred> {
        Ok(Inferred::one(inputs[0].shape()))
    }

    fn bind(&self, _: &[Fact<'_>], shapes: &[Shape], _: &Context) -> nd4r_ops::Result<Binding> {
        let with = f32::from(self.with);
        let step = Step::new(shapes, move |mut call| {
            call.output(0).fill(with);
            Ok(())
        });
        step.map(Binding::Step)
    }
}

#[test]
fn a_node_of_another_domain_comes_from_the_registry() -> Test {
    let mut registry = Registry::default();
    registry.register::<Stamp>();
    let stamp = |attribute| {
        let bytes = of_x(17, &[node("Stamp", &["x"], &["y"]).bytes(7, "com.example").with_int(attribute, 7)]);
        run(Model::from_bytes(&bytes)?.with_ops(registry.clone()), &[array(&[0.0], &[1, 1])])
    };
    assert_eq!(stamp("with")?, [array(&[7.0], &[1, 1])]);
    assert!(stamp("width").unwrap_err().to_string().contains("bad attributes for Stamp"));
    Ok(())
}
