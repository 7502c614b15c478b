//! The loop for each function and type.
//!
//! A loop that looks only at bits serves every type of its size. What calls the platform's math library is
//! as accurate as that, and as fast as it is in NumPy.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::f32x16;
use nd4r_types::{Complex, Complex32, Complex64, DType};

use super::{
    Func::{self, *},
    complex,
    loops::{Kernel, compile},
    math,
    scalar::{Integer, Number, log_add_exp},
};

/// The loop for operands of `dtype`, which takes them in the [`order`] given. The 16-bit floats have
/// only those that do no arithmetic, and the coded types only `Select`.
#[inline]
pub(super) fn kernel(func: Func, dtype: DType) -> Option<Kernel> {
    let func = match func {
        Select => return select(dtype.size()),
        Square => Mul,
        Greater => Less,
        GreaterEqual => LessEqual,
        other => other,
    };
    match dtype {
        DType::Bool => bools(func),
        DType::U8 => u8s(func),
        DType::U16 => u16s(func),
        DType::U32 => u32s(func),
        DType::U64 => u64s(func),
        DType::I8 => i8s(func),
        DType::I16 => i16s(func),
        DType::I32 => i32s(func),
        DType::I64 => i64s(func),
        DType::F16 | DType::BF16 => halves(func),
        DType::F32 => f32s(func),
        DType::F64 => f64s(func),
        DType::C64 => c64s(func),
        DType::C128 => c128s(func),
        _ => None,
    }
}

/// One loop for `outer(inner(a, b), c)`, or with `reversed` for `outer(c, inner(a, b))`. It rounds twice, as two
/// loops would, but stores once, and stores are what limits cheap functions in the first-level cache.
pub(super) fn pair(inner: Func, outer: Func, reversed: bool, dtype: DType) -> Option<Kernel> {
    macro_rules! outer {
        ($T:ty, $inner:tt) => {
            match (outer, reversed) {
                (Add, _) => compile!(wide |a: $T, b: $T, c: $T| (a $inner b) + c),
                (Mul, _) => compile!(wide |a: $T, b: $T, c: $T| (a $inner b) * c),
                (Sub, false) => compile!(wide |a: $T, b: $T, c: $T| (a $inner b) - c),
                (Sub, true) => compile!(wide |a: $T, b: $T, c: $T| c - (a $inner b)),
                _ => None,
            }
        };
    }
    match (inner, dtype) {
        (Add, DType::F32) => outer!(f32, +),
        (Sub, DType::F32) => outer!(f32, -),
        (Mul, DType::F32) => outer!(f32, *),
        (Add, DType::F64) => outer!(f64, +),
        (Sub, DType::F64) => outer!(f64, -),
        (Mul, DType::F64) => outer!(f64, *),
        _ => None,
    }
}

/// Which of the function's operands each operand of its loop is.
#[inline]
pub(super) fn order(func: Func) -> [usize; 3] {
    match (func, func.arity()) {
        (Greater | GreaterEqual, _) => [1, 0, 0],
        (_, arity) => [0, 1.min(arity - 1), arity - 1],
    }
}

/// Roughly what reading one element from the L2 cache adds to a loop, in picoseconds.
#[inline]
pub(super) fn read_picos(dtype: DType) -> usize {
    4 * dtype.size()
}

fn select(size: usize) -> Option<Kernel> {
    /// Masks instead of a branch, which the compiler would turn into a choice between two addresses.
    macro_rules! blend {
        ($style:ident $T:ty) => {
            compile!($style |condition: u8, a: $T, b: $T| b ^ ((a ^ b) & <$T>::from(condition != 0).wrapping_neg()))
        };
    }
    match size {
        1 => blend!(plain u8),
        2 => blend!(plain u16),
        4 => blend!(wide u32),
        8 => blend!(wide u64),
        _ => compile!(each |condition: u8, a: Complex64, b: Complex64| if condition != 0 { a } else { b }),
    }
}

fn bools(func: Func) -> Option<Kernel> {
    match func {
        Abs | Floor | Ceil | Trunc | IsNan | IsInf | IsFinite => u8s(func),
        Not => compile!(wide |a: u8| u8::from(a == 0)),
        And | Mul | Min | Fmin => compile!(wide |a: u8, b: u8| u8::from((a != 0) & (b != 0))),
        Or | Add | Max | Fmax => compile!(wide |a: u8, b: u8| u8::from(a | b != 0)),
        Xor | NotEqual => compile!(plain |a: u8, b: u8| u8::from((a == 0) != (b == 0))),
        Equal => compile!(plain |a: u8, b: u8| u8::from((a == 0) == (b == 0))),
        Less => compile!(plain |a: u8, b: u8| u8::from((a == 0) & (b != 0))),
        LessEqual => compile!(plain |a: u8, b: u8| u8::from((a == 0) | (b != 0))),
        Clip => compile!(plain |x: u8, low: u8, high: u8| u8::from((x | low != 0) & (high != 0))),
        _ => None,
    }
}

