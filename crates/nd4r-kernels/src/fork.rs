//! Tells a forked process from its parent, whose threads it does not have.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Stands for this process, and for none that is forked from it. Comparing process ids would take a system call.
#[derive(Clone, Copy)]
pub(crate) struct Generation(usize);

impl Generation {
    pub(crate) fn now() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether it was taken in an ancestor of this process.
    #[inline]
    pub(crate) fn is_past(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
fn count_forks() {
    use std::{ffi::c_int, sync::Once};

    type Handler = Option<extern "C" fn()>;
    // SAFETY: this is POSIX's signature, and any handlers that Rust's type admits are valid.
    unsafe extern "C" {
        safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> c_int;
    }
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = pthread_atfork(None, None, Some(count)));
}
