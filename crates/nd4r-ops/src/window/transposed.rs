//! The reverse of a convolution, in which each pixel spreads over a window of a larger image.

use std::sync::Arc;

use nd4r_indexing::{Dims, Interval, Layout, Shape, element_count};
use nd4r_kernels::{
    copy, gemm,
    window::{Geometry, TransposedConvolution},
};
use nd4r_memory::Buffer;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Conv, Padding, Window, channels_last, work};
use crate::{
    Binding, Context, Error, Fact, Inferred, Op, PerOutput, Prepared, Result, Staging, Step, View,
    contraction::{Epilogue, prepare_weights},
    cost::Work,
    ensure,
};

/// ONNX's `ConvTranspose`, for floats.
///
/// The inputs are the image `[batch, channels, spatial...]`, the weights `[channels, filters / groups,
/// kernel...]`, and the bias `[filters]` if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConvTranspose {
    /// How the window moves over the output. Its padding is cut off.
    pub window: Window,
    /// What is added to the output.
    pub margin: Margin,
    /// How many groups the channels and filters form.
    pub groups: usize,
    /// Whether there is a bias.
    pub bias: bool,
    /// The shape of the weights before they were packed, if they have been.
    pub packed: Option<Shape>,
}

/// Chooses among the sizes of an image that give a [`Window`] the same places. An empty list means none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Margin {
    /// What is added at the end of each spatial axis: ONNX's `output_padding`.
    pub extra: Dims<usize>,
    /// The size of each. What exceeds it is cut from both ends, in place of the padding, and what it lacks is
    /// added at the end.
    pub sizes: Dims<usize>,
}

impl Default for ConvTranspose {
    fn default() -> Self {
        Self { window: Window::default(), margin: Margin::default(), groups: 1, bias: false, packed: None }
    }
}

impl Op for ConvTranspose {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let types = Epilogue::default().types(inputs, 2 + usize::from(self.bias), self.packed.is_some())?;
        if types[0].is_float() { Ok(types) } else { Err(Error::unsupported_type(self.label(), types[0])) }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (geometry, weights) = self.geometry(inputs)?;
        if self.packed.is_some() {
            let (dtype, found) = (inputs[1].dtype, inputs[1].shape());
            let expected = [self.packed_bytes(dtype, weights) / dtype.size()];
            ensure!(!self.is_depthwise(weights), "weights {weights:?} cannot be packed");
            ensure!(found == expected, "expected packed weights of shape {expected:?}, found {found:?}");
        }
        if let Some(bias) = inputs.get(2).map(Fact::shape) {
            ensure!(
                bias == [geometry.channels],
                "expected a bias of shape [{}], found {bias:?}",
                geometry.channels
            );
        }
        let spatial = geometry.axes[5 - weights.len()..].iter().map(|axis| axis.input);
        let shape: Shape = [geometry.batch, geometry.channels].into_iter().chain(spatial).collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        hints: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        // Weights that fit no input are left for `infer` to report.
        let fits = |it: &View<'_>| {
            it.layout.rank() >= 3 && !it.layout.is_empty() && it.shape()[0].is_multiple_of(self.groups)
        };
        let Some(weights) = constants[1].filter(fits).filter(|it| !self.is_depthwise(it.shape())) else {
            return Ok(None);
        };
        if let Some((conv, layout)) = self.as_convolution(weights.layout) {
            let mut constants = constants.to_vec();
            constants[1] = Some(View { layout: &layout, ..weights });
            return conv.prepare(&constants, hints, context);
        }
        let (shape, groups) = (weights.shape(), self.groups);
        let bytes = self.packed_bytes(weights.dtype.computed_as(), shape);
        let mut dense = Buffer::zeroed(weights.layout.len() * weights.dtype.computed_as().size())?;
        let packed =
            prepare_weights(weights, bytes, context, |cpu, View { dtype, layout, bytes }, target| {
                let filters_last =
                    layout.permute(&channels_last(shape.len())).expect("each axis appears once");
                copy::pack(cpu, bytes, dtype, &filters_last, &mut dense, dtype);
                let matrix =
                    TransposedConvolution::matrix(groups, shape[0] / groups, layout.len() / shape[0]);
                gemm::pack(cpu, dtype, &matrix, &dense, target);
                true
            })?;
        let op = Arc::new(Self { packed: Some(Shape::from_slice(shape)), ..self.clone() });
        Ok(packed.map(|packed| Prepared { op, packed: vec![packed] }))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let ((geometry, weights), packed) = (self.geometry(inputs)?, self.packed.is_some());
        let (dtype, wide, order) =
            (inputs[0].dtype, inputs[0].dtype.computed_as(), channels_last(weights.len()));
        let sizes = [self.groups, geometry.places(), weights[0] / self.groups, weights[1..].iter().product()];
        let (sum, product) = (work::fold(wide, &geometry), Work::product(wide, sizes, true));
        let product = Some(product).filter(|_| !self.is_depthwise(weights));
        let cpu = context.cpu_for_work(&product.unwrap_or(sum));
        let mut staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
        staging = match () {
            () if packed => staging.contiguous(1),
            () if self.is_depthwise(weights) => staging.dense_in(1, (1..weights.len()).chain([0])),
            () => staging.dense_in(1, order.iter().copied()),
        };
        if self.bias {
            staging = staging.contiguous(2).cast(2, wide);
        }
        staging.cast(0, wide).cast(1, wide).narrow(0, wide, dtype).bind(|_| {
            let plan = TransposedConvolution::new(cpu, wide, geometry, weights[0], self.groups, packed);
            let scratch = plan.scratch();
            let step = Step::new(shapes, move |call| {
                let (inputs, bias) = (call.inputs, call.inputs.get(2).map(|bias| bias.bytes));
                plan.run(inputs[0].bytes, inputs[1].bytes, bias, call.outputs[0], call.scratch);
                Ok(())
            });
            product
                .into_iter()
                .chain([sum])
                .fold(step?, Step::with_work)
                .with_scratch(scratch)
                .in_order(0, &order)
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }
}

