//! Elementary functions on vectors of `f32` or `f64`, to be inlined into loops.
//!
//! The bounds are in units in the last place (ULP), on every instruction set, for both types and for
//! subnormal numbers too. Zeros, infinities and NaN give what C's functions give. No lane affects another.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

use fearless_simd::{Simd, SimdFloat, SimdFloatElement, prelude::*};

/// `e^x`, within 1.5 ULP.
#[inline(always)]
pub fn exp<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let normal = V::Element::EXP_NORMAL;
    if x.abs().simd_lt(like(x, normal)).all_true() {
        let (n, small) = reduce_by_ln2(x);
        return V::from_bits((small + like(x, 1.0)).to_bits() + (n.to_bits() << V::Element::MANTISSA));
    }
    // Scaling in two halves reaches the subnormal numbers, zero and infinity.
    let (n, small) = reduce_by_ln2(at_least(at_most(x, 1.25 * normal), -1.25 * normal));
    let half = (n - shift(x)).mul_add(like(x, 0.5), shift(x));
    (small + like(x, 1.0)) * two_to(half) * two_to(n - (half - shift(x)))
}

/// `e^x` of an `f32` that is not positive, within `3 + 2|x|` ULP, about what rounding `x` does to it anyway. It has no
/// branch and two thirds of the steps of [`exp`]. Results that would be subnormal may be zero.
#[inline(always)]
pub fn decay<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    /// `2^f`, up to a half either way.
    #[expect(clippy::approx_constant, reason = "it is fitted together with the others")]
    const POWER: &[f32] = &[1.3264729e-3, 9.671514e-3, 0.05550734, 0.24022242, 0.693147, 1.0];
    // The low bits of the sum are the exponent field of the power of two, which is zero at the limit.
    let (x, offset) = (at_least(x, -88.0), shift(x) + 127.0);
    let shifted = x.mul_add(like(x, LOG2_E), offset);
    polynomial(x.mul_add(like(x, LOG2_E), offset - shifted), POWER) * V::from_bits(shifted.to_bits() << 23)
}

/// `e^x - 1`, within 2.5 ULP.
#[inline(always)]
pub fn expm1<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let result = moderate_expm1(at_least(x, -40.0)).copysign(x);
    // Not "is any lane greater": on NEON, a signalling NaN in another lane hides that.
    let moderate = x.simd_le(like(x, 40.0));
    if moderate.all_true() { result } else { moderate.select(result, exp(x)) }
}

/// The hyperbolic tangent, within 3 ULP.
#[inline(always)]
pub fn tanh<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let magnitude = at_most(x.abs(), 20.0);
    let grown = moderate_expm1(magnitude + magnitude);
    (grown / (grown + like(x, 2.0))).copysign(x)
}

/// `1 / (1 + e^-x)`, within 3 ULP.
#[inline(always)]
pub fn sigmoid<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let (decayed, one) = (exp(-x.abs()), like(x, 1.0));
    x.simd_lt(like(x, 0.0)).select(decayed, one) / (decayed + one)
}

/// The natural logarithm, within 1.5 ULP.
#[inline(always)]
pub fn log<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let ((exponent, rest), [high, low]) = (split_log(x), V::Element::LN_2);
    with_log_edges(x, exponent.mul_add(high, exponent.mul_add(low, rest)))
}

/// The logarithm to base 2, within 2.5 ULP and exact for powers of two.
#[inline(always)]
pub fn log2<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let (exponent, rest) = split_log(x);
    with_log_edges(x, rest.mul_add(like(x, LOG2_E), exponent))
}

/// `log(1 + x)`, within 2 ULP.
#[inline(always)]
pub fn log1p<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let sum = x + like(x, 1.0);
    let (rough, lost) = (log(sum), x - (sum - like(x, 1.0)));
    rough.is_finite().select((rough + lost / sum).copysign(x), rough)
}

/// The sine, within 2.5 ULP.
#[inline(always)]
pub fn sin<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    x.simd_eq(like(x, 0.0)).select(x, turned_sine(x, 0.0, f64::sin))
}

/// The cosine, within 2.5 ULP.
#[inline(always)]
pub fn cos<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    turned_sine(x, 1.0, f64::cos)
}

