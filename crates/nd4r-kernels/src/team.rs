//! Hands loops to the threads of a rayon pool within a fraction of a microsecond.
//!
//! A rayon join costs 2 µs warm and 9 µs cold, and a caller outside the pool sleeps until it is over. Here
//! the caller works too, and a helper that has finished a loop watches for the next one for a while before
//! it returns to rayon to sleep. The caller never waits for a helper that has not joined.

use std::{
    any::Any,
    hint, mem,
    panic::{self, AssertUnwindSafe},
    ptr,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{
            AtomicBool, AtomicPtr, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release, SeqCst},
        },
    },
    thread,
    time::{Duration, Instant},
};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::fork::Generation;

/// How long a helper watches for another loop. It spans the serial steps between two parallel ones.
const LINGER: Duration = Duration::from_micros(500);

pub(crate) struct Team {
    /// `None` if the system refuses threads. Callers then do all the work.
    pool: OnceLock<Option<ThreadPool>>,
    taken: Padded<AtomicBool>,
    /// Counts the loops published. Idle helpers read nothing else.
    round: Padded<AtomicUsize>,
    job: AtomicPtr<Job<'static>>,
    /// The helpers that may be reading `job`.
    joined: Padded<AtomicUsize>,
    /// The helpers that are watching or have been asked to.
    awake: AtomicUsize,
    /// The next task in each thread's own stretch.
    cursors: Box<[Padded<AtomicUsize>]>,
    born: Generation,
    /// Takes over in a forked process, where the threads are gone and all of the above may be stuck.
    heir: OnceLock<Arc<Team>>,
}

struct Job<'a> {
    count: usize,
    task: &'a (dyn Fn(usize, usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

impl Team {
    pub(crate) fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            pool: OnceLock::new(),
            taken: Padded::default(),
            round: Padded::default(),
            job: AtomicPtr::default(),
            joined: Padded::default(),
            awake: AtomicUsize::new(0),
            cursors: (0..size).map(|_| Padded::default()).collect(),
            born: Generation::now(),
            heir: OnceLock::new(),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.cursors.len()
    }

    /// Calls `task(number, thread)` once for each number below `count`, unless the team is busy.
    pub(crate) fn try_run(self: &Arc<Self>, count: usize, task: &(dyn Fn(usize, usize) + Sync)) -> bool {
        if self.born.is_past() {
            return self.heir.get_or_init(|| Self::new(self.size())).try_run(count, task);
        }
        if self.taken.0.swap(true, Acquire) {
            return false;
        }
        for (thread, cursor) in self.cursors.iter().enumerate() {
            cursor.0.store(self.stretch_start(thread, count), Relaxed);
        }
        let job = Job { count, task, panic: Mutex::new(None) };
        self.wake(count.min(self.size()) - 1);
        self.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.round.0.fetch_add(1, Release);
        self.work(&job, 0);
        self.job.store(ptr::null_mut(), SeqCst);
        spin_until(|| self.joined.0.load(SeqCst) == 0, None);
        self.taken.0.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
        true
    }

    fn stretch_start(&self, thread: usize, count: usize) -> usize {
        (thread * count).div_ceil(self.size())
    }

    /// Never unwinds, since the caller must outwait every helper that can see its job.
    fn work(&self, job: &Job<'_>, thread: usize) {
        let drain = || {
            for owner in (thread..self.size()).chain(0..thread) {
                let (cursor, end) = (&self.cursors[owner].0, self.stretch_start(owner + 1, job.count));
                while cursor.load(Relaxed) < end {
                    let number = cursor.fetch_add(1, Relaxed);
                    if number < end {
                        (job.task)(number, thread);
                    }
                }
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            job.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }

    fn wake(self: &Arc<Self>, helpers: usize) {
        let build = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.size() - 1);
            builder.thread_name(|index| format!("nd4r-{}", index + 1)).build().ok()
        };
        let Some(pool) = self.pool.get_or_init(build) else { return };
        for _ in self.awake.load(Relaxed)..helpers {
            self.awake.fetch_add(1, Relaxed);
            let (team, round) = (Arc::clone(self), self.round.0.load(Relaxed));
            pool.spawn(move || team.help(round));
        }
    }

    fn help(&self, mut round: usize) {
        let thread = 1 + rayon::current_thread_index().expect("helpers run in the pool");
        while spin_until(|| self.round.0.load(Acquire) != round, Some(LINGER)) {
            round = self.round.0.load(Acquire);
            self.joined.0.fetch_add(1, SeqCst);
            // SAFETY: the caller clears `job` and then waits for `joined` to be zero before its job ends.
            // All four accesses are sequentially consistent, so either this load sees null or the caller
            // sees this helper.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                self.work(job, thread);
            }
            self.joined.0.fetch_sub(1, Release);
        }
        self.awake.fetch_sub(1, Relaxed);
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        // Stopping a pool takes locks that its threads may have held at the fork.
        if self.born.is_past() {
            mem::forget(self.pool.take());
        }
    }
}

/// Spins, then yields the core between looks. Returns false if `patience` runs out first.
fn spin_until(done: impl Fn() -> bool, patience: Option<Duration>) -> bool {
    let mut since = None;
    loop {
        for _ in 0..256 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        if patience.is_some_and(|patience| since.get_or_insert_with(Instant::now).elapsed() > patience) {
            return false;
        }
        thread::yield_now();
    }
}
