//! A chain of convolutions as one step, whose values pass from layer to layer in bands that stay in the cache.

use nd4r_indexing::{Layout, Shape};
use nd4r_kernels::window::{Bands, Layer};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    PackedConv,
    geometry::{channels_last, output_shape},
    work,
};
use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step,
    contraction::{Fused, Output},
    cost::Work,
    ensure,
    pipeline::Pipeline,
};

/// What convolutions are prepared into when each feeds only the next, through a value that is too large for the cache.
///
/// The inputs are the image, and then those of each layer but for its image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BandedConvs {
    /// The convolutions, in order.
    pub layers: Vec<PackedConv>,
}

/// A smaller value stays in the cores' own caches anyway.
const LEAST_BYTES: usize = 512 << 10;

/// Each band reads all of the weights, which must stay in the cache beside it.
const MOST_WEIGHTS: usize = 160 << 10;

impl BandedConvs {
    /// These layers and then `next`, if that pays where the `float32` input of `next` has the shape `between`.
    pub fn joining(layers: &[PackedConv], next: &PackedConv, between: &[usize]) -> Option<Self> {
        let layers = [layers, std::slice::from_ref(next)].concat();
        let count =
            |shape: &[usize]| shape.iter().fold(size_of::<f32>(), |bytes, &size| bytes.saturating_mul(size));
        let weights = layers.iter().map(|layer| count(&layer.shape)).fold(0, usize::saturating_add);
        let suits = layers.iter().all(|layer| layer.shape.len() == 4 && Bands::takes(layer.packing));
        (suits
            && layers.len() <= Bands::MOST_LAYERS
            && weights <= MOST_WEIGHTS
            && count(between) >= LEAST_BYTES)
            .then_some(Self { layers })
    }

    /// Each layer, with the numbers of its inputs but for the image.
    fn stages(&self) -> impl Iterator<Item = (&PackedConv, std::ops::Range<usize>)> {
        self.layers.iter().scan(1usize, |next, layer| {
            let count = layer.conv.epilogue.addends.saturating_add(1 + usize::from(layer.conv.bias));
            let first = std::mem::replace(next, next.saturating_add(count));
            Some((layer, first..*next))
        })
    }

    /// The step that runs in bands, unless some layer or addend rules that out.
    fn in_bands(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Option<Result<Binding>> {
        let (order, mut image) = (channels_last(4), Layout::contiguous(inputs[0].shape()).ok()?);
        let (mut layers, mut epilogues, mut works) = (Vec::new(), Vec::<(Fused, usize)>::new(), Vec::new());
        for (PackedConv { conv, shape: weights, packing }, own) in self.stages() {
            let facts = [&[Fact { layout: &image, ..inputs[0] }], &inputs[own.clone()]].concat();
            let (geometry, filters) = (conv.geometry(image.shape(), weights).ok()?, weights[0]);
            let shape = output_shape(&geometry, filters, 4).ok().filter(|_| weights.len() == 4)?;
            let output = Output { shape: &shape, order: Some(&order), row_axis: (filters > 1).then_some(1) };
            let mut fused = conv.epilogue.fused(&facts, output, context.cpu())?;
            if conv.bias {
                fused.add_bias(2);
            }
            if !facts[1..2 + usize::from(conv.bias)].iter().all(|fact| fact.layout.is_contiguous()) {
                return None;
            }
            let work = work::convolution(DType::F32, &geometry, [filters, conv.groups], Some(*packing));
            works.push(fused.work(work, DType::F32, geometry.places() * filters));
            layers.push(Layer { geometry, filters, groups: conv.groups, packing: *packing });
            epilogues.push((fused, own.start - 1));
            image = Layout::contiguous(&shape).ok()?;
        }
        let cpu = works.iter().map(|work| context.cpu_for_work(work)).max_by_key(|cpu| cpu.threads())?;
        let bands = Bands::new(cpu, &layers).filter(|_| inputs[0].dtype == DType::F32)?;
        let scratch = bands.scratch(epilogues.iter().map(|(fused, _)| fused.scratch()).max()?);
        // Only the first input and the last output leave the cache.
        let bytes = (inputs[0].layout.len() as f32 + image.len() as f32) * 4.0 / works.len() as f32;
        let work = works.into_iter().map(|work| Work { bytes, ..work }).collect();
        Some(Staging::new(inputs, context).dense_in(0, order.iter().copied()).bind(|_| {
            let step = Step::new(shapes, move |call| {
                let lend = |layer: usize, then: &mut dyn FnMut(&[u8], &nd4r_kernels::gemm::Epilogue<'_>)| {
                    let (fused, inputs) = (&epilogues[layer].0, &call.inputs[epilogues[layer].1..]);
                    fused.with(inputs, |epilogue| then(inputs[1].bytes, epilogue));
                };
                bands.run(call.inputs[0].bytes, &lend, call.outputs[0], call.scratch);
                Ok(())
            });
            Step { work, ..step? }.with_scratch(scratch).in_order(0, &order)
        }))
    }
}

impl Op for BandedConvs {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let expected = self.stages().last().map(|(_, own)| own.end);
        ensure!(
            expected == Some(inputs.len()),
            "the layers take {expected:?} inputs, but there are {}",
            inputs.len()
        );
        self.stages().try_fold([inputs[0]].into(), |image: PerOutput<_>, (layer, own)| {
            layer.types(&[&image[..], &inputs[own]].concat())
        })
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        self.stages().try_fold(Inferred::one(inputs[0].shape()), |image, (layer, own)| {
            let layout = Layout::contiguous(&image.shapes()[0])?;
            layer.infer(&[&[Fact { layout: &layout, value: None, ..inputs[0] }], &inputs[own]].concat())
        })
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        self.in_bands(inputs, shapes, context).unwrap_or_else(|| {
            let (mut pipeline, mut image) = (Pipeline::new(inputs), 0);
            for (layer, own) in self.stages() {
                image =
                    pipeline.add(layer, &[image].into_iter().chain(own).collect::<Vec<_>>(), context)?.start;
            }
            Ok(pipeline.finish(&[image]).into())
        })
    }

    fn label(&self) -> String {
        self.layers.iter().map(Op::label).collect::<Vec<_>>().join(">")
    }
}
