//! One aligned, initialised run of bytes, and whom it is returned to.
#![expect(unsafe_code, reason = "this is the allocator")]

use std::{alloc, mem, ptr::NonNull, slice, sync::Arc};

use crate::{Budget, Error, Result, arena::Arena, cache, pages};

/// The alignment of every [`Buffer`](crate::Buffer): a cache line, and the widest vector.
pub const ALIGNMENT: usize = 64;

/// Every byte of a block is initialised from its allocation on.
pub(crate) struct Block {
    start: NonNull<u8>,
    size: usize,
    source: Source,
}

/// Two whole words, since narrow fields make moves of a buffer stall.
#[repr(usize)]
enum Source {
    Nowhere,
    /// The global allocator, and the byte before the block tells how far before it that allocation begins.
    Heap {
        budget: Budget,
    },
    Pages {
        budget: Budget,
    },
    Arena(Arc<Arena>),
    Spill(Box<Spill>),
}

/// Stands in for the range of an arena that begins at `offset` and ends past the arena's own bytes.
struct Spill {
    arena: Arc<Arena>,
    offset: usize,
    _bytes: Block,
}

// SAFETY: a block owns its bytes alone, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: shared references to a block only read.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) const fn empty() -> Self {
        let start = NonNull::without_provenance(std::num::NonZero::new(ALIGNMENT).unwrap());
        Self { start, size: 0, source: Source::Nowhere }
    }

    pub(crate) fn zeroed(size: usize, budget: Budget) -> Result<Self> {
        if size == 0 {
            return Ok(Self::empty());
        }
        budget.charge(size)?;
        let attempt = || Self::allocate(size, &budget);
        attempt().or_else(|| cache::free_large().then(attempt).flatten()).ok_or_else(|| {
            budget.refund(size);
            Error::Refused(size)
        })
    }

    fn allocate(size: usize, budget: &Budget) -> Option<Self> {
        let (layout, budget) = (Self::layout(size)?, budget.clone());
        if pages::serves(size) {
            return Some(Self { start: pages::map(size)?, size, source: Source::Pages { budget } });
        }
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let skip = ALIGNMENT - base.addr().get() % ALIGNMENT;
        // SAFETY: the allocation has `ALIGNMENT` spare bytes, and `skip` is from 1 to that.
        let start = unsafe {
            base.add(skip - 1).write(skip as u8);
            base.add(skip)
        };
        Some(Self { start, size, source: Source::Heap { budget } })
    }

    /// Aligning by hand keeps `calloc`, which hands out fresh pages without touching them. Asking the
    /// allocator for the alignment would write every byte first.
    fn layout(size: usize) -> Option<alloc::Layout> {
        alloc::Layout::from_size_align(size.checked_add(ALIGNMENT)?, 1).ok()
    }

    /// At least `len` bytes of an arena, or of the heap if the arena has no room.
    pub(crate) fn leased(arena: Arc<Arena>, len: usize, budget: Budget) -> Result<Self> {
        if len == 0 {
            return Ok(Self::empty());
        }
        let size = len.checked_next_multiple_of(ALIGNMENT).ok_or(Error::Refused(len))?;
        if let Some(offset) = arena.take_within(size, arena.block.size) {
            // SAFETY: the range lies inside the arena's block, which this one keeps alive and which is never
            // read or written as a whole. The arena gives the range to nobody else until it is returned.
            let start = unsafe { arena.block.start.add(offset) };
            return Ok(Self { start, size, source: Source::Arena(arena) });
        }
        let bytes = Self::zeroed(size, budget)?;
        let offset = arena.take_within(size, usize::MAX).ok_or(Error::Refused(size))?;
        Ok(Self {
            start: bytes.start,
            size,
            source: Source::Spill(Box::new(Spill { arena, offset, _bytes: bytes })),
        })
    }

    /// Moves the block's charge to another budget. If that has no room, the process's budget is left with it.
    pub(crate) fn assign(&mut self, to: Budget) -> Result<()> {
        if let Source::Heap { budget } | Source::Pages { budget } = &mut self.source
            && *budget != to
        {
            mem::take(budget).refund_below_process(self.size);
            to.charge_below_process(self.size)?;
            *budget = to;
        }
        Ok(())
    }

    /// Leaves the block to the process's budget alone.
    #[inline]
    pub(crate) fn disown(&mut self) {
        if let Source::Heap { budget } | Source::Pages { budget } = &mut self.source
            && *budget != Budget::process()
        {
            mem::take(budget).refund_below_process(self.size);
        }
    }

    /// Whether it is an allocation of its own, which the cache can keep.
    #[inline]
    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.source, Source::Heap { .. } | Source::Pages { .. })
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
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

    fn release(&mut self) {
        match &self.source {
            Source::Nowhere => {}
            Source::Heap { budget } => {
                let layout = Self::layout(self.size).expect("it was allocated with this layout");
                // SAFETY: the global allocator gave the address that `allocate` has noted, for this layout.
                unsafe { alloc::dealloc(self.start.sub(self.start.sub(1).read().into()).as_ptr(), layout) };
                budget.refund(self.size);
            }
            Source::Pages { budget } => {
                // SAFETY: `pages::map` gave this address for this size, and the block is being dropped.
                unsafe { pages::unmap(self.start, self.size) };
                budget.refund(self.size);
            }
            Source::Arena(arena) => {
                arena.give(self.start.addr().get() - arena.block.start.addr().get(), self.size)
            }
            Source::Spill(spill) => spill.arena.give(spill.offset, self.size),
        }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.source, Source::Nowhere) {
            self.release();
        }
    }
}
