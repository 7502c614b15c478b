//! Builds and starts the benchmarks in `benches/`. Measuring, judging and reporting are `nd4r-perf`'s.

use std::{env, fs, path::PathBuf, process::Command, thread};

use crate::{
    Result,
    python::Python,
    shell::{Run, binary, cargo, command, target},
};

/// The last is quantised, and all others are `float32`.
const NETWORKS: [&str; 7] =
    ["resnet18", "resnet50", "mobilenetv3", "minilm_16", "minilm_128", "gpt2_decode", "minilm_int8_128"];

/// The names that stand for several cases in a race.
const GROUPS: [(&str, &str); 3] = [
    (
        "sizes",
        "resnet18_batch8 resnet18_384 resnet50_batch8 resnet50_160 mobilenetv3_batch8 mobilenetv3_320 minilm_5 \
         minilm_40_batch8 minilm_512 minilm_int8_40_batch8 gpt2_decode_900",
    ),
    (
        "models",
        "detr faster_rcnn dinov2 vit unet unet_3d warp t5_small whisper_tiny minilm_fused bilstm bilstm_batch bigru \
         forest_1000",
    ),
    ("loops", "collatz rnn_scan conjugate_gradient mandelbrot kmeans overlap_add viterbi greedy_decode"),
];

pub fn run(words: &[&str]) -> Result {
    let is_for_rows = |word: &&str| ["--json", "--ndarray"].contains(word);
    let flags = Vec::from_iter(words.iter().copied().filter(|word| word.starts_with('-')));
    match words {
        ["arrays", "--table"] => {
            python()?.command("benches/peers/compare_arrays.py").arg(build("arrays")?).run()
        }
        ["arrays", rest @ ..] if !flags.is_empty() && flags.iter().all(is_for_rows) => {
            command(build("arrays")?).args(rest).run()
        }
        ["counts"] | ["counts", "--update"] => {
            counts(cargo("run --quiet --package nd4r-benches --bin counts --").args(flags))
        }
        ["choices", families @ ..] => command(build("choices")?).args(families).run(),
        ["costs"] => costs(),
        ["criterion", rest @ ..] => cargo("bench --package nd4r-benches --").args(rest).run(),
        ["gpu", rest @ ..] => race_on_gpu(rest),
        ["race", rest @ ..] => race(rest),
        _ => suite(words),
    }
}

/// Runs the `counts` binary without the user's profile, which could steer the engine.
pub fn counts(command: &mut Command) -> Result {
    command.env("XDG_CACHE_HOME", target().join("no-profile")).run()
}

/// The suite's exit status is the gate's answer, so it becomes ours.
fn suite(words: &[&str]) -> Result {
    let mut suite = command(build("suite")?);
    let (peers, words): (Vec<&str>, Vec<&str>) = words.iter().partition(|&&word| word == "--peers");
    if !peers.is_empty() && !words.contains(&"--help") {
        add_peers(&mut suite, &words)?;
    }
    std::process::exit(suite.args(words).status()?.code().unwrap_or(2))
}

/// Adds the ONNX cases to the suite, and times the peers on all that `words` select.
fn add_peers(suite: &mut Command, words: &[&str]) -> Result {
    let (python, folder) = (python()?, target().join("cases"));
    write_loops(&python)?;
    let mut cases = Vec::from_iter(NETWORKS.map(|network| folder.join(network)));
    cases.extend(
        fs::read_dir(&folder)?.flatten().map(|it| it.path()).filter(|case| case.join("loop").exists()),
    );
    cases[NETWORKS.len()..].sort();
    let cases = [("ND4R_CASES", env::join_paths(cases)?)];
    let listed = command(suite.get_program()).envs(cases.clone()).args(words).arg("--list").text()?;

    let chosen = Vec::from_iter(listed.lines().filter_map(|name| name.strip_prefix("onnx/")));
    let times = target().join("peer-times.json");
    fetch_networks(&python, &chosen)?;
    let rten = if chosen.is_empty() { None } else { Some(rten()?) };
    python
        .command("benches/peers/times.py")
        .arg(&times)
        .envs(rten)
        .arg(thread::available_parallelism()?.to_string())
        .args(listed.lines())
        .envs(cases.clone())
        .text()?;
    suite.envs(cases).arg("--peer-times").arg(times);
    Ok(())
}

fn race(words: &[&str]) -> Result {
    let (flags, cases): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.starts_with("--"));
    let group = |case| GROUPS.iter().find(|group| group.0 == case).map_or(case, |group| group.1);
    let cases = Vec::from_iter(cases.into_iter().flat_map(|case| group(case).split(' ')));
    let (python, cases) = (python()?, if cases.is_empty() { &NETWORKS[..] } else { &cases });
    write_loops(&python)?;
    fetch_networks(&python, cases)?;
    cargo("build --release --package nd4r-cli --package nd4r-benches --bin nd4r --bin limits").run()?;
    let folders = cases.iter().map(|case| target().join("cases").join(case));
    let tools = [rten()?, ("ND4R_LIMITS", binary("release", "limits"))];
    python
        .command("benches/peers/race.py")
        .envs(tools)
        .arg(binary("release", "nd4r"))
        .args(folders)
        .args(flags)
        .run()
}

/// Builds the peer, and gives the variable that tells the scripts where it is.
fn rten() -> Result<(&'static str, PathBuf)> {
    let folder = target().join("rten");
    cargo("build --release --manifest-path benches/peers/rten/Cargo.toml --target-dir").arg(&folder).run()?;
    Ok(("ND4R_RTEN", folder.join("release/rten-peer")))
}

fn race_on_gpu(words: &[&str]) -> Result {
    let python = python()?;
    cargo("build --release --package nd4r-cli --features gpu").run()?;
    python.command("benches/peers/race_gpu.py").arg(binary("release", "nd4r")).args(words).run()
}

/// Calibrates into a folder of its own, and sets the predicted times beside the measured ones.
fn costs() -> Result {
    const UNTRAINED: [&str; 4] = ["vit_tiny", "densenet121", "vgg11", "mlp"];
    let (python, folder) = (python()?, target().join("cases"));
    let floats = &NETWORKS[..NETWORKS.len() - 1];
    fetch_networks(&python, floats)?;
    python.command("benches/peers/untrained.py").arg(&folder).args(UNTRAINED).run()?;
    cargo("build --release --package nd4r-cli").run()?;
    let (nd4r, cache) = (binary("release", "nd4r"), [("XDG_CACHE_HOME", target().join("profile"))]);
    command(&nd4r).envs(cache.clone()).arg("calibrate").run()?;
    let cases = floats.iter().chain(&UNTRAINED).map(|case| folder.join(case));
    python.command("benches/peers/costs.py").envs(cache).arg(nd4r).args(cases).run()
}

fn write_loops(python: &Python) -> Result {
    python.command("benches/peers/loops.py").arg(target().join("cases")).run()
}

/// Writes those of `cases` that are not there yet, which means downloading their weights.
fn fetch_networks(python: &Python, cases: &[&str]) -> Result {
    let folder = target().join("cases");
    let missing = Vec::from_iter(cases.iter().filter(|case| !folder.join(case).join("model.onnx").exists()));
    if !missing.is_empty() {
        eprint!("{}", python.command("benches/peers/export.py").arg(&folder).args(missing).text()?);
    }
    Ok(())
}

fn build(name: &str) -> Result<PathBuf> {
    cargo("build --release --package nd4r-benches --bin").arg(name).run()?;
    Ok(binary("release", name))
}

fn python() -> Result<Python> {
    Python::install("python-peers", "benches/peers/requirements.txt")
}
