//! Ranges, and tensors shaped like another.

use nd4r_ops::generate::{FullLike, Range};
use nd4r_types::{DType, Scalar};

use crate::{
    Array, Result,
    math::{Arg, Math, Tensor},
};

/// Tensors with the shape, type and axis order of another.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// assert_eq!(Array::from([[1u8, 2]]).full_like(7)?, Array::from([[7u8, 7]]));
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Fills: Math {
    /// All zeros.
    fn zeros_like(&self) -> Result<Self::Tensor> {
        self.full_like(0)
    }

    /// All ones.
    fn ones_like(&self) -> Result<Self::Tensor> {
        self.full_like(1)
    }

    /// `value` everywhere. An integer must fit the type.
    fn full_like(&self, value: impl Into<Scalar>) -> Result<Self::Tensor> {
        let (value, dtype) = (value.into(), self.arg().dtype());
        value.check_fits(dtype)?;
        Self::Tensor::apply(FullLike, &[self.arg(), Arg::Typed(value, dtype)])
    }
}

impl<M: Math> Fills for M {}

impl Array {
    /// The numbers from `start` up to `stop`, which is left out, in steps of `step`.
    ///
    /// ```
    /// use nd4r_array::{Array, DType};
    ///
    /// assert_eq!(Array::arange(5, 0, -2, DType::I32)?, Array::from([5, 3, 1]));
    /// assert_eq!(Array::arange(0, 1, 0.25, DType::F64)?, Array::from([0.0, 0.25, 0.5, 0.75]));
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let bounds = [start.into(), stop.into(), step.into()].map(Arg::Number);
        Self::apply(Range { dtype: dtype.real() }, &bounds)?.converted(dtype)
    }
}
