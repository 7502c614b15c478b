// Scalar functions with the CPU's polynomials and edge cases. The built-in ones are less accurate, and need not
// handle infinity and NaN. Those are told by their bits, since a driver may assume that there are none.

fn infinity() -> f32 { return decode_float32(0x7f800000u); }

fn not_a_number() -> f32 { return decode_float32(0x7fc00000u); }

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }

fn is_infinite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) == 0x7f800000u; }

fn is_bounded(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }

fn has_sign_bit(x: f32) -> bool { return bitcast<i32>(x) < 0; }

fn copy_sign(x: f32, signed: f32) -> f32 {
    return bitcast<f32>((bitcast<u32>(x) & 0x7fffffffu) | (bitcast<u32>(signed) & 0x80000000u));
}

// `y`, unless `x` is NaN.
fn unless_nan(x: f32, y: f32) -> f32 { return select(y, x, is_nan(x)); }

fn greatest(a: f32, b: f32) -> f32 { return unless_nan(a, unless_nan(b, max(a, b))); }

fn least(a: f32, b: f32) -> f32 { return unless_nan(a, unless_nan(b, min(a, b))); }

// `y`, or the other operand if one is NaN.
fn ignoring_nan(a: f32, b: f32, y: f32) -> f32 { return select(select(y, a, is_nan(b)), b, is_nan(a)); }

fn saturated_i32(x: f32) -> i32 { return select(select(i32(x), 0x7fffffff, x >= 0x1p31f), 0, is_nan(x)); }

fn saturated_i64(x: f32) -> i64 {
    return select(select(i64(x), 0x7fffffffffffffffli, x >= 0x1p63f), 0li, is_nan(x));
}

fn two_to(n: i32) -> f32 { return bitcast<f32>((n + 127) << 23u); }

// The same number, in a way that a driver cannot see through to regroup a sum.
fn settled(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ (p.groups >> 31u)); }

// For `x = n ln 2 + r`: `n` and `e^r - 1`.
fn reduce_by_ln2(x: f32) -> vec2f {
    let n = round(x * 1.442695);
    let r = fma(n, -3.1946183e-5, settled(fma(n, -2839.0 / 4096.0, x)));
    let tail = (((1.392625e-3 * r + 8.363233e-3) * r + 0.041666552) * r + 0.16666576) * r + 0.5;
    return vec2f(n, fma(tail, r * r, r));
}

// Scaling in two halves reaches zero and infinity.
fn scaled_by_two_to(x: f32, n: i32) -> f32 { return x * two_to(n >> 1u) * two_to(n - (n >> 1u)); }

fn exponential(x: f32) -> f32 {
    let reduced = reduce_by_ln2(clamp(x, -110.0, 110.0));
    return unless_nan(x, scaled_by_two_to(reduced.y + 1.0, i32(reduced.x)));
}

fn binary_power(x: f32) -> f32 {
    let bounded = clamp(x, -160.0, 160.0);
    let n = round(bounded);
    return unless_nan(x, scaled_by_two_to(reduce_by_ln2((bounded - n) * 0.6931472).y + 1.0, i32(n)));
}

fn moderate_growth(x: f32) -> f32 {
    let reduced = reduce_by_ln2(clamp(x, -40.0, 40.0));
    let scale = two_to(i32(reduced.x));
    return select(fma(reduced.y, scale, scale - 1.0), reduced.y, reduced.x == 0.0);
}

fn exp_minus_one(x: f32) -> f32 {
    return unless_nan(x, select(copy_sign(moderate_growth(x), x), exponential(x), x > 40.0));
}

fn hyperbolic_tangent(x: f32) -> f32 {
    let grown = moderate_growth(2.0 * abs(x));
    return unless_nan(x, copy_sign(select(grown / (grown + 2.0), 1.0, abs(x) > 10.0), x));
}

fn sigmoid(x: f32) -> f32 {
    let decayed = exponential(-abs(x));
    return select(1.0, decayed, x < 0.0) / (decayed + 1.0);
}

// `log(1 + f)`, between `1/√2` and `√2`.
fn log_near_one(f: f32) -> f32 {
    let s = f / (f + 2.0);
    let half_square = 0.5 * f * f;
    let tail = fma((0.29580986 * (s * s) + 0.3998876) * (s * s) + 0.66666687, s * s, half_square);
    return f + fma(s, tail, -half_square);
}

