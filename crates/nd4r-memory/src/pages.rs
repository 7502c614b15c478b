//! Large blocks come straight from the kernel, so that dropping one gives its memory back at once.
//!
//! `malloc` keeps freed blocks of up to 32 MiB for each thread, where no budget can see them.
#![expect(unsafe_code, reason = "this is the allocator")]

pub(crate) use system::{map, unmap};

/// Whether a block of this size is mapped, not taken from the global allocator.
pub(crate) fn serves(size: usize) -> bool {
    cfg!(target_os = "linux") && size >= 1 << 20
}

#[cfg(target_os = "linux")]
mod system {
    use std::ptr::{self, NonNull};

    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};

    use crate::counting;

    const HUGE: usize = 2 << 20;
    /// A multiple of every size that ordinary pages come in.
    const PAGE: usize = 64 << 10;

    /// `size` zero bytes, which must be at most `isize::MAX`.
    ///
    /// They start on a huge page: one fault per 2 MiB instead of one per 4 KiB more than halves the cost of
    /// filling them. The last, partial one is left to small pages, so that no more than `size` is ever resident.
    pub(crate) fn map(size: usize) -> Option<NonNull<u8>> {
        let (len, flags) = (size.next_multiple_of(PAGE), MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no memory that is in use.
        let base = unsafe { libc::mmap(ptr::null_mut(), len + HUGE, PROT_READ | PROT_WRITE, flags, -1, 0) };
        if base == MAP_FAILED {
            return None;
        }
        let skip = base.addr().wrapping_neg() % HUGE;
        let start = base.wrapping_byte_add(skip);
        // SAFETY: all three ranges lie in the new mapping. The advice changes no contents, and may be declined.
        unsafe {
            if skip > 0 {
                libc::munmap(base, skip);
            }
            libc::munmap(start.byte_add(len), HUGE - skip);
            libc::madvise(start, size / HUGE * HUGE, libc::MADV_HUGEPAGE);
        }
        counting::allocated(size);
        NonNull::new(start.cast())
    }

    /// # Safety
    /// [`map`] must have given `start` for `size`, and nothing may use those bytes afterwards.
    pub(crate) unsafe fn unmap(start: NonNull<u8>, size: usize) {
        // SAFETY: this is what `map` left of its mapping.
        unsafe { libc::munmap(start.as_ptr().cast(), size.next_multiple_of(PAGE)) };
        counting::freed(size);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::ptr::NonNull;

    pub(crate) fn map(_: usize) -> Option<NonNull<u8>> {
        None
    }

    pub(crate) unsafe fn unmap(_: NonNull<u8>, _: usize) {}
}
