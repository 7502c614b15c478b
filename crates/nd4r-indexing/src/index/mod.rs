//! Index expressions: what stands between NumPy's brackets.

mod build;
mod literal;
mod parse;
mod place;

use std::{fmt, ops::Deref};

pub use build::{Bounds, Int, IntoIndex};
pub use literal::{Literal, Nested, Values};
pub use parse::MAX_INDEX_TEXT;
pub use place::Key;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Error, Interval, Positions, Result, resolve_index};

/// A whole index expression, from [`idx!`](crate::idx), from text, or collected from its entries.
///
/// `A` is how it holds integer arrays and masks: written out, or as some other crate's tensors.
///
/// ```
/// use nd4r_indexing::{Index, idx};
///
/// let index: Index = "1:, ::-1, None, [0, 2]".parse()?;
/// assert_eq!(index, idx![1.., ..;-1, None, [0, 2]]);
/// assert_eq!(index.to_string(), "1:, ::-1, None, [0, 2]");
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Index<A = Literal>(SmallVec<[NDIndex<A>; 4]>);

impl<A> Index<A> {
    /// The integer arrays and masks, in order. Without any the index is *basic*, and selects a view.
    pub fn arrays(&self) -> impl Iterator<Item = &A> {
        self.iter().filter_map(|entry| if let NDIndex::Array(array) = entry { Some(array) } else { None })
    }

    /// The same index with each array replaced.
    pub fn map<'a, B>(&'a self, mut replace: impl FnMut(&'a A) -> B) -> Index<B> {
        let convert = |entry: &'a NDIndex<A>| match *entry {
            NDIndex::All => NDIndex::All,
            NDIndex::Point(index) => NDIndex::Point(index),
            NDIndex::Interval(interval) => NDIndex::Interval(interval),
            NDIndex::NewAxis => NDIndex::NewAxis,
            NDIndex::Ellipsis => NDIndex::Ellipsis,
            NDIndex::Array(ref array) => NDIndex::Array(replace(array)),
        };
        self.iter().map(convert).collect()
    }
}

impl<A> Deref for Index<A> {
    type Target = [NDIndex<A>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<A> FromIterator<NDIndex<A>> for Index<A> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = NDIndex<A>>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl<A, const N: usize> From<[NDIndex<A>; N]> for Index<A> {
    #[inline]
    fn from(entries: [NDIndex<A>; N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<A: fmt::Display> fmt::Display for Index<A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.split_first() else { return formatter.write_str("()") };
        write!(formatter, "{first}")?;
        rest.iter().try_for_each(|entry| write!(formatter, ", {entry}"))
    }
}

/// One entry of an [`Index`].
///
/// ```
/// use nd4r_indexing::{IndexKind, NDIndex};
///
/// let entry: NDIndex = NDIndex::interval(8, 1, -3);
/// assert_eq!((entry.kind(), entry.stride()), (IndexKind::Interval, -3));
/// assert!(entry.indices(0, 10)?.eq([8, 5, 2]));
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NDIndex<A = Literal> {
    /// The whole axis: `:`.
    All,
    /// One position, which may count from the end. The axis is removed.
    Point(i64),
    /// Evenly spaced positions. The axis stays, even if there is only one.
    Interval(Interval),
    /// A new axis of size 1: `None`.
    NewAxis,
    /// As many whole axes as the other entries leave: `...`.
    Ellipsis,
    /// Integers that pick from one axis, or a mask that picks from as many axes as it has.
    Array(A),
}

/// The variant of an [`NDIndex`], without its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "`NDIndex` describes them")]
pub enum IndexKind {
    All,
    Point,
    Interval,
    NewAxis,
    Ellipsis,
    Array,
}

impl<A> NDIndex<A> {
    /// The whole axis.
    pub fn all() -> Self {
        Self::All
    }

    /// One position.
    pub fn point(index: i64) -> Self {
        Self::Point(index)
    }

    /// NumPy's `start:end:stride`. For open ends, make an [`Interval`].
    pub fn interval(start: i64, end: i64, stride: i64) -> Self {
        Self::Interval(Interval { start: Some(start), end: Some(end), step: stride })
    }

    /// Which variant it is.
    pub fn kind(&self) -> IndexKind {
        match self {
            Self::All => IndexKind::All,
            Self::Point(_) => IndexKind::Point,
            Self::Interval(_) => IndexKind::Interval,
            Self::NewAxis => IndexKind::NewAxis,
            Self::Ellipsis => IndexKind::Ellipsis,
            Self::Array(_) => IndexKind::Array,
        }
    }

    /// The step of an interval, and otherwise 1.
    pub fn stride(&self) -> i64 {
        if let Self::Interval(interval) = self { interval.step } else { 1 }
    }

    /// Lazily lists the positions that it selects on an axis of `size`. A new axis selects none, and an
    /// array is refused. `axis` is for the error.
    pub fn indices(&self, axis: usize, size: usize) -> Result<Positions> {
        match *self {
            Self::All | Self::Ellipsis => Ok(Positions { start: 0, step: 1, len: size }),
            Self::Point(index) => Ok(Positions { start: resolve_index(index, axis, size)?, step: 1, len: 1 }),
            Self::Interval(interval) => interval.positions(size).ok_or(Error::ZeroStep { axis }),
            Self::NewAxis => Ok(Positions { start: 0, step: 1, len: 0 }),
            Self::Array(_) => Err(Error::NotAView),
        }
    }
}

impl<A: fmt::Display> fmt::Display for NDIndex<A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => formatter.write_str(":"),
            Self::Point(index) => write!(formatter, "{index}"),
            Self::Interval(Interval { start, end, step }) => {
                start.iter().try_for_each(|start| write!(formatter, "{start}"))?;
                formatter.write_str(":")?;
                end.iter().try_for_each(|end| write!(formatter, "{end}"))?;
                let plain = *step == 1 && start.or(*end).is_some();
                if plain { Ok(()) } else { write!(formatter, ":{step}") }
            }
            Self::NewAxis => formatter.write_str("None"),
            Self::Ellipsis => formatter.write_str("..."),
            Self::Array(array) => array.fmt(formatter),
        }
    }
}
