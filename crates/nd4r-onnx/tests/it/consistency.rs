//! Inputs and attributes that broadcasting or a default would let through, but that ONNX does not allow.

use nd4r_array::{Array, DType};
use nd4r_onnx::Model;

use crate::{Test, run, writer::*};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

fn op(name: &str, inputs: usize) -> Message {
    node(name, &NAMES[..inputs], &["y"])
}

fn ones(shape: &[usize]) -> Array {
    Array::ones(shape, DType::F32).unwrap()
}

fn zeros(shape: &[usize]) -> Array {
    Array::zeros(shape, DType::I64).unwrap()
}

/// Runs the nodes with fixed shapes, and then with free ones.
fn outcomes(opset: i64, nodes: &[Message], inputs: &[Array]) -> [Test<Vec<Array>>; 2] {
    [true, false].map(|fixed| {
        let declare = |(name, array): (&&str, &Array)| {
            let dims: Vec<_> =
                array.shape().iter().map(|&size| if fixed { size as i64 } else { -1 }).collect();
            input(name, if array.dtype() == DType::I64 { INT64 } else { FLOAT }, &dims)
        };
        let declared: Vec<_> = NAMES.iter().zip(inputs).map(declare).collect();
        run(Model::from_bytes(&model(opset, graph(&declared, nodes, &["y"])))?, inputs)
    })
}

#[track_caller]
fn assert_refused(opset: i64, nodes: &[Message], inputs: &[Array], words: &str) {
    for outcome in outcomes(opset, nodes, inputs) {
        let message = outcome.expect_err(words).to_string();
        assert!(message.contains(words) && message.contains("\"y\""), "expected {words:?}, found {message}");
    }
}

#[test]
fn an_operand_may_not_enlarge_the_result() {
    let gemm = |c: &[usize]| [ones(&[1, 2]), ones(&[2, 3]), ones(c)];
    for c in [&[][..], &[1], &[3], &[1, 1], &[1, 3]] {
        for outcome in outcomes(13, &[op("Gemm", 3)], &gemm(c)) {
            assert_eq!(outcome.unwrap(), [Array::from([[3f32; 3]])]);
        }
    }
    for c in [&[4, 3][..], &[4, 1], &[1, 1, 3], &[1, 1, 1]] {
        assert_refused(13, &[op("Gemm", 3)], &gemm(c), "to [1, 3]");
    }
    assert_refused(13, &[op("Gemm", 3)], &[ones(&[1, 2]), ones(&[2, 1]), ones(&[3])], "to [1, 1]");
    assert_refused(16, &[op("PRelu", 2)], &[ones(&[2, 1]), ones(&[3])], "to [2, 1]");
    assert_refused(16, &[op("PRelu", 2)], &[ones(&[3]), ones(&[1, 1])], "to [3]");
    assert_refused(13, &[op("Clip", 2)], &[ones(&[3]), ones(&[3])], "min must have shape [1]");
    assert_refused(13, &[op("NegativeLogLikelihoodLoss", 2)], &[ones(&[1, 3]), zeros(&[2])], "to [1, 1]");
}

#[test]
fn updates_do_not_broadcast() {
    let elements = [ones(&[3, 2]), zeros(&[1, 2]), ones(&[1, 1])];
    for reduction in ["none", "add", "mean"] {
        let node = op("ScatterElements", 3).with_text("reduction", reduction);
        assert_refused(29, &[node], &elements, "the updates must have shape [1, 2], but have [1, 1]");
    }
    assert_refused(18, &[op("ScatterND", 3)], &[ones(&[3, 2]), zeros(&[2, 1]), ones(&[2])], "shape [2, 2]");
    assert_refused(24, &[op("TensorScatter", 2)], &[ones(&[1, 4, 2]), ones(&[1, 1, 1])], "shape [1, 1, 2]");
}

