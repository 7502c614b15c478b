//! The stated error bounds of the vector math, and plans against naive loops.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_indexing::Layout;
use nd4r_kernels::{
    Cpu, Isa,
    elementwise::{Access, Direct, Func, Given, Plan, Planner},
};
use nd4r_types::{DType, Scalar, Stored, converter};

type Reference = fn(f64) -> f64;

const BOUNDS: [(Func, Reference, f64); 9] = [
    (Func::Exp, f64::exp, 1.5),
    (Func::Expm1, f64::exp_m1, 2.5),
    (Func::Tanh, f64::tanh, 3.0),
    (Func::Sigmoid, |x| x.min(0.0).exp() / (1.0 + (-x.abs()).exp()), 3.0),
    (Func::Log, f64::ln, 1.5),
    (Func::Log2, f64::log2, 2.5),
    (Func::Log1p, f64::ln_1p, 2.0),
    (Func::Sin, f64::sin, 2.5),
    (Func::Cos, f64::cos, 2.5),
];

#[test]
fn f32_functions_keep_their_bounds() {
    let every_binade = (0..=u32::MAX).step_by(100_003).map(f32::from_bits);
    let x: Vec<f32> = awkward().into_iter().map(|x| x as f32).chain(every_binade).collect();
    for isa in Isa::available() {
        for (func, reference, bound) in BOUNDS.into_iter().chain([(Func::Erf, libm::erf as Reference, 7.0)]) {
            for (&x, y) in x.iter().zip(direct(isa, func, &[&x])) {
                let error = ulps_f32(y, reference(x.into()));
                assert!(error <= bound, "{func}({x:e}) = {y:e} on {isa} is off by {error} ULP");
            }
        }
    }
}

#[test]
fn f64_functions_keep_their_bounds() {
    // The platform's functions are themselves rounded.
    const REFERENCE_ERROR: f64 = 0.5;
    let every_binade = (0..=u64::MAX).step_by(usize::MAX / 40_009).map(f64::from_bits);
    let x: Vec<f64> = awkward().into_iter().chain(every_binade).collect();
    for isa in Isa::available() {
        for (func, reference, bound) in BOUNDS {
            for (&x, y) in x.iter().zip(direct(isa, func, &[&x])) {
                let exact = reference(x);
                let error = ulps(y, exact, exact, exact.abs().next_up() - exact.abs());
                assert!(
                    error <= bound + REFERENCE_ERROR,
                    "{func}({x:e}) = {y:e} on {isa} is off by {error} ULP"
                );
            }
        }
    }
}

#[test]
fn f32_gelu_keeps_its_bound_in_the_tail() {
    let x: Vec<f32> = (-13_000..20_000).map(|n| n as f32 / 1000.0).chain([1e-30, -1e-30, 3e38]).collect();
    for isa in Isa::available() {
        for (&x, y) in x.iter().zip(direct(isa, Func::Gelu, &[&x])) {
            let x = f64::from(x);
            let error = ulps_f32(y, x / 2.0 * libm::erfc(-x / 2f64.sqrt()));
            assert!(
                error <= 6.0 + 2.0 * x.min(0.0).powi(2),
                "gelu({x:e}) = {y:e} on {isa} is off by {error} ULP"
            );
        }
        let edges = direct(isa, Func::Gelu, &[&[-1e30, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]]);
        assert!(edges[..2] == [0.0, f32::INFINITY] && edges[2].is_nan() && edges[3].is_nan(), "{edges:?}");
    }
}

#[test]
fn f32_pow_keeps_its_bound() {
    let values: Vec<f32> =
        SPECIAL.into_iter().chain((-40..90).map(|n| f64::from(n) / 3.0)).map(|x| x as f32).collect();
    let (x, y): (Vec<f32>, Vec<f32>) =
        values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))).unzip();
    for isa in Isa::available() {
        for ((&x, &y), power) in x.iter().zip(&y).zip(direct(isa, Func::Pow, &[&x, &y])) {
            let exact = f64::from(x).powf(y.into());
            let bound = if f64::from(exact as f32) == exact { 0.0 } else { 1.0 };
            assert!(ulps_f32(power, exact) <= bound, "{x:e}^{y:e} = {power:e} on {isa}");
        }
    }
}