fn halves(func: Func) -> Option<Kernel> {
    match func {
        Neg => compile!(plain |a: u16| a ^ 0x8000),
        Abs => compile!(plain |a: u16| a & 0x7fff),
        _ => None,
    }
}

/// The functions that do not depend on whether an integer is signed.
macro_rules! words {
    ($($name:ident: $T:ty;)*) => {$(
        fn $name(func: Func) -> Option<Kernel> {
            match func {
                Floor | Ceil | Trunc | Rint | Conj => compile!(plain |a: $T| a),
                Neg => compile!(plain |a: $T| a.wrapping_neg()),
                Not => compile!(plain |a: $T| !a),
                IsNan | IsInf => compile!(plain |_a: ()| 0u8),
                IsFinite => compile!(plain |_a: ()| 1u8),
                Add => compile!(wide |a: $T, b: $T| a.wrapping_add(b)),
                Sub => compile!(wide |a: $T, b: $T| a.wrapping_sub(b)),
                Mul => compile!(wide |a: $T, b: $T| a.wrapping_mul(b)),
                And => compile!(plain |a: $T, b: $T| a & b),
                Or => compile!(plain |a: $T, b: $T| a | b),
                Xor => compile!(plain |a: $T, b: $T| a ^ b),
                Shl => compile!(wide |a: $T, b: $T| a.shift_left(b)),
                Equal => compile!(wide |a: $T, b: $T| u8::from(a == b)),
                NotEqual => compile!(wide |a: $T, b: $T| u8::from(a != b)),
                _ => None,
            }
        }
    )*};
}

words! { bits8: u8; bits16: u16; bits32: u32; bits64: u64; }

/// No vector unit divides integers, but a float with enough digits gives the same floor.
macro_rules! floor_div {
    ($T:ty) => {
        compile!(each |a: $T, b: $T| a.floor_div(b))
    };
    ($T:ty, $Exact:ty) => {
        compile!(wide |a: $T, b: $T| {
            let quotient = if b == 0 { 0.0 } else { a as $Exact / b as $Exact };
            // The sum holds the integer in its low bits, which wrap as the type does.
            (quotient.floor() + 1.5 / <$Exact>::EPSILON).to_bits() as $T
        })
    };
}

macro_rules! integers {
    ($($name:ident: $T:ty, $words:ident $(, $Exact:ty)?;)*) => {$(
        fn $name(func: Func) -> Option<Kernel> {
            match func {
                Abs => compile!(plain |a: $T| a.magnitude()),
                Sign => compile!(plain |a: $T| a.sign()),
                Relu => compile!(plain |a: $T| a.greatest(0)),
                Reciprocal => compile!(plain |a: $T| if a.magnitude() == 1 { a } else { 0 }),
                Div => compile!(each |a: $T, b: $T| a.quotient(b)),
                FloorDiv => floor_div!($T $(, $Exact)?),
                Rem => compile!(each |a: $T, b: $T| a.floor_rem(b)),
                Fmod => compile!(each |a: $T, b: $T| a.fmod(b)),
                Pow => compile!(each |a: $T, b: $T| a.power(b)),
                Shr => compile!(wide |a: $T, b: $T| a.shift_right(b)),
                Min | Fmin => compile!(wide |a: $T, b: $T| a.min(b)),
                Max | Fmax => compile!(wide |a: $T, b: $T| a.max(b)),
                Less => compile!(wide |a: $T, b: $T| u8::from(a < b)),
                LessEqual => compile!(wide |a: $T, b: $T| u8::from(a <= b)),
                Clip => compile!(plain |x: $T, low: $T, high: $T| x.max(low).min(high)),
                _ => $words(func),
            }
        }
    )*};
}

integers! {
    u8s: u8, bits8, f32; u16s: u16, bits16, f32; u32s: u32, bits32, f64; u64s: u64, bits64;
    i8s: i8, bits8, f32; i16s: i16, bits16, f32; i32s: i32, bits32, f64; i64s: i64, bits64;
}

