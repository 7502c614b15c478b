//! Serves many threads from one program, within its budget.

use std::{
    collections::{HashMap, VecDeque},
    fmt, mem,
    num::NonZero,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak},
    thread,
    time::{Duration, Instant},
};

use nd4r_memory::{Budget, budget};

use crate::{Cancel, Error, Given, Input, Outputs, Program, Result, RunOptions, Runner, runner::Ordered};

/// How often a waiting request looks at what cannot wake it: its cancel flag, and memory freed outside the pool.
const GLANCE: Duration = Duration::from_millis(5);
/// How long a request waits for memory that no run of this pool holds, since its holder may never let go.
const PATIENCE: Duration = Duration::from_secs(1);
const ESTIMATES_KEPT: usize = 1024;

/// Lends runners of one [`Program`] to the threads that call it. Clones share them.
///
/// A request waits, in order of arrival, until the [program's budget](Program::budget) has room for its
/// [estimate](Program::estimate). One that could never fit fails at once. If a run needs more than was foreseen
/// and there is no more, it is repeated alone, so a request fails only if it would have failed by itself.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Options, Pool, Program};
/// use nd4r_graph::{Builder, Dim};
/// use nd4r_memory::Budget;
///
/// let builder = Builder::new();
/// let x = builder.input("x", DType::F32, [Dim::named("n")])?;
/// let options = Options { budget: Budget::new(1_000_000), ..Options::default() };
/// let pool = Pool::new(Program::compile_with(builder.finish([("top", x.exp()?.cumsum(0)?.max(..)?)])?, options)?);
///
/// let x = Array::zeros(&[100_000], DType::F32)?;
/// std::thread::scope(|threads| {
///     for _ in 0..8 {
///         threads.spawn(|| assert_eq!(pool.run([("x", &x)]).unwrap()["top"].item(), Ok(100_000)));
///     }
/// });
/// assert!(pool.run([("x", &Array::zeros(&[300_000], DType::F32)?)]).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

/// How a [`Pool`] keeps its runners.
#[derive(Clone, Debug)]
pub struct PoolOptions {
    /// The most runs at once. The default is the number of cores that affinity and the cgroup's quota allow.
    pub runners: NonZero<usize>,
    /// How long an unused runner keeps its memory, unless a request needs that sooner. The default is 10 seconds.
    pub keep_idle: Duration,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self {
            runners: thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            keep_idle: Duration::from_secs(10),
        }
    }
}

struct Shared {
    program: Program,
    options: PoolOptions,
    /// The weights that count against the budget. Those of a graph that was built outside it may not.
    weights: usize,
    needs: Mutex<HashMap<Shapes, Need>>,
    roster: Mutex<Roster>,
    changed: Condvar,
}

/// The shapes of all inputs in a row, each after its rank, and those of a list after its length.
type Shapes = Vec<usize>;

#[derive(Clone, Copy, Default)]
struct Need {
    bytes: usize,
    /// Whether no other run may be under way.
    alone: bool,
}

#[derive(Default)]
struct Roster {
    tickets: u64,
    waiting: VecDeque<u64>,
    running: Vec<Claim>,
    /// Longest idle first.
    idle: VecDeque<Worker>,
    has_sweeper: bool,
}

struct Worker {
    runner: Runner,
    /// It has no limit of its own, and tells how much of its claim a run has taken.
    budget: Budget,
    shapes: Shapes,
    since: Instant,
}

struct Claim {
    ticket: u64,
    need: Need,
    budget: Budget,
    /// What that budget counts beside the runner: outputs that callers still hold.
    outside: usize,
}

impl Pool {
    /// A pool with the default [`PoolOptions`].
    pub fn new(program: Program) -> Self {
        Self::with_options(program, PoolOptions::default())
    }

    /// It makes runners as requests need them.
    pub fn with_options(program: Program, options: PoolOptions) -> Self {
        let weights = program.weight_bytes().min(program.budget().used());
        let (needs, roster, changed) = Default::default();
        Self(Arc::new(Shared { program, options, weights, needs, roster, changed }))
    }

