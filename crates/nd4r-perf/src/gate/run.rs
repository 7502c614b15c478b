//! What a gate found, and whether that passes.

use std::{collections::BTreeMap, fmt, path::Path};

use nd4r_memory::ByteCount;
use serde::{Deserialize, Serialize};

use super::{Change, Verdict};
use crate::{
    CostFunction, Machine, Result, Summary, Sweep,
    cost::three_digits,
    error::{in_file, require},
    store,
};

/// The results of a [`Gate`](super::Gate). It prints as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    /// Where it ran.
    pub machine: Machine,
    /// What the build was judged against, if anything.
    pub against: Option<String>,
    /// The least change that mattered.
    pub threshold: f64,
    /// One for each benchmark, and for each sweep that crashed.
    pub rows: Vec<Row>,
    /// The sweeps that ran.
    pub sweeps: Vec<Fitted>,
}

/// One benchmark of a [`Run`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// Its name.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// The figures that it was judged against.
    pub old: Rounds,
    /// Its figures.
    pub new: Rounds,
    /// For each round in which two builds took turns, the median ratio of new to old time.
    pub ratios: Vec<f64>,
    /// The nanoseconds that other libraries take for the same work.
    pub peers: BTreeMap<String, f64>,
}

/// How a benchmark ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It ran, in a run that judges nothing.
    Measured,
    /// It ran, and the other side does not have it.
    New,
    /// It ran on both sides.
    Judged {
        /// The change in time.
        time: Change,
        /// The change in peak memory.
        memory: Change,
    },
    /// Only the other side has it.
    Disappeared,
    /// It panicked, ended its process or hung, for this reason.
    Crashed(String),
}

/// A benchmark's figures, one of each for each round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rounds {
    /// The median time of a call.
    pub nanos: Vec<f64>,
    /// The peak memory of the first call.
    pub bytes: Vec<usize>,
}

/// A sweep and its cost function.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fitted {
    /// The samples.
    pub sweep: Sweep,
    /// The fit.
    pub cost: CostFunction,
}

impl Run {
    /// Why the gate fails: a line for each benchmark that is slower, inconclusive, crashed or gone, and one
    /// if none ran. It passes if there is none.
    pub fn failures(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.rows.iter().flat_map(Row::failures).collect();
        let ran = |row: &Row| matches!(row.status, Status::Measured | Status::Judged { .. });
        if self.sweeps.is_empty() && !self.rows.iter().any(ran) {
            lines.push(format!(
                "no benchmark ran{}",
                if self.against.is_some() { " on both sides" } else { "" }
            ));
        }
        lines
    }

    /// Adds peers' times from a JSON file of the form `{benchmark: {peer: microseconds}}`.
    pub fn read_peers(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let mut peers = read_peers(path.as_ref())?;
        self.rows.iter_mut().for_each(|row| row.peers.extend(peers.remove(&row.name).unwrap_or_default()));
        Ok(())
    }
}

pub(super) fn read_peers(path: &Path) -> Result<BTreeMap<String, BTreeMap<String, f64>>> {
    in_file(path, || {
        let mut peers: BTreeMap<String, BTreeMap<String, f64>> = store::parse(&store::read_text(path)?)?;
        for (name, times) in &mut peers {
            for (peer, time) in times {
                require!(*time > 0.0, format!("{name}.{peer}"), "a time cannot be {time}");
                *time *= 1e3;
            }
        }
        Ok(peers)
    })
}

impl Row {
    /// A row without figures.
    pub fn new(name: String, status: Status) -> Self {
        let (old, new) = Default::default();
        Self { name, status, old, new, ratios: Vec::new(), peers: BTreeMap::new() }
    }

    /// Each peer's time divided by this benchmark's, fastest peer first. Above 1 favours the benchmark.
    pub fn peer_ratios(&self) -> Vec<(&str, f64)> {
        let ours = self.new.time().map(|time| time.median);
        let mut ratios: Vec<_> =
            self.peers.iter().filter_map(|(peer, time)| Some((&peer[..], time / ours?))).collect();
        ratios.sort_by(|a, b| a.1.total_cmp(&b.1));
        ratios
    }

    /// Whether it takes part in another round.
    pub(super) fn is_open(&self, too_few_so_far: bool) -> bool {
        match &self.status {
            Status::Measured | Status::New => too_few_so_far,
            Status::Judged { time, memory } => too_few_so_far || !time.settled || !memory.settled,
            Status::Disappeared | Status::Crashed(_) => false,
        }
    }

