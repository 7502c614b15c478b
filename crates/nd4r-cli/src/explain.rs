//! `nd4r explain`.

mod placement;

use std::{cmp::Reverse, io::Write};

use clap::Args;
use nd4r::{
    exec::{Cost, Estimate, Given, StepEstimate},
    memory::{ByteCount, MemoryReport},
};
use serde::Serialize;

use crate::{Result, Status, engine::Engine, files::parse_shape, inputs::Job};

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    job: Job,
    /// The shape of an input that no file is given for, as in x=1,3,224,224. Fixed shapes may be left out
    #[arg(long, value_name = "NAME=SIZES", value_parser = parse_named_shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// How many of the slowest steps to list, and of the largest
    #[arg(long, value_name = "N", default_value_t = 5)]
    steps: usize,
    /// Print the figures, and every step, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: Engine,
}

#[derive(Serialize)]
struct Figures<'a> {
    /// Of one run, with each loop at the cycles that are counted for it.
    #[serde(flatten)]
    time: Time,
    /// Whether times come from this machine's profile, and not from built-in rates.
    calibrated: bool,
    /// The peak resident size of the whole process, while loading or running.
    predicted_peak_bytes: usize,
    weights_bytes: usize,
    inputs_bytes: usize,
    activations_bytes: usize,
    scratch_bytes: usize,
    #[serde(flatten)]
    process: Option<Process>,
    depends_on_data: Vec<String>,
    loops: Vec<Frame<'a>>,
    steps: Vec<Step<'a>>,
}

#[derive(Serialize)]
struct Time {
    predicted_ms: f64,
    flops: f64,
    moved_bytes: f64,
    extrapolated: bool,
    #[serde(skip)]
    cost: Cost,
}

impl From<Cost> for Time {
    fn from(cost: Cost) -> Self {
        let Cost { nanos, flops, bytes, is_extrapolated, .. } = cost;
        Self { predicted_ms: nanos / 1e6, flops, moved_bytes: bytes, extrapolated: is_extrapolated, cost }
    }
}

/// What this process shows about one that would run the model. Only Linux tells it.
#[derive(Clone, Copy, Serialize)]
struct Process {
    /// Code, stacks, the graph and what the allocator keeps.
    base_bytes: usize,
    load_peak_bytes: usize,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    cycles: u64,
    exact: bool,
    cycle: Time,
}

#[derive(Serialize)]
struct Step<'a> {
    node: &'a str,
    shape: &'a [usize],
    bytes: usize,
    scratch_bytes: usize,
    calls: f64,
    /// Of all calls.
    #[serde(flatten)]
    time: Time,
    /// Positions in `loops`, outermost first.
    loops: &'a [usize],
}

impl Explain {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let program = self.job.load(&self.engine)?;
        let mut read = self.job.read_given(program.inputs())?.values;
        if self.job.model.is_none() {
            // The built-in picture gives way to a shape.
            read.retain(|(name, _)| self.shape.iter().all(|shape| shape.0 != *name));
        }
        let shapes = self.shape.iter().map(|(name, shape)| (name, Given::from(&shape[..])));
        let estimate =
            program.estimate(read.iter().map(|(name, datum)| (name, datum.into())).chain(shapes))?;
        if let Some(device) = program.device() {
            let placement = placement::Placement::new(device.to_string(), &estimate);
            match self.json {
                true => writeln!(out, "{}", serde_json::to_string(&placement)?)?,
                false => placement.print(out)?,
            }
            return Ok(Status::Success);
        }
        let read_bytes =
            read.iter().flat_map(|(_, datum)| datum.arrays()).map(|array| array.bytes().len()).sum::<usize>();
        // This process has loaded and bound what `bench` would, and so it holds the same beside the tensors.
        let process = MemoryReport::capture().ok().and_then(|report| {
            let base_bytes = report.resident.saturating_sub(estimate.weights + read_bytes);
            Some(Process { base_bytes, load_peak_bytes: report.peak? })
        });
        let figures = Figures::new(&estimate, process);
        match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&figures)?)?,
            false => figures.print(self.steps, out)?,
        }
        Ok(Status::Success)
    }
}

