//! Independent runs of one program over many inputs.

mod schedule;

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
    sync::Mutex,
    thread,
    time::Duration,
};

use nd4r_memory::{Budget, budget};
use nd4r_ops::Cpu;
pub use schedule::{Partitioning, Schedule, Workload};

use crate::{
    Cancel, Error, Estimate, Given, Input, Outputs, Program, Result, RunOptions, Runner, pool::lock,
};

/// The most that a further thread of one run is taken to add, as a share of a core.
const BEST_THREAD_YIELD: f64 = 0.9;

/// A parallel loop whose tasks each have a runner at hand. The workers share the program's weights.
///
/// [`Program::parfor`] serves inputs that are in memory. With this, each task can fetch its own inputs and
/// store its own outputs.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_exec::{Error, Parfor, Program};
/// use nd4r_graph::Builder;
///
/// let builder = Builder::new();
/// let squared = builder.input("x", DType::I64, [1])?.square()?;
/// let program = Program::compile(builder.finish([("y", squared)])?)?;
///
/// let typical = program.estimate([("x", [1])])?;
/// let squares = Parfor::new(&program, 4).tuned(&typical, Default::default()).run(|task| {
///     let outputs = task.run([("x", &Array::from([task.index() as i64]))])?;
///     Ok::<i64, Error>(outputs["y"].item()?)
/// });
/// assert_eq!(squares, [Ok(0), Ok(1), Ok(4), Ok(9)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parfor<'a> {
    program: &'a Program,
    tasks: usize,
    /// How the machine is used. It never changes a result.
    pub schedule: Schedule,
    /// Stops the runs under way, and makes the tasks that have not started fail with [`Error::Cancelled`].
    pub cancel: Option<&'a Cancel>,
    /// The time limit of each run.
    pub timeout: Option<Duration>,
}

/// One turn of a [`Parfor`].
#[derive(Debug)]
pub struct Task<'a> {
    parfor: &'a Parfor<'a>,
    runner: &'a mut Runner,
    index: usize,
    is_retry: bool,
    wants_retry: bool,
}

impl Program {
    /// Runs on each set of named inputs, several at once, and gives the results in order. A run that fails or
    /// panics does not affect the others. The schedule is [tuned](Parfor::tuned) to the largest set.
    pub fn parfor<'a, N: AsRef<str> + Sync>(
        &self,
        inputs: impl IntoIterator<Item: IntoIterator<Item = (N, impl Into<Input<'a>>)>>,
    ) -> Vec<Result<Outputs>> {
        let named = |(name, input): (N, _)| (name, Into::<Input<'a>>::into(input));
        let sets: Vec<Vec<_>> = inputs.into_iter().map(|set| set.into_iter().map(named).collect()).collect();
        let set = |index: usize| sets[index].iter().map(|(name, input)| (name.as_ref(), *input));
        let size = |&index: &usize| set(index).map(|(_, input)| elements(input)).sum::<usize>();
        let estimate = |largest| self.estimate(set(largest).map(|(name, input)| (name, Given::Input(input))));
        let mut parfor = Parfor::new(self, sets.len());
        if let Some(Ok(typical)) = (0..sets.len()).max_by_key(size).map(estimate) {
            parfor = parfor.tuned(&typical, Duration::ZERO);
        }
        parfor.run(|task| task.run(set(task.index())))
    }
}

impl<'a> Parfor<'a> {
    /// A loop over `0..tasks`, with a worker for each of the program's threads.
    pub fn new(program: &'a Program, tasks: usize) -> Self {
        let cores = program.cpu().threads();
        let workers = cores.min(tasks).max(1);
        let schedule = Schedule { workers, threads: cores / workers, partitioning: Partitioning::Single };
        Self { program, tasks, schedule, cancel: None, timeout: None }
    }

    /// [Chooses](Schedule::choose) the schedule from the predicted time and memory of a typical run, and from
    /// the room in the budget. `beside` is the time that a task spends outside its run, as on reading a file.
    pub fn tuned(self, typical: &Estimate, beside: Duration) -> Self {
        // A loop whose end depends on data is counted for two cycles, but is seldom that short.
        let doubt = if typical.caveats.is_empty() { 1.0 } else { 100.0 };
        let cores = self.program.cpu().threads();
        let worker_bytes = typical.runner_bytes().saturating_add(typical.inputs);
        // The exact room takes a millisecond to find, which a small job should not pay.
        let room =
            self.program.budget().confine(|| match budget::check(worker_bytes.saturating_mul(cores)) {
                Ok(()) => usize::MAX,
                Err(_) => Budget::current().room(),
            });
        let workload = Workload { tasks: self.tasks, cores, worker_bytes, room };
        let nanos = |threads: usize| {
            // Workers never wait for each other, so a prediction of perfect threads must not beat them.
            let least = typical.nanos_on(1) / (1.0 + BEST_THREAD_YIELD * (threads - 1) as f64);
            doubt * typical.nanos_on(threads).max(least) + beside.as_nanos() as f64
        };
        Self { schedule: Schedule::choose(workload, nanos), ..self }
    }