    fn failures(&self) -> Vec<String> {
        let name = printable(&self.name);
        match &self.status {
            Status::Measured | Status::New => Vec::new(),
            Status::Disappeared => vec![format!("{name} has disappeared")],
            Status::Crashed(cause) => vec![format!("{name} crashed: {cause}")],
            Status::Judged { time, memory } => {
                let failed = [(time, "time", "is slower"), (memory, "memory", "needs more memory")];
                let line = |(change, measure, worse): (&Change, _, _)| match change.verdict {
                    Verdict::Slower => format!("{name} {worse}: {}", with_interval(change)),
                    _ => format!("{name} stays inconclusive on {measure}: {}", with_interval(change)),
                };
                failed.into_iter().filter(|it| !it.0.verdict.passes()).map(line).collect()
            }
        }
    }
}

impl Rounds {
    /// Judging takes time and space that grow with the square of the rounds.
    pub(super) const MOST: usize = 1000;

    /// The nanoseconds of a call, over the rounds.
    pub fn time(&self) -> Option<Summary> {
        (!self.nanos.is_empty()).then(|| Summary::of(&self.nanos))
    }

    /// The median of the peak bytes.
    pub fn memory(&self) -> Option<usize> {
        let bytes = Vec::from_iter(self.bytes.iter().map(|&bytes| bytes as f64));
        (!bytes.is_empty()).then(|| Summary::of(&bytes).median as usize)
    }

    /// The time and the memory for people, or nothing.
    pub(crate) fn texts(&self) -> [String; 2] {
        let (time, memory) = (self.time().map(|it| duration(it.median)), self.memory().map(ByteCount));
        [time.unwrap_or_default(), memory.map(|bytes| bytes.to_string()).unwrap_or_default()]
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.rows.iter().map(|row| printable(&row.name)));
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(60);
        for (row, name) in self.rows.iter().zip(names) {
            let ([time, memory], spread) =
                (row.new.texts(), row.new.time().map_or(0.0, |it| 100.0 * it.spread));
            write!(out, "{name:width$}  ")?;
            match &row.status {
                Status::Measured => write!(out, "{time:>9} ±{spread:>4.1}%  {memory:>9}")?,
                Status::New => write!(out, "{time:>9} {:>7} {:12}  {memory:>9}", "", "new")?,
                Status::Judged { time: took, memory: held } => {
                    write!(out, "{time:>9} {:>7} {:12}  ", percent(took.ratio), took.verdict)?;
                    write!(out, "{memory:>9} {:>7} {:12}  ", percent(held.ratio), memory_word(held.verdict))?;
                    write!(out, "{} rounds", row.new.nanos.len())?;
                }
                Status::Disappeared => write!(out, "disappeared")?,
                Status::Crashed(_) => write!(out, "crashed")?,
            }
            row.peer_ratios().iter().try_for_each(|(peer, ratio)| write!(out, "  {peer} {ratio:.2}x"))?;
            writeln!(out)?;
        }
        self.sweeps.iter().try_for_each(|Fitted { sweep, cost }| {
            let (name, error) = (printable(&sweep.definition.name), 100.0 * cost.held_out_error());
            writeln!(out, "{name} = {cost} {} (held-out error {error:.1}%)", sweep.definition.measure.unit())
        })
    }
}

/// With escapes for the characters that would break a line, steer a terminal or reverse the text after them.
pub(crate) fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub(crate) fn duration(nanos: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) = units.into_iter().find(|unit| nanos >= unit.0 * 0.9995).unwrap_or((1.0, "ns"));
    format!("{} {unit}", three_digits(nanos / size))
}

pub(crate) fn percent(ratio: f64) -> String {
    if ratio >= 10.0 { format!("{ratio:.0}x") } else { format!("{:+.1}%", 100.0 * (ratio - 1.0)) }
}

pub(crate) fn with_interval(change: &Change) -> String {
    let [ratio, low, high] = [change.ratio, change.interval[0], change.interval[1]].map(percent);
    if low == high { ratio } else { format!("{ratio} ({low} to {high})") }
}

pub(crate) fn memory_word(verdict: Verdict) -> String {
    match verdict {
        Verdict::Faster => "less".into(),
        Verdict::Slower => "more".into(),
        other => other.to_string(),
    }
}
