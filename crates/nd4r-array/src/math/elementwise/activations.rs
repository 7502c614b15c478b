//! The activation functions of neural networks.

use nd4r_ops::elementwise::{Func, Id};
use nd4r_types::DType;

use super::{formula::Formula, ufuncs};
use crate::{
    Result,
    math::{Arg, Math, Tensor},
};

/// The activation functions of neural networks, as ONNX defines them. Each is one pass over the data.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let x = Array::from_vec(vec![-2f32, 0.0, 3.0], &[3])?;
/// assert_eq!(x.leaky_relu(0.25)?.to_vec::<f32>()?, [-0.5, 0.0, 3.0]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Activations: Math {
    ufuncs! {
        /// `maximum(self, 0)`.
        relu() = Relu;
        /// `1 / (1 + exp(-self))`.
        sigmoid() = Sigmoid;
        /// `self * sigmoid(self)`.
        silu() = Silu;
        /// `self` times the normal distribution function.
        gelu() = Gelu;
        /// The approximation of [`gelu`](Self::gelu) by `tanh`.
        gelu_tanh() = GeluTanh;
    }

    /// `self` where it is not negative, and `slope * self` elsewhere.
    fn leaky_relu(&self, slope: f64) -> Result<Self::Tensor> {
        activation(self.arg(), |formula, x, dtype| {
            let leaked = formula.with_number(Func::Mul, x, slope, dtype);
            below_zero(formula, x, leaked, dtype)
        })
    }

    /// `self` where it is not negative, and `alpha * (exp(self) - 1)` elsewhere.
    fn elu(&self, alpha: f64) -> Result<Self::Tensor> {
        activation(self.arg(), |formula, x, dtype| {
            let decayed = formula.expr.apply(Func::Expm1, &[x]);
            let scaled = formula.with_number(Func::Mul, decayed, alpha, dtype);
            below_zero(formula, x, scaled, dtype)
        })
    }

    /// `log(1 + exp(self))`, without overflow.
    fn softplus(&self) -> Result<Self::Tensor> {
        activation(self.arg(), |Formula { expr, .. }, x, _| {
            let bend = [Func::Abs, Func::Neg, Func::Exp, Func::Log1p];
            let bend = bend.into_iter().fold(x, |value, func| expr.apply(func, &[value]));
            let ramp = expr.apply(Func::Relu, &[x]);
            expr.apply(Func::Add, &[ramp, bend])
        })
    }

    /// `clip(alpha * self + beta, 0, 1)`.
    fn hard_sigmoid(&self, alpha: f64, beta: f64) -> Result<Self::Tensor> {
        activation(self.arg(), |formula, x, dtype| hard_sigmoid(formula, x, alpha, beta, dtype))
    }

    /// `self * hard_sigmoid(self, 1/6, 1/2)`.
    fn hard_swish(&self) -> Result<Self::Tensor> {
        activation(self.arg(), |formula, x, dtype| {
            let gate = hard_sigmoid(formula, x, 1.0 / 6.0, 0.5, dtype);
            formula.expr.apply(Func::Mul, &[x, gate])
        })
    }
}

impl<M: Math> Activations for M {}

/// Computes in at least `f32`, and rounds once.
fn activation<'a, T: Tensor>(
    x: Arg<'a, T>,
    build: impl FnOnce(&mut Formula<'a, T>, Id, DType) -> Id,
) -> Result<T> {
    let dtype = x.dtype().to_float();
    if dtype.is_complex() {
        return Err(nd4r_ops::Error::unsupported_type("an activation function", dtype).into());
    }
    Formula::run(|formula| {
        let x = formula.load(x, dtype.computed_as())?;
        let result = build(formula, x, dtype.computed_as());
        Ok(if dtype == dtype.computed_as() { result } else { formula.expr.cast(result, dtype) })
    })
}

fn below_zero<T: Tensor>(formula: &mut Formula<'_, T>, x: Id, instead: Id, dtype: DType) -> Id {
    let negative = formula.with_number(Func::Less, x, 0.0, dtype);
    formula.expr.apply(Func::Select, &[negative, instead, x])
}

fn hard_sigmoid<T: Tensor>(formula: &mut Formula<'_, T>, x: Id, alpha: f64, beta: f64, dtype: DType) -> Id {
    let scaled = formula.with_number(Func::Mul, x, alpha, dtype);
    let line = formula.with_number(Func::Add, scaled, beta, dtype);
    let [zero, one] = [0, 1].map(|bound| formula.expr.constant(bound, dtype));
    formula.expr.apply(Func::Clip, &[line, zero, one])
}
