//! Lets Ctrl-C stop work that has released the GIL.
//!
//! Python only notes a signal, and calls its handler when the main thread next asks. So a long run takes the GIL
//! now and then to ask, and a short one only reads the clock.

use std::{
    cell::Cell,
    sync::LazyLock,
    time::{Duration, Instant},
};

use nd4r::exec::{self, Cancel};
use pyo3::prelude::*;

use crate::error::exception;

/// A busy Python thread keeps the GIL for 5 ms after it is asked for, which must stay a small share.
const INTERVAL: Duration = Duration::from_millis(200);

static SIGNALLED: LazyLock<Cancel> = LazyLock::new(|| Cancel::when(a_handler_has_raised));

thread_local!(static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) });

/// Does `work` without the GIL. If a signal's handler raises an exception, that cancels it and is the result.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Cancel) -> exec::Result<T> + Send,
) -> PyResult<T> {
    let cancel = &*SIGNALLED;
    NEXT_LOOK.set(Some(Instant::now() + INTERVAL));
    py.detach(|| work(cancel)).map_err(|error| PyErr::take(py).unwrap_or_else(|| exception(error)))
}

/// Leaves the exception as the thread's current one.
fn a_handler_has_raised() -> bool {
    if NEXT_LOOK.get().is_none_or(|time| Instant::now() < time) {
        return false;
    }
    NEXT_LOOK.set(None);
    Python::try_attach(|py| handle_signals(py).map_err(|error| error.restore(py)).is_err()).unwrap_or(false)
}

/// Other threads than the main one get no signals, and so they look only once.
fn handle_signals(py: Python<'_>) -> PyResult<()> {
    py.check_signals()?;
    let threading = py.import("threading")?;
    let is_main =
        threading.call_method0("main_thread")?.getattr("ident")?.eq(threading.call_method0("get_ident")?)?;
    NEXT_LOOK.set(is_main.then(|| Instant::now() + INTERVAL));
    Ok(())
}
