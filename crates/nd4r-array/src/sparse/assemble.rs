//! Brings checked entries into rows with sorted, distinct columns.

use nd4r_indexing::Layout;
use nd4r_memory::budget;
use nd4r_types::{DType, Stored, with_dtype};

use super::{Csr, elements, sum};
use crate::{Array, Result};

impl Csr {
    fn blank(shape: [usize; 2], count: usize, dtype: DType) -> Result<Self> {
        let offsets = Array::zeros(&[shape[0].saturating_add(1)], DType::I64)?;
        let unset = |dtype| Array::written(&[count], dtype, |_| Ok(()));
        Ok(Self { shape, offsets, columns: unset(DType::I32)?, values: unset(dtype)? })
    }

    /// Sorts entries by row, by counting. Those of one row keep their order.
    pub(super) fn grouped<R: Copy + Into<i64>>(
        shape: [usize; 2],
        rows: &[R],
        columns: &[i32],
        values: &Array,
    ) -> Result<Self> {
        let mut matrix = Self::blank(shape, rows.len(), values.dtype())?;
        // Entry `row + 1` goes from the row's length to its start, and then advances to its end.
        let next = &mut matrix.offsets.as_slice_mut::<i64>()?[1..];
        rows.iter().for_each(|&row| next[row.into() as usize] += 1);
        next.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
        let (sorted_columns, mut sorted_values) = (matrix.columns.as_slice_mut()?, matrix.values.view_mut()?);
        macro_rules! scatter {
            ($size:literal) => {{
                let sorted_values = sorted_values.bytes_mut().as_chunks_mut::<$size>().0;
                for ((&row, &column), &value) in rows.iter().zip(columns).zip(values.bytes().as_chunks().0) {
                    let place = &mut next[row.into() as usize];
                    (sorted_columns[*place as usize], sorted_values[*place as usize]) = (column, value);
                    *place += 1;
                }
            }};
        }
        match values.dtype().size() {
            1 => scatter!(1),
            2 => scatter!(2),
            4 => scatter!(4),
            8 => scatter!(8),
            _ => scatter!(16),
        }
        Ok(matrix)
    }

    pub(super) fn compressed<T: Stored>(shape: [usize; 2], dense: &[T]) -> Result<Self> {
        let count = dense.iter().filter(|&&value| value != T::default()).count();
        let mut matrix = Self::blank(shape, count, T::DTYPE)?;
        let (columns, values) = (matrix.columns.as_slice_mut::<i32>()?, matrix.values.as_slice_mut::<T>()?);
        let ends = &mut matrix.offsets.as_slice_mut::<i64>()?[1..];
        let mut kept = 0;
        for (row, end) in dense.chunks_exact(shape[1].max(1)).zip(ends) {
            for (column, &value) in row.iter().enumerate().filter(|&(_, &value)| value != T::default()) {
                (columns[kept], values[kept]) = (column as i32, value);
                kept += 1;
            }
            *end = kept as i64;
        }
        Ok(matrix)
    }

    /// Sorts each row by column and sums the entries that share one.
    pub(super) fn canonical(self) -> Result<Self> {
        let columns = elements::<i32>(&self.columns);
        if self.rows().all(|entries| columns[entries].is_sorted_by(|left, right| left < right)) {
            return Ok(self);
        }
        let longest = self.rows().map(|entries| entries.len()).max().unwrap_or(0);
        budget::check(longest * (size_of::<(i32, usize)>() + self.dtype().size()))?;
        let mut merged = Self::blank(self.shape, self.nnz(), self.dtype())?;
        let count = with_dtype!(self.dtype(), T => self.merge_into::<T>(&mut merged, longest)?);
        let cut = |part: Array| part.with_layout(Layout::contiguous(&[count])?);
        Ok(Self { columns: cut(merged.columns)?, values: cut(merged.values)?, ..merged })
    }

    /// Returns the number of entries left.
    fn merge_into<T: Stored>(&self, merged: &mut Self, longest: usize) -> Result<usize> {
        let (given_columns, given_values) = (elements::<i32>(&self.columns), elements::<T>(&self.values));
        let (columns, values) = (merged.columns.as_slice_mut::<i32>()?, merged.values.as_slice_mut::<T>()?);
        let (mut order, mut terms, mut kept) = (Vec::with_capacity(longest), Vec::new(), 0);
        for (entries, end) in self.rows().zip(&mut merged.offsets.as_slice_mut::<i64>()?[1..]) {
            order.clear();
            order.extend(entries.map(|entry| (given_columns[entry], entry)));
            order.sort_unstable();
            for same in order.chunk_by(|left, right| left.0 == right.0) {
                (columns[kept], values[kept]) = (same[0].0, given_values[same[0].1]);
                if same.len() > 1 {
                    terms.clear();
                    terms.extend(same.iter().map(|&(_, entry)| given_values[entry]));
                    values[kept] = T::from_scalar(sum(&terms));
                }
                kept += 1;
            }
            *end = kept as i64;
        }
        Ok(kept)
    }
}