/// The error function of `f32`, within 7 ULP: a minimax rational function up to where it rounds to one.
#[inline(always)]
pub fn erf<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    #[expect(clippy::approx_constant, reason = "it is fitted together with the others")]
    const ABOVE: &[f32] = &[2.0460275e-6, 2.8484306e-4, 3.7725372e-3, 0.05276926, 0.19059348, 1.1283791];
    const BELOW: &[f32] = &[3.804775e-5, 1.1638543e-3, 0.0149831725, 0.11418261, 0.5022418, 1.0];
    let square = x * x;
    let magnitude = x.abs() * (polynomial(square, ABOVE) / polynomial(square, BELOW));
    (square.simd_gt(15.4) | magnitude.simd_gt(1.0)).select(like(x, 1.0), magnitude).copysign(x)
}

/// `x^y` of `f32`, within 1 ULP and exact where the result is representable.
#[inline(always)]
pub fn pow<S: Simd>(x: S::f32s, y: S::f32s) -> S::f32s {
    let ((x_low, x_high), (y_low, y_high)) = (x.widen(), y.widen());
    let result = exp(log(x_low) * y_low).narrow(exp(log(x_high) * y_high));
    patched(result, result.is_nan() | x.is_sign_negative(), |lane| x[lane].powf(y[lane]))
}

/// The GELU activation of `f32`: `x` times the normal distribution function. It is within `6 + 2x²` ULP down to -13,
/// since it does not take that from `erf + 1`, which cancels.
#[inline(always)]
pub fn gelu<S: Simd, V: SimdFloat<S, Element = f32>>(x: V) -> V {
    /// The tail beyond `t`, over `exp(-t² / 2)`: a minimax rational function.
    const ABOVE: &[f32] = &[0.014746863, 0.10977905, 0.34494525, 0.5];
    const BELOW: &[f32] = &[0.036975197, 0.27482072, 0.90666956, 1.4877715, 1.0];
    let t = x.abs().min(like(x, 15.0));
    let tail = (polynomial(t, ABOVE) / polynomial(t, BELOW)) * decay(t * t * -0.5);
    x * x.simd_lt(0.0).select(tail, like(x, 1.0) - tail)
}

/// The approximation of GELU by `tanh`, through `(1 + tanh u) / 2 = sigmoid(2u)`.
#[inline(always)]
pub fn gelu_tanh<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let scale = 2.0 * FRAC_2_PI.sqrt();
    x * sigmoid(x * (x * x).mul_add(like(x, 0.044715 * scale), like(x, scale)))
}

/// The constants that differ between `f32` and `f64`. Polynomials are Chebyshev fits, highest power first.
pub trait Real: SimdFloatElement + bytemuck::Pod + Into<f64> {
    /// The stored bits of the significand.
    const MANTISSA: u32;
    /// The exponent field of 1.
    const BIAS: f64;
    /// The smallest normal number.
    const TINY: Self;
    /// Below this magnitude of `x`, `e^x` is a normal number.
    const EXP_NORMAL: f64;
    /// `ln 2` as a sum. The first part is short, so that its multiples are exact.
    const LN_2: [Self; 2];
    /// `π/2` as a sum, likewise.
    const HALF_PI: [Self; 4];
    /// The angle up to which those multiples are exact.
    const REDUCIBLE: f64;
    /// `(e^r - 1 - r) / r²` in `r`, up to `ln 2 / 2`.
    const EXP: &[Self];
    /// `(2 atanh(s) / s - 2) / s²` in `s²`, up to `3 - 2√2`.
    const LOG: &[Self];
    /// `(sin(r) / r - 1) / r²` in `r²`, up to `π/4`.
    const SIN: &[Self];
    /// `(cos r - 1) / r²` in `r²`, up to `π/4`.
    const COS: &[Self];

