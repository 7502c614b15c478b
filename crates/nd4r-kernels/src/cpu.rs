//! The instruction set and the threads that a kernel runs on.

use std::{
    fmt,
    num::NonZero,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use crate::{
    Chunks, Isa, Split,
    team::{Task, Team, Turn},
};

/// The most threads that a [`Cpu`] may have.
const MAX_THREADS: usize = 1024;

/// Where kernels run. Clones share the threads. A forked process starts them anew.
#[derive(Clone)]
pub struct Cpu {
    isa: Isa,
    team: Option<Arc<Team>>,
}

/// A thread count outside 1 to 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot run on {0} threads: the count must be from 1 to {MAX_THREADS}")]
pub struct ThreadError(usize);

impl Cpu {
    /// The widest instruction set on `threads` threads, the caller's included. They start at the first
    /// parallel loop.
    pub fn new(threads: usize) -> Result<Self, ThreadError> {
        match threads {
            1 => Ok(Self::serial()),
            2..=MAX_THREADS => Ok(Self { isa: Isa::best(), team: Some(Team::new(threads)) }),
            _ => Err(ThreadError(threads)),
        }
    }

    /// The widest instruction set on the calling thread alone.
    #[inline]
    pub fn serial() -> Self {
        Self { isa: Isa::best(), team: None }
    }

    /// The process's default: one thread for each core that its affinity and cgroup quota allow.
    #[inline]
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cpu> = LazyLock::new(|| {
            let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
            Cpu::new(cores.min(MAX_THREADS)).expect("the count is in range")
        });
        &SHARED
    }

    /// The same threads with another instruction set.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// The same instruction set on the calling thread alone.
    #[inline]
    pub fn one_thread(&self) -> Self {
        Self { isa: self.isa, team: None }
    }

    /// The instruction set.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The number of threads, the caller's included.
    #[inline]
    pub fn threads(&self) -> usize {
        self.team.as_ref().map_or(1, |team| team.size())
    }

    /// Calls `task` with the number and the contents of each part, on all threads.
    ///
    /// Each thread starts on its own stretch of the parts, so that data stays in the cache of the core that
    /// last used it, and then takes over what others have left. While the threads are busy with another
    /// loop, the caller does all parts itself. A panic in a task reaches the caller.
    ///
    /// ```
    /// use nd4r_kernels::{Chunks, Cpu};
    ///
    /// let mut data = [0; 5];
    /// Cpu::shared().for_each(Chunks::new(&mut data, 2), |number, chunk| chunk.fill(number));
    /// assert_eq!(data, [0, 0, 1, 1, 2]);
    /// ```
    #[inline]
    pub fn for_each<P: Split>(&self, parts: P, task: impl Fn(usize, P::Part) + Sync) {
        // SAFETY: `run` passes each number below the count once.
        self.run(parts.count(), &|Turn { number, .. }| task(number, unsafe { parts.part(number) }));
    }

    /// Like [`for_each`](Self::for_each), for tasks that can fail. All parts run, and the error is that of the
    /// earliest part, whichever thread met it.
    #[inline]
    pub fn try_for_each<P: Split, E: Send>(
        &self,
        parts: P,
        task: impl Fn(usize, P::Part) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        self.try_for_each_with(parts, &mut [], |number, part, _| task(number, part))
    }

    /// [`try_for_each`](Self::try_for_each) with a share of `scratch` for each thread.
    #[inline]
    pub fn try_for_each_with<P: Split, E: Send>(
        &self,
        parts: P,
        scratch: &mut [u8],
        task: impl Fn(usize, P::Part, &mut [u8]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let earliest = Mutex::new(None);
        self.for_each_with(parts, scratch, |number, part, share| {
            if let Err(error) = task(number, part, share) {
                let mut earliest = earliest.lock().unwrap_or_else(PoisonError::into_inner);
                if earliest.as_ref().is_none_or(|&(other, _)| number < other) {
                    *earliest = Some((number, error));
                }
            }
        });
        earliest.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Like [`for_each`](Self::for_each), and lends each thread its own share of `scratch`.
    /// [`scratch_for`](Self::scratch_for) gives the size.
    #[inline]
    pub fn for_each_with<P: Split>(
        &self,
        parts: P,
        scratch: &mut [u8],
        task: impl Fn(usize, P::Part, &mut [u8]) + Sync,
    ) {
        self.take_turns(parts.count(), scratch, |Turn { number, .. }, share| {
            // SAFETY: each number below the count is passed once.
            task(number, unsafe { parts.part(number) }, share)
        });
    }

    /// The same for tasks that use what the thread's previous task has left in its share.
    #[inline]
    pub(crate) fn take_turns(&self, count: usize, scratch: &mut [u8], task: impl Fn(Turn, &mut [u8]) + Sync) {
        let share = match self.threads() {
            1 => scratch.len(),
            threads => scratch.len() / threads / 64 * 64,
        };
        let shares = Chunks::new(scratch, share);
        // SAFETY: a thread's number is its own, and its share is borrowed for one task at a time.
        self.run(count, &|turn| task(turn, unsafe { shares.part(turn.thread) }));
    }

    /// The scratch size that gives each thread `bytes`, starting on a cache line of its own.
    #[inline]
    pub fn scratch_for(&self, bytes: usize) -> usize {
        bytes.next_multiple_of(64) * self.threads()
    }

    #[inline]
    fn run(&self, count: usize, task: Task<'_>) {
        if !self.team.as_ref().is_some_and(|team| count > 1 && team.try_run(count, task)) {
            (0..count).for_each(|number| task(Turn { number, thread: 0, previous: number.checked_sub(1) }));
        }
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.threads() == 1 { "" } else { "s" };
        write!(formatter, "{} thread{plural} with {}", self.threads(), self.isa)
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Cpu({} x {})", self.threads(), self.isa)
    }
}
