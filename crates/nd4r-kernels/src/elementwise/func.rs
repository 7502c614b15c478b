//! The scalar functions, and the types that each takes and gives.

use std::fmt;

use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::table;

/// A scalar function, with NumPy's edge cases. Integers wrap, and dividing one by zero gives zero.
///
/// All operands have one type, except for the condition of [`Select`](Self::Select).
///
/// ```
/// use nd4r_kernels::elementwise::Func;
/// use nd4r_types::DType;
///
/// assert_eq!(Func::Less.result_type(DType::F32), Some(DType::Bool));
/// assert_eq!(Func::Exp.result_type(DType::I32), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the others have their usual names")]
pub enum Func {
    Neg,
    Abs,
    Sign,
    Square,
    Reciprocal,
    Sqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest integer, and halves to the even one.
    Rint,
    Erf,
    Sigmoid,
    Relu,
    Gelu,
    /// GELU approximated by `tanh`.
    GeluTanh,
    /// `x * sigmoid(x)`.
    Silu,
    /// Logical for booleans and bitwise for integers, as are `And`, `Or` and `Xor`.
    Not,
    IsNan,
    IsInf,
    IsFinite,
    SignBit,
    Conj,
    /// The imaginary part. A cast gives the real one.
    Imag,

    Add,
    Sub,
    Mul,
    /// Integers round toward zero.
    Div,
    FloorDiv,
    /// The remainder of `FloorDiv`, which has the divisor's sign.
    Rem,
    /// The remainder of truncating division, which has the dividend's sign.
    Fmod,
    /// An integer to a negative power rounds toward zero.
    Pow,
    /// NaN if either operand is, as is `Max`.
    Min,
    Max,
    /// Ignores a NaN, as does `Fmax`.
    Fmin,
    Fmax,
    Atan2,
    Hypot,
    CopySign,
    LogAddExp,
    /// A complex number from its two parts.
    Complex,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    And,
    Or,
    Xor,
    /// A count that is negative or not below the width shifts every bit out, as with `Shr`.
    Shl,
    Shr,

    /// `if condition { a } else { b }`.
    Select,
    /// `min(max(x, low), high)`.
    Clip,
}

impl Func {
    /// The number of operands.
    #[inline]
    pub fn arity(self) -> usize {
        1 + usize::from(self >= Self::Add) + usize::from(self >= Self::Select)
    }

    /// Whether this is one of the six comparisons.
    #[inline]
    pub fn is_comparison(self) -> bool {
        (Self::Equal..=Self::GreaterEqual).contains(&self)
    }

    /// The type of the result for operands of `dtype`, or `None` if the function is not defined for it.
    #[inline]
    pub fn result_type(self, dtype: DType) -> Option<DType> {
        table::kernel(self, dtype.computed_as()).map(|_| self.gives(dtype))
    }

    #[inline]
    pub(super) fn gives(self, dtype: DType) -> DType {
        match self {
            _ if self.is_comparison() => DType::Bool,
            Self::IsNan | Self::IsInf | Self::IsFinite | Self::SignBit => DType::Bool,
            Self::Abs | Self::Imag => dtype.real(),
            Self::Complex => dtype.promote(DType::C64),
            _ => dtype,
        }
    }
}

impl fmt::Display for Func {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
