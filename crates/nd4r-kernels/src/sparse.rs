//! Products of compressed sparse rows with dense data.

use std::{
    num::Wrapping,
    ops::{Add, Mul, Range},
    sync::{Mutex, PoisonError},
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::{Complex32, Complex64, DType};
use smallvec::SmallVec;

use crate::{Cpu, simd::dispatch};

/// Where the entries of a sparse matrix lie.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    /// Where each row's entries start, and then where the last row's end.
    pub offsets: &'a [i64],
    /// The column of each entry.
    pub columns: &'a [i32],
}

/// An offset or a column of a [`Pattern`] points outside the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the sparse matrix has a row offset or a column that is out of range")]
pub struct Malformed;

/// Multiplies a sparse matrix by a row-major one with `width` columns, into a row-major `output`.
///
/// # Panics
/// Unless `dtype` is `I64`, `F32`, `F64` or complex, and the bytes are aligned for it.
pub fn multiply(
    cpu: &Cpu,
    dtype: DType,
    pattern: Pattern<'_>,
    values: &[u8],
    dense: &[u8],
    width: usize,
    output: &mut [u8],
) -> Result<(), Malformed> {
    if values.is_empty() || dense.is_empty() || output.is_empty() {
        output.fill(0);
        return if values.is_empty() || output.is_empty() { Ok(()) } else { Err(Malformed) };
    }
    let task = |first: usize, output: &mut [u8]| {
        macro_rules! product {
            ($type:ty) => {
                Product::<$type> { pattern, values: cast_slice(values), dense: cast_slice(dense), width }
            };
        }
        // The loop for one column is all gathers, which wider instructions do not speed up.
        match dtype {
            DType::F32 if width == 1 => product!(f32).column(first, cast_slice_mut(output)),
            DType::F64 if width == 1 => product!(f64).column(first, cast_slice_mut(output)),
            DType::F32 => dispatch!(cpu.isa(), _ => product!(f32).rows(first, cast_slice_mut(output))),
            DType::F64 => dispatch!(cpu.isa(), _ => product!(f64).rows(first, cast_slice_mut(output))),
            DType::I64 => product!(Wrapping<i64>).plain_rows(first, cast_slice_mut(output)),
            DType::C64 => product!(Complex32).plain_rows(first, cast_slice_mut(output)),
            DType::C128 => product!(Complex64).plain_rows(first, cast_slice_mut(output)),
            _ => panic!("there is no sparse product of {dtype}"),
        }
    };
    let parts = balance(cpu, pattern, output, width * dtype.size());
    cpu.try_for_each(parts.len(), |part, ()| {
        let (first, output) = &parts[part];
        task(*first, &mut output.lock().unwrap_or_else(PoisonError::into_inner)).ok_or(Malformed)
    })
}

const MOST_PARTS: usize = 64;

/// The number of a row, and the output from there on. Only one task ever takes the lock.
type Run<'a> = (usize, Mutex<&'a mut [u8]>);

/// Cuts the output into runs of rows that cost about the same.
fn balance<'a>(
    cpu: &Cpu,
    pattern: Pattern<'_>,
    mut output: &'a mut [u8],
    row_bytes: usize,
) -> SmallVec<[Run<'a>; MOST_PARTS]> {
    let rows = output.len() / row_bytes;
    let count = if cpu.threads() == 1 { 1 } else { (8 * cpu.threads()).min(MOST_PARTS) };
    // An empty row costs about as much as an entry.
    let cost_before = |row: usize| pattern.offsets.get(row).map_or(0, |&at| at as usize).saturating_add(row);
    let share = (pattern.columns.len() + rows).div_ceil(count);
    let mut first = 0;
    let cut = |part: usize| {
        let (mut low, mut high) = (if part == count { rows } else { first }, rows);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if cost_before(middle) < part * share { (middle + 1, high) } else { (low, middle) };
        }
        let run = output.split_off_mut(..(low - first) * row_bytes).expect("the rows are in range");
        (std::mem::replace(&mut first, low), Mutex::new(run))
    };
    (1..=count).map(cut).collect()
}

struct Product<'a, T> {
    pattern: Pattern<'a>,
    values: &'a [T],
    dense: &'a [T],
    width: usize,
}

/// Each method gives `None` if the pattern points outside the data.
impl<T: Pod + Add<Output = T> + Mul<Output = T>> Product<'_, T> {
    fn column(&self, first: usize, output: &mut [T]) -> Option<()> {
        for (row, slot) in (first..).zip(output) {
            [*slot] =
                self.sum(self.entries(row)?, |column| self.dense.get(column).map(std::array::from_ref))?;
        }
        Some(())
    }

    /// Covers each row with the widest strips that fit, whose sums stay in registers.
    #[inline(always)]
    fn rows(&self, first: usize, output: &mut [T]) -> Option<()> {
        for (row, mut output) in (first..).zip(output.chunks_exact_mut(self.width)) {
            let entries = self.entries(row)?;
            output = self.strips::<32>(&entries, output)?;
            output = self.strips::<16>(&entries, output)?;
            output = self.strips::<8>(&entries, output)?;
            output = self.strips::<2>(&entries, output)?;
            self.strips::<1>(&entries, output)?;
        }
        Some(())
    }

    /// A form of [`rows`](Self::rows) with less code, for the rarer types.
    fn plain_rows(&self, first: usize, output: &mut [T]) -> Option<()> {
        for (row, output) in (first..).zip(output.chunks_exact_mut(self.width)) {
            let entries = self.entries(row)?;
            self.strips::<1>(&entries, self.strips::<4>(&entries, output)?)?;
        }
        Some(())
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> Option<Range<usize>> {
        let &[start, end] = self.pattern.offsets.get(row..)?.first_chunk()?;
        Some(start as usize..end as usize)
    }

    /// Fills whole strips at the front of `output`, which is the end of a row, and returns the rest.
    #[inline(always)]
    fn strips<'o, const N: usize>(&self, entries: &Range<usize>, output: &'o mut [T]) -> Option<&'o mut [T]> {
        let mut start = self.width - output.len();
        let (strips, rest) = output.as_chunks_mut::<N>();
        for strip in strips {
            let dense = self.dense.get(start..)?;
            *strip = self.sum(
                entries.clone(),
                #[inline(always)]
                |column| dense.get(column.checked_mul(self.width)?..)?.first_chunk(),
            )?;
            start += N;
        }
        Some(rest)
    }

    /// Sums a long row in blocks of about its square root, which keeps the rounding error small.
    #[inline(always)]
    fn sum<'d, const N: usize>(
        &self,
        entries: Range<usize>,
        strip_at: impl Fn(usize) -> Option<&'d [T; N]>,
    ) -> Option<[T; N]> {
        const SHORT: usize = 64;
        let (mut columns, mut values) =
            (self.pattern.columns.get(entries.clone())?, self.values.get(entries)?);
        let block = if columns.len() <= SHORT * SHORT { SHORT } else { columns.len().isqrt() };
        let mut total = [T::zeroed(); N];
        while !columns.is_empty() {
            let len = block.min(columns.len());
            let mut sum = [T::zeroed(); N];
            for (&column, &value) in columns.split_off(..len)?.iter().zip(values.split_off(..len)?) {
                let strip = strip_at(column as usize)?;
                for lane in 0..N {
                    sum[lane] = sum[lane] + value * strip[lane];
                }
            }
            for lane in 0..N {
                total[lane] = total[lane] + sum[lane];
            }
        }
        Some(total)
    }
}
