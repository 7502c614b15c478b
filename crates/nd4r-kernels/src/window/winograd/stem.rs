//! The weights of a first layer with a stride of two.
//!
//! Its even and odd rows and columns are taken as four times the channels, under a window half as wide and of stride
//! one. A 7×7 window over 3 channels thus becomes 4×4 over 12, and takes 48 products for each output in place of 147.

use nd4r_indexing::Layout;
use nd4r_types::DType;

use super::{LANES, POINTS, SIDE, Winograd, weights::PLACES};
use crate::gemm;

impl Winograd {
    /// The size of the points of `[filters, channels, ...]` weights.
    pub(in crate::window) fn stem_bytes(filters: usize, channels: usize) -> usize {
        gemm::packed_bytes(DType::F32, POINTS, 4 * channels, filters)
    }

    /// Transforms the weights into panels for each point. Returns whether they are finite.
    pub(in crate::window) fn pack_stem(layout: &Layout, source: &[u8], target: &mut [u8]) -> bool {
        let (shape, strides) = (layout.shape(), layout.strides());
        let (filters, channels, kernel) = (shape[0], shape[1], shape[shape.len() - 1]);
        let tap = |index: [usize; 4]| {
            let strides = strides[..2].iter().chain(&strides[shape.len() - 2..]);
            let offset = index.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
            f32::from_ne_bytes(source.as_chunks().0[layout.offset().wrapping_add_signed(offset)])
        };
        // What a tap of the halved window counts for at each point.
        let shares: [[f32; 4]; SIDE] = std::array::from_fn(|point| {
            std::array::from_fn(|tap| match PLACES.get(point.wrapping_sub(1)) {
                Some(place) => place.powi(tap as i32),
                None => f32::from(tap == if point == 0 { 0 } else { kernel.div_ceil(2) - 1 }),
            })
        });
        let (target, mut finite) = (target.as_chunks_mut().0, true);
        for (filter, k) in (0..filters).flat_map(|filter| (0..4 * channels).map(move |k| (filter, k))) {
            let (phase, channel, mut rows) = (k / channels, k % channels, [[0.0; SIDE]; 4]);
            for y in (phase / 2..kernel).step_by(2) {
                for x in (phase % 2..kernel).step_by(2) {
                    let tap = tap([filter, channel, y, x]);
                    rows[y / 2].iter_mut().zip(shares).for_each(|(sum, shares)| *sum += tap * shares[x / 2]);
                }
            }
            for point in 0..POINTS {
                let value: f32 =
                    rows.iter().zip(shares[point / SIDE]).map(|(row, it)| row[point % SIDE] * it).sum();
                let line = (point * (filters / LANES) + filter / LANES) * 4 * channels + k;
                target[line * LANES + filter % LANES] = value.to_ne_bytes();
                finite &= value.is_finite();
            }
        }
        finite
    }
}