#[test]
fn a_normalisation_has_one_parameter_for_each_channel() {
    let (x, one, three) = (ones(&[1, 3, 2]), ones(&[1]), ones(&[3]));
    let groups = op("GroupNormalization", 3).with_int("num_groups", 3);
    for (opset, node) in [(18, groups.clone()), (21, groups), (22, op("InstanceNormalization", 3))] {
        assert_refused(
            opset,
            &[node],
            &[x.clone(), three.clone(), one.clone()],
            "the bias must have shape [3]",
        );
    }
    let batch = [x, three.clone(), three.clone(), one, three];
    assert_refused(15, &[op("BatchNormalization", 5)], &batch, "the mean must have shape [3]");
}

#[test]
fn a_scan_has_one_setting_for_each_tensor() {
    let body = graph(&[unshaped("row", FLOAT)], &[node("Neg", &["row"], &["out"])], &["out"]);
    let scan = op("Scan", 1).with_graph("body", body).with_int("num_scan_inputs", 1);
    for name in ["scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"] {
        for list in [&[][..], &[0, 0]] {
            let words = format!("{name} must have 1 entries, but has {}", list.len());
            assert_refused(16, &[scan.clone().with_ints(name, list)], &[ones(&[2, 2])], &words);
        }
    }
    assert_refused(16, &[scan.with_ints("scan_output_directions", &[2])], &[ones(&[2])], "0 or 1, found 2");
}

#[test]
fn attributes_and_lists_must_fit_the_inputs() {
    let (x, list) = (ones(&[1, 1, 3]), |values: &[i64]| Array::from_slice(values, &[values.len()]).unwrap());
    let with_kernel = |node: Message, kernel| [node.with_ints("kernel_shape", kernel)];
    assert_refused(11, &with_kernel(op("ConvTranspose", 2), &[2]), &[x.clone(), x.clone()], "the weights");
    let unpooled = [x.clone(), zeros(&[1, 1, 3]), list(&[1, 1, 6])];
    assert_refused(11, &with_kernel(op("MaxUnpool", 3), &[2, 2]), &unpooled, "[2, 2]");
    assert_refused(13, &[op("Tile", 2)], &[x.clone(), list(&[2])], "repeats must have shape [3]");
    assert_refused(13, &[op("Gemm", 2)], &[x.clone(), ones(&[3, 1])], "A must be a matrix");
    assert_refused(16, &[op("PRelu", 2)], &[x.clone(), zeros(&[])], "the types float32 and int64");
    let pad = op("Pad", 2).with_ints("pads", &[0, 0]);
    assert_refused(10, &[pad], &[ones(&[2]), list(&[1, 1])], "input 1 is one too many");
}

#[test]
fn sequences_must_fit_each_other_and_their_tensors() {
    for (split, words) in
        [([1i64, 1].into(), "add up"), ([4i64, -1].into(), "add up"), (zeros(&[]), "positive")]
    {
        assert_refused(17, &[op("SplitToSequence", 2)], &[ones(&[3]), split], words);
    }
    let body = Message::default()
        .each(11, [unshaped("p", FLOAT), unshaped("q", FLOAT)])
        .bytes(12, unshaped("p", FLOAT));
    let nodes = [
        node("SequenceConstruct", &["a"], &["short"]),
        node("SequenceConstruct", &["a", "a"], &["long"]),
        node("SequenceMap", &["short", "long"], &["y"]).with_graph("body", body),
    ];
    assert_refused(17, &nodes, &[ones(&[1])], "the sequences differ in length");
}

#[test]
fn no_axes_squeeze_all_as_an_attribute_and_none_as_an_input() {
    let x = ones(&[1, 2, 1]);
    let attribute = outcomes(11, &[op("Squeeze", 1).with_ints("axes", &[])], std::slice::from_ref(&x));
    assert!(attribute.iter().all(|outcome| outcome.as_ref().unwrap()[0].shape() == [2]));
    let input = outcomes(13, &[op("Squeeze", 2)], &[x, zeros(&[0])]);
    assert!(input.iter().all(|outcome| outcome.as_ref().unwrap()[0].shape() == [1, 2, 1]));
}