macro_rules! floats {
    ($name:ident: $T:ty, $S:ident => $V:ty; $($own:pat => $kernel:expr,)*) => {
        fn $name(func: Func) -> Option<Kernel> {
            match func {
                Conj => compile!(plain |a: $T| a),
                Neg => compile!(wide |a: $T| -a),
                Abs => compile!(wide |a: $T| a.abs()),
                Sign => compile!(plain |a: $T| a.sign()),
                Reciprocal => compile!(wide |a: $T| a.recip()),
                Sqrt => compile!(wide |a: $T| a.sqrt()),
                Floor => compile!(wide |a: $T| a.floor()),
                Ceil => compile!(wide |a: $T| a.ceil()),
                Trunc => compile!(wide |a: $T| a.trunc()),
                Rint => compile!(wide |a: $T| a.round_ties_even()),
                Relu => compile!(wide |a: $T| if a <= 0.0 { 0.0 } else { a }),
                IsNan => compile!(wide |a: $T| u8::from(a.is_nan())),
                IsInf => compile!(wide |a: $T| u8::from(a.is_infinite())),
                IsFinite => compile!(wide |a: $T| u8::from(a.is_finite())),
                SignBit => compile!(wide |a: $T| u8::from(a.is_sign_negative())),
                Add => compile!(wide |a: $T, b: $T| a + b),
                Sub => compile!(wide |a: $T, b: $T| a - b),
                Mul => compile!(wide |a: $T, b: $T| a * b),
                Div => compile!(wide |a: $T, b: $T| a / b),
                Min => compile!(wide |a: $T, b: $T| a.least(b)),
                Max => compile!(wide |a: $T, b: $T| a.greatest(b)),
                Fmin => compile!(wide |a: $T, b: $T| a.min(b)),
                Fmax => compile!(wide |a: $T, b: $T| a.max(b)),
                CopySign => compile!(plain |a: $T, b: $T| a.copysign(b)),
                Equal => compile!(wide |a: $T, b: $T| u8::from(a == b)),
                NotEqual => compile!(wide |a: $T, b: $T| u8::from(a != b)),
                Less => compile!(wide |a: $T, b: $T| u8::from(a < b)),
                LessEqual => compile!(wide |a: $T, b: $T| u8::from(a <= b)),
                Clip => compile!(wide |x: $T, low: $T, high: $T| x.greatest(low).least(high)),

                Exp => compile!(simd $S => $V, |x| math::exp(x)),
                Expm1 => compile!(simd $S => $V, |x| math::expm1(x)),
                Log => compile!(simd $S => $V, |x| math::log(x)),
                Log2 => compile!(simd $S => $V, |x| math::log2(x)),
                Log1p => compile!(simd $S => $V, |x| math::log1p(x)),
                Sin => compile!(simd $S => $V, |x| math::sin(x)),
                Cos => compile!(simd $S => $V, |x| math::cos(x)),
                Tanh => compile!(simd $S => $V, |x| math::tanh(x)),
                Sigmoid => compile!(simd $S => $V, |x| math::sigmoid(x)),
                Silu => compile!(simd $S => $V, |x| x * math::sigmoid(x)),
                GeluTanh => compile!(simd $S => $V, |x| math::gelu_tanh(x)),

                Cbrt => compile!(each |a: $T| a.cbrt()),
                Exp2 => compile!(each |a: $T| a.exp2()),
                Log10 => compile!(each |a: $T| a.log10()),
                Tan => compile!(each |a: $T| a.tan()),
                Asin => compile!(each |a: $T| a.asin()),
                Acos => compile!(each |a: $T| a.acos()),
                Atan => compile!(each |a: $T| a.atan()),
                Sinh => compile!(each |a: $T| a.sinh()),
                Cosh => compile!(each |a: $T| a.cosh()),
                Asinh => compile!(each |a: $T| libm::Libm::<$T>::asinh(a)),
                Acosh => compile!(each |a: $T| if a < 1.0 { <$T>::NAN } else { libm::Libm::<$T>::acosh(a) }),
                Atanh => compile!(each |a: $T| libm::Libm::<$T>::atanh(a)),
                Atan2 => compile!(each |a: $T, b: $T| a.atan2(b)),
                Hypot => compile!(each |a: $T, b: $T| a.hypot(b)),
                LogAddExp => compile!(each |a: $T, b: $T| log_add_exp(a.into(), b.into()) as $T),
                FloorDiv => compile!(each |a: $T, b: $T| a.floor_div(b)),
                Rem => compile!(each |a: $T, b: $T| a.floor_rem(b)),
                Fmod => compile!(each |a: $T, b: $T| a.fmod(b)),
                Func::Complex => compile!(each |a: $T, b: $T| Complex::new(a, b)),
                $($own => $kernel,)*
                _ => None,
            }
        }
    };
}

