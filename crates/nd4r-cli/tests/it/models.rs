//! `run`, `bench`, `verify` and `inspect` on models.

use std::fs;

use nd4r::prelude::*;
use serde_json::Value;

use crate::{folder::Folder, writer::*};

/// A folder with `x.npy`, and a `model.onnx` that gives `x + 1` under each of these names.
fn with_model(outputs: &[&str]) -> Folder {
    let folder = Folder::holding(&Array::from([[1.0f32, 5.0, 2.0]]));
    let nodes: Vec<_> = outputs.iter().map(|name| node("Add", &["x", "one"], &[name])).collect();
    let graph =
        graph(&[input("x", FLOAT, &[-1, 3])], &nodes, outputs).with_weight(floats("one", &[], &[1.0]));
    folder.write("model.onnx", model(17, graph));
    folder
}

#[test]
fn a_bare_run_names_the_seven() {
    assert!(
        with_model(&["y"])
            .run("run", 0)
            .lines()
            .any(|line| line.starts_with("  1.") && line.ends_with("seven"))
    );
}

#[test]
fn outputs_keep_their_order_and_stay_inside_their_folder() {
    let (names, long) = (["z", "../up", "Z", "a/b", "NUL", "é"], "n".repeat(300));
    let folder = with_model(&[&names[..], &[&long]].concat());
    folder.run("run model.onnx -i x=x.npy -o out.npz", 0);
    let members = nd4r::io::load_all(folder.path("out.npz")).unwrap();
    assert!(members.iter().map(|member| &member.0).take(6).eq(names));
    assert_eq!(members[0].1, Array::from([[2.0f32, 6.0, 3.0]]));
    folder.run("run model.onnx -i x.npy -o out", 0);
    for stem in ["z", "%2E.%2Fup", "Z~2", "a%2Fb", "%4EUL", "%C3%A9", &long[..180]] {
        assert_eq!(folder.load(&format!("out/{stem}.npy")), members[0].1);
    }
}

#[test]
fn a_run_never_replaces_its_input() {
    let folder = with_model(&["first", "y"]);
    fs::rename(folder.path("x.npy"), folder.path("y.npy")).unwrap();
    folder.expect("run model.onnx -i x=y.npy -o .", 2, "would replace the input y.npy");
    assert_eq!(folder.load("y.npy"), Array::from([[1.0f32, 5.0, 2.0]]));
    assert!(!folder.path("first.npy").exists());
}

#[test]
fn bad_input_is_told_what_was_expected() {
    let folder = with_model(&["y"]);
    folder.write("wide.pb", floats("", &[1, 4], &[0.0; 4]));
    folder.write("whole.pb", integers("", &[1, 3], &[0; 3]));
    folder.write("grey.pgm", "P2 1 1 255 7");
    folder.write("cut.onnx", &fs::read(folder.path("model.onnx")).unwrap()[..30]);
    folder.write(
        "odd.onnx",
        model(17, graph(&[], &[node("Foo", &[], &["a"]), node("Bar", &["a"], &["y"])], &["y"])),
    );
    for (words, expected) in [
        ("run model.onnx", "missing input x: float32[n, 3]"),
        ("run model.onnx -i z=x.npy", "no input named \"z\"; its inputs are x: float32[n, 3]"),
        (
            "run model.onnx -i x=wide.pb",
            "wide.pb: input \"x\" must be float32[n, 3], but found float32[1, 4]",
        ),
        ("run model.onnx -i x=whole.pb", "but found int64[1, 3]"),
        ("run model.onnx -i x=grey.pgm", "add --preprocess"),
        ("run model.onnx -i x=absent.npy", "absent.npy"),
        ("run cut.onnx", "cut.onnx: truncated"),
        ("run x.npy", "not an ONNX model"),
        ("bench odd.onnx", "operator Bar, operator Foo"),
        ("run --threads 0", "cannot run on 0 threads"),
        ("run --memory-limit 1kB", "out of memory"),
        ("run --memory-limit lots", "200MB"),
    ] {
        folder.expect(words, 2, expected);
    }
    folder.expect("inspect odd.onnx", 0, "unsupported  operator Bar, operator Foo");
}

