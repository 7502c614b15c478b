//! The ONNX cases that other runtimes can run too: a folder each, with `model.onnx` and `inputs/NAME.npy`.

use std::{env, fs, path::Path};

use nd4r_perf::Suite;

/// Adds the cases whose folders `ND4R_CASES` lists, separated as in `PATH`.
pub fn fill(suite: &mut Suite) {
    let cases = env::var_os("ND4R_CASES").unwrap_or_default();
    for case in env::split_paths(&cases).filter(|case| case.file_name().is_some()) {
        suite.bench(format!("onnx/{}", case.file_name().unwrap().display()), move || {
            let mut runner = nd4r::load_program(case.join("model.onnx")).unwrap().runner();
            let files = fs::read_dir(case.join("inputs")).unwrap().map(|entry| entry.unwrap().path());
            let inputs: Vec<_> = files.map(|file| (stem(&file), nd4r::load(&file).unwrap())).collect();
            move || runner.run(inputs.iter().map(|(name, array)| (name, array))).unwrap()
        });
    }
}

fn stem(file: &Path) -> String {
    file.file_stem().unwrap().to_string_lossy().into_owned()
}
