//! Depthwise convolution in `f32` with the common widths of window.
//!
//! Lanes run along the channels. A row of taps stays in registers while a row of the input passes, and each
//! vector of that is loaded once for all the places whose windows hold it.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};

use super::{Axis, Geometry};
use crate::{
    Cpu, Isa,
    gemm::{Epilogue, LINE, Rows, load, prefetch, store},
    simd::{dispatch, unrolled, vector_bytes},
};

/// The places in a block. With 7 taps and the input, their sums fill 16 registers.
const PLACES: usize = 8;

/// About the output of a task that takes whole pixels, and the width of one that takes some channels of all.
const TASK_BYTES: usize = 16 << 10;
const CHANNEL_BYTES: usize = 256;

/// A larger input is fetched, at least so many bytes ahead.
const CACHED_BYTES: usize = 400 << 10;
const AHEAD: usize = 1 << 10;

type Loop = unsafe fn(Isa, &Job<'_>, Range<usize>, Range<usize>);

/// Does what [`slide::depthwise`](super::slide::depthwise) does, or returns false if there is no loop for the window.
pub(super) fn try_run(
    cpu: &Cpu,
    geometry: &Geometry,
    [x, weights]: [&[u8]; 2],
    out: &mut [u8],
    epilogue: &Epilogue<'_>,
    scratch: &mut [u8],
) -> bool {
    let (&Geometry { batch, channels, axes: [depth, height, width] }, isa) = (geometry, cpu.isa());
    let pixel = channels * size_of::<f32>();
    let blocks: Loop = match (width.kernel, width.stride) {
        _ if depth != Axis::UNIT || width.dilation != 1 || pixel < isa.vector_bytes() || out.is_empty() => {
            return false;
        }
        (3, 1) => blocks::<3, 1>,
        (3, 2) => blocks::<3, 2>,
        (5, 1) => blocks::<5, 1>,
        (5, 2) => blocks::<5, 2>,
        (7, 1) => blocks::<7, 1>,
        _ => return false,
    };
    let bytes = |sizes: [usize; 3]| sizes.into_iter().fold(pixel, usize::saturating_mul);
    assert!(x.len() >= bytes([batch, height.input, width.input]));
    assert!(weights.len() >= bytes([1, height.kernel, width.kernel]));
    assert!(out.len() >= bytes([batch, height.output, width.output]));

    let across = width.output.div_ceil(PLACES);
    // It is cut as the product that widened the channels, up to six times, was. A thread then meets the channels or
    // the places that it has just written.
    let (count, parts) = (batch * height.output * across, (pixel / CHANNEL_BYTES).max(1));
    let parts = if 6 * (x.len() / pixel) < channels { parts } else { 1 };
    let own_bytes = TASK_BYTES.min(out.len() / (4 * cpu.threads()));
    let per_task = if parts > 1 { count } else { own_bytes.div_ceil(PLACES * pixel).max(1) };
    let (row_step, streams) =
        ((width.input * pixel).wrapping_mul(height.dilation), parts == 1 && x.len() > CACHED_BYTES);
    let job = Job {
        height,
        width,
        pixel,
        row_step,
        streams,
        across,
        x,
        weights,
        out: Rows::of(out, pixel),
        epilogue,
    };
    let stretches = count.div_ceil(per_task);
    cpu.for_each_with(parts * stretches, scratch, |task, (), scratch| {
        let (part, first) = (task / stretches, task % stretches * per_task);
        let edge = |part: usize| if part == parts { pixel } else { pixel * part / parts / LINE * LINE };
        let (own, bytes) = (first..count.min(first + per_task), edge(part)..edge(part + 1));
        let places = job.first_place(own.start)..job.first_place(own.end);
        // SAFETY: the buffers fit the geometry, and no other task has these bytes of these places.
        unsafe {
            blocks(isa, &job, own, bytes.clone());
            epilogue.activate(job.out.from(places.start, bytes.start), places.len(), bytes.len(), scratch);
        }
    });
    true
}

struct Job<'a> {
    height: Axis,
    width: Axis,
    /// The bytes of all channels at one position.
    pixel: usize,
    /// From one row of taps to the next, in the input.
    row_step: usize,
    /// Whether the input is too large to be in a core's own cache, and tasks take whole pixels.
    streams: bool,
    /// The blocks in a row.
    across: usize,
    x: &'a [u8],
    weights: &'a [u8],
    /// A row for each place.
    out: Rows,
    epilogue: &'a Epilogue<'a>,
}

// SAFETY: the output comes from an exclusive borrow, and tasks write disjoint parts of it.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    fn first_place(&self, block: usize) -> usize {
        block / self.across * self.width.output + block % self.across * PLACES
    }
}