#[test]
fn labels_are_read_as_people_save_them() {
    let folder = with_model(&["y"]);
    let wide: Vec<_> = "\u{feff}ant\r\nbée\r\ncat\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in ["ant\nbée\ncat".as_bytes(), "\u{feff}ant\r\n\r\nbée \r\ncat\r\n\r\n".as_bytes(), &wide] {
        folder.write("labels.txt", text);
        folder.expect(
            "run model.onnx -i x.npy --labels labels.txt",
            0,
            "  1.  93.6%  class 1  bée\n  2.   4.7%  class 2  cat\n  3.   1.7%  class 0  ant\n",
        );
    }
    folder.write("labels.txt", "name\nant\nbee\ncat\n");
    folder.expect("run model.onnx -i x.npy --labels labels.txt", 2, "found 4 labels");
}

#[test]
fn a_timeout_stops_an_endless_loop() {
    let folder = with_model(&["y"]);
    let body = graph(
        &[input("i", INT64, &[]), input("c", BOOL, &[]), input("v", FLOAT, &[])],
        &[node("Neg", &["v"], &["w"])],
        &["c", "w"],
    );
    folder.write(
        "endless.onnx",
        model(
            17,
            graph(
                &[input("x", FLOAT, &[1, 3])],
                &[node("Loop", &["", "", "x"], &["y"]).with_graph("body", body)],
                &["y"],
            ),
        ),
    );
    folder.expect("run endless.onnx -i x.npy --timeout 0.05", 2, "time limit of 50ms");
}

#[test]
fn bench_gives_its_figures() {
    let figures: Value = serde_json::from_str(
        &with_model(&["y"]).run("bench model.onnx -i x.npy --seconds 0 --threads 3 --json", 0),
    )
    .unwrap();
    assert!(
        ["median_ms", "first_result_ms"].iter().all(|key| figures[key].as_f64() > Some(0.0)),
        "{figures}"
    );
    assert_eq!((&figures["runs"], &figures["threads"]), (&5.into(), &3.into()));
    assert_eq!(figures["peak_rss_bytes"].as_u64() > Some(1 << 20), cfg!(target_os = "linux"));
}

