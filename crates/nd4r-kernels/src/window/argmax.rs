//! Where the largest element of each window lies.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::DType;

use super::Geometry;
use crate::{Chunks, Cpu, simd::dispatch};

/// Pools the channels-last `x` into its maxima and their `i64` indices, both channels last.
///
/// An index is the sum of each coordinate times its step: image, channel, depth, height and width. The first
/// of equal elements wins, and NaN beats all others. A window that has only padding gives an index of -1.
///
/// # Panics
/// Unless the type is `f32` or `f64` and the buffers fit the geometry.
pub fn pool_with_indices(
    cpu: &Cpu,
    dtype: DType,
    geometry: &Geometry,
    steps: [usize; 5],
    x: &[u8],
    [maxima, indices]: [&mut [u8]; 2],
) {
    const TASK: usize = 4096;
    let per_task = TASK.div_ceil(geometry.channels.max(1));
    let len = per_task * geometry.channels;
    let parts = (Chunks::new(maxima, len * dtype.size()), Chunks::new(cast_slice_mut(indices), len));
    cpu.for_each(parts, |task, out| match dtype {
        DType::F32 => {
            dispatch!(cpu.isa(), _ => search(geometry, steps, task * per_task, x, f32::NEG_INFINITY, out))
        }
        DType::F64 => search(geometry, steps, task * per_task, x, f64::NEG_INFINITY, out),
        _ => panic!("cannot pool {dtype}"),
    });
}

#[inline(always)]
fn search<T: Pod + PartialOrd>(
    &Geometry { channels, axes: [depth, height, width], .. }: &Geometry,
    steps: [usize; 5],
    first: usize,
    x: &[u8],
    lowest: T,
    (maxima, indices): (&mut [u8], &mut [i64]),
) {
    let (x, maxima) = (cast_slice::<_, T>(x), cast_slice_mut::<_, T>(maxima));
    let pixels = maxima.chunks_exact_mut(channels).zip(indices.chunks_exact_mut(channels));
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    for (place, (maxima, indices)) in (first..).zip(pixels) {
        let (row, plane) = (place / width.output, place / width.output / height.output);
        let (image, places) =
            (plane / depth.output, [plane % depth.output, row % height.output, place % width.output]);
        maxima.fill(lowest);
        indices.fill(-1);
        for z in depth.indices(places[0]) {
            for y in height.indices(places[1]) {
                for column in width.indices(places[2]) {
                    let pixel = ((image * depth.input + z) * height.input + y) * width.input + column;
                    let mut own = image * steps[0] + z * steps[2] + y * steps[3] + column * steps[4];
                    for ((most, index), &value) in
                        maxima.iter_mut().zip(&mut *indices).zip(&x[pixel * channels..])
                    {
                        let wins = (value > *most) | (*index < 0) | (is_nan(value) & !is_nan(*most));
                        (*most, *index) = if wins { (value, own as i64) } else { (*most, *index) };
                        own += steps[1];
                    }
                }
            }
        }
    }
}
