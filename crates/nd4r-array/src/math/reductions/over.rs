//! How the axes of a reduction are written.

use std::ops::RangeFull;

use nd4r_ops::reduction::Axes;

use crate::math::IntList;

/// One axis to reduce, or `..` for all of them. Either may be wrapped in [`Keep`].
pub trait OverOne: Over {
    /// The axis, or `None` for all.
    fn axis(&self) -> Option<isize>;
}

/// The axes to reduce: `..` for all, an integer, or an array or slice of integers. Negative ones count from
/// the end. Any of these may be wrapped in [`Keep`].
pub trait Over {
    /// The axes as ops take them.
    fn axes(&self) -> Axes;

    /// Whether the reduced axes stay, with size 1.
    #[inline]
    fn keeps_dims(&self) -> bool {
        false
    }
}

/// Keeps the reduced axes with size 1, so that the result broadcasts against the input: `x.mean(Keep(-1))`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep<A>(pub A);

impl<A: Over> Over for Keep<A> {
    #[inline]
    fn axes(&self) -> Axes {
        self.0.axes()
    }

    #[inline]
    fn keeps_dims(&self) -> bool {
        true
    }
}

impl<A: OverOne> OverOne for Keep<A> {
    #[inline]
    fn axis(&self) -> Option<isize> {
        self.0.axis()
    }
}

impl Over for RangeFull {
    #[inline]
    fn axes(&self) -> Axes {
        Axes::All
    }
}

impl OverOne for RangeFull {
    #[inline]
    fn axis(&self) -> Option<isize> {
        None
    }
}

impl<L: IntList> Over for L {
    #[inline]
    fn axes(&self) -> Axes {
        Axes::List(self.to_list().iter().map(|&axis| axis as isize).collect())
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl OverOne for $type {
            #[inline]
            fn axis(&self) -> Option<isize> {
                Some(isize::try_from(*self).unwrap_or(isize::MAX))
            }
        }
    )*};
}

integers!(i32, i64, isize, usize);

/// Any of the above, in a form that can be used twice.
#[derive(Clone)]
pub(super) struct Chosen(Axes, bool);

impl Chosen {
    pub(super) fn of(over: &impl Over) -> Self {
        Self(over.axes(), over.keeps_dims())
    }
}

impl Over for Chosen {
    fn axes(&self) -> Axes {
        self.0.clone()
    }

    fn keeps_dims(&self) -> bool {
        self.1
    }
}
