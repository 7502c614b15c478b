//! The two forms of Winograd's weights.
//!
//! *Points* are transformed beforehand and take four times the bytes. *Taps* are transformed as they are used. That
//! is as fast only where there are few tiles, which is where a network has most of its weights.

use std::{
    array,
    f32::consts::{FRAC_1_SQRT_2, SQRT_2},
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use fearless_simd::{Simd, prelude::*};
use nd4r_indexing::Layout;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::{LANES, POINTS, Packing, SIDE, Winograd};
use crate::{
    Chunks, Cpu,
    gemm::{self, Axes, LINE, Matrix, load_part, store_part},
    simd::dispatch,
};

pub(super) const TAPS: usize = 9;
/// Where the inner points evaluate.
pub(super) const PLACES: [f32; SIDE - 2] = [FRAC_1_SQRT_2, -FRAC_1_SQRT_2, SQRT_2, -SQRT_2];

type Line = [f32; LANES];

impl Winograd {
    /// Transforms weights whose last two axes have 3 taps into panels for each point. Returns whether they are finite.
    pub(in crate::window) fn pack_points(
        cpu: &Cpu,
        layout: &Layout,
        source: &[u8],
        target: &mut [u8],
    ) -> bool {
        let (channels, depth) = (layout.shape()[1], layout.len() / layout.shape()[0] / TAPS);
        let points = target.chunks_exact_mut(target.len() / POINTS);
        let panels: SmallVec<[_; POINTS]> = points.map(|point| Chunks::new(point, depth * LINE)).collect();
        let (finite, alone, strides) = (AtomicBool::new(true), cpu.one_thread(), layout.strides());
        cpu.for_each(panels, |panel, mut points| {
            // The points lie a power of two apart, so they are gathered here first.
            let (mut taps, mut block_points) = ([[[0; LINE]; TAPS]; LANES], [[0; LANES * LINE]; POINTS]);
            for first in (0..depth).step_by(LANES) {
                let index = [panel * LANES, first % channels, first / channels];
                let corner = index.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
                let block = Matrix {
                    start: layout.offset().wrapping_add_signed(corner),
                    batches: Axes::default(),
                    outer: Axes::one(LANES, strides[0]),
                    depth: [(LANES, strides[1])]
                        .into_iter()
                        .chain(layout.axes().skip(layout.rank() - 2))
                        .collect(),
                };
                gemm::pack(&alone, DType::F32, &block, source, bytemuck::bytes_of_mut(&mut taps));
                if !dispatch!(cpu.isa(), simd => transform_filters(simd, &taps, &mut block_points)) {
                    finite.store(false, Relaxed);
                }
                for (point, lines) in points.iter_mut().zip(&block_points) {
                    point[first * LINE..][..lines.len()].copy_from_slice(lines);
                }
            }
        });
        finite.into_inner()
    }

    /// The direct product's right operand, if it is stored.
    pub(in crate::window) fn panels<'a>(&self, weights: &'a [u8]) -> Option<&'a [u8]> {
        (self.packing == Packing::WinogradStem)
            .then(|| &weights[Self::stem_bytes(self.filters, self.geometry.channels)..])
    }

    /// Undoes packing for part of the direct product's right operand.
    #[cold]
    pub(in crate::window) fn recover(
        &self,
        weights: &[u8],
        [depth, columns]: [Range<usize>; 2],
        panels: &mut [u8],
    ) {
        let (weights, channels) = (weights.as_chunks::<LINE>().0, self.geometry.channels);
        let places = (columns.start / LANES..).flat_map(|panel| depth.clone().map(move |k| (panel, k)));
        for (line, (panel, k)) in panels.as_chunks_mut::<LINE>().0.iter_mut().zip(places) {
            let (tap, channel) = (k / channels % TAPS, k / channels / TAPS * channels + k % channels);
            *line = match self.packing == Packing::Winograd4Taps {
                true => weights[(panel * channels + channel) * TAPS + tap],
                false => tap_from(tap, |point| {
                    weights[(point * (self.filters / LANES) + panel) * self.depth + channel]
                }),
            };
        }
    }
}

fn tap_from(tap: usize, point: impl Fn(usize) -> [u8; LINE]) -> [u8; LINE] {
    // The outer taps are points themselves, and the middle one is a difference of two.
    let terms =
        [[(0, 1.0), (0, 0.0)], [(1, FRAC_1_SQRT_2), (2, -FRAC_1_SQRT_2)], [(SIDE - 1, 1.0), (0, 0.0)]];
    let (mut sum, mut scale) = ([0f32; LANES], [0f32; LANES]);
    for (y, down) in terms[tap / 3] {
        for (x, across) in terms[tap % 3] {
            for (lane, point) in bytemuck::cast::<_, Line>(point(y * SIDE + x)).into_iter().enumerate() {
                sum[lane] += down * across * point;
                scale[lane] += (down * across * point).abs();
            }
        }
    }
    // A tap of zero must come back as zero, since it turns an infinity into NaN.
    let exact =
        |lane: usize| if sum[lane].abs() <= 4.0 * f32::EPSILON * scale[lane] { 0.0 } else { sum[lane] };
    bytemuck::cast::<Line, _>(array::from_fn(exact))
}

/// Writes the points of a panel of filters for some channels. Returns whether they are finite.
#[inline(always)]
fn transform_filters<S: Simd>(
    simd: S,
    taps: &[[[u8; LINE]; TAPS]],
    points: &mut [[u8; LANES * LINE]],
) -> bool {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut rows, mut poison) = ([[zero; 3]; SIDE], zero);
    for (channel, taps) in taps.iter().enumerate() {
        for lane in (0..LINE).step_by(S::u8s::LEN) {
            for x in 0..3 {
                let mut column = [zero; 3];
                for (y, tap) in column.iter_mut().enumerate() {
                    *tap = load_part(simd, &taps[3 * y + x][lane..]);
                }
                for (row, value) in rows.iter_mut().zip(spread::<S>(column)) {
                    row[x] = value;
                }
            }
            for (&row, points) in rows.iter().zip(points.chunks_exact_mut(SIDE)) {
                let mut sum = zero;
                for (point, value) in points.iter_mut().zip(spread::<S>(row)) {
                    store_part(value, &mut point[channel * LINE + lane..][..S::u8s::LEN]);
                    sum += value;
                }
                poison += sum * zero;
            }
        }
    }
    poison.reduce_sum() == 0.0
}

/// Takes a row or column of a filter to its points. Their scales are left to the output's transform, where they
/// cost nothing.
#[inline(always)]
pub(super) fn spread<S: Simd>([first, middle, last]: [S::f32s; 3]) -> [S::f32s; SIDE] {
    let (near_even, far_even) = (last.mul_add(0.5, first), last.mul_add(2.0, first));
    let (near_odd, far_odd) = (middle * PLACES[0], middle * PLACES[2]);
    [first, near_even + near_odd, near_even - near_odd, far_even + far_odd, far_even - far_odd, last]
}
