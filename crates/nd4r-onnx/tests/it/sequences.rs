//! What ONNX's node tests leave out of recurrent layers, transformers and trees: free shapes and bad input.

use std::collections::HashSet;

use nd4r_array::{Array, DType, Tolerance, compare, prelude::*};
use nd4r_exec::{Carried, Program};
use nd4r_onnx::Model;

use crate::{Test, array, run, writer::*};

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const ML: &str = "ai.onnx.ml";

/// Runs nodes on inputs of undeclared shapes, which are named by [`NAMES`]. The output is `y`.
fn apply(nodes: &[Message], inputs: &[Array]) -> Test<Array> {
    let element = |array: &Array| match array.dtype() {
        DType::I64 => INT64,
        DType::F16 => 10,
        DType::BF16 => 16,
        _ => FLOAT,
    };
    let declared: Vec<_> =
        NAMES.iter().zip(inputs).map(|(name, array)| unshaped(name, element(array))).collect();
    let opsets = [(ML, 3), ("com.microsoft", 1)]
        .map(|(domain, version)| Message::default().bytes(1, domain).int(2, version));
    let bytes = Message(model(29, graph(&declared, nodes, &["y"]))).each(8, opsets).0;
    Ok(run(Model::from_bytes(&bytes)?, inputs)?.remove(0))
}

fn op(name: &str, inputs: usize) -> Message {
    node(name, &NAMES[..inputs], &["y"])
}

