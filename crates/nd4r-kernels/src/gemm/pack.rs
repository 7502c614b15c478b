//! Copies a right operand into panels.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use nd4r_types::DType;

use super::{LINE, Matrix, Real, load_part, store_part, tile::load};
use crate::{Chunks, Cpu, Isa, simd::dispatch};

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
    assert!(matrix.extent() <= source.len() / size && matrix.outer.step().is_some());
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
            // SAFETY: `source` holds the matrix, and the ranges lie within it.
            unsafe { pack_block(cpu.isa(), size, matrix, source, batch, [0..depth, columns], block) };
            panel += count;
        }
    });
}

/// Packs part of one matrix into the start of `target`, and pads the last panel with zeros.
///
/// # Safety
/// `source` must hold the matrix, the batch and ranges must lie within it, and its columns be evenly spaced.
pub(super) unsafe fn pack_block(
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
    let mut block = Block {
        source: source.as_ptr(),
        depth: 0,
        depth_step: matrix.depth.innermost().1 * size as isize,
        columns: columns.len(),
        column_step: matrix.outer.innermost().1 * size as isize,
        panel_step,
    };
    let mut done = 0;
    for (offset, len) in matrix.depth.runs(depth) {
        (block.source, block.depth) =
            (source.as_ptr().wrapping_offset((first + offset) * size as isize), len);
        let target = &mut target[done * LINE..];
        // SAFETY: the block is part of the matrix.
        unsafe {
            match size {
                _ if block.column_step == size as isize => block.copy_lines(isa, width, target),
                4 if block.depth_step == 4 => {
                    dispatch!(isa, simd => block.transpose::<_, f32, 4>(simd, target))
                }
                8 if block.depth_step == 8 => {
                    dispatch!(isa, simd => block.transpose::<_, f64, 2>(simd, target))
                }
                1 => block.gather::<1>(0..len, 0, target),
                2 => block.gather::<2>(0..len, 0, target),
                4 => block.gather::<4>(0..len, 0, target),
                8 => block.gather::<8>(0..len, 0, target),
                _ => block.gather::<16>(0..len, 0, target),
            }
        }
        done += len;
    }
}

/// An evenly strided part of a matrix. Steps are in bytes. Its methods need all of it to be readable.
struct Block {
    source: *const u8,
    depth: usize,
    depth_step: isize,
    columns: usize,
    column_step: isize,
    panel_step: usize,
}

impl Block {
    #[inline(always)]
    fn at(&self, k: usize, column: usize) -> *const u8 {
        self.source.wrapping_offset(k as isize * self.depth_step + column as isize * self.column_step)
    }

    #[inline(always)]
    fn place(&self, k: usize, byte: usize) -> usize {
        byte / LINE * self.panel_step + k * LINE + byte % LINE
    }

    unsafe fn copy_lines(&self, isa: Isa, width: usize, target: &mut [u8]) {
        dispatch!(isa, simd => for k in 0..self.depth {
            // SAFETY: the columns are adjacent, and `width` bytes in all.
            let (lines, rest) = unsafe { std::slice::from_raw_parts(self.at(k, 0), width) }.as_chunks::<LINE>();
            for (panel, line) in lines.iter().enumerate() {
                let line: fearless_simd::u8x64<_> = load_part(simd, line);
                store_part(line, &mut target[self.place(k, panel * LINE)..][..LINE]);
            }
            if !rest.is_empty() {
                target[self.place(k, lines.len() * LINE)..][..rest.len()].copy_from_slice(rest);
            }
        });
    }

    /// Copies the columns from `first` on.
    #[inline(never)]
    unsafe fn gather<const SIZE: usize>(&self, depth: Range<usize>, first: usize, target: &mut [u8]) {
        let mut column = first;
        while column < self.columns {
            let count = (self.columns - column).min((LINE - column * SIZE % LINE) / SIZE);
            for k in depth.clone() {
                let line = target[self.place(k, column * SIZE)..][..count * SIZE].as_chunks_mut::<SIZE>().0;
                for (index, element) in line.iter_mut().enumerate() {
                    // SAFETY: the element lies within the block.
                    *element = unsafe { self.at(k, column + index).cast::<[u8; SIZE]>().read() };
                }
            }
            column += count;
        }
    }

    /// Copies columns that are contiguous along the depth, in squares of 16 bytes a side.
    #[inline(always)]
    unsafe fn transpose<S: Simd, T: Real, const N: usize>(&self, simd: S, target: &mut [u8]) {
        let (depth, columns, size) = (self.depth / N * N, self.columns / N * N, size_of::<T>());
        for panel in (0..columns).step_by(LINE / size) {
            for k in (0..depth).step_by(N) {
                let lines = &mut target[self.place(k, panel * size)..][..N * LINE];
                for side in 0..((columns - panel) / N).min(LINE / 16) {
                    let zero = <T::Native<S> as SimdBase<S>>::Block::splat(simd, T::default());
                    let mut square = [zero; N];
                    for (index, vector) in square.iter_mut().enumerate() {
                        // SAFETY: the square lies within the block.
                        *vector = unsafe { load(simd, self.at(k, panel + side * N + index)) };
                    }
                    for _ in 0..N.ilog2() {
                        let old = square;
                        for pair in 0..N / 2 {
                            (square[2 * pair], square[2 * pair + 1]) =
                                old[pair].interleave(old[pair + N / 2]);
                        }
                    }
                    for (index, vector) in square.into_iter().enumerate() {
                        store_part(vector, &mut lines[index * LINE + side * 16..][..16]);
                    }
                }
            }
        }
        for (depth, first) in [(depth..self.depth, 0), (0..depth, columns)] {
            // SAFETY: the edges lie within the block.
            unsafe {
                if size == 4 {
                    self.gather::<4>(depth, first, target)
                } else {
                    self.gather::<8>(depth, first, target)
                }
            }
        }
    }
}
