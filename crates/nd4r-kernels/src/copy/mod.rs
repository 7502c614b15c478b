//! Threaded copies between any layouts, with conversion on the way.

mod transpose;

use nd4r_indexing::{
    Layout,
    copy::{self, Plan, Plane},
};
use nd4r_types::{DType, converter};

use crate::{Chunks, Cpu, Isa};

/// The bytes that one task writes. What it reads and writes stays in the second-level cache.
const TASK: usize = 32 << 10;

/// Carries out a copy.
#[inline]
pub fn run(cpu: &Cpu, plan: &Plan, source: &[u8], target: &mut [u8]) {
    if plan.bytes() > TASK {
        run_in_parts(cpu, plan, source, target)
    } else {
        run_here(cpu, plan, source, target)
    }
}

fn run_in_parts(cpu: &Cpu, plan: &Plan, source: &[u8], target: &mut [u8]) {
    let Some((range, len, part)) = plan.divide(TASK) else { return run_here(cpu, plan, source, target) };
    let (count, target) = (range.len().div_ceil(len), &mut target[range]);
    if (2..4 * cpu.threads()).contains(&count) && plan.bytes() / count > 8 * TASK {
        // A few large parts would leave threads idle, so each is shared out in turn.
        let parts = target.chunks_mut(len).enumerate();
        parts.for_each(|(number, target)| run_in_parts(cpu, &part(number), source, target));
    } else {
        cpu.for_each(Chunks::new(target, len), |number, target| run_here(cpu, &part(number), source, target));
    }
}

fn run_here(cpu: &Cpu, plan: &Plan, source: &[u8], target: &mut [u8]) {
    plan.run_with(source, target, &|plane, source, from, target| {
        run_plane(cpu.isa(), plane, source, from, target)
    });
}

/// Does what [`Plane::copy`] does, with vectors where they help.
#[inline]
pub(crate) fn run_plane(isa: Isa, plane: &Plane, source: &[u8], from: usize, target: &mut [u8]) {
    if !transpose::try_copy(isa, plane, source, from, target) {
        plane.copy(source, from, target);
    }
}

/// Fills `target` with the elements of `layout` in row-major order, converted from `from` to `to`.
///
/// To fill a target of another axis order, pass the layout permuted by that order.
pub fn pack(cpu: &Cpu, source: &[u8], from: DType, layout: &Layout, target: &mut [u8], to: DType) {
    if from == to {
        return run(cpu, &Plan::packing(from.size(), layout), source, target);
    }
    let (layout, convert, size) = (layout.coalesced(), converter(from, to), from.size());
    let per_task = TASK / to.size();
    cpu.for_each(Chunks::new(target, TASK), |task, target| {
        let (first, len) = (task * per_task, target.len() / to.size());
        if layout.strides() == [1] {
            return convert(&source[(layout.offset() + first) * size..][..len * size], target);
        }
        let mut block = [0u64; 1024];
        let per_block = size_of_val(&block) / size;
        for (first, target) in (first..).step_by(per_block).zip(target.chunks_mut(per_block * to.size())) {
            let block = &mut bytemuck::cast_slice_mut(&mut block)[..target.len() / to.size() * size];
            copy::read(size, source, &layout, first, block);
            convert(block, target);
        }
    });
}