#[test]
fn verify_tells_right_from_wrong_and_refused() {
    let folder = with_model(&["y"]);
    let cases = [
        ("right", &[1, 3][..], 1.0),
        ("off", &[1, 3], 1.1),
        ("tolerant", &[1, 3], 1.1),
        ("flat", &[3], 1.0),
        ("nan", &[1, 3], f32::NAN),
    ];
    for (name, shape, value) in cases {
        folder.write(&format!("{name}/model.onnx"), fs::read(folder.path("model.onnx")).unwrap());
        folder.write(&format!("{name}/test_data_set_0/input_0.pb"), floats("", &[1, 3], &[0.0; 3]));
        folder.write(&format!("{name}/test_data_set_0/output_0.pb"), floats("", shape, &[value; 3]));
    }
    folder.write("tolerant/data.json", r#"{"rtol": 0.2}"#);
    let report: Value =
        serde_json::from_str(&folder.run("verify right/ off tolerant flat nan absent --json", 1)).unwrap();
    let verdicts = report["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| format!("{}={}", case["name"], case["status"]).replace('"', ""));
    assert_eq!(
        verdicts.collect::<Vec<_>>().join(" "),
        "right=pass off=wrong tolerant=pass flat=wrong nan=wrong absent=refused"
    );
    folder.expect("verify right", 0, "1 passed");
    folder.expect("verify right absent", 2, "1 refused");
}

#[test]
fn names_stay_text_in_a_printed_graph() {
    let folder = with_model(&["a\"b\\N&lt;"]);
    folder.expect("inspect model.onnx --graph dot", 0, r#"label="Add\na\"b\\N&amp;lt;\n1.0""#);
    folder.expect("inspect model.onnx --graph text --optimized", 0, "float32[?, ?] = Add(%0)");
}

#[test]
fn a_profile_and_a_trace_name_their_steps() {
    let folder = with_model(&["a \"b\"\n<c>"]);
    let figures = folder.run("bench model.onnx -i x.npy --seconds 0 --json --profile", 0);
    let profile = &serde_json::from_str::<Value>(&figures).unwrap()["profile"];
    let step = &profile["steps"][0];
    assert_eq!([&profile["runs"], &step["calls"], &step["output_bytes"]], [5, 5, 5 * 12]);

    folder.run("run model.onnx -i x.npy --trace trace.json", 0);
    let events: Vec<Value> = serde_json::from_slice(&fs::read(folder.path("trace.json")).unwrap()).unwrap();
    let begun: Vec<_> =
        events.iter().filter(|event| event["ph"] == "B").map(|event| &event["name"]).collect();
    assert_eq!(begun, ["load", "rewrite", "prepare", "lower", "run", step["node"].as_str().unwrap()]);
    folder.expect("run model.onnx -i x.npy --trace x.npy", 2, "would replace the input x.npy");
}

#[test]
fn an_input_that_is_given_overrides_its_initialiser() {
    let folder = Folder::holding(&Array::from([1.0f32]));
    let inputs = [input("w", FLOAT, &[1]), input("x", FLOAT, &[1])];
    let difference = graph(&inputs, &[node("Sub", &["x", "w"], &["y"])], &["y"]);
    folder.write("model.onnx", model(17, difference.with_weight(floats("w", &[1], &[5.0]))));
    folder.save("w.npy", &Array::from([3.0f32]));
    folder.run("compile model.onnx -i w=w.npy -o model.nd4r", 0);
    for (arguments, expected) in [
        ("model.onnx -i x.npy", -4.0f32),
        ("model.onnx -i x=x.npy -i w=w.npy", -2.0),
        ("model.nd4r -i x=x.npy -i w=x.npy", 0.0),
    ] {
        folder.run(&format!("run {arguments} -o out"), 0);
        assert_eq!(folder.load("out/y.npy"), Array::from([expected]));
    }
    let files = [
        (0, "input_0", 1.0),
        (0, "output_0", -4.0),
        (1, "input_0", 3.0),
        (1, "input_1", 1.0),
        (1, "output_0", -2.0),
    ];
    for (set, name, value) in files {
        folder.write(&format!("test_data_set_{set}/{name}.pb"), floats("", &[1], &[value]));
    }
    folder.expect("verify .", 0, "1 passed");
}

#[test]
fn archives_in_a_folder_override_an_initialiser() {
    let folder = Folder::holding(&Array::from([1.0f32]));
    let ports = [input("x", FLOAT, &[1]), input("w", FLOAT, &[1])];
    let graph =
        graph(&ports, &[node("Mul", &["x", "w"], &["y"])], &["y"]).with_weight(floats("w", &[1], &[2.0]));
    folder.write("model.onnx", model(17, graph));
    fs::create_dir(folder.path("in")).unwrap();
    let members = [("x", &*Array::from([3.0f32])), ("w", &*Array::from([10.0f32]))];
    nd4r::io::save_all(folder.path("in/a.npz"), &members).unwrap();
    folder.run("run model.onnx -i in -o out", 0);
    assert_eq!(folder.load("out/a.npz.npz"), Array::from([30.0f32]));
    nd4r::io::save_all(folder.path("in/0.npz"), &members[..1]).unwrap();
    folder.expect(
        "run model.onnx -i in",
        2,
        "a.npz: it overrides \"w\", so the folder's first file must too",
    );
    folder.expect("run model.onnx -i x.npy -o o.npz --trace ./o.npz", 2, "name the same file");
}

#[test]
fn external_weights_are_never_replaced() {
    let folder = Folder::holding(&Array::from([1.0f32]));
    let location = Message::default().bytes(1, "location").bytes(2, "weights");
    let weight = tensor("w", FLOAT, &[1]).each(13, [location]).int(14, 1);
    let graph = graph(&[input("x", FLOAT, &[1])], &[node("Mul", &["x", "w"], &["y"])], &["y"]);
    folder.write("model.onnx", model(17, graph.with_weight(weight)));
    folder.write("weights", raw(&[2.0]));
    for command in ["compile model.onnx -o weights", "run model.onnx -i x.npy --trace weights"] {
        folder.expect(command, 2, "would replace the input weights");
    }
    assert_eq!(fs::read(folder.path("weights")).unwrap(), raw(&[2.0]));
}
