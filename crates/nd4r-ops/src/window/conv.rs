//! Convolution as neural networks mean it: the kernel is not flipped.

use std::sync::Arc;

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::window::{Convolution, Geometry, Packing, Weights};
use nd4r_memory::budget;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    Padding, Window,
    geometry::{channels_last, output_shape},
    work,
};
use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Prepared, Result, Staging, View,
    contraction::{Epilogue, Output, prepare_weights},
    ensure,
};

/// ONNX's `Conv`, for every type.
///
/// The inputs are the image `[batch, channels, spatial...]`, the weights `[filters, channels / groups,
/// kernel...]`, the bias `[filters]` if there is one, and the addends of the epilogue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conv {
    /// How the window moves.
    pub window: Window,
    /// How many groups the channels and filters form. A filter sees only the channels of its group.
    pub groups: usize,
    /// Whether there is a bias.
    pub bias: bool,
    /// What is done to the result.
    pub epilogue: Epilogue,
}

/// What [`Conv`] is prepared into when its weights are constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedConv {
    /// The convolution that it stands for.
    pub conv: Conv,
    /// The shape of the weights before they were packed.
    pub shape: Shape,
    /// Their form now.
    pub packing: Packing,
}

impl Default for Conv {
    fn default() -> Self {
        Self { window: Window::default(), groups: 1, bias: false, epilogue: Epilogue::default() }
    }
}

/// Weights are enlarged only while the budget has room for this many times their new size.
const HEADROOM: usize = 16;

impl Op for Conv {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.epilogue.types(inputs, 2 + usize::from(self.bias), false)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.infer_with(inputs, inputs[1].shape())
    }

    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        hints: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let Some(weights) = constants[1].filter(|weights| !weights.layout.is_empty()) else {
            return Ok(None);
        };
        let (shape, dtype, groups) = (weights.shape(), weights.dtype.computed_as(), self.groups);
        // Weights that fit no input are left for `infer` to report.
        let Some(likely) = self.likely_geometry(hints[0], shape) else { return Ok(None) };
        let Some(best) = Packing::choose(dtype, &likely, shape[0], groups) else { return Ok(None) };
        // Winograd's weights are larger. Under a tight budget, they must leave room for the rest of the job.
        let size = |packing: Packing| packing.bytes(dtype, shape, groups);
        let roomy =
            size(best) <= size(Packing::Panels) || budget::check(size(best).saturating_mul(HEADROOM)).is_ok();
        for packing in [best, Packing::Panels].into_iter().skip(usize::from(!roomy)) {
            let packed = prepare_weights(weights, size(packing), context, |cpu, weights, target| {
                packing.pack(cpu, dtype, weights.layout, groups, weights.bytes, target)
            })?;
            if let Some(packed) = packed {
                let op =
                    Arc::new(PackedConv { conv: self.clone(), shape: Shape::from_slice(shape), packing });
                return Ok(Some(Prepared { op, packed: vec![packed] }));
            }
        }
        Ok(None)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        self.bind_with(inputs, inputs[1].shape(), None, shapes, context)
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        inputs.iter().copied().max()
    }

    fn label(&self) -> String {
        self.epilogue.label("Conv")
    }
}

impl Op for PackedConv {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.conv.epilogue.types(inputs, 2 + usize::from(self.conv.bias), true)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (Self { conv, shape, packing }, dtype) = (self, inputs[1].dtype);
        element_count(shape)?;
        let geometry = conv.geometry(inputs[0].shape(), shape)?;
        ensure!(
            packing.serves(dtype, &geometry, shape[0], conv.groups),
            "weights {shape:?} cannot be packed as {packing:?}"
        );
        let (expected, found) =
            ([packing.bytes(dtype, shape, conv.groups) / dtype.size()], inputs[1].shape());
        ensure!(found == expected, "expected packed weights of shape {expected:?}, found {found:?}");
        conv.infer_with(inputs, shape)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        self.conv.bind_with(inputs, &self.shape, Some(self.packing), shapes, context)
    }

    fn label(&self) -> String {
        self.conv.epilogue.label(match self.packing {
            Packing::Panels => "Conv",
            Packing::Depthwise => "DepthwiseConv",
            Packing::Winograd4 | Packing::Winograd4Taps | Packing::WinogradStem => "WinogradConv",
        })
    }
}

