//! Evenly spaced positions along one axis.

use serde::{Deserialize, Serialize};

/// NumPy's `start:end:step`. Negative bounds count from the end, and bounds beyond the axis are clamped.
///
/// ```
/// use nd4r_indexing::Interval;
///
/// let backwards = Interval { start: Some(-2), end: None, step: -2 };
/// assert!(backwards.positions(7).unwrap().eq([5, 3, 1]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Interval {
    /// The first position. `None` is the end of the axis that the step leads away from.
    pub start: Option<i64>,
    /// The position to stop short of. `None` runs to the end of the axis that the step leads to.
    pub end: Option<i64>,
    /// The distance from one position to the next.
    pub step: i64,
}

impl Interval {
    /// Every position, in order.
    pub const ALL: Self = Self { start: None, end: None, step: 1 };

    /// Every position, last first.
    pub const REVERSED: Self = Self { step: -1, ..Self::ALL };

    /// The positions on an axis of `size`, or `None` if the step is zero.
    #[inline]
    pub fn positions(self, size: usize) -> Option<Positions> {
        let size = i64::try_from(size).unwrap_or(i64::MAX);
        let (low, high) = if self.step < 0 { (-1, size - 1) } else { (0, size) };
        let clamp = |bound: i64| if bound < 0 { (bound + size).max(low) } else { bound.min(high) };
        let (from, to) = if self.step < 0 { (high, low) } else { (low, high) };
        let (start, end) = (self.start.map_or(from, clamp), self.end.map_or(to, clamp));
        let distance = (if self.step < 0 { start - end } else { end - start }).max(0) as u64;
        let len = match self.step.unsigned_abs() {
            0 => return None,
            1 => distance,
            step => distance.div_ceil(step),
        } as usize;
        // A step that is never taken could overflow a stride.
        let step = if len > 1 { self.step as isize } else { 1 };
        Some(Positions { start: if len == 0 { 0 } else { start as usize }, step, len })
    }
}

/// Lists the positions of an [`Interval`] without storing them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Positions {
    pub(crate) start: usize,
    pub(crate) step: isize,
    pub(crate) len: usize,
}

impl Iterator for Positions {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<usize> {
        let left = self.len.saturating_sub(skipped);
        self.len = left.saturating_sub(1);
        (left > 0).then(|| {
            let position = self.start.wrapping_add_signed(skipped as isize * self.step);
            self.start = position.wrapping_add_signed(self.step);
            position
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl DoubleEndedIterator for Positions {
    #[inline]
    fn next_back(&mut self) -> Option<usize> {
        self.len = self.len.checked_sub(1)?;
        Some(self.start.wrapping_add_signed(self.len as isize * self.step))
    }
}

impl ExactSizeIterator for Positions {}