/// Writes `bytes`, which are at least a vector, of each place in some blocks.
///
/// # Safety
/// The buffers must fit the geometry, and those bytes be the caller's to write.
unsafe fn blocks<const TAPS: usize, const STRIDE: usize>(
    isa: Isa,
    job: &Job<'_>,
    blocks: Range<usize>,
    bytes: Range<usize>,
) {
    let Job { height, width, pixel, across, .. } = *job;
    let (row, mut left) = (blocks.start / across, blocks.start % across * PLACES);
    let (mut image, mut y) = (row / height.output, row % height.output);
    let mut place = job.first_place(blocks.start);
    dispatch!(isa, simd => for _ in blocks {
        let (places, rows) = (PLACES.min(width.output - left), height.taps_inside(y));
        // The columns under the block's windows that fall on the input, as bits.
        let before = |end: usize| (1u32 << end.saturating_sub(left * STRIDE).min((places - 1) * STRIDE + TAPS)) - 1;
        let columns = before(width.padding[0] + width.input) & !before(width.padding[0]);
        let top = if rows.is_empty() { 0 } else { image * height.input + height.index(y, rows.start) };
        let corner = (top * width.input + left * STRIDE).wrapping_sub(width.padding[0]);
        let block = Block {
            x: job.x.as_ptr().wrapping_add(corner.wrapping_mul(pixel)),
            weights: job.weights.as_ptr().wrapping_add(rows.start * TAPS * pixel),
            rows: rows.len(),
            columns,
            place,
            places,
        };
        // Blocks cross the rows in an order that hardware does not follow, so each fetches for a later one the rows
        // that no earlier block has read, and its output.
        let (span, new_rows) = (PLACES * pixel, height.stride.min(rows.len()));
        let ahead = span.max(AHEAD);
        let last_row = rows.len().saturating_sub(1).wrapping_mul(job.row_step);
        let (from, to) = (block.x.wrapping_add(last_row).wrapping_add(ahead * STRIDE + TAPS * pixel), job.out.at(place, ahead));
        // Where the last vector overlaps another, it writes the same values again.
        for channel in bytes.clone().step_by(vector_bytes(simd)) {
            if job.streams {
                for byte in (0..PLACES * vector_bytes(simd)).step_by(LINE).map(|byte| channel * PLACES + byte) {
                    prefetch(to.wrapping_add(byte));
                    for row in 0..new_rows.min(2) {
                        let from = from.wrapping_sub(row * job.row_step).wrapping_add(byte * STRIDE);
                        (0..STRIDE).for_each(|line| prefetch(from.wrapping_add(line * LINE)));
                    }
                }
            }
            // SAFETY: the block names only taps on the input and places of the output.
            unsafe { block.run::<_, TAPS, STRIDE>(simd, job, channel.min(bytes.end - vector_bytes(simd))) };
        }
        (place, left) = (place + places, left + places);
        if left == width.output {
            (left, y) = (0, y + 1);
            (image, y) = if y == height.output { (image + 1, 0) } else { (image, y) };
        }
    });
}

/// Neighbouring places in a row.
struct Block {
    /// The first column of the first row of taps that falls on the input. The column itself need not.
    x: *const u8,
    weights: *const u8,
    rows: usize,
    columns: u32,
    place: usize,
    places: usize,
}

impl Block {
    #[inline(always)]
    unsafe fn run<S: Simd, const TAPS: usize, const STRIDE: usize>(
        &self,
        simd: S,
        job: &Job<'_>,
        channel: usize,
    ) {
        let (pixel, zero) = (job.pixel, S::f32s::splat(simd, 0.0));
        let (mut row, mut weights) = (self.x.wrapping_add(channel), self.weights.wrapping_add(channel));
        let mut sums = [zero; PLACES];
        for _ in 0..self.rows {
            let mut taps = [zero; TAPS];
            for tap in &mut taps {
                // SAFETY: the caller's promise.
                *tap = unsafe { load(simd, weights) };
                weights = weights.wrapping_add(pixel);
            }
            // Opaque, or the compiler would keep a flag and an address for each column on the stack.
            let (columns, mut at) = (std::hint::black_box(self.columns), row);
            unrolled!(column in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18] {
                if column < (PLACES - 1) * STRIDE + TAPS && columns & 1 << column != 0 {
                    // SAFETY: the column falls on the input.
                    let value: S::f32s = unsafe { load(simd, at) };
                    for (place, sum) in sums.iter_mut().enumerate() {
                        if let Some(&tap) = taps.get(column.wrapping_sub(place * STRIDE)) {
                            *sum = value.mul_add(tap, *sum);
                        }
                    }
                }
                at = at.wrapping_add(pixel);
            });
            let _ = at;
            row = row.wrapping_add(job.row_step);
        }
        let (first, last) = (self.place * pixel + channel, self.places - 1);
        let mut sums = [sums];
        job.epilogue.apply::<S, f32, true, 1, PLACES>(simd, &mut sums, |_, place| {
            (first + place.min(last) * pixel, channel)
        });
        for (place, sum) in sums[0].into_iter().enumerate() {
            if place <= last {
                // SAFETY: the caller's promise.
                unsafe { store(sum, job.out.at(self.place + place, channel)) };
            }
        }
    }
}
