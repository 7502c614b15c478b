//! Sorts rows, or finds their first few elements in sorted order.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::DType;

use super::{
    carve,
    keys::{Coding, Indexed, Indexed64, Item, Word},
    network::{self, LANES},
    radix::{self, CACHED, Counts},
    room,
};
use crate::{Chunks, Cpu, simd::dispatch};

/// About as many elements as one task takes.
const TASK: usize = 8 << 10;
/// The elements that a selection looks at between two checks of its bound.
const BLOCK: usize = 256;

/// What to make of each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// Whether the largest elements come first, and NaN before them.
    pub descending: bool,
    /// How many of the sorted elements are wanted.
    pub keep: usize,
    /// Whether their indices are wanted. Equal elements then keep their order.
    pub indices: bool,
}

/// A sort of rows that lie one after another.
#[derive(Clone, Debug)]
pub struct Sorter {
    /// The threads go to the rows, or to one row at a time.
    across: Cpu,
    within: Cpu,
    dtype: DType,
    len: usize,
    order: Order,
    /// The rows that are sorted together.
    batch: usize,
}

impl Sorter {
    /// `dtype` must be a [`carrier`](super::carrier) for rows of `len`, and no more than `len` may be kept.
    pub fn new(cpu: &Cpu, dtype: DType, [rows, len]: [usize; 2], order: Order) -> Self {
        assert!(dtype == super::carrier(dtype, len) && order.keep <= len);
        let (all, one) = (cpu.clone(), cpu.one_thread());
        let few_and_long = len * dtype.size() > CACHED / 2 && rows < 4 * cpu.threads();
        let (across, within) = if rows == 1 || few_and_long { (one, all) } else { (all, one) };
        let batch = if rows >= LANES && network::suits(len, dtype.size()) { LANES } else { 1 };
        Self { across, within, dtype, len, order, batch }
    }

    /// The bytes of scratch space that [`run`](Self::run) takes.
    pub fn scratch(&self) -> usize {
        let items = match (self.dtype.size(), self.is_plain()) {
            (size, true) => room::<u8>(self.len * self.batch * size),
            (4, false) => 2 * room::<u64>(self.len),
            (8, false) => 2 * room::<u128>(self.len),
            _ => 3 * room::<u128>(self.len),
        };
        self.across.scratch_for(room::<Counts>(1) + items)
    }

    /// Whether keys can be sorted without indices.
    fn is_plain(&self) -> bool {
        !self.order.indices && self.order.keep == self.len && !self.dtype.is_complex()
    }

    /// Writes the kept elements of each row to `values`, which may be empty if their indices are wanted.
    pub fn run(&self, input: &[u8], values: &mut [u8], indices: &mut [i64], scratch: &mut [u8]) {
        if input.is_empty() || self.order.keep == 0 {
            return;
        }
        let (rows, keep, size) =
            (TASK.div_ceil(self.len).next_multiple_of(self.batch), self.order.keep, self.dtype.size());
        let parts = (Chunks::new(values, rows * keep * size), Chunks::new(indices, rows * keep));
        self.across.for_each_with(parts, scratch, |task, (values, indices), mut scratch| {
            let input = input.chunks(rows * self.len * size).nth(task).expect("outputs have as many rows");
            let counts = &mut carve(&mut scratch, 1)[0];
            match (size, self.is_plain()) {
                (4, true) => self.plain::<u32>(input, values, counts, scratch),
                (8, true) => self.plain::<u64>(input, values, counts, scratch),
                (4, false) => self.indexed::<u32>(input, values, indices, counts, scratch),
                (8, false) => self.indexed::<u64>(input, values, indices, counts, scratch),
                _ => self.complex(input, values, indices, counts, scratch),
            }
        });
    }

    fn coding(&self) -> Coding {
        Coding::new(self.dtype, self.order.descending)
    }

    fn plain<W: Word>(&self, input: &[u8], values: &mut [u8], counts: &mut Counts, mut scratch: &mut [u8]) {
        let (cpu, coding, values) = (&self.within, self.coding(), cast_slice_mut::<_, W>(values));
        let spare = carve(&mut scratch, self.len * self.batch);
        cpu.for_each(Chunks::new(values, TASK), |task, keys| {
            let input = &cast_slice::<_, W>(input)[task * TASK..];
            dispatch!(cpu.isa(), _ => for (key, x) in keys.iter_mut().zip(input) {
                *key = x.encode(coding);
            });
        });
        for rows in values.chunks_mut(self.len * self.batch) {
            if rows.len() > self.len * LANES / 2 {
                if !rows.chunks_exact(self.len).all(|row| radix::is_sorted(cpu.isa(), row)) {
                    network::sort(cpu.isa(), rows, spare.as_chunks_mut().0);
                }
            } else {
                for row in rows.chunks_exact_mut(self.len) {
                    radix::sort(cpu, row, &mut spare[..self.len], false, counts);
                }
            }
        }
        cpu.for_each(Chunks::new(values, TASK), |_, keys| {
            dispatch!(cpu.isa(), _ => keys.iter_mut().for_each(|key| *key = key.decode(coding)));
        });
    }