    /// Calls `body` for each task, and gives the results in order. A panic becomes [`Error::Panicked`].
    ///
    /// A task whose run finds no memory gets a second call at the end, alone and on a new runner.
    pub fn run<T: Send, E: From<Error> + Send>(
        &self,
        body: impl Fn(&mut Task<'_>) -> Result<T, E> + Sync,
    ) -> Vec<Result<T, E>> {
        let results: Vec<_> = (0..self.tasks).map(|_| Mutex::new(None)).collect();
        let outcome = self.drive(&|task| {
            let result = if self.cancel.is_some_and(Cancel::is_cancelled) {
                Err(Error::Cancelled.into())
            } else {
                panic::catch_unwind(AssertUnwindSafe(|| body(task)))
                    .unwrap_or_else(|payload| Err(Error::Panicked(message(&*payload)).into()))
            };
            task.wants_retry &= result.is_err();
            *lock(&results[task.index]) = Some(result);
        });
        let unwrap = |slot: Mutex<Option<_>>| {
            lock(&slot).take().unwrap_or_else(|| Err(outcome.clone().expect_err("every task was run").into()))
        };
        results.into_iter().map(unwrap).collect()
    }

    /// Fails before any task if the schedule cannot be had.
    fn drive(&self, body: &(dyn Fn(&mut Task<'_>) + Sync)) -> Result<()> {
        let programs = self.programs()?;
        let (shares, budget) = (Mutex::new(self.schedule.shares(self.tasks)), Budget::current());
        let next_share = || lock(&shares).next();
        let work = |program: &Program, indices: &mut dyn Iterator<Item = usize>, is_retry| {
            let runner = &mut program.runner();
            let wants_retry = |&index: &usize| {
                let mut task = Task { parfor: self, runner, index, is_retry, wants_retry: false };
                body(&mut task);
                task.wants_retry
            };
            budget.confine(|| indices.filter(wants_retry).collect::<Vec<_>>())
        };
        let worker = |program| work(program, &mut std::iter::from_fn(next_share).flatten(), false);
        let retries = thread::scope(|scope| {
            // The others take over the shares of a worker that cannot start.
            let spawn = |program| thread::Builder::new().spawn_scoped(scope, move || worker(program));
            let helpers: Vec<_> = programs[1..].iter().flat_map(spawn).collect();
            let mut retries = worker(&programs[0]);
            for helper in helpers {
                retries.extend(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
            }
            retries
        });
        // Even a lone worker's runner may have held what an earlier task needed.
        for index in retries {
            work(&programs[0], &mut std::iter::once(index), true);
        }
        Ok(())
    }

    /// One for each worker. Those with several threads each need their own, and the others share one.
    fn programs(&self) -> Result<Vec<Program>> {
        let Schedule { workers, threads, .. } = self.schedule;
        let (workers, cpu) = (workers.min(self.tasks).max(1), self.program.cpu());
        let another = || {
            let own = Cpu::new(threads).map_err(|error| nd4r_ops::invalid!("{error}"))?;
            Ok::<_, Error>(self.program.with_cpu(own.with_isa(cpu.isa())))
        };
        let first = if threads == cpu.threads() { self.program.clone() } else { another()? };
        let others = (1..workers).map(|_| if threads == 1 { Ok(first.clone()) } else { another() });
        [Ok(first.clone())].into_iter().chain(others).collect()
    }
}

impl Task<'_> {
    /// The task's number, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Runs the program on this worker's runner.
    pub fn run<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Input<'a>>)>,
    ) -> Result<Outputs> {
        let Parfor { cancel, timeout, .. } = *self.parfor;
        let outcome = self.runner.run_with(inputs, RunOptions { cancel, timeout, ..RunOptions::default() });
        outcome.inspect_err(|error| {
            self.wants_retry |= matches!(error.cause(), Error::Array(nd4r_array::Error::Memory(_)));
        })
    }

    /// Asks for a second call, alone, should the task fail: for work of its own that may have lacked memory.
    pub fn retry_alone(&mut self) {
        self.wants_retry = true;
    }

    /// Whether this is that second call.
    pub fn is_retry(&self) -> bool {
        self.is_retry
    }
}

fn elements(input: Input<'_>) -> usize {
    match input {
        Input::Tensor(view) => view.len(),
        Input::List(arrays) => arrays.iter().map(|array| array.len()).sum(),
        Input::Absent => 0,
    }
}

fn message(payload: &(dyn Any + Send)) -> String {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    text.unwrap_or("no message").to_owned()
}
