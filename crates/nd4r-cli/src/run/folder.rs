//! `nd4r run` over a folder of files.

use std::{
    cmp::Reverse,
    collections::HashSet,
    error::Error,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::Instant,
};

use indicatif::{ProgressBar, ProgressStyle};
use nd4r::{
    Program,
    exec::{Parfor, Schedule, Task},
    graph::Port,
};

use super::Run;
use crate::{
    Result, Status,
    files::{is_same_file, list},
    inputs::Inputs,
    outputs,
};

/// So many of the largest files are tried, to find one that the schedule can be tuned to.
const MOST_TRIALS: usize = 3;

/// What the runs on all files have in common.
pub struct Folder<'a> {
    pub run: &'a Run,
    pub program: &'a Program,
    pub labels: Option<&'a [String]>,
    pub path: &'a Path,
    /// The input that the files are for, if it was named.
    pub port: Option<&'a Port>,
    /// The other inputs.
    pub shared: Inputs,
}

impl Folder<'_> {
    /// Goes on past files that fail, and reports each.
    pub fn execute(&self, out: &mut dyn Write, sources: &mut Vec<PathBuf>) -> Result<Status> {
        if self.run.observe.profile {
            return Err("--profile shows one run; give it a file, not a folder".into());
        }
        let (start, files) = (Instant::now(), list(self.path)?);
        sources.extend(files.iter().cloned());
        let targets =
            self.run.output.as_deref().map(|output| self.targets(output, &files, sources)).transpose()?;
        let parfor = self.plan(&files);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {eta} left")?;
        let progress = ProgressBar::new(files.len() as u64).with_style(style);
        let results = parfor.run(|task| {
            let (file, target) = (&files[task.index()], targets.as_ref().map(|all| &*all[task.index()]));
            let result = self.process(task, file, target);
            progress.inc(u64::from(!task.is_retry()));
            result.map_err(|error| Box::<dyn Error + Send + Sync>::from(error.to_string()))
        });
        progress.finish_and_clear();
        let (mut out, mut failed) = (BufWriter::new(out), 0);
        for (file, result) in files.iter().zip(results) {
            let name = file.display().to_string();
            match result {
                Ok(summary) => write!(out, "{}\n{summary}", name.escape_debug())?,
                Err(error) => {
                    let message = error.to_string();
                    let cause = message.strip_prefix(&format!("{name}: ")).unwrap_or(&message);
                    out.flush()?;
                    writeln!(io::stderr(), "error: {}: {cause}", name.escape_debug())?;
                    failed += 1;
                }
            }
        }
        let (Schedule { workers, threads, .. }, all) = (parfor.schedule, files.len());
        let (done, time) = (all - failed, start.elapsed());
        writeln!(
            out,
            "done: {done} of {all} files in {time:.2?}; workers: {workers}, threads each: {threads}"
        )?;
        out.flush()?;
        Ok(if failed == 0 { Status::Success } else { Status::BadInput })
    }

    fn plan(&self, files: &[PathBuf]) -> Parfor<'_> {
        let mut parfor = Parfor::new(self.program, files.len());
        parfor.timeout = self.run.engine.run_options().timeout;
        let mut largest: Vec<_> = files.iter().collect();
        largest.sort_by_cached_key(|file| Reverse(file.metadata().map_or(0, |metadata| metadata.len())));
        let trial = |file: &PathBuf| {
            let start = Instant::now();
            let (inputs, reading) = (self.read(file).ok()?, start.elapsed());
            Some((
                self.program.estimate(inputs.values.iter().map(|(name, datum)| (name, datum))).ok()?,
                reading,
            ))
        };
        match largest.into_iter().take(MOST_TRIALS).find_map(trial) {
            Some((estimate, reading)) => parfor.tuned(&estimate, reading),
            None => parfor,
        }
    }

    /// Gives the summary of the file's outputs.
    fn process(&self, task: &mut Task<'_>, file: &Path, target: Option<&Path>) -> Result<String> {
        let inputs = self.read(file).inspect_err(|_| task.retry_alone())?;
        let results = task.run(inputs.values.iter().map(|(name, datum)| (name, datum)))?;
        let mut summary = Vec::new();
        if let Some(target) = target {
            outputs::save(target, &outputs::tensors(&results), &[])?;
            if target.file_stem() != file.file_name() {
                writeln!(summary, "saved as {}", target.display())?;
            }
        }
        self.run.summarise(&mut summary, &results, self.labels)?;
        Ok(String::from_utf8(summary)?.lines().map(|line| format!("  {line}\n")).collect())
    }

    fn read(&self, file: &Path) -> Result<Inputs> {
        // Opening a pipe would wait for a writer.
        if !file.metadata()?.is_file() {
            return Err("not a regular file".into());
        }
        let (mut inputs, ports) = (self.shared.clone(), self.program.inputs());
        self.run.job.read_into(&mut inputs, file, self.port, ports)?;
        inputs.complete(ports)
    }

    /// An archive in `output` for each file. Nothing is written if one would replace an input.
    fn targets(&self, output: &Path, files: &[PathBuf], sources: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if is_same_file(output, self.path) {
            let output = output.display();
            return Err(format!(
                "{output} holds the inputs, and results there would mix with them; choose another -o"
            )
            .into());
        }
        let names =
            files.iter().map(|file| file.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let targets = outputs::paths_in(output, names, "npz");
        let real: HashSet<_> = sources.iter().flat_map(|source| source.canonicalize()).collect();
        if let Some(clash) = targets.iter().find(|it| it.canonicalize().is_ok_and(|it| real.contains(&it))) {
            outputs::refuse_overwrite(clash, sources)?;
        }
        outputs::make_folder(output)?;
        Ok(targets)
    }
}
