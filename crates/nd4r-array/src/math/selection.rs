//! Indexing, gathers and scatters.

use nd4r_indexing::{Index, IntoIndex};
pub use nd4r_ops::select::Combine;
use nd4r_ops::select::{Address, Compress, Fold, Gather, Indexer, NonZero, Pick, Scatter, Segment};
use smallvec::SmallVec;

use super::{Arg, Math, Movement, Operand, Tensor, movement::Converted};
use crate::{ArrayView, DType, IndexArray, Result};

/// Functions that read or replace the elements which indices or masks pick. Indices may count from the end.
///
/// ```
/// use nd4r_array::{Array, idx, prelude::*};
///
/// let a = Array::from_vec(vec![5, 0, 7, 0], &[4])?;
/// assert_eq!(a.index(idx![&a.flatnonzero()?])?.to_vec::<i32>()?, [5, 7]);
/// assert_eq!(a.scatter(idx![[1, 1, 2]], 10, Combine::Add)?.to_vec::<i32>()?, [5, 20, 17, 0]);
/// assert_eq!(a.segment_sum(Array::from([1, 0, 1, 0]), 2)?.to_vec::<i64>()?, [0, 12]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Selection: Movement {
    /// NumPy's `self[index]`. Graph values may be in the index too.
    fn index<'i>(&self, index: impl IntoIndex<IndexArray<'i, Self::Tensor>>) -> Result<Self::Tensor>
    where
        Self::Tensor: 'i,
    {
        pick(self.arg(), &index.into_index()?)
    }

    /// What `self` would be after NumPy's `self[index] = values`.
    fn updated<'i>(
        &self,
        index: impl IntoIndex<IndexArray<'i, Self::Tensor>>,
        values: impl Operand<Self::Tensor>,
    ) -> Result<Self::Tensor>
    where
        Self::Tensor: 'i,
    {
        self.scatter(index, values, Combine::Replace)
    }

    /// What `self` would be after `np.add.at(self, index, values)` and its kin. The values are converted to
    /// the type of `self` first.
    fn scatter<'i>(
        &self,
        index: impl IntoIndex<IndexArray<'i, Self::Tensor>>,
        values: impl Operand<Self::Tensor>,
        combine: Combine,
    ) -> Result<Self::Tensor>
    where
        Self::Tensor: 'i,
    {
        let (data, values) = (self.arg(), values.arg());
        with_arrays(&index.into_index()?, |at, arrays| scatter(data, values, at, arrays, combine))
    }

    /// The slices at `indices` along `axis`, which the axes of the indices replace.
    fn take(&self, indices: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Gather { axis }, &[self.arg(), indices.arg()])
    }

    /// The elements for which each of `indices` stands in for its own position on `axis`, such as those that
    /// a sort puts there. The ranks are equal, and the other axes broadcast.
    fn take_along_axis(&self, indices: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Pick(Address::Elements { axis, broadcast: true }), &[self.arg(), indices.arg()])
    }

    /// `self` with `values` scattered onto the elements that [`take_along_axis`](Self::take_along_axis) reads.
    fn put_along_axis(
        &self,
        indices: impl Operand<Self::Tensor>,
        values: impl Operand<Self::Tensor>,
        axis: isize,
        combine: Combine,
    ) -> Result<Self::Tensor> {
        scatter(
            self.arg(),
            values.arg(),
            Address::Elements { axis, broadcast: true },
            &[indices.arg()],
            combine,
        )
    }

    /// The slices at `points`, whose last axis holds coordinates on the axes after `batch` shared ones.
    fn gather_nd(&self, points: impl Operand<Self::Tensor>, batch: usize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Pick(Address::Points { batch }), &[self.arg(), points.arg()])
    }

    /// `self` with `values` scattered onto the slices at `points`, whose last axis holds coordinates.
    fn scatter_nd(
        &self,
        points: impl Operand<Self::Tensor>,
        values: impl Operand<Self::Tensor>,
        combine: Combine,
    ) -> Result<Self::Tensor> {
        scatter(self.arg(), values.arg(), Address::Points { batch: 0 }, &[points.arg()], combine)
    }

    /// The slices along `axis` for which a vector is not zero. Those beyond its end are dropped.
    fn compress(&self, condition: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Compress { axis }, &[self.arg(), condition.arg()])
    }

    /// The indices of the elements that are not zero, with one row for each axis.
    fn nonzero(&self) -> Result<Self::Tensor> {
        Self::Tensor::apply(NonZero, &[self.arg()])
    }

    /// The indices of the elements that are not zero, with one row for each element.
    fn argwhere(&self) -> Result<Self::Tensor> {
        self.nonzero()?.transpose()
    }

    /// The row-major positions of the elements that are not zero.
    fn flatnonzero(&self) -> Result<Self::Tensor> {
        self.ravel()?.nonzero()?.squeeze(0)
    }

    /// For each of `count` segments, the sum of the rows whose entry in `segments` is its number. Those need
    /// not be sorted. Booleans and integers are summed in 64 bits.
    fn segment_sum(&self, segments: impl Operand<Self::Tensor>, count: usize) -> Result<Self::Tensor> {
        segment(self.arg(), segments.arg(), count, Fold::Sum)
    }

    /// The mean of each [segment](Self::segment_sum), or NaN for an empty one.
    fn segment_mean(&self, segments: impl Operand<Self::Tensor>, count: usize) -> Result<Self::Tensor> {
        segment(self.arg(), segments.arg(), count, Fold::Mean)
    }

    /// The product of each [segment](Self::segment_sum).
    fn segment_prod(&self, segments: impl Operand<Self::Tensor>, count: usize) -> Result<Self::Tensor> {
        segment(self.arg(), segments.arg(), count, Fold::Product)
    }

    /// The minimum of each [segment](Self::segment_sum), or the type's highest value for an empty one.
    fn segment_min(&self, segments: impl Operand<Self::Tensor>, count: usize) -> Result<Self::Tensor> {
        segment(self.arg(), segments.arg(), count, Fold::Min)
    }

    /// The maximum of each [segment](Self::segment_sum), or the type's lowest value for an empty one.
    fn segment_max(&self, segments: impl Operand<Self::Tensor>, count: usize) -> Result<Self::Tensor> {
        segment(self.arg(), segments.arg(), count, Fold::Max)
    }
}

