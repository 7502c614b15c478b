//! The command line of a benchmark binary.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    str::FromStr,
    time::Duration,
};

use super::{Baseline, Build, Gate, Run, Suite, Target, run::read_peers};
use crate::{Error, Result, error::require};

const USAGE: &str = "\
Measures the benchmarks and sweeps whose names contain a FILTER, or all of them.

arguments: [FILTER]... [OPTION]...

  --against REV          judge against a git revision, built in a separate worktree
  --against-binary FILE  judge against a binary that is already built
  --baseline NAME        judge against saved figures
  --save NAME            save the figures; a NAME with a dot or a slash is a file
  --threshold PERCENT    the least change that matters [5]
  --rounds N             the most rounds before a benchmark is inconclusive [120]
  --timeout SECONDS      the limit for one preparation, turn or sweep [120]
  --features LIST        the Cargo features with which --against builds both sides
  --peer-times FILE      add ratios from {benchmark: {peer: microseconds}}
  --report FILE          where the HTML report goes [target/nd4r-perf/report.html]
  --json                 print every figure as JSON
  --list                 print the names

The exit status is 1 if a benchmark is slower, needs more memory, stays inconclusive, crashes or has
disappeared, or if none ran. It is 2 for bad usage, a bad file or a failed build.
";

#[derive(Default)]
struct Options {
    gate: Gate,
    action: Action,
    features: String,
    save: Option<PathBuf>,
    peers: Option<PathBuf>,
    #[cfg(feature = "report")]
    report: Option<PathBuf>,
    json: bool,
    list: bool,
}

#[derive(Default, PartialEq)]
enum Action {
    #[default]
    Measure,
    Revision(String),
    Binary(PathBuf),
    Baseline(PathBuf),
    Serve,
    Help,
}

/// Does what the process's arguments ask with the suite that `fill` makes. [`main!`](crate::main) calls it.
pub fn main(target: &Target, fill: impl FnOnce(&mut Suite)) -> ExitCode {
    let outcome = Options::parse(env::args_os().skip(1)).and_then(|options| match options.action {
        Action::Serve => {
            let mut suite = Suite::default();
            fill(&mut suite);
            suite.serve().map(|()| ExitCode::SUCCESS)
        }
        _ => options.execute(target),
    });
    outcome.inspect_err(|error| eprintln!("error: {error}")).unwrap_or(ExitCode::from(2))
}

impl Options {
    fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Self> {
        let mut options = Self { gate: Gate { progress, ..Gate::default() }, ..Self::default() };
        while let Some(word) = words.next() {
            let word = word.into_string().unwrap_or_else(|word| word.to_string_lossy().into_owned());
            if !word.starts_with('-') {
                options.gate.filters.push(word);
                continue;
            }
            let (flag, attached) =
                word.split_once('=').map_or((&word[..], None), |(a, b)| (a, Some(b.into())));
            // `cargo bench` appends `--bench`, which must not pass for a forgotten value.
            let next = || words.next().filter(|value| !value.to_string_lossy().starts_with("--"));
            let value = || attached.or_else(next).ok_or_else(|| Error::invalid(flag, "it needs a value"));
            options.set(flag, value)?;
        }
        options.gate.validate()?;
        Ok(options)
    }

    fn set(&mut self, flag: &str, value: impl FnOnce() -> Result<OsString>) -> Result<()> {
        let mut action = None;
        match flag {
            "--against" => action = Some(Action::Revision(parsed(flag, value()?)?)),
            "--against-binary" => action = Some(Action::Binary(value()?.into())),
            "--baseline" => action = Some(Action::Baseline(baseline_path(value()?))),
            "--list" => self.list = true,
            "--serve" => action = Some(Action::Serve),
            "--help" | "-h" => action = Some(Action::Help),
            "--save" => self.save = Some(baseline_path(value()?)),
            "--threshold" => self.gate.threshold = parsed::<f64>(flag, value()?)? / 100.0,
            "--rounds" => self.gate.max_rounds = parsed(flag, value()?)?,
            "--timeout" => {
                let seconds =
                    Duration::try_from_secs_f64(parsed(flag, value()?)?).ok().filter(|it| !it.is_zero());
                self.gate.timeout =
                    seconds.ok_or_else(|| Error::invalid(flag, "it must be a number above 0"))?;
            }
            "--features" => self.features = parsed(flag, value()?)?,
            "--peer-times" => self.peers = Some(value()?.into()),
            #[cfg(feature = "report")]
            "--report" => self.report = Some(value()?.into()),
            "--json" => self.json = true,
            "--bench" => {}
            _ => return Err(Error::invalid(flag, "there is no such option; --help lists them")),
        }
        if let Some(action) = action {
            require!(self.action == Action::Measure, flag, "it cannot be combined with an earlier option");
            self.action = action;
        }
        Ok(())
    }

