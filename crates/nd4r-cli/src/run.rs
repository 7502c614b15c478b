//! `nd4r run`.

mod folder;

use std::{io::Write, path::PathBuf, time::Instant};

use clap::Args;
use nd4r::{
    RunOptions,
    exec::Outputs,
    graph::Datum,
    memory::{ByteCount, peak_resident_bytes},
};

use crate::{
    Result, Status, classes, demo,
    engine::{Engine, place_of},
    inputs::Job,
    inspect::statistics,
    observe::Observe,
    outputs,
};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    job: Job,
    /// Where to write the outputs: a folder, for one NPY file each, or an .npz. If an input is a folder, the model
    /// runs on each file in it, and OUT is a folder with an .npz for each
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Show the N best classes of each output that holds scores [default: 5 with --preprocess or --labels]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// A text file with the name of one class on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    observe: Observe,
    #[command(flatten)]
    engine: Engine,
}

impl Run {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        if let (Some(output), Some(trace)) = (&self.output, &self.observe.trace)
            && std::path::absolute(output)? == std::path::absolute(trace)?
        {
            return Err(format!("{}: -o and --trace name the same file", trace.display()).into());
        }
        self.observe.traced(|sources| self.run(out, sources))
    }

    fn run(&self, out: &mut dyn Write, sources: &mut Vec<PathBuf>) -> Result<Status> {
        let labels = self.labels.as_deref().map(classes::read_labels).transpose()?;
        let labels = labels.or_else(|| self.job.model.is_none().then(demo::labels));
        let start = Instant::now();
        let program = self.job.load(&self.engine)?;
        let loading = start.elapsed();
        let (inputs, folder) = self.job.read_all_but_folder(program.inputs())?;
        sources.extend(inputs.files.iter().chain(self.job.model_files()).chain(&self.labels).cloned());
        if let Some((port, path)) = folder {
            let (run, program, labels) = (self, &program, labels.as_deref());
            return folder::Folder { run, program, labels, path, port, shared: inputs }.execute(out, sources);
        }
        let inputs = inputs.complete(program.inputs())?;
        let (mut profile, start) = (self.observe.new_profile(), Instant::now());
        let options = RunOptions { profile: profile.as_mut(), ..self.engine.run_options() };
        let results = self.engine.enforce_timeout(|| {
            program.runner().run_with(inputs.values.iter().map(|(name, datum)| (name, datum)), options)
        })?;
        let running = start.elapsed();
        if let Some(path) = &self.output {
            outputs::save(path, &outputs::tensors(&results), sources)?;
        }
        if self.job.model.is_none() {
            writeln!(out, "no model is given, so this is {}", demo::INTRODUCTION)?;
        }
        self.summarise(out, &results, labels.as_deref())?;
        if let Some(profile) = profile {
            write!(out, "{profile}")?;
        }
        writeln!(out, "time: {loading:.2?} to load, {running:.2?} to run on {}", place_of(&program))?;
        if let Ok(peak) = peak_resident_bytes() {
            writeln!(out, "memory: {} at the peak", ByteCount(peak))?;
        }
        if let Some(device) = program.device() {
            writeln!(out, "device memory: {} at the peak", ByteCount(device.peak_bytes()))?;
        }
        Ok(Status::Success)
    }

    fn summarise(&self, out: &mut dyn Write, results: &Outputs, labels: Option<&[String]>) -> Result<()> {
        let top = self.top.unwrap_or(if labels.is_some() || self.job.preprocess.is_some() { 5 } else { 0 });
        let (mut labelled, mut class_counts) = (false, Vec::new());
        for (name, datum) in results.iter() {
            let array = match datum {
                Datum::Tensor(array) => array,
                Datum::List(arrays) => {
                    writeln!(out, "{}: a list of {} tensors", name.escape_debug(), arrays.len())?;
                    continue;
                }
                Datum::Absent => {
                    writeln!(out, "{}: absent", name.escape_debug())?;
                    continue;
                }
            };
            writeln!(
                out,
                "{}: {}{:?}  {}",
                name.escape_debug(),
                array.dtype(),
                array.shape(),
                statistics(array)?
            )?;
            if let Some(scores) = (top > 0).then(|| classes::as_scores(array)).flatten() {
                let names = labels.and_then(|labels| classes::for_classes(labels, scores.shape()[1]));
                classes::print_best(out, &scores, top, names.as_deref())?;
                labelled |= names.is_some();
                class_counts.push(scores.shape()[1]);
            }
        }
        match (&self.labels, labels) {
            (Some(path), Some(labels)) if top > 0 && !labelled => {
                let (path, count) = (path.display(), labels.iter().filter(|label| !label.is_empty()).count());
                Err(format!("{path}: found {count} labels, but the outputs' class counts are {class_counts:?}; give one line for each class, with no header").into())
            }
            _ => Ok(()),
        }
    }
}
