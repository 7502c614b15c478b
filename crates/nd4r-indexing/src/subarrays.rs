//! Walks the sub-arrays over some axes: libnd4j's "tensors along dimensions".

use std::ops::Range;

use crate::{Layout, Result, resolve_axes, resolve_axis};

impl Layout {
    /// The sub-arrays that span `axes`, in that order: one for each index of the other axes, row-major.
    ///
    /// ```
    /// let mut columns = nd4r_indexing::Layout::contiguous(&[2, 3])?.subarrays(&[0])?;
    /// assert_eq!(columns.len(), 3);
    /// assert!(columns.next_back().unwrap().offsets().eq([2, 5]));
    /// # Ok::<(), nd4r_indexing::Error>(())
    /// ```
    pub fn subarrays(&self, axes: &[isize]) -> Result<Subarrays> {
        let spanned = resolve_axes(axes, self.rank())?;
        let starts = self.of_axes((0..self.rank()).filter(|axis| !spanned.contains(axis)));
        Ok(Subarrays::new(&starts, self.of_axes(spanned)))
    }

    /// The sub-arrays at each index of `axis`, which span all other axes.
    pub fn axis_iter(&self, axis: isize) -> Result<Subarrays> {
        let axis = resolve_axis(axis, self.rank())?;
        Ok(Subarrays::new(
            &self.of_axes([axis]),
            self.of_axes((0..self.rank()).filter(|&other| other != axis)),
        ))
    }
}

/// Yields the layout of each sub-array, and skips any number of them at once. Made by [`Layout::subarrays`].
#[derive(Clone, Debug)]
pub struct Subarrays {
    starts: Layout,
    first: Layout,
    left: Range<usize>,
}

impl Subarrays {
    fn new(starts: &Layout, first: Layout) -> Self {
        Self { left: 0..starts.len(), starts: starts.coalesced(), first }
    }

    fn numbered(&self, mut number: usize) -> Layout {
        let mut layout = self.first.clone();
        for (size, stride) in self.starts.axes().rev().filter(|_| !self.first.is_empty()) {
            layout.offset = layout.offset.wrapping_add_signed((number % size) as isize * stride);
            number /= size;
        }
        layout
    }
}

impl Iterator for Subarrays {
    type Item = Layout;

    fn next(&mut self) -> Option<Layout> {
        self.nth(0)
    }

    fn nth(&mut self, skipped: usize) -> Option<Layout> {
        self.left.nth(skipped).map(|number| self.numbered(number))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl DoubleEndedIterator for Subarrays {
    fn next_back(&mut self) -> Option<Layout> {
        self.left.next_back().map(|number| self.numbered(number))
    }
}

impl ExactSizeIterator for Subarrays {}
