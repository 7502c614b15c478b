//! The Rust types behind each [`DType`].

use std::fmt::Debug;

use bytemuck::{NoUninit, Pod, Zeroable, checked::CheckedBitPattern};

use crate::{Complex32, Complex64, DType, Scalar, bf16, f16};

/// A Rust type that tensors can hold.
pub trait Element:
    NoUninit + CheckedBitPattern + Default + PartialEq + Debug + Into<Scalar> + Send + Sync + sealed::Sealed
{
    /// The type's run-time tag.
    const DTYPE: DType;

    /// Converts as `astype` does: integers wrap, floats round, and an imaginary part is dropped.
    fn from_scalar(value: Scalar) -> Self;

    /// Reads bytes as elements. `None` if they are misaligned or, for `bool`, not all 0 or 1.
    fn from_bytes(bytes: &[u8]) -> Option<&[Self]>;

    /// The mutable form of [`from_bytes`](Self::from_bytes).
    fn from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]>;
}

/// An element for which every bit pattern is valid, so that bytes are reinterpreted without a check.
/// That is every element but `bool`, whose stand-in is [`Bool`].
pub trait Stored: Element + Pod {}

impl<T: Element + Pod> Stored for T {}

/// A boolean as loops see it: a byte, true unless zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(pub u8);

impl From<Bool> for Scalar {
    #[inline]
    fn from(value: Bool) -> Self {
        Self::Bool(value.0 != 0)
    }
}

/// Evaluates an expression with a type name bound to the [`Stored`] type of a [`DType`]. For a
/// [coded](DType::is_coded) type that is `u8`, which can move its elements but does not give their values.
///
/// ```
/// use nd4r_types::{DType, with_dtype};
///
/// assert_eq!(with_dtype!(DType::I16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@arms $dtype, $T, $body;
            Bool $crate::Bool, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 $crate::f16, BF16 $crate::bf16, F32 f32, F64 f64, C64 $crate::Complex32, C128 $crate::Complex64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr; $($tag:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$tag => {
                type $T = $type;
                $body
            })*
            _ => {
                type $T = u8;
                $body
            }
        }
    };
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty: $tag:ident, |$value:ident| $convert:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$tag;

            #[inline(always)]
            fn from_scalar($value: Scalar) -> Self {
                $convert
            }

            #[inline]
            fn from_bytes(bytes: &[u8]) -> Option<&[Self]> {
                match bytes {
                    [] => Some(&[]),
                    _ => elements!(@cast $tag try_cast_slice bytes).ok(),
                }
            }

            #[inline]
            fn from_bytes_mut(bytes: &mut [u8]) -> Option<&mut [Self]> {
                match bytes {
                    [] => Some(&mut []),
                    _ => elements!(@cast $tag try_cast_slice_mut bytes).ok(),
                }
            }
        }
    )*};
    (@cast Bool $function:ident $bytes:ident) => { bytemuck::checked::$function($bytes) };
    (@cast $tag:ident $function:ident $bytes:ident) => { bytemuck::$function($bytes) };
}

// A float reaches a narrow integer through a wide one, so that -1.0 becomes 255 as it does in NumPy.
macro_rules! integer {
    ($value:ident, $wide:ty) => {
        match $value {
            Scalar::Bool(value) => value as Self,
            Scalar::Int(value) => value as Self,
            Scalar::Float(value) | Scalar::Complex(value, _) => value as $wide as Self,
        }
    };
}

macro_rules! float {
    ($value:ident) => {
        match $value {
            Scalar::Bool(value) => value as u8 as Self,
            Scalar::Int(value) => value as Self,
            Scalar::Float(value) | Scalar::Complex(value, _) => value as Self,
        }
    };
}

elements! {
    bool: Bool, |value| value.is_true();
    Bool: Bool, |value| Bool(value.is_true() as u8);
    u8: U8, |value| integer!(value, i32);
    u16: U16, |value| integer!(value, i32);
    u32: U32, |value| integer!(value, i64);
    u64: U64, |value| match value {
        Scalar::Float(real) | Scalar::Complex(real, _) if real < 0.0 => real as i64 as u64,
        _ => integer!(value, u64),
    };
    i8: I8, |value| integer!(value, i32);
    i16: I16, |value| integer!(value, i32);
    i32: I32, |value| integer!(value, i32);
    i64: I64, |value| integer!(value, i64);
    f16: F16, |value| f16::from_f32(round_to_odd(value.real()));
    bf16: BF16, |value| bf16::from_f32(round_to_odd(value.real()));
    f32: F32, |value| float!(value);
    f64: F64, |value| float!(value);
    Complex32: C64, |value| Self::new(f32::from_scalar(value), value.imaginary() as f32);
    Complex64: C128, |value| Self::new(value.real(), value.imaginary());
}

/// Narrows so that a second rounding, to 16 bits, gives what one direct rounding would.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || !near.is_finite() {
        return near;
    }
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}
