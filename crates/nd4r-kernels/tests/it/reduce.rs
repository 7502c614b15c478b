//! Reductions against naive loops, over every instruction set and many layouts.

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_indexing::Layout;
use nd4r_kernels::{
    Cpu, Isa,
    reduce::{Normalization, ReduceKind, Reducer, Rows, Weights, layer_norm, softmax},
};
use nd4r_types::{DType, Kind, Scalar};

/// Bytes that are aligned for any type.
pub struct Aligned(Vec<u128>, usize);

impl Aligned {
    pub fn new(bytes: usize) -> Self {
        Self(vec![!0; bytes.div_ceil(16)], bytes)
    }

    pub fn of(dtype: DType, len: usize, mut value: impl FnMut(usize) -> Scalar) -> Self {
        let mut data = Self::new(len * dtype.size());
        (0..len).for_each(|at| value(at).write(dtype, data.bytes_mut(), at));
        data
    }

    pub fn bytes(&self) -> &[u8] {
        &cast_slice(&self.0)[..self.1]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.0)[..self.1]
    }
}

/// 64 scrambled bits.
pub fn noise(seed: usize) -> u64 {
    let bits = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits ^ bits >> 29
}

fn uniform(seed: usize) -> f64 {
    (noise(seed) >> 40) as f64 / (1 << 23) as f64 - 1.0
}

fn run(reducer: &Reducer, input: &[u8], bytes: usize) -> Aligned {
    let mut output = Aligned::new(bytes);
    reducer.run(input, output.bytes_mut(), Aligned::new(reducer.scratch()).bytes_mut());
    output
}

/// The positions of each output's elements, with the outputs in the layout's own order.
fn groups(layout: &Layout, axes: u64) -> Vec<Vec<usize>> {
    let is_reduced = |axis: &usize| axes >> axis & 1 == 1;
    let kept = layout.order().into_iter().filter(|axis| !is_reduced(axis));
    let order: Vec<_> = kept.chain((0..layout.rank()).filter(is_reduced)).collect();
    let count = (0..layout.rank()).filter(is_reduced).map(|axis| layout.shape()[axis]).product();
    let positions: Vec<_> = layout.permute(&order).unwrap().offsets().collect();
    positions.chunks(count).map(<[_]>::to_vec).collect()
}

fn layouts() -> Vec<Layout> {
    let dense = [&[][..], &[3], &[70_001], &[1031, 19], &[7, 2111], &[5, 33, 6]];
    let strided: [(&[usize], &[isize], usize); 6] = [
        (&[2, 37, 3, 3], &[333, 1, 111, 37], 0),
        (&[41, 67], &[-140, 2], 5600),
        (&[4099], &[-1], 4098),
        (&[300, 21], &[0, 1], 0),
        (&[3, 4100], &[1, 0], 0),
        (&[4, 9, 17], &[400, 20, 1], 0),
    ];
    let strided = strided.map(|(shape, strides, offset)| Layout::new(shape, strides, offset).unwrap());
    dense.map(|shape| Layout::contiguous(shape).unwrap()).into_iter().chain(strided).collect()
}

/// Runs on each instruction set, with one thread and with three, which must agree to the bit.
fn results(bind: impl Fn(&Cpu) -> Reducer, input: &[u8], dtype: DType, outputs: usize) -> Vec<Vec<Scalar>> {
    static TEAM: std::sync::LazyLock<Cpu> = std::sync::LazyLock::new(|| Cpu::new(3).unwrap());
    let on = |isa| {
        let [one, three] = [Cpu::serial(), TEAM.clone()]
            .map(|cpu| run(&bind(&cpu.with_isa(isa)), input, outputs * dtype.size()));
        assert!(one.bytes() == three.bytes(), "threads changed the result");
        (0..outputs).map(|at| Scalar::read(dtype, one.bytes(), at)).collect()
    };
    Isa::available().into_iter().map(on).collect()
}

fn naive(kind: ReduceKind, x: &[f64]) -> f64 {
    let (n, sum) = (x.len() as f64, |term: &dyn Fn(f64) -> f64| x.iter().map(|&x| term(x)).sum::<f64>());
    match kind {
        ReduceKind::Sum => sum(&|x| x),
        ReduceKind::Mean => sum(&|x| x) / n,
        ReduceKind::L1 => sum(&f64::abs),
        ReduceKind::L2 => sum(&|x| x * x).sqrt(),
        ReduceKind::LogSumExp => sum(&f64::exp).ln(),
        ReduceKind::Variance { ddof } => {
            let mean = sum(&|x| x) / n;
            sum(&|x| (x - mean) * (x - mean)) / (n - ddof)
        }
        _ => unreachable!(),
    }
}

