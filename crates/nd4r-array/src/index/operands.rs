//! What can stand in an index, and on the right of an assignment.

use nd4r_indexing::{Index, IntoIndex, Layout, Literal, Values, idx};
use nd4r_types::{Complex32, Complex64, DType, Scalar, bf16, f16};

#[cfg(feature = "ops")]
use crate::math::{Arg, Math, Operand};
use crate::{Array, ArrayView, Error, Result};

/// An integer array or a mask in an index. [`idx!`] makes one of a list, or of a reference to an array, a
/// view or a graph value `T`.
#[derive(Clone, Debug)]
pub enum IndexArray<'a, T = Array> {
    /// Written out in the index.
    Literal(Literal),
    /// Borrowed data.
    View(&'a ArrayView<'a>),
    /// A borrowed tensor.
    Tensor(&'a T),
}

impl IndexArray<'_> {
    #[cfg(feature = "ops")]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Literal(literal) => literal.shape().iter().product(),
            Self::View(view) => view.len(),
            Self::Tensor(array) => array.len(),
        }
    }

    pub(super) fn view(&self) -> Result<ArrayView<'_>> {
        match self {
            Self::Literal(literal) => ArrayView::of_literal(literal),
            Self::View(view) => Ok(view.view()),
            Self::Tensor(array) => Ok(array.view()),
        }
    }
}

impl<'a> ArrayView<'a> {
    pub(crate) fn of_literal(literal: &'a Literal) -> Result<Self> {
        match literal.values() {
            Values::Integers(values) => Self::from_slice(values, literal.shape()),
            Values::Mask(flags) => Self::from_bytes(flags, DType::Bool, Layout::contiguous(literal.shape())?),
        }
    }
}

/// Whether an array of `dtype` in an index is a mask, and not integers.
pub(super) fn is_mask(dtype: DType) -> Result<bool> {
    if dtype == DType::Bool || dtype.is_integer() {
        Ok(dtype == DType::Bool)
    } else {
        Err(Error::IndexType(dtype))
    }
}

impl<T> From<Literal> for IndexArray<'_, T> {
    fn from(literal: Literal) -> Self {
        Self::Literal(literal)
    }
}

#[cfg(feature = "ops")]
impl<'a, T, M: Math + Operand<T>> From<&'a M> for IndexArray<'a, T> {
    #[inline]
    fn from(array: &'a M) -> Self {
        match Operand::<T>::arg(array) {
            Arg::Tensor(tensor) => Self::Tensor(tensor),
            Arg::View(view) => Self::View(view),
            Arg::Number(number) | Arg::Typed(number, _) => {
                Literal::scalar(<i64 as crate::Element>::from_scalar(number)).into()
            }
        }
    }
}

macro_rules! borrowed {
    ($($type:ty),*) => {$(
        #[cfg(not(feature = "ops"))]
        impl<'a, T> From<&'a $type> for IndexArray<'a, T> {
            fn from(array: &'a $type) -> Self {
                Self::View(array)
            }
        }

        /// An array alone is an index too.
        impl<'a, T> IntoIndex<IndexArray<'a, T>> for &'a $type {
            #[inline]
            fn into_index(self) -> nd4r_indexing::Result<Index<IndexArray<'a, T>>> {
                Ok(idx![self])
            }
        }

        impl<'a> From<&'a $type> for Source<'a> {
            #[inline]
            fn from(array: &'a $type) -> Self {
                Self::View(array)
            }
        }
    )*};
}

borrowed!(Array, ArrayView<'a>);

/// What can be assigned: a number, or a reference to an array or a view.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The same number for every element. An integer must fit the type of the elements.
    Number(Scalar),
    /// Elements, which are broadcast and converted as needed.
    View(&'a ArrayView<'a>),
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl From<$type> for Source<'_> {
            #[inline]
            fn from(number: $type) -> Self {
                Self::Number(number.into())
            }
        }
    )*};
}

numbers!(Scalar, bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
numbers!(f16, bf16, f32, f64, Complex32, Complex64);
