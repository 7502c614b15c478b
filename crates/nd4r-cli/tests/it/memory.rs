//! `explain`, and jobs that are too large.

use nd4r::prelude::*;
use serde_json::Value;

use crate::{folder::Folder, writer::*};

/// A folder with `x.npy` of this length, and a `model.onnx` that multiplies it by its transpose.
fn with_outer_product(len: usize) -> Folder {
    let folder = Folder::holding(&Array::zeros(&[len, 1], DType::F32).unwrap());
    let nodes = [node("Transpose", &["x"], &["row"]), node("Mul", &["x", "row"], &["y"])];
    folder.write("model.onnx", model(17, graph(&[input("x", FLOAT, &[-1, 1])], &nodes, &["y"])));
    folder
}

fn figure(folder: &Folder, arguments: &str, name: &str) -> u64 {
    serde_json::from_str::<Value>(&folder.run(arguments, 0)).unwrap()[name].as_u64().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn explain_predicts_the_peak_that_bench_reports() {
    let folder = with_outer_product(4000);
    let measured = figure(&folder, "bench model.onnx -i x.npy --seconds 0 --json", "peak_rss_bytes");
    for input in ["-i x.npy", "--shape x=4000,1"] {
        let predicted =
            figure(&folder, &format!("explain model.onnx {input} --json"), "predicted_peak_bytes");
        assert!(predicted.abs_diff(measured) < measured / 10, "{predicted} for {measured}");
    }
}

#[test]
fn explain_describes_a_job_that_could_not_run() {
    let (folder, huge) = (with_outer_product(1), "explain model.onnx --shape x=1000000,1");
    assert_eq!(figure(&folder, &format!("{huge} --json"), "activations_bytes"), 4_000_000_000_000);
    folder.expect(huge, 0, "4.0 TB");
    folder.expect("explain", 0, "weights");
    folder.expect("explain model.onnx", 2, "is not fixed, and must be given");
    folder.expect("explain model.onnx --shape x=3", 2, "but found float32[3]");
    folder.expect("explain model.onnx --shape x=-3,1", 2, "is not the size of an axis");
    folder.expect("explain model.onnx --shape 3,1", 2, "expected a name and sizes");
    folder.expect("explain model.onnx --shape x=3,1 -i x.npy", 2, "given twice");
}

#[test]
fn a_job_beyond_the_limit_or_the_machine_is_an_error() {
    let limited = with_outer_product(4000).run("run model.onnx -i x.npy --memory-limit 50MB", 2);
    assert!(
        ["64.0 MB more is needed", "50.0 MB allowed", "in Mul"].iter().all(|it| limited.contains(it)),
        "{limited}"
    );
    with_outer_product(5_000_000).expect("run model.onnx -i x.npy", 2, "100.0 TB more is needed");
}

/// The command, with an address space of so many kilobytes.
#[cfg(target_os = "linux")]
fn confined(kilobytes: usize) -> std::process::Command {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit -v {kilobytes} && exec "$0" "$@""#), env!("CARGO_BIN_EXE_nd4r")]);
    shell
}

#[test]
#[cfg(target_os = "linux")]
fn a_refused_allocation_is_an_error() {
    let arguments = "run model.onnx -i x.npy --threads 2 --memory-limit 1TB";
    let error = with_outer_product(20_000).run_through(confined(1_000_000), arguments, 2);
    assert!(error.contains("the system refused 1.6 GB") && error.contains("in Mul"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_list_that_grows_for_ever_is_an_error() {
    let ports = [input("i", INT64, &[]), input("go", BOOL, &[]), Message::default().bytes(1, "list")];
    let body = graph(&ports, &[node("SequenceInsert", &["list", "i"], &["longer"])], &["go", "longer"]);
    let nodes = [
        node("SequenceEmpty", &[], &["empty"]).with_int("dtype", INT64),
        node("Loop", &["", "", "empty"], &["y"]).with_graph("body", body),
    ];
    let folder = with_outer_product(1);
    folder.write("model.onnx", model(17, graph(&[], &nodes, &["y"])));
    folder.expect("run model.onnx --memory-limit 2MB", 2, "2.0 MB allowed");
    let error = folder.run_through(confined(150_000), "run model.onnx --threads 1 --memory-limit 1TB", 2);
    assert!(error.contains("the system refused") && error.contains("loop \"y\""), "{error}");
}
