//! Work that divides into parts which different threads may hold at once.

use std::{marker::PhantomData, slice};

use smallvec::SmallVec;

/// What [`Cpu::for_each`](crate::Cpu::for_each) divides: a plain count, [`Chunks`], or several of those in step.
pub trait Split: Sync {
    /// What one task gets.
    type Part;

    /// The number of parts.
    fn count(&self) -> usize;

    /// The part with this number.
    ///
    /// # Safety
    /// No earlier part with the same number may still be in use.
    unsafe fn part(&self, number: usize) -> Self::Part;
}

impl Split for usize {
    type Part = ();

    #[inline]
    fn count(&self) -> usize {
        *self
    }

    #[inline]
    unsafe fn part(&self, _: usize) {}
}

/// A mutable slice in chunks of one length. The last may be shorter.
#[derive(Debug)]
pub struct Chunks<'a, T> {
    start: *mut T,
    len: usize,
    chunk: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: sharing it only moves disjoint `&mut [T]` to other threads.
unsafe impl<T: Send> Sync for Chunks<'_, T> {}

impl<'a, T> Chunks<'a, T> {
    /// Divides `data` into chunks of `chunk` elements. A length of zero gives no chunks.
    #[inline]
    pub fn new(data: &'a mut [T], chunk: usize) -> Self {
        Self { start: data.as_mut_ptr(), len: data.len(), chunk, borrow: PhantomData }
    }
}

impl<'a, T: Send> Split for Chunks<'a, T> {
    type Part = &'a mut [T];

    #[inline]
    fn count(&self) -> usize {
        if self.chunk == 0 { 0 } else { self.len.div_ceil(self.chunk) }
    }

    #[inline]
    unsafe fn part(&self, number: usize) -> &'a mut [T] {
        let first = number.saturating_mul(self.chunk).min(self.len);
        // SAFETY: the range is clamped to the slice, chunks of different numbers are disjoint, and the
        // caller holds no other chunk of this number.
        unsafe { slice::from_raw_parts_mut(self.start.add(first), self.chunk.min(self.len - first)) }
    }
}

/// A mutable slice cut at given places, for parts whose lengths depend on the data.
pub(crate) struct Stretches<'a, T> {
    whole: Chunks<'a, T>,
    cuts: &'a [usize],
    unit: usize,
}

impl<'a, T> Stretches<'a, T> {
    /// Part `n` runs from `cuts[n]` to `cuts[n + 1]`, counted in `unit`s of elements.
    ///
    /// # Panics
    /// Unless the cuts ascend and lie inside `data`.
    pub(crate) fn new(data: &'a mut [T], cuts: &'a [usize], unit: usize) -> Self {
        assert!(cuts.is_sorted() && cuts.last().is_some_and(|&last| last <= data.len() / unit));
        Self { whole: Chunks::new(data, 0), cuts, unit }
    }
}

impl<'a, T: Send> Split for Stretches<'a, T> {
    type Part = &'a mut [T];

    #[inline]
    fn count(&self) -> usize {
        self.cuts.len() - 1
    }

    #[inline]
    unsafe fn part(&self, number: usize) -> &'a mut [T] {
        let (start, end) = (self.cuts[number] * self.unit, self.cuts[number + 1] * self.unit);
        // SAFETY: `new` checked that the stretches are disjoint and inside the slice, and the caller holds no
        // other stretch of this number.
        unsafe { slice::from_raw_parts_mut(self.whole.start.add(start), end - start) }
    }
}

impl<A: Split, B: Split> Split for (A, B) {
    type Part = (A::Part, B::Part);

    #[inline]
    fn count(&self) -> usize {
        self.0.count().max(self.1.count())
    }

    #[inline]
    unsafe fn part(&self, number: usize) -> Self::Part {
        // SAFETY: the caller's promise covers both.
        unsafe { (self.0.part(number), self.1.part(number)) }
    }
}

impl<A: Split, const N: usize> Split for SmallVec<[A; N]> {
    type Part = SmallVec<[A::Part; N]>;

    #[inline]
    fn count(&self) -> usize {
        self.iter().map(A::count).max().unwrap_or(0)
    }

    #[inline]
    unsafe fn part(&self, number: usize) -> Self::Part {
        // SAFETY: the caller's promise covers all.
        self.iter().map(|split| unsafe { split.part(number) }).collect()
    }
}
