//! One aligned, initialised allocation, counted against the budget.
#![expect(unsafe_code, reason = "this is the allocator")]

use std::{alloc, ptr::NonNull, slice};

use crate::{Error, Result, budget};

/// The alignment of every [`Buffer`](crate::Buffer): a cache line, and the widest vector.
pub const ALIGNMENT: usize = 64;

/// Every byte of a block is initialised from its allocation on.
pub(crate) struct Block {
    base: NonNull<u8>,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: a block owns its bytes alone, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: shared references to a block only read.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) const fn empty() -> Self {
        let start = NonNull::without_provenance(std::num::NonZero::new(ALIGNMENT).unwrap());
        Self { base: start, start, size: 0 }
    }

    pub(crate) fn zeroed(size: usize) -> Result<Self> {
        if size == 0 {
            return Ok(Self::empty());
        }
        let layout = Self::layout(size).ok_or(Error::Refused(size))?;
        budget::charge(size)?;
        // SAFETY: the layout's size is not zero.
        let Some(base) = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }) else {
            budget::refund(size);
            return Err(Error::Refused(size));
        };
        // SAFETY: the allocation has `ALIGNMENT` spare bytes, and the offset is less than that.
        let start = unsafe { base.add(base.addr().get().wrapping_neg() % ALIGNMENT) };
        let block = Self { base, start, size };
        #[cfg(target_os = "linux")]
        block.prefer_huge_pages();
        Ok(block)
    }

    /// Aligning by hand keeps `calloc`, which hands out fresh pages without touching them. Asking the
    /// allocator for the alignment would write every byte first.
    fn layout(size: usize) -> Option<alloc::Layout> {
        alloc::Layout::from_size_align(size.checked_add(ALIGNMENT)?, 1).ok()
    }

    /// One fault per 2 MiB instead of one per 4 KiB more than halves the cost of filling a new buffer.
    #[cfg(target_os = "linux")]
    fn prefer_huge_pages(&self) {
        const HUGE: usize = 2 << 20;
        let skip = self.start.addr().get().wrapping_neg() % HUGE;
        let len = self.size.saturating_sub(skip) / HUGE * HUGE;
        if len > 0 {
            // SAFETY: the range lies inside this block, and the advice changes no contents. It may be
            // declined, which costs only speed.
            unsafe { libc::madvise(self.start.add(skip).as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: `size` initialised bytes from `start` belong to this block.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.size) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.size) }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.size > 0 {
            let layout = Self::layout(self.size).expect("it was allocated with this layout");
            // SAFETY: `base` came from the global allocator with this layout.
            unsafe { alloc::dealloc(self.base.as_ptr(), layout) };
            budget::refund(self.size);
        }
    }
}
