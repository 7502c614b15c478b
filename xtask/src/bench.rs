//! Builds and starts the benchmarks in `benches/`.

use crate::{
    Result,
    python::Python,
    shell::{Run, binary, cargo, target},
};

const NETWORKS: [&str; 6] = ["resnet18", "resnet50", "mobilenetv3", "minilm_16", "minilm_128", "gpt2_decode"];

pub fn run(words: &[&str]) -> Result {
    match words {
        ["arrays", "--peers"] => {
            cargo("build --release --package nd4r-benches --bin arrays").run()?;
            peers()?.command("benches/peers/compare_arrays.py").arg(binary("release", "arrays")).run()
        }
        ["arrays", rest @ ..] => {
            cargo("run --quiet --release --package nd4r-benches --bin arrays --").args(rest).run()
        }
        ["race", cases @ ..] => race(if cases.is_empty() { &NETWORKS } else { cases }),
        _ => cargo("bench --package nd4r-benches --").args(words).run(),
    }
}

/// Writes the cases that are not there yet, which for a network means downloading its weights.
fn race(cases: &[&str]) -> Result {
    let (python, folder) = (peers()?, target().join("cases"));
    python.command("benches/peers/loops.py").arg(&folder).run()?;
    let missing: Vec<_> =
        cases.iter().filter(|case| !folder.join(case).join("model.onnx").exists()).collect();
    if !missing.is_empty() {
        python.command("benches/peers/networks.py").arg(&folder).args(missing).run()?;
    }
    cargo("build --release --package nd4r-cli").run()?;
    python
        .command("benches/peers/race.py")
        .arg(binary("release", "nd4r"))
        .args(cases.iter().map(|case| folder.join(case)))
        .run()
}

fn peers() -> Result<Python> {
    Python::install("python-peers", "benches/peers/requirements.txt")
}
