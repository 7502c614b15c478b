//! Keeps a bounded number of dropped blocks for reuse: small ones per thread, large ones for the process.

use std::{
    cell::RefCell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{ALIGNMENT, Budget, Result, block::Block, scope};

/// The largest block that threads keep for themselves. Such blocks come in powers of two.
const SMALL: usize = 32 << 10;
const SMALL_CLASSES: usize = SMALL.ilog2() as usize + 1;
const KEPT_PER_CLASS: usize = 4;
const LARGE_BLOCKS_KEPT: usize = 16;
const LARGE_BYTES_KEPT: usize = 128 << 20;
/// Beyond this, fresh pages are the cheaper zeros, since those that are never touched cost nothing.
const WORTH_CLEARING: usize = 32 << 20;

thread_local! {
    static SMALL_BLOCKS: RefCell<[Vec<Block>; SMALL_CLASSES]> =
        const { RefCell::new([const { Vec::new() }; SMALL_CLASSES]) };
}

/// Oldest first.
fn large_blocks() -> MutexGuard<'static, Vec<Block>> {
    static BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());
    #[cfg(target_os = "linux")]
    lock_during_forks();
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child that was forked while another thread had the large blocks would wait for them for ever.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "it registers handlers with the C library")]
fn lock_during_forks() {
    use std::{cell::Cell, sync::Once};

    thread_local!(static HELD: Cell<Option<MutexGuard<'static, Vec<Block>>>> = const { Cell::new(None) });
    extern "C" fn lock() {
        let _ = HELD.try_with(|held| held.set(Some(large_blocks())));
    }
    extern "C" fn unlock() {
        let _ = HELD.try_with(Cell::take);
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers are safe functions, and the one in the child only releases a futex.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) });
}

/// Frees the large blocks that are kept for [`Buffer::recycled`](crate::Buffer::recycled): at most 128 MiB.
/// A budget does this by itself before it refuses a request.
pub fn trim() {
    free_large();
}

/// Returns whether there were any.
pub(crate) fn free_large() -> bool {
    large_blocks().drain(..).count() > 0
}

/// The short way to a small block, for a thread that has entered no budget or workspace.
#[inline]
pub(crate) fn find_outside_scopes(len: usize) -> Option<Block> {
    if len <= SMALL && !scope::is_open() { find_small(len) } else { None }
}

pub(crate) fn take_for(len: usize, budget: Budget) -> Result<Block> {
    find_for(len, &budget).map_or_else(|| fresh(len, budget), Ok)
}

pub(crate) fn take_zeroed_for(len: usize, budget: Budget) -> Result<Block> {
    match (len <= WORTH_CLEARING).then(|| find_for(len, &budget)).flatten() {
        Some(mut block) => {
            block.bytes_mut()[..len].fill(0);
            Ok(block)
        }
        None => fresh(len, budget),
    }
}

fn fresh(len: usize, budget: Budget) -> Result<Block> {
    Block::zeroed(if len <= SMALL { small_size(len) } else { len }, budget)
}

/// A block that is too large for what is left of the budget is freed.
fn find_for(len: usize, budget: &Budget) -> Option<Block> {
    let mut block = if len <= SMALL { find_small(len) } else { find_large(len) }?;
    block.assign(budget.clone()).is_ok().then_some(block)
}

#[inline]
fn small_size(len: usize) -> usize {
    len.next_power_of_two().max(ALIGNMENT)
}

#[inline]
fn find_small(len: usize) -> Option<Block> {
    SMALL_BLOCKS.try_with(|classes| classes.borrow_mut()[small_size(len).ilog2() as usize].pop()).ok()?
}

fn find_large(len: usize) -> Option<Block> {
    let mut blocks = large_blocks();
    let fits = |block: &Block| block.size().checked_sub(len).is_some_and(|spare| spare <= len / 8);
    blocks.iter().rposition(fits).map(|newest| blocks.remove(newest))
}

#[inline]
pub(crate) fn give(block: Block) {
    let size = block.size();
    if size > SMALL {
        return give_large(block);
    }
    // While the thread is ending there is no cache, and the block is freed.
    let _ = SMALL_BLOCKS.try_with(|classes| {
        let class = &mut classes.borrow_mut()[size.ilog2() as usize];
        if class.len() < KEPT_PER_CLASS {
            class.push(block);
            // No other thread could take the block back from here, so it must not use up a nested budget.
            class.last_mut().into_iter().for_each(Block::disown);
        }
    });
}

fn give_large(block: Block) {
    if block.size() > LARGE_BYTES_KEPT {
        return;
    }
    let mut blocks = large_blocks();
    blocks.push(block);
    while blocks.len() > LARGE_BLOCKS_KEPT
        || blocks.iter().map(|block| block.size()).sum::<usize>() > LARGE_BYTES_KEPT
    {
        blocks.remove(0);
    }
}
