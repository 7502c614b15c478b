//! The run-time tag of an element type.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Error;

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

const TABLE: [(DType, &str, Kind, u8); 15] = [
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
];

impl DType {
    /// Every element type.
    pub const ALL: [Self; TABLE.len()] = {
        let mut all = [Self::Bool; TABLE.len()];
        let mut row = 0;
        while row < TABLE.len() {
            assert!(TABLE[row].0 as usize == row, "the table follows the enum's order");
            all[row] = TABLE[row].0;
            row += 1;
        }
        all
    };

    /// NumPy's name for the type, such as `float32`.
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

    /// The type that arithmetic on this one is carried out in: `F32` for the 16-bit floats.
    #[inline]
    pub const fn computed_as(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    /// The values of an integer type.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let bits = 8 * self.size();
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
        Self::ALL.into_iter().find(named).ok_or_else(|| Error::UnknownName(text.to_owned()))
    }
}
