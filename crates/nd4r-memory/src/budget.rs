//! Limits on the bytes held in [`Buffer`](crate::Buffer)s.
//!
//! Linux grants almost any allocation and kills the process when the pages are touched. A budget turns
//! that into an error. All budgets nest under that of the process. Unless [`set_limit`] is called, its limit is
//! what the machine or container has available when the process first holds more than 64 MiB.

use std::{
    fmt, iter, ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{Error, Result, available_bytes, cache, scope};

/// A limit on the buffers that are made while it is [entered](Self::enter). Clones share it.
///
/// A buffer counts against its budget and all above that until it is dropped, on whichever thread. A large one
/// counts while it lies in the cache, too, but the cache is emptied before a request is refused.
///
/// ```
/// use nd4r_memory::{Budget, Buffer};
///
/// let service = Budget::new(1000);
/// let request = service.child(800);
/// let held = request.enter(|| Buffer::zeroed(600))?;
/// assert!(request.enter(|| Buffer::zeroed(300)).is_err());
/// assert_eq!((service.used(), service.room(), request.room()), (600, 400, 200));
/// drop(held);
/// assert_eq!((service.used(), service.peak()), (0, 600));
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Budget(Option<Arc<Nested>>);

struct Nested {
    account: Account,
    parent: Budget,
}

struct Account {
    used: AtomicUsize,
    peak: AtomicUsize,
    limit: AtomicUsize,
}

/// The limit that stands for what the system has available.
const UNSET: usize = usize::MAX;
/// Reading the available memory takes a millisecond, which small jobs need not pay.
const ALWAYS_AVAILABLE: usize = 64 << 20;

static PROCESS: Account = Account::new(UNSET);

/// Sets the limit of the process's budget in bytes, or restores the default. Buffers that exist are kept.
pub fn set_limit(bytes: Option<usize>) {
    PROCESS.limit.store(bytes.map_or(UNSET, |bytes| bytes.min(UNSET - 1)), Relaxed);
}

/// The bytes that all buffers of the process hold now.
pub fn used() -> usize {
    Budget::process().used()
}

/// Fails if `bytes` more would not fit the current budget. For memory that another library is about to allocate.
pub fn check(bytes: usize) -> Result<()> {
    let budget = Budget::current();
    after_trimming(|| budget.accounts().try_for_each(|it| it.admit(it.used.load(Relaxed), bytes).map(drop)))
}

impl Budget {
    /// A budget of `limit` bytes under that of the process.
    pub fn new(limit: usize) -> Self {
        Self::process().child(limit)
    }

    /// A budget of `limit` bytes under this one. The limits of children may add up to more than their parent's.
    pub fn child(&self, limit: usize) -> Self {
        Self(Some(Arc::new(Nested { account: Account::new(limit.min(UNSET - 1)), parent: self.clone() })))
    }

    /// The budget that counts every buffer. It is also the default.
    pub const fn process() -> Self {
        Self(None)
    }

    /// The budget that this thread has entered last, or that of the process.
    pub fn current() -> Self {
        if scope::is_open() { scope::current().budget } else { Self::process() }
    }

    /// Runs `work` with this as the thread's current budget. Threads that it starts must enter it themselves.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        scope::within(|scope| scope.budget = self.clone(), work)
    }

    /// [Enters](Self::enter) this budget, unless the thread is already in it or in one below it.
    #[inline]
    pub fn confine<R>(&self, work: impl FnOnce() -> R) -> R {
        let is_within = || Self::current().accounts().any(|account| ptr::eq(account, self.account()));
        if self.0.is_none() || is_within() { work() } else { self.enter(work) }
    }

    /// Counts `bytes` that are not in a buffer, until the result is dropped.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        self.charge(bytes).map(|()| Reservation { budget: self.clone(), bytes })
    }

    /// The bytes that count against it now, those of its children included.
    pub fn used(&self) -> usize {
        self.account().used.load(Relaxed)
    }

    /// The most that [`used`](Self::used) has been.
    pub fn peak(&self) -> usize {
        self.account().peak.load(Relaxed)
    }

    /// Its own limit.
    pub fn limit(&self) -> usize {
        self.account().limit_for(usize::MAX)
    }

    /// The most that could be added now, within its own limit and all above it.
    pub fn room(&self) -> usize {
        let room = |it: &Account| it.limit_for(usize::MAX).saturating_sub(it.used.load(Relaxed));
        self.accounts().map(room).fold(usize::MAX, usize::min)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<()> {
        after_trimming(|| charge_all(self.accounts(), bytes))
    }

    pub(crate) fn refund(&self, bytes: usize) {
        self.accounts().for_each(|account| account.refund(bytes));
    }

    pub(crate) fn charge_below_process(&self, bytes: usize) -> Result<()> {
        after_trimming(|| charge_all(self.below_process(), bytes))
    }

    pub(crate) fn refund_below_process(&self, bytes: usize) {
        self.below_process().for_each(|account| account.refund(bytes));
    }

    fn account(&self) -> &Account {
        self.0.as_ref().map_or(&PROCESS, |nested| &nested.account)
    }

    /// From its own outwards.
    fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.below_process().chain([&PROCESS])
    }

    fn below_process(&self) -> impl Iterator<Item = &Account> {
        iter::successors(self.0.as_deref(), |nested| nested.parent.0.as_deref()).map(|nested| &nested.account)
    }
}

