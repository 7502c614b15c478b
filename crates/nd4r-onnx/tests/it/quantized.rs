//! Small element types in files, and what the node tests leave out of casts and quantisation.

use nd4r_array::{Array, DType, Tolerance, compare, prelude::*};
use nd4r_onnx::Model;

use crate::{Test, array, refusal, run, writer::*};

fn assert_same(found: &Array, expected: &[f32]) {
    let comparison = compare(found, &array(expected, &[expected.len()]), Tolerance::EXACT).unwrap();
    assert!(comparison.matches(), "{found} is not {expected:?}");
}

fn of_weight(weight: Message) -> Vec<u8> {
    model(28, graph(&[], &[node("Identity", &["w"], &["y"])], &["y"]).with_weight(weight))
}

#[test]
fn codes_of_less_than_a_byte_are_unpacked() -> Test {
    let (int4, int2, float6) = (22, 26, 27);
    for (weight, dtype, expected) in [
        (tensor("w", int4, &[3]).bytes(9, [0x87, 0x0F]), DType::I4, &[7.0, -8.0, -1.0][..]),
        (tensor("w", int2, &[5]).int(5, 0b1110_0100).int(5, 1), DType::I2, &[0.0, 1.0, -2.0, -1.0, 1.0]),
        (tensor("w", float6, &[3]).bytes(9, [0xC8, 0x1F, 0x00]), DType::F6E2M3, &[1.0, -7.5, 0.125]),
        (tensor("w", float6, &[2]).int(5, 8).int(5, 63), DType::F6E2M3, &[1.0, -7.5]),
    ] {
        let found = run(Model::from_bytes(&of_weight(weight))?, &[])?;
        assert_eq!(found[0].dtype(), dtype);
        assert_same(&found[0], expected);
    }
    let short = of_weight(tensor("w", int4, &[1 << 40]).bytes(9, [0]));
    assert!(refusal(&short).contains("needs 549755813888 bytes of data, but has 1"));
    Ok(())
}

#[test]
fn casts_follow_their_version_and_rounding() -> Test {
    let (inf, nan, tiny) = (f32::INFINITY, f32::NAN, 2f32.powi(-64) * 2f32.powi(-63));
    let cast = |to| node("Cast", &["x"], &["y"]).with_int("to", to);
    let rounding =
        |mode: &str| cast(24).bytes(5, Message::default().bytes(1, "round_mode").int(20, 3).bytes(4, mode));
    for (opset, node, expected) in [
        (23, cast(18), [0.0, 1.25, 1.5, 240.0, nan]),
        (24, cast(18), [0.0, 1.25, 1.5, 240.0, 240.0]),
        (24, rounding("up"), [tiny, 2.0, 2.0, 1024.0, 2f32.powi(127)]),
        (24, rounding("down"), [tiny, 1.0, 1.0, 512.0, 2f32.powi(127)]),
        (24, rounding("nearest").with_int("saturate", 0), [nan, 1.0, 2.0, 1024.0, nan]),
    ] {
        let bytes = model(opset, graph(&[input("x", FLOAT, &[5])], &[node], &["y"]));
        assert_same(
            &run(Model::from_bytes(&bytes)?, &[array(&[0.0, 1.25, 1.5, 1000.0, inf], &[5])])?[0],
            &expected,
        );
    }
    Ok(())
}

#[test]
fn inconsistent_quantisation_is_refused() {
    let of = |operator| node(operator, &["x", "x", "x"], &["y"]);
    for (node, words) in [
        (
            of("QuantizeLinear").with_int("output_dtype", 3),
            "output_dtype is int8, but the zero point is float32",
        ),
        (of("QuantizeLinear"), "cannot quantise to float32"),
        (of("DequantizeLinear").with_int("output_dtype", 6), "cannot dequantise to int32"),
        (of("MatMulInteger"), "the codes must be uint8 or int8, but are float32"),
        (of("Pack").with_int("bits", 9), "bits, from 1 to 8"),
    ] {
        let message = refusal(&model(29, graph(&[input("x", FLOAT, &[1])], &[node], &["y"])));
        assert!(message.contains(words) && message.contains("\"y\""), "{message}");
    }
}