// For `x = 2^k m`: `k` and `log m`. A subnormal number is the integer in its bits times 2^-149.
fn split_log(x: f32) -> vec2f {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    let bits = select(size, bitcast<u32>(f32(size)), size < 0x800000u);
    let field = (bits + (0x3f800000u - 0x3f3504f3u)) >> 23u;
    let m = bitcast<f32>(bits - (field << 23u) + 0x3f800000u);
    return vec2f(f32(i32(field) - select(127, 276, size < 0x800000u)), log_near_one(m - 1.0));
}

fn with_log_edges(x: f32, y: f32) -> f32 {
    let positive = select(x, y, is_bounded(x));
    return select(select(positive, not_a_number(), has_sign_bit(x)), -infinity(), bitcast<u32>(x) << 1u == 0u);
}

fn natural_log(x: f32) -> f32 {
    let parts = split_log(x);
    return with_log_edges(x, fma(parts.x, 2839.0 / 4096.0, fma(parts.x, 3.1946183e-5, parts.y)));
}

fn binary_log(x: f32) -> f32 {
    let parts = split_log(x);
    return with_log_edges(x, fma(parts.y, 1.442695, parts.x));
}

fn log_one_plus(x: f32) -> f32 {
    return select(natural_log(1.0 + x), copy_sign(log_near_one(x), x), x > -0.29 && x < 0.41);
}

fn log_add_exp(a: f32, b: f32) -> f32 {
    return select(greatest(a, b) + log_one_plus(exponential(-abs(a - b))), a + 0.6931472, a == b);
}

fn error_function(x: f32) -> f32 {
    let s = min(x * x, 16.0);
    let above = ((((2.0460275e-6 * s + 2.8484306e-4) * s + 3.7725372e-3) * s + 0.05276926) * s + 0.19059348) * s + 1.1283791;
    let below = ((((3.804775e-5 * s + 1.1638543e-3) * s + 0.0149831725) * s + 0.11418261) * s + 0.5022418) * s + 1.0;
    return unless_nan(x, copy_sign(select(min(abs(x) * (above / below), 1.0), 1.0, s > 15.4), x));
}

fn exact_gelu(x: f32) -> f32 {
    let t = min(abs(x), 15.0);
    let above = ((0.014746863 * t + 0.10977905) * t + 0.34494525) * t + 0.5;
    let below = (((0.036975197 * t + 0.27482072) * t + 0.90666956) * t + 1.4877715) * t + 1.0;
    let tail = above / below * exponential(-0.5 * t * t);
    return x * select(1.0 - tail, tail, x < 0.0);
}

fn high_product(a: u32, b: u32) -> u32 {
    let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (((a & 0xffffu) * (b >> 16u) + (middle & 0xffffu)) >> 16u);
}

// 32 bits of `2/π`, of which the first is `first - 31` places after the point.
fn bits_of_two_over_pi(first: u32) -> u32 {
    var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
    return (words[first / 32u] << (first % 32u)) | ((words[first / 32u + 1u] >> 1u) >> (31u - first % 32u));
}

// `sin(|x| + quarters π/2)`. The angle is reduced in integers, as by Payne and Hanek, which is exact at any size.
fn turned_sine(x: f32, quarters: u32) -> f32 {
    var r = abs(x);
    var quadrant = quarters;
    if r > 0.785 {
        let digits = (bitcast<u32>(r) & 0x7fffffu) | 0x800000u;
        let first = (bitcast<u32>(r) >> 23u) - 120u;
        let middle = bits_of_two_over_pi(first + 32u);
        let low = digits * middle + high_product(digits, bits_of_two_over_pi(first + 64u));
        let high = digits * bits_of_two_over_pi(first) + high_product(digits, middle) + u32(low < digits * middle);
        let rest = vec2u((high << 2u) | (low >> 30u), low << 2u);
        let is_over = rest.x >= 0x80000000u;
        let size = vec2f(select(rest, ~rest, is_over));
        r = fma(size.y, 0x1p-32f, size.x) * select(1.5707964, -1.5707964, is_over) * 0x1p-32f;
        quadrant += (high >> 30u) + u32(is_over);
    }
    let s = r * r;
    let sine = fma((-1.9585373e-4 * s + 8.332737e-3) * s - 0.16666664, s * r, r);
    let cosine = fma(((2.454542e-5 * s - 1.3888291e-3) * s + 0.041666664) * s - 0.5, s, 1.0);
    let y = select(sine, cosine, quadrant % 2u == 1u);
    return select(not_a_number(), select(y, -y, quadrant % 4u >= 2u), is_bounded(x));
}
