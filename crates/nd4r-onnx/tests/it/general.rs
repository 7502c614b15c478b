//! What ONNX's node tests leave out of the general operators: old versions, free shapes, chance and bad input.

use nd4r_array::{Array, DType, Tolerance, compare, prelude::*};
use nd4r_exec::Program;
use nd4r_onnx::Model;

use crate::{Test, array, run, writer::*};

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Runs one node on inputs of undeclared shapes, which are named by [`NAMES`]. Its output is `y`.
fn apply(opset: i64, node: Message, inputs: &[Array]) -> Test<Array> {
    let element = |array: &Array| if array.dtype() == DType::I64 { INT64 } else { FLOAT };
    let declared: Vec<_> =
        NAMES.iter().zip(inputs).map(|(name, array)| unshaped(name, element(array))).collect();
    Ok(run(Model::from_bytes(&model(opset, graph(&declared, &[node], &["y"])))?, inputs)?.remove(0))
}

fn op(name: &str, inputs: usize) -> Message {
    node(name, &NAMES[..inputs], &["y"])
}

fn whole(values: &[i64], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

#[track_caller]
fn assert_close(found: &Array, expected: &Array) {
    assert_eq!(found.shape(), expected.shape());
    assert!(
        compare(found, expected, Tolerance::new(1e-4, 1e-5)).unwrap().matches(),
        "{found} is not {expected}"
    );
}

#[test]
fn old_versions_keep_their_meanings() -> Test {
    let hot = [whole(&[-1], &[1]), whole(&[2], &[]), array(&[0.0, 1.0], &[2])];
    assert_eq!(apply(9, op("OneHot", 3), &hot)?, array(&[0.0, 0.0], &[1, 2]));
    assert_eq!(apply(11, op("OneHot", 3), &hot)?, array(&[0.0, 1.0], &[1, 2]));

    let cube = [array(&[1.0, 4.0, 3.0, 2.0], &[1, 2, 2])];
    assert_eq!(apply(11, op("Hardmax", 1), &cube)?, array(&[0.0, 1.0, 0.0, 0.0], &[1, 2, 2]));
    assert_eq!(apply(13, op("Hardmax", 1), &cube)?, array(&[0.0, 1.0, 1.0, 0.0], &[1, 2, 2]));

    let groups =
        [array(&[1.0, 3.0, 9.0, 5.0], &[1, 4, 1]), array(&[2.0, 3.0], &[2]), array(&[0.0, 1.0], &[2])];
    let found = apply(18, op("GroupNormalization", 3).with_int("num_groups", 2), &groups)?;
    assert_close(&found, &array(&[-2.0, 2.0, 4.0, -2.0], &[1, 4, 1]));

    let each = |values: [f32; 2]| array(&values, &[1, 2]);
    let batch = [
        array(&[5.0, 5.0], &[1, 1, 2]),
        each([1.0, 2.0]),
        each([0.0, 1.0]),
        each([1.0, 3.0]),
        each([4.0, 1.0]),
    ];
    assert_close(
        &apply(7, op("BatchNormalization", 5).with_int("spatial", 0), &batch)?,
        &array(&[2.0, 5.0], &[1, 1, 2]),
    );
    Ok(())
}

#[test]
fn a_batched_scan_stops_at_each_sequences_length() -> Test {
    let body = graph(
        &[unshaped("s", FLOAT), unshaped("row", FLOAT)],
        &[node("Add", &["s", "row"], &["t"])],
        &["t", "t"],
    );
    let scan =
        node("Scan", &NAMES[..3], &["last", "y"]).with_graph("body", body).with_int("num_scan_inputs", 1);
    let sums = |lengths: &[i64], direction| {
        let rows = array(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]);
        apply(
            8,
            scan.clone().with_ints("directions", &[direction]),
            &[whole(lengths, &[2]), array(&[0.0; 2], &[2]), rows],
        )
    };
    assert_eq!(sums(&[3, 1], 0)?, array(&[1.0, 3.0, 6.0, 4.0, 0.0, 0.0], &[2, 3]));
    assert_eq!(sums(&[2, 0], 1)?, array(&[2.0, 3.0, 0.0, 0.0, 0.0, 0.0], &[2, 3]));
    assert!(sums(&[4, 1], 0).unwrap_err().to_string().contains("sequence_lens must lie between"));
    Ok(())
}