impl<M: Math> Selection for M {}

type Args<'a, T> = SmallVec<[Arg<'a, T>; 4]>;

pub(crate) fn pick<T: Tensor>(data: Arg<'_, T>, index: &Index<IndexArray<'_, T>>) -> Result<T> {
    with_arrays(index, |at, arrays| {
        T::apply(Pick(at), &[data].iter().chain(arrays).copied().collect::<Args<_>>())
    })
}

fn scatter<T: Tensor>(
    data: Arg<'_, T>,
    values: Arg<'_, T>,
    at: Address,
    arrays: &[Arg<'_, T>],
    combine: Combine,
) -> Result<T> {
    let values = Converted::new(values, data.dtype())?;
    T::apply(
        Scatter { at, combine, exact: false },
        &[data, values.arg()].iter().chain(arrays).copied().collect::<Args<_>>(),
    )
}

fn segment<T: Tensor>(data: Arg<'_, T>, segments: Arg<'_, T>, count: usize, fold: Fold) -> Result<T> {
    T::apply(Segment { fold, count: [nd4r_indexing::Int::to_i64(count)].into() }, &[data, segments])
}

/// Takes an index apart into an op's attribute and its inputs.
fn with_arrays<T: Tensor>(
    index: &Index<IndexArray<'_, T>>,
    then: impl FnOnce(Address, &[Arg<'_, T>]) -> Result<T>,
) -> Result<T> {
    let mut literals = Vec::new();
    for array in index.arrays() {
        if let IndexArray::Literal(literal) = array {
            literals.push(ArrayView::of_literal(literal)?);
        }
    }
    let (mut literals, mut arrays) = (literals.iter(), Args::new());
    let index = index.map(|array| {
        let array = match *array {
            IndexArray::Literal(_) => Arg::View(literals.next().expect("each literal has a view")),
            IndexArray::View(view) => Arg::View(view),
            IndexArray::Tensor(tensor) => Arg::Tensor(tensor),
        };
        arrays.push(array);
        if array.dtype() == DType::Bool { Indexer::Mask } else { Indexer::Integers }
    });
    then(Address::Index(index), &arrays)
}
