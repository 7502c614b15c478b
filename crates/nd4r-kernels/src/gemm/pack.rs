//! Copies a right operand into panels.

use std::ops::Range;

use nd4r_indexing::copy::{Axis, Plane};
use nd4r_types::DType;

use super::{LINE, Matrix};
use crate::{Chunks, Cpu, Isa, copy::run_plane, simd::dispatch};

/// The size of `batches` packed matrices. It saturates.
pub fn packed_bytes(dtype: DType, batches: usize, depth: usize, columns: usize) -> usize {
    columns.div_ceil(LINE / dtype.size()).saturating_mul(LINE).saturating_mul(depth).saturating_mul(batches)
}

/// Packs `matrix` into `target`, for products with [`Right::Packed`](super::Right::Packed).
///
/// # Panics
/// If `source` does not hold the matrix, its columns are not evenly spaced, or `target` does not have
/// [`packed_bytes`].
pub fn pack(cpu: &Cpu, dtype: DType, matrix: &Matrix, source: &[u8], target: &mut [u8]) {
    let (size, depth, columns) = (dtype.size(), matrix.depth.count(), matrix.outer.count());
    assert!(matrix.outer.step().is_some());
    assert_eq!(target.len(), packed_bytes(dtype, matrix.batches.count(), depth, columns));
    let (lanes, panel_bytes) = (LINE / size, depth * LINE);
    let panels = columns.div_ceil(lanes);
    // A task fills whole huge pages, or threads would queue for the same page faults.
    let per_task = (target.len() / cpu.threads()).min(2 << 20).div_ceil(panel_bytes.max(1));
    cpu.for_each(Chunks::new(target, per_task * panel_bytes), |task, mut target| {
        let mut panel = task * per_task;
        while !target.is_empty() {
            let (batch, first) = (panel / panels, panel % panels);
            let count = (panels - first).min(target.len() / panel_bytes).min(16);
            let block =
                target.split_off_mut(..count * panel_bytes).expect("the count is limited by the length");
            let columns = first * lanes..columns.min((first + count) * lanes);
            pack_block(cpu.isa(), size, matrix, source, batch, [0..depth, columns], block);
            panel += count;
        }
    });
}

/// Packs part of one matrix into the start of `target`, and pads the last panel with zeros.
pub(super) fn pack_block(
    isa: Isa,
    size: usize,
    matrix: &Matrix,
    source: &[u8],
    batch: usize,
    [depth, columns]: [Range<usize>; 2],
    target: &mut [u8],
) {
    let (width, panel_step) = (columns.len() * size, depth.len() * LINE);
    let target = &mut target[..width.div_ceil(LINE) * panel_step];
    if !width.is_multiple_of(LINE) {
        target[width / LINE * panel_step..].fill(0);
    }
    let first = matrix.start as isize + matrix.batches.offset(batch) + matrix.outer.offset(columns.start);
    let [depth_step, column_step] =
        [&matrix.depth, &matrix.outer].map(|axes| axes.innermost().1 * size as isize);
    let mut done = 0;
    for (offset, len) in matrix.depth.runs(depth) {
        let (from, target) = ((first + offset) as usize * size, &mut target[done * LINE..]);
        let rows = Axis { len, from: depth_step, to: LINE };
        // Adjacent columns are read along their rows, which is how they lie.
        let whole = if column_step == size as isize { width / LINE } else { 0 };
        dispatch!(isa, _ => for k in 0..if whole > 0 { len } else { 0 } {
            let lines = source[from.wrapping_add_signed(k as isize * depth_step)..][..whole * LINE].as_chunks::<LINE>().0;
            for (panel, line) in lines.iter().enumerate() {
                target[panel * panel_step + k * LINE..][..LINE].copy_from_slice(line);
            }
        });
        for panel in whole..width.div_ceil(LINE) {
            let [skipped, len] =
                [panel * LINE, LINE.min(width - panel * LINE)].map(|bytes| bytes >> size.ilog2());
            let plane = Plane { width: size, rows, columns: Axis { len, from: column_step, to: size } };
            let from = from.wrapping_add_signed(skipped as isize * column_step);
            run_plane(isa, &plane, source, from, &mut target[panel * panel_step..]);
        }
        done += len;
    }
}