#[test]
fn an_ellipsis_needs_no_declared_rank() -> Test {
    let ramp =
        |shape: &[usize]| Array::from_fn(shape, |at| at.iter().fold(1.0, |sum, &it| 2.0 * sum + it as f32));
    let (a, b, c) = (ramp(&[2, 3, 1, 4])?, ramp(&[1, 5, 4])?, ramp(&[4])?);
    for (equation, operands) in [
        ("i...j,...j->...i", vec![a.clone(), b.clone()]),
        ("i...j,...j,j->j...i", vec![a.clone(), b.clone(), c]),
        ("b...A", vec![a]),
        ("...,...", vec![b.clone(), b]),
    ] {
        let found = apply(12, op("Einsum", operands.len()).with_text("equation", equation), &operands)?;
        assert_close(&found, &einsum(equation, &operands)?);
    }
    Ok(())
}

#[test]
fn a_mean_of_integers_is_exact() -> Test {
    let inputs =
        [whole(&[i64::MAX, -1], &[2]), whole(&[0, 0, 1], &[3]), whole(&[i64::MAX, i64::MAX - 1, -2], &[3])];
    let found = apply(29, op("ScatterElements", 3).with_text("reduction", "mean"), &inputs)?;
    assert_eq!(found, whole(&[i64::MAX - 1, -2], &[2]));
    Ok(())
}

#[test]
fn draws_are_fresh_in_each_cycle_and_unless_seeded_in_each_run() -> Test {
    for seeded in [false, true] {
        let draw = |name| {
            let draw = node("RandomNormal", &[], &[name]).with_ints("shape", &[4]);
            if seeded { draw.with_float("seed", 1.0) } else { draw }
        };
        let body = graph(&[input("i", INT64, &[]), input("c", BOOL, &[])], &[draw("row")], &["c", "row"]);
        let nodes = [draw("once"), node("Loop", &["n", ""], &["rows"]).with_graph("body", body)];
        let bytes = model(17, graph(&[], &nodes, &["once", "rows"]).with_weight(integers("n", &[], &[2])));
        let mut runner = Program::compile(Model::from_bytes(&bytes)?.into_graph()?)?.runner();
        let [first, second] = [(); 2].map(|()| runner.run_in_order(&[], Default::default()).unwrap());
        assert_ne!(first["rows"].take(0, 0)?, first["rows"].take(1, 0)?);
        assert_eq!([first["once"] == second["once"], first["rows"] == second["rows"]], [seeded; 2]);
    }
    Ok(())
}

#[test]
fn draws_follow_their_distributions() -> Test {
    let ones = [Array::ones(&[40_000], DType::F32)?];
    let seeded = |name| op(name, 1).with_float("seed", 3.0);
    let moments = |found: Array, mean: f64, variance: f64| -> Test {
        let (own_mean, own_variance) = (found.mean(..)?.item::<f64>()?, found.var(.., 0)?.item::<f64>()?);
        assert!(
            (own_mean - mean).abs() < 0.03 && (own_variance / variance - 1.0).abs() < 0.05,
            "{own_mean} {own_variance}"
        );
        Ok(())
    };
    moments(
        apply(17, seeded("RandomNormalLike").with_float("mean", 5.0).with_float("scale", 0.5), &ones)?,
        5.0,
        0.25,
    )?;
    moments(apply(17, seeded("RandomUniformLike").with_float("low", -2.0), &ones)?, -0.5, 0.75)?;
    moments(apply(17, seeded("Bernoulli"), &[ones[0].try_mul(0.2)?])?, 0.2, 0.16)?;
    let logits = array(&[100.0, f32::NEG_INFINITY, 100.0 + 3f32.ln()], &[1, 3]);
    moments(apply(17, seeded("Multinomial").with_int("sample_size", 40_000), &[logits])?, 1.5, 0.75)?;

    let dropout = [node("Dropout", &["a", "ratio", "on"], &["y", "mask"]).with_int("seed", 3)];
    let dropout = graph(&[unshaped("a", FLOAT), unshaped("ratio", FLOAT)], &dropout, &["y", "mask"]);
    let bytes = model(17, dropout.with_weight(tensor("on", BOOL, &[]).bytes(9, [1])));
    let dropped = |ratio| run(Model::from_bytes(&bytes)?, &[ones[0].clone(), array(&[ratio], &[])]);
    assert!(dropped(1.0).unwrap_err().to_string().contains("the ratio must be"));
    let [y, mask] = &dropped(0.2)?[..] else { unreachable!() };
    assert_eq!(&y.greater(0)?, mask);
    moments(y.clone(), 1.0, 0.25)
}

