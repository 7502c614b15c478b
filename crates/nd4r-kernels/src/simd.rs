//! The instruction sets that kernels are compiled for, and the jump into them.

use std::fmt;

use fearless_simd::{Level, Simd, SimdBase};

/// An instruction set that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(crate) Level);

impl Isa {
    /// The widest one.
    #[inline]
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// All of them, widest first. Tests run each.
    pub fn available() -> Vec<Self> {
        let mut all = vec![Self::best()];
        #[cfg(target_arch = "x86_64")]
        all.extend(Level::new().as_avx2().map(|avx2| Self(Level::Avx2(avx2))));
        all.push(Self(Level::baseline()));
        all.dedup_by_key(|isa| isa.name());
        all
    }

    /// `avx512`, `avx2`, `sse2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            _ if cfg!(target_arch = "x86_64") => "sse2",
            _ if cfg!(target_arch = "aarch64") => "neon",
            _ => "portable",
        }
    }

    /// The size of a vector.
    #[inline]
    pub(crate) fn vector_bytes(self) -> usize {
        dispatch!(self, simd => vector_bytes(simd))
    }
}

#[inline(always)]
pub(crate) fn vector_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Evaluates `$body` compiled for an [`Isa`], with `$simd` bound to its token.
///
/// Only code that is inlined into the body gets the instruction set, so what it calls must be
/// `#[inline(always)]`, and it must not start threads: dispatch inside each task instead. Unlike
/// `fearless_simd::dispatch!` this has no SSE4.2 copy, which saves a quarter of the build time.
macro_rules! dispatch {
    ($isa:expr, $simd:pat => $body:expr) => {{
        let level: fearless_simd::Level = $isa.0;
        #[cfg(target_arch = "x86_64")]
        let result = match level {
            fearless_simd::Level::Avx512(token) => $crate::simd::dispatch!(@with token, $simd => $body),
            fearless_simd::Level::Avx2(token) => $crate::simd::dispatch!(@with token, $simd => $body),
            _ => $crate::simd::dispatch!(@with level.as_sse2().expect("x86-64 has SSE2"), $simd => $body),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = fearless_simd::dispatch!(level, $simd => $body);
        result
    }};
    (@with $token:expr, $simd:pat => $body:expr) => {{
        let token = $token;
        let $simd = token;
        fearless_simd::Simd::vectorize(token, #[inline(always)] || $body)
    }};
}
pub(crate) use dispatch;

/// A loop that is written out, so that arrays which it indexes can stay in registers.
macro_rules! unrolled {
    ($name:ident in [$($value:literal),*] $body:expr) => {
        $({
            let $name: usize = $value;
            $body
        })*
    };
}
pub(crate) use unrolled;
