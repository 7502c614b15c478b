//! A stable radix sort that adapts to the range of its keys.
//!
//! Input that is too large for the cache is split into buckets by its leading bits. What fits is sorted by as
//! many leading bits as are likely to tell its keys apart, least significant first, and the few ties that
//! remain are then sorted in turn. So wide keys cost little more than narrow ones.

use std::{marker::PhantomData, mem, ops::Add, slice};

use super::keys::Item;
use crate::{Chunks, Cpu, Isa, Split, simd::dispatch};

/// Up to this many items, comparing them is faster than counting.
const FEW: usize = 192;
/// The most bytes that are sorted without being split first. Twice as many should fit a core's cache.
pub(super) const CACHED: usize = 256 << 10;
/// The most bits in a digit.
const DIGIT: u32 = 11;
const BUCKETS: usize = 1 << DIGIT;
/// The items that go through each stage of a pass together.
const GROUP: usize = 4;
/// The most threads that share a split.
const PARTS: usize = 8;

/// A table for [`sort`] to count in. It is large enough to be worth keeping from one row to the next.
pub(super) type Counts = [u32; BUCKETS];

/// Sorts `items`, and leaves the result there or, with `into_spare`, in `spare`. The other is overwritten.
pub(super) fn sort<T: Item>(
    cpu: &Cpu,
    items: &mut [T],
    spare: &mut [T],
    into_spare: bool,
    counts: &mut Counts,
) {
    let in_order = is_sorted(cpu.isa(), items);
    if in_order || items.len() <= FEW {
        if !in_order {
            items.sort_unstable();
        }
        if into_spare {
            spare.copy_from_slice(items);
        }
    } else if size_of_val(items) <= CACHED {
        sort_cached(cpu, items, spare, into_spare, counts);
    } else {
        sort_large(cpu, items, spare, into_spare, counts);
    }
}

/// Whether no item is above the next. A glance at the first few settles it for most input.
#[inline]
pub(super) fn is_sorted<T: Item>(isa: Isa, items: &[T]) -> bool {
    const GLANCE: usize = 4;
    const BLOCK: usize = 128;
    if !items.iter().take(GLANCE).is_sorted() {
        return false;
    }
    items.len() <= GLANCE
        || dispatch!(isa, _ => {
            for (earlier, later) in items.chunks(BLOCK).zip(items[1..].chunks(BLOCK)) {
                if earlier.iter().zip(later).fold(false, |falls, (a, b)| falls | (a > b)) {
                    return false;
                }
            }
            true
        })
}

/// Some bits of a key's distance from the lowest key.
#[derive(Clone, Copy)]
struct Digit {
    lowest: u64,
    shift: u32,
    mask: usize,
}

impl Digit {
    #[inline(always)]
    fn of(self, item: impl Item) -> usize {
        ((item.key() - self.lowest) >> self.shift) as usize & self.mask & (BUCKETS - 1)
    }

    /// Calls `write` with each item and what `count` makes of its digit, in order.
    ///
    /// Each stage is done for a group of items before the next begins. A load that follows a store may have
    /// to wait for that store's address, and item by item those waits would form one long chain.
    #[inline(always)]
    fn visit<T: Item>(
        self,
        items: &[T],
        mut count: impl FnMut(usize) -> usize,
        mut write: impl FnMut(usize, T),
    ) {
        let (groups, rest) = items.as_chunks::<GROUP>();
        for &group in groups {
            let mut places = [0; GROUP];
            for at in 0..GROUP {
                places[at] = self.of(group[at]);
            }
            for place in &mut places {
                *place = count(*place);
            }
            for at in 0..GROUP {
                write(places[at], group[at]);
            }
        }
        rest.iter().for_each(|&item| write(count(self.of(item)), item));
    }
}

/// The lowest and the highest key.
fn range<T: Item>(isa: Isa, items: &[T]) -> [u64; 2] {
    dispatch!(isa, _ => {
        let (mut lowest, mut highest) = (items[0], items[0]);
        for &item in items {
            (lowest, highest) = (lowest.min(item), highest.max(item));
        }
        [lowest.key(), highest.key()]
    })
}

