//! Conversion as a step of a plan.

use std::{ptr, slice};

use nd4r_types::{DType, converter};

use super::loops::{Block, CHUNK, Kernel, compile};

/// A loop for the conversions that are worth a wider instruction set. It agrees with `converter`.
#[inline]
pub(super) fn kernel(from: DType, to: DType) -> Option<Kernel> {
    use DType::*;
    match (from, to) {
        (Bool, F32) => compile!(wide |a: u8| f32::from(u8::from(a != 0))),
        (Bool, F64) => compile!(wide |a: u8| f64::from(u8::from(a != 0))),
        (U8, F32) => compile!(wide |a: u8| f32::from(a)),
        (I8, F32) => compile!(wide |a: i8| f32::from(a)),
        (I32, F32) => compile!(wide |a: i32| a as f32),
        (U8, F64) => compile!(wide |a: u8| f64::from(a)),
        (I32, F64) => compile!(wide |a: i32| f64::from(a)),
        (F32, F64) => compile!(wide |a: f32| f64::from(a)),
        (F64, F32) => compile!(wide |a: f64| a as f32),
        (F32, I32) => compile!(wide |a: f32| saturate_f32(a)),
        (F64, I32) => compile!(wide |a: f64| saturate_f64(a)),
        (F32, U8 | I8) => compile!(wide |a: f32| saturate_f32(a) as u8),
        (F64, U8 | I8) => compile!(wide |a: f64| saturate_f64(a) as u8),
        (F32, U16 | I16) => compile!(wide |a: f32| saturate_f32(a) as u16),
        (U64 | I64, U8 | I8) => compile!(wide |a: u64| a as u8),
        (U8 | I8, Bool) => compile!(wide |a: u8| u8::from(a != 0)),
        (U16 | I16, Bool) => compile!(wide |a: u16| u8::from(a != 0)),
        (U32 | I32, Bool) => compile!(wide |a: u32| u8::from(a != 0)),
        (U64 | I64, Bool) => compile!(wide |a: u64| u8::from(a != 0)),
        (F32, Bool) => compile!(wide |a: f32| u8::from(a != 0.0)),
        (F64, Bool) => compile!(wide |a: f64| u8::from(a != 0.0)),
        _ => None,
    }
}

/// `a as i32`, in a form that the compiler vectorises.
#[inline(always)]
fn saturate_f64(a: f64) -> i32 {
    let clamped = a.clamp(i32::MIN.into(), i32::MAX.into());
    // SAFETY: the number is in range.
    unsafe { (if a.is_nan() { 0.0 } else { clamped }).to_int_unchecked() }
}

/// Likewise. No `f32` equals `i32::MAX`, so a clamp would not do.
#[inline(always)]
fn saturate_f32(a: f32) -> i32 {
    let limit = -(i32::MIN as f32);
    // SAFETY: the number is in range.
    let inside: i32 = unsafe { (if a.abs() < limit { a } else { 0.0 }).to_int_unchecked() };
    inside | (i32::MAX * i32::from(a >= limit)) | (i32::MIN * i32::from(a <= -limit))
}

/// Runs any other conversion.
///
/// # Safety
/// The block must be valid for the two types.
pub(super) unsafe fn convert(from: DType, to: DType, block: &Block) {
    const PIECE: usize = 4 * CHUNK;
    let (convert, from, to) = (converter(from, to), from.size(), to.size());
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
