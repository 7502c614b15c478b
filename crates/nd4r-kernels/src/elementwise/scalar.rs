//! NumPy's edge cases of arithmetic on single numbers, for the loops and for scalar registers.

/// The functions whose [`Func`](super::Func) of the same name differs from Rust's operator or method.
///
/// ```
/// use nd4r_kernels::elementwise::scalar::Number;
///
/// assert_eq!((-7).floor_div(2), -4);
/// assert_eq!(7.floor_rem(0), 0);
/// assert!(1.0.greatest(f64::NAN).is_nan());
/// ```
pub trait Number: Copy + PartialOrd {
    /// `Func::Div`.
    fn quotient(self, divisor: Self) -> Self;
    /// `Func::FloorDiv`.
    fn floor_div(self, divisor: Self) -> Self;
    /// `Func::Rem`.
    fn floor_rem(self, divisor: Self) -> Self;
    /// `Func::Fmod`.
    fn fmod(self, divisor: Self) -> Self;
    /// `Func::Sign`.
    fn sign(self) -> Self;

    /// `Func::Min`.
    #[inline(always)]
    fn least(self, other: Self) -> Self {
        let ordered = if self < other { self } else { other };
        if self.partial_cmp(&self).is_none() { self } else { ordered }
    }

    /// `Func::Max`.
    #[inline(always)]
    fn greatest(self, other: Self) -> Self {
        let ordered = if self > other { self } else { other };
        if self.partial_cmp(&self).is_none() { self } else { ordered }
    }
}

/// The same for functions that only integers need.
pub trait Integer: Number {
    /// `Func::Abs`.
    fn magnitude(self) -> Self;
    /// `Func::Pow`.
    fn power(self, exponent: Self) -> Self;
    /// `Func::Shl`.
    fn shift_left(self, count: Self) -> Self;
    /// `Func::Shr`.
    fn shift_right(self, count: Self) -> Self;
}

#[inline(always)]
fn is_negative<T: PartialOrd + Default>(value: T) -> bool {
    value < T::default()
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn quotient(self, divisor: Self) -> Self {
                if divisor == 0 { 0 } else { self.wrapping_div(divisor) }
            }

            #[inline(always)]
            fn floor_div(self, divisor: Self) -> Self {
                let quotient = self.quotient(divisor);
                let inexact = (quotient.wrapping_mul(divisor) != self) & (divisor != 0);
                quotient - Self::from(inexact & is_negative(self ^ divisor))
            }

            #[inline(always)]
            fn floor_rem(self, divisor: Self) -> Self {
                let rest = self.fmod(divisor);
                rest + divisor * Self::from((rest != 0) & is_negative(rest ^ divisor))
            }

            #[inline(always)]
            fn fmod(self, divisor: Self) -> Self {
                if divisor == 0 { 0 } else { self.wrapping_rem(divisor) }
            }

            #[inline(always)]
            fn sign(self) -> Self {
                Self::from(self > 0) - Self::from(is_negative(self))
            }
        }

        impl Integer for $type {
            #[inline(always)]
            fn magnitude(self) -> Self {
                if is_negative(self) { self.wrapping_neg() } else { self }
            }

            #[inline]
            fn power(mut self, mut exponent: Self) -> Self {
                if is_negative(exponent) {
                    if self.magnitude() != 1 {
                        return 0;
                    }
                    exponent &= 1;
                }
                let mut product: Self = 1;
                while exponent != 0 {
                    product = product.wrapping_mul(if exponent & 1 == 1 { self } else { 1 });
                    (self, exponent) = (self.wrapping_mul(self), exponent >> 1);
                }
                product
            }

            #[inline(always)]
            fn shift_left(self, count: Self) -> Self {
                if (count as u64) < Self::BITS.into() { self << count } else { 0 }
            }

            #[inline(always)]
            fn shift_right(self, count: Self) -> Self {
                if (count as u64) < Self::BITS.into() { self >> count } else { self >> (Self::BITS - 1) >> 1 }
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, i8, i16, i32, i64);

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn quotient(self, divisor: Self) -> Self {
                self / divisor
            }

            /// Flooring the rounded quotient would be wrong just below an integer, as for `1.0 // 0.1`.
            #[inline]
            fn floor_div(self, divisor: Self) -> Self {
                if divisor == 0.0 {
                    return self / divisor;
                }
                let rest = self % divisor;
                let borrow = rest != 0.0 && (rest < 0.0) != (divisor < 0.0);
                let almost = (self - rest) / divisor - Self::from(u8::from(borrow));
                let whole = almost.floor();
                (if almost - whole > 0.5 { whole + 1.0 } else { whole }).copysign(self / divisor)
            }

            #[inline]
            fn floor_rem(self, divisor: Self) -> Self {
                match self % divisor {
                    0.0 => Self::copysign(0.0, divisor),
                    rest if (rest < 0.0) != (divisor < 0.0) => rest + divisor,
                    rest => rest,
                }
            }

            #[inline(always)]
            fn fmod(self, divisor: Self) -> Self {
                self % divisor
            }

            #[inline(always)]
            fn sign(self) -> Self {
                if self.abs() > 0.0 { Self::copysign(1.0, self) } else { self + 0.0 }
            }
        }
    )*};
}

floats!(f32, f64);

/// `Func::LogAddExp`.
#[inline]
pub fn log_add_exp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    if a == b { a + std::f64::consts::LN_2 } else { a.greatest(b) + (-(a - b).abs()).exp().ln_1p() }
}
