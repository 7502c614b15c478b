//! Matrix products and convolutions on the 8-bit kernel.

use std::sync::Arc;

use nd4r_indexing::{Layout, Shape, element_count};
use nd4r_kernels::{
    gemm::{self, Codes, Filters, Meaning},
    window::{Axis, Geometry},
};
use nd4r_memory::Buffer;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, Packed, PerOutput, Prepared, Result, Staging, View,
    contraction::{Epilogue, Output, matmul_shape},
    cost::Work,
    ensure,
    window::{Conv, Window, channels_last},
};

/// A layer over 8-bit codes minus their zero points, summed exactly in `int32`.
///
/// The inputs are the codes, the weights, the zero point of each, the `float32` scale of each if it is `scaled`,
/// a convolution's bias if it has one, and the addends of the epilogue. The weights' zero point and scale have one
/// element, or one for each column or filter, in any shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IntegerProduct {
    /// What is computed.
    pub layer: Layer,
    /// Whether the sums are multiplied by both scales, into `float32`.
    pub scaled: bool,
    /// What is done to the result.
    pub epilogue: Epilogue,
    /// What the weights were, once they have been prepared.
    pub packed: Option<PackedWeights>,
}

/// What an [`IntegerProduct`] computes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one to an op")]
pub enum Layer {
    /// A product with a matrix on the right.
    MatMul,
    /// A convolution. The fields are those of [`Conv`].
    #[expect(missing_docs, reason = "they are described there")]
    Conv { window: Window, groups: usize, bias: bool },
}

/// The weights of an [`IntegerProduct`] before they were packed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackedWeights {
    /// Their shape.
    pub shape: Shape,
    /// Whether all their zero points lie in the middle of the type's range.
    pub symmetric: bool,
}

/// The places of the inputs.
const WEIGHTS: usize = 1;
const ZEROS: [usize; 2] = [2, 3];
const SCALES: [usize; 2] = [4, 5];