impl ConvTranspose {
    /// The geometry of the convolution that this reverses, and the shape of the weights.
    fn geometry<'a>(&'a self, inputs: &[Fact<'a>]) -> Result<(Geometry, &'a [usize])> {
        let (x, weights, groups) =
            (inputs[0].shape(), self.packed.as_deref().unwrap_or(inputs[1].shape()), self.groups);
        element_count(weights)?;
        let mut geometry = self.window.reversed(x, weights.get(2..).unwrap_or(&[]), &self.margin)?;
        ensure!(
            x[1] == weights[0],
            "cannot spread {x:?} with weights {weights:?}: it has {} channels, not {}",
            x[1],
            weights[0]
        );
        ensure!(groups > 0 && x[1] % groups == 0, "cannot divide {} channels into {groups} groups", x[1]);
        geometry.channels = element_count(&[weights[1], groups])?;
        element_count(&[geometry.places(), geometry.taps(), geometry.channels])?;
        Ok((geometry, weights))
    }

    fn is_depthwise(&self, weights: &[usize]) -> bool {
        TransposedConvolution::is_depthwise(weights[0], weights[1].saturating_mul(self.groups), self.groups)
    }

    fn packed_bytes(&self, dtype: DType, weights: &[usize]) -> usize {
        gemm::packed_bytes(dtype, self.groups, weights[0] / self.groups, weights[1..].iter().product())
    }

    /// With strides of 1 it is a convolution with the kernel flipped, which holds no taps in between.
    fn as_convolution(&self, weights: &Layout) -> Option<(Conv, Layout)> {
        let (Window { strides, dilations, padding }, rank) = (&self.window, weights.rank() - 2);
        let Padding::Explicit(cuts) = padding else { return None };
        let plain = self.groups == 1 && self.margin == Margin::default() && strides.iter().all(|&it| it == 1);
        (plain && [0, rank].contains(&cuts.len())).then_some(())?;
        let swapped: Dims<usize> = [1, 0].into_iter().chain(2..weights.rank()).collect();
        let (mut layout, mut added) = (weights.permute(&swapped).ok()?, Dims::new());
        for (index, kernel) in weights.shape()[2..].iter().enumerate() {
            let reach = (kernel - 1).checked_mul(*dilations.get(index).unwrap_or(&1))?;
            let (before, after) = cuts.get(index).copied().unwrap_or_default();
            added.push((reach.checked_sub(before)?, reach.checked_sub(after)?));
            layout = layout.slice(2 + index, Interval::REVERSED).ok()?;
        }
        let window = Window { padding: Padding::Explicit(added), ..self.window.clone() };
        Some((Conv { window, bias: self.bias, ..Conv::default() }, layout))
    }
}
