//! Convolution: which algorithm serves which weights, and the direct one.
//!
//! A direct convolution is one product, whose left operand has a row for each place of the window. The rows
//! overlap in memory, so nothing is copied but the input itself, and that only to pad it.

use nd4r_indexing::Layout;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Geometry, depthwise, slide, winograd::Winograd};
use crate::{
    Cpu, copy,
    gemm::{self, Axes, Epilogue, LINE, Matrix, Product, Right, Source, Target},
};

/// A planned convolution of a channels-last input into a channels-last output.
pub struct Convolution {
    cpu: Cpu,
    dtype: DType,
    geometry: Geometry,
    algorithm: Algorithm,
}

/// The weights of a [`Convolution`].
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// `[filters, channels / groups, kernel...]` with any strides.
    Strided(&'a Layout),
    /// What [`Packing::pack`] has made.
    Packed(Packing),
}

/// A form of the weights, which settles the algorithm. It serves inputs of every size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// The panels of a direct product.
    Panels,
    /// Channels innermost, for a filter per channel.
    Depthwise,
    /// Winograd's F(4×4, 3×3): 4 times fewer products, from 4 times the bytes.
    Winograd4,
    /// The same from weights of the original size, which are transformed as they are used.
    Winograd4Taps,
    /// Winograd's form of a wide window with a stride of two over few channels, and then the panels.
    WinogradStem,
}

#[expect(clippy::large_enum_variant, reason = "there is one to a step, and most are large")]
enum Algorithm {
    Direct(Product),
    /// The one filter is the left operand, so that the lanes run along the rows of the image.
    Filter(Product),
    /// Holds the layout, channels last, of weights that are yet to be packed.
    Depthwise(Option<Layout>),
    /// Holds the direct product too, for inputs that are not finite.
    Winograd(Winograd, Product),
}

impl Packing {
    /// The best form for inputs like `likely`, or `None` if packing does not help.
    pub fn choose(dtype: DType, likely: &Geometry, filters: usize, groups: usize) -> Option<Self> {
        let tiles = if Self::Winograd4.serves(dtype, likely, filters, groups) {
            likely.winograd_sizes()[0]
        } else {
            0
        };
        // Each point must be used often enough to pay for the larger weights, which come from main memory.
        let winograd = [(Self::Winograd4Taps, (4..9).contains(&tiles)), (Self::Winograd4, tiles >= 9)];
        let worthwhile = winograd.into_iter().filter(|form| form.1).map(|form| form.0);
        let mut forms = worthwhile.chain([Self::WinogradStem, Self::Depthwise, Self::Panels]);
        forms
            .find(|form| form.serves(dtype, likely, filters, groups))
            .filter(|_| likely.channels * filters > 1)
    }

    /// Whether this form can hold such weights. The size of the input does not matter.
    pub fn serves(self, dtype: DType, geometry: &Geometry, filters: usize, groups: usize) -> bool {
        match self {
            Self::Panels => true,
            Self::Depthwise => dtype.is_float() && groups > 1 && [geometry.channels, filters] == [groups; 2],
            Self::Winograd4 | Self::Winograd4Taps | Self::WinogradStem => {
                dtype == DType::F32 && groups == 1 && Winograd::serves(self, geometry, filters)
            }
        }
    }

    /// The size of packed weights of shape `[filters, channels / groups, kernel...]`. It saturates.
    pub fn bytes(self, dtype: DType, shape: &[usize], groups: usize) -> usize {
        let (filters, depth) = (shape[0], shape[1..].iter().product());
        match self {
            Self::Winograd4 => gemm::packed_bytes(dtype, 36, depth / 9, filters),
            Self::WinogradStem => {
                Winograd::stem_bytes(filters, shape[1]).saturating_add(Self::Panels.bytes(dtype, shape, 1))
            }
            Self::Depthwise => filters * depth * dtype.size(),
            Self::Panels | Self::Winograd4Taps => gemm::packed_bytes(dtype, groups, depth, filters / groups),
        }
    }

