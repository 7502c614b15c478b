//! The shapes of loop that a scalar function is compiled into, and how they are called.

use std::{array, slice};

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase};
use nd4r_types::DType;

use crate::Isa;

/// Loops work on whole chunks of this many elements, so that none needs code for a remainder.
pub(super) const CHUNK: usize = 16;

/// A compiled scalar function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    /// The block must be valid for the types that the loop was made for.
    pub(super) run: unsafe fn(Isa, &Block),
    /// Roughly the time for one element in cache, in picoseconds.
    pub(super) picos: u32,
}

/// One call of a loop.
///
/// It is valid if, for `len` rounded up to a [`CHUNK`], the operands in use can be read and the target can be
/// written, all aligned. The target may coincide with an operand of its own element size, but must not
/// overlap one otherwise.
pub(super) struct Block {
    pub(super) target: *mut u8,
    pub(super) operands: [Operand; 3],
    pub(super) len: usize,
}

/// The chunk that starts at element `i` lies `i & mask` elements from `start`. A mask of zero repeats one
/// chunk, so the same loop serves arrays and numbers.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) start: *const u8,
    pub(super) mask: usize,
}

impl Operand {
    #[inline(always)]
    pub(super) fn dense(start: *const u8) -> Self {
        Self { start, mask: usize::MAX }
    }

    #[inline(always)]
    pub(super) fn repeated(start: *const u8) -> Self {
        Self { start, mask: 0 }
    }

    #[inline(always)]
    pub(super) fn at<T>(self, index: usize) -> *const T {
        self.start.cast::<T>().wrapping_add(index & self.mask)
    }
}

/// As many copies of an element as fill 16 bytes.
#[inline]
pub(super) fn pattern(element: &[u8]) -> [u8; 16] {
    fn copies<const N: usize>(element: &[u8]) -> [u8; 16] {
        let element = &element[..N];
        array::from_fn(|byte| element[byte % N])
    }
    match element.len() {
        1 => copies::<1>(element),
        2 => copies::<2>(element),
        4 => copies::<4>(element),
        8 => copies::<8>(element),
        _ => copies::<16>(element),
    }
}

/// Fills a chunk with a [`pattern`].
///
/// # Safety
/// `register` must have room for a chunk of elements of `size` bytes.
#[inline(always)]
pub(super) unsafe fn splat(register: *mut u8, size: usize, pattern: [u8; 16]) -> Operand {
    for piece in 0..CHUNK * size / 16 {
        // SAFETY: the caller's promise.
        unsafe { register.cast::<[u8; 16]>().add(piece).write(pattern) };
    }
    Operand::repeated(register)
}

/// Whether `bytes` are aligned for `dtype` and hold at least `len` elements.
#[inline(always)]
pub(super) fn holds(bytes: *const [u8], dtype: DType, len: usize) -> bool {
    bytes.addr() & (dtype.real().size() - 1) == 0 && bytes.len() >> dtype.size().trailing_zeros() >= len
}

/// Applies `f` to `N` elements at a time. Reading all before writing any lets the compiler vectorise it even
/// though the target may be an operand. Operands that are not in use have the type `()`.
///
/// # Safety
/// The block must be valid for these types, and `N` must divide [`CHUNK`].
#[inline(always)]
pub(super) unsafe fn elements<const N: usize, A: Pod, B: Pod, C: Pod, R: Pod>(
    block: &Block,
    f: impl Fn(A, B, C) -> R,
) {
    let (&Block { target, operands: [a, b, c], len }, mut first) = (block, 0);
    while first < len {
        let (a, b, c) = (a.at::<A>(first), b.at::<B>(first), c.at::<C>(first));
        let (mut results, target) = ([R::zeroed(); N], target.cast::<R>().wrapping_add(first));
        let mut lane = 0;
        while lane < N {
            // SAFETY: the lane lies in a chunk that starts below `len`.
            results[lane] = unsafe { f(*a.add(lane), *b.add(lane), *c.add(lane)) };
            lane += 1;
        }
        while lane > 0 {
            lane -= 1;
            // SAFETY: as above.
            unsafe { *target.add(lane) = results[lane] };
        }
        first += N;
    }
}

/// Applies `f` to vectors of the first `N` operands.
///
/// # Safety
/// The block must be valid for the vector's element type.
#[inline(always)]
pub(super) unsafe fn vectors<const N: usize, S: Simd, V: SimdBase<S>>(
    simd: S,
    block: &Block,
    f: impl Fn([V; N]) -> V,
) {
    const { assert!(CHUNK.is_multiple_of(V::LEN)) };
    let (&Block { target, operands, len }, mut first) = (block, 0);
    while first < len {
        // SAFETY: the vector lies in a chunk that starts below `len`, and the slices that are read are gone
        // before the one that is written is made.
        unsafe {
            let result = f(array::from_fn(
                #[inline(always)]
                |operand| V::from_slice(simd, slice::from_raw_parts(operands[operand].at(first), V::LEN)),
            ));
            result.store_slice(slice::from_raw_parts_mut(target.cast::<V::Element>().add(first), V::LEN));
        }
        first += V::LEN;
    }
}

/// Compiles a closure of one to three typed parameters into `Some` [`Kernel`]:
///
/// - `wide`: vectorised by the compiler for each instruction set;
/// - `plain`: likewise, but only for the baseline, which saves build time where speed matters less;
/// - `each`: one element at a time, for library calls and branches;
/// - `simd`: a closure over vectors of the type given, for each instruction set `S`.
macro_rules! compile {
    (wide $($closure:tt)*) => {
        compile!(@kernel 150, isa, block => $crate::simd::dispatch!(isa, _ => {
            compile!(@elements $crate::elementwise::loops::CHUNK, block, $($closure)*)
        }))
    };
    (plain $($closure:tt)*) => {
        compile!(@kernel 300, _, block => compile!(@elements $crate::elementwise::loops::CHUNK, block, $($closure)*))
    };
    (each $($closure:tt)*) => {
        compile!(@kernel 5000, _, block => compile!(@elements 1, block, $($closure)*))
    };
    (simd $S:ident => $V:ty, |$($operand:ident),*| $body:expr) => {{
        #[inline(always)]
        unsafe fn run<$S: fearless_simd::Simd>(simd: $S, block: &$crate::elementwise::loops::Block) {
            // SAFETY: the caller passes a valid block.
            unsafe {
                $crate::elementwise::loops::vectors(simd, block, #[inline(always)] |[$($operand),*]: [$V; _]| $body)
            }
        }
        compile!(@kernel 1300, isa, block => $crate::simd::dispatch!(isa, simd => run(simd, block)))
    }};
    (@kernel $picos:expr, $isa:pat, $block:ident => $body:expr) => {
        Some($crate::elementwise::loops::Kernel {
            // SAFETY: `run` is an unsafe function, whose caller passes a valid block.
            run: |$isa, $block| unsafe { $body },
            picos: $picos,
        })
    };
    (@elements $n:expr, $block:ident, |$a:ident: $A:ty| $body:expr) => {
        compile!(@elements $n, $block, |$a: $A, _b: (), _c: ()| $body)
    };
    (@elements $n:expr, $block:ident, |$a:ident: $A:ty, $b:ident: $B:ty| $body:expr) => {
        compile!(@elements $n, $block, |$a: $A, $b: $B, _c: ()| $body)
    };
    (@elements $n:expr, $block:ident, |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $body:expr) => {
        $crate::elementwise::loops::elements::<{ $n }, $A, $B, $C, _>($block, #[inline(always)] |$a, $b, $c| $body)
    };
}
pub(super) use compile;