#[test]
fn bad_input_names_its_node() {
    let (matrix, number) = (array(&[0.0; 6], &[2, 3]), |value| whole(&[value], &[]));
    let targets = |values: &[i64]| vec![matrix.clone(), whole(values, &[values.len()])];
    let cases = [
        (op("NegativeLogLikelihoodLoss", 2), targets(&[0, 3]), "3"),
        (op("NegativeLogLikelihoodLoss", 2), targets(&[0, -1]), "a target is negative"),
        (op("SoftmaxCrossEntropyLoss", 2), targets(&[0]), "[1]"),
        (
            op("SoftmaxCrossEntropyLoss", 3),
            [targets(&[0, 0]), vec![array(&[1.0], &[1])]].concat(),
            "one weight for each",
        ),
        (op("GatherElements", 2), vec![matrix.clone(), whole(&[2], &[1, 1])], "2"),
        (op("Einsum", 1).with_text("equation", "ii"), vec![matrix.clone()], "have different sizes"),
        (op("Det", 1), vec![matrix.clone()], "square matrices"),
        (op("EyeLike", 1), vec![number(1)], "[0, 1]"),
        (op("HannWindow", 1), vec![number(-1)], "size must not be negative"),
        (op("LpNormalization", 1).with_int("p", 3), vec![matrix.clone()], "p must be 1 or 2"),
        (op("GroupNormalization", 3).with_int("num_groups", 2), vec![matrix.clone(); 3], "cannot reshape"),
        (op("BitShift", 2), vec![number(1); 2], "attribute direction is missing"),
    ];
    for (node, inputs, words) in cases {
        let message = apply(21, node, &inputs).unwrap_err().to_string();
        assert!(message.contains(words) && message.ends_with("\"y\""), "{message}");
    }
}

#[cfg(feature = "fft")]
#[test]
fn signals_are_checked_and_framed() -> Test {
    let (signal, number) = (array(&[1.0, 2.0, 4.0, 8.0, 16.0], &[1, 5, 1]), |value| whole(&[value], &[]));
    let stft = |step, len| {
        apply(17, node("STFT", &["a", "b", "", "c"], &["y"]), &[signal.clone(), number(step), number(len)])
    };
    assert_close(&stft(2, 2)?, &array(&[3.0, 0.0, -1.0, 0.0, 12.0, 0.0, -4.0, 0.0], &[1, 2, 2, 2]));
    let flat = [signal.squeeze(2)?, number(2), number(2)];
    assert_eq!(apply(17, node("STFT", &["a", "b", "", "c"], &["y"]), &flat)?, stft(2, 2)?);
    for (found, words) in [
        (stft(0, 2), "the frame step must be one positive number"),
        (stft(1, 6), "a frame of 6 does not fit"),
        (
            apply(17, op("DFT", 1).with_int("axis", -1), std::slice::from_ref(&signal)),
            "holds the real and imaginary parts",
        ),
        (apply(17, op("DFT", 1), &[array(&[0.0; 3], &[1, 1, 3])]), "must have size 1 or 2"),
    ] {
        assert!(found.unwrap_err().to_string().contains(words), "{words}");
    }
    Ok(())
}

/// Vocoders take the phase of each bin as `atan(imaginary / real)`, also where the signal rests.
#[cfg(feature = "fft")]
#[test]
fn the_faint_bins_of_a_steady_signal_are_not_rounded_to_zero() -> Test {
    let turn = |point: usize| std::f64::consts::TAU * point as f64 / 20.0;
    let window: Vec<_> = (0..20).map(|point| (0.5 - 0.5 * turn(point).cos()) as f32).collect();
    let inputs = [array(&[0.1; 20], &[1, 20, 1]), whole(&[5], &[]), array(&window, &[20])];
    let found = apply(17, op("STFT", 3), &inputs)?.take(0, -1)?.to_vec::<f32>()?;
    for (bin, found) in found.into_iter().enumerate() {
        let terms =
            window.iter().enumerate().map(|(point, &weight)| f64::from(weight) * turn(point * bin).cos());
        let expected = terms.sum::<f64>() * f64::from(0.1f32);
        assert!((f64::from(found) / expected - 1.0).abs() < 1e-4, "bin {bin}: {found} for {expected}");
    }
    Ok(())
}
