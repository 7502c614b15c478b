//! An owned, aligned run of bytes.

use std::{
    fmt, mem,
    ops::{Deref, DerefMut},
};

use crate::{Result, block::Block, cache};

/// Bytes aligned to [`ALIGNMENT`](crate::ALIGNMENT) and counted against the [`budget`](crate::budget).
pub struct Buffer {
    block: Block,
    len: usize,
    recycle: bool,
}

impl Buffer {
    /// `len` zero bytes, which go back to the allocator when dropped. For data that is kept.
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { block: Block::zeroed(len)?, len, recycle: false })
    }

    /// `len` bytes with unspecified contents, for results that are about to be written in full.
    ///
    /// They come from, and return to, a bounded cache (see [`trim`](crate::trim)), so a loop that makes
    /// and drops results of one size pays for no allocation, zeroing or page fault.
    #[inline]
    pub fn recycled(len: usize) -> Result<Self> {
        let mut buffer = Self { block: cache::take(len)?, len, recycle: true };
        if cfg!(debug_assertions) {
            // A result that is not written in full then shows as NaN or -1, not as a lucky zero.
            buffer.fill(0xff);
        }
        Ok(buffer)
    }

    /// Sets the length, leaving the contents unspecified. It allocates only to grow, and is empty if that fails.
    #[inline]
    pub fn resize_for_overwrite(&mut self, len: usize) -> Result<()> {
        if len > self.capacity() {
            *self = Self::default();
            *self = Self::zeroed(len)?;
        }
        self.len = len;
        Ok(())
    }

    /// The bytes held, which may be more than the length.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.block.bytes().len()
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
            cache::give(mem::replace(&mut self.block, Block::empty()));
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes)", self.len)
    }
}