    /// Packs weights that this form [serves](Self::serves). Returns false if it turns out unfit for their
    /// values: Winograd would spread an infinity or NaN to other outputs.
    pub fn pack(
        self,
        cpu: &Cpu,
        dtype: DType,
        layout: &Layout,
        groups: usize,
        source: &[u8],
        target: &mut [u8],
    ) -> bool {
        match self {
            Self::Winograd4 => return Winograd::pack_points(cpu, layout, source, target),
            Self::WinogradStem => {
                let (points, panels) =
                    target.split_at_mut(Winograd::stem_bytes(layout.shape()[0], layout.shape()[1]));
                Self::Panels.pack(cpu, dtype, layout, 1, source, panels);
                return Winograd::pack_stem(layout, source, points);
            }
            Self::Winograd4Taps => {
                let taps_last = Matrix { depth: layout.axes().skip(1).collect(), ..filter_matrix(layout, 1) };
                gemm::pack(cpu, dtype, &taps_last, source, target);
            }
            Self::Depthwise => copy::pack(cpu, source, dtype, &channels_last(layout), target, dtype),
            Self::Panels => gemm::pack(cpu, dtype, &filter_matrix(layout, groups), source, target),
        }
        true
    }
}

fn channels_last(weights: &Layout) -> Layout {
    let order: Vec<usize> = (1..weights.rank()).chain([0]).collect();
    weights.permute(&order).expect("each axis appears once")
}

/// The weights as a matrix for each group, whose depth runs over taps and then channels, as the input does.
pub(crate) fn filter_matrix(weights: &Layout, groups: usize) -> Matrix {
    let (per_group, step) = (weights.shape()[0] / groups, weights.strides()[0]);
    Matrix {
        start: weights.offset(),
        batches: Axes::one(groups, step.wrapping_mul(per_group as isize)),
        outer: Axes::one(per_group, step),
        depth: weights.axes().skip(2).chain(weights.axes().nth(1)).collect(),
    }
}

impl Convolution {
    /// Plans a convolution with `filters` output channels in `groups` groups.
    ///
    /// # Panics
    /// If the weights do not fit the geometry, or `dtype` is a 16-bit float.
    pub fn new(
        cpu: &Cpu,
        dtype: DType,
        geometry: Geometry,
        filters: usize,
        groups: usize,
        weights: Weights<'_>,
    ) -> Self {
        let windows = windows(&geometry, groups);
        let direct = |right| Product::with_target(cpu, dtype, windows.clone(), right, Target::SideBySide);
        let algorithm = match weights {
            Weights::Strided(layout) if Packing::Depthwise.serves(dtype, &geometry, filters, groups) => {
                Algorithm::Depthwise(Some(channels_last(layout)))
            }
            Weights::Strided(layout) => {
                Algorithm::Direct(direct(Right::Strided(filter_matrix(layout, groups))))
            }
            Weights::Packed(packing) => {
                assert!(packing.serves(dtype, &geometry, filters, groups));
                match packing {
                    Packing::Winograd4 | Packing::Winograd4Taps => {
                        let (outer, depth) = (Axes::one(filters, 0), Axes::one(windows.depth.count(), 0));
                        let recovered = Right::Strided(Matrix { outer, depth, ..Matrix::default() });
                        Algorithm::Winograd(Winograd::new(cpu, packing, geometry, filters), direct(recovered))
                    }
                    Packing::WinogradStem => Algorithm::Winograd(
                        Winograd::new(cpu, packing, geometry, filters),
                        direct(Right::Packed { columns: filters }),
                    ),
                    Packing::Depthwise => Algorithm::Depthwise(None),
                    Packing::Panels => Algorithm::Direct(direct(Right::Packed { columns: filters / groups })),
                }
            }
        };
        Self { cpu: cpu.clone(), dtype, geometry, algorithm }
    }

    /// Plans a convolution of one channel with one filter, which is several times faster than [`new`](Self::new)
    /// would make it. Its epilogue may not have an [`Addend::Row`](gemm::Addend::Row).
    pub fn of_one_filter(cpu: &Cpu, dtype: DType, geometry: Geometry, weights: &Layout) -> Self {
        let (images, [depth, height, width], taps) = strides(&geometry);
        let (batches, outer) = (Axes::from_iter([images, depth, height]), Axes::one(width.0, width.1));
        let filter = Matrix { batches: Axes::one(batches.count(), 0), ..filter_matrix(weights, 1) };
        let windows = Matrix { start: 0, batches, outer, depth: Axes::from_iter(taps) };
        let algorithm = Algorithm::Filter(Product::new(cpu, dtype, filter, Right::Strided(windows)));
        Self { cpu: cpu.clone(), dtype, geometry, algorithm }
    }