/// Runs a node of ONNX Runtime's domain on `x` and on constants.
fn microsoft(node: Message, x: Array, weights: &[Message]) -> Test<Array> {
    let port = unshaped("x", if x.dtype() == DType::I64 { INT64 } else { FLOAT });
    let graph = graph(&[port], &[node.bytes(7, "com.microsoft")], &["y"]).each(5, weights);
    let bytes = Message(model(21, graph)).bytes(8, Message::default().bytes(1, "com.microsoft").int(2, 1));
    Ok(run(Model::from_bytes(&bytes.0)?, &[x])?[0].ravel()?)
}

#[test]
fn rows_of_a_few_bits_are_picked_and_decoded() -> Test {
    let gather = |scales: &[i64]| {
        let weights = [
            tensor("w", 2, &[2, 2]).bytes(9, [0, 0, 0x9A, 0x70]),
            floats("s", scales, &[9.0, 9.0, 1.0, 0.5]),
        ];
        let node = node("GatherBlockQuantized", &["w", "x", "s"], &["y"]).with_int("block_size", 2);
        microsoft(node, Array::from([-1i64]), &weights)
    };
    assert_same(&gather(&[2, 2])?, &[2.0, 1.0, -4.0, -0.5]);
    assert!(gather(&[4, 1]).unwrap_err().to_string().contains("the scales must have shape [2, 2]"));
    Ok(())
}

#[test]
fn bitsandbytes_has_its_first_code_in_the_high_bits() -> Test {
    let product = |columns| {
        let sizes = [("K", 1), ("N", columns), ("block_size", 2), ("quant_type", 0)];
        let node = sizes
            .iter()
            .fold(node("MatMulBnb4", &["x", "w", "s"], &["y"]), |node, it| node.with_int(it.0, it.1));
        microsoft(
            node,
            array(&[2.0], &[1, 1]),
            &[tensor("w", 2, &[2]).bytes(9, [0x3D, 0x70]), floats("s", &[2], &[1.0, 8.0])],
        )
    };
    assert_same(&product(3)?, &[2.0, -1.0, 4.0]);
    assert!(product(1 << 40).unwrap_err().to_string().contains("bytes and scales, found [2, 2]"));
    Ok(())
}

#[test]
fn a_quantised_lstm_is_close_to_the_one_that_it_stands_for() -> Test {
    let inputs = ["x", "w", "r", "", "", "", "", "", "scale", "zero", "scale", "zero"];
    let weights = [
        tensor("w", 2, &[1, 1, 4]).bytes(9, [20, 30, 0, 15]),
        tensor("r", 2, &[1, 1, 4]).bytes(9, [10, 10, 10, 30]),
        tensor("zero", 2, &[1]).bytes(9, [10]),
        floats("scale", &[1], &[0.1]),
    ];
    let lstm = node("DynamicQuantizeLSTM", &inputs, &["y"]).with_int("hidden_size", 1);
    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    let (mut state, mut memory) = (0f32, 0.0);
    let expected = [0.2, 1.0].map(|x| {
        memory = sigmoid(-x) * memory + sigmoid(x) * (0.5 * x + 2.0 * state).tanh();
        state = sigmoid(2.0 * x) * memory.tanh();
        state
    });
    let found = microsoft(lstm, array(&[0.2, 1.0], &[2, 1, 1]), &weights)?;
    assert!(compare(&found, &array(&expected, &[2]), Tolerance::new(1e-5, 0.0))?.matches(), "{found}");
    Ok(())
}

#[test]
fn a_fused_convolution_adds_before_its_activation() -> Test {
    let conv = |name| node("FusedConv", &["x", "w", "", "x"], &["y"]).with_text("activation", name);
    let (x, w) = (array(&[-1.0, 2.0], &[1, 1, 2]), [floats("w", &[1, 1, 1], &[3.0])]);
    assert_same(&microsoft(conv("Relu"), x.clone(), &w)?, &[0.0, 8.0]);
    assert!(microsoft(conv("Wave"), x, &w).unwrap_err().to_string().contains("\"Wave\" is not supported"));
    Ok(())
}
