//! Lists of integers as arguments.

use nd4r_indexing::Dims;

/// One integer or several, of any common type: `2`, `[4, -1]`, or another array's `shape()`.
pub trait IntList {
    /// The integers. One too large for `i64` saturates.
    fn to_list(&self) -> Dims<i64>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl IntList for $type {
            #[inline]
            fn to_list(&self) -> Dims<i64> {
                Dims::from_elem(i64::try_from(*self).unwrap_or(i64::MAX), 1)
            }
        }
    )*};
}

integers!(i32, i64, isize, usize);

/// Nested lists are flattened.
impl<T: IntList> IntList for [T] {
    #[inline]
    fn to_list(&self) -> Dims<i64> {
        self.iter().flat_map(T::to_list).collect()
    }
}

impl<T: IntList, const N: usize> IntList for [T; N] {
    #[inline]
    fn to_list(&self) -> Dims<i64> {
        self[..].to_list()
    }
}

impl<T: IntList> IntList for Vec<T> {
    #[inline]
    fn to_list(&self) -> Dims<i64> {
        self[..].to_list()
    }
}

impl<T: IntList> IntList for Dims<T> {
    #[inline]
    fn to_list(&self) -> Dims<i64> {
        self[..].to_list()
    }
}

impl<L: IntList + ?Sized> IntList for &L {
    #[inline]
    fn to_list(&self) -> Dims<i64> {
        (**self).to_list()
    }
}

pub(super) fn axis_list(axes: impl IntList) -> Dims<isize> {
    axes.to_list().into_iter().map(|axis| axis as isize).collect()
}
