//! Repeats a whole tensor, or each of its slices.

use nd4r_indexing::{Dims, Layout, Picks, Shape, copy::Plan, element_count, resolve_axis};
use nd4r_kernels::gather::gather;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::copy_step;
use crate::{
    Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Step, elements_mut, ensure,
};

/// Lays copies of the input side by side, as NumPy's `tile` and ONNX's `Tile` do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tile {
    /// The number of copies along each of the last axes. More counts than axes add leading axes.
    pub counts: Integers,
}

impl Op for Tile {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.counts)], 1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (old, counts) = (inputs[0].shape(), self.counts.sizes(inputs, "the counts")?);
        let from_end = |list: &[usize], back: usize| list.iter().nth_back(back).copied().unwrap_or(1);
        let size = |back| from_end(old, back).saturating_mul(from_end(&counts, back));
        let shape: Shape = (0..old.len().max(counts.len())).rev().map(size).collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let mut layout = inputs[0].layout.clone();
        while layout.rank() < shapes[0].len() {
            layout = layout.insert_axis(0)?;
        }
        stretch(&layout, inputs[0].dtype, shapes, context, |own, copies| [copies, own])
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.counts)], input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// Repeats each slice along an axis, as NumPy's `repeat` does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// The axis that grows.
    pub axis: isize,
    /// One count for all slices, or one for each.
    pub counts: Integers,
}

impl Op for Repeat {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.counts)], 1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (mut shape, counts) =
            (Shape::from_slice(inputs[0].shape()), self.counts.sizes(inputs, "the counts")?);
        let axis = resolve_axis(self.axis, shape.len())?;
        let size = shape[axis];
        shape[axis] = if let [count] = counts[..] {
            size.saturating_mul(count)
        } else {
            ensure!(counts.len() == size, "there are {} counts for axis {axis} of size {size}", counts.len());
            counts.into_iter().fold(0, usize::saturating_add)
        };
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Fact { layout, dtype, .. }, counts) = (inputs[0], self.counts.sizes(inputs, "the counts")?);
        if counts.len() == 1 || shapes[0].contains(&0) {
            return stretch(layout, dtype, shapes, context, |own, copies| [own, copies]);
        }
        let axis = resolve_axis(self.axis, layout.rank())?;
        let (total, stride) = (shapes[0][axis], layout.strides()[axis]);
        let picks = Picks::along(layout, axis, &Layout::contiguous(&[total])?)?;
        let cpu = context.cpu_for(total + shapes[0].iter().product::<usize>() * dtype.size() / 16).clone();
        // Most counts are small and irregular, so a few entries are written whatever the count.
        const AHEAD: usize = 4;
        let step = Step::new(shapes, move |call| {
            let (table, mut next) = (elements_mut::<isize>(call.scratch), 0);
            for (index, &count) in (0..).zip(&counts) {
                table[next..next + AHEAD].fill(index * stride);
                if count > AHEAD {
                    table[next..next + count].fill(index * stride);
                }
                next += count;
            }
            gather(&cpu, dtype.size(), call.inputs[0].bytes, &picks, &table[..total], call.outputs[0]);
            Ok(())
        });
        Ok(step?.with_scratch((total + AHEAD) * size_of::<isize>()).into())
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.counts)], input)
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

type Axis = (usize, isize);

/// Packs a view in which each axis has a broadcast one beside it. `nest` says which of the two is outermost.
fn stretch(
    layout: &Layout,
    dtype: DType,
    shapes: &[Shape],
    context: &Context,
    nest: fn(Axis, Axis) -> [Axis; 2],
) -> Result<Binding> {
    let source = if shapes[0].contains(&0) {
        Layout::contiguous(&[0])?
    } else {
        let axes = layout.axes().zip(&shapes[0]).flat_map(|(own, size)| nest(own, (size / own.0, 0)));
        let (shape, strides): (Shape, Dims<isize>) = axes.filter(|&(size, _)| size > 1).unzip();
        Layout::new(&shape, &strides, layout.offset())?
    };
    Ok(copy_step(Plan::packing(dtype.size(), &source), shapes, context)?.into())
}
