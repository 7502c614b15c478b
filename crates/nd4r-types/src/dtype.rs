//! The run-time tag of an element type.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    coded::{Codec, Float, Specials},
};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are Rust's")]
pub enum DType {
    /// One byte, 0 or 1.
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    /// Two `f32`: NumPy's `complex64`, and [`Complex32`](crate::Complex32) in Rust.
    C64,
    /// Two `f64`: NumPy's `complex128`, and [`Complex64`](crate::Complex64) in Rust.
    C128,
    /// The first of the [coded](Self::is_coded) types.
    U2,
    U4,
    I2,
    I4,
    F4E2M1,
    F6E2M3,
    F6E3M2,
    /// Has NaN but no infinity.
    F8E4M3,
    /// Has NaN but no infinity and no negative zero, as `F8E5M2Fnuz` has.
    F8E4M3Fnuz,
    F8E5M2,
    F8E5M2Fnuz,
    /// A power of two or NaN: the scale of a block of other small floats.
    F8E8M0,
}

/// A family of element types, ordered as NumPy's "same kind" casts go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

const TABLE: [(DType, &str, Kind, u8); 27] = [
    (DType::Bool, "bool", Kind::Bool, 1),
    (DType::U8, "uint8", Kind::Unsigned, 1),
    (DType::U16, "uint16", Kind::Unsigned, 2),
    (DType::U32, "uint32", Kind::Unsigned, 4),
    (DType::U64, "uint64", Kind::Unsigned, 8),
    (DType::I8, "int8", Kind::Signed, 1),
    (DType::I16, "int16", Kind::Signed, 2),
    (DType::I32, "int32", Kind::Signed, 4),
    (DType::I64, "int64", Kind::Signed, 8),
    (DType::F16, "float16", Kind::Float, 2),
    (DType::BF16, "bfloat16", Kind::Float, 2),
    (DType::F32, "float32", Kind::Float, 4),
    (DType::F64, "float64", Kind::Float, 8),
    (DType::C64, "complex64", Kind::Complex, 8),
    (DType::C128, "complex128", Kind::Complex, 16),
    (DType::U2, "uint2", Kind::Unsigned, 1),
    (DType::U4, "uint4", Kind::Unsigned, 1),
    (DType::I2, "int2", Kind::Signed, 1),
    (DType::I4, "int4", Kind::Signed, 1),
    (DType::F4E2M1, "float4_e2m1fn", Kind::Float, 1),
    (DType::F6E2M3, "float6_e2m3fn", Kind::Float, 1),
    (DType::F6E3M2, "float6_e3m2fn", Kind::Float, 1),
    (DType::F8E4M3, "float8_e4m3fn", Kind::Float, 1),
    (DType::F8E4M3Fnuz, "float8_e4m3fnuz", Kind::Float, 1),
    (DType::F8E5M2, "float8_e5m2", Kind::Float, 1),
    (DType::F8E5M2Fnuz, "float8_e5m2fnuz", Kind::Float, 1),
    (DType::F8E8M0, "float8_e8m0fnu", Kind::Float, 1),
];

impl DType {
    /// Every element type that kernels compute in: all but the [coded](Self::CODED) ones.
    pub const ALL: [Self; 15] = Self::rows(0);

    /// Every [coded](Self::is_coded) type.
    pub const CODED: [Self; 12] = Self::rows(Self::ALL.len());

    const fn rows<const N: usize>(first: usize) -> [Self; N] {
        let mut types = [Self::Bool; N];
        let mut row = first;
        while row < first + N {
            assert!(TABLE[row].0 as usize == row, "the table follows the enum's order");
            types[row - first] = TABLE[row].0;
            row += 1;
        }
        types
    }

    /// Whether this is one of the small floats and integers that models are quantised to. They have no Rust
    /// type: an element is a code in the low bits of a byte, as in `ml_dtypes`.
    #[inline]
    pub const fn is_coded(self) -> bool {
        self as usize >= Self::ALL.len()
    }

    #[inline]
    pub(crate) const fn codec(self) -> Option<Codec> {
        const fn float(exponent: u8, mantissa: u8, bias: u8, specials: Specials) -> Codec {
            Codec::Float(Float { exponent, mantissa, bias, specials })
        }
        Some(match self {
            Self::U2 => Codec::Integer { bits: 2, signed: false },
            Self::U4 => Codec::Integer { bits: 4, signed: false },
            Self::I2 => Codec::Integer { bits: 2, signed: true },
            Self::I4 => Codec::Integer { bits: 4, signed: true },
            Self::F4E2M1 => float(2, 1, 1, Specials::Finite),
            Self::F6E2M3 => float(2, 3, 1, Specials::Finite),
            Self::F6E3M2 => float(3, 2, 3, Specials::Finite),
            Self::F8E4M3 => float(4, 3, 7, Specials::TopIsNan),
            Self::F8E4M3Fnuz => float(4, 3, 8, Specials::SignIsNan),
            Self::F8E5M2 => float(5, 2, 15, Specials::Ieee),
            Self::F8E5M2Fnuz => float(5, 2, 16, Specials::SignIsNan),
            Self::F8E8M0 => float(8, 0, 127, Specials::Powers),
            _ => return None,
        })
    }

    /// NumPy's name for the type, such as `float32`, or that of `ml_dtypes`.
    pub const fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    /// The type's family.
    #[inline]
    pub const fn kind(self) -> Kind {
        TABLE[self as usize].2
    }

    /// The bytes that one element takes.
    #[inline]
    pub const fn size(self) -> usize {
        TABLE[self as usize].3 as usize
    }

    /// The bits of an element that matter, which is what a file that packs them needs.
    #[inline]
    pub const fn bits(self) -> usize {
        match self.codec() {
            Some(codec) => codec.bits() as usize,
            None => 8 * self.size(),
        }
    }

    /// The type of this family and size. Two bytes of float is `F16`.
    pub fn of(kind: Kind, size: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.kind() == kind && dtype.size() == size)
    }

    /// Whether this is a signed or unsigned integer type.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether this is a real floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether this is a complex type.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The type of a complex number's parts. Other types are their own.
    #[inline]
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The type that arithmetic on this one is carried out in: `F32` for the floats of 16 bits or fewer,
    /// and a whole byte for the coded integers.
    #[inline]
    pub const fn computed_as(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::U2 | Self::U4 => Self::U8,
            Self::I2 | Self::I4 => Self::I8,
            _ if self.is_coded() => Self::F32,
            other => other,
        }
    }

    /// The values of an integer type.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let bits = self.bits();
        match self.kind() {
            Kind::Unsigned => Some(0..=(1 << bits) - 1),
            Kind::Signed => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Reads NumPy's names (`float32`) and the variants' (`f32`), in any case.
impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let named = |dtype: &Self| {
            text.eq_ignore_ascii_case(dtype.name()) || text.eq_ignore_ascii_case(&format!("{dtype:?}"))
        };
        TABLE.into_iter().map(|row| row.0).find(named).ok_or_else(|| Error::UnknownName(text.to_owned()))
    }
}