#[test]
fn a_chain_reads_any_layout_and_overwrites_any_input() {
    for (rows, columns) in [(1, 1), (3, 5), (1, 16), (700, 4), (9, 515), (3, 2000)] {
        let (shape, len) = ([rows, columns], rows * columns);
        let (a, b): (Vec<i32>, Vec<i32>) =
            ((0..len as i32).collect(), (0..3 * len as i32).map(|n| n * n).collect());
        let width = columns as isize;
        for strides in
            [[width, 1], [0, 1], [1, 0], [0, 0], [1, rows as isize], [width + 1, 1], [-2 * width, -2]]
        {
            let layout = Layout::new(&shape, &strides, 2 * len).unwrap().rebased();
            let seen = || a.iter().zip(layout.offsets().map(|at| b[at]));
            let sums: Vec<i32> = seen().map(|(a, b)| a + b).collect();
            let products: Vec<i32> = seen().map(|(a, b)| (a + b).wrapping_mul(7).wrapping_sub(*a)).collect();

            let mut planner = Planner::default();
            let (x, y) =
                (planner.input(DType::I32, Access::Dense), planner.input(DType::I32, Access::of(&layout)));
            let (sum, seven) = (
                planner.apply(Func::Add, &[x, y]).unwrap(),
                planner.constant(DType::I32, &7i32.to_ne_bytes()),
            );
            let scaled = planner.apply(Func::Mul, &[sum, seven]).unwrap();
            let product = planner.apply(Func::Sub, &[scaled, x]).unwrap();
            let plan = planner.finish(&[sum, product, x], len);
            for (isa, threads) in Isa::available().into_iter().zip([3, 1, 2]) {
                let cpu = Cpu::new(threads).unwrap().with_isa(isa);
                for overwritten in [&[][..], &[(0, 0)], &[(1, 0)], &[(2, 0)]] {
                    let mut outputs = [a.clone(), a.clone(), a.clone()];
                    let inputs = [if overwritten.is_empty() { &a[..] } else { &[] }, &b];
                    run(&plan, &cpu, len, inputs, &mut outputs, overwritten);
                    assert!(
                        outputs.each_ref() == [&sums, &products, &a],
                        "{layout:?} {cpu:?} {overwritten:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn casts_agree_with_the_plain_conversion() {
    let numbers =
        SPECIAL.into_iter().chain((-20..70).flat_map(|n| [1.4f64.powi(2 * n), -1.4f64.powi(2 * n)]));
    let numbers: Vec<Scalar> = numbers.map(Scalar::from).collect();
    let len = numbers.len();
    for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
        let (mut source, mut expected) = (vec![0u64; 2 * len], vec![0u64; 2 * len]);
        (0..len).for_each(|at| numbers[at].write(from, cast_slice_mut(&mut source), at));
        let convert = converter(from, to);
        convert(
            &cast_slice(&source)[..len * from.size()],
            &mut cast_slice_mut(&mut expected)[..len * to.size()],
        );
        let mut planner = Planner::default();
        let input = planner.input(from, Access::Dense);
        let output = planner.cast(input, to);
        let plan = planner.finish(&[output], len);
        for isa in Isa::available() {
            let mut found = [vec![0u64; 2 * len]];
            run(&plan, &Cpu::serial().with_isa(isa), len, [&source], &mut found, &[]);
            assert_eq!(found[0], expected, "{from} to {to} on {isa}");
        }
    }
}

#[test]
#[should_panic(expected = "holds")]
fn a_short_buffer_is_refused() {
    direct(Isa::best(), Func::Add, &[&[1f32; 20], &[1f32; 19]]);
}

const SPECIAL: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 5e-324, 3e38, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Special values, the ranges where results overflow and underflow, and the zeros of sine and cosine.
fn awkward() -> Vec<f64> {
    let grid = (-6000..6000).map(f64::from);
    let spread = grid.flat_map(|n| [n / 1499.0, n / 53.0, n / 7.9, n * std::f64::consts::FRAC_PI_2]);
    SPECIAL.into_iter().chain(spread).collect()
}

fn ulps_f32(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    ulps(found.into(), exact, rounded.into(), (rounded.abs().next_up() - rounded.abs()).into())
}

/// Infinite where a NaN, an infinity or a sign is wrong.
fn ulps(found: f64, exact: f64, rounded: f64, unit: f64) -> f64 {
    if found.to_bits() == rounded.to_bits() && !found.is_finite() || found.is_nan() && exact.is_nan() {
        0.0
    } else if found.is_finite() && rounded.is_finite() && found.is_sign_negative() == exact.is_sign_negative()
    {
        (found - exact).abs() / unit
    } else {
        f64::INFINITY
    }
}

fn direct<T: Stored>(isa: Isa, func: Func, operands: &[&[T]]) -> Vec<T> {
    let given: Vec<_> = operands.iter().map(|operand| Given::Elements(cast_slice(operand))).collect();
    let mut results = operands[0].to_vec();
    Direct::new(func, T::DTYPE).unwrap().run(isa, results.len(), &given, cast_slice_mut(&mut results));
    results
}

fn run<T: Pod, const N: usize>(
    plan: &Plan,
    cpu: &Cpu,
    len: usize,
    inputs: [&[T]; N],
    outputs: &mut [Vec<T>],
    overwritten: &[(usize, usize)],
) {
    let mut outputs: Vec<&mut [u8]> = outputs.iter_mut().map(|output| cast_slice_mut(output)).collect();
    let mut scratch = vec![u64::MAX; plan.scratch(cpu) / 8];
    plan.run(
        cpu,
        len,
        inputs.into_iter().map(cast_slice),
        &mut outputs,
        overwritten,
        cast_slice_mut(&mut scratch),
    );
}
