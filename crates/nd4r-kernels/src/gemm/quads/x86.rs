//! The dot products of VNNI.

use std::arch::x86_64::{_mm256_dpbusd_avx_epi32, _mm512_dpbusd_epi32};

use fearless_simd::{Avx2, Avx512, prelude::*};

use super::{NATIVE_ROWS, Strip, by_lines};

/// # Safety
/// As for [`super::multiply`].
pub(super) unsafe fn with_avx512_vnni(simd: Avx512, strip: &Strip<'_>) {
    // SAFETY: the caller's promise is passed on. The token proves Ice Lake's features, and VNNI is among them.
    simd.vectorize(
        #[inline(always)]
        || unsafe {
            by_lines::<_, NATIVE_ROWS>(
                simd,
                strip,
                #[inline(always)]
                |sums, a, b| _mm512_dpbusd_epi32(sums.into(), a.into(), b.into()).simd_into(simd),
            );
        },
    );
}

/// The other features are those that the token proves, without which its operations would not be inlined.
///
/// # Safety
/// As for [`super::multiply`], and the processor must have AVX-VNNI.
#[target_feature(enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave")]
pub(super) unsafe fn with_avx_vnni(simd: Avx2, strip: &Strip<'_>) {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        by_lines::<_, NATIVE_ROWS>(simd, strip, |sums, a, b| {
            _mm256_dpbusd_avx_epi32(sums.into(), a.into(), b.into()).simd_into(simd)
        });
    }
}
