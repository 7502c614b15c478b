//! An allocator that counts what passes through it.
#![expect(unsafe_code, reason = "this is an allocator")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    hint::black_box,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{Error, Result, peak::Gauge};

/// Counts the allocations of a program that makes it the global allocator, exactly and on every system.
///
/// Large [`Buffer`](crate::Buffer)s bypass the global allocator, but are counted as well.
///
/// ```standalone_crate
/// use nd4r_memory::CountingAllocator;
///
/// #[global_allocator]
/// static ALLOCATOR: CountingAllocator = CountingAllocator::new();
///
/// let twice = || (0..2).for_each(|_| drop(std::hint::black_box(vec![0u8; 100])));
/// let ((), made) = CountingAllocator::measure(twice)?;
/// assert_eq!((made.count, made.bytes, made.peak), (2, 200, 100));
/// # Ok::<(), nd4r_memory::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct CountingAllocator<A = System>(A);

/// What was allocated while a closure ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Allocations {
    /// The number of allocations and reallocations.
    pub count: usize,
    /// The sum of their sizes.
    pub bytes: usize,
    /// The most that was held at once, beyond what was held when the closure began.
    pub peak: usize,
}

impl CountingAllocator {
    /// Counts on top of the system's allocator.
    pub const fn new() -> Self {
        Self(System)
    }

    /// Runs `work`, and tells what all threads allocated meanwhile. Measurements may nest and overlap.
    pub fn measure<R>(work: impl FnOnce() -> R) -> Result<(R, Allocations)> {
        require_installed()?;
        let totals = || (COUNT.load(Relaxed), BYTES.load(Relaxed));
        let ((before, result, after), peak) = HELD.measure(|| (totals(), work(), totals()))?;
        let (count, bytes) = (after.0.wrapping_sub(before.0), after.1.wrapping_sub(before.1));
        Ok((result, Allocations { count, bytes, peak: peak.rise() }))
    }

    /// The same for the calling thread alone, which suits tests that run side by side.
    pub fn measure_thread<R>(work: impl FnOnce() -> R) -> Result<(R, Allocations)> {
        require_installed()?;
        let outer = Outer(THREAD.get());
        THREAD.set(Tally { highest: outer.0.level, ..outer.0 });
        let result = work();
        let (before, after) = (outer.0, THREAD.get());
        let (count, bytes) = (after.count.wrapping_sub(before.count), after.bytes.wrapping_sub(before.bytes));
        Ok((result, Allocations { count, bytes, peak: after.highest.abs_diff(before.level) }))
    }
}

impl<A> CountingAllocator<A> {
    /// Counts on top of another allocator.
    pub const fn over(allocator: A) -> Self {
        Self(allocator)
    }
}

static COUNT: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);
static LEVEL: AtomicUsize = AtomicUsize::new(0);
static HIGHEST: AtomicUsize = AtomicUsize::new(0);
static HELD: Gauge = Gauge::new(
    || Ok(HIGHEST.load(Relaxed)),
    || {
        let mark = HIGHEST.swap(0, Relaxed);
        let level = LEVEL.load(Relaxed);
        HIGHEST.fetch_max(level, Relaxed);
        Ok((mark, level))
    },
);

thread_local! {
    static THREAD: Cell<Tally> = const { Cell::new(Tally { count: 0, bytes: 0, level: 0, highest: 0 }) };
}

/// A thread may free what others allocated, and so its level can be negative.
#[derive(Clone, Copy)]
struct Tally {
    count: usize,
    bytes: usize,
    level: isize,
    highest: isize,
}

/// The tally before a measurement, whose high-water mark is restored after it.
struct Outer(Tally);

impl Drop for Outer {
    fn drop(&mut self) {
        THREAD.with(|it| it.update(|tally| Tally { highest: tally.highest.max(self.0.highest), ..tally }));
    }
}

pub(crate) fn allocated(size: usize) {
    COUNT.fetch_add(1, Relaxed);
    BYTES.fetch_add(size, Relaxed);
    HIGHEST.fetch_max(LEVEL.fetch_add(size, Relaxed).wrapping_add(size), Relaxed);
    let Tally { count, bytes, level, highest } = THREAD.get();
    let (count, bytes, level) =
        (count.wrapping_add(1), bytes.wrapping_add(size), level.wrapping_add_unsigned(size));
    THREAD.set(Tally { count, bytes, level, highest: highest.max(level) });
}

pub(crate) fn freed(size: usize) {
    LEVEL.fetch_sub(size, Relaxed);
    THREAD.with(|it| it.update(|tally| Tally { level: tally.level.wrapping_sub_unsigned(size), ..tally }));
}

/// Only the first call allocates, and no measurement is open then.
fn require_installed() -> Result<()> {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| {
        let before = THREAD.get().count;
        drop(black_box(Box::new(0u8)));
        THREAD.get().count != before
    });
    if *IS_INSTALLED { Ok(()) } else { Err(Error::NotCounting) }
}

fn counted(pointer: *mut u8, size: usize) -> *mut u8 {
    if !pointer.is_null() {
        allocated(size);
    }
    pointer
}

// SAFETY: every request goes to the inner allocator unchanged, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        let moved = unsafe { self.0.realloc(pointer, layout, size) };
        if !moved.is_null() {
            freed(layout.size());
        }
        counted(moved, size)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        freed(layout.size());
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.dealloc(pointer, layout) }
    }
}
