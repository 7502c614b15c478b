//! The arithmetic that reductions and scans are built from, on one element and on a vector of them.

use fearless_simd::{Simd, SimdBase, SimdElement, SimdMask};
use nd4r_types::{Complex32, Complex64, Stored};

use crate::elementwise::math;

/// A type that folds run in. Unsigned integers borrow the code of the signed ones.
pub(super) trait Number: Stored {
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    /// NaN, in the types that have one.
    const MISSING: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn exceeds(self, other: Self) -> bool;
    fn is_nan(self) -> bool;
    /// Inverts the bits that are set in `mask`. See [`Flip`](super::fold::Flip).
    fn flip(self, mask: Self) -> Self;

    /// Whether this replaces `best` as the maximum so far. The first NaN replaces everything for good.
    #[inline(always)]
    fn beats(self, best: Self) -> bool {
        (self.exceeds(best) || self.is_nan()) && !best.is_nan()
    }
}

/// A number that fills the lanes of a vector.
pub(super) trait Lane: Number + SimdElement {
    type Vector<S: Simd>: SimdBase<
            S,
            Element = Self,
            ByteVector = S::u8s,
            Mask: SimdMask<S, Ints: SimdBase<S, ByteVector = S::u8s>>,
        >;
}

/// A floating-point lane.
pub(super) trait Real: Lane {
    fn wide(self) -> f64;
    fn of(value: f64) -> Self;
    fn exp<S: Simd>(simd: S, x: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! integers {
    ($($type:ty: $vector:ident),*) => {$(
        impl Number for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const MISSING: Self = Self::MIN;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn exceeds(self, other: Self) -> bool { self > other }
            #[inline(always)]
            fn is_nan(self) -> bool { false }
            #[inline(always)]
            fn flip(self, mask: Self) -> Self { self ^ mask }
        }

        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;
        }
    )*};
}

integers!(i8: i8s, i16: i16s, i32: i32s, i64: i64s);

macro_rules! floats {
    ($($type:ident: $vector:ident, $complex:ty);*) => {$(
        impl Number for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const MISSING: Self = Self::NAN;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
            #[inline(always)]
            fn exceeds(self, other: Self) -> bool { self > other }
            #[inline(always)]
            fn is_nan(self) -> bool { self.is_nan() }
            #[inline(always)]
            fn flip(self, mask: Self) -> Self { Self::from_bits(self.to_bits() ^ mask.to_bits()) }
        }

        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;
        }

        impl Real for $type {
            #[inline(always)]
            fn of(value: f64) -> Self { value as Self }
            #[inline(always)]
            fn wide(self) -> f64 { self.into() }
            #[inline(always)]
            fn exp<S: Simd>(_: S, x: S::$vector) -> S::$vector { math::exp(x) }
        }

        impl Number for $complex {
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            const LOWEST: Self = Self::new($type::LOWEST, $type::LOWEST);
            const MISSING: Self = Self::new($type::NAN, $type::NAN);

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
            #[inline(always)]
            fn exceeds(self, other: Self) -> bool { (self.re, self.im) > (other.re, other.im) }
            #[inline(always)]
            fn is_nan(self) -> bool { self.re.is_nan() | self.im.is_nan() }
            #[inline(always)]
            fn flip(self, mask: Self) -> Self { Self::new(self.re.flip(mask.re), self.im.flip(mask.im)) }
        }
    )*};
}

floats!(f32: f32s, Complex32; f64: f64s, Complex64);

/// The vector that starts at `data[at]`.
///
/// Loops read whole vectors even where a row ends, and discard the surplus lanes. Only the end of the whole
/// buffer then needs care, and the bounds check that finds it is one that a safe load makes anyway.
#[inline(always)]
pub(super) fn load<S: Simd, T: Lane>(simd: S, data: &[T], at: usize) -> T::Vector<S> {
    #[cold]
    #[inline(never)]
    fn padded<T: Lane>(rest: &[T], lanes: &mut [T]) {
        lanes[..rest.len()].copy_from_slice(rest);
    }

    match data.get(at..at + T::Vector::<S>::LEN) {
        Some(lanes) => SimdBase::from_slice(simd, lanes),
        None => {
            let mut vector = T::Vector::<S>::splat(simd, T::ZERO);
            padded(&data[at..], vector.as_mut_slice());
            vector
        }
    }
}
