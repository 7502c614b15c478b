//! The options of every command that runs a model.

use std::{
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use clap::{Args, ValueEnum};
use nd4r::{
    Cpu, Options, Program, RunOptions,
    memory::{Budget, ByteCount, budget},
};

use crate::{Result, Status};

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct Engine {
    /// Threads to run on [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// The most memory for weights, values and files, on the host and a GPU together, such as 200MB or 1.5GiB [default: what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Stop a run that takes longer than this
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Where to run. On a GPU, the steps that have no shader still run on the CPU
    #[arg(long, value_enum, default_value_t = Device::Cpu)]
    device: Device,
    /// Fail at the first node that produces NaN or infinity. Slower
    #[arg(long)]
    check_finite: bool,
    /// Run the graph as it is written, with no folding, fusion or packing
    #[arg(long)]
    no_rewrites: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Device {
    Cpu,
    Gpu,
}

impl Engine {
    /// Applies the memory limit and this machine's profile, and gives the options to compile with.
    pub fn start(&self) -> Result<Options> {
        let device = match self.device {
            Device::Cpu => None,
            Device::Gpu => open_gpu()?.device,
        };
        budget::set_limit(self.memory_limit);
        let cpu = self.threads.map_or_else(|| Ok(Cpu::shared().clone()), Cpu::new)?;
        if let Err(error) = nd4r::use_profile() {
            eprintln!("warning: {error}\n  built-in costs serve until `nd4r calibrate` replaces it");
        }
        Ok(Options {
            cpu,
            rewrites: !self.no_rewrites,
            check_finite: self.check_finite,
            budget: Budget::process(),
            device,
            ..Options::default()
        })
    }

    /// A run stops itself only between steps. If one step outlasts the limit by a second, the process ends.
    pub fn enforce_timeout<T>(&self, run: impl FnOnce() -> T) -> T {
        let Some(timeout) = self.timeout else { return run() };
        let (_running, ended) = mpsc::channel::<()>();
        thread::spawn(move || {
            if ended.recv_timeout(timeout.saturating_add(Duration::from_secs(1)))
                == Err(RecvTimeoutError::Timeout)
            {
                eprintln!("error: {}", nd4r::exec::Error::TimedOut(timeout));
                process::exit(Status::BadInput as i32);
            }
        });
        run()
    }

    pub fn run_options<'a>(&self) -> RunOptions<'a> {
        RunOptions { timeout: self.timeout, ..RunOptions::default() }
    }
}

#[cfg(feature = "gpu")]
fn open_gpu() -> Result<Options> {
    Ok(nd4r::Gpu::open()?.options())
}

#[cfg(not(feature = "gpu"))]
fn open_gpu() -> Result<Options> {
    Err("this nd4r was built with no GPU back end; install it with `--features gpu`, or use --device cpu"
        .into())
}

/// Where a program runs.
pub fn place_of(program: &Program) -> String {
    program.device().map_or_else(|| program.cpu().to_string(), ToString::to_string)
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds that is not negative, such as 0.5")
}

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    text.parse().map(|ByteCount(bytes)| bytes)
}
