//! Runs benchmark suites, and fails when a change makes one slower or hungrier.
//!
//! [`main!`](crate::main) turns a [`Suite`] into a command that does all of this. Beneath it, a [`Gate`]
//! starts [`Build`]s of the suite and gives a [`Run`].
//!
//! A *round* starts a fresh process of each build for one benchmark, and has the two take turns of a few
//! milliseconds. The turns cancel the machine's changing speed. The fresh processes make rounds independent,
//! since a process keeps its lucky or unlucky addresses for life. Rounds are added until a verdict is clear.

mod baseline;
mod command;
mod revision;
pub(crate) mod run;
mod serve;
mod suite;
mod verdict;
mod worker;

use std::time::Duration;

pub use baseline::Baseline;
pub use command::main;
pub use revision::{Target, Worktree};
pub use run::{Fitted, Rounds, Row, Run, Status};
use serve::{Names, Prepared, Request};
pub use suite::{Benchmark, Suite};
pub use verdict::{Change, Verdict};
pub use worker::Build;
use worker::Worker;

use crate::{Error, Machine, Result, Sweep, error::require, sampler::median};

/// The fewest rounds that give an interval.
const MIN_ROUNDS: usize = 8;
/// A turn is an untimed lead-in of this length, which wakes threads and fills caches, and as much again timed.
const TURN_NANOS: f64 = 1e6;
/// What each side spends on its timed calls in a round, unless the fewest turns take longer.
const ROUND_NANOS: f64 = 12e6;
const MIN_TURNS: usize = 3;
/// Added to both sides' memory, so that a rise from nothing has a ratio.
const SPARE_BYTES: f64 = 64.0;

/// What to run, and how strictly to judge it.
#[derive(Clone, Debug)]
pub struct Gate {
    /// Only names that contain one of these are run. Without any, all are.
    pub filters: Vec<String>,
    /// The least change that matters. The default is 0.05.
    pub threshold: f64,
    /// A benchmark that is undecided after this many rounds is inconclusive. The default is 120.
    pub max_rounds: usize,
    /// The limit for preparing a benchmark, for a turn and for a sweep. The default is two minutes.
    pub timeout: Duration,
    /// Told the number of each round, and how many benchmarks take part in it.
    pub progress: fn(usize, usize),
}

impl Default for Gate {
    fn default() -> Self {
        let timeout = Duration::from_secs(120);
        Self { filters: Vec::new(), threshold: 0.05, max_rounds: 120, timeout, progress: |_, _| {} }
    }
}

