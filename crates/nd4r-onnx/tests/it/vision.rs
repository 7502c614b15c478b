//! What the window and vision operators decide at import.

use nd4r_array::{Array, DType};
use nd4r_onnx::Model;

use crate::{
    Test, array, refusal, run,
    writer::{FLOAT, Message, graph, input, model, node},
};

const UINT8: i64 = 2;

fn of_one_node(opset: i64, element: i64, inputs: &[Array], node: Message) -> Vec<u8> {
    let declare = |(place, x): (usize, &Array)| {
        input(["x", "a", "b"][place], if place == 0 { element } else { FLOAT }, &vec![-1; x.rank()])
    };
    model(opset, graph(&inputs.iter().enumerate().map(declare).collect::<Vec<_>>(), &[node], &["y"]))
}

#[test]
fn only_a_dilated_window_counts_its_overhang() -> Test {
    for (dilation, len, expected) in [(1, 5, [3., 7., 10.]), (2, 6, [4., 8., 5.])] {
        let pool =
            node("AveragePool", &["x"], &["y"]).with_ints("kernel_shape", &[2]).with_ints("strides", &[2]);
        let pool = pool
            .with_ints("dilations", &[dilation])
            .with_int("ceil_mode", 1)
            .with_int("count_include_pad", 1);
        let x = [array(&[2., 4., 6., 8., 10., 12.][..len], &[1, 1, len])];
        assert_eq!(
            run(Model::from_bytes(&of_one_node(22, FLOAT, &x, pool))?, &x)?,
            [array(&expected, &[1, 1, 3])]
        );
    }
    Ok(())
}

#[test]
fn resized_integers_are_rounded_and_clamped() -> Test {
    let inputs = [Array::from([0u8, 0, 255, 255]), Array::from([2f32])];
    let resize = node("Resize", &["x", "", "a"], &["y"]).with_text("mode", "cubic");
    let resize = resize.with_text("coordinate_transformation_mode", "asymmetric");
    // At the halves, the exact values are -23.9, 127.5, 278.9 and 255.
    let found = run(Model::from_bytes(&of_one_node(19, UINT8, &inputs, resize))?, &inputs)?;
    assert_eq!(found, [Array::from([0u8, 0, 0, 128, 255, 255, 255, 255])]);
    Ok(())
}

#[test]
fn attributes_are_those_of_the_version() -> Test {
    let inputs = [Array::zeros(&[1; 4], DType::F32)?, Array::zeros(&[1, 1, 1, 2], DType::F32)?];
    let sample = || node("GridSample", &["x", "a"], &["y"]).with_text("mode", "bilinear");
    run(Model::from_bytes(&of_one_node(16, FLOAT, &inputs, sample()))?, &inputs)?;
    for (node, words) in [
        (sample(), r#"attribute mode is "bilinear""#),
        (
            node("LpPool", &["x"], &["y"]).with_ints("kernel_shape", &[1, 1]).with_int("p", 0),
            "p must be positive",
        ),
        (node("LRN", &["x"], &["y"]), "size must be given"),
        (node("DeformConv", &["x", "a", "a"], &["y"]), "kernel_shape is needed"),
        (node("ImageDecoder", &["x"], &["y"]), "no ImageDecoder is registered"),
    ] {
        let message = refusal(&of_one_node(20, FLOAT, &inputs, node));
        assert!(message.contains(words), "{message}");
    }
    Ok(())
}
