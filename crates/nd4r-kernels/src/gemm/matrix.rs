//! Where the elements of an operand lie.

use std::ops::Range;

use nd4r_indexing::Layout;
use smallvec::SmallVec;

/// A batch of matrices whose rows and columns may each be spread over several axes. Positions count elements.
#[derive(Clone, Debug, Default)]
pub struct Matrix {
    /// The position of the first element.
    pub start: usize,
    /// The matrices.
    pub batches: Axes,
    /// The rows of a left operand, or the columns of a right one.
    pub outer: Axes,
    /// What is summed over.
    pub depth: Axes,
}

impl Matrix {
    /// The one matrix that two axes of `layout` span.
    pub fn of(layout: &Layout, outer: usize, depth: usize) -> Self {
        let axis = |axis: usize| Axes::one(layout.shape()[axis], layout.strides()[axis]);
        Self { start: layout.offset(), batches: Axes::default(), outer: axis(outer), depth: axis(depth) }
    }

    /// How many elements a buffer needs to hold the matrices, or `usize::MAX` if none can.
    #[inline]
    pub(super) fn extent(&self) -> usize {
        let (mut low, mut high) = (self.start as i128, self.start as i128);
        for &(size, stride) in [&self.batches, &self.outer, &self.depth].iter().flat_map(|axes| &axes.nested)
        {
            if size == 0 {
                return 0;
            }
            let end = if stride < 0 { &mut low } else { &mut high };
            *end = end.saturating_add((size - 1) as i128 * stride as i128);
        }
        if low < 0 {
            usize::MAX
        } else {
            usize::try_from(high).map_or(usize::MAX, |high| high.saturating_add(1))
        }
    }
}

/// Nested axes that are counted through as one. The default has one position.
///
/// They are collected from sizes and strides, outermost first, and merge where the strides allow.
#[derive(Clone, Debug, Default)]
pub struct Axes {
    nested: SmallVec<[(usize, isize); 2]>,
}

impl Axes {
    /// A single axis.
    #[inline]
    pub fn one(size: usize, stride: isize) -> Self {
        let mut axes = Self::default();
        axes.push(size, stride);
        axes
    }

    /// Nests another axis inside these.
    #[inline]
    pub fn push(&mut self, size: usize, stride: isize) {
        match self.nested.last_mut() {
            _ if size == 1 => {}
            Some(outer) if stride.checked_mul(size as isize) == Some(outer.1) => {
                *outer = (outer.0.saturating_mul(size), stride);
            }
            _ => self.nested.push((size, stride)),
        }
    }

    /// The number of positions.
    #[inline]
    pub fn count(&self) -> usize {
        self.nested.iter().fold(1, |count, axis| count.saturating_mul(axis.0))
    }

    /// The distance between neighbours, if it is the same throughout.
    #[inline]
    pub fn step(&self) -> Option<isize> {
        (self.nested.len() <= 1).then(|| self.innermost().1)
    }

    /// The size and stride of the innermost axis.
    #[inline]
    pub(super) fn innermost(&self) -> (usize, isize) {
        self.nested.last().copied().unwrap_or((1, 1))
    }

    /// How far the position with this number lies from the first.
    #[inline]
    pub(super) fn offset(&self, mut index: usize) -> isize {
        let Some((outermost, inner)) = self.nested.split_first() else { return 0 };
        let mut offset = 0;
        for &(size, stride) in inner.iter().rev() {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset + index as isize * outermost.1
    }

    /// The offset and length of each stretch of `range` along the innermost axis.
    #[inline]
    pub(super) fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = (isize, usize)> {
        let size = self.innermost().0;
        std::iter::from_fn(move || {
            let first = range.clone().next()?;
            let len = range.len().min(size - if first < size { first } else { first % size });
            range.start += len;
            Some((self.offset(first), len))
        })
    }
}

impl FromIterator<(usize, isize)> for Axes {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (usize, isize)>>(axes: I) -> Self {
        let mut all = Self::default();
        axes.into_iter().for_each(|(size, stride)| all.push(size, stride));
        all
    }
}
