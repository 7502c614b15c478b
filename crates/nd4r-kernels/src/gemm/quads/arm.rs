//! The dot products of Armv8.2, whose bytes are all signed.

use std::arch::{
    aarch64::{int8x16_t, int32x4_t, uint8x16_t},
    asm,
};

use fearless_simd::{Neon, prelude::*};

use super::{NATIVE_ROWS, Strip, by_lines};

/// # Safety
/// As for [`super::multiply`], and the processor must have the dot products.
#[target_feature(enable = "neon,dotprod")]
pub(super) unsafe fn with_dotprod(simd: Neon, strip: &Strip<'_>) {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        by_lines::<_, NATIVE_ROWS>(simd, strip, |sums, a, b| {
            sdot(sums.into(), a.into(), b.into()).simd_into(simd)
        });
    }
}

/// Stable Rust has no intrinsic for it.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot(mut sums: int32x4_t, a: uint8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction is enabled, and touches only its operands.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
