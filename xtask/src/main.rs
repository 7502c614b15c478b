//! The project's own chores, as `cargo xtask`.
#![forbid(unsafe_code)]

mod bench;
mod ci;
mod conformance;
#[cfg(test)]
mod manual;
mod python;
mod shell;
mod tidy;
mod wheel;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  ci [PART]...               run the checks that CI runs, or some of lint, test, gpu, counts, python and wheel
  conformance [--check]      run ONNX's node tests, and write or check docs/operators.md
  tidy                       check the edges between crates, and that each builds alone
  bench [FILTER]...          measure the suite, or its arrays, kernels, models, loops or sweeps
      --against REV          fail if it is slower or needs more memory than at a git revision
      --save NAME            keep the figures, for --baseline NAME to judge against
      --peers                add NumPy, PyTorch, ONNX Runtime, OpenVINO and rten to the report
      --help                 list the other options
  bench counts [--update]    check or record allocation counts, planned bytes and step counts
  bench costs                calibrate, and compare predicted times of networks with measured ones
  bench choices [FAMILY]...  compare the engine's choice of threads and kernels with each forced one
  bench criterion [FILTER]   run the suite's benchmarks under Criterion
  bench arrays --json        print the array rows' times; --table sets them beside the peers' in Markdown
  bench race [CASE]...       race models and loops against ONNX Runtime, OpenVINO, ncnn and XLA
  bench gpu [NETWORK]...     race networks on a GPU against PyTorch on CUDA";

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ci", ref parts @ ..] => ci::run(parts),
        ["conformance", ref options @ ..] => conformance::run(options),
        ["tidy"] => tidy::run(),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(USAGE.into()),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
