//! Reshaping, joining and rearranging.

mod join;
mod lists;

pub(super) use join::Converted;
pub use join::{Grid, concat, hstack, meshgrid, stack, vstack};
pub use lists::IntList;
use lists::axis_list;
pub use nd4r_ops::movement::PadMode;
use nd4r_ops::{
    Integers, Op,
    movement::{
        BroadcastTo, Contiguous, Diag, Diagonal, Expand, Flatten, Flip, Pad, Parts, Repeat, Reshape, Roll,
        ShapeOf, Size, Slice, Split, Squeeze, Tile, Transpose, Triangle, Unsqueeze, Widths,
    },
};

use super::{Math, Operand, Reductions, Tensor};
use crate::Result;

/// Functions that rearrange elements. Where NumPy gives a view, the result shares the array's storage.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let a = Array::from_vec(vec![1, 2, 3, 4, 5, 6], &[6])?.reshape([2, -1])?;
/// assert_eq!(a.transpose()?.to_vec::<i32>()?, [1, 4, 2, 5, 3, 6]);
/// assert_eq!(concat([&a, &a.flip(1)?], 0)?.shape(), [4, 3]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Movement: Math {
    /// The elements in row-major order under a new shape. One size may be -1, for whatever is left.
    fn reshape(&self, shape: impl IntList) -> Result<Self::Tensor> {
        one(self, Reshape { shape: shape.to_list().into(), zero_copies: false })
    }

    /// The elements in row-major order under the shape of `other`.
    fn reshape_like(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let op = Reshape { shape: Integers::ShapeOf(1), zero_copies: false };
        Self::Tensor::apply(op, &[self.arg(), other.arg()])
    }

    /// The elements in row-major order, as a vector.
    fn ravel(&self) -> Result<Self::Tensor> {
        self.reshape(-1)
    }

    /// A matrix whose rows are the axes before `axis`, and whose columns are the others.
    fn flatten_at(&self, axis: isize) -> Result<Self::Tensor> {
        one(self, Flatten { axis })
    }

    /// A copy in row-major order.
    fn copy(&self) -> Result<Self::Tensor> {
        one(self, Contiguous { always_copy: true })
    }

    /// The elements in row-major order, copied only if need be: NumPy's `ascontiguousarray`.
    fn contiguous(&self) -> Result<Self::Tensor> {
        one(self, Contiguous { always_copy: false })
    }

    /// Reverses the order of the axes.
    fn transpose(&self) -> Result<Self::Tensor> {
        one(self, Transpose::Reversed)
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]`.
    fn permute(&self, order: impl IntList) -> Result<Self::Tensor> {
        one(self, Transpose::Order(axis_list(order)))
    }

    /// Exchanges two axes.
    fn swapaxes(&self, first: isize, second: isize) -> Result<Self::Tensor> {
        one(self, Transpose::Swap(first, second))
    }

    /// Moves some axes to new places. The others keep their order.
    fn moveaxis(&self, from: impl IntList, to: impl IntList) -> Result<Self::Tensor> {
        one(self, Transpose::Move { from: axis_list(from), to: axis_list(to) })
    }

    /// Removes these axes, which must have size 1.
    fn squeeze(&self, axes: impl IntList) -> Result<Self::Tensor> {
        one(self, Squeeze { axes: Some(axes.to_list().into()) })
    }

    /// Removes every axis of size 1.
    fn squeeze_all(&self) -> Result<Self::Tensor> {
        one(self, Squeeze { axes: None })
    }

    /// Adds axes of size 1 at these places of the result.
    fn expand_dims(&self, axes: impl IntList) -> Result<Self::Tensor> {
        one(self, Unsqueeze { axes: axes.to_list().into() })
    }

    /// Adds leading axes of size 1 until there are `rank` axes, as NumPy's `atleast_2d` does for 2.
    fn at_least(&self, rank: u8) -> Result<Self::Tensor> {
        one(self, Expand { shape: Integers::Fixed(smallvec::smallvec![1; rank.into()]) })
    }

    /// Repeats the elements to fill `shape`.
    fn broadcast_to(&self, shape: impl IntList) -> Result<Self::Tensor> {
        one(self, BroadcastTo { shape: shape.to_list().into() })
    }

    /// Repeats the elements to fill the shape that they and `other` broadcast to.
    fn broadcast_with(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        Self::Tensor::apply(Expand { shape: Integers::ShapeOf(1) }, &[self.arg(), other.arg()])
    }

    /// Keeps `start..end` of one axis. Both may count from the end, and are clamped.
    fn narrow(&self, axis: isize, start: i64, end: i64) -> Result<Self::Tensor> {
        one(
            self,
            Slice {
                starts: [start].into(),
                ends: [end].into(),
                axes: Some([axis as i64].into()),
                steps: None,
            },
        )
    }

    /// Cuts an axis into `count` equal parts.
    fn split(&self, count: usize, axis: isize) -> Result<Vec<Self::Tensor>> {
        parts(self, Parts::Equal(count), count, axis)
    }

    /// Cuts an axis into `count` parts whose sizes differ by 1 at most, longest first.
    fn array_split(&self, count: usize, axis: isize) -> Result<Vec<Self::Tensor>> {
        parts(self, Parts::Balanced(count), count, axis)
    }

    /// Cuts an axis into parts of these sizes.
    fn split_sizes(&self, sizes: impl IntList, axis: isize) -> Result<Vec<Self::Tensor>> {
        let sizes = sizes.to_list();
        parts(self, Parts::Sizes(sizes[..].into()), sizes.len(), axis)
    }

    /// Cuts an axis before each of these positions, as NumPy's `split` does with a list.
    fn split_at(&self, positions: impl IntList, axis: isize) -> Result<Vec<Self::Tensor>> {
        let cuts = positions.to_list();
        let (starts, ends) = ([&0].into_iter().chain(&cuts), cuts.iter().chain([&i64::MAX]));
        starts.zip(ends).map(|(&start, &end)| self.narrow(axis, start, end)).collect()
    }

    /// Reverses the order of the elements along these axes.
    fn flip(&self, axes: impl IntList) -> Result<Self::Tensor> {
        one(self, Flip { axes: Some(axes.to_list().into()) })
    }

    /// Reverses the order of the elements along every axis.
    fn flip_all(&self) -> Result<Self::Tensor> {
        one(self, Flip { axes: None })
    }

    /// Replaces two axes by a last one that runs along their diagonal, `offset` places above the main one.
    fn diagonal(&self, offset: i64, rows: isize, columns: isize) -> Result<Self::Tensor> {
        one(self, Diagonal { offset, axes: [rows, columns] })
    }

    /// The sum along a [`diagonal`](Self::diagonal). NumPy's default is `trace(0, 0, 1)`.
    fn trace(&self, offset: i64, rows: isize, columns: isize) -> Result<Self::Tensor> {
        self.diagonal(offset, rows, columns)?.sum(-1)
    }

    /// The square matrix with this vector on a diagonal, or this matrix's diagonal.
    fn diag(&self, offset: i64) -> Result<Self::Tensor> {
        one(self, Diag { offset })
    }

    /// Zeroes what lies above a diagonal of the last two axes.
    fn tril(&self, offset: i64) -> Result<Self::Tensor> {
        one(self, Triangle { upper: false, offset: [offset].into() })
    }

    /// Zeroes what lies below a diagonal of the last two axes.
    fn triu(&self, offset: i64) -> Result<Self::Tensor> {
        one(self, Triangle { upper: true, offset: [offset].into() })
    }

    /// Adds a border, of zeros if the mode is constant. `widths` is one for all sides, one `[before, after]`
    /// for all axes, or such a pair for each axis.
    fn pad(&self, widths: impl IntList, mode: PadMode) -> Result<Self::Tensor> {
        one(self, Pad { widths: Widths::Pairs(widths.to_list().into()), axes: None, mode, has_value: false })
    }

    /// Adds a [border](Self::pad) of one number.
    fn pad_with(&self, widths: impl IntList, value: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let op = Pad {
            widths: Widths::Pairs(widths.to_list().into()),
            axes: None,
            mode: PadMode::Constant,
            has_value: true,
        };
        Self::Tensor::apply(op, &[self.arg(), Converted::new(value.arg(), self.arg().dtype())?.arg()])
    }

    /// Lays so many copies side by side along each of the last axes.
    fn tile(&self, counts: impl IntList) -> Result<Self::Tensor> {
        one(self, Tile { counts: counts.to_list().into() })
    }

    /// Repeats each slice along `axis`, by one count for all or by its own.
    fn repeat(&self, counts: impl IntList, axis: isize) -> Result<Self::Tensor> {
        one(self, Repeat { axis, counts: counts.to_list().into() })
    }

    /// [Repeats](Self::repeat) by counts that a tensor holds.
    fn repeat_by(&self, counts: impl Operand<Self::Tensor>, axis: isize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Repeat { axis, counts: Integers::Input(1) }, &[self.arg(), counts.arg()])
    }

    /// Shifts the elements along these axes. Those that pass one end come back at the other.
    fn roll(&self, shifts: impl IntList, axes: impl IntList) -> Result<Self::Tensor> {
        one(self, Roll { shifts: shifts.to_list().into(), axes: axes.to_list().into() })
    }

    /// Shifts the elements in row-major order, as NumPy's `roll` does without an axis.
    fn roll_flat(&self, shift: i64) -> Result<Self::Tensor> {
        self.ravel()?.roll(shift, 0)?.reshape_like(self.arg())
    }

    /// The shape as an `int64` vector, which a graph computes as it runs.
    fn shape_of(&self) -> Result<Self::Tensor> {
        one(self, ShapeOf::default())
    }

    /// The number of elements as an `int64` of rank 0, which a graph computes as it runs.
    fn size_of(&self) -> Result<Self::Tensor> {
        one(self, Size)
    }
}

impl<M: Math> Movement for M {}

#[inline]
fn one<M: Math + ?Sized>(input: &M, op: impl Op) -> Result<M::Tensor> {
    M::Tensor::apply(op, &[input.arg()])
}

/// A count of zero asks for one part, so that the op refuses it.
fn parts<M: Math + ?Sized>(input: &M, parts: Parts, count: usize, axis: isize) -> Result<Vec<M::Tensor>> {
    (0..count.max(1)).map(|part| one(input, Split { axis, parts: parts.clone(), part })).collect()
}
