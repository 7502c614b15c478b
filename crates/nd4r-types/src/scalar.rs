//! One number of any element type.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Complex32, Complex64, DType, Element, Error, bf16, f16, with_dtype};

/// A number without a fixed width, like Python's. It holds any element exactly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// A signed or unsigned integer.
    Int(i128),
    /// A real number.
    Float(f64),
    /// A real and an imaginary part.
    Complex(f64, f64),
}

impl Scalar {
    /// The type that NumPy gives an array of this number alone.
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(value) if value > i64::MAX.into() => DType::U64,
            Self::Int(_) => DType::I64,
            Self::Float(_) => DType::F64,
            Self::Complex(..) => DType::C128,
        }
    }

    /// Refuses an integer that would wrap in `dtype`, as NumPy does for `uint8_array + 300`.
    #[inline]
    pub fn check_fits(self, dtype: DType) -> Result<(), Error> {
        match (self, dtype.integer_range()) {
            (Self::Int(value), Some(range)) if !range.contains(&value) => {
                Err(Error::OutOfRange(value, dtype))
            }
            _ => Ok(()),
        }
    }

    /// The real part.
    #[inline(always)]
    pub fn real(self) -> f64 {
        f64::from_scalar(self)
    }

    /// The imaginary part, which is zero unless the number is complex.
    #[inline(always)]
    pub fn imaginary(self) -> f64 {
        if let Self::Complex(_, imaginary) = self { imaginary } else { 0.0 }
    }

    /// Whether the number is not zero. NaN is true.
    #[inline(always)]
    pub fn is_true(self) -> bool {
        match self {
            Self::Bool(value) => value,
            Self::Int(value) => value != 0,
            _ => self.real() != 0.0 || self.imaginary() != 0.0,
        }
    }

    /// Reads the element at `position` of a buffer of `dtype`, which need not be aligned.
    ///
    /// # Panics
    /// If the buffer is too short.
    pub fn read(dtype: DType, bytes: &[u8], position: usize) -> Self {
        let bytes = &bytes[position * dtype.size()..][..dtype.size()];
        if let Some(codec) = dtype.codec() {
            return codec.read(bytes[0]);
        }
        with_dtype!(dtype, T => bytemuck::pod_read_unaligned::<T>(bytes).into())
    }

    /// Converts to `dtype` and stores the element at `position` of a buffer, which need not be aligned.
    ///
    /// # Panics
    /// If the buffer is too short.
    pub fn write(self, dtype: DType, bytes: &mut [u8], position: usize) {
        let bytes = &mut bytes[position * dtype.size()..][..dtype.size()];
        match dtype.codec() {
            Some(codec) => bytes[0] = codec.encode(self),
            None => with_dtype!(dtype, T => bytes.copy_from_slice(bytemuck::bytes_of(&T::from_scalar(self)))),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => value.fmt(formatter),
            Self::Int(value) => value.fmt(formatter),
            Self::Float(value) => value.fmt(formatter),
            Self::Complex(real, imaginary) => Complex64::new(real, imaginary).fmt(formatter),
        }
    }
}

macro_rules! scalars_from {
    ($($($type:ty),* => |$value:ident| $convert:expr;)*) => {$($(
        impl From<$type> for Scalar {
            #[inline(always)]
            fn from($value: $type) -> Self {
                $convert
            }
        }
    )*)*};
}

scalars_from! {
    bool => |value| Self::Bool(value);
    u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => |value| Self::Int(value as i128);
    f16, bf16, f32 => |value| Self::Float(value.into());
    f64 => |value| Self::Float(value);
    Complex32 => |value| Self::Complex(value.re.into(), value.im.into());
    Complex64 => |value| Self::Complex(value.re, value.im);
}
