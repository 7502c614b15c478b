//! Lines up scales or zero points with the tensor that they belong to.

use nd4r_indexing::{Layout, Shape, resolve_axis};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
};

/// Gives the scales or zero points of input 0 a shape that broadcasts to that of input 1.
///
/// A number or a list of one serves the whole tensor, and a longer list has an entry for each index of `axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    /// The axis of input 1 along which they differ.
    pub axis: isize,
    /// What other shapes mean.
    pub granularity: Granularity,
}

/// Which further shapes [`Spread`] accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Granularity {
    /// None.
    Axis,
    /// Any that broadcasts as it is.
    Broadcast,
    /// That of the tensor, with one entry for so many indices of the axis. This replaces the plain list.
    Blocks(usize),
}

impl Op for Spread {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        ensure!(self.granularity != Granularity::Blocks(0), "the block size must be positive");
        Ok([arity::<2>(inputs)?[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (given, tensor) = (inputs[0].shape(), inputs[1].shape());
        let mut shape = Shape::from_elem(1, tensor.len());
        match (given, self.granularity) {
            ([], _) => shape.clear(),
            ([1], _) => {}
            (_, Granularity::Blocks(size)) => {
                let (axis, mut blocks) = (resolve_axis(self.axis, tensor.len())?, Shape::from_slice(tensor));
                blocks[axis] = tensor[axis].div_ceil(size);
                ensure!(
                    given == &blocks[..],
                    "{tensor:?} in blocks of {size} along axis {axis} needs scales and zero points of shape {blocks:?}, found {given:?}"
                );
                shape.copy_from_slice(tensor);
            }
            (&[len], _) => {
                let axis = resolve_axis(self.axis, tensor.len())?;
                let size = tensor[axis];
                ensure!(
                    len == size,
                    "axis {axis} of {tensor:?} needs 1 or {size} scales and zero points, found {len}"
                );
                shape[axis] = len;
            }
            (_, granularity) => {
                ensure!(
                    granularity == Granularity::Broadcast,
                    "without a block size, scales and zero points must be a number or a list, but have shape {given:?}"
                );
                inputs[0].layout.broadcast_to(tensor)?;
                shape[tensor.len() - given.len()..].copy_from_slice(given);
            }
        }
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (given, shape) = (inputs[0].layout, &shapes[0]);
        let block = match self.granularity {
            Granularity::Blocks(block) if !matches!(given.shape(), [] | [1]) => block,
            _ => {
                let mut steps = given.axes().filter(|&(size, _)| size != 1).map(|(_, stride)| stride);
                let stride = |&size: &usize| if size == 1 { 0 } else { steps.next().unwrap_or(0) };
                let strides: Vec<_> = shape.iter().map(stride).collect();
                return Ok(Binding::View(Layout::new(shape, &strides, given.offset())?));
            }
        };
        let (axis, size) = (resolve_axis(self.axis, shape.len())?, inputs[0].dtype.size());
        let (len, width) = (shape[axis], shape[axis + 1..].iter().product::<usize>() * size);
        let work = Work::runs(Layout::contiguous(shape)?.len() * size, width).serial();
        Staging::new(inputs, context).contiguous(0).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let blocks = call.outputs[0]
                    .chunks_mut(len * width)
                    .flat_map(|line| line.chunks_mut(block.min(len) * width));
                for (block, entries) in blocks.zip(call.inputs[0].bytes.chunks(width)) {
                    block.chunks_mut(width).for_each(|row| row.copy_from_slice(entries));
                }
                Ok(())
            });
            Ok(step?.with_work(work))
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(if inputs[0] == 0 { 0 } else { inputs[1] })
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Shape }
    }

    fn handles_codes(&self) -> bool {
        true
    }
}
