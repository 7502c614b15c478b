//! An operand of a product, on its way through conversions and views.

use nd4r_ops::{Op, elementwise::Map};
use nd4r_types::DType;

use crate::{
    Array, Result,
    math::{Arg, Tensor},
};

/// An argument, or what has been computed from it. Plain data stays so, since alone it belongs to no graph.
pub(in crate::math) enum Term<'a, T> {
    Given(Arg<'a, T>),
    Tensor(T),
    Data(Array),
}

impl<T: Tensor> Term<'_, T> {
    #[inline]
    pub fn arg(&self) -> Arg<'_, T> {
        match self {
            Self::Given(arg) => *arg,
            Self::Tensor(tensor) => Arg::Tensor(tensor),
            Self::Data(array) => Arg::View(array),
        }
    }

    fn cast(self, dtype: DType) -> Result<Self> {
        if self.arg().dtype() == dtype { Ok(self) } else { self.then(Map::cast(dtype)) }
    }

    pub fn then(&self, op: impl Op) -> Result<Self> {
        let data = match self.arg() {
            Arg::Tensor(tensor) => return T::apply(op, &[Arg::Tensor(tensor)]).map(Self::Tensor),
            Arg::View(view) => Arg::View(view),
            Arg::Number(number) => Arg::Number(number),
            Arg::Typed(number, dtype) => Arg::Typed(number, dtype),
        };
        Array::apply(op, &[data]).map(Self::Data)
    }
}

/// Applies an op to two operands, in the type that NumPy promotes them to.
#[inline]
pub(in crate::math) fn combine<T: Tensor>(op: impl Op, left: Arg<'_, T>, right: Arg<'_, T>) -> Result<T> {
    if left.dtype() == right.dtype() {
        return T::apply(op, &[left, right]);
    }
    let dtype = left.dtype().promote(right.dtype());
    let (left, right) = (Term::Given(left).cast(dtype)?, Term::Given(right).cast(dtype)?);
    T::apply(op, &[left.arg(), right.arg()])
}