    fn execute(&self, target: &Target) -> Result<ExitCode> {
        let (gate, this) = (&self.gate, Build::new("this build", env::current_exe()?));
        // A bad file should not cost a whole run.
        self.peers.as_deref().map(read_peers).transpose()?;
        let mut run = match &self.action {
            Action::Help => return print(USAGE).map(|()| ExitCode::SUCCESS),
            _ if self.list => {
                let names = gate.names(&this)?;
                let lines = names.benchmarks.iter().chain(&names.sweeps).map(|name| format!("{name}\n"));
                return print(&String::from_iter(lines)).map(|()| ExitCode::SUCCESS);
            }
            Action::Measure | Action::Serve => gate.measure(&this)?,
            Action::Baseline(path) => gate.compare(&Baseline::load(path)?, &this)?,
            Action::Binary(path) => gate.alternate(&Build::new(path.to_string_lossy(), path), &this)?,
            Action::Revision(revision) => {
                // This binary may have been built in any way, so both sides are built by one recipe.
                let target = Target { features: self.features.clone(), ..target.clone() };
                let worktree = target.build_revision(revision)?;
                gate.alternate(worktree.build(), &target.build()?)?
            }
        };
        self.peers.iter().try_for_each(|path| run.read_peers(path))?;
        self.finish(&run)
    }

    fn finish(&self, run: &Run) -> Result<ExitCode> {
        show_progress("");
        match self.json {
            true => print(&(serde_json::to_string(run).map_err(io::Error::from)? + "\n"))?,
            false => print(&run.to_string())?,
        }
        let failures = run.failures();
        failures.iter().for_each(|failure| eprintln!("failed: {failure}"));
        match &self.save {
            Some(path) if failures.is_empty() => {
                Baseline::of(run).save(path)?;
                eprintln!("baseline: {}", path.display());
            }
            Some(path) => eprintln!("{} is not written, since the run failed", path.display()),
            None => {}
        }
        #[cfg(feature = "report")]
        {
            let path = self.report.clone().unwrap_or_else(|| output_folder().join("report.html"));
            run.save_report(&path)?;
            eprintln!("report: {}", path.display());
        }
        Ok(ExitCode::from(u8::from(!failures.is_empty())))
    }
}

fn parsed<T: FromStr>(flag: &str, value: OsString) -> Result<T> {
    let parsed = value.to_str().and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| Error::invalid(flag, format!("{value:?} is not a valid value")))
}

fn baseline_path(name: OsString) -> PathBuf {
    match name.to_string_lossy().contains(['.', '/', '\\']) {
        true => name.into(),
        false => output_folder().join("baselines").join(name).with_extension("json"),
    }
}

/// In the target folder that this binary lies in, which Cargo marks, or else in `target`.
fn output_folder() -> PathBuf {
    let binary = env::current_exe().unwrap_or_default();
    let target = binary.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists());
    target.unwrap_or(Path::new("target")).join("nd4r-perf")
}

/// A reader that has seen enough, as `head` has, does not change the verdict.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn progress(round: usize, benchmarks: usize) {
    let text = format!("round {round}: {benchmarks} to measure");
    if !show_progress(&text) && round.is_power_of_two() {
        eprintln!("{text}");
    }
}

/// Rewrites the current line, if there is a terminal.
fn show_progress(text: &str) -> bool {
    let is_terminal = io::stderr().is_terminal();
    if is_terminal {
        eprint!("\r\x1b[K{text}");
    }
    is_terminal
}