    /// The nearest number of this type.
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    const MANTISSA: u32 = 23;
    const BIAS: f64 = 127.0;
    const TINY: Self = Self::MIN_POSITIVE;
    const EXP_NORMAL: f64 = 87.0;
    const LN_2: [Self; 2] = [2839.0 / 4096.0, 3.1946183e-5];
    const HALF_PI: [Self; 4] =
        [201.0 / 128.0, 2029.0 / (1 << 22) as f32, 1297.0 / (1u64 << 34) as f32, 2.563344e-12];
    const REDUCIBLE: f64 = 12_000.0;
    const EXP: &[Self] = &[1.392625e-3, 8.363233e-3, 0.041666552, 0.16666576, 0.5];
    const LOG: &[Self] = &[0.29580986, 0.3998876, 0.66666687];
    const SIN: &[Self] = &[-1.9585373e-4, 8.332737e-3, -0.16666664];
    const COS: &[Self] = &[2.454542e-5, -1.3888291e-3, 0.041666664, -0.5];

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as Self
    }
}

#[rustfmt::skip]
impl Real for f64 {
    const MANTISSA: u32 = 52;
    const BIAS: f64 = 1023.0;
    const TINY: Self = Self::MIN_POSITIVE;
    const EXP_NORMAL: f64 = 708.0;
    const LN_2: [Self; 2] = [0.6931471806019545, -4.2009150726810846e-11];
    const HALF_PI: [Self; 4] =
        [1.5707963276654482, -8.705515692000731e-10, -3.503434396954818e-19, -1.1351118607522202e-28];
    const REDUCIBLE: f64 = 1e7;
    const EXP: &[Self] = &[
        2.09147553258932e-9, 2.5105312729622103e-8, 2.755727347871858e-7, 2.755725517000089e-6,
        2.480158732567746e-5, 1.984126987500228e-4, 1.3888888888883711e-3, 8.333333333326084e-3,
        0.04166666666666667, 0.1666666666666667, 0.5,
    ];
    const LOG: &[Self] = &[
        0.14617807153417325, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
        0.28571428626253836, 0.3999999999989889, 0.666666666666667,
    ];
    const SIN: &[Self] = &[
        1.5916726193889336e-10, -2.5051112272573243e-8, 2.755731600817155e-6, -1.984126983657571e-4,
        8.333333333330827e-3, -0.16666666666666666,
    ];
    const COS: &[Self] = &[
        -1.1381754653662937e-11, 2.0876134024090145e-9, -2.755731721268659e-7, 2.4801587298651292e-5,
        -1.3888888888887322e-3, 0.041666666666666664, -0.5,
    ];

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }
}

/// For `x = n ln 2 + r`: `n` plus the [`shift`], and `e^r - 1`.
#[inline(always)]
fn reduce_by_ln2<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> (V, V) {
    let shifted = x.mul_add(like(x, LOG2_E), shift(x));
    let r = minus_multiple(x, shifted - shift(x), &V::Element::LN_2);
    (shifted, polynomial(r, V::Element::EXP).mul_add(r * r, r))
}

/// `e^x - 1` where `e^x` is a normal number.
#[inline(always)]
fn moderate_expm1<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    let (n, small) = reduce_by_ln2(x);
    small.mul_add(two_to(n), two_to(n) - like(x, 1.0))
}

/// For a positive, finite `x = 2^k m` with `m` between `1/√2` and `√2`: `k` and `log m`.
#[inline(always)]
fn split_log<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> (V, V) {
    let (mantissa, bias, one) = (V::Element::MANTISSA, V::Element::BIAS, like(x, 1.0));
    let subnormal = x.simd_lt(V::Element::TINY);
    let bits = subnormal.select(x * like(x, (1u64 << 60) as f64), x).to_bits();
    let field = (bits + (one.to_bits() - like(x, FRAC_1_SQRT_2).to_bits())) >> mantissa;
    let excess = subnormal.select(shift(x) + like(x, bias + 60.0), shift(x) + like(x, bias));
    let exponent = V::from_bits(shift(x).to_bits() + field) - excess;
    // `log(1 + f) = 2 atanh(s)`, arranged so that the exact `f` carries most of it.
    let f = V::from_bits(bits - (field << mantissa) + one.to_bits()) - one;
    let (s, half_square) = (f / (f + like(x, 2.0)), f * f * like(x, 0.5));
    let tail = polynomial(s * s, V::Element::LOG).mul_add(s * s, half_square);
    (exponent, f + s.mul_sub(tail, half_square))
}

