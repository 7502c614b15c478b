//! The bytes of a workspace, and which ranges of them are free.

use std::{
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::block::Block;

/// Its offsets go on past the end of its block. A range out there is a spill, and so the furthest end that was
/// reached is exactly the size at which the same requests would not have spilled.
pub(crate) struct Arena {
    pub(crate) block: Block,
    gaps: Mutex<Gaps>,
}

struct Gaps {
    /// In order and never adjacent. The last has no end.
    free: Vec<Range<usize>>,
    demand: usize,
}

impl Arena {
    /// It can list as many gaps as the arena that it follows, without allocating.
    pub(crate) fn new(block: Block, follows: Option<&Self>) -> Self {
        let mut free = Vec::with_capacity(follows.map_or(1, |old| old.gaps().free.capacity()));
        free.push(0..usize::MAX);
        let demand = follows.map_or(0, Self::demand);
        Self { block, gaps: Mutex::new(Gaps { free, demand }) }
    }

    /// Takes the first free range of `size` bytes, unless that ends past `end`.
    pub(crate) fn take_within(&self, size: usize, end: usize) -> Option<usize> {
        let Gaps { free, demand } = &mut *self.gaps();
        let place = free.iter().position(|gap| gap.len() >= size)?;
        let offset = Some(free[place].start).filter(|offset| offset + size <= end)?;
        free[place].start += size;
        if free[place].is_empty() {
            free.remove(place);
        }
        *demand = (*demand).max(offset + size);
        Some(offset)
    }

    pub(crate) fn give(&self, offset: usize, size: usize) {
        let free = &mut self.gaps().free;
        let (mut range, mut place) = (offset..offset + size, free.partition_point(|gap| gap.start < offset));
        if free.get(place).is_some_and(|next| next.start == range.end) {
            range.end = free.remove(place).end;
        }
        if place > 0 && free[place - 1].end == offset {
            place -= 1;
            range.start = free.remove(place).start;
        }
        free.insert(place, range);
    }

    /// The furthest end of a range that was in use since [`restart`](Self::restart).
    pub(crate) fn demand(&self) -> usize {
        self.gaps().demand
    }

    pub(crate) fn restart(&self) {
        let Gaps { free, demand } = &mut *self.gaps();
        *demand = free.last().map_or(usize::MAX, |endless| endless.start);
    }

    /// Whether a range of its own bytes is in use.
    pub(crate) fn is_pinned(&self) -> bool {
        self.block.size() > 0
            && self.gaps().free.first().is_none_or(|gap| gap.start > 0 || gap.end < self.block.size())
    }

    fn gaps(&self) -> MutexGuard<'_, Gaps> {
        self.gaps.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