    /// Waits for its turn and for room, and runs on named inputs.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
    ) -> Result<Outputs> {
        self.run_with(inputs, None, None)
    }

    /// The same, with a way to cancel and a time limit. Both cover the wait as well as the run.
    pub fn run_with<'a>(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
        cancel: Option<&Cancel>,
        timeout: Option<Duration>,
    ) -> Result<Outputs> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut ordered = Ordered::new();
        self.0.program.put_in_order(inputs, &mut ordered)?;
        let request = Request { shapes: shapes_of(&ordered), inputs: &ordered, cancel, deadline };
        ordered.iter().zip(self.0.program.inputs()).try_for_each(|(input, port)| input.check(port))?;
        let need = self.0.need_of(&request)?;
        let outcome = match self.0.serve(&request, need) {
            Err(error) if error.memory().is_some() && !need.alone => {
                self.0.serve(&request, Need { alone: true, ..need })
            }
            outcome => outcome,
        };
        outcome.map_err(|error| match (error, timeout) {
            (Error::TimedOut(_), Some(timeout)) => Error::TimedOut(timeout),
            (error, _) => error,
        })
    }

    /// The bytes that runners hold while no request uses them.
    pub fn idle_bytes(&self) -> usize {
        lock(&self.0.roster).idle.iter().map(|worker| worker.runner.workspace_bytes()).sum()
    }

    /// The requests that are waiting, and those that are running.
    pub fn load(&self) -> (usize, usize) {
        let roster = lock(&self.0.roster);
        (roster.waiting.len(), roster.running.len())
    }

    /// Gives back the memory of idle runners now.
    pub fn trim(&self) {
        lock(&self.0.roster).idle.drain(..).for_each(|mut worker| worker.runner.trim());
    }

    /// The program that it runs.
    pub fn program(&self) -> &Program {
        &self.0.program
    }
}

struct Request<'a> {
    inputs: &'a [Input<'a>],
    shapes: Shapes,
    cancel: Option<&'a Cancel>,
    deadline: Option<Instant>,
}

impl Request<'_> {
    fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

impl Shared {
    /// Only shapes go into the estimate, so that it can be kept.
    fn need_of(&self, request: &Request<'_>) -> Result<Need> {
        if let Some(&need) = lock(&self.needs).get(&request.shapes) {
            return Ok(need);
        }
        let given = request.inputs.iter().map(|&input| match input {
            Input::Tensor(view) => Given::from(view.shape()),
            other => Given::Input(other),
        });
        let estimate = self.program.estimate_in_order(&given.collect::<Vec<_>>())?;
        let (needed, used) = (estimate.certain, self.weights);
        let allowed = self.program.budget().limit().min(Budget::process().limit());
        let fits = |bytes: usize| bytes <= allowed.saturating_sub(used);
        let largest = estimate.steps.iter().max_by_key(|step| step.bytes.saturating_add(step.scratch));
        if let Some(largest) = largest.filter(|_| !fits(needed)) {
            let cause = Box::new(nd4r_memory::Error::OverBudget { needed, used, allowed }.into());
            return Err(Error::In { node: largest.node.clone(), frames: Vec::new(), cause });
        }
        let need = match estimate.runner_bytes() {
            bytes if fits(bytes) => Need { bytes, alone: false },
            _ => Need { bytes: needed, alone: true },
        };
        let mut needs = lock(&self.needs);
        if needs.len() == ESTIMATES_KEPT {
            needs.clear();
        }
        needs.insert(request.shapes.clone(), need);
        Ok(need)
    }

    fn serve(self: &Arc<Self>, request: &Request<'_>, need: Need) -> Result<Outputs> {
        let mut turn = Turn::begin(self);
        let Worker { runner, budget, .. } = turn.worker.insert(self.wait(turn.ticket, request, need)?);
        let options =
            RunOptions { cancel: request.cancel, timeout: request.time_left(), ..RunOptions::default() };
        budget.enter(|| runner.run_in_order(request.inputs, options))
    }

    /// Only the first in line is ever admitted, so small requests cannot starve a large one.
    fn wait(&self, ticket: u64, request: &Request<'_>, need: Need) -> Result<Worker> {
        let mut first_alone = None;
        loop {
            if request.cancel.is_some_and(Cancel::is_cancelled) {
                return Err(Error::Cancelled);
            }
            if request.time_left() == Some(Duration::ZERO) {
                return Err(Error::TimedOut(Duration::ZERO));
            }
            let mut roster = lock(&self.roster);
            let most = if need.alone { 1 } else { self.options.runners.get() };
            let is_due = roster.waiting[0] == ticket
                && roster.running.len() < most
                && roster.running.iter().all(|claim| !claim.need.alone);
            if is_due {
                // In the end it runs regardless, and the runner tells which node has no room.
                let insists = roster.running.is_empty()
                    && first_alone.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
                if let Some(worker) = self.admit(&mut roster, request, need, insists) {
                    self.changed.notify_all();
                    return Ok(worker);
                }
            }
            let glance = (is_due || request.cancel.is_some()).then_some(GLANCE);
            match glance.into_iter().chain(request.time_left()).min() {
                Some(time) => drop(self.changed.wait_timeout(roster, time)),
                None => drop(self.changed.wait(roster)),
            }
        }
    }

