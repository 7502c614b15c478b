//! Reduces a copy between two layouts to its fewest loops, in the order that suits the cache.

use std::ops::Range;

use super::{Axis, Plane};
use crate::{Dims, Layout};

/// A copy between two layouts, worked out once for any number of runs.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The bytes that are contiguous on both sides: one *item*. Zero if there is nothing to copy.
    width: usize,
    from: usize,
    to: usize,
    /// Innermost in the target first. None has length 1.
    axes: Dims<Axis>,
}

impl Plan {
    /// The copy of each element of `from` to the same index of `to`.
    ///
    /// # Panics
    /// If the shapes differ.
    pub fn new(size: usize, from: &Layout, to: &Layout) -> Self {
        assert!(from.shape().iter().eq(to.shape()), "cannot copy {:?} to {:?}", from.shape(), to.shape());
        let mut plan = Self::single(size, from, to.offset());
        if plan.width == 0 {
            return plan;
        }
        let mut axes = Dims::new();
        for ((len, from), (_, to)) in from.axes().zip(to.axes()).rev().filter(|((len, _), _)| *len > 1) {
            let (mut from, to) = (from * size as isize, to * size as isize);
            if to < 0 {
                plan.from = plan.from.wrapping_add_signed(from * (len as isize - 1));
                plan.to = plan.to.wrapping_add_signed(to * (len as isize - 1));
                from = -from;
            }
            axes.push(Axis { len, from, to: to.unsigned_abs() });
        }
        axes.sort_unstable_by_key(|axis| axis.to);
        axes.into_iter().for_each(|axis| plan.nest_in(axis));
        plan
    }

    /// The copy of the elements of `from` into row-major order.
    pub fn packing(size: usize, from: &Layout) -> Self {
        let (mut plan, mut to) = (Self::single(size, from, 0), size);
        if plan.width > 0 {
            for (len, stride) in from.axes().rev().filter(|&(len, _)| len > 1) {
                plan.nest_in(Axis { len, from: stride * size as isize, to });
                to *= len;
            }
        }
        plan
    }

    #[inline]
    fn single(size: usize, from: &Layout, to: usize) -> Self {
        let size = if from.is_empty() { 0 } else { size };
        Self { width: size, from: from.offset() * size, to: to * size, axes: Dims::new() }
    }

    #[inline]
    fn nest_in(&mut self, outer: Axis) {
        match self.axes.last_mut() {
            None if outer.to == self.width && outer.from == self.width as isize => self.width *= outer.len,
            Some(inner)
                if outer.to == inner.to * inner.len && outer.from == inner.from * inner.len as isize =>
            {
                inner.len *= outer.len;
            }
            _ => self.axes.push(outer),
        }
    }

    /// The number of bytes copied.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.axes.iter().fold(self.width, |bytes, axis| bytes * axis.len)
    }

    /// The bytes that are contiguous on both sides.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Copies, on this thread and without SIMD.
    #[inline]
    pub fn run(&self, source: &[u8], target: &mut [u8]) {
        self.run_with(source, target, &Plane::copy);
    }

    /// Copies, with a function that does what [`Plane::copy`] does for the two innermost loops.
    #[inline]
    pub fn run_with(
        &self,
        source: &[u8],
        target: &mut [u8],
        copy: &impl Fn(&Plane, &[u8], usize, &mut [u8]),
    ) {
        if self.axes.is_empty() {
            return target[self.to..][..self.width].copy_from_slice(&source[self.from..][..self.width]);
        }
        let mut outer = Dims::from_slice(&self.axes[1..]);
        let rows = self.rows().map_or(Axis::ONCE, |axis| outer.remove(axis - 1));
        let plane = Plane { width: self.width, rows, columns: self.axes[0] };
        each_start(&outer, self.from, self.to, &mut |from, to| copy(&plane, source, from, &mut target[to..]));
    }

    /// The axis that forms a plane with the innermost one: that along which the source is densest, unless
    /// the plane would be too small to pay for its call.
    fn rows(&self) -> Option<usize> {
        const WORTH_A_CALL: usize = 16;
        let others = 1..self.axes.len();
        let moving = others.clone().filter(|&axis| self.axes[axis].from != 0);
        let densest = moving.min_by_key(|&axis| self.axes[axis].from.unsigned_abs());
        let crossing = densest.filter(|&axis| self.axes[axis].is_denser_than(self.axes[0]));
        let rows = crossing.or(others.clone().next())?;
        if self.axes[rows].len * self.axes[0].len >= WORTH_A_CALL {
            return Some(rows);
        }
        others.max_by_key(|&axis| self.axes[axis].len)
    }

    /// Cuts the copy into parts of about `bytes` that write separate stretches of the target. Gives the range
    /// that they cover, the length of each, and a function from a part's number to its plan within its own
    /// stretch. `None` if the parts would interleave.
    pub fn divide(&self, bytes: usize) -> Option<(Range<usize>, usize, impl Fn(usize) -> Self + Sync + '_)> {
        let (outer, inner, reach) = match self.axes.split_last() {
            None => (Axis { len: self.width, from: 1, to: 1 }, &[][..], 1),
            Some((&outer, inner)) => {
                (outer, inner, inner.iter().fold(self.width, |reach, axis| reach + axis.to * (axis.len - 1)))
            }
        };
        if self.width == 0 || reach > outer.to {
            return None;
        }
        let mut count = bytes.div_ceil(self.bytes() / outer.len).max(1);
        if inner.first().is_some_and(|&columns| outer.is_denser_than(columns)) {
            // A part of a transposition must use the whole of each cache line that it reads.
            let line = 64usize.div_ceil(outer.from.unsigned_abs());
            count = count.next_multiple_of(if outer.len >= 16 * line { 4 * line } else { line });
        }
        let part = move |number: usize| {
            let len = count.min(outer.len - number * count);
            let (from, mut axes) = (outer.source_at(self.from, number * count), Dims::from_slice(inner));
            let width = if self.axes.is_empty() { len } else { self.width };
            axes.extend((len > 1 && !self.axes.is_empty()).then_some(Axis { len, ..outer }));
            Self { width, from, to: 0, axes }
        };
        Some((self.to..self.to + outer.to * (outer.len - 1) + reach, count.min(outer.len) * outer.to, part))
    }
}

fn each_start(axes: &[Axis], from: usize, to: usize, visit: &mut impl FnMut(usize, usize)) {
    let Some((outer, inner)) = axes.split_last() else { return visit(from, to) };
    for index in 0..outer.len {
        each_start(inner, outer.source_at(from, index), to + index * outer.to, visit);
    }
}
