//! Layouts that show part of another, or the same elements under more or fewer axes.

use std::ops::Range;

use crate::{Error, Int, Interval, Layout, MAX_RANK, Result, resolve_index};

impl Layout {
    /// Keeps an interval of one axis.
    ///
    /// ```
    /// use nd4r_indexing::{Interval, Layout};
    ///
    /// let mirrored = Layout::contiguous(&[2, 3])?.slice(1, Interval::REVERSED)?;
    /// assert!(mirrored.offsets().eq([2, 1, 0, 5, 4, 3]));
    /// # Ok::<(), nd4r_indexing::Error>(())
    /// ```
    #[inline]
    pub fn slice(mut self, axis: usize, interval: Interval) -> Result<Self> {
        let positions = interval.positions(self.size_of(axis)?).ok_or(Error::ZeroStep { axis })?;
        self.advance(axis, positions.start);
        self.shape[axis] = positions.len;
        self.strides[axis] *= positions.step;
        Ok(self)
    }

    /// Keeps a range of one axis, or as much of it as there is.
    #[inline]
    pub fn narrow(self, axis: usize, range: Range<usize>) -> Result<Self> {
        self.slice(
            axis,
            Interval { start: Some(range.start.to_i64()), end: Some(range.end.to_i64()), step: 1 },
        )
    }

    /// Fixes one axis at `index`, which may count from the end, and removes it.
    #[inline]
    pub fn select(mut self, axis: usize, index: i64) -> Result<Self> {
        self.advance(axis, resolve_index(index, axis, self.size_of(axis)?)?);
        self.shape.remove(axis);
        self.strides.remove(axis);
        Ok(self)
    }

    /// Adds an axis of size 1, which becomes number `axis`.
    #[inline]
    pub fn insert_axis(mut self, axis: usize) -> Result<Self> {
        let rank = self.rank() + 1;
        if rank > MAX_RANK {
            return Err(Error::RankTooHigh { rank });
        } else if axis >= rank {
            return Err(Error::AxisOutOfRange { axis: axis as isize, rank });
        }
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
        Ok(self)
    }

    /// Broadcasts a value to the shape of what it is assigned to. As in NumPy, it may have extra leading
    /// axes of size 1.
    pub fn assigned_to(&self, shape: &[usize]) -> Result<Self> {
        match self.rank().saturating_sub(shape.len()) {
            extra @ 1.. if self.shape[..extra].iter().all(|&size| size == 1) => {
                self.of_axes(extra..self.rank()).broadcast_to(shape)
            }
            _ => self.broadcast_to(shape),
        }
    }

    /// Reverses the order of the axes.
    #[inline]
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// Replaces two axes by a last one that runs along their diagonal, `offset` places above the main one.
    pub fn diagonal(self, rows: usize, columns: usize, offset: i64) -> Result<Self> {
        if rows == columns {
            return Err(Error::RepeatedAxis { axis: rows });
        }
        let (height, width) = (self.size_of(rows)?, self.size_of(columns)?);
        let skipped = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
        let (cut, size) = if offset < 0 { (rows, height) } else { (columns, width) };
        let square = self.narrow(cut, skipped..size)?;
        let len = square.shape[rows].min(square.shape[columns]);
        let mut diagonal = square.of_axes((0..square.rank()).filter(|&axis| axis != rows && axis != columns));
        diagonal.push(len, if len > 1 { square.strides[rows] + square.strides[columns] } else { 1 });
        Ok(diagonal)
    }

    /// The position of the element at `indices`, one for each axis, which may count from the end.
    #[inline]
    pub fn position<I: Int>(&self, indices: &[I]) -> Result<usize> {
        if indices.len() != self.rank() {
            return Err(Error::IndexRank { found: indices.len(), rank: self.rank() });
        }
        let mut position = self.offset;
        for (axis, (index, (size, stride))) in indices.iter().zip(self.axes()).enumerate() {
            position =
                position.wrapping_add_signed(resolve_index(index.to_i64(), axis, size)? as isize * stride);
        }
        Ok(position)
    }

    /// These axes alone, with the others at index 0.
    #[inline]
    pub(crate) fn of_axes(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut part = Self { offset: self.offset, ..Self::scalar() };
        axes.into_iter().for_each(|axis| part.push(self.shape[axis], self.strides[axis]));
        part
    }

    #[inline]
    pub(crate) fn push(&mut self, size: usize, stride: isize) {
        self.shape.push(size);
        self.strides.push(stride);
    }

    /// The stride of the last axis, along which [`runs`](Self::runs) go.
    #[inline]
    pub fn step(&self) -> isize {
        self.strides.last().copied().unwrap_or(0)
    }

    /// Moves the offset along an axis. An empty layout has no element to move it to.
    #[inline]
    pub(crate) fn advance(&mut self, axis: usize, steps: usize) {
        if !self.is_empty() {
            self.offset = self.offset.wrapping_add_signed(steps as isize * self.strides[axis]);
        }
    }

    #[inline]
    fn size_of(&self, axis: usize) -> Result<usize> {
        self.shape.get(axis).copied().ok_or(Error::AxisOutOfRange { axis: axis as isize, rank: self.rank() })
    }
}
