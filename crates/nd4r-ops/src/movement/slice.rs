//! Views of part of a tensor.

use std::ops::Range;

use nd4r_indexing::{Interval, Layout, resolve_axis};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::{Fact, Integers, Result, ensure};

/// Keeps an interval of some axes, as ONNX's `Slice` does. Bounds may count from the end, and are clamped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    /// The first position on each axis.
    pub starts: Integers,
    /// The position to stop short of on each axis.
    pub ends: Integers,
    /// The axes. `None` is the first ones.
    pub axes: Option<Integers>,
    /// The step on each axis. `None` is 1.
    pub steps: Option<Integers>,
}

impl Slice {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let (shape, mut layout) = (inputs[0].shape(), inputs[0].layout.clone());
        let (starts, ends) = (self.starts.get(inputs, "the starts")?, self.ends.get(inputs, "the ends")?);
        let count = starts.len();
        ensure!(count <= shape.len(), "cannot slice {count} axes of {shape:?}");
        let axes =
            self.axes.as_ref().map_or(Ok((0..count).collect()), |axes| axes.axes(inputs, shape.len()))?;
        let steps =
            self.steps.as_ref().map_or(Ok(smallvec![1; count]), |steps| steps.get(inputs, "the steps"))?;
        ensure!(
            [ends.len(), axes.len(), steps.len()] == [count; 3],
            "the starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length"
        );
        for (which, axis) in axes.into_iter().enumerate() {
            // Going backwards from before the first element, NumPy selects nothing and ONNX that element.
            let start = starts[which].max(-(shape[axis] as i64));
            layout = layout
                .slice(axis, Interval { start: Some(start), end: Some(ends[which]), step: steps[which] })?;
        }
        Ok(layout)
    }
}

view_op!(Slice, |op| [Some(&op.starts), Some(&op.ends), op.axes.as_ref(), op.steps.as_ref()]);

/// One of the parts into which an axis is cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The axis to cut.
    pub axis: isize,
    /// Where to cut it.
    pub parts: Parts,
    /// The number of the part to keep.
    pub part: usize,
}

/// How [`Split`] cuts an axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parts {
    /// Into parts of these sizes, which must add up to the axis.
    Sizes(Integers),
    /// Into this many equal parts, as NumPy's `split` does.
    Equal(usize),
    /// Into this many parts that are equal but for a shorter last one, as ONNX's `Split` does.
    ShortLast(usize),
    /// Into this many parts whose sizes differ by 1 at most, longest first, as NumPy's `array_split` does.
    Balanced(usize),
}

impl Split {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        Ok(inputs[0].layout.clone().narrow(axis, self.range(inputs, axis)?)?)
    }

    fn range(&self, inputs: &[Fact<'_>], axis: usize) -> Result<Range<usize>> {
        let (size, part) = (inputs[0].shape()[axis], self.part);
        let count = match self.parts {
            Parts::Equal(count) | Parts::ShortLast(count) | Parts::Balanced(count) => count,
            Parts::Sizes(ref sizes) => {
                let sizes = sizes.sizes(inputs, "the sizes of the parts")?;
                let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size));
                ensure!(total == Some(size), "cannot split axis {axis} of size {size} into sizes {sizes:?}");
                ensure!(part < sizes.len(), "there is no part {part} among {}", sizes.len());
                let start = sizes[..part].iter().sum();
                return Ok(start..start + sizes[part]);
            }
        };
        ensure!(part < count, "there is no part {part} among {count}");
        let even = size.is_multiple_of(count) || !matches!(self.parts, Parts::Equal(_));
        ensure!(even, "cannot split axis {axis} of size {size} into {count} equal parts");
        let start = |part: usize| match self.parts {
            Parts::ShortLast(_) => part.saturating_mul(size.div_ceil(count)),
            _ => part * (size / count) + part.min(size % count),
        };
        Ok(start(part)..start(part + 1))
    }
}

view_op!(Split, |op| [if let Parts::Sizes(sizes) = &op.parts { Some(sizes) } else { None }]);

/// Reverses the order of the elements along some axes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flip {
    /// The axes. `None` is all of them.
    pub axes: Option<Integers>,
}

impl Flip {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let rank = inputs[0].rank();
        let axes = self.axes.as_ref().map_or(Ok((0..rank).collect()), |axes| axes.axes(inputs, rank))?;
        let flip = |layout: Layout, axis| layout.slice(axis, Interval::REVERSED);
        Ok(axes.into_iter().try_fold(inputs[0].layout.clone(), flip)?)
    }
}

view_op!(Flip, |op| [op.axes.as_ref()]);

/// Replaces two axes by a last one that runs along their diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagonal {
    /// How far the diagonal lies above the main one.
    pub offset: i64,
    /// The axes of the rows and of the columns.
    pub axes: [isize; 2],
}

impl Diagonal {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let [rows, columns] = self.axes.map(|axis| resolve_axis(axis, inputs[0].rank()));
        Ok(inputs[0].layout.clone().diagonal(rows?, columns?, self.offset)?)
    }
}

view_op!(Diagonal, |_| []);
