//! Conversion as a step of a plan.

use std::{ptr, slice};

use nd4r_types::{Convert, DType};

use super::loops::{Block, CHUNK, Kernel, compile};

/// A loop for the conversions that are worth a wider instruction set. It agrees with `converter`.
#[inline]
pub(super) fn kernel(from: DType, to: DType) -> Option<Kernel> {
    match (from, to) {
        (DType::F32, DType::F64) => compile!(wide |a: f32| f64::from(a)),
        (DType::F64, DType::F32) => compile!(wide |a: f64| a as f32),
        (DType::U8, DType::F32) => compile!(wide |a: u8| f32::from(a)),
        (DType::Bool, DType::F32) => compile!(wide |a: u8| if a == 0 { 0.0 } else { 1f32 }),
        _ => None,
    }
}

/// Runs any other conversion, between elements of these sizes.
///
/// # Safety
/// The block must be valid for the two types.
pub(super) unsafe fn convert(convert: Convert, from: usize, to: usize, block: &Block) {
    const PIECE: usize = 4 * CHUNK;
    let &Block { target, operands: [source, ..], len } = block;
    // SAFETY: every range lies within `len` elements, or within the one chunk of a repeated operand. A source
    // that is also the target, or is too short, is read through a copy.
    unsafe {
        if source.mask != 0 && source.start != target {
            return convert(
                slice::from_raw_parts(source.start, len * from),
                slice::from_raw_parts_mut(target, len * to),
            );
        }
        let (mut copy, piece) = ([[0u64; 2]; PIECE], if source.mask == 0 { CHUNK } else { PIECE });
        for first in (0..len).step_by(piece) {
            let count = piece.min(len - first);
            let copy = &mut bytemuck::bytes_of_mut(&mut copy)[..count * from];
            ptr::copy_nonoverlapping(
                source.start.add((first & source.mask) * from),
                copy.as_mut_ptr(),
                copy.len(),
            );
            convert(copy, slice::from_raw_parts_mut(target.add(first * to), count * to));
        }
    }
}
