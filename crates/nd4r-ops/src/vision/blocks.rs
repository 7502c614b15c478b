//! Trades channels for pixels and back.

use nd4r_indexing::{Dims, Shape, copy::Plan, element_count};
use nd4r_kernels::copy;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Step, arity, cost::Work, ensure, invalid,
    window::kept_order,
};

/// ONNX's `DepthToSpace` and `SpaceToDepth`, on `[batch, channels, height, width]`. The output's axes nest as
/// the input's do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocks {
    /// The side of a block of pixels.
    pub size: usize,
    /// Whether channels become blocks. Otherwise blocks become channels.
    pub to_space: bool,
    /// Whether the channels of one block are neighbours, as in PyTorch's `pixel_shuffle` and ONNX's `CRD`.
    /// Otherwise those of one pixel are, as in TensorFlow and ONNX's `DCR`.
    pub interleaved: bool,
}

impl Op for Blocks {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        ensure!(self.size > 0, "the size of a block must be positive");
        Ok(arity::<1>(inputs)?.into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (size, area) = (self.size, element_count(&[self.size; 2])?);
        let &[batch, channels, height, width] = inputs[0].shape() else {
            return Err(invalid!("expected [batch, channels, height, width], found {:?}", inputs[0].shape()));
        };
        let shape = if self.to_space {
            ensure!(channels % area == 0, "cannot divide {channels} channels into blocks of {size} × {size}");
            [batch, channels / area, height.saturating_mul(size), width.saturating_mul(size)]
        } else {
            ensure!(
                height % size == 0 && width % size == 0,
                "cannot divide {height} × {width} pixels into blocks of {size} × {size}"
            );
            [batch, channels.saturating_mul(area), height / size, width / size]
        };
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (input, order) = (inputs[0].layout, kept_order(inputs[0].layout));
        // The parts are the batch, the channel, the row and column of a block, and those within it.
        let deep: [&[usize]; 4] = [&[0], if self.interleaved { &[1, 4, 5] } else { &[4, 5, 1] }, &[2], &[3]];
        let wide: [&[usize]; 4] = [&[0], &[1], &[2, 4], &[3, 5]];
        let (from, to, deep_shape, wide_shape) = if self.to_space {
            (deep, wide, input.shape(), &shapes[0][..])
        } else {
            (wide, deep, &shapes[0][..], input.shape())
        };
        let sizes = [deep_shape[0], wide_shape[1], deep_shape[2], deep_shape[3], self.size, self.size];
        let from = from.concat();
        let parts = input.reshape(&from.iter().map(|&part| sizes[part]).collect::<Shape>())?;
        let wanted = order.iter().flat_map(|&axis| to[axis]);
        let visited: Dims<usize> = wanted.filter_map(|part| from.iter().position(|it| it == part)).collect();
        let plan =
            Plan::packing(inputs[0].dtype.size(), &parts.expect("axes are only split").permute(&visited)?);
        let work = Work::of_plan(&plan);
        let cpu = context.cpu_for_work(&work).clone();
        let step = Step::new(shapes, move |call| {
            copy::run(&cpu, &plan, call.inputs[0].bytes, call.outputs[0]);
            Ok(())
        });
        Ok(step?.with_work(work).in_order(0, &order)?.into())
    }

    fn rank(&self, _: &[usize]) -> Option<usize> {
        Some(4)
    }

    fn handles_codes(&self) -> bool {
        true
    }

    fn label(&self) -> String {
        if self.to_space { "DepthToSpace" } else { "SpaceToDepth" }.to_owned()
    }
}