#[derive(Clone, Copy)]
enum Reference<'a> {
    None,
    Build(&'a Build),
    Baseline(&'a Baseline),
}

impl Gate {
    /// Measures a build's benchmarks, and runs and fits its sweeps.
    pub fn measure(&self, build: &Build) -> Result<Run> {
        let mut run = self.run(Reference::None, build)?;
        for name in self.names(build)?.sweeps {
            let fitted = Worker::start(build, 0, self.timeout)
                .and_then(|mut worker| worker.ask::<Sweep>(&Request::Sweep(name.clone())))
                .and_then(|sweep| Ok(Fitted { cost: sweep.fit()?, sweep }));
            match fitted {
                Ok(fitted) => run.sweeps.push(fitted),
                Err(error) => run.rows.push(Row::new(name, Status::Crashed(error.to_string()))),
            }
        }
        Ok(run)
    }

    /// Judges `new` against `old`, with the two taking turns.
    pub fn alternate(&self, old: &Build, new: &Build) -> Result<Run> {
        self.run(Reference::Build(old), new)
    }

    /// Judges `new` against saved figures. What has changed in the machine's speed since counts against it.
    pub fn compare(&self, old: &Baseline, new: &Build) -> Result<Run> {
        self.run(Reference::Baseline(old), new)
    }

    fn run(&self, reference: Reference, new: &Build) -> Result<Run> {
        self.validate()?;
        let names = self.names(new)?.benchmarks;
        let (against, old_names) = match reference {
            Reference::None => (None, names.clone()),
            Reference::Build(old) => (Some(old.label.clone()), self.names(old)?.benchmarks),
            Reference::Baseline(old) => (
                Some("the baseline".into()),
                old.benchmarks.keys().filter(|it| self.selects(it)).cloned().collect(),
            ),
        };
        let status = |name| if old_names.contains(name) { Status::Measured } else { Status::New };
        let mut rows: Vec<_> = names.iter().map(|name| Row::new(name.clone(), status(name))).collect();

        // Each round visits every benchmark, so that a noisy spell takes few rounds from any one.
        for round in 1..=self.max_rounds {
            let open: Vec<_> = rows.iter_mut().filter(|row| row.is_open(round <= MIN_ROUNDS)).collect();
            if open.is_empty() {
                break;
            }
            (self.progress)(round, open.len());
            for row in open {
                let reference = if row.status == Status::New { Reference::None } else { reference };
                if let Err(error) = self.add_round(row, reference, new) {
                    row.status = Status::Crashed(error.to_string());
                }
            }
        }

        let gone = old_names.iter().filter(|name| !names.contains(name));
        rows.extend(gone.map(|name| Row::new(name.clone(), Status::Disappeared)));
        Ok(Run {
            machine: Machine::current().clone(),
            against,
            threshold: self.threshold,
            rows,
            sweeps: Vec::new(),
        })
    }

    fn add_round(&self, row: &mut Row, reference: Reference, new: &Build) -> Result<()> {
        let spared = |bytes: &[usize]| Vec::from_iter(bytes.iter().map(|&bytes| bytes as f64 + SPARE_BYTES));
        let time = match reference {
            Reference::None | Reference::Baseline(_) => {
                let [measured] = self.round(row, [new])?;
                row.new.push(measured);
                let Reference::Baseline(baseline) = reference else { return Ok(()) };
                row.old.clone_from(&baseline.benchmarks[&row.name]);
                Change::of_groups(&row.old.nanos, &row.new.nanos, self.threshold)
            }
            Reference::Build(old) => {
                // Whatever comes of starting first goes to each side in turn.
                let [old, new] = match row.ratios.len() % 2 {
                    0 => self.round(row, [old, new])?,
                    _ => self.round(row, [new, old]).map(|[new, old]| [old, new])?,
                };
                row.ratios
                    .push(median(new.turns.iter().zip(&old.turns).map(|(new, old)| new / old).collect()));
                row.old.push(old);
                row.new.push(new);
                Change::of_pairs(&row.ratios, self.threshold)
            }
        };
        let memory = Change::of_groups(&spared(&row.old.bytes), &spared(&row.new.bytes), self.threshold);
        row.status = Status::Judged { time, memory };
        Ok(())
    }

    fn round<const N: usize>(&self, row: &Row, builds: [&Build; N]) -> Result<[Measured; N]> {
        let mut sides = builds.map(|_| Measured { bytes: 0, turns: Vec::new() });
        let (mut workers, mut slowest) = (Vec::new(), 1f64);
        for (build, side) in builds.into_iter().zip(&mut sides) {
            let mut worker = Worker::start(build, row.new.nanos.len(), self.timeout)?;
            let Prepared { bytes, nanos } = worker.ask(&Request::Prepare(row.name.clone()))?;
            (side.bytes, slowest) = (bytes, slowest.max(nanos));
            workers.push(worker);
        }
        let calls = (TURN_NANOS / slowest).ceil();
        // A long call warms up by itself.
        let lead_in = if slowest > ROUND_NANOS { 0 } else { calls as u32 };
        let turn = Request::Time { lead_in, calls: calls as u32 };
        for _ in 0..MIN_TURNS.max((ROUND_NANOS / (calls * slowest)).round() as usize) {
            for (worker, side) in workers.iter_mut().zip(&mut sides) {
                side.turns.push(worker.ask(&turn)?);
            }
        }
        Ok(sides)
    }

    fn names(&self, build: &Build) -> Result<Names> {
        let mut names: Names = Worker::start(build, 0, self.timeout)?.ask(&Request::List)?;
        for list in [&mut names.benchmarks, &mut names.sweeps] {
            if let Some(again) = (0..list.len()).find(|&index| list[..index].contains(&list[index])) {
                return Err(Error::Failed(format!("in {}, {:?} is defined twice", build.label, list[again])));
            }
            list.retain(|name| self.selects(name));
        }
        Ok(names)
    }

    fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    fn validate(&self) -> Result<()> {
        let Self { threshold, max_rounds, .. } = *self;
        require!(threshold > 0.0 && threshold.is_finite(), "threshold", "it must be a number above 0");
        let allowed = MIN_ROUNDS..=Rounds::MOST;
        require!(
            allowed.contains(&max_rounds),
            "rounds",
            "{max_rounds} is not from {MIN_ROUNDS} to {}",
            Rounds::MOST
        );
        Ok(())
    }
}

/// What one process gave in one round.
struct Measured {
    bytes: usize,
    turns: Vec<f64>,
}

impl Rounds {
    fn push(&mut self, measured: Measured) {
        self.nanos.push(median(measured.turns));
        self.bytes.push(measured.bytes);
    }
}
