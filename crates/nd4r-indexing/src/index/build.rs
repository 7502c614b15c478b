//! The `idx!` macro, and the conversions that it rests on.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::{Index, Literal, NDIndex, Nested};
use crate::{Interval, Result};

/// Builds an [`Index`] in Rust's spelling of NumPy's syntax.
///
/// | NumPy | `idx!` |
/// |---|---|
/// | `3`, `-1` | `3`, `-1` |
/// | `:`, `2:`, `1:-1` | `..`, `2..`, `1..-1` or `1..=-2` |
/// | `::2`, `8:1:-3` | `..;2`, `8..1;-3` |
/// | `None`, `...` | `None`, `...` |
/// | `[0, 2]`, `[[0], [1]]`, `[True, False]` | the same, or a `Vec` or slice |
/// | an array or mask | a reference to it |
///
/// As in NumPy, a range with a negative step starts from its first bound.
///
/// ```
/// use nd4r_indexing::{Index, idx};
///
/// let index: Index = idx![10..90, ..;-1, ..., 0];
/// assert_eq!(index.to_string(), "10:90, ::-1, ..., 0");
/// ```
#[macro_export]
macro_rules! idx {
    (@[$($done:expr),*]) => {
        $crate::Index::from([$(#[allow(clippy::reversed_empty_ranges)] $done),*])
    };
    (@[$($done:expr),*] ... $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::NDIndex::Ellipsis] $($($rest)*)?)
    };
    (@[$($done:expr),*] None $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::NDIndex::NewAxis] $($($rest)*)?)
    };
    (@[$($done:expr),*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::idx!(
            @[$($done,)* $crate::NDIndex::Interval($crate::Bounds::by($range, $crate::Int::to_i64($step)))]
            $($($rest)*)?
        )
    };
    (@[$($done:expr),*] $entry:expr $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::NDIndex::from($entry)] $($($rest)*)?)
    };
    (@$($rest:tt)*) => {
        ::core::compile_error!("expected entries such as `0`, `1..`, `..;2`, `None` or `...`, between commas")
    };
    ($($entries:tt)*) => {
        $crate::idx!(@[] $($entries)*)
    };
}

/// What can be passed as an index: the result of [`idx!`], a borrowed [`Index`], text, or one integer.
pub trait IntoIndex<A> {
    /// The index. Only text can fail.
    fn into_index(self) -> Result<Index<A>>;
}

impl<A> IntoIndex<A> for Index<A> {
    #[inline]
    fn into_index(self) -> Result<Self> {
        Ok(self)
    }
}

impl<A: From<Literal>> IntoIndex<A> for &Index {
    #[inline]
    fn into_index(self) -> Result<Index<A>> {
        Ok(self.map(|literal| literal.clone().into()))
    }
}

impl<A: From<Literal>> IntoIndex<A> for &str {
    fn into_index(self) -> Result<Index<A>> {
        (&self.parse::<Index>()?).into_index()
    }
}

/// An integer that can be an index.
pub trait Int: Copy {
    /// The value. One too large saturates, and so stays out of range.
    fn to_i64(self) -> i64;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Int for $type {
            #[inline]
            fn to_i64(self) -> i64 {
                i64::try_from(self).unwrap_or(i64::MAX)
            }
        }

        impl<A> From<$type> for NDIndex<A> {
            #[inline]
            fn from(index: $type) -> Self {
                Self::Point(index.to_i64())
            }
        }

        impl<A> IntoIndex<A> for $type {
            #[inline]
            fn into_index(self) -> Result<Index<A>> {
                Ok([self.into()].into())
            }
        }
    )*};
}

integers!(i32, i64, isize, u32, u64, usize);

/// A Rust range as the bounds of an [`Interval`].
pub trait Bounds {
    /// The interval between these bounds with this step.
    fn by(self, step: i64) -> Interval;
}

impl Bounds for RangeFull {
    #[inline]
    fn by(self, step: i64) -> Interval {
        Interval { step, ..Interval::ALL }
    }
}

impl<A> From<RangeFull> for NDIndex<A> {
    #[inline]
    fn from(_: RangeFull) -> Self {
        Self::All
    }
}

macro_rules! ranges {
    ($($type:ident: |$range:ident, $step:ident| $start:expr, $end:expr;)*) => {$(
        impl<I: Int> Bounds for $type<I> {
            #[inline]
            fn by(self, $step: i64) -> Interval {
                let $range = self;
                Interval { start: $start, end: $end, step: $step }
            }
        }

        impl<A, I: Int> From<$type<I>> for NDIndex<A> {
            #[inline]
            fn from(range: $type<I>) -> Self {
                Self::Interval(range.by(1))
            }
        }
    )*};
}

ranges! {
    Range: |range, step| Some(range.start.to_i64()), Some(range.end.to_i64());
    RangeFrom: |range, step| Some(range.start.to_i64()), None;
    RangeTo: |range, step| None, Some(range.end.to_i64());
    RangeInclusive: |range, step| Some(range.start().to_i64()), beyond(range.end().to_i64(), step);
    RangeToInclusive: |range, step| None, beyond(range.end.to_i64(), step);
}

/// The bound just beyond `last`. Across the line between -1 and 0 it would mean the axis's other end.
#[inline]
fn beyond(last: i64, step: i64) -> Option<i64> {
    last.checked_add(step.signum()).filter(|end| (*end < 0) == (last < 0))
}

impl<A> From<Interval> for NDIndex<A> {
    #[inline]
    fn from(interval: Interval) -> Self {
        Self::Interval(interval)
    }
}

impl<'a, T, A: From<&'a T>> From<&'a T> for NDIndex<A> {
    #[inline]
    fn from(array: &'a T) -> Self {
        Self::Array(array.into())
    }
}

impl<A: From<Literal>> From<Literal> for NDIndex<A> {
    fn from(literal: Literal) -> Self {
        Self::Array(literal.into())
    }
}

impl<A: From<Literal>> From<bool> for NDIndex<A> {
    fn from(flag: bool) -> Self {
        Literal::scalar(flag).into()
    }
}

impl<A: From<Literal>, T: Nested, const N: usize> From<[T; N]> for NDIndex<A> {
    fn from(list: [T; N]) -> Self {
        Literal::list(&list).into()
    }
}

impl<A: From<Literal>, T: Nested> From<&[T]> for NDIndex<A> {
    fn from(list: &[T]) -> Self {
        Literal::list(list).into()
    }
}

impl<A: From<Literal>, T: Nested> From<Vec<T>> for NDIndex<A> {
    fn from(list: Vec<T>) -> Self {
        Literal::list(&list).into()
    }
}
