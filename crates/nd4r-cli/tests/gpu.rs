//! Tests of `--device gpu`. They fail if there is no adapter.

#[path = "it/folder.rs"]
mod folder;
#[path = "../../nd4r-onnx/tests/it/writer.rs"]
mod writer;

use std::process::Command;

use nd4r::prelude::*;
use serde_json::{Value, json};

use crate::{folder::Folder, writer::*};

/// `Det` has no shader.
fn with_model() -> Folder {
    let folder = Folder::holding(&Array::from_vec(vec![-1f32, 2.0, 3.0, -4.0], &[2, 2]).unwrap());
    let nodes = [node("Abs", &["x"], &["size"]), node("Det", &["size"], &["y"])];
    folder.write("model.onnx", model(17, graph(&[input("x", FLOAT, &[2, 2])], &nodes, &["y"])));
    folder
}

#[test]
fn models_and_program_files_run_on_the_gpu() {
    let folder = with_model();
    folder.run("compile model.onnx -o model.nd4r", 0);
    for model in ["model.onnx", "model.nd4r"] {
        folder.expect(&format!("run {model} -i x.npy -o {model}.out --device gpu"), 0, "device memory: ");
        assert!((folder.load(&format!("{model}.out/y.npy")).item::<f32>().unwrap() + 2.0).abs() < 1e-5);
    }
    let figures = folder.run("bench model.onnx -i x.npy --seconds 0 --device gpu --json", 0);
    assert!(serde_json::from_str::<Value>(&figures).unwrap()["device_peak_bytes"].as_u64() > Some(32));
    folder.expect("run model.onnx -i x.npy --device gpu --memory-limit 100kB", 2, "out of memory");
}

#[test]
fn explain_shows_where_steps_run_and_what_is_transferred() {
    let folder = with_model();
    let text = folder.run("explain model.onnx --device gpu", 0);
    let places: Vec<_> = text.lines().skip(1).take(4).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(places, ["upload", "gpu", "download", "cpu"], "{text}");
    let plan: Value = serde_json::from_str(&folder.run("explain model.onnx --device gpu --json", 0)).unwrap();
    assert_eq!([&plan["uploaded_bytes"], &plan["downloaded_bytes"]], [&json!(16.0); 2]);
}

#[test]
fn no_adapter_is_an_error() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nd4r"));
    // OpenGL is not compiled in.
    command.env("WGPU_BACKEND", "gl");
    let error = with_model().run_through(command, "run model.onnx -i x.npy --device gpu", 2);
    assert!(error.contains("no GPU adapter is found"), "{error}");
}
