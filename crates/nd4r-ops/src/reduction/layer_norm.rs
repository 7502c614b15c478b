//! Layer normalisation, and its form that leaves the mean alone.

use nd4r_indexing::{Layout, Shape, resolve_axis};
use nd4r_kernels::reduce::{Normalization, Rows, Weights, layer_norm};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::reduce::reduced_shape;
use super::row_work;
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Result, Staging, Step, cost::Kernel, ensure,
};

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics taken over the last axes.
///
/// The inputs are `x` and then, where flagged, the scale and the bias. Those have the type of `x` and
/// broadcast to its shape.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerNorm {
    /// The first of the normalised axes.
    pub axis: isize,
    /// What is added to the variance.
    pub epsilon: f64,
    /// Whether the mean is taken to be zero, so that `x` is divided by its root mean square.
    pub rms: bool,
    /// Whether there is a scale.
    pub scale: bool,
    /// Whether there is a bias.
    pub bias: bool,
    /// Whether the mean and `1 / sqrt(variance + epsilon)` are outputs too. They keep the normalised axes
    /// with size 1, and are `float32` for the 16-bit floats.
    pub statistics: bool,
}

impl Op for LayerNorm {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let expected = 1 + usize::from(self.scale) + usize::from(self.bias);
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        let x = inputs[0];
        if !x.is_float() {
            return Err(Error::unsupported_type(self.label(), x));
        }
        for &other in inputs {
            ensure!(other == x, "the scale and the bias must have the input's type {x}, found {other}");
        }
        let statistics = std::iter::repeat_n(x.computed_as(), if self.statistics { 2 } else { 0 });
        Ok([x].into_iter().chain(statistics).collect())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let shape = inputs[0].shape();
        let axis = resolve_axis(self.axis, shape.len())?;
        for weights in &inputs[1..] {
            weights.layout.broadcast_to(shape)?;
        }
        let statistics =
            (0..if self.statistics { 2 } else { 0 }).map(|_| reduced_shape(shape, !0 << axis, true));
        Ok(Inferred::Shapes([Shape::from_slice(shape)].into_iter().chain(statistics).collect()))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, op) = (inputs[0], *self);
        let row = &x.shape()[resolve_axis(self.axis, x.rank())?..];
        let (len, dtype) = (row.iter().product::<usize>(), x.dtype.computed_as());
        let work = row_work(Kernel::Normalize, x.layout.len(), len, dtype);
        let cpu = context.cpu_for_work(&work).clone();
        let staging = Staging::new(inputs, context).narrow(0, dtype, x.dtype);
        (0..inputs.len()).fold(staging, |staging, at| staging.contiguous(at).cast(at, dtype)).bind(|inputs| {
            // The layout over all of `x`, for weights that are more or less than one row.
            let spread = |input: usize| -> Result<Option<Layout>> {
                let is_row =
                    |weights: &&Fact<'_>| weights.layout.len() == len && weights.shape().ends_with(row);
                let weights = inputs.get(input).filter(|weights| !is_row(weights));
                Ok(weights.map(|weights| weights.layout.broadcast_to(x.shape())).transpose()?)
            };
            let spreads = [spread(1)?, spread(2)?];
            let scratch = cpu.scratch_for(spreads.iter().flatten().count() * len * dtype.size());
            let step = Step::new(shapes, move |call| {
                let weights = |input: usize| match &spreads[input - 1] {
                    Some(layout) => Weights::Spread(call.inputs[input].bytes, layout),
                    None => Weights::Shared(call.inputs[input].bytes),
                };
                let (scale, bias) =
                    (op.scale.then(|| weights(1)), op.bias.then(|| weights(call.inputs.len() - 1)));
                let parameters = Normalization { epsilon: op.epsilon, centred: !op.rms, scale, bias };
                let input = call.overwriter_of(0).is_none().then_some(call.inputs[0].bytes);
                let mut outputs = call.outputs.iter_mut().map(|bytes| &mut **bytes);
                let [output, means, inverses] = [(); 3].map(|()| outputs.next().unwrap_or_default());
                layer_norm(
                    &cpu,
                    Rows { dtype, len, input, output },
                    parameters,
                    [means, inverses],
                    call.scratch,
                );
                Ok(())
            });
            Ok(step?.with_scratch(scratch).with_work(work).may_overwrite(0, 0))
        })
    }

    fn label(&self) -> String {
        if self.rms { "RmsNorm" } else { "LayerNorm" }.to_owned()
    }
}
