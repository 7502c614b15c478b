//! Buffers, budgets, workspaces and measurements.

mod budgets;
mod buffers;
mod measures;
mod workspaces;

use std::sync::{Mutex, PoisonError};

use nd4r_memory::{CountingAllocator, budget, trim};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const MIB: usize = 1 << 20;

/// The budget and the cache belong to the process, so the tests take turns. Each runs on a thread of its own,
/// which has returned its small blocks by the time that the next test starts.
fn alone(test: impl FnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    budget::set_limit(None);
    trim();
    assert_eq!(budget::used(), 0, "an earlier test leaked");
    std::thread::spawn(test).join().unwrap();
}
