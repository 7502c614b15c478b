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
