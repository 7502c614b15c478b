//! The inner loops for integers, booleans and complex numbers, which the compiler vectorises unaided.

use matrixmultiply::CGemmOption::Standard;
use nd4r_types::{Bool, Complex32, Complex64};

use super::{LINE, dots::Dots, tile::Strip};
use crate::{Isa, simd::dispatch};

/// Sums and products as NumPy defines them. Signed integers wrap as the unsigned ones do, and use their loops.
pub(super) trait Ring: Copy + Default {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// Whether no further term can change these sums.
    fn settled(sums: &[Self]) -> bool;
}

macro_rules! rings {
    ($($($type:ty),* => |$a:ident, $b:ident| $plus:expr, $times:expr, $settled:expr;)*) => {$($(
        impl Ring for $type {
            #[inline(always)]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline(always)]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }

            #[inline(always)]
            fn settled(sums: &[Self]) -> bool {
                sums.iter().fold(true, |all, sum| all & $settled(sum))
            }
        }
    )*)*};
}

rings! {
    u8, u16, u32, u64 => |a, b| a.wrapping_add(b), a.wrapping_mul(b), |_| false;
    Bool => |a, b| Bool(a.0 | b.0), Bool(u8::from((a.0 != 0) & (b.0 != 0))), |sum: &Bool| sum.0 != 0;
    Complex32, Complex64 => |a, b| a + b, a * b, |_| false;
}

/// Computes a strip whose panels have `N` columns.
///
/// # Safety
/// The strip must be valid for `T`, with a whole line as its vector.
pub(super) unsafe fn multiply<T: Ring, const N: usize>(isa: Isa, strip: &Strip<'_>) {
    const { assert!(size_of::<[T; N]>() == LINE) };
    // SAFETY: only what a valid strip describes is read and written.
    dispatch!(isa, _ => unsafe {
        let panels = strip.columns.clone().step_by(LINE);
        for (first, (row, &start)) in panels.flat_map(|first| strip.rows.iter().enumerate().map(move |row| (first, row))) {
            let (mut sums, mut b) = ([T::default(); N], strip.b.start.wrapping_offset(strip.b.distance(first)));
            for &segment in strip.segments {
                let a = strip.a.wrapping_offset(start + segment).cast::<T>();
                for k in 0..strip.run {
                    let (factor, line) = (a.add(k).read_unaligned(), b.cast::<[T; N]>().read_unaligned());
                    for column in 0..N {
                        sums[column] = sums[column].plus(factor.times(line[column]));
                    }
                    b = b.wrapping_offset(strip.b.depth_step);
                    if T::settled(&sums) {
                        break;
                    }
                }
            }
            finish(strip, row, first, sums);
        }
    });
}

#[inline(never)]
unsafe fn finish<T: Ring, const N: usize>(strip: &Strip<'_>, row: usize, first: usize, mut sums: [T; N]) {
    let width = LINE.min(strip.columns.end - first);
    for addend in strip.addends {
        for (column, sum) in sums[..width / size_of::<T>()].iter_mut().enumerate() {
            // SAFETY: the column lies within the strip.
            *sum = sum.plus(unsafe { addend.at(row, first).cast::<T>().add(column).read_unaligned() });
        }
    }
    // SAFETY: the columns lie within the strip, whose output is this thread's.
    unsafe { strip.out.at(row, first).copy_from_nonoverlapping(sums.as_ptr().cast(), width) };
}

/// # Safety
/// `dots` must be valid for `T`.
pub(super) unsafe fn dots<T: Ring, const N: usize>(isa: Isa, dots: &Dots<'_>) {
    // SAFETY: only what valid `dots` describe is read and written.
    dispatch!(isa, _ => unsafe {
        for (index, &start) in dots.rows.iter().enumerate() {
            let (row, vector) = (dots.matrix.wrapping_offset(start).cast::<T>(), dots.vector.cast::<T>());
            let term = |k: usize| row.add(k).read_unaligned().times(vector.add(k).read_unaligned());
            let mut sums = [T::default(); N];
            for line in 0..dots.len / N {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.plus(term(line * N + lane));
                }
            }
            let total = sums.into_iter().fold(T::default(), T::plus);
            let total = (dots.len / N * N..dots.len).map(term).fold(total, T::plus);
            dots.out.add(index * dots.out_step).cast::<T>().write_unaligned(total);
        }
    });
}

/// A matrix as its first element, and the steps between rows and between columns in elements.
pub(super) type Strided = (*mut u8, isize, isize);

/// Writes the product of complex matrices of `[rows, depth, columns]`, whose elements have `size` bytes.
///
/// # Safety
/// The matrices must be aligned and in bounds, and `out` this thread's alone.
pub(super) unsafe fn complex(size: usize, [m, k, n]: [usize; 3], a: Strided, b: Strided, out: Strided) {
    macro_rules! call {
        ($gemm:path) => {
            $gemm(
                Standard,
                Standard,
                m,
                k,
                n,
                [1.0, 0.0],
                a.0.cast(),
                a.1,
                a.2,
                b.0.cast(),
                b.1,
                b.2,
                [0.0; 2],
                out.0.cast(),
                out.1,
                out.2,
            )
        };
    }
    // SAFETY: the caller's promise.
    unsafe { if size == 8 { call!(matrixmultiply::cgemm) } else { call!(matrixmultiply::zgemm) } }
}