impl Conv {
    pub(super) fn geometry(&self, input: &[usize], weights: &[usize]) -> Result<Geometry> {
        let (geometry, groups) =
            (self.window.geometry(input, weights.get(2..).unwrap_or(&[]), false)?, self.groups);
        ensure!(
            groups > 0 && weights[0].is_multiple_of(groups),
            "cannot divide the {} filters of weights {weights:?} into {groups} groups",
            weights[0]
        );
        ensure!(
            weights[1].checked_mul(groups) == Some(input[1]),
            "cannot convolve {input:?} with weights {weights:?}: it has {} channels, not {groups} × {}",
            input[1],
            weights[1]
        );
        Ok(geometry)
    }

    /// Without a hint that fits, images are taken to be large.
    fn likely_geometry(&self, hint: Option<&[usize]>, weights: &[usize]) -> Option<Geometry> {
        hint.and_then(|hint| self.geometry(hint, weights).ok()).or_else(|| {
            let mut large = Shape::from_elem(64, weights.len().max(2));
            (large[0], large[1]) = (1, weights.get(1)?.checked_mul(self.groups)?);
            let window = Window { padding: Padding::SameUpper, ..self.window.clone() };
            Self { window, groups: self.groups, ..Self::default() }.geometry(&large, weights).ok()
        })
    }

    fn infer_with(&self, inputs: &[Fact<'_>], weights: &[usize]) -> Result<Inferred> {
        let geometry = self.geometry(inputs[0].shape(), weights)?;
        if self.bias {
            let (expected, found) = (&weights[..1], inputs[2].shape());
            ensure!(found == expected, "expected a bias of shape {expected:?}, found {found:?}");
        }
        self.epilogue.infer(output_shape(&geometry, weights[0], weights.len())?, inputs)
    }

    fn bind_with(
        &self,
        inputs: &[Fact<'_>],
        weights: &[usize],
        packing: Option<Packing>,
        shapes: &[Shape],
        context: &Context,
    ) -> Result<Binding> {
        let (geometry, filters) = (self.geometry(inputs[0].shape(), weights)?, weights[0]);
        let (shape, order) = (output_shape(&geometry, filters, weights.len())?, channels_last(weights.len()));
        let (dtype, wide) = (inputs[0].dtype, inputs[0].dtype.computed_as());
        let work = work::convolution(wide, &geometry, [filters, self.groups], packing);
        let output = Output { shape: &shape, order: Some(&order), row_axis: (filters > 1).then_some(1) };
        self.epilogue.bind(inputs, shapes, context, output, |mut fused| {
            let mut staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
            staging = staging.cast(0, wide).cast(1, wide).narrow(0, wide, dtype);
            if packing.is_some() {
                staging = staging.contiguous(1);
            }
            if self.bias {
                staging = staging.contiguous(2).cast(2, wide);
                fused.add_bias(2);
            }
            let work = fused.work(work, wide, geometry.places() * filters);
            let cpu = context.cpu_for_work(&work);
            staging.bind(|inputs| {
                let plan = match packing {
                    None if geometry.channels == 1 && filters == 1 && !self.bias => {
                        Convolution::of_one_filter(cpu, wide, geometry, inputs[1].layout)
                    }
                    _ => {
                        let weights = packing.map_or(Weights::Strided(inputs[1].layout), Weights::Packed);
                        Convolution::new(cpu, wide, geometry, filters, self.groups, weights)
                    }
                };
                let scratch = plan.scratch(fused.scratch());
                let step = fused.step(&shape, scratch, move |x, weights, out, epilogue, scratch| {
                    plan.run(x, weights, out, epilogue, scratch);
                });
                step?.with_work(work).in_order(0, &order)
            })
        })
    }
}
