//! The process-wide limit on the bytes held in [`Buffer`](crate::Buffer)s.
//!
//! Linux grants almost any allocation and kills the process when the pages are touched. The budget turns
//! that into an error. Unless [`set_limit`] is called, the limit is what the machine or container has
//! available when the process first holds more than 64 MiB.

use std::sync::{
    OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{Error, Result, available_bytes, trim};

/// Reading the available memory takes a millisecond, which small jobs need not pay.
const ALWAYS_AVAILABLE: usize = 64 << 20;
const UNSET: usize = usize::MAX;

static USED: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(UNSET);

/// Sets the limit in bytes, or restores the default. Buffers that already exist are kept.
pub fn set_limit(bytes: Option<usize>) {
    LIMIT.store(bytes.map_or(UNSET, |bytes| bytes.min(UNSET - 1)), Relaxed);
}

/// The bytes that buffers hold now.
pub fn used() -> usize {
    USED.load(Relaxed)
}

/// Fails if `bytes` more would not fit. For memory that another library is about to allocate.
pub fn check(bytes: usize) -> Result<()> {
    charge(bytes).map(|()| refund(bytes))
}

pub(crate) fn charge(needed: usize) -> Result<()> {
    let attempt = || {
        let admit = |used: usize| used.checked_add(needed).filter(|&total| total <= limit_for(total));
        USED.fetch_update(Relaxed, Relaxed, admit).map(drop)
    };
    let outcome = attempt().or_else(|_| {
        trim();
        attempt()
    });
    outcome.map_err(|used| Error::OverBudget { needed, used, allowed: limit_for(usize::MAX) })
}

pub(crate) fn refund(bytes: usize) {
    USED.fetch_sub(bytes, Relaxed);
}

fn limit_for(total: usize) -> usize {
    static DEFAULT: OnceLock<usize> = OnceLock::new();
    match LIMIT.load(Relaxed) {
        UNSET if total <= ALWAYS_AVAILABLE => ALWAYS_AVAILABLE,
        UNSET => {
            *DEFAULT.get_or_init(|| available_bytes().map_or(usize::MAX, |free| free.saturating_add(used())))
        }
        limit => limit,
    }
}
