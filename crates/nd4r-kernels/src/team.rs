//! Hands loops to the threads of a rayon pool within a fraction of a microsecond.
//!
//! A rayon join costs 2 µs warm and 9 µs cold, and a caller outside the pool sleeps until it is over. Here
//! the caller works too, and a helper that has finished a loop watches for the next one for a while before
//! it returns to rayon to sleep. The caller never waits for a helper that has not joined.
//!
//! What a hand-over costs is cache lines that cross between cores. So all that a thread needs is in one line of its
//! own, and no line is written by every thread.

use std::{
    any::Any,
    cell::UnsafeCell,
    hint, mem,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{
            AtomicBool, AtomicU8, AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    thread,
    time::{Duration, Instant},
};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::fork::Generation;

/// How long a helper watches for another loop. It spans the serial steps between two parallel ones.
const LINGER: Duration = Duration::from_micros(500);

/// How long a thread waits before it yields its core between looks, which makes it slower to notice.
const EAGER: Duration = Duration::from_micros(40);

/// One call of a loop's task.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) number: usize,
    pub(crate) thread: usize,
    /// The number that this thread had last in this loop.
    pub(crate) previous: Option<usize>,
}

pub(crate) type Task<'a> = &'a (dyn Fn(Turn) + Sync);

pub(crate) struct Team {
    /// `None` if the system refuses threads. Callers then do all the work.
    pool: OnceLock<Option<ThreadPool>>,
    taken: Padded<AtomicBool>,
    /// The first is the caller's.
    seats: Box<[Padded<Seat>]>,
    /// Whether a helper watches each seat, or has been asked to.
    watched: Box<[AtomicBool]>,
    panic: Padded<Mutex<Option<Box<dyn Any + Send>>>>,
    born: Generation,
    /// Takes over in a forked process, where the threads are gone and all of the above may be stuck.
    heir: OnceLock<Arc<Team>>,
}

#[derive(Default)]
struct Seat {
    state: AtomicU8,
    /// What is left of this thread's stretch of the tasks: the first in the low half, and the end in the high one.
    /// It is empty between loops.
    stretch: AtomicU64,
    /// The task, and the number of seats that share it.
    job: UnsafeCell<Option<(Task<'static>, usize)>>,
}

/// The caller may write the job.
const IDLE: u8 = 0;
/// A helper may take the job, or the caller take it back.
const OFFERED: u8 = 1;
/// A helper is reading the job.
const WORKING: u8 = 2;

// SAFETY: the state says which one thread may touch the job, and its changes order those accesses.
unsafe impl Sync for Seat {}

// A job is only copied in or out, so no panic can leave it half written.
impl panic::RefUnwindSafe for Seat {}

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

impl Team {
    pub(crate) fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            pool: OnceLock::new(),
            taken: Padded::default(),
            seats: (0..size).map(|_| Padded::default()).collect(),
            watched: (0..size).map(|_| AtomicBool::new(false)).collect(),
            panic: Padded::default(),
            born: Generation::now(),
            heir: OnceLock::new(),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.seats.len()
    }

    /// Calls `task` once for each number below `count`, unless the team is busy.
    pub(crate) fn try_run(self: &Arc<Self>, count: usize, task: Task<'_>) -> bool {
        if self.born.is_past() {
            return self.heir.get_or_init(|| Self::new(self.size())).try_run(count, task);
        }
        if u32::try_from(count).is_err() || self.taken.0.swap(true, Acquire) {
            return false;
        }
        let seats = &self.seats[..count.min(self.size())];
        self.wake(seats.len());
        // SAFETY: only the lifetime changes. No helper has the task once its seat is idle again, which is awaited
        // below, and nothing on the way there unwinds.
        let task = unsafe { mem::transmute::<Task<'_>, Task<'static>>(task) };
        let start = |thread: usize| (thread as u64 * count as u64).div_ceil(seats.len() as u64);
        for (thread, Padded(seat)) in seats.iter().enumerate() {
            seat.stretch.store(start(thread) | start(thread + 1) << 32, Relaxed);
            if thread > 0 {
                // SAFETY: the seat is idle, and this is the only caller.
                unsafe { *seat.job.get() = Some((task, seats.len())) };
                seat.state.store(OFFERED, Release);
            }
        }
        self.work(task, seats.len(), 0);
        for Padded(seat) in &seats[1..] {
            let is_idle = || match seat.state.load(Acquire) {
                OFFERED => seat.state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok(),
                state => state == IDLE,
            };
            spin_until(is_idle, Duration::MAX);
        }
        let panic = self.panic.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.taken.0.store(false, Release);
        if let Some(payload) = panic {
            panic::resume_unwind(payload);
        }
        true
    }

    /// Takes a thread's own tasks from the front, and then those of the others from the back, so that each goes
    /// on through neighbouring data. It never unwinds, since the caller must outwait every helper.
    fn work(&self, task: Task<'_>, seats: usize, thread: usize) {
        let drain = || {
            let mut previous = None;
            for owner in (thread..seats).chain(0..thread) {
                while let Some(number) = self.seats[owner].0.take(owner == thread) {
                    task(Turn { number, thread, previous: previous.replace(number) });
                }
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            self.panic.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
            self.seats[..seats].iter().for_each(|seat| seat.0.stretch.store(0, Relaxed));
        }
    }

    fn wake(self: &Arc<Self>, seats: usize) {
        let build = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.size() - 1);
            builder.thread_name(|index| format!("nd4r-{}", index + 1)).build().ok()
        };
        let Some(pool) = self.pool.get_or_init(build) else { return };
        for thread in (1..seats).filter(|&thread| !self.watched[thread].load(Acquire)) {
            self.watched[thread].store(true, Relaxed);
            let team = Arc::clone(self);
            pool.spawn(move || team.help(thread));
        }
    }

    fn help(&self, thread: usize) {
        let seat = &self.seats[thread].0;
        let accepts = || {
            seat.state.load(Relaxed) == OFFERED
                && seat.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed).is_ok()
        };
        while spin_until(accepts, LINGER) {
            // SAFETY: the caller leaves the job alone, and keeps its task alive, until the seat is idle.
            if let Some((task, seats)) = unsafe { *seat.job.get() } {
                self.work(task, seats, thread);
            }
            seat.state.store(IDLE, Release);
        }
        self.watched[thread].store(false, Release);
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

impl Seat {
    fn take(&self, from_front: bool) -> Option<usize> {
        let ends = |stretch: u64| (stretch as u32, (stretch >> 32) as u32);
        let shorter = |stretch| {
            let (first, end) = ends(stretch);
            (first < end).then(|| if from_front { stretch + 1 } else { stretch - (1 << 32) })
        };
        let (first, end) = ends(self.stretch.fetch_update(Relaxed, Relaxed, shorter).ok()?);
        Some(if from_front { first } else { end - 1 } as usize)
    }
}

/// Returns false if `patience` runs out first.
fn spin_until(done: impl Fn() -> bool, patience: Duration) -> bool {
    let mut since = None;
    loop {
        for _ in 0..256 {
            if done() {
                return true;
            }
            hint::spin_loop();
        }
        match since.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > patience => return false,
            waited if waited > EAGER => thread::yield_now(),
            _ => {}
        }
    }
}
