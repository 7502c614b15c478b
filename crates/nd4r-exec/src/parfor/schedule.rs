//! How many workers a parallel loop gets, and how its tasks are dealt out.

use std::{iter, ops::Range};

/// Starting a thread, and its first run on cold memory.
const WORKER_NANOS: f64 = 200_000.0;
/// Below this, taking each task from a shared queue costs a noticeable share of its time.
const WORTH_A_TURN_NANOS: f64 = 20_000.0;

/// How a [`Parfor`](crate::Parfor) uses the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// How many tasks run at once, each on a runner of its own.
    pub workers: usize,
    /// The threads of each worker.
    pub threads: usize,
    /// How the tasks are dealt out.
    pub partitioning: Partitioning,
}

/// How tasks are dealt out. A worker that has finished a share takes the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    /// One at a time, which balances best.
    Single,
    /// In one equal share for each worker, which suits tasks of equal cost.
    Static,
    /// In waves of one share for each worker, where each wave takes half of what is left.
    Factoring,
}

/// What a [`Schedule`] is chosen for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The number of tasks.
    pub tasks: usize,
    /// The threads that may be used in all.
    pub cores: usize,
    /// The memory that each worker holds.
    pub worker_bytes: usize,
    /// The memory that all workers may hold.
    pub room: usize,
}

impl Schedule {
    /// The schedule that is predicted to finish first, among those that fit the memory. One worker is always
    /// allowed. `nanos` gives the time of one task on so many threads.
    ///
    /// ```
    /// use nd4r_exec::{Schedule, Workload};
    ///
    /// let nanos = |threads| 1e6 + 9e6 / threads as f64;
    /// let roomy = Workload { tasks: 100, cores: 8, worker_bytes: 10, room: 1000 };
    /// let chosen = [roomy, Workload { room: 25, ..roomy }].map(|workload| Schedule::choose(workload, nanos));
    /// assert_eq!(chosen.map(|it| (it.workers, it.threads)), [(8, 1), (2, 4)]);
    /// ```
    pub fn choose(workload: Workload, nanos: impl Fn(usize) -> f64) -> Self {
        let Workload { tasks, cores, worker_bytes, room } = workload;
        let most = cores.min(tasks).min(room.checked_div(worker_bytes).unwrap_or(usize::MAX));
        let candidates = (1..=most.max(1)).map(|workers| {
            let threads = (cores / workers).max(1);
            let task = nanos(threads);
            let partitioning = match workers {
                1 => Partitioning::Static,
                _ if task < WORTH_A_TURN_NANOS => Partitioning::Factoring,
                _ => Partitioning::Single,
            };
            let total = tasks.div_ceil(workers) as f64 * task + (workers - 1) as f64 * WORKER_NANOS;
            (total, Self { workers, threads, partitioning })
        });
        candidates.min_by(|a, b| a.0.total_cmp(&b.0)).expect("one worker is a candidate").1
    }

    /// The shares of `tasks`, in the order in which workers take them.
    pub fn shares(self, tasks: usize) -> impl Iterator<Item = Range<usize>> {
        let (workers, mut start, mut size, mut turn) = (self.workers.max(1), 0, 1, 0);
        iter::from_fn(move || {
            let left = tasks - start;
            size = match self.partitioning {
                Partitioning::Static if left > 0 => left.div_ceil(workers - turn),
                Partitioning::Factoring if turn == 0 => left.div_ceil(workers).div_ceil(2),
                _ => size,
            };
            let share = start..start + size.min(left);
            (start, turn) = (share.end, (turn + 1) % workers);
            (!share.is_empty()).then_some(share)
        })
    }
}
