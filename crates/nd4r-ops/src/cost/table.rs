//! The price of work on one machine.

use std::ops::{Index, IndexMut};

use super::{Kernel, Work};

/// What the time of a kernel is linear in. The first seven are those of [`Work`], and the others are the bytes
/// that miss the core's own cache, the bytes that miss the last one, and the weights that miss the last one.
pub const TERMS: [&str; 10] = [
    "calls",
    "operations",
    "items",
    "rows",
    "nanos",
    "bytes",
    "weights",
    "shared_bytes",
    "streamed_bytes",
    "streamed_weights",
];

/// A number for each of [`TERMS`].
pub type Terms = [f32; TERMS.len()];

/// A plain table of rates. The default is built in, and `nd4r calibrate` measures a better one.
#[derive(Clone, Debug, PartialEq)]
pub struct Costs {
    /// The rates of each of [`Kernel::ALL`].
    pub kernels: [KernelCosts; Kernel::ALL.len()],
    /// How much of the last cache one thread gets to use, and how much all do.
    pub cache_bytes: [f32; 2],
    /// Shorter work stays on one thread. It may gain when it is timed alone, but among other steps it draws their
    /// data out of the caller's cache.
    pub least_shared_nanos: f32,
    /// The threads that the threaded rates are for.
    pub threads: usize,
    /// Whether the rates are this machine's. More threads than it has cores then gain nothing.
    pub calibrated: bool,
}

/// The rates of one class of kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KernelCosts {
    /// Nanoseconds for each unit of a term, on one thread.
    pub serial: Terms,
    /// The same on all threads.
    pub threaded: Terms,
    /// The largest value of each term that was sampled.
    pub sampled: Terms,
}

/// About the size of the second-level cache, which varies little between machines.
pub(super) const OWN_CACHE_BYTES: f32 = (512 << 10) as f32;

/// A near tie goes to the threads. The system moves them between cores, and handing over is several times cheaper
/// while those share a cache.
const TIE: f32 = 0.9;

/// Handing over a loop this long cannot cost it more than a few percent. So it is shared even if the machine was
/// busy while it was calibrated.
const ALWAYS_SHARED_NANOS: f32 = 200_000.0;

/// A term this many times its largest sample is far outside the sampled range.
const FAR: f32 = 8.0;

impl Costs {
    /// Rates by which all work is shared between threads, and a sparse kernel is taken wherever there is one.
    /// They force those choices, for measuring and testing them.
    pub fn forcing_threads_and_sparse() -> Self {
        let mut costs = Self { least_shared_nanos: 0.0, ..Self::default() };
        for (&kernel, rates) in Kernel::ALL.iter().zip(&mut costs.kernels) {
            let free =
                matches!(kernel, Kernel::Sparse | Kernel::SparseVector | Kernel::Rearrange | Kernel::Map);
            (rates.serial, rates.threaded) = Default::default();
            (rates.serial[0], rates.threaded[0]) = if free { (1.0, 0.0) } else { (2.0, 1.0) };
        }
        costs
    }

    /// The same choices of threads, but a dense kernel is taken wherever there is one.
    pub fn forcing_dense(mut self) -> Self {
        for kernel in [Kernel::Sparse, Kernel::SparseVector] {
            (self[kernel].serial[0], self[kernel].threaded[0]) = (1e30, 1e30);
        }
        self
    }

    /// The time of `work` on the better of one thread and `threads`. `between` is the number of bytes that are
    /// touched between two reads of its weights, or 0 for work that runs on its own.
    pub fn nanos(&self, work: &Work, threads: usize, between: f32) -> f32 {
        let serial = self.measured(work, false, between);
        if self.shares(work, threads) { self.shared(work, threads, between, serial) } else { serial }
    }

    /// Whether `work` is better done on `threads` threads than on one.
    #[inline]
    pub fn shares(&self, work: &Work, threads: usize) -> bool {
        if threads == 1 || work.serial {
            return false;
        }
        let serial = self.measured(work, false, 0.0);
        serial > ALWAYS_SHARED_NANOS * work.calls
            || serial > self.least_shared_nanos * work.calls
                && serial > TIE * self.shared(work, threads, 0.0, serial)
    }

    /// The time of one way to do a job, for comparing it with another. It does not depend on the threads at hand,
    /// since those may not change how a result is rounded.
    pub fn price(&self, way: &[Work]) -> f32 {
        way.iter().map(|work| self.nanos(work, self.threads, 0.0)).sum()
    }

    /// Whether `work` is so much larger than any sample that its time is only a guess.
    pub fn is_extrapolated(&self, work: &Work) -> bool {
        let (sampled, terms) = (&self[work.kernel].sampled, self.terms(work, false, 0.0));
        terms
            .iter()
            .zip(sampled)
            .take(7)
            .any(|(term, sampled)| *sampled > 0.0 && term / work.calls.max(1.0) > FAR * sampled)
    }

    /// What the serial or the threaded rates multiply. See [`nanos`](Self::nanos) for `between`.
    #[inline]
    pub fn terms(&self, work: &Work, threaded: bool, between: f32) -> Terms {
        let (&Work { calls, operations, items, rows, nanos, bytes, weights, .. }, own) =
            (work, work.footprint());
        // Repeated calls read the same weights, so only the first can miss on account of the rest of the run.
        let cache = self.cache_bytes[usize::from(threaded)];
        let missed = Self::misses(own, cache);
        let first_missed = Self::misses(between, cache) / calls.max(1.0);
        let shared = bytes * Self::misses(own, OWN_CACHE_BYTES);
        let (streamed, streamed_weights) = (bytes * missed, weights * missed.max(first_missed));
        [calls, operations, items, rows, nanos, bytes, weights, shared, streamed, streamed_weights]
    }

    /// The share of reads that miss a cache while a loop goes round `bytes`. Caches are not perfectly associative
    /// and do not evict strictly by age, so the cliff is a slope.
    #[inline]
    pub fn misses(bytes: f32, cache_bytes: f32) -> f32 {
        ((bytes - 0.5 * cache_bytes) / (1.5 * cache_bytes)).clamp(0.0, 1.0)
    }

    /// The time on one thread, or on those that were measured.
    #[inline]
    fn measured(&self, work: &Work, threaded: bool, between: f32) -> f32 {
        let rates = if threaded { &self[work.kernel].threaded } else { &self[work.kernel].serial };
        rates.iter().zip(self.terms(work, threaded, between)).map(|(rate, term)| rate * term).sum()
    }

    /// The time on `threads`, given that on one.
    fn shared(&self, work: &Work, threads: usize, between: f32, serial: f32) -> f32 {
        let measured = self.measured(work, true, between);
        if threads == self.threads || self.threads == 1 || self.calibrated && threads > self.threads {
            return measured;
        }
        // Amdahl's law, through the two counts that were measured.
        let share = |threads: usize| 1.0 - 1.0 / threads as f32;
        (serial - (serial - measured) * share(threads) / share(self.threads)).max(serial / threads as f32)
    }
}

impl Index<Kernel> for Costs {
    type Output = KernelCosts;

    #[inline]
    fn index(&self, kernel: Kernel) -> &KernelCosts {
        &self.kernels[kernel as usize]
    }
}

impl IndexMut<Kernel> for Costs {
    fn index_mut(&mut self, kernel: Kernel) -> &mut KernelCosts {
        &mut self.kernels[kernel as usize]
    }
}
