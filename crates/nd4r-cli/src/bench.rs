//! `nd4r bench`.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use clap::Args;
use nd4r::{
    RunOptions,
    exec::Profile,
    memory::{ByteCount, peak_resident_bytes},
};
use serde::Serialize;

use crate::{
    Result, Status,
    engine::{Engine, parse_seconds, place_of},
    inputs::Job,
};

const FEWEST_RUNS: usize = 5;
/// A tiny model would otherwise fill memory with its times, and add that to the peak.
const MOST_RUNS: usize = 100_000;

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    job: Job,
    /// How long to keep running. There are at least 5 runs and at most 100,000
    #[arg(long, value_name = "S", default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    /// Also show the time and the bytes of each step and loop, from further runs
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    engine: Engine,
}

#[derive(Serialize)]
struct Figures {
    median_ms: f64,
    min_ms: f64,
    p90_ms: f64,
    runs: usize,
    /// Loading, compiling and the first run. Reading the inputs is not counted.
    first_result_ms: f64,
    load_ms: f64,
    /// `None` where the system does not tell.
    peak_rss_bytes: Option<usize>,
    workspace_bytes: usize,
    threads: usize,
    instruction_set: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device_peak_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Profile>,
}

impl Bench {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let start = Instant::now();
        let program = self.job.load(&self.engine)?;
        let (mut runner, loading) = (program.runner(), start.elapsed());
        let inputs = self.job.read_inputs(program.inputs())?.values;
        let mut time = |profile: Option<&mut Profile>| -> Result<Duration> {
            let (options, start) = (RunOptions { profile, ..self.engine.run_options() }, Instant::now());
            drop(runner.run_with(inputs.iter().map(|(name, datum)| (name, datum)), options)?);
            Ok(start.elapsed())
        };
        let (first, start, mut times) =
            (self.engine.enforce_timeout(|| time(None))?, Instant::now(), Vec::new());
        while times.len() < FEWEST_RUNS || (start.elapsed() < self.seconds && times.len() < MOST_RUNS) {
            times.push(time(None)?);
        }
        let mut profile = self.profile.then(Profile::default);
        if let Some(profile) = &mut profile {
            times.iter().try_for_each(|_| time(Some(profile)).map(drop))?;
        }
        times.sort_unstable();
        let millis = |time: Duration| time.as_secs_f64() * 1e3;
        let figures = Figures {
            median_ms: millis((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2),
            min_ms: millis(times[0]),
            p90_ms: millis(times[times.len() * 9 / 10]),
            runs: times.len(),
            first_result_ms: millis(loading + first),
            load_ms: millis(loading),
            peak_rss_bytes: peak_resident_bytes().ok(),
            workspace_bytes: runner.workspace_bytes(),
            threads: program.cpu().threads(),
            instruction_set: program.cpu().isa().name(),
            device: program.device().map(ToString::to_string),
            device_peak_bytes: program.device().map(|device| device.peak_bytes()),
            profile,
        };
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&figures)?)?;
            return Ok(Status::Success);
        }
        if let Some(profile) = &figures.profile {
            write!(out, "{profile}")?;
        }
        let Figures { median_ms, min_ms, p90_ms, runs, first_result_ms, load_ms, .. } = figures;
        writeln!(out, "median        {median_ms:.3} ms (fastest {min_ms:.3}, 90% within {p90_ms:.3})")?;
        writeln!(out, "runs          {runs} on {}", place_of(&program))?;
        writeln!(out, "first result  {first_result_ms:.1} ms ({load_ms:.1} to load)")?;
        let peak = figures.peak_rss_bytes.map_or("unknown".to_owned(), |peak| ByteCount(peak).to_string());
        writeln!(out, "peak memory   {peak} ({} of workspace)", ByteCount(figures.workspace_bytes))?;
        if let Some(peak) = figures.device_peak_bytes {
            writeln!(out, "on the device {}", ByteCount(peak))?;
        }
        Ok(Status::Success)
    }
}