#[test]
fn float_reductions_match_naive_loops() {
    use ReduceKind::{L1, L2, LogSumExp, Mean, Sum, Variance};
    let cases = [(DType::F32, DType::F32), (DType::F64, DType::F64), (DType::F16, DType::F32)];
    for (layout, (dtype, result)) in layouts().iter().flat_map(|layout| cases.map(|case| (layout, case))) {
        let input = Aligned::of(dtype, layout.span().end, |at| (uniform(at) + 0.5).into());
        let read = |at: &usize| Scalar::read(dtype, input.bytes(), *at).real();
        for axes in 0..1 << layout.rank() {
            let groups: Vec<Vec<_>> =
                groups(layout, axes).iter().map(|at| at.iter().map(read).collect()).collect();
            for kind in [Sum, Mean, L1, L2, LogSumExp, Variance { ddof: 0.5 }] {
                let expected: Vec<_> = groups.iter().map(|x| (naive(kind, x), naive(L1, x))).collect();
                let bind = |cpu: &Cpu| Reducer::new(cpu, kind, (dtype, layout), axes, result);
                for found in results(bind, input.bytes(), result, groups.len()) {
                    for (found, &(expected, magnitude)) in found.iter().zip(&expected) {
                        let scale = if kind == Sum { magnitude } else { expected.abs().max(1.0) };
                        let bound = scale * if result == DType::F32 { 1e-6 } else { 1e-12 };
                        let error = (found.real() - expected).abs();
                        assert!(
                            error <= bound,
                            "{kind:?} {dtype} {layout:?} {axes:b}: {found} for {expected}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn integers_are_exact_and_wrap() {
    for layout in &layouts() {
        let input = Aligned::of(DType::I16, layout.span().end, |at| (noise(at) | 1).into());
        let x: &[i16] = cast_slice(input.bytes());
        for axes in 0..1 << layout.rank() {
            let groups = groups(layout, axes);
            let sum = |at: &Vec<usize>| at.iter().map(|&at| i64::from(x[at])).sum::<i64>().into();
            let product = |at: &Vec<usize>| at.iter().fold(1i16, |all, &at| all.wrapping_mul(x[at])).into();
            let sums: Vec<Scalar> = groups.iter().map(sum).collect();
            let products: Vec<Scalar> = groups.iter().map(product).collect();
            for (kind, result, expected) in
                [(ReduceKind::Sum, DType::I64, sums), (ReduceKind::Product, DType::I16, products)]
            {
                let bind = |cpu: &Cpu| Reducer::new(cpu, kind, (DType::I16, layout), axes, result);
                assert!(
                    results(bind, input.bytes(), result, groups.len()).iter().all(|found| *found == expected)
                );
            }
        }
    }
}

#[test]
fn extrema_and_their_positions_match_naive_loops() {
    let is_nan = |x: Scalar| x.real().is_nan();
    let less = |a: Scalar, b: Scalar| match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a < b,
        _ => (a.real(), a.imaginary()) < (b.real(), b.imaginary()),
    };
    let layouts = layouts();
    for (turn, dtype) in DType::ALL.into_iter().enumerate() {
        // Every layout meets several types, and `f32` meets them all.
        let chosen = layouts.iter().enumerate().filter(|(at, _)| dtype == DType::F32 || (at + turn) % 4 == 0);
        for (number, layout) in chosen {
            let input = Aligned::of(dtype, layout.span().end, |at| match dtype.kind() {
                Kind::Bool => noise(at).is_multiple_of(3).into(),
                Kind::Signed | Kind::Unsigned => noise(at % 997).into(),
                _ if number % 2 == 1 && noise(at).is_multiple_of(101) => f64::NAN.into(),
                _ => Scalar::Complex(uniform(at % 997), uniform(at % 5)),
            });
            let read = |at: &usize| Scalar::read(dtype, input.bytes(), *at);
            for axes in 0..1 << layout.rank() {
                let groups: Vec<Vec<_>> =
                    groups(layout, axes).iter().map(|at| at.iter().map(read).collect()).collect();
                for (largest, last) in [(true, false), (false, false), (number % 2 == 0, true)] {
                    let best = |x: &Vec<Scalar>| {
                        let beats =
                            |a, b| !is_nan(b) && (is_nan(a) || if largest { less(b, a) } else { less(a, b) });
                        let visits = (0..x.len()).map(|at| if last { x.len() - 1 - at } else { at });
                        visits.reduce(|best, at| if beats(x[at], x[best]) { at } else { best }).unwrap()
                    };
                    let bests: Vec<_> = groups.iter().map(best).collect();
                    let bind = |cpu: &Cpu| Reducer::search(cpu, largest, last, (dtype, layout), axes);
                    for found in results(bind, input.bytes(), DType::I64, groups.len()) {
                        let right = found.iter().zip(&bests).all(|(found, &best)| *found == best.into());
                        assert!(right, "{dtype} {layout:?} {axes:b} {largest} {last}");
                    }
                    let kind = if largest { ReduceKind::Max } else { ReduceKind::Min };
                    let bind = |cpu: &Cpu| Reducer::new(cpu, kind, (dtype, layout), axes, dtype);
                    for found in results(bind, input.bytes(), dtype, groups.len()) {
                        for ((found, x), &best) in found.into_iter().zip(&groups).zip(&bests) {
                            assert!(
                                found == x[best] || is_nan(found) && is_nan(x[best]),
                                "{dtype} {layout:?}"
                            );
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn a_long_broadcast_sum_is_accurate() {
    let input = Aligned::of(DType::F32, 2, |_| 0.1.into());
    for (shape, strides) in [([30_000_000, 1], [0, 1]), ([4_000_000, 2], [0, 1])] {
        let layout = Layout::new(&shape, &strides, 0).unwrap();
        let reducer = Reducer::new(Cpu::shared(), ReduceKind::Mean, (DType::F32, &layout), 1, DType::F32);
        let mean = Scalar::read(DType::F32, run(&reducer, input.bytes(), 4 * shape[1]).bytes(), 0).real();
        assert!((mean / f64::from(0.1f32) - 1.0).abs() < 5e-7, "{mean}");
    }
}

#[test]
fn empty_reductions_give_the_identity() {
    use ReduceKind::{All, Any, LogSumExp, Max, Min, Product, Sum};
    let (layout, infinity) = (Layout::contiguous(&[3, 0]).unwrap(), f64::INFINITY);
    for (kind, dtype, identity) in [
        (Sum, DType::F16, Scalar::from(0.0)),
        (Product, DType::C64, Scalar::Complex(1.0, 0.0)),
        (Max, DType::F32, (-infinity).into()),
        (Min, DType::F64, infinity.into()),
        (LogSumExp, DType::F32, (-infinity).into()),
        (Min, DType::U8, 255.into()),
        (Max, DType::I32, i32::MIN.into()),
        (Any, DType::Bool, false.into()),
        (All, DType::Bool, true.into()),
    ] {
        let bind = |cpu: &Cpu| Reducer::new(cpu, kind, (dtype, &layout), 0b10, dtype);
        assert!(results(bind, &[], dtype, 3).iter().all(|found| *found == [identity; 3]), "{kind:?}");
    }
}

#[test]
fn normalisations_match_their_formulas() {
    for (isa, len) in Isa::available().into_iter().flat_map(|isa| [1, 7, 128, 389].map(|len| (isa, len))) {
        let cpu = Cpu::shared().clone().with_isa(isa);
        let x: Vec<f32> = (0..23 * len).map(|at| (9.0 * uniform(at) + 100.0) as f32).collect();
        let (weights, mut y) = (&x[len..2 * len], vec![0f32; x.len()]);
        let check = |y: &[f32], bound: f64, formula: &dyn Fn(&[f64], usize) -> f64| {
            for (x, y) in x.chunks(len).zip(y.chunks(len)) {
                let x: Vec<f64> = x.iter().map(|&x| x.into()).collect();
                for at in [0, len / 2, len - 1] {
                    assert!((f64::from(y[at]) - formula(&x, at)).abs() <= bound, "{isa} {len}");
                }
            }
        };
        fn rows<'a>(x: &'a [f32], y: &'a mut [f32], len: usize) -> Rows<'a> {
            Rows { dtype: DType::F32, len, input: Some(cast_slice(x)), output: cast_slice_mut(y) }
        }
        let log_softmax = |x: &[f64], at: usize| x[at] - naive(ReduceKind::LogSumExp, x);
        softmax(&cpu, rows(&x, &mut y, len), true);
        check(&y, 4e-6, &log_softmax);
        softmax(&cpu, rows(&x, &mut y, len), false);
        check(&y, 3e-7, &|x, at| log_softmax(x, at).exp());

        let bias = Some(Weights::Shared(cast_slice(weights)));
        let parameters = Normalization { epsilon: 1e-3, centred: true, scale: None, bias };
        layer_norm(&cpu, rows(&x, &mut y, len), parameters, [&mut [], &mut []], &mut []);
        check(&y, 2e-5, &|x, at| {
            let deviation = (naive(ReduceKind::Variance { ddof: 0.0 }, x) + 1e-3).sqrt();
            (x[at] - naive(ReduceKind::Mean, x)) / deviation + f64::from(weights[at])
        });
    }
}

#[test]
fn softmax_treats_infinities_as_its_formula_does() {
    let infinity = f32::INFINITY;
    let mut x = [-infinity, 0.0, -infinity, -infinity, infinity, 0.0, f32::NAN, 0.0, 0.0, f32::NAN];
    softmax(
        &Cpu::serial(),
        Rows { dtype: DType::F32, len: 2, input: None, output: cast_slice_mut(&mut x) },
        false,
    );
    assert_eq!(x[..2], [0.0, 1.0]);
    assert!(x[2..].iter().all(|x| x.is_nan()));
}
