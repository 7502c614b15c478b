//! Where a shader finds elements: any strides, with the axes gathered into a few indices.

use std::{cmp::Reverse, ops::Range};

use nd4r_array::{DType, Layout};

/// The memory of an operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Input(usize),
    Output(usize),
    Scratch(Range<usize>),
    /// Where a bad index is reported.
    Faults,
}

/// Like a layout, but of any rank, and with its memory.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub(crate) source: Source,
    pub(crate) dtype: DType,
    pub(crate) offset: isize,
    /// The size and the stride of each.
    pub(crate) axes: Vec<(usize, isize)>,
}

/// A tensor as a function of a few indices. Each counts through some of its axes.
#[derive(Clone, Debug)]
pub(crate) struct Indexed {
    pub(crate) source: Source,
    pub(crate) dtype: DType,
    pub(crate) offset: isize,
    pub(crate) indices: Vec<Axes>,
}

/// At least one axis, outermost first. Neighbours that step evenly are merged, which spares a shader a division.
#[derive(Clone, Debug)]
pub(crate) struct Axes(pub(super) Vec<(usize, isize)>);

impl FromIterator<(usize, isize)> for Axes {
    fn from_iter<I: IntoIterator<Item = (usize, isize)>>(axes: I) -> Self {
        let mut merged = vec![(1usize, 0)];
        for (size, stride) in axes.into_iter().filter(|axis| axis.0 != 1) {
            match merged.last_mut() {
                Some(last) if last.0 == 1 || last.1 == stride.wrapping_mul(size as isize) => {
                    *last = (last.0.saturating_mul(size), stride);
                }
                _ => merged.push((size, stride)),
            }
        }
        Self(merged)
    }
}

impl Axes {
    pub(crate) fn one(size: usize, stride: isize) -> Self {
        Self(vec![(size, stride)])
    }

    pub(crate) fn count(&self) -> usize {
        self.0.iter().fold(1, |count, axis| count.saturating_mul(axis.0))
    }

    pub(crate) fn innermost(&self) -> (usize, isize) {
        self.0[self.0.len() - 1]
    }
}

/// How many elements a thread takes at once along the last index: four if they step evenly in all these tensors.
pub(crate) fn lanes<'a>(tensors: impl IntoIterator<Item = &'a Indexed>) -> usize {
    if tensors.into_iter().all(|tensor| tensor.last().innermost().0.is_multiple_of(4)) { 4 } else { 1 }
}

impl Tensor {
    pub(crate) fn new(source: Source, dtype: DType, layout: &Layout) -> Self {
        Self { source, dtype, offset: layout.offset() as isize, axes: layout.axes().collect() }
    }

    pub(crate) fn rank(&self) -> usize {
        self.axes.len()
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.0 == 0)
    }

    /// The axes from the one that steps furthest.
    pub(crate) fn order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.rank()).collect();
        order.sort_by_key(|&axis| Reverse(self.axes[axis].1.unsigned_abs()));
        order
    }

    /// The op has checked that the shapes broadcast.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Self {
        let mut axes: Vec<_> = shape.iter().map(|&size| (size, 0)).collect();
        let pairs = axes.iter_mut().rev().zip(self.axes.iter().rev());
        pairs.filter(|(_, own)| own.0 != 1).for_each(|(axis, own)| axis.1 = own.1);
        Self { axes, ..self.clone() }
    }

    pub(crate) fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.offset += range.start as isize * self.axes[axis].1;
        part.axes[axis].0 = range.len();
        part
    }

    /// With a new axis of size 1.
    pub(crate) fn inserting(&self, axis: usize) -> Self {
        let mut larger = self.clone();
        larger.axes.insert(axis, (1, 0));
        larger
    }

    /// The elements as plain bits. A new last axis has the words of those that are wider than one.
    pub(crate) fn words(&self) -> Self {
        let dtype = [DType::U8, DType::U16].get(self.dtype.size() - 1).copied().unwrap_or(DType::U32);
        let words = self.dtype.size() / dtype.size();
        let scaled = self.axes.iter().map(|&(size, stride)| (size, stride.wrapping_mul(words as isize)));
        let (offset, axes) = (self.offset * words as isize, scaled.chain([(words, 1)]).collect());
        Self { source: self.source.clone(), dtype, offset, axes }
    }

    /// One index through these of its axes.
    pub(crate) fn pick(&self, axes: impl IntoIterator<Item = usize>) -> Axes {
        axes.into_iter().map(|axis| self.axes[axis]).collect()
    }

    pub(crate) fn indexed(&self, indices: impl IntoIterator<Item = Axes>) -> Indexed {
        let Self { dtype, offset, .. } = *self;
        Indexed { source: self.source.clone(), dtype, offset, indices: indices.into_iter().collect() }
    }

    /// An index for each of these lists of its axes.
    pub(crate) fn grouped(&self, groups: &[&[usize]]) -> Indexed {
        self.indexed(groups.iter().map(|group| self.pick(group.iter().copied())))
    }

    /// The indices are the batch, the row and the column.
    pub(crate) fn matrices(&self) -> Indexed {
        let rows = self.rank() - 2;
        self.indexed([self.pick(0..rows), self.pick([rows]), self.pick([rows + 1])])
    }
}

impl Indexed {
    pub(crate) fn last(&self) -> &Axes {
        &self.indices[self.indices.len() - 1]
    }
}
