//! Conversion of whole slices between element types.

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;

use crate::{DType, Scalar, Stored, bf16, f16, with_dtype};

/// The loop that converts `from` to `to` as NumPy's `astype` does. A float beyond the range of an integer
/// type, which NumPy leaves undefined, saturates at 32 or 64 bits and then wraps; NaN becomes 0. Coded
/// types convert as in `ml_dtypes`.
///
/// The loop reads its first buffer and writes its second. It panics unless both are aligned for their types
/// and hold equally many elements.
///
/// ```
/// use nd4r_types::{DType, converter};
///
/// let mut bytes = [0u8; 2];
/// converter(DType::F32, DType::U8)(bytemuck::cast_slice(&[1.9f32, 200.0]), &mut bytes);
/// assert_eq!(bytes, [1, 200]);
/// ```
pub fn converter(from: DType, to: DType) -> impl Fn(&[u8], &mut [u8]) + Copy + Send + Sync {
    let direct = (from == to || !from.is_coded() && !to.is_coded()).then(|| direct(from, to));
    move |source, target| match direct {
        Some(convert) => convert(source, target),
        None => coded(from, to, source, target),
    }
}

fn direct(from: DType, to: DType) -> fn(&[u8], &mut [u8]) {
    match (from, to) {
        _ if from == to => |source, target| target.copy_from_slice(source),
        (DType::F16, DType::F32) => |s, t| typed(s, t, <[f16]>::convert_to_f32_slice),
        (DType::BF16, DType::F32) => |s, t| typed(s, t, <[bf16]>::convert_to_f32_slice),
        (DType::F32, DType::F16) => |s, t| typed(s, t, |s, t: &mut [f16]| t.convert_from_f32_slice(s)),
        (DType::F32, DType::BF16) => |s, t| typed(s, t, |s, t: &mut [bf16]| t.convert_from_f32_slice(s)),
        _ => with_dtype!(from, A => with_dtype!(to, B => |s, t| typed(s, t, each::<A, B>))),
    }
}

/// Codes are looked up as `f32`, which holds them all, so they need no loops of their own.
fn coded(from: DType, to: DType, source: &[u8], target: &mut [u8]) {
    const BLOCK: usize = 256;
    assert_eq!(source.len() / from.size(), target.len() / to.size());
    if let Some(values) = from.code_values().filter(|_| !to.is_coded()) {
        let (convert, mut block) = (direct(DType::F32, to), [0f32; BLOCK]);
        for (codes, target) in source.chunks(BLOCK).zip(target.chunks_mut(BLOCK * to.size())) {
            block.iter_mut().zip(codes).for_each(|(value, &code)| *value = values[usize::from(code)]);
            convert(cast_slice(&block[..codes.len()]), target);
        }
    } else {
        (0..target.len()).for_each(|place| Scalar::read(from, source, place).write(to, target, place));
    }
}

#[inline(always)]
fn typed<A: Stored, B: Stored>(source: &[u8], target: &mut [u8], convert: impl Fn(&[A], &mut [B])) {
    assert_eq!(source.len() / size_of::<A>(), target.len() / size_of::<B>());
    // An empty slice of bytes may have any address.
    if !source.is_empty() {
        convert(cast_slice(source), cast_slice_mut(target));
    }
}

/// The `Scalar` in between is optimised away, since each pair of types knows its variant.
#[inline(always)]
fn each<A: Stored, B: Stored>(source: &[A], target: &mut [B]) {
    for (slot, &value) in target.iter_mut().zip(source) {
        *slot = B::from_scalar(value.into());
    }
}
