//! NumPy's element-wise functions.

use std::f64::consts::PI;

use nd4r_ops::{
    elementwise::{Func, Id},
    ensure,
    movement::Unsqueeze,
};
use nd4r_types::{DType, Kind, Scalar, bf16, f16};

use super::{formula::Formula, ufuncs};
use crate::{
    Result,
    math::{Arg, Math, Operand, Tensor},
};

/// NumPy's ufuncs, with its broadcasting, its promotion and its edge cases.
///
/// A plain number yields to the type of the array beside it, and is refused if it does not fit. Integers
/// wrap, and dividing one by zero gives zero. Methods that have an operator start with `try_`.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
///
/// let x = Array::from_vec(vec![1u8, 4, 9], &[3])?;
/// assert_eq!(x.try_mul(30)?.to_vec::<u8>()?, [30, 120, 14]);
/// assert_eq!(x.sqrt()?.dtype(), DType::F16);
/// assert_eq!(x.greater(3)?.if_else(&x, 0.5)?.to_vec::<f64>()?, [0.5, 4.0, 9.0]);
/// assert_eq!(x.try_add(300).unwrap_err().to_string(), "300 is out of range for uint8");
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Elementwise: Math {
    ufuncs! {
        /// `self + other`.
        try_add(other) = Add;
        /// `self - other`.
        try_sub(other) = Sub;
        /// `self * other`.
        try_mul(other) = Mul;
        /// `self / other`. Integers give `float64`.
        try_div(other) = Div;
        /// `self % other`, which has the sign of `other` as in Python.
        try_rem(other) = Rem;
        /// `-self`.
        try_neg() = Neg;
        /// `self / other`, rounded down.
        floor_divide(other) = FloorDiv;
        /// The remainder that has the sign of `self`, as in C and Rust.
        fmod(other) = Fmod;
        /// `self` to a power. For integers, a negative number is refused, and the negative elements of an
        /// array give the result rounded toward zero.
        pow(exponent) = Pow;
        /// The absolute value, or the modulus of a complex number.
        abs() = Abs;
        /// -1, 0 or 1, or a complex number over its modulus.
        sign() = Sign;
        /// `self * self`.
        square() = Square;
        /// `1 / self` in the same type, so that most integers give 0.
        reciprocal() = Reciprocal;
        /// The square root.
        sqrt() = Sqrt;
        /// The cube root.
        cbrt() = Cbrt;
        /// `e` to the power of `self`.
        exp() = Exp;
        /// 2 to the power of `self`.
        exp2() = Exp2;
        /// `exp(self) - 1`, accurate near zero.
        expm1() = Expm1;
        /// The natural logarithm.
        log() = Log;
        /// The logarithm to base 2.
        log2() = Log2;
        /// The logarithm to base 10.
        log10() = Log10;
        /// `log(1 + self)`, accurate near zero.
        log1p() = Log1p;
        /// `log(exp(self) + exp(other))`, without overflow.
        logaddexp(other) = LogAddExp;
        /// The sine of an angle in radians.
        sin() = Sin;
        /// The cosine.
        cos() = Cos;
        /// The tangent.
        tan() = Tan;
        /// The inverse sine.
        arcsin() = Asin;
        /// The inverse cosine.
        arccos() = Acos;
        /// The inverse tangent.
        arctan() = Atan;
        /// The angle of the point `(x, self)`, from -π to π.
        arctan2(x) = Atan2;
        /// `sqrt(self² + other²)`, without overflow.
        hypot(other) = Hypot;
        /// The hyperbolic sine.
        sinh() = Sinh;
        /// The hyperbolic cosine.
        cosh() = Cosh;
        /// The hyperbolic tangent.
        tanh() = Tanh;
        /// The inverse hyperbolic sine.
        arcsinh() = Asinh;
        /// The inverse hyperbolic cosine.
        arccosh() = Acosh;
        /// The inverse hyperbolic tangent.
        arctanh() = Atanh;
        /// The error function.
        erf() = Erf;
        /// The magnitude of `self` with the sign of `other`.
        copysign(other) = CopySign;
        /// Rounds down.
        floor() = Floor;
        /// Rounds up.
        ceil() = Ceil;
        /// Rounds toward zero.
        trunc() = Trunc;
        /// Rounds to the nearest integer, and halves to the even one. The result is a float.
        rint() = Rint;
        /// The lesser of the two, or NaN if either is.
        minimum(other) = Min;
        /// The greater of the two, or NaN if either is.
        maximum(other) = Max;
        /// The lesser of the two, ignoring NaN.
        fmin(other) = Fmin;
        /// The greater of the two, ignoring NaN.
        fmax(other) = Fmax;
        /// `self == other`. Comparisons of integers are exact, whatever their types.
        equal(other) = Equal;
        /// `self != other`.
        not_equal(other) = NotEqual;
        /// `self < other`.
        less(other) = Less;
        /// `self <= other`.
        less_equal(other) = LessEqual;
        /// `self > other`.
        greater(other) = Greater;
        /// `self >= other`.
        greater_equal(other) = GreaterEqual;
        /// `self & other`.
        try_bitand(other) = And;
        /// `self | other`.
        try_bitor(other) = Or;
        /// `self ^ other`.
        try_bitxor(other) = Xor;
        /// `!self`, which is NumPy's `~`.
        try_not() = Not;
        /// `self << count`.
        try_shl(count) = Shl;
        /// `self >> count`.
        try_shr(count) = Shr;
        /// Whether each element is NaN.
        isnan() = IsNan;
        /// Whether each element is infinite.
        isinf() = IsInf;
        /// Whether each element is neither infinite nor NaN.
        isfinite() = IsFinite;
        /// Whether the sign bit is set, as it is for -0.
        signbit() = SignBit;
        /// The complex conjugate.
        conj() = Conj;
        /// NumPy's `where`: `a` where `self` is true, and `b` elsewhere.
        if_else(a, b) = Select;
    }

    /// Converts as NumPy's `astype` does. If the type is already right, the result shares the storage.
    fn cast(&self, dtype: DType) -> Result<Self::Tensor> {
        match self.arg() {
            Arg::Tensor(tensor) if tensor.dtype() == dtype => Ok(tensor.clone()),
            // Adding no axes is a view of the whole.
            arg if arg.dtype() == dtype => Self::Tensor::apply(Unsqueeze { axes: [][..].into() }, &[arg]),
            arg => Formula::run(|formula| formula.load(arg, dtype)),
        }
    }

    /// `self / other` in the promoted type, so that integers round toward zero as in C and Rust.
    fn trunc_divide(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        let args = [self.arg(), other.arg()];
        let dtype = Arg::common_type(&args);
        Formula::run(|formula| {
            let quotient = formula.call_as(Func::Div, &args, dtype)?;
            Ok(if dtype.is_integer() { quotient } else { formula.expr.apply(Func::Trunc, &[quotient]) })
        })
    }

    /// `minimum(maximum(self, low), high)`. An integer bound may lie outside the range of the type.
    fn clip(
        &self,
        low: impl Operand<Self::Tensor>,
        high: impl Operand<Self::Tensor>,
    ) -> Result<Self::Tensor> {
        let mut args = [self.arg(), low.arg(), high.arg()];
        if let Some(range) = args[0].dtype().integer_range() {
            if let Arg::Number(Scalar::Int(low)) = &mut args[1] {
                *low = *range.start().max(low);
            }
            if let Arg::Number(Scalar::Int(high)) = &mut args[2] {
                *high = *range.end().min(high);
            }
        }
        Self::Tensor::apply_func(Func::Clip, &args)
    }

    /// Rounds to this many decimal places, and halves to the even digit. A negative count rounds to tens,
    /// hundreds and so on.
    fn round(&self, decimals: i32) -> Result<Self::Tensor> {
        let (x, dtype) = (self.arg(), self.arg().dtype());
        if dtype.is_integer() && decimals >= 0 {
            return self.cast(dtype);
        } else if decimals == 0 {
            return self.rint();
        }
        ensure!(dtype != DType::Bool, "cannot round bool to {decimals} decimals");
        let float = if dtype.is_integer() { DType::F64 } else { dtype.real() };
        let (there, back) = if decimals > 0 { (Func::Mul, Func::Div) } else { (Func::Div, Func::Mul) };
        Formula::run(|formula| {
            let scale = formula.expr.constant(10f64.powf(f64::from(decimals).abs()), float);
            let rounded = each_part(formula, x, float, |formula, part| {
                let scaled = formula.expr.apply(there, &[part, scale]);
                let whole = formula.expr.apply(Func::Rint, &[scaled]);
                formula.expr.apply(back, &[whole, scale])
            })?;
            Ok(formula.expr.cast(rounded, dtype))
        })
    }

    /// Whether both are true. Any number but zero is true.
    fn logical_and(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        logical(Func::And, &[self.arg(), other.arg()])
    }

    /// Whether either is true.
    fn logical_or(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        logical(Func::Or, &[self.arg(), other.arg()])
    }

    /// Whether exactly one is true.
    fn logical_xor(&self, other: impl Operand<Self::Tensor>) -> Result<Self::Tensor> {
        logical(Func::Xor, &[self.arg(), other.arg()])
    }

    /// Whether each element is false.
    fn logical_not(&self) -> Result<Self::Tensor> {
        logical(Func::Not, &[self.arg()])
    }

    /// Whether `|self - other| <= atol + rtol * |other|`, or both are the same infinity. NumPy's default
    /// tolerances are `1e-5` and `1e-8`.
    fn isclose(&self, other: impl Operand<Self::Tensor>, rtol: f64, atol: f64) -> Result<Self::Tensor> {
        let other = other.arg();
        let own = if matches!(other, Arg::Number(_)) { self.arg().dtype() } else { other.dtype() };
        let dtype = Arg::common_type(&[self.arg(), other]).promote(own.promote_weak(Scalar::Float(0.0)));
        Formula::run(|formula| {
            let (a, b) = (formula.load(self.arg(), dtype)?, formula.load(other, dtype)?);
            let difference = formula.expr.apply(Func::Sub, &[a, b]);
            let [distance, size] = [difference, b].map(|value| formula.expr.apply(Func::Abs, &[value]));
            let relative = formula.with_number(Func::Mul, size, rtol, dtype.real());
            let allowed = formula.with_number(Func::Add, relative, atol, dtype.real());
            let expr = &mut formula.expr;
            let near = [expr.apply(Func::LessEqual, &[distance, allowed]), expr.apply(Func::IsFinite, &[b])];
            let either = [expr.apply(Func::And, &near), expr.apply(Func::Equal, &[a, b])];
            Ok(expr.apply(Func::Or, &either))
        })
    }

    /// Replaces NaN by zero, and infinities by the largest finite numbers.
    fn nan_to_num(&self) -> Result<Self::Tensor> {
        let float = self.arg().dtype().real();
        let largest = match float {
            DType::F16 => f16::MAX.into(),
            DType::BF16 => bf16::MAX.into(),
            DType::F32 => f32::MAX.into(),
            DType::F64 => f64::MAX,
            _ => return self.cast(float),
        };
        Formula::run(|formula| {
            let [zero, low, high] = [0.0, -largest, largest].map(|value| formula.expr.constant(value, float));
            each_part(formula, self.arg(), float, |Formula { expr, .. }, part| {
                let (nan, finite) =
                    (expr.apply(Func::IsNan, &[part]), expr.apply(Func::Clip, &[part, low, high]));
                expr.apply(Func::Select, &[nan, zero, finite])
            })
        })
    }

    /// The real part.
    fn real(&self) -> Result<Self::Tensor> {
        self.cast(self.arg().dtype().real())
    }

    /// The imaginary part, which is zero unless the type is complex.
    fn imag(&self) -> Result<Self::Tensor> {
        Formula::run(|formula| Ok(parts(formula, self.arg(), self.arg().dtype().real())?[1]))
    }

    /// The angle in the complex plane, from -π to π.
    fn angle(&self) -> Result<Self::Tensor> {
        let float = self.arg().dtype().promote_weak(Scalar::Int(0)).to_float().real();
        Formula::run(|formula| {
            let [real, imaginary] = parts(formula, self.arg(), float)?;
            Ok(formula.expr.apply(Func::Atan2, &[imaginary, real]))
        })
    }

    /// Converts degrees to radians.
    fn radians(&self) -> Result<Self::Tensor> {
        scaled(self.arg(), PI / 180.0)
    }

    /// Converts radians to degrees.
    fn degrees(&self) -> Result<Self::Tensor> {
        scaled(self.arg(), 180.0 / PI)
    }
}