impl<'a> Figures<'a> {
    fn new(estimate: &'a Estimate, process: Option<Process>) -> Self {
        let running = estimate.peak_bytes();
        let step = |StepEstimate { node, shape, bytes, scratch, calls, cost, frames, .. }: &'a _| Step {
            node,
            shape,
            bytes: *bytes,
            scratch_bytes: *scratch,
            calls: *calls,
            time: Time::from(*cost),
            loops: frames,
        };
        let frames = estimate.frames.iter().map(|it| Frame {
            name: &it.name,
            cycles: it.cycles,
            exact: it.is_exact,
            cycle: it.cycle.into(),
        });
        Self {
            time: estimate.cost.into(),
            calibrated: estimate.is_calibrated,
            predicted_peak_bytes: process
                .map_or(running, |it| running.saturating_add(it.base_bytes).max(it.load_peak_bytes)),
            weights_bytes: estimate.weights,
            inputs_bytes: estimate.inputs,
            activations_bytes: estimate.activations,
            scratch_bytes: estimate.scratch,
            process,
            depends_on_data: estimate.caveats.iter().map(ToString::to_string).collect(),
            loops: frames.collect(),
            steps: estimate.steps.iter().map(step).collect(),
        }
    }

    fn print_time(&self, shown: usize, out: &mut dyn Write) -> Result<()> {
        let assumed =
            if self.loops.iter().all(|frame| frame.exact) { "" } else { ", at the cycles assumed below" };
        writeln!(out, "{:<14}{}{assumed}", "time", self.time.cost)?;
        if !self.calibrated {
            writeln!(out, "{:<14}by built-in rates: `nd4r calibrate` measures this machine's", "")?;
        }
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by(|a, b| b.time.predicted_ms.total_cmp(&a.time.predicted_ms));
        if !steps.is_empty() {
            writeln!(
                out,
                "\n{:>10} {:>6} {:>10} {:>10} {:>8}  slowest steps",
                "ms", "share", "MFLOP", "moved", "calls"
            )?;
        }
        for Step { node, shape, calls, time, .. } in steps.into_iter().take(shown) {
            let (millis, share) = (time.predicted_ms, 100.0 * time.predicted_ms / self.time.predicted_ms);
            let (flops, moved) = (time.flops / 1e6, ByteCount(time.moved_bytes as usize).to_string());
            let mark = if time.extrapolated { " (far outside the sampled range)" } else { "" };
            writeln!(
                out,
                "{millis:>10.3} {share:>5.1}% {flops:>10.1} {moved:>10} {calls:>8}  {node} {shape:?}{mark}"
            )?;
        }
        Ok(writeln!(out)?)
    }

    fn print(&self, shown: usize, out: &mut dyn Write) -> Result<()> {
        self.print_time(shown, out)?;
        let sizes = [
            ("peak memory", Some(self.predicted_peak_bytes)),
            ("  weights", Some(self.weights_bytes)),
            ("  inputs", Some(self.inputs_bytes)),
            ("  activations", Some(self.activations_bytes)),
            ("  scratch", Some(self.scratch_bytes)),
            ("  process", self.process.map(|it| it.base_bytes)),
            ("while loading", self.process.map(|it| it.load_peak_bytes)),
        ];
        for (label, bytes) in sizes {
            writeln!(
                out,
                "{label:<14}{:>10}",
                bytes.map_or("unknown".to_owned(), |bytes| ByteCount(bytes).to_string())
            )?;
        }
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by_key(|step| Reverse(step.bytes.saturating_add(step.scratch_bytes)));
        if !steps.is_empty() {
            writeln!(out, "\n{:>10} {:>10}  largest steps", "output", "scratch")?;
        }
        for Step { node, shape, bytes, scratch_bytes, .. } in steps.into_iter().take(shown) {
            let [bytes, scratch] = [bytes, scratch_bytes].map(|&bytes| ByteCount(bytes).to_string());
            writeln!(out, "{bytes:>10} {scratch:>10}  {node} {shape:?}")?;
        }
        if !self.loops.is_empty() || !self.depends_on_data.is_empty() {
            writeln!(out)?;
        }
        for Frame { name, cycles, exact, cycle } in &self.loops {
            writeln!(
                out,
                "loop {name:?}: {cycles} cycles{}, each {}",
                if *exact { "" } else { " assumed" },
                cycle.cost
            )?;
        }
        Ok(self.depends_on_data.iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?)
    }
}

/// Names may hold `=`, and sizes never do.
fn parse_named_shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = text.rsplit_once('=').ok_or("expected a name and sizes, such as x=1,3,224,224")?;
    Ok((name.to_owned(), parse_shape(sizes)?))
}
