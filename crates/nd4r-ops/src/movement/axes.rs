//! Views that reorder, add, remove or stretch axes.

use nd4r_indexing::{Dims, Error, Layout, MAX_RANK, broadcast_shapes, resolve_axes, resolve_axis};
use serde::{Deserialize, Serialize};

use crate::{Fact, Integers, Result, ensure};

/// Reorders the axes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transpose {
    /// The last becomes the first.
    Reversed,
    /// Axis `i` of the output is axis `order[i]` of the input.
    Order(Dims<isize>),
    /// Two axes change places.
    Swap(isize, isize),
    /// Some axes go to new places, and the others keep their order.
    Move {
        /// Their places in the input.
        from: Dims<isize>,
        /// Their places in the output.
        to: Dims<isize>,
    },
}

impl Transpose {
    /// The input's axis for each axis of the output.
    pub fn order(&self, rank: usize) -> Result<Dims<usize>> {
        Ok(match self {
            Self::Reversed => (0..rank).rev().collect(),
            Self::Order(order) => {
                ensure!(order.len() == rank, "{order:?} is not an order of the {rank} axes");
                resolve_axes(order, rank)?
            }
            Self::Swap(first, second) => {
                let mut order: Dims<usize> = (0..rank).collect();
                order.swap(resolve_axis(*first, rank)?, resolve_axis(*second, rank)?);
                order
            }
            Self::Move { from, to } => {
                ensure!(from.len() == to.len(), "cannot move axes {from:?} to {to:?}: the counts differ");
                let (from, to) = (resolve_axes(from, rank)?, resolve_axes(to, rank)?);
                let mut others = (0..rank).filter(|axis| !from.contains(axis));
                let moved = |place| to.iter().position(|&axis| axis == place).map(|which| from[which]);
                (0..rank).filter_map(|place| moved(place).or_else(|| others.next())).collect()
            }
        })
    }

    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        Ok(inputs[0].layout.permute(&self.order(inputs[0].rank())?)?)
    }
}

view_op!(Transpose, |_| []);

/// Removes axes of size 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Squeeze {
    /// The axes to remove. `None` is all that have size 1.
    pub axes: Option<Integers>,
}

impl Squeeze {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let (shape, mut layout) = (inputs[0].shape(), inputs[0].layout.clone());
        let axes = self.axes.as_ref().map(|axes| axes.axes(inputs, shape.len())).transpose()?;
        for (axis, &size) in shape.iter().enumerate().rev() {
            if axes.as_ref().map_or(size == 1, |axes| axes.contains(&axis)) {
                ensure!(size == 1, "cannot squeeze axis {axis} of {shape:?}: its size is {size}, not 1");
                layout = layout.select(axis, 0)?;
            }
        }
        Ok(layout)
    }
}

view_op!(Squeeze, |op| [op.axes.as_ref()]);

/// Adds axes of size 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsqueeze {
    /// Their places in the output.
    pub axes: Integers,
}

impl Unsqueeze {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let rank = inputs[0].rank() + self.axes.get(inputs, "the axes")?.len();
        if rank > MAX_RANK {
            return Err(Error::RankTooHigh { rank }.into());
        }
        let mut axes = self.axes.axes(inputs, rank)?;
        axes.sort_unstable();
        Ok(axes.into_iter().try_fold(inputs[0].layout.clone(), Layout::insert_axis)?)
    }
}

view_op!(Unsqueeze, |op| [Some(&op.axes)]);

/// Repeats the input to fill a shape, as NumPy's `broadcast_to` does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BroadcastTo {
    /// The shape of the output.
    pub shape: Integers,
}

impl BroadcastTo {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        Ok(inputs[0].layout.broadcast_to(&self.shape.sizes(inputs, "the shape")?)?)
    }
}

view_op!(BroadcastTo, |op| [Some(&op.shape)]);

/// Broadcasts the input with a shape, as ONNX's `Expand` does: either may have the sizes of 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expand {
    /// The shape to broadcast with.
    pub shape: Integers,
}

impl Expand {
    fn layout(&self, inputs: &[Fact<'_>]) -> Result<Layout> {
        let shape = broadcast_shapes(inputs[0].shape(), &self.shape.sizes(inputs, "the shape")?)?;
        Ok(inputs[0].layout.broadcast_to(&shape)?)
    }
}

view_op!(Expand, |op| [Some(&op.shape)]);
