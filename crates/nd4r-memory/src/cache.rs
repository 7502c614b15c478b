//! Keeps a bounded number of dropped blocks for reuse: small ones per thread, large ones for the process.

use std::{
    cell::RefCell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{ALIGNMENT, Result, block::Block};

/// The largest block that threads keep for themselves. Such blocks come in powers of two.
const SMALL: usize = 32 << 10;
const SMALL_CLASSES: usize = SMALL.ilog2() as usize + 1;
const KEPT_PER_CLASS: usize = 4;
const LARGE_BLOCKS_KEPT: usize = 16;
const LARGE_BYTES_KEPT: usize = 128 << 20;

thread_local! {
    static SMALL_BLOCKS: RefCell<[Vec<Block>; SMALL_CLASSES]> =
        const { RefCell::new([const { Vec::new() }; SMALL_CLASSES]) };
}

/// Oldest first.
fn large_blocks() -> MutexGuard<'static, Vec<Block>> {
    static BLOCKS: Mutex<Vec<Block>> = Mutex::new(Vec::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees the large blocks that are kept for [`Buffer::recycled`](crate::Buffer::recycled): at most 128 MiB.
/// The budget does this by itself before it refuses a request.
pub fn trim() {
    large_blocks().clear();
}

#[inline]
pub(crate) fn take(len: usize) -> Result<Block> {
    if len > SMALL {
        return take_large(len);
    }
    let size = len.next_power_of_two().max(ALIGNMENT);
    match SMALL_BLOCKS.try_with(|classes| classes.borrow_mut()[size.ilog2() as usize].pop()) {
        Ok(Some(block)) => Ok(block),
        _ => Block::zeroed(size),
    }
}

fn take_large(len: usize) -> Result<Block> {
    let mut blocks = large_blocks();
    let fits = |block: &Block| block.bytes().len().checked_sub(len).is_some_and(|spare| spare <= len / 8);
    if let Some(newest) = blocks.iter().rposition(fits) {
        return Ok(blocks.remove(newest));
    }
    drop(blocks);
    Block::zeroed(len)
}

#[inline]
pub(crate) fn give(block: Block) {
    let size = block.bytes().len();
    if size > SMALL {
        return give_large(block);
    }
    // While the thread is ending there is no cache, and the block is freed.
    let _ = SMALL_BLOCKS.try_with(|classes| {
        let class = &mut classes.borrow_mut()[size.ilog2() as usize];
        if class.len() < KEPT_PER_CLASS {
            class.push(block);
        }
    });
}

fn give_large(block: Block) {
    if block.bytes().len() > LARGE_BYTES_KEPT {
        return;
    }
    let mut blocks = large_blocks();
    blocks.push(block);
    while blocks.len() > LARGE_BLOCKS_KEPT
        || blocks.iter().map(|block| block.bytes().len()).sum::<usize>() > LARGE_BYTES_KEPT
    {
        blocks.remove(0);
    }
}