floats! {
    // Twice the width of AVX2, since two independent chains hide each other's latency.
    f32s: f32, S => f32x16<S>;
    Erf => compile!(simd S => f32x16<S>, |x| math::erf(x)),
    Gelu => compile!(simd S => f32x16<S>, |x| math::gelu(x)),
    Pow => compile!(simd S => S::f32s, |x, y| math::pow::<S>(x, y)),
}

floats! {
    f64s: f64, S => S::f64s;
    Erf => compile!(each |x: f64| libm::erf(x)),
    Gelu => compile!(each |x: f64| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2)),
    Pow => compile!(each |x: f64, y: f64| x.powf(y)),
}

macro_rules! complexes {
    ($($name:ident: $Z:ty, $T:ty;)*) => {$(
        fn $name(func: Func) -> Option<Kernel> {
            #[inline(always)]
            fn up(z: $Z) -> Complex64 {
                Complex64::new(z.re.into(), z.im.into())
            }
            #[inline(always)]
            fn down(z: Complex64) -> $Z {
                <$Z>::new(z.re as $T, z.im as $T)
            }
            macro_rules! unary {
                ($function:path) => { compile!(each |z: $Z| down($function(up(z)))) };
            }
            macro_rules! binary {
                ($function:path) => { compile!(each |a: $Z, b: $Z| down($function(up(a), up(b)))) };
            }
            match func {
                Neg => compile!(plain |z: $Z| -z),
                Conj => compile!(plain |z: $Z| z.conj()),
                Imag => compile!(plain |z: $Z| z.im),
                Add => compile!(plain |a: $Z, b: $Z| a + b),
                Sub => compile!(plain |a: $Z, b: $Z| a - b),
                Mul => compile!(wide |a: $Z, b: $Z| a * b),
                Abs => compile!(each |z: $Z| complex::abs(up(z)) as $T),
                Rint => compile!(each |z: $Z| <$Z>::new(z.re.round_ties_even(), z.im.round_ties_even())),
                IsNan => compile!(each |z: $Z| u8::from(z.is_nan())),
                IsInf => compile!(each |z: $Z| u8::from(z.re.is_infinite() | z.im.is_infinite())),
                IsFinite => compile!(each |z: $Z| u8::from(z.is_finite())),
                Equal => compile!(each |a: $Z, b: $Z| u8::from(a == b)),
                NotEqual => compile!(each |a: $Z, b: $Z| u8::from(a != b)),
                Less => compile!(each |a: $Z, b: $Z| u8::from(complex::less(up(a), up(b)))),
                LessEqual => compile!(each |a: $Z, b: $Z| u8::from(a == b || complex::less(up(a), up(b)))),
                Clip => compile!(each |x: $Z, low: $Z, high: $Z| {
                    down(complex::min(complex::max(up(x), up(low)), up(high)))
                }),
                Sign => unary!(complex::sign),
                Reciprocal => unary!(complex::reciprocal),
                Sqrt => unary!(complex::sqrt),
                Exp => unary!(complex::exp),
                Exp2 => unary!(complex::exp2),
                Expm1 => unary!(complex::expm1),
                Log => unary!(complex::log),
                Log2 => unary!(complex::log2),
                Log10 => unary!(complex::log10),
                Log1p => unary!(complex::log1p),
                Sin => unary!(complex::sin),
                Cos => unary!(complex::cos),
                Tan => unary!(complex::tan),
                Asin => unary!(complex::asin),
                Acos => unary!(complex::acos),
                Atan => unary!(complex::atan),
                Sinh => unary!(complex::sinh),
                Cosh => unary!(complex::cosh),
                Tanh => unary!(complex::tanh),
                Asinh => unary!(complex::asinh),
                Acosh => unary!(complex::acosh),
                Atanh => unary!(complex::atanh),
                Div => binary!(complex::div),
                Pow => binary!(complex::pow),
                Min => binary!(complex::min),
                Max => binary!(complex::max),
                Fmin => binary!(complex::fmin),
                Fmax => binary!(complex::fmax),
                _ => None,
            }
        }
    )*};
}

complexes! { c64s: Complex32, f32; c128s: Complex64, f64; }