/// Each account is checked and charged in one atomic step, so threads cannot overdraw it together.
fn charge_all<'a>(mut accounts: impl Iterator<Item = &'a Account>, bytes: usize) -> Result<()> {
    let Some(account) = accounts.next() else { return Ok(()) };
    let total = account.charge(bytes)?;
    charge_all(accounts, bytes).inspect_err(|_| account.refund(bytes))?;
    account.peak.fetch_max(total, Relaxed);
    Ok(())
}

/// Other threads may refill the cache between two attempts.
fn after_trimming(attempt: impl Fn() -> Result<()>) -> Result<()> {
    while attempt().is_err() {
        if !cache::free_large() {
            return attempt();
        }
    }
    Ok(())
}

impl Account {
    const fn new(limit: usize) -> Self {
        Self { used: AtomicUsize::new(0), peak: AtomicUsize::new(0), limit: AtomicUsize::new(limit) }
    }

    fn charge(&self, bytes: usize) -> Result<usize> {
        let mut used = self.used.load(Relaxed);
        loop {
            let total = self.admit(used, bytes)?;
            match self.used.compare_exchange_weak(used, total, Relaxed, Relaxed) {
                Ok(_) => return Ok(total),
                Err(now) => used = now,
            }
        }
    }

    fn refund(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn admit(&self, used: usize, needed: usize) -> Result<usize> {
        let total = used.checked_add(needed).filter(|&total| total <= self.limit_for(total));
        total.ok_or_else(|| Error::OverBudget { needed, used, allowed: self.limit_for(usize::MAX) })
    }

    fn limit_for(&self, total: usize) -> usize {
        static DEFAULT: OnceLock<usize> = OnceLock::new();
        let available = || available_bytes().map_or(usize::MAX, |free| free.saturating_add(used()));
        match self.limit.load(Relaxed) {
            UNSET if total <= ALWAYS_AVAILABLE => ALWAYS_AVAILABLE,
            UNSET => *DEFAULT.get_or_init(available),
            limit => limit,
        }
    }
}

/// Budgets are equal if they are clones of one.
impl PartialEq for Budget {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Eq for Budget {}

impl fmt::Debug for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Budget").field("used", &self.used()).field("limit", &self.limit()).finish()
    }
}

/// Bytes that count against a budget until this is dropped. See [`Budget::reserve`].
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.refund(self.bytes);
    }
}
