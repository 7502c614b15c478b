//! The map from a tensor's indices to positions in a flat buffer.

use std::ops::Range;

use smallvec::smallvec;

use crate::{Dims, Error, Result, Runs, Shape, element_count};

/// A shape, with the stride of each axis and the position of the first element. All count elements.
///
/// Strides may be negative or zero, but no element lies before position 0.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) shape: Shape,
    pub(crate) strides: Dims<isize>,
    pub(crate) offset: usize,
}

impl Clone for Layout {
    // `SmallVec`'s own clone goes element by element, which shows in the cost of small calls.
    #[inline]
    fn clone(&self) -> Self {
        let (shape, strides) = (Shape::from_slice(&self.shape), Dims::from_slice(&self.strides));
        Self { shape, strides, offset: self.offset }
    }
}

impl Layout {
    /// The layout of one element, of rank 0.
    #[inline]
    pub fn scalar() -> Self {
        Self { shape: Shape::new(), strides: Dims::new(), offset: 0 }
    }

    /// The row-major (C order) layout of `shape`.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        element_count(shape)?;
        Ok(Self::packed(shape, 0..shape.len()))
    }

    /// The gapless layout of `shape` whose axes nest in `order`, outermost first.
    ///
    /// ```
    /// let channels_last = nd4r_indexing::Layout::dense(&[1, 3, 4, 5], &[0, 2, 3, 1])?;
    /// assert_eq!(channels_last.strides(), [60, 1, 15, 3]);
    /// # Ok::<(), nd4r_indexing::Error>(())
    /// ```
    pub fn dense(shape: &[usize], order: &[usize]) -> Result<Self> {
        element_count(shape)?;
        check_permutation(order, shape.len())?;
        Ok(Self::packed(shape, order.iter().copied()))
    }

    #[inline]
    fn packed(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Self {
        let mut strides: Dims<isize> = smallvec![0; shape.len()];
        let mut stride = 1;
        for axis in order.rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { shape: Shape::from_slice(shape), strides, offset: 0 }
    }

    /// A layout with any strides. Refuses one that reaches before position 0 or overflows.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        let empty = element_count(shape)? == 0;
        let ends = || {
            let (mut low, mut high) = (isize::try_from(offset).ok()?, isize::try_from(offset).ok()?);
            for (&size, &stride) in shape.iter().zip(strides) {
                let end = if stride < 0 { &mut low } else { &mut high };
                *end = end.checked_add(stride.checked_mul(size.saturating_sub(1) as isize)?)?;
            }
            Some((low, high))
        };
        match ends() {
            Some((low, _)) if (empty || low >= 0) && shape.len() == strides.len() => {
                Ok(Self { shape: Shape::from_slice(shape), strides: Dims::from_slice(strides), offset })
            }
            _ => Err(Error::Strides { shape: shape.to_vec(), strides: strides.to_vec(), offset }),
        }
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step in the buffer for one step along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element whose indices are all zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The positions from the lowest element to the highest. `0..0` if there is none.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        let (mut low, mut high) = (self.offset, self.offset);
        for (size, stride) in self.axes() {
            if size == 0 {
                return 0..0;
            }
            let end = if stride < 0 { &mut low } else { &mut high };
            *end = end.wrapping_add_signed(stride * (size as isize - 1));
        }
        low..high + 1
    }

    /// The same layout over the buffer cut down to its [`span`](Self::span).
    #[inline]
    pub fn rebased(mut self) -> Self {
        self.offset = if self.is_empty() { 0 } else { self.offset - self.span().start };
        self
    }

    /// Whether the elements fill their span in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.is_dense_in(0..self.rank())
    }

    /// Whether the elements fill their span with the axes nested in `order`, outermost first.
    #[inline]
    pub fn is_dense_in(&self, order: impl IntoIterator<Item = usize, IntoIter: DoubleEndedIterator>) -> bool {
        let mut next = 1;
        for axis in order.into_iter().rev() {
            if self.shape[axis] != 1 && self.strides[axis] != next {
                return self.is_empty();
            }
            next *= self.shape[axis] as isize;
        }
        true
    }

    /// Whether the elements fill their span, with the axes nested in any order.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || self.is_dense_in(self.order())
    }

    /// The axes from the longest stride to the shortest. Broadcast axes and those of size 1, whose strides
    /// say nothing, keep their places.
    pub fn order(&self) -> Dims<usize> {
        let tells = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] != 0;
        let mut sorted: Dims<usize> = (0..self.rank()).filter(tells).collect();
        sorted.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        let mut order: Dims<usize> = (0..self.rank()).collect();
        for (place, axis) in (0..self.rank()).filter(tells).zip(sorted) {
            order[place] = axis;
        }
        order
    }

    /// Whether both layouts put every element at the same place within their spans.
    #[inline]
    pub fn matches(&self, other: &Self) -> bool {
        self.rank() == other.rank()
            && self.axes().zip(other.axes()).all(|(a, b)| a.0 == b.0 && (a.0 <= 1 || a.1 == b.1))
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of `self`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        check_permutation(order, self.rank())?;
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        let strides = order.iter().map(|&axis| self.strides[axis]).collect();
        Ok(Self { shape, strides, offset: self.offset })
    }

    /// Repeats the elements, by strides of zero, to fill `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        element_count(shape)?;
        let refuse = || Error::BroadcastTo { from: self.shape.to_vec(), to: shape.to_vec() };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides: Dims<isize> = smallvec![0; shape.len()];
        for (axis, (size, stride)) in (added..).zip(self.axes()) {
            if size == shape[axis] {
                strides[axis] = stride;
            } else if size != 1 {
                return Err(refuse());
            }
        }
        Ok(Self { shape: Shape::from_slice(shape), strides, offset: self.offset })
    }

    /// The same elements in row-major order under another shape, or `None` if that takes a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut target = Self::contiguous(shape)?;
        if target.len() != self.len() {
            return Err(Error::Reshape { from: self.shape.to_vec(), to: shape.to_vec() });
        }
        target.offset = self.offset;
        if self.is_contiguous() {
            return Ok(Some(target));
        }
        // Each new axis must be a factor of one evenly strided run of the old ones.
        let merged = self.coalesced();
        let mut runs = merged.axes().rev();
        let (mut left, mut stride) = (1, 1);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            if left == 1 {
                (left, stride) = runs.next().expect("the element counts are equal");
            }
            if !left.is_multiple_of(shape[axis]) {
                return Ok(None);
            }
            target.strides[axis] = stride;
            (left, stride) = (left / shape[axis], stride * shape[axis] as isize);
        }
        Ok(Some(target))
    }

    /// The layout with the fewest axes, but at least one, that visits the same positions in the same order.
    #[inline]
    pub fn coalesced(&self) -> Self {
        if self.rank() == 1 && self.shape[0] > 1 {
            return self.clone();
        }
        let mut merged = Self { offset: self.offset, ..Self::scalar() };
        for (size, stride) in self.axes().filter(|&(size, _)| size != 1) {
            match (merged.shape.last_mut(), merged.strides.last_mut()) {
                (Some(outer), Some(step)) if *step == stride.wrapping_mul(size as isize) => {
                    (*outer, *step) = (*outer * size, stride);
                }
                _ => {
                    merged.shape.push(size);
                    merged.strides.push(stride);
                }
            }
        }
        if merged.rank() == 0 {
            (merged.shape, merged.strides) = (smallvec![1], smallvec![1]);
        }
        merged
    }

    /// The size and stride of each axis.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The stretches along the last axis that cover `elements`, counted in row-major order.
    pub fn runs(&self, elements: Range<usize>) -> Runs<'_> {
        Runs::new(self, elements)
    }

    /// The position of each element, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + '_ {
        let step = self.step();
        let along = move |(start, len): (usize, usize)| {
            (0..len as isize).map(move |index| start.wrapping_add_signed(index * step))
        };
        self.runs(0..self.len()).flat_map(along)
    }
}

fn check_permutation(order: &[usize], rank: usize) -> Result<()> {
    let seen = order.iter().filter(|&&axis| axis < rank).fold(0u64, |seen, axis| seen | 1 << axis);
    if order.len() == rank && seen.count_ones() as usize == rank {
        Ok(())
    } else {
        Err(Error::NotAPermutation { order: order.to_vec(), rank })
    }
}
