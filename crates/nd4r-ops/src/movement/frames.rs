//! Overlapping stretches of a signal, as a view.

use nd4r_indexing::{Dims, Layout, Shape, resolve_axis};
use serde::{Deserialize, Serialize};

use crate::{Fact, Integers, Result, ensure, invalid};

/// Replaces an axis by two: the first counts the frames that fit into it, and the second runs along a frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frames {
    /// The axis of the signal.
    pub axis: isize,
    /// The length of a frame.
    pub len: Integers,
    /// The distance from the start of one frame to that of the next.
    pub step: Integers,
}

impl Frames {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let (signal, axis) = (inputs[0].layout, resolve_axis(self.axis, inputs[0].rank())?);
        let positive = |given: &Integers, what| match given.sizes(inputs, what)?[..] {
            [size] if size > 0 => Ok(size),
            ref other => Err(invalid!("{what} must be one positive number, found {other:?}")),
        };
        let (len, step) = (positive(&self.len, "the frame length")?, positive(&self.step, "the frame step")?);
        let (mut shape, mut strides) =
            (Shape::from_slice(signal.shape()), Dims::from_slice(signal.strides()));
        let size = std::mem::replace(&mut shape[axis], len);
        ensure!(len <= size, "a frame of {len} does not fit into axis {axis} of size {size}");
        shape.insert(axis, (size - len) / step + 1);
        strides.insert(axis, if step < size { strides[axis].saturating_mul(step as isize) } else { 0 });
        Ok(Layout::new(&shape, &strides, signal.offset())?)
    }
}

view_op!(Frames, |op| [Some(&op.len), Some(&op.step)]);