    fn indexed<W: Word>(
        &self,
        input: &[u8],
        values: &mut [u8],
        indices: &mut [i64],
        counts: &mut Counts,
        mut scratch: &mut [u8],
    ) {
        let (cpu, keep) = (&self.within, self.order.keep);
        let [items, spare] = [(); 2].map(|()| carve::<W::Indexed>(&mut scratch, self.len));
        for (number, row) in cast_slice::<_, W>(input).chunks_exact(self.len).enumerate() {
            if keep <= self.len / 16 {
                self.select(row, items);
            } else {
                cpu.for_each(Chunks::new(items, TASK), |task, items| self.rank(row, task * TASK, items));
                radix::sort(cpu, items, spare, false, counts);
            }
            self.emit(row, &items[..keep], number, values, indices);
        }
    }

    fn rank<W: Word>(&self, row: &[W], first: usize, items: &mut [W::Indexed]) {
        let (coding, row) = (self.coding(), &row[first..]);
        dispatch!(self.within.isa(), _ => for (at, (item, x)) in items.iter_mut().zip(row).enumerate() {
            *item = x.rank(coding).with_index(first + at);
        });
    }

    /// Sorts the first few items to the front. Only those below the last of the best so far are collected.
    fn select<W: Word>(&self, row: &[W], items: &mut [W::Indexed]) {
        let (keep, mut held, mut bound) = (self.order.keep, 0, u64::MAX);
        for first in (0..row.len()).step_by(BLOCK) {
            let block = held..held + BLOCK.min(row.len() - first);
            self.rank(row, first, &mut items[block.clone()]);
            for at in block {
                if items[at].key() <= bound {
                    items[held] = items[at];
                    held += 1;
                }
            }
            if held > 2 * keep {
                (bound, held) = (items[..held].select_nth_unstable(keep - 1).1.key(), keep);
            }
        }
        items[..held].sort_unstable();
    }

    fn complex(
        &self,
        input: &[u8],
        values: &mut [u8],
        indices: &mut [i64],
        counts: &mut Counts,
        mut scratch: &mut [u8],
    ) {
        let keys = carve(&mut scratch, 2 * self.len);
        for (number, row) in cast_slice::<_, [u64; 2]>(input).chunks_exact(self.len).enumerate() {
            self.coding().ranks(self.dtype, cast_slice(row), keys);
            let items = sort_records(&self.within, keys, [self.len, 2], counts, scratch);
            self.emit(row, &items[..self.order.keep], number, values, indices);
        }
    }

    /// Writes row `number` of those outputs that are not empty.
    fn emit<T: Pod + Send + Sync>(
        &self,
        row: &[T],
        items: &[impl Indexed],
        number: usize,
        values: &mut [u8],
        indices: &mut [i64],
    ) {
        let place = number * items.len()..(number + 1) * items.len();
        let values: &mut [T] =
            if values.is_empty() { &mut [] } else { &mut cast_slice_mut(values)[place.clone()] };
        let parts =
            (Chunks::new(values, TASK), Chunks::new(indices.get_mut(place).unwrap_or_default(), TASK));
        self.within.for_each(parts, |task, (values, indices)| {
            let items = &items[task * TASK..];
            values.iter_mut().zip(items).for_each(|(value, item)| *value = row[item.index()]);
            indices.iter_mut().zip(items).for_each(|(index, item)| *index = item.index() as i64);
        });
    }
}

/// Sorts `len` records of `width` keys stably, by their first key and then by the rest. The scratch space
/// must hold two items for each.
pub(super) fn sort_records<'a>(
    cpu: &Cpu,
    keys: &[u64],
    [len, width]: [usize; 2],
    counts: &mut Counts,
    mut scratch: &'a mut [u8],
) -> &'a [Indexed64] {
    let [items, spare] = [(); 2].map(|()| carve::<Indexed64>(&mut scratch, len));
    let record = |index: usize| &keys[index * width..][..width];
    for (index, item) in items.iter_mut().enumerate() {
        *item = record(index).first().unwrap_or(&0).with_index(index);
    }
    radix::sort(cpu, items, spare, false, counts);
    if width > 1 {
        for ties in items.chunk_by_mut(|a, b| a.key() == b.key()) {
            ties.sort_unstable_by_key(|item| (record(item.index()), item.index()));
        }
    }
    items
}
