//! NumPy 2's rules for the type of a mixed operation.

use crate::{DType, Kind, Scalar};

impl DType {
    /// The smallest type that holds both, as `np.promote_types` gives it. `BF16` promotes as `F16` does,
    /// and the two together give `F32`. A coded type promotes as the one that it is computed in.
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        if self == other { self } else { self.promote_unequal(other) }
    }

    fn promote_unequal(self, other: Self) -> Self {
        let [one, other] = [self, other].map(|it| if it.is_coded() { it.computed_as() } else { it });
        let (low, high) = if one.kind() <= other.kind() { (one, other) } else { (other, one) };
        let size = match (low.kind(), high.kind()) {
            (Kind::Bool, _) => return high,
            (Kind::Float, Kind::Float) => low.size().max(4),
            (Kind::Unsigned, Kind::Signed) => 2 * low.size(),
            (Kind::Unsigned | Kind::Signed, Kind::Float) => low.to_float().size(),
            (_, Kind::Complex) => 2 * low.to_float().real().size(),
            _ => low.size(),
        };
        if size <= high.size() { high } else { Self::of(high.kind(), size).unwrap_or(Self::F64) }
    }

    /// The type of an operation between an array and a plain number. The number only counts when it is of
    /// a higher kind, so `float32 * 0.5` stays `float32`.
    #[inline]
    pub fn promote_weak(self, number: Scalar) -> Self {
        match (number, self.kind()) {
            (Scalar::Int(_), Kind::Bool) => Self::I64,
            (Scalar::Float(_), kind) if kind < Kind::Float => Self::F64,
            (Scalar::Complex(..), kind) if kind < Kind::Float => Self::C128,
            (Scalar::Complex(..), Kind::Float) => self.promote(Self::C64),
            _ => self,
        }
    }

    /// The type that NumPy computes functions such as `sqrt` in: the smallest float that holds this type.
    #[inline]
    pub fn to_float(self) -> Self {
        match (self.kind(), self.size()) {
            (Kind::Float | Kind::Complex, _) => self,
            (_, 1) => Self::F16,
            (_, 2) => Self::F32,
            _ => Self::F64,
        }
    }
}