impl Op for IntegerProduct {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let expected =
            (self.parameters().end + usize::from(self.has_bias())).saturating_add(self.epilogue.addends);
        ensure!(inputs.len() == expected, "expected {expected} inputs, found {}", inputs.len());
        for (&codes, zero) in inputs.iter().zip(ZEROS.map(|zero| inputs[zero])) {
            ensure!(
                matches!(codes, DType::U8 | DType::I8),
                "the codes must be uint8 or int8, but are {codes}"
            );
            ensure!(zero == codes, "the zero point of {codes} codes has type {zero}");
        }
        let results: Vec<_> = [self.sums()].iter().chain(&inputs[SCALES[0]..]).copied().collect();
        self.epilogue.types(&results, results.len() - self.epilogue.addends, false)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let weights = self.weights(inputs);
        let (filters, count) = self.filters(weights)?;
        if self.packed.is_some() {
            let (expected, found) = ([filters.packed_bytes()], inputs[WEIGHTS].shape());
            ensure!(found == expected, "expected packed weights of shape {expected:?}, found {found:?}");
        }
        for input in self.parameters() {
            let (found, most) = (inputs[input].layout.len(), if input % 2 == WEIGHTS { count } else { 1 });
            ensure!(
                found == 1 || found == most,
                "expected 1 or {most} scales and zero points, found {found}"
            );
        }
        self.epilogue.infer(self.shape(inputs)?, inputs)
    }

    fn prepare(
        &self,
        constants: &[Option<View<'_>>],
        _: &[Option<&[usize]>],
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let (Some(weights), None) = (constants[WEIGHTS], &self.packed) else { return Ok(None) };
        let filters = self.filters(weights.shape())?.0;
        let mut buffer = Buffer::zeroed(filters.packed_bytes())?;
        let cpu = context.cpu_for(weights.layout.len());
        filters.pack(cpu, weights.dtype, &self.filters_first(weights.layout), weights.bytes, &mut buffer);
        let middle = if weights.dtype == DType::U8 { 128.0 } else { 0.0 };
        let symmetric =
            constants[ZEROS[WEIGHTS]].is_some_and(|zeros| zeros.scalars().all(|it| it.real() == middle));
        let op =
            Self { packed: Some(PackedWeights { shape: weights.shape().into(), symmetric }), ..self.clone() };
        Ok(Some(Prepared {
            op: Arc::new(op),
            packed: vec![Packed { input: WEIGHTS, dtype: weights.dtype, buffer }],
        }))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (x, weights, shape) = (inputs[0], self.weights(inputs), self.shape(inputs)?);
        let (filters, count) = self.filters(weights)?;
        let (geometry, groups, order) = match &self.layer {
            Layer::MatMul => {
                let batch = x.shape()[..x.rank() - 1].iter().product();
                (Geometry { batch, channels: weights[0], axes: [Axis::UNIT; 3] }, 1, (0..x.rank()).collect())
            }
            Layer::Conv { window, groups, .. } => {
                (window.geometry(x.shape(), &weights[2..], false)?, *groups, channels_last(x.rank()))
            }
        };
        let meaning = Meaning {
            signed_input: x.dtype == DType::I8,
            signed_weights: inputs[WEIGHTS].dtype == DType::I8,
            symmetric: self.packed.as_ref().is_some_and(|packed| packed.symmetric),
            scaled: self.scaled,
        };
        // The epilogue takes the type of the result from the first input.
        let mut results = inputs.to_vec();
        results[0].dtype = self.sums();
        let output = Output {
            shape: &shape,
            order: Some(&order),
            row_axis: order.last().copied().filter(|_| count > 1),
        };
        self.epilogue.bind(&results, shapes, context, output, |mut fused| {
            let mut staging = Staging::new(inputs, context).dense_in(0, order.iter().copied());
            staging = self
                .parameters()
                .chain(self.packed.iter().map(|_| WEIGHTS))
                .fold(staging, Staging::contiguous);
            if self.has_bias() {
                staging = staging.contiguous(self.parameters().end);
                fused.add_bias(self.parameters().end);
            }
            let sizes =
                [groups, geometry.places(), weights.iter().product::<usize>() / count, count / groups];
            let work = fused.work(
                cheaper(Work::product(DType::F32, sizes, true)),
                DType::F32,
                geometry.places() * count,
            );
            let cpu = context.cpu_for_work(&work).clone();
            let plan = gemm::IntegerProduct::new(&cpu, geometry, filters, meaning);
            let unpacked = self.packed.is_none().then(|| self.filters_first(inputs[WEIGHTS].layout));
            let packing = if unpacked.is_some() { filters.packed_bytes() } else { 0 };
            let scratch = plan.scratch(fused.scratch()).saturating_add(packing);
            staging.bind(|_| {
                let step = fused.step_with_inputs(&shape, scratch, move |inputs, out, epilogue, scratch| {
                    let ((packed, scratch), View { dtype, bytes: mut weights, .. }) =
                        (scratch.split_at_mut(packing), inputs[WEIGHTS]);
                    if let Some(layout) = &unpacked {
                        filters.pack(&cpu, dtype, layout, weights, packed);
                        weights = packed;
                    }
                    let scales =
                        SCALES.map(|scale| if meaning.scaled { inputs[scale].data() } else { &[1.0][..] });
                    let operands = Codes {
                        input: inputs[0].bytes,
                        weights,
                        input_zero: inputs[ZEROS[0]].bytes[0],
                        weight_zeros: inputs[ZEROS[WEIGHTS]].bytes,
                        input_scale: scales[0][0],
                        weight_scales: scales[WEIGHTS],
                    };
                    plan.run(operands, out, epilogue, scratch);
                });
                step?.with_work(work).in_order(0, &order)
            })
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        inputs[inputs.len() - self.epilogue.addends..].iter().chain(&inputs[..1]).copied().max()
    }

    fn label(&self) -> String {
        self.epilogue.label(if self.layer == Layer::MatMul { "IntegerMatMul" } else { "IntegerConv" })
    }
}

impl IntegerProduct {
    /// The inputs that are zero points and scales.
    fn parameters(&self) -> std::ops::Range<usize> {
        ZEROS[0]..1 + if self.scaled { SCALES[WEIGHTS] } else { ZEROS[WEIGHTS] }
    }

    fn has_bias(&self) -> bool {
        matches!(self.layer, Layer::Conv { bias: true, .. })
    }

    fn sums(&self) -> DType {
        if self.scaled { DType::F32 } else { DType::I32 }
    }

    fn weights<'a>(&'a self, inputs: &[Fact<'a>]) -> &'a [usize] {
        self.packed.as_ref().map_or(inputs[WEIGHTS].shape(), |packed| &packed.shape)
    }

    /// Checks the shape of the weights, and gives the number of columns or filters too.
    fn filters(&self, weights: &[usize]) -> Result<(Filters, usize)> {
        ensure!(element_count(weights)? > 0, "the weights {weights:?} are empty");
        match (&self.layer, weights) {
            (Layer::MatMul, &[depth, columns]) => Ok((Filters::new(&[columns, depth], 1), columns)),
            (&Layer::Conv { groups, .. }, &[count, _, _, ..]) if count.is_multiple_of(groups) => {
                Ok((Filters::new(weights, groups), count))
            }
            _ => Err(crate::invalid!("weights of shape {weights:?} do not fit {:?}", self.layer)),
        }
    }

    fn filters_first(&self, weights: &Layout) -> Layout {
        if self.layer == Layer::MatMul { weights.clone().transposed() } else { weights.clone() }
    }

    /// The shape of the result before the epilogue.
    fn shape(&self, inputs: &[Fact<'_>]) -> Result<Shape> {
        let Layer::Conv { window, groups, bias } = self.layer.clone() else {
            return matmul_shape(inputs[0].shape(), self.weights(inputs));
        };
        let layout = &Layout::contiguous(self.weights(inputs))?;
        let mut own = vec![inputs[0], Fact { layout, ..inputs[WEIGHTS] }];
        own.extend(inputs.get(self.parameters().end).filter(|_| bias));
        Ok(Conv { window, groups, bias, ..Conv::default() }.infer(&own)?.shapes()[0].clone())
    }
}

/// Bytes are multiplied twice as fast as floats.
fn cheaper(mut work: Work) -> Work {
    work.operations /= 2.0;
    work.weights /= 4.0;
    work
}
