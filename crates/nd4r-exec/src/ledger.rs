//! The work that a run will do, and its predicted time.

use std::{fmt, iter, ops::AddAssign, sync::Arc, time::Duration};

use nd4r_memory::ByteCount;
use nd4r_ops::{
    Context,
    cost::{Costs, Kernel, Work},
};

use crate::Estimate;

/// What a run is predicted to spend, in all or on one part.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The time, in nanoseconds.
    pub nanos: f64,
    /// The arithmetic of the plain algorithms, where a multiply-add is 2.
    pub flops: f64,
    /// The bytes that are read and written, weights included.
    pub bytes: f64,
    /// Whether some of the work is so far beyond the sampled range that its time is only a guess.
    pub is_extrapolated: bool,
}

/// What a runner does between kernels.
#[derive(Clone, Copy)]
pub(crate) enum Chore {
    Instruction,
    Action,
    Step,
}

/// All that a dry walk has seen a run do. None of it depends on the number of threads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    costs: Arc<Costs>,
    entries: Vec<Entry>,
    /// The program as a whole, and then each loop.
    scopes: Vec<Scope>,
    /// The scope that the walk is in.
    scope: usize,
}

#[derive(Clone, Debug)]
struct Entry {
    /// Its position in [`Estimate::steps`], unless it is the runner's own work.
    step: Option<usize>,
    scope: usize,
    work: Work,
    times: f64,
}

#[derive(Clone, Debug, Default)]
struct Scope {
    outer: Option<usize>,
    /// Its cycles, over all the times that it is entered.
    cycles: f64,
    /// How often each [`Chore`] is done in it.
    chores: [f64; 3],
    /// The bytes that one pass through it touches, and that compete with its weights for the cache.
    touched: f32,
}

impl Ledger {
    pub(crate) fn new(context: &Context, frames: usize) -> Self {
        let scopes = vec![Scope::default(); 1 + frames];
        Self { costs: context.costs().clone(), entries: Vec::new(), scopes, scope: 0 }
    }

    pub(crate) fn add(&mut self, step: Option<usize>, work: Work, times: f64) {
        self.entries.push(Entry { step, scope: self.scope, work, times });
    }

    pub(crate) fn add_chore(&mut self, chore: Chore, times: f64) {
        self.scopes[self.scope].chores[chore as usize] += times;
    }

    /// Starts a cycle of a loop that stands for so many.
    pub(crate) fn enter(&mut self, frame: usize, cycles: f64) {
        let scope = &mut self.scopes[1 + frame];
        (scope.outer, scope.cycles) = (Some(self.scope), scope.cycles + cycles);
        self.scope = 1 + frame;
    }

    pub(crate) fn leave(&mut self) {
        self.scope = self.scopes[self.scope].outer.unwrap_or(0);
    }

    /// Prices the work, and writes the costs into an estimate whose memory is already known.
    pub(crate) fn settle(mut self, estimate: &mut Estimate, threads: usize) {
        let entered = self.scopes.iter().enumerate().filter(|(number, it)| *number == 0 || it.cycles > 0.0);
        for (scope, &Scope { chores, .. }) in entered {
            let mut work = Work::new(Kernel::Dispatch, 0).serial();
            [work.operations, work.items, work.rows] = chores.map(|count| count as f32);
            work.calls = f32::from(scope == 0);
            self.entries.push(Entry { step: None, scope, work, times: 1.0 });
        }
        self.weigh_scopes(estimate);
        for entry in &self.entries {
            let cost = self.price(entry, threads);
            estimate.cost += cost;
            entry.step.into_iter().for_each(|step| estimate.steps[step].cost += cost);
            for scope in self.outwards(entry.scope).filter(|&scope| scope > 0) {
                estimate.frames[scope - 1].cycle += cost.times(1.0 / self.scopes[scope].cycles);
            }
        }
        estimate.is_calibrated = self.costs.calibrated;
        estimate.ledger = Arc::new(self);
    }

    /// Weights count by what steps read of them, since a table of embeddings is large but hardly touched.
    fn weigh_scopes(&mut self, estimate: &Estimate) {
        let mut weights = vec![(0, 0.0); estimate.steps.len()];
        for Entry { step, scope, work, .. } in &self.entries {
            let read = work.weights / work.calls.max(1.0);
            step.iter().for_each(|&step| weights[step] = (*scope, read.max(weights[step].1)));
        }
        let values = estimate.runner_bytes() as f32 + estimate.inputs as f32;
        self.scopes.iter_mut().for_each(|scope| scope.touched = values);
        for (scope, read) in weights {
            for scope in self.outwards(scope).collect::<Vec<_>>() {
                self.scopes[scope].touched += read;
            }
        }
    }

    fn outwards(&self, scope: usize) -> impl Iterator<Item = usize> + '_ {
        iter::successors(Some(scope), |&scope| self.scopes[scope].outer)
    }

    fn price(&self, Entry { scope, work, times, .. }: &Entry, threads: usize) -> Cost {
        let once = Cost {
            nanos: self.costs.nanos(work, threads, self.scopes[*scope].touched).into(),
            flops: work.flops as f64,
            bytes: f64::from(work.bytes) + f64::from(work.weights),
            // More of the runner's chores take longer in plain proportion.
            is_extrapolated: work.kernel != Kernel::Dispatch && self.costs.is_extrapolated(work),
        };
        once.times(*times)
    }

    pub(crate) fn nanos(&self, threads: usize) -> f64 {
        self.entries.iter().map(|entry| self.price(entry, threads).nanos).sum()
    }

    /// Each piece of work, and how often it is done.
    pub(crate) fn works(&self) -> impl Iterator<Item = (&Work, f64)> {
        self.entries.iter().map(|entry| (&entry.work, entry.times))
    }
}

impl Cost {
    /// The time. It saturates.
    pub fn time(&self) -> Duration {
        Duration::try_from_secs_f64(self.nanos / 1e9).unwrap_or(Duration::MAX)
    }

    fn times(self, count: f64) -> Self {
        Self { nanos: self.nanos * count, flops: self.flops * count, bytes: self.bytes * count, ..self }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.nanos += other.nanos;
        self.flops += other.flops;
        self.bytes += other.bytes;
        self.is_extrapolated |= other.is_extrapolated;
    }
}

/// As in `22.41ms (3.6 GFLOP, 160 MB moved)`.
impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.flops.max(1.0).log10() as usize / 3).min(5);
        let (flops, prefix) = (self.flops / 1e3f64.powi(power as i32), ["", "k", "M", "G", "T", "P"][power]);
        let (bytes, digits) = (ByteCount(self.bytes as usize), usize::from(power > 0));
        let mark = if self.is_extrapolated { ", far outside the sampled range" } else { "" };
        write!(formatter, "{:.2?} ({flops:.digits$} {prefix}FLOP, {bytes} moved{mark})", self.time())
    }
}
