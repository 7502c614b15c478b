//! Sums overlapping windows back into an image.

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::{
    copy,
    window::{Geometry, fold},
};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Window, channels_last, work};
use crate::{
    Binding, Context, Error, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Staging, Step, ensure,
    invalid,
};

/// ONNX's `Col2Im`, which is PyTorch's `fold`. Input 0 is `[batch, channels × taps, places]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fold {
    /// The spatial sizes of the output.
    pub image: Integers,
    /// The taps along each spatial axis.
    pub kernel: Integers,
    /// How the window moves.
    pub window: Window,
}

impl Fold {
    /// The geometry, and the shape of the output.
    fn geometry(&self, inputs: &[Fact<'_>]) -> Result<(Geometry, Shape)> {
        let &[batch, rows, places] = inputs[0].shape() else {
            return Err(invalid!("expected [batch, channels × taps, places], found {:?}", inputs[0].shape()));
        };
        let (image, kernel) =
            (self.image.sizes(inputs, "the image")?, self.kernel.sizes(inputs, "the block")?);
        let taps = element_count(&kernel)?.max(1);
        ensure!(rows % taps == 0, "cannot divide {rows} rows into blocks of {kernel:?}");
        let shape: Shape = [batch, rows / taps].into_iter().chain(image).collect();
        element_count(&shape)?;
        let geometry = self.window.geometry(&shape, &kernel, false)?;
        let expected = Geometry { batch: 1, ..geometry }.places();
        ensure!(places == expected, "the window has {expected} places in {shape:?}, but {places} are given");
        Ok((geometry, shape))
    }
}

impl Op for Fold {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.image), Some(&self.kernel)], 1, inputs)?;
        if inputs[0].is_complex() {
            Err(Error::unsupported_type("folding", inputs[0]))
        } else {
            Ok([inputs[0]].into())
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::one(&self.geometry(inputs)?.1))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (Fact { dtype, layout, .. }, geometry) = (inputs[0], self.geometry(inputs)?.0);
        let wide = if dtype.is_float() { dtype.computed_as() } else { DType::I64 };
        let split =
            layout.reshape(&[geometry.batch, geometry.channels, geometry.taps(), layout.shape()[2]])?;
        let (columns, len) =
            (split.expect("an axis is only split").permute(&[0, 3, 2, 1])?, layout.len() * wide.size());
        let work = work::fold(wide, &geometry).nanos(layout.len() / 2);
        let cpu = context.cpu_for_work(&work).clone();
        Staging::new(inputs, context).narrow(0, wide, dtype).bind(|_| {
            let step = Step::new(shapes, move |call| {
                copy::pack(&cpu, call.inputs[0].bytes, dtype, &columns, &mut call.scratch[..len], wide);
                fold(&cpu, wide, &geometry, &call.scratch[..len], call.outputs[0]);
                Ok(())
            });
            step?.with_scratch(len).with_work(work).in_order(0, &channels_last(shapes[0].len()))
        })
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.image), Some(&self.kernel)], input)
    }
}