    /// Gives the first in line a runner if there is room, which idle runners make way for.
    fn admit(&self, roster: &mut Roster, request: &Request<'_>, need: Need, insists: bool) -> Option<Worker> {
        if need.alone {
            roster.idle.clear();
        }
        let is_bound = roster.idle.iter().rposition(|worker| worker.shapes == request.shapes);
        let reused =
            is_bound.and_then(|position| roster.idle.remove(position)).or_else(|| roster.idle.pop_back());
        let held = reused.as_ref().map_or(0, |worker| worker.runner.workspace_bytes());
        let budget = self.program.budget();
        let has_room = |running: &[Claim]| {
            let wanted = running
                .iter()
                .map(Claim::untaken)
                .fold(need.bytes.saturating_sub(held), usize::saturating_add);
            budget.enter(|| budget::check(wanted)).is_ok()
        };
        while !has_room(&roster.running) && !insists {
            roster.idle.pop_front()?;
        }
        let mut worker = reused.unwrap_or_else(|| Worker {
            runner: self.program.runner(),
            budget: budget.child(usize::MAX),
            shapes: Shapes::new(),
            since: Instant::now(),
        });
        worker.shapes.clone_from(&request.shapes);
        let (ticket, budget) = (roster.waiting.pop_front()?, worker.budget.clone());
        roster.running.push(Claim { ticket, need, outside: budget.used().saturating_sub(held), budget });
        Some(worker)
    }
}

impl Claim {
    fn untaken(&self) -> usize {
        self.need.bytes.saturating_sub(self.budget.used().saturating_sub(self.outside))
    }
}

/// A request's place in line and then among the runs, which it gives up however it ends.
struct Turn<'a> {
    pool: &'a Arc<Shared>,
    ticket: u64,
    worker: Option<Worker>,
}

impl<'a> Turn<'a> {
    fn begin(pool: &'a Arc<Shared>) -> Self {
        let mut roster = lock(&pool.roster);
        let ticket = roster.tickets;
        roster.tickets += 1;
        roster.waiting.push_back(ticket);
        Self { pool, ticket, worker: None }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut roster = lock(&self.pool.roster);
        roster.waiting.retain(|&ticket| ticket != self.ticket);
        roster.running.retain(|claim| claim.ticket != self.ticket);
        if let Some(worker) = self.worker.take() {
            roster.idle.push_back(Worker { since: Instant::now(), ..worker });
            if !mem::replace(&mut roster.has_sweeper, true) {
                let (pool, thread) =
                    (Arc::downgrade(self.pool), thread::Builder::new().name("nd4r-sweeper".into()));
                roster.has_sweeper = thread.spawn(move || sweep(&pool)).is_ok();
            }
        }
        self.pool.changed.notify_all();
    }
}

/// Frees each idle runner when its time is up, and sleeps in between. It ends with the last of them.
fn sweep(pool: &Weak<Shared>) {
    let time_to_next = || {
        let pool = pool.upgrade()?;
        let time_left = |worker: &Worker| pool.options.keep_idle.saturating_sub(worker.since.elapsed());
        let mut roster = lock(&pool.roster);
        while let Some(mut worker) = roster.idle.pop_front_if(|worker| time_left(worker).is_zero()) {
            worker.runner.trim();
        }
        // While runs are under way their runners will be idle soon, and a new thread for each would be a waste.
        let next = roster.idle.front().map(time_left);
        let next = next.or((!roster.running.is_empty()).then_some(pool.options.keep_idle.max(GLANCE)));
        roster.has_sweeper = next.is_some();
        next
    };
    while let Some(time) = time_to_next() {
        thread::sleep(time);
    }
}

fn shapes_of(inputs: &[Input<'_>]) -> Shapes {
    let mut shapes = Shapes::new();
    let push = |shapes: &mut Shapes, shape: &[usize]| shapes.extend([shape.len()].iter().chain(shape));
    for input in inputs {
        match input {
            Input::Absent => shapes.push(usize::MAX),
            Input::Tensor(view) => push(&mut shapes, view.shape()),
            Input::List(arrays) => {
                shapes.push(arrays.len());
                arrays.iter().for_each(|array| push(&mut shapes, array.shape()));
            }
        }
    }
    shapes
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Pool");
        fields.field("program", &self.0.program).field("options", &self.0.options).finish_non_exhaustive()
    }
}
