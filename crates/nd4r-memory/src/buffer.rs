//! An owned, aligned run of bytes.

use std::{
    fmt, mem,
    ops::{Deref, DerefMut},
};

use crate::{
    Budget, Result,
    block::Block,
    cache,
    scope::{self, Scope},
};

/// Bytes aligned to [`ALIGNMENT`](crate::ALIGNMENT) and counted against the [current budget](Budget::current).
pub struct Buffer {
    block: Block,
    len: usize,
    recycle: bool,
}

impl Buffer {
    /// `len` zero bytes, which are freed when dropped. For data that is kept.
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { block: Block::zeroed(len, Budget::current())?, len, recycle: false })
    }

    /// `len` bytes with unspecified contents, for results that are about to be written in full.
    ///
    /// They come from, and return to, a bounded cache (see [`trim`](crate::trim)), so a loop that makes
    /// and drops results of one size pays for no allocation, zeroing or page fault. Inside the scope of a
    /// [`Workspace`](crate::Workspace) they come from that.
    #[inline]
    pub fn recycled(len: usize) -> Result<Self> {
        let (block, recycle) = match cache::find_outside_scopes(len) {
            Some(block) => (block, true),
            None => {
                let block = Self::scoped(len)?;
                let is_owned = block.is_owned();
                (block, is_owned)
            }
        };
        let mut buffer = Self { block, len, recycle };
        if cfg!(debug_assertions) {
            // A result that is not written in full then shows as NaN or -1, not as a lucky zero.
            buffer.fill(0xff);
        }
        Ok(buffer)
    }

    /// Like [`recycled`](Self::recycled), for results that start as zeros.
    pub fn recycled_zeros(len: usize) -> Result<Self> {
        let Scope { budget, arena } = scope::current();
        let Some(arena) = arena else {
            return Ok(Self { block: cache::take_zeroed_for(len, budget)?, len, recycle: true });
        };
        let mut buffer = Self { block: Block::leased(arena, len, budget)?, len, recycle: false };
        buffer.fill(0);
        Ok(buffer)
    }

    #[inline(never)]
    fn scoped(len: usize) -> Result<Block> {
        let Scope { budget, arena } = scope::current();
        match arena {
            Some(arena) => Block::leased(arena, len, budget),
            None => cache::take_for(len, budget),
        }
    }

    /// Sets the length. Within the capacity, the bytes that it had stay. Beyond that it allocates, all contents are
    /// unspecified, and it is empty if that fails.
    #[inline]
    pub fn resize_for_overwrite(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() {
            *self = Self::default();
            *self = Self::zeroed(len)?;
        }
        self.len = len;
        Ok(())
    }

    /// Gives up its bytes, and is empty afterwards.
    #[inline]
    pub(crate) fn release(&mut self) {
        let block = mem::replace(&mut self.block, Block::empty());
        self.len = 0;
        if mem::take(&mut self.recycle) {
            cache::give(block);
        }
    }

    /// The bytes held, which may be more than the length.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.size()
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Self { block: Block::empty(), len: 0, recycle: false }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.block.bytes()[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block.bytes_mut()[..self.len]
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.recycle {
            self.release();
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes)", self.len)
    }
}