impl<M: Math> Elementwise for M {}

fn logical<T: Tensor>(func: Func, args: &[Arg<'_, T>]) -> Result<T> {
    Formula::run(|formula| formula.call_as(func, args, DType::Bool))
}

fn scaled<T: Tensor>(angle: Arg<'_, T>, factor: f64) -> Result<T> {
    let dtype = angle.dtype().to_float();
    ensure!(dtype.kind() == Kind::Float, "an angle must be real, but has type {dtype}");
    Formula::run(|formula| {
        let product =
            formula.call_as(Func::Mul, &[angle, Arg::Number(factor.into())], dtype.computed_as())?;
        Ok(formula.expr.cast(product, dtype))
    })
}

/// The real and the imaginary part, as `dtype`.
fn parts<'a, T: Tensor>(formula: &mut Formula<'a, T>, x: Arg<'a, T>, dtype: DType) -> Result<[Id; 2]> {
    let (value, expr) = (formula.load(x, x.dtype())?, &mut formula.expr);
    let imaginary =
        if x.dtype().is_complex() { expr.apply(Func::Imag, &[value]) } else { expr.constant(0, dtype) };
    Ok([expr.cast(value, dtype), imaginary])
}

/// Applies `build` to a real number, or to both parts of a complex one.
fn each_part<'a, T: Tensor>(
    formula: &mut Formula<'a, T>,
    x: Arg<'a, T>,
    dtype: DType,
    build: impl Fn(&mut Formula<'a, T>, Id) -> Id,
) -> Result<Id> {
    if x.dtype().is_complex() {
        let parts = parts(formula, x, dtype)?.map(|part| build(formula, part));
        Ok(formula.expr.apply(Func::Complex, &parts))
    } else {
        formula.load(x, dtype).map(|value| build(formula, value))
    }
}