    /// The scratch bytes that [`run`](Self::run) needs, if the activation needs `activation`. It saturates.
    pub fn scratch(&self, activation: usize) -> usize {
        let direct = |product: &Product| {
            self.geometry.padded_bytes(self.dtype.size()).saturating_add(product.scratch(activation))
        };
        match &self.algorithm {
            Algorithm::Direct(product) | Algorithm::Filter(product) => direct(product),
            Algorithm::Depthwise(unpacked) => {
                let weights = unpacked.as_ref().map_or(0, |layout| layout.len() * self.dtype.size());
                weights.next_multiple_of(LINE) + self.cpu.scratch_for(activation)
            }
            Algorithm::Winograd(winograd, product) => winograd.scratch(activation).max(direct(product)),
        }
    }

    /// Convolves `x` into `out`, through `epilogue`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes.
    pub fn run(&self, x: &[u8], weights: &[u8], out: &mut [u8], epilogue: &Epilogue<'_>, scratch: &mut [u8]) {
        let Self { cpu, dtype, geometry, algorithm } = self;
        match algorithm {
            Algorithm::Direct(product) => {
                let (x, scratch) = geometry.padded(cpu, dtype.size(), x, scratch);
                product.run(x, weights, out, epilogue, scratch);
            }
            Algorithm::Filter(product) => {
                let (x, scratch) = geometry.padded(cpu, dtype.size(), x, scratch);
                product.run(weights, x, out, epilogue, scratch);
            }
            Algorithm::Depthwise(None) => self.depthwise([x, weights], out, epilogue, scratch),
            Algorithm::Depthwise(Some(layout)) => {
                let len = layout.len() * dtype.size();
                let (packed, scratch) = scratch.split_at_mut(len.next_multiple_of(LINE));
                copy::pack(cpu, weights, *dtype, layout, &mut packed[..len], *dtype);
                self.depthwise([x, packed], out, epilogue, scratch);
            }
            Algorithm::Winograd(winograd, product) => {
                if !winograd.run(x, weights, out, epilogue, scratch) {
                    let (x, scratch) = geometry.padded(cpu, dtype.size(), x, scratch);
                    let recover = |ranges, panels: &mut [u8]| winograd.recover(weights, ranges, panels);
                    let source = winograd.panels(weights).map_or(Source::Made(&recover), Source::Bytes);
                    product.run_from(x, source, out, epilogue, scratch);
                }
            }
        }
    }

    fn depthwise(&self, inputs: [&[u8]; 2], out: &mut [u8], epilogue: &Epilogue<'_>, scratch: &mut [u8]) {
        let Self { cpu, dtype, geometry, .. } = self;
        if *dtype != DType::F32 || !depthwise::try_run(cpu, geometry, inputs, out, epilogue, scratch) {
            slide::depthwise(cpu, *dtype, geometry, inputs, out, epilogue, scratch);
        }
    }
}

/// The size and stride of an axis.
type Strided = (usize, isize);

/// The images, the places of the window and its taps, as axes of the padded input.
fn strides(geometry: &Geometry) -> (Strided, [Strided; 3], [Strided; 3]) {
    let (mut places, mut taps, mut stride) = ([(1, 0); 3], [(1, 0); 3], geometry.channels);
    for (index, axis) in geometry.axes.iter().enumerate().rev() {
        places[index] = (axis.output, stride.wrapping_mul(axis.stride) as isize);
        taps[index] = (axis.kernel, stride.wrapping_mul(axis.dilation) as isize);
        stride *= axis.padded();
    }
    ((geometry.batch, stride as isize), places, taps)
}

/// The padded input as a matrix for each group, with a window in each row.
pub(crate) fn windows(geometry: &Geometry, groups: usize) -> Matrix {
    let ((images, places, taps), channels) = (strides(geometry), geometry.channels / groups);
    Matrix {
        start: 0,
        batches: Axes::one(groups, channels as isize),
        outer: [images].into_iter().chain(places).collect(),
        depth: taps.into_iter().chain([(channels, 1)]).collect(),
    }
}
