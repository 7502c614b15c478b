//! What work convolution and pooling are.

use nd4r_kernels::window::{Geometry, Packing};
use nd4r_types::DType;

use crate::cost::{Kernel, Work};

/// A convolution with so many filters, whose weights are in the form given or else as the model has them.
pub(super) fn convolution(
    dtype: DType,
    geometry: &Geometry,
    [filters, groups]: [usize; 2],
    packing: Option<Packing>,
) -> Work {
    let (places, taps, channels) = (geometry.places(), geometry.taps(), geometry.channels / groups);
    let direct =
        Work::product(dtype, [groups, places, channels.saturating_mul(taps), filters / groups], true);
    let direct = Work { bytes: bytes(dtype, geometry, filters), ..direct };
    let depthwise = Packing::Depthwise.serves(dtype, geometry, filters, groups);
    let from_taps = match packing {
        Some(Packing::Winograd4 | Packing::WinogradStem) => false,
        Some(Packing::Winograd4Taps) => true,
        None | Some(Packing::Depthwise) if depthwise => {
            // Its weights are too few to count apart.
            let work = slide(Kernel::Depthwise, dtype, geometry);
            return Work { bytes: work.bytes + direct.weights, flops: direct.flops, ..work };
        }
        // The lanes of a lone filter run along the rows of the image.
        None if geometry.channels == 1 && filters == 1 => {
            return Work { bytes: direct.bytes, ..Work::product(dtype, [1, 1, taps, places], false) };
        }
        _ if taps == 1 || direct.kernel == Kernel::ThinLayer => return direct,
        _ => {
            let pieces = if groups == 1 { taps / geometry.axes[2].kernel } else { taps };
            return Work { kernel: Kernel::Convolution, rows: direct.items * pieces as f32, ..direct };
        }
    };
    let [tiles, channels] = geometry.winograd_sizes();
    // Transforming the taps adds a quarter.
    let rows = if from_taps { tiles.div_ceil(4) * 5 } else { tiles };
    let points = Work::product(dtype, [36, rows, channels, filters], true);
    let weights = if from_taps { direct.weights } else { points.weights };
    let items = 36.0 * tiles as f32 * (channels + filters) as f32;
    Work { kernel: Kernel::Winograd, items, weights, bytes: direct.bytes, flops: direct.flops, ..points }
}

/// A window that keeps the channels apart.
pub(super) fn slide(kernel: Kernel, dtype: DType, geometry: &Geometry) -> Work {
    let (rows, taps) = (geometry.places() as f32, geometry.taps());
    let items = rows * (geometry.channels as f32 * dtype.size() as f32 / 32.0).ceil() * 8.0;
    let flops = geometry.places().saturating_mul(geometry.channels).saturating_mul(taps);
    let work = Work::new(kernel, 0).flops(flops);
    Work {
        operations: items * taps as f32,
        items,
        rows,
        bytes: bytes(dtype, geometry, geometry.channels),
        ..work
    }
}

/// Adding the taps of every place onto an image.
pub(super) fn fold(dtype: DType, geometry: &Geometry) -> Work {
    let runs = geometry.places().saturating_mul(geometry.taps());
    let terms = runs.saturating_mul(geometry.channels);
    let nanos = (terms / 8).saturating_add(runs / geometry.axes[2].kernel * 4);
    let bytes = bytes(dtype, geometry, geometry.channels.saturating_mul(geometry.taps()));
    Work { bytes, ..Work::compute(nanos, 0).flops(terms) }
}

/// The bytes of the input, and of an output with so many channels.
fn bytes(dtype: DType, geometry: &Geometry, channels: usize) -> f32 {
    let pixels: f32 = geometry.axes.iter().map(|axis| axis.input as f32).product();
    let input = geometry.batch as f32 * pixels * geometry.channels as f32;
    (input + geometry.places() as f32 * channels as f32) * dtype.size() as f32
}
