//! Functions of one complex number, with the branch cuts and the signed zeros of C and NumPy.
//!
//! The inverse functions follow Kahan's "Branch cuts for complex elementary functions".

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, LOG10_E};

use nd4r_types::Complex64 as Z;

/// Beyond this, one is lost beside a square.
const LARGE: f64 = 1e9;

#[inline]
pub(super) fn abs(z: Z) -> f64 {
    let square = z.norm_sqr();
    if (1e-290..f64::INFINITY).contains(&square) { square.sqrt() } else { z.re.hypot(z.im) }
}

pub(super) fn sign(z: Z) -> Z {
    match (z.re.is_infinite(), z.im.is_infinite()) {
        (true, false) => Z::new(z.re.signum(), 0.0),
        (false, true) => Z::new(0.0, z.im.signum()),
        _ if z == Z::ZERO => Z::ZERO,
        _ => z / abs(z),
    }
}

/// Smith's method, which squares nothing and so does not overflow early.
#[inline]
pub(super) fn div(a: Z, b: Z) -> Z {
    if b == Z::ZERO {
        return a / 0.0;
    }
    let (a, b) = if b.re.abs() >= b.im.abs() { (a, b) } else { (over_i(a), over_i(b)) };
    let ratio = b.im / b.re;
    Z::new(a.re + a.im * ratio, a.im - a.re * ratio) * (b.re + b.im * ratio).recip()
}

pub(super) fn reciprocal(z: Z) -> Z {
    if z.im.abs() <= z.re.abs() {
        Z::new(1.0, -z.im / z.re) / (z.re + z.im * (z.im / z.re))
    } else {
        Z::new(z.re / z.im, -1.0) / (z.re * (z.re / z.im) + z.im)
    }
}

pub(super) fn pow(base: Z, exponent: Z) -> Z {
    if exponent == Z::ZERO {
        Z::ONE
    } else if base == Z::ZERO {
        if exponent.re > 0.0 { Z::ZERO } else { Z::new(f64::NAN, f64::NAN) }
    } else if exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() < 100.0 {
        let product = base.powu(exponent.re.abs() as u32);
        if exponent.re < 0.0 { div(Z::ONE, product) } else { product }
    } else {
        exp(exponent * log(base))
    }
}

pub(super) fn sqrt(z: Z) -> Z {
    if z.im.is_infinite() {
        return Z::new(f64::INFINITY, z.im);
    } else if z == Z::ZERO {
        return Z::new(0.0, z.im);
    }
    let scale = if z.l1_norm() > 1.0 { 0.5 } else { (1u64 << 60) as f64 };
    let scaled = z * (scale * scale);
    let large = ((scaled.re.abs() + abs(scaled)) / 2.0).sqrt() / scale;
    let small = z.im.abs() / (2.0 * large);
    if z.re >= 0.0 { Z::new(large, small.copysign(z.im)) } else { Z::new(small, large.copysign(z.im)) }
}

pub(super) fn exp(z: Z) -> Z {
    if z.re.is_infinite() && !z.im.is_finite() {
        return if z.re < 0.0 { Z::new(0.0, f64::copysign(0.0, z.im)) } else { Z::new(z.re, f64::NAN) };
    }
    let (size, (sin, cos)) = (z.re.exp(), z.im.sin_cos());
    Z::new(size * cos, times(size, sin))
}

pub(super) fn exp2(z: Z) -> Z {
    exp(z * LN_2)
}

pub(super) fn expm1(z: Z) -> Z {
    Z::new(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), z.re.exp() * z.im.sin())
}

pub(super) fn log(z: Z) -> Z {
    let (large, small) = if z.re.abs() > z.im.abs() { (z.re, z.im) } else { (z.im, z.re) };
    let real = match abs(z) {
        0.71..1.4 => ((large - 1.0) * (large + 1.0) + small * small).ln_1p() / 2.0,
        f64::INFINITY => abs(z / 2.0).ln() + LN_2,
        size => size.ln(),
    };
    Z::new(real, z.arg())
}

pub(super) fn log2(z: Z) -> Z {
    log(z) * LOG2_E
}

pub(super) fn log10(z: Z) -> Z {
    log(z) * LOG10_E
}

pub(super) fn log1p(z: Z) -> Z {
    log(z + 1.0)
}

pub(super) fn sinh(z: Z) -> Z {
    let (sin, cos) = z.im.sin_cos();
    let real = if z.re.is_infinite() && cos.is_nan() { f64::INFINITY } else { times(cos, z.re.sinh()) };
    Z::new(real, times(z.re.cosh(), sin))
}

