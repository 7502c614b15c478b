//! Short lists that cost nothing to create, since a small product is over in a hundred nanoseconds.

use std::{mem::MaybeUninit, ops::Deref};

/// Up to `N` items on the stack. Its methods panic if it overflows.
pub(super) struct List<T, const N: usize> {
    len: usize,
    items: [MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> List<T, N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { len: 0, items: [const { MaybeUninit::uninit() }; N] }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.append(1, |_| item);
    }

    /// Appends `item(0)` up to `item(count - 1)`.
    #[inline(always)]
    pub fn append(&mut self, count: usize, item: impl Fn(usize) -> T) {
        for (index, slot) in self.items[self.len..][..count].iter_mut().enumerate() {
            slot.write(item(index));
        }
        self.len += count;
    }
}

impl<T, const N: usize> Deref for List<T, N> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `append` has written the first `len` items.
        unsafe { self.items[..self.len].assume_init_ref() }
    }
}
