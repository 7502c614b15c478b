//! The `nd4r` command.
#![forbid(unsafe_code)]

mod bench;
mod calibrate;
mod classes;
mod compare;
mod compile;
mod convert;
mod demo;
mod engine;
mod explain;
mod files;
mod inputs;
mod inspect;
mod observe;
mod outputs;
mod run;
mod verify;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

/// Runs, times, checks and inspects ONNX models and array files.
///
/// Exit status: 0 for success; 1 when a comparison finds a difference; 2 for bad input, bad usage or an
/// exceeded limit.
#[derive(Parser)]
#[command(name = "nd4r", version)]
enum Command {
    /// Run a model and summarise its outputs. With no model, run the built-in digit classifier
    Run(run::Run),
    /// Time a model
    Bench(bench::Bench),
    /// Predict a model's time and peak memory without running it
    Explain(explain::Explain),
    /// Run cases in ONNX's test layout and compare the results
    Verify(verify::Verify),
    /// Write a model as a program file, which starts faster
    Compile(compile::Compile),
    /// Measure this machine, so that times are predicted and kernels chosen for it. It takes under a minute
    Calibrate(calibrate::Calibrate),
    /// Describe a model, a program file, an array or a picture
    Inspect(inspect::Inspect),
    /// List the ONNX operators that can be imported
    Operators,
    /// Convert between formats of arrays and pictures, whole or in part
    Convert(Box<convert::Convert>),
    /// Count the elements that differ between two files, and show the worst
    Compare(compare::Compare),
}

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Success = 0,
    Difference = 1,
    BadInput = 2,
}

fn main() -> ExitCode {
    let out = &mut Stdout(io::stdout().lock());
    let outcome = match Command::parse() {
        Command::Run(command) => command.execute(out),
        Command::Bench(command) => command.execute(out),
        Command::Explain(command) => command.execute(out),
        Command::Verify(command) => command.execute(out),
        Command::Compile(command) => command.execute(out),
        Command::Calibrate(command) => command.execute(out),
        Command::Inspect(command) => command.execute(out),
        Command::Operators => inspect::list_operators(out),
        Command::Convert(command) => command.execute(out),
        Command::Compare(command) => command.execute(out),
    };
    let status = outcome.unwrap_or_else(|error| {
        // There is nowhere left to report a failure of this.
        let _ = writeln!(io::stderr(), "error: {error}");
        Status::BadInput
    });
    ExitCode::from(status as u8)
}

/// A reader that has seen enough, such as `head`, does not stop the work or change its exit status.
struct Stdout(io::StdoutLock<'static>);

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).or_else(|error| {
            if error.kind() == io::ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
