//! The first half of a deformable convolution: windows whose taps have been moved.

use nd4r_indexing::{Dims, Shape, element_count};
use nd4r_kernels::resample::Blend;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::sampling::{Sampling, Taps, float_type, real_at};
use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, ensure, window::Window};

/// Lays the windows of ONNX's `DeformConv` side by side, so that a [`Conv`](crate::window::Conv) whose strides
/// are its kernel completes it.
///
/// The inputs are the image `[batch, channels, spatial...]`, the offsets `[batch, groups × taps × axes,
/// places...]` and perhaps a mask `[batch, groups × taps, places...]`. Taps between pixels are interpolated
/// linearly, with zeros beyond the image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeformedWindows {
    /// The taps along each spatial axis.
    pub kernel: Dims<usize>,
    /// Where they lie before they are moved.
    pub window: Window,
    /// How many groups of channels have offsets of their own.
    pub groups: usize,
    /// Whether there is a mask, which scales each tap.
    pub mask: bool,
}

impl Op for DeformedWindows {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Ok([float_type(inputs, 2 + usize::from(self.mask))?].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (x, groups, rank) = (inputs[0].shape(), self.groups, self.kernel.len());
        let geometry = self.window.geometry(x, &self.kernel, false)?;
        ensure!(
            groups > 0 && x[1] % groups == 0,
            "cannot divide {} channels into {groups} groups of offsets",
            x[1]
        );
        let axes = &geometry.axes[3 - rank..];
        for (input, (what, each)) in inputs[1..].iter().zip([("offsets", rank), ("a mask", 1)]) {
            let planes = groups.saturating_mul(geometry.taps() * each);
            let expected: Shape =
                [x[0], planes].into_iter().chain(axes.iter().map(|axis| axis.output)).collect();
            ensure!(
                *input.shape() == *expected,
                "expected {what} of shape {expected:?}, found {:?}",
                input.shape()
            );
        }
        let spatial = axes.iter().map(|axis| axis.output.saturating_mul(axis.kernel));
        let shape: Shape = x[..2].iter().copied().chain(spatial).collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (geometry, groups) = (self.window.geometry(inputs[0].shape(), &self.kernel, false)?, self.groups);
        let rank = self.kernel.len();
        let sampling = Sampling { blend: Blend::Sum, groups, taps: 1 << rank };
        sampling.bind(inputs, shapes, context, move |inputs, number, pixel| {
            // The indices into the offsets, and the taps of the window along each axis.
            let (axes, mut at, mut own, mut rest) =
                (&geometry.axes[3 - rank..], [0; 5], [0; 3], number / groups);
            for (index, axis) in axes.iter().enumerate().rev() {
                (own[index], at[2 + index]) = (rest % axis.kernel, rest / axis.kernel % axis.output);
                rest /= axis.kernel * axis.output;
            }
            let plane =
                axes.iter().zip(own).fold(number % groups, |plane, (axis, tap)| plane * axis.kernel + tap);
            let mut taps = [Taps::UNIT; 3];
            for (index, axis) in axes.iter().enumerate() {
                (at[0], at[1]) = (rest, plane * rank + index);
                let home = (at[2 + index] * axis.stride + own[index] * axis.dilation) as f64
                    - axis.padding[0] as f64;
                taps[index] = Taps::linear(axis.input, home + real_at(&inputs[1], &at), |sample| sample);
            }
            at[1] = plane;
            pixel.add_crossings(rest, &taps[..rank], inputs.get(2).map_or(1.0, |mask| real_at(mask, &at)));
            Ok(())
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }
}