fn bit_width(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

fn sort_cached<T: Item>(cpu: &Cpu, items: &mut [T], spare: &mut [T], into_spare: bool, counts: &mut Counts) {
    let [lowest, highest] = range(cpu.isa(), items);
    let (width, log_len) = (bit_width(highest - lowest), items.len().ilog2());
    let longest = log_len.saturating_sub(1).clamp(8, DIGIT);
    // The margin allows for the exponents of floats, which take many bits to say little.
    let passes = width.min(log_len + 10).div_ceil(longest);
    let bits = width.div_ceil(passes.max(1)).min(longest);
    let ignored = width.saturating_sub(passes * bits);
    let (mut source, mut target) = (items, spare);
    for pass in 0..passes {
        distribute(
            source,
            target,
            Digit { lowest, shift: ignored + pass * bits, mask: (1 << bits) - 1 },
            counts,
        );
        mem::swap(&mut source, &mut target);
    }
    if into_spare != (passes % 2 == 1) {
        target.copy_from_slice(source);
        mem::swap(&mut source, &mut target);
    }
    if ignored > 0 {
        for ties in source.chunk_by_mut(|a, b| (a.key() - lowest) >> ignored == (b.key() - lowest) >> ignored)
        {
            if ties.len() > 1 {
                sort(cpu, ties, &mut target[..ties.len()], false, counts);
            }
        }
    }
}

#[inline(never)]
fn distribute<T: Item>(source: &[T], target: &mut [T], digit: Digit, counts: &mut Counts) {
    counts[..=digit.mask].fill(0);
    digit.visit(source, |digit| bump(&mut counts[digit]) as usize, |_, _| ());
    let mut start = 0;
    for count in &mut counts[..=digit.mask] {
        start += mem::replace(count, start);
    }
    digit.visit(source, |digit| bump(&mut counts[digit]) as usize, |place, item| target[place] = item);
}

/// Adds one, and returns the old value.
#[inline(always)]
fn bump<N: Copy + Add<Output = N> + From<bool>>(count: &mut N) -> N {
    mem::replace(count, *count + true.into())
}

fn sort_large<T: Item>(cpu: &Cpu, items: &mut [T], spare: &mut [T], into_spare: bool, counts: &mut Counts) {
    let mut bounds = [0; BUCKETS + 1];
    if split(cpu, items, spare, &mut bounds) {
        if !into_spare {
            items.copy_from_slice(spare);
        }
        return;
    }
    // A bucket that would keep one thread busy long after the others gets all of them.
    let (serial, share) = (cpu.one_thread(), items.len() / (2 * cpu.threads()));
    let is_shared = |len: usize| len > share && len * size_of::<T>() > CACHED;
    cpu.for_each((Buckets::new(spare, &bounds), Buckets::new(items, &bounds)), |_, (bucket, spare)| {
        if !bucket.is_empty() && !is_shared(bucket.len()) {
            sort(&serial, bucket, spare, !into_spare, &mut [0; BUCKETS]);
        }
    });
    for &[start, end] in bounds.array_windows().filter(|[start, end]| is_shared(end - start)) {
        sort(cpu, &mut spare[start..end], &mut items[start..end], !into_spare, counts);
    }
}

/// Distributes `source` by its leading digit, and says whether that is its only one.
#[inline(never)]
fn split<T: Item>(cpu: &Cpu, source: &[T], target: &mut [T], bounds: &mut [usize; BUCKETS + 1]) -> bool {
    assert_eq!(source.len(), target.len());
    let part_len = source.len().div_ceil(cpu.threads().min(PARTS));
    let (parts, part) =
        (source.len().div_ceil(part_len), |at| source.chunks(part_len).nth(at).unwrap_or(&[]));
    let mut ranges = [[u64::MAX, 0]; PARTS];
    cpu.for_each(Chunks::new(&mut ranges[..parts], 1), |at, slot| slot[0] = range(cpu.isa(), part(at)));
    let [lowest, highest] = ranges.into_iter().fold(ranges[0], |a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    let digit = Digit { lowest, shift: bit_width(highest - lowest).saturating_sub(DIGIT), mask: BUCKETS - 1 };

    let mut tables = [[0; BUCKETS]; PARTS];
    let tables = &mut tables[..parts];
    cpu.for_each(Chunks::new(tables, 1), |at, table| count(part(at), digit, &mut table[0]));
    let mut start = 0;
    for (bucket, end) in bounds[1..].iter_mut().enumerate() {
        tables.iter_mut().for_each(|table| start += mem::replace(&mut table[bucket], start));
        *end = start;
    }
    let target = Buckets::new(target, bounds);
    // SAFETY: the tables hold running sums of the counts of these very parts, so they give each item a place
    // of its own below the length of `source`, which is that of the target.
    cpu.for_each(Chunks::new(tables, 1), |at, table| unsafe {
        target.scatter(part(at), digit, &mut table[0])
    });
    digit.shift == 0
}

fn count<T: Item>(items: &[T], digit: Digit, counts: &mut [usize; BUCKETS]) {
    digit.visit(items, |digit| bump(&mut counts[digit]), |_, _| ());
}

/// A mutable slice, cut at some positions.
struct Buckets<'a, T> {
    start: *mut T,
    bounds: &'a [usize],
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: threads that share it write disjoint elements.
unsafe impl<T: Send> Sync for Buckets<'_, T> {}

impl<'a, T: Item> Buckets<'a, T> {
    fn new(items: &'a mut [T], bounds: &'a [usize]) -> Self {
        assert!(bounds.is_sorted() && bounds.last() == Some(&items.len()));
        Self { start: items.as_mut_ptr(), bounds, borrow: PhantomData }
    }

    /// Writes each item where `next` says for its digit, and counts that up.
    ///
    /// # Safety
    /// Those positions must be in the slice, and nothing else may use them meanwhile.
    unsafe fn scatter(&self, items: &[T], digit: Digit, next: &mut [usize; BUCKETS]) {
        let start = self.start;
        // SAFETY: the caller vouches for the positions.
        digit.visit(
            items,
            |digit| bump(&mut next[digit]),
            |place, item| unsafe { start.add(place).write(item) },
        );
    }
}

impl<'a, T: Item> Split for Buckets<'a, T> {
    type Part = &'a mut [T];

    fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    unsafe fn part(&self, number: usize) -> &'a mut [T] {
        let (start, end) = (self.bounds[number], self.bounds[number + 1]);
        // SAFETY: the bounds ascend to the length of the slice, so buckets are disjoint and inside it, and
        // the caller holds no other of this number.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), end - start) }
    }
}