fn with_list(
    node: Message,
    name: &str,
    [kind, field]: [u64; 2],
    items: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Message {
    node.bytes(5, Message::default().bytes(1, name).int(20, kind as i64).each(field, items))
}

fn with_texts(node: Message, name: &str, texts: &[&str]) -> Message {
    with_list(node, name, [8, 9], texts)
}

fn with_floats(node: Message, name: &str, values: &[f32]) -> Message {
    with_list(node, name, [6, 7], [raw(values)])
}

fn ones(shape: &[usize]) -> Array {
    Array::ones(shape, DType::F32).unwrap()
}

fn whole(values: &[i64], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

#[track_caller]
fn assert_refused(node: Message, inputs: &[Array], words: &str) {
    let message = apply(&[node], inputs).unwrap_err().to_string();
    assert!(message.contains(words) && message.contains("\"y\""), "{message}");
}

/// Two sequences of three steps, for a layer that adds each input to its state.
fn running_sums(lengths: &[i64]) -> (Message, [Array; 5]) {
    let node = with_texts(op("RNN", 5).with_text("direction", "bidirectional"), "activations", &["Relu"; 2]);
    let x = array(&[1.0, 10.0, 2.0, 20.0, 3.0, 30.0], &[3, 2, 1]);
    (
        node,
        [x, ones(&[2, 1, 1]), ones(&[2, 1, 1]), array(&[0.0; 4], &[2, 2]), whole(lengths, &[lengths.len()])],
    )
}

#[test]
fn each_sequence_is_reversed_within_its_length() -> Test {
    let (node, inputs) = running_sums(&[3, 2]);
    let sums = [1.0, 10.0, 6.0, 30.0, 3.0, 30.0, 5.0, 20.0, 6.0, 0.0, 3.0, 0.0];
    assert_eq!(apply(&[node], &inputs)?, array(&sums, &[3, 2, 2, 1]));
    Ok(())
}

#[test]
fn a_sequence_may_be_empty() -> Test {
    let found = apply(&[op("LSTM", 3)], &[ones(&[0, 2, 5]), ones(&[1, 12, 5]), ones(&[1, 12, 3])])?;
    assert_eq!(found.shape(), [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn recurrent_layers_refuse_what_does_not_fit() {
    for (lengths, words) in
        [(&[4, 1][..], "between 0 and"), (&[-1, 1], "between 0 and"), (&[1], "shape [2], but has [1]")]
    {
        let (node, inputs) = running_sums(lengths);
        assert_refused(node, &inputs, words);
    }
    let inputs = [ones(&[4, 2, 5]), ones(&[1, 9, 5]), ones(&[1, 9, 3])];
    assert_refused(op("GRU", 3).with_int("hidden_size", 2), &inputs, "W must have shape [1, 6, _]");
    assert_refused(with_texts(op("GRU", 3), "activations", &["Tanh"]), &inputs, "expected 2 activations");
    assert_refused(
        with_texts(op("GRU", 3), "activations", &["Tanh", "Wave"]),
        &inputs,
        "\"Wave\" is not supported",
    );
}

#[test]
fn attention_finds_its_form_as_it_runs() -> Test {
    let node =
        op("Attention", 3).with_int("q_num_heads", 1).with_int("kv_num_heads", 1).with_int("is_causal", 1);
    for shape in [&[1, 3, 1][..], &[1, 1, 3, 1]] {
        let found =
            apply(std::slice::from_ref(&node), &[ones(shape), ones(shape), array(&[2.0, 4.0, 9.0], shape)])?;
        assert!(
            compare(&found, &array(&[2.0, 3.0, 5.0], shape), Tolerance::new(1e-6, 0.0))?.matches(),
            "{found}"
        );
    }
    Ok(())
}

#[test]
fn transformers_refuse_what_does_not_fit() {
    let heads = || ones(&[1, 1, 2, 4]);
    assert_refused(
        op("Attention", 3),
        &[heads(), heads(), ones(&[1, 1, 3, 4])],
        "values must have shape [1, 1, 2, _]",
    );
    assert_refused(
        op("Attention", 4),
        &[heads(), heads(), heads(), ones(&[5, 1, 2, 2])],
        "the masked result",
    );
    let rotary = [heads(), ones(&[3, 2]), ones(&[3, 2]), whole(&[0, -1], &[1, 2])];
    assert_refused(op("RotaryEmbedding", 4), &rotary, "each position");
    assert_refused(op("TensorScatter", 3), &[heads(), heads(), whole(&[1], &[1])], "the end of the cache");
    assert_refused(
        op("GroupedMatMul", 3),
        &[ones(&[1, 2]), ones(&[3, 2, 2]), whole(&[3], &[1, 1])],
        "the last group",
    );
    assert_refused(op("SwiGLU", 2), &[ones(&[3]), ones(&[1])], "[1]");
    let shared = op("Attention", 2).bytes(7, "com.microsoft").with_int("past_present_share_buffer", 1);
    assert_refused(shared, &[heads(), heads()], "past_present_share_buffer");
}

#[test]
fn a_long_softmax_in_16_bits_sums_to_one() -> Test {
    const COUNT: usize = 1 << 17;
    for dtype in [DType::F16, DType::BF16] {
        let found = apply(&[op("Softmax", 1)], &[Array::ones(&[COUNT], dtype)?])?;
        assert_eq!(found, Array::full(&[COUNT], 1.0 / COUNT as f64, dtype)?);
    }
    Ok(())
}

fn stump(output: [&str; 2], feature: i64, next: i64, class: i64) -> Message {
    stump_at(0.5, output, feature, next, class)
}

/// Asks whether a feature is at most `threshold`, and goes to node `next` if so and to node 2 if not.
fn stump_at(threshold: f32, output: [&str; 2], feature: i64, next: i64, class: i64) -> Message {
    let node =
        node("TreeEnsembleClassifier", &["a"], &output).bytes(7, ML).with_ints("classlabels_int64s", &[7, 3]);
    let lists = [
        ("nodes_treeids", &[0, 0, 0][..]),
        ("nodes_nodeids", &[0, 1, 2]),
        ("nodes_featureids", &[feature, 0, 0]),
        ("nodes_truenodeids", &[next, 0, 0]),
        ("nodes_falsenodeids", &[2, 0, 0]),
        ("class_treeids", &[0, 0]),
        ("class_nodeids", &[1, 2]),
        ("class_ids", &[0, class]),
    ];
    let node = lists.into_iter().fold(node, |node, (name, list)| node.with_ints(name, list));
    let node =
        with_floats(with_floats(node, "nodes_values", &[threshold, 0.0, 0.0]), "class_weights", &[0.25, 1.0]);
    with_texts(node, "nodes_modes", &["BRANCH_LEQ", "LEAF", "LEAF"])
}

#[test]
fn a_map_of_probabilities_is_a_matrix() -> Test {
    let x = [array(&[0.5, 0.6, f32::NAN], &[3, 1])];
    let zip = node("ZipMap", &["scores"], &["y"]).bytes(7, ML).with_ints("classlabels_int64s", &[7, 3]);
    assert_eq!(
        apply(&[stump(["label", "scores"], 0, 1, 0), zip], &x)?,
        array(&[0.75, 0.25, 0.0, 1.0, 0.0, 1.0], &[3, 2])
    );
    assert_eq!(apply(&[stump(["y", "scores"], 0, 1, 0)], &x)?, whole(&[7, 3, 3], &[3]));
    Ok(())
}

#[test]
fn integer_features_are_compared_exactly() -> Test {
    let x = whole(&[1 << 24, (1 << 24) + 1], &[2, 1]);
    assert_eq!(apply(&[stump_at(16_777_216.0, ["y", "scores"], 0, 1, 0)], &[x])?, whole(&[7, 3], &[2]));
    Ok(())
}

#[test]
fn one_score_is_the_margin_of_the_second_class_and_is_transformed() -> Test {
    let (x, chance) = ([array(&[0.25], &[1, 1])], 1.0 / (1.0 + (-0.25f32).exp()));
    let logistic = |node: Message| node.with_text("post_transform", "LOGISTIC");
    let linear = |name, outputs: &[&str]| {
        with_floats(node(name, &["a"], outputs).bytes(7, ML), "coefficients", &[1.0])
    };
    let classifier = with_floats(linear("LinearClassifier", &["label", "y"]), "intercepts", &[0.0]);
    let classifier = classifier.with_ints("classlabels_ints", &[7, 3]);
    for (node, expected) in [
        (classifier.clone(), &[-0.25, 0.25][..]),
        (logistic(classifier), &[1.0 - chance, chance]),
        (logistic(stump(["label", "y"], 0, 1, 0)), &[1.0 - chance, chance]),
        (logistic(linear("LinearRegressor", &["y"])), &[chance]),
    ] {
        let (found, expected) = (apply(&[node], &x)?, array(expected, &[1, expected.len()]));
        assert!(compare(&found, &expected, Tolerance::new(1e-6, 0.0))?.matches(), "{found} for {expected}");
    }
    assert_eq!(apply(&[logistic(stump(["y", "scores"], 0, 1, 0))], &x)?, whole(&[3], &[1]));
    Ok(())
}

#[test]
fn broken_trees_and_strings_are_refused() {
    let (x, tree) = ([ones(&[1, 2])], |feature, next, class| stump(["y", "scores"], feature, next, class));
    assert_refused(tree(0, 0, 0), &x, "form a cycle");
    assert_refused(tree(0, 5, 0), &x, "tree 0 has no node 5");
    assert_refused(tree(0, 1, 2), &x, "votes for target 2");
    assert_refused(tree(2, 1, 0), &x, "feature 2, but a row has only 2");
    assert_refused(with_texts(tree(0, 1, 0), "classlabels_strings", &["cat", "dog"]), &x, "holds strings");
}

#[test]
fn attention_operators_append_to_a_carried_cache_where_it_lies() -> Test {
    let microsoft = |node: Message| node.with_int("num_heads", 2).bytes(7, "com.microsoft");
    let (pair, stacked) = (["y", "present_key", "present_value"], ["y", "present_key"]);
    let standard = node("Attention", &["x", "x", "x", "", "past_key", "past_value"], &pair);
    let cases: [(Message, &[&str], &[usize]); 3] = [
        (standard.with_int("q_num_heads", 2).with_int("kv_num_heads", 2), &pair, &[1, 2, 0, 3]),
        (
            microsoft(node(
                "MultiHeadAttention",
                &["x", "x", "x", "", "", "", "past_key", "past_value"],
                &pair,
            )),
            &pair,
            &[1, 2, 0, 3],
        ),
        (microsoft(node("Attention", &["x", "w", "", "", "past_key"], &stacked)), &stacked, &[2, 1, 2, 0, 3]),
    ];
    let waves =
        |len: usize, seed: usize| (0..len).map(|at| ((at * 5 + seed) as f32).sin()).collect::<Vec<_>>();
    for (attention, outputs, empty) in cases {
        let pasts = &["past_key", "past_value"][..outputs.len() - 1];
        let declared: Vec<_> = ["x"].iter().chain(pasts).map(|name| unshaped(name, FLOAT)).collect();
        let graph =
            graph(&declared, &[attention], outputs).with_weight(floats("w", &[6, 18], &waves(108, 0)));
        let bytes =
            Message(model(24, graph)).bytes(8, Message::default().bytes(1, "com.microsoft").int(2, 1)).0;
        let program = Program::compile(Model::from_bytes(&bytes)?.into_graph()?)?;
        let (mut runner, mut cache, mut addresses) = (program.runner(), Carried::default(), HashSet::new());
        let mut plain = vec![Array::zeros(empty, DType::F32)?; pasts.len()];
        pasts
            .iter()
            .zip(&outputs[1..])
            .for_each(|(&past, &present)| cache.insert(past, present, plain[0].clone()));
        for count in [20, 1, 1, 2, 1] {
            let x = Array::from_vec(waves(6 * count, plain[0].len()), &[1, count, 6])?;
            let found = runner.run_carrying(&mut cache, [("x", &x)], Default::default())?;
            let expected = program.runner().run(pasts.iter().copied().zip(&plain).chain([("x", &x)]))?;
            plain = outputs[1..].iter().map(|&name| expected[name].clone()).collect();
            let held: Vec<_> = pasts.iter().filter_map(|past| cache.get(past)).collect();
            assert_eq!((&found["y"], &held), (&expected["y"], &plain));
            addresses.extend(held.iter().map(|array| array.bytes().as_ptr()));
        }
        assert_eq!(addresses.len(), pasts.len());
    }
    Ok(())
}
