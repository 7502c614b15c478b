//! A copy of the input with zeros around it, for kernels that read whole windows.

use super::{Axis, Geometry};
use crate::{Chunks, Cpu, gemm::LINE};

impl Geometry {
    /// The size of the padded copy of an input with elements of `size`, or 0 if there is no padding. It saturates.
    pub(super) fn padded_bytes(&self, size: usize) -> usize {
        if self.axes.iter().all(|axis| axis.padding == [0; 2]) {
            return 0;
        }
        let sizes = self.axes.iter().map(Axis::padded).chain([self.batch, self.channels]);
        sizes.fold(size, usize::saturating_mul).checked_next_multiple_of(LINE).unwrap_or(usize::MAX)
    }

    /// The input with its padding, and the rest of the scratch space.
    pub(super) fn padded<'a>(
        &self,
        cpu: &Cpu,
        size: usize,
        x: &'a [u8],
        scratch: &'a mut [u8],
    ) -> (&'a [u8], &'a mut [u8]) {
        let (padded, scratch) = scratch.split_at_mut(self.padded_bytes(size));
        if padded.is_empty() {
            return (x, scratch);
        }
        let Geometry { batch, channels, axes: [depth, height, width] } = *self;
        let pixel = channels * size;
        let (row, rows) = (width.padded() * pixel, batch * depth.padded() * height.padded());
        let per_task = (32usize << 10).div_ceil(row);
        cpu.for_each(Chunks::new(&mut padded[..rows * row], per_task * row), |task, rows| {
            for (number, row) in (task * per_task..).zip(rows.chunks_exact_mut(row)) {
                let inside =
                    |axis: Axis, at: usize| at.checked_sub(axis.padding[0]).filter(|&at| at < axis.input);
                let plane = number / height.padded();
                let (Some(z), Some(y)) =
                    (inside(depth, plane % depth.padded()), inside(height, number % height.padded()))
                else {
                    row.fill(0);
                    continue;
                };
                let source = (plane / depth.padded() * depth.input + z) * height.input + y;
                let (before, row) = row.split_at_mut(width.padding[0] * pixel);
                let (row, after) = row.split_at_mut(width.input * pixel);
                before.fill(0);
                row.copy_from_slice(&x[source * row.len()..][..row.len()]);
                after.fill(0);
            }
        });
        (padded, scratch)
    }
}
