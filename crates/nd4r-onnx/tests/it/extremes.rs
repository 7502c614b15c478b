//! Models on which a shortcut would give a wrong answer without a word.

use nd4r_array::Array;
use nd4r_onnx::Model;

use crate::{Test, array, refusal, run, writer::*};

#[test]
fn a_quantised_product_too_deep_for_int32_does_not_wrap() -> Test {
    const DEPTH: usize = 40_000;
    const UINT8: i64 = 2;
    let nodes = [
        node("DequantizeLinear", &["x", "scale"], &["left"]),
        node("DequantizeLinear", &["w", "scale"], &["right"]),
        node("MatMul", &["left", "right"], &["y"]),
    ];
    let graph = graph(&[input("x", UINT8, &[1, DEPTH as i64])], &nodes, &["y"])
        .with_weight(tensor("w", UINT8, &[DEPTH as i64, 2]).bytes(9, vec![255; 2 * DEPTH]))
        .with_weight(floats("scale", &[], &[1.0]));
    let y = run(Model::from_bytes(&model(19, graph))?, &[Array::from_vec(vec![255u8; DEPTH], &[1, DEPTH])?])?;
    let expected = 255.0 * 255.0 * DEPTH as f32;
    assert!(y[0].to_vec::<f32>()?.iter().all(|sum| (sum / expected - 1.0).abs() < 1e-4), "{y:?}");
    Ok(())
}

#[test]
fn attributes_of_a_convolution_must_agree() -> Test {
    let conv = |conv: Message| {
        model(19, graph(&[input("x", FLOAT, &[1, 1, 3]), input("w", FLOAT, &[1, 1, -1])], &[conv], &["y"]))
    };
    let plain = || node("Conv", &["x", "w"], &["y"]);
    let padded = plain().with_text("auto_pad", "SAME_UPPER").with_ints("pads", &[2, 2]);
    assert!(refusal(&conv(padded)).contains("but pads is [2, 2]"));
    let x = array(&[1.0, 2.0, 3.0], &[1, 1, 3]);
    let with_kernel = |size| {
        run(Model::from_bytes(&conv(plain().with_ints("kernel_shape", &[size])))?, &[x.clone(), x.clone()])
    };
    assert_eq!(with_kernel(3)?, [array(&[14.0], &[1, 1, 1])]);
    assert!(with_kernel(2).unwrap_err().to_string().contains("the weights must have shape"));
    Ok(())
}

/// Runs `nodes` in two cycles, in which `grown` is `x` and then what `growth` makes of it. Gives the sum of each cycle's `out`.
fn while_growing(growth: Message, nodes: &[Message], x: &Array) -> Test<Array> {
    let ports = [input("i", INT64, &[]), input("go", BOOL, &[]), unshaped("grown", FLOAT)];
    let nodes = [nodes, &[growth, node("ReduceSum", &["out"], &["sum"]).with_int("keepdims", 0)]].concat();
    let cycles = node("Loop", &["two", "", "x"], &["last", "y"]);
    let cycles = cycles.with_graph("body", graph(&ports, &nodes, &["go", "next", "sum"]));
    let dims: Vec<_> = x.shape().iter().map(|&size| size as i64).collect();
    let graph = graph(&[input("x", FLOAT, &dims)], &[cycles], &["y"]).with_weight(integers("two", &[], &[2]));
    Ok(run(Model::from_bytes(&model(21, graph))?, std::slice::from_ref(x))?.remove(0))
}

#[test]
fn weights_and_scales_may_change_shape_in_a_loop() -> Test {
    let longer = || node("Concat", &["grown", "x"], &["next"]).with_int("axis", 0);
    let conv = node("Conv", &["x", "grown"], &["out"]).with_ints("kernel_shape", &[2]);
    assert_eq!(while_growing(longer(), &[conv], &array(&[1.0, 2.0], &[1, 1, 2]))?, array(&[5.0, 10.0], &[2]));

    // The second cycle has two rows of codes, and a scale for each.
    let nodes = [
        node("Cast", &["grown"], &["codes"]).with_int("to", 3),
        node("ReduceMax", &["grown", "last_axis"], &["scales"]).with_int("keepdims", 0),
        node("Constant", &[], &["last_axis"]).with_ints("value_ints", &[1]),
        node("DequantizeLinear", &["codes", "scales"], &["out"]).with_int("axis", 0),
    ];
    assert_eq!(while_growing(longer(), &nodes, &array(&[1.0, 2.0], &[1, 2]))?, array(&[6.0, 12.0], &[2]));
    Ok(())
}

#[test]
fn a_rank_may_change_in_a_loop() -> Test {
    let nodes = [
        node("Constant", &[], &["first"]).with_ints("value_ints", &[0]),
        node("Einsum", &["grown", "x"], &["out"]).with_text("equation", "...i,i->..."),
    ];
    let deeper = node("Unsqueeze", &["grown", "first"], &["next"]);
    assert_eq!(while_growing(deeper, &nodes, &array(&[1.0, 2.0], &[2]))?, array(&[5.0, 5.0], &[2]));
    Ok(())
}
