//! Finds the distinct records in a list.

use nd4r_types::DType;

use super::{
    Order, Sorter, carve,
    keys::{COMPLEX_NAN, Coding, Indexed, Item},
    radix::Counts,
    room,
    sorter::sort_records,
};
use crate::Cpu;

/// A search for the distinct ones among records that lie one after another. All NaNs count as equal.
#[derive(Clone, Debug)]
pub struct Distinct {
    cpu: Cpu,
    dtype: DType,
    len: usize,
    /// The keys in a record.
    words: usize,
    sorted: bool,
    /// For single real numbers whose positions do not matter.
    shortcut: Option<Sorter>,
}

/// The groups of equal records.
#[derive(Debug)]
pub struct Groups<'a> {
    /// The records that `firsts` indexes: the input, unless no positions were asked for.
    pub records: &'a [u8],
    /// The first record of each group.
    pub firsts: &'a [i64],
    /// The size of each group.
    pub counts: &'a [i64],
    /// The group of each record, if positions were asked for.
    pub inverse: &'a [i64],
}

impl Distinct {
    /// For `len` records of `width` elements of a [`carrier`](super::carrier) type. The groups come `sorted`,
    /// or in the order in which they first appear.
    pub fn new(cpu: &Cpu, dtype: DType, [len, width]: [usize; 2], sorted: bool, positions: bool) -> Self {
        let (words, order) =
            (width * dtype.size().div_ceil(8), Order { descending: false, keep: len, indices: false });
        let shortcut = (words == 1 && sorted && !positions).then(|| Sorter::new(cpu, dtype, [1, len], order));
        Self { cpu: cpu.clone(), dtype, len, words, sorted, shortcut }
    }

    /// The bytes of scratch space that [`run`](Self::run) takes.
    pub fn scratch(&self) -> usize {
        let sort =
            self.shortcut.as_ref().map_or(room::<Counts>(1) + 2 * room::<u128>(self.len), Sorter::scratch);
        room::<u64>(self.len * self.words) + 3 * room::<i64>(self.len) + sort
    }

    /// Groups the records.
    pub fn run<'a>(&self, input: &'a [u8], mut scratch: &'a mut [u8]) -> Groups<'a> {
        let (coding, &Self { len, words, .. }) = (Coding::new(self.dtype, false), self);
        let keys = carve(&mut scratch, len * words);
        let [firsts, counts, inverse] = [(); 3].map(|()| carve::<i64>(&mut scratch, len));
        let mut groups = 0;
        if let Some(sorter) = &self.shortcut {
            let records = &mut bytemuck::cast_slice_mut(inverse)[..input.len()];
            sorter.run(input, records, &mut [], scratch);
            coding.ranks(self.dtype, records, keys);
            let mut first = 0;
            for equals in keys.chunk_by(u64::eq) {
                (firsts[groups], counts[groups]) = (first, equals.len() as i64);
                (groups, first) = (groups + 1, first + equals.len() as i64);
            }
            return Groups { records, firsts: &firsts[..groups], counts: &counts[..groups], inverse: &[] };
        }
        coding.ranks(self.dtype, input, keys);
        let least_nan = if self.dtype.is_complex() { merge_nans(keys) } else { None };
        let table = &mut carve(&mut scratch, 1)[0];
        let items = sort_records(&self.cpu, keys, [len, words], table, scratch);
        let rest = |index: usize| keys[index * words..][..words].iter().skip(1);
        for equals in items.chunk_by(|a, b| a.key() == b.key() && rest(a.index()).eq(rest(b.index()))) {
            (firsts[groups], counts[groups]) = (equals[0].index() as i64, equals.len() as i64);
            equals.iter().for_each(|item| inverse[item.index()] = groups as i64);
            groups += 1;
        }
        if let (Some(index), 2) = (least_nan, words) {
            firsts[groups - 1] = index;
        }
        let (firsts, counts) = (&mut firsts[..groups], &mut counts[..groups]);
        if !self.sorted {
            renumber(firsts, counts, inverse, carve(&mut scratch, groups));
        }
        Groups { records: input, firsts, counts, inverse }
    }
}

/// Gives all complex NaNs one key. Returns the position of the one that sorts first, which NumPy lets stand
/// for them all.
fn merge_nans(keys: &mut [u64]) -> Option<i64> {
    let nans = keys.as_chunks_mut::<2>().0.iter_mut().zip(0..).filter(|(pair, _)| pair[0] >= COMPLEX_NAN);
    nans.map(|(pair, index)| (std::mem::replace(pair, [u64::MAX; 2]), index)).min().map(|(_, index)| index)
}

/// Puts the groups in the order in which they first appear.
fn renumber(firsts: &mut [i64], counts: &mut [i64], inverse: &mut [i64], numbers: &mut [i64]) {
    numbers.fill(-1);
    counts.fill(0);
    let mut seen = 0;
    for (index, group) in (0..).zip(inverse) {
        let number = &mut numbers[*group as usize];
        if *number < 0 {
            (*number, firsts[seen]) = (seen as i64, index);
            seen += 1;
        }
        *group = *number;
        counts[*number as usize] += 1;
    }
}
