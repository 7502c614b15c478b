//! The project's own chores, as `cargo xtask`.
#![forbid(unsafe_code)]

mod bench;
mod ci;
mod python;
mod shell;
mod tidy;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  ci [lint|test|python]...   run the checks that CI runs, or some of them
  tidy                       check the edges between crates, and that each builds alone
  bench [FILTER]             run the criterion benchmarks
  bench arrays [--json]      time the array rows; --peers sets them beside NumPy, PyTorch and ndarray
  bench race [CASE]...       race models and loops against ONNX Runtime, OpenVINO, ncnn and XLA";

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ci", ref parts @ ..] => ci::run(parts),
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