#[inline(always)]
fn with_log_edges<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, logarithm: V) -> V {
    let zero = like(x, 0.0);
    let below = x.simd_eq(zero).select(like(x, f64::NEG_INFINITY), like(x, f64::NAN));
    x.simd_gt(zero).select(x.simd_lt(like(x, f64::INFINITY)).select(logarithm, x), below)
}

/// `sin(x + quarters π/2)`. Huge angles are left to `exact`.
#[inline(always)]
fn turned_sine<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, quarters: f64, exact: fn(f64) -> f64) -> V {
    let shifted = x.mul_add(like(x, FRAC_2_PI), shift(x));
    let r = minus_multiple(x, shifted - shift(x), &V::Element::HALF_PI);
    let sine = polynomial(r * r, V::Element::SIN).mul_add(r * r * r, r);
    let cosine = polynomial(r * r, V::Element::COS).mul_add(r * r, like(x, 1.0));
    let (quadrant, top) = ((shifted + like(x, quarters)).to_bits(), 8 * size_of::<V::Element>() as u32 - 1);
    let unsigned = V::from_bits(quadrant << top).is_sign_negative().select(cosine, sine);
    let result = V::from_bits(unsigned.to_bits() ^ (quadrant >> 1 << top));
    let huge = x.abs().simd_gt(like(x, V::Element::REDUCIBLE));
    patched(result, huge, |lane| V::Element::nearest(exact(x[lane].into())))
}

/// `result`, with the `wrong` lanes computed one by one.
#[inline(always)]
fn patched<S: Simd, V: SimdFloat<S>>(result: V, wrong: V::Mask, right: impl Fn(usize) -> V::Element) -> V {
    let mut lanes = wrong.to_bitmask();
    if lanes == 0 {
        return result;
    }
    let mut patched = result.to_array();
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        patched.as_mut()[lane] = right(lane);
        lanes &= lanes - 1;
    }
    V::load_array(result.token(), patched)
}

/// Adding this rounds a number to an integer, which the low bits of the sum then hold.
#[inline(always)]
fn shift<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    like(x, (3u64 << (V::Element::MANTISSA - 1)) as f64)
}

/// `2^n`, given `n` plus the [`shift`].
#[inline(always)]
fn two_to<S: Simd, V: SimdFloat<S, Element: Real>>(shifted: V) -> V {
    V::from_bits((shifted.to_bits() << V::Element::MANTISSA) + like(shifted, 1.0).to_bits())
}

/// `x` less `n` times the sum of `parts`.
#[inline(always)]
fn minus_multiple<S: Simd, V: SimdFloat<S>>(mut x: V, n: V, parts: &[V::Element]) -> V {
    for &part in parts {
        x = n.mul_add(-part, x);
    }
    x
}

#[inline(always)]
fn polynomial<S: Simd, V: SimdFloat<S>>(x: V, coefficients: &[V::Element]) -> V {
    let mut sum = V::splat(x.token(), coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// On x86 the second operand of `max` or `min` wins if either is NaN, and on NEON the NaN does.
const PASSES_NAN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// `x`, or `low` if that is more. Unlike the vectors' `max`, this keeps NaN on every instruction set.
#[inline(always)]
pub(crate) fn raised<S: Simd, V: SimdFloat<S>>(x: V, low: V) -> V {
    if PASSES_NAN { low.max(x) } else { x.simd_lt(low).select(low, x) }
}

/// `x`, or `high` if that is less. It keeps NaN too.
#[inline(always)]
pub(crate) fn lowered<S: Simd, V: SimdFloat<S>>(x: V, high: V) -> V {
    if PASSES_NAN { high.min(x) } else { x.simd_gt(high).select(high, x) }
}

#[inline(always)]
fn at_most<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, limit: f64) -> V {
    lowered(x, like(x, limit))
}

#[inline(always)]
fn at_least<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, limit: f64) -> V {
    raised(x, like(x, limit))
}

/// `value` in every lane of a vector of `x`'s type.
#[inline(always)]
fn like<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, value: f64) -> V {
    V::splat(x.token(), V::Element::nearest(value))
}
