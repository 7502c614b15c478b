//! The budget and the workspace that a thread has entered.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use crate::{Budget, arena::Arena};

#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub(crate) budget: Budget,
    pub(crate) arena: Option<Arc<Arena>>,
}

thread_local! {
    static CURRENT: RefCell<Scope> = const { RefCell::new(Scope { budget: Budget::process(), arena: None }) };
    /// It has no destructor, and so reading it is one load.
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn is_open() -> bool {
    IS_OPEN.get()
}

pub(crate) fn current() -> Scope {
    CURRENT.try_with(|scope| scope.borrow().clone()).unwrap_or_default()
}

/// Runs `work` in a changed copy of the current scope.
pub(crate) fn within<R>(change: impl FnOnce(&mut Scope), work: impl FnOnce() -> R) -> R {
    let mut inner = current();
    change(&mut inner);
    let _outer = Outer { scope: swap(inner), was_open: IS_OPEN.replace(true) };
    work()
}

/// A thread that is ending has no scopes.
fn swap(scope: Scope) -> Scope {
    CURRENT.try_with(|current| current.replace(scope)).unwrap_or_default()
}

struct Outer {
    scope: Scope,
    was_open: bool,
}

impl Drop for Outer {
    fn drop(&mut self) {
        swap(std::mem::take(&mut self.scope));
        IS_OPEN.set(self.was_open);
    }
}