pub(super) fn cosh(z: Z) -> Z {
    let (sin, cos) = z.im.sin_cos();
    let real = if z.re.is_infinite() && cos.is_nan() { f64::INFINITY } else { z.re.cosh() * cos };
    Z::new(real, if z.re == 0.0 { times(sin, z.re) } else { times(z.re.sinh(), sin) })
}

pub(super) fn tanh(z: Z) -> Z {
    let (sin, cos) = z.im.sin_cos();
    if z.re.abs() > 20.0 && (z.re.is_infinite() || z.im.is_finite()) {
        return Z::new(z.re.signum(), times(4.0 * sin * cos, (-2.0 * z.re.abs()).exp()));
    }
    let sinh = z.re.sinh();
    let scale = (sinh * sinh + cos * cos).recip();
    Z::new(times(scale * z.re.cosh(), sinh), times(scale * cos, sin))
}

pub(super) fn sin(z: Z) -> Z {
    let result = over_i(sinh(times_i(z)));
    if z.re.is_finite() { result } else { Z::new(result.re, result.im.abs()) }
}

pub(super) fn cos(z: Z) -> Z {
    cosh(times_i(z))
}

pub(super) fn tan(z: Z) -> Z {
    over_i(tanh(times_i(z)))
}

pub(super) fn acos(z: Z) -> Z {
    if z.re == 0.0 && z.im.is_nan() {
        return Z::new(FRAC_PI_2, z.im);
    } else if abs(z) > LARGE {
        return Z::new(z.arg().abs(), (log(z).re + LN_2).copysign(-z.im));
    }
    let (minus, plus) = (sqrt(-z + 1.0), sqrt(z + 1.0));
    Z::new(2.0 * minus.re.atan2(plus.re), libm::asinh((plus.conj() * minus).im))
}

pub(super) fn acosh(z: Z) -> Z {
    let angle = acos(z);
    Z::new(angle.im.abs(), angle.re.copysign(z.im))
}

pub(super) fn asin(z: Z) -> Z {
    if z.re == 0.0 {
        return Z::new(z.re, libm::asinh(z.im));
    } else if abs(z) > LARGE {
        return Z::new(z.re.atan2(z.im.abs()), (log(z).re + LN_2).copysign(z.im));
    }
    let (minus, plus) = (sqrt(-z + 1.0), sqrt(z + 1.0));
    Z::new(z.re.atan2((minus * plus).re), libm::asinh((minus.conj() * plus).im))
}

pub(super) fn asinh(z: Z) -> Z {
    over_i(asin(times_i(z)))
}

pub(super) fn atanh(z: Z) -> Z {
    let (x, y, size) = (z.re.abs(), z.im, abs(z));
    if size > LARGE {
        let real = if size.is_finite() { x / size / size } else { 0.0 };
        return Z::new(real.copysign(z.re), if y.is_nan() { y } else { FRAC_PI_2.copysign(y) });
    }
    let real = if x == 0.0 { x } else { (4.0 * x / ((1.0 - x).powi(2) + y * y)).ln_1p() / 4.0 };
    Z::new(real.copysign(z.re), (2.0 * y).atan2((1.0 - x) * (1.0 + x) - y * y) / 2.0)
}

pub(super) fn atan(z: Z) -> Z {
    over_i(atanh(times_i(z)))
}

/// NumPy's order: by the real part, and then by the imaginary one. NaN is unordered.
#[inline]
pub(super) fn less(a: Z, b: Z) -> bool {
    !a.is_nan() && !b.is_nan() && (a.re, a.im) < (b.re, b.im)
}

pub(super) fn min(a: Z, b: Z) -> Z {
    if !a.is_nan() && (b.is_nan() || less(b, a)) { b } else { a }
}

pub(super) fn max(a: Z, b: Z) -> Z {
    if !a.is_nan() && (b.is_nan() || less(a, b)) { b } else { a }
}

pub(super) fn fmin(a: Z, b: Z) -> Z {
    if !b.is_nan() && (a.is_nan() || less(b, a)) { b } else { a }
}

pub(super) fn fmax(a: Z, b: Z) -> Z {
    if !b.is_nan() && (a.is_nan() || less(a, b)) { b } else { a }
}

/// A product in which an exact zero wins over an infinite or unknown factor.
fn times(factor: f64, value: f64) -> f64 {
    if value == 0.0 && !factor.is_finite() { value * f64::copysign(1.0, factor) } else { factor * value }
}

fn times_i(z: Z) -> Z {
    Z::new(-z.im, z.re)
}

fn over_i(z: Z) -> Z {
    Z::new(z.im, -z.re)
}
