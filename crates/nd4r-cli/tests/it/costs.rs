//! Predicted times, and profiles that are missing, sound, damaged or foreign.

use std::{fs, process::Command};

use nd4r::{
    exec::calibrate::profile_path,
    ops::cost::{Kernel, TERMS},
    perf::{Machine, Model, Profile},
    prelude::*,
};
use serde_json::Value;

use crate::{folder::Folder, writer::*};

/// A folder whose `model.onnx` multiplies a square `x` by itself, and the name of this machine's profile in it.
fn with_model() -> (Folder, String) {
    let folder = Folder::holding(&Array::zeros(&[16, 16], DType::F32).unwrap());
    let nodes = [node("MatMul", &["x", "x"], &["y"])];
    folder.write("model.onnx", model(17, graph(&[input("x", FLOAT, &[-1, -1])], &nodes, &["y"])));
    (folder, format!("cache/nd4r/{}", profile_path().unwrap().file_name().unwrap().display()))
}

/// By this profile every call takes a millisecond, and no quantity was sampled beyond a million.
fn flat_profile(machine: Machine) -> Profile {
    let flat = |variables: &[&str], terms: &[&str]| {
        let point = |at: usize| {
            (0..variables.len())
                .map(move |term| if term == 0 { 1.0 } else { 1e6 / (1 + (at + term) % 13) as f64 })
        };
        let points =
            (0..13).map(|at| if variables.len() == 1 { vec![1e6 + at as f64] } else { point(at).collect() });
        Model::new(variables, terms).unwrap().fit(points.map(|point| (point, 1e6))).unwrap()
    };
    let mut profile = Profile::new(machine);
    profile.insert("memory/1", flat(&["size"], &["1", "size"]));
    Kernel::ALL
        .iter()
        .for_each(|kernel| profile.insert(format!("{}/1", kernel.name()), flat(&TERMS, &TERMS)));
    profile
}

fn explain(folder: &Folder, side: usize) -> Value {
    let arguments = format!("explain model.onnx --shape x={side},{side} --threads 1 --json");
    serde_json::from_str(&folder.run(&arguments, 0)).unwrap()
}

#[test]
fn explain_goes_by_the_profile_or_says_that_there_is_none() {
    let (folder, path) = with_model();
    folder.expect("explain model.onnx -i x.npy", 0, "by built-in rates");
    let before = explain(&folder, 32);
    assert_eq!((&before["calibrated"], &before["steps"][0]["flops"]), (&false.into(), &65536.0.into()));

    flat_profile(Machine::current().clone()).save(folder.path(&path)).unwrap();
    let after = explain(&folder, 32);
    assert_eq!((&after["calibrated"], &after["extrapolated"]), (&true.into(), &false.into()));
    // One call of the product, and one of the runner.
    for (figures, millis) in [(&after["steps"][0], 1.0), (&after, 2.0)] {
        assert!((figures["predicted_ms"].as_f64().unwrap() - millis).abs() < 1e-3, "{figures}");
    }
    assert!(!folder.run("explain model.onnx -i x.npy", 0).contains("built-in"));
    folder.expect("explain model.onnx --shape x=4000,4000", 0, "far outside the sampled range");
}

#[test]
fn a_bad_profile_is_reported_and_the_run_goes_on() {
    let (folder, path) = with_model();
    let text = |profile: Profile| {
        profile.save(folder.path(&path)).unwrap();
        fs::read_to_string(folder.path(&path)).unwrap()
    };
    let sound = text(flat_profile(Machine::current().clone()));
    for (content, words) in [
        (sound[..sound.len() / 2].to_owned(), "is damaged"),
        (sound.replacen("1000000.0", "2000000.0", 1), "checksum"),
        (text(flat_profile(Machine { cores: 999, ..Machine::current().clone() })), "another machine"),
        (text(Profile::default()), "another version of nd4r"),
    ] {
        folder.write(&path, content);
        let mut command = Command::new(env!("CARGO_BIN_EXE_nd4r"));
        command.env("XDG_CACHE_HOME", folder.path("cache")).current_dir(folder.path(""));
        let output = command.args(["run", "model.onnx", "-i", "x.npy"]).output().unwrap();
        let warning = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() && warning.contains(words) && warning.contains("profile-"),
            "{warning}"
        );
        assert_eq!(explain(&folder, 32)["calibrated"], false);
    }
}

#[test]
fn calibrate_fails_at_once_where_it_could_not_save() {
    let (folder, _) = with_model();
    folder.write("cache", "a file in the folder's place");
    folder.expect("calibrate", 2, "cache");
    folder.expect("calibrate --threads 0", 2, "0 threads");
}
