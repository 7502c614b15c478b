//! Threaded copies out of any layout, with conversion on the way.

use nd4r_indexing::{Layout, copy};
use nd4r_types::{DType, converter};

use crate::{Chunks, Cpu};

/// Fills `target` with the elements of `layout` in row-major order, converted from `from` to `to`.
///
/// To fill a target of another axis order, pass the layout permuted by that order.
pub fn pack(cpu: &Cpu, source: &[u8], from: DType, layout: &Layout, target: &mut [u8], to: DType) {
    const TASK: usize = 16 << 10;
    const BLOCK: usize = 256;
    let (layout, convert) = (layout.coalesced(), converter(from, to));
    cpu.for_each(Chunks::new(target, TASK * to.size()), |task, target| {
        if from == to {
            return copy::read(from.size(), source, &layout, task * TASK, target);
        }
        let mut block = [0u64; 2 * BLOCK];
        for (first, target) in (task * TASK..).step_by(BLOCK).zip(target.chunks_mut(BLOCK * to.size())) {
            let block = &mut bytemuck::cast_slice_mut(&mut block)[..target.len() / to.size() * from.size()];
            copy::read(from.size(), source, &layout, first, block);
            convert(block, target);
        }
    });
}
