//! Reductions, normalisations, running totals and distances. The expected values are NumPy's, SciPy's or
//! ONNX's.

use nd4r_array::{Array, DType, Scalar, Tolerance, prelude::*};
use nd4r_ops::reduction::{ArgReduce, Axes, Cumulative, LayerNorm, Reduce, ReduceKind, ScanKind};

use crate::harness::apply;

pub const NAN: f64 = f64::NAN;
pub const INF: f64 = f64::INFINITY;
pub const CLOSE: Tolerance = Tolerance::new(1e-6, 1e-7);

/// The values converted to `dtype`.
pub fn array<T: Copy + Into<Scalar>>(dtype: DType, shape: &[usize], values: &[T]) -> Array {
    let mut bytes = nd4r_memory::Buffer::zeroed(values.len() * dtype.size()).unwrap();
    values.iter().enumerate().for_each(|(at, &value)| value.into().write(dtype, &mut bytes, at));
    Array::from_storage(bytes, dtype, nd4r_array::Layout::contiguous(shape).unwrap()).unwrap()
}

pub fn ints(shape: &[usize], values: &[i64]) -> Array {
    array(DType::I64, shape, values)
}

pub fn floats(shape: &[usize], values: &[f64]) -> Array {
    array(DType::F32, shape, values)
}

pub fn doubles(shape: &[usize], values: &[f64]) -> Array {
    array(DType::F64, shape, values)
}

pub fn complexes(shape: &[usize], values: &[(f64, f64)]) -> Array {
    array(DType::C64, shape, &values.iter().map(|&(re, im)| Scalar::Complex(re, im)).collect::<Vec<_>>())
}

#[test]
fn axes_in_every_form() {
    let x = ints(&[2, 3, 2], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
    check!([x] => x.sum(..), ints(&[], &[66]));
    check!([x] => x.sum(1), ints(&[2, 2], &[6, 9, 24, 27]));
    check!([x] => x.max([-1, 0]), ints(&[3], &[7, 9, 11]));
    check!([x] => x.min(Keep(0)), ints(&[1, 3, 2], &[0, 1, 2, 3, 4, 5]));
    check!([x] => x.sum([0isize; 0]), x);
    refuse!([x] => x.sum(3), "axis 3 is out of range for rank 3");
    refuse!([x] => x.sum([1, -2]), "axis 1 is given twice");
}

#[test]
fn axes_from_an_input() {
    let (x, last, none) = (floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]), ints(&[1], &[-1]), ints(&[0], &[]));
    let op = |empty_means_all| Reduce::new(ReduceKind::SumSquare, Axes::Input { empty_means_all }, true);
    check!([x, last] => apply(op(true), &[x, last]), floats(&[2, 1], &[5.0, 25.0]));
    check!([x, none] => apply(op(true), &[x, none]), floats(&[1, 1], &[30.0]));
    check!([x, none] => apply(op(false), &[x, none]), floats(&[2, 2], &[1.0, 4.0, 9.0, 16.0]));
}

#[test]
fn result_types() {
    let x = array(DType::I8, &[3], &[100, 100, -7]);
    check!(
        [x] => Ok([x.sum(0)?, x.prod(0)?, x.count_nonzero(0)?]),
        [193, -70_000, 3].map(|it| ints(&[], &[it])),
    );
    check!([x] => x.mean(0), doubles(&[], &[193.0 / 3.0]));
    check!([x] => apply(Reduce::new(ReduceKind::Sum, Axes::All, false), &[x]), array(DType::I8, &[], &[-63]));
    check!([x] => apply(Reduce::new(ReduceKind::Mean, Axes::All, false), &[x]), array(DType::I8, &[], &[64]));
    let ones = array(DType::F16, &[5000], &[1; 5000]);
    check!([ones] => ones.sum(..), array(DType::F16, &[], &[5000]));
    let x = floats(&[2, 2], &[0.0, NAN, -0.0, 0.0]);
    check!([x] => Ok([x.any(1)?, x.all(0)?]), [[1, 0], [0, 0]].map(|it| array(DType::Bool, &[2], &it)));
    let z = complexes(&[2], &[(1.0, 2.0), (1.0, -4.0)]);
    check!([z] => Ok([z.mean(0)?, z.min(0)?]), [(1.0, -1.0), (1.0, -4.0)].map(|it| complexes(&[], &[it])));
    check!([z] => Ok([z.var(0, 0)?, z.std(0, 0)?]), [9.0, 3.0].map(|it| floats(&[], &[it])));
}

#[test]
fn empty_axes() {
    let x = floats(&[2, 0], &[]);
    check!(
        [x] => Ok([x.sum(1)?, x.mean(1)?, x.norm(INF, 1)?]),
        [0.0, NAN, 0.0].map(|it| floats(&[2], &[it; 2])),
    );
    check!([x] => x.max(0), floats(&[0], &[]));
    check!([x] => apply(Reduce::new(ReduceKind::Max, Axes::All, false), &[x]), floats(&[], &[-INF]));
    refuse!([x] => x.max(1), "axis 1 of [2, 0] is empty");
    refuse!([x] => x.argmin(..), "axis 1 of [2, 0] is empty");
}

#[test]
fn positions() {
    let x = floats(&[2, 3], &[1.0, 5.0, 5.0, NAN, 9.0, NAN]);
    check!([x] => Ok([x.argmax(1)?, x.argmin(1)?]), [ints(&[2], &[1, 0]), ints(&[2], &[0, 0])]);
    check!([x] => x.argmax(Keep(..)), ints(&[1, 1], &[3]));
    let last = ArgReduce { largest: true, axis: Some(-1), keep_dims: false, last: true };
    check!([x] => apply(last, &[x]), ints(&[2], &[2, 2]));
}

#[test]
fn spreads_and_norms() {
    let x = floats(&[4], &[10_001.0, 10_002.0, 10_003.0, 10_006.0]);
    check!([x] => Ok([x.var(0, 0)?, x.var(0, 4)?, x.ptp(0)?]), [3.5, INF, 5.0].map(|it| floats(&[], &[it])));
    check!([x] => x.logsumexp(0), floats(&[], &[10_006.072]), CLOSE);
    let x = ints(&[3], &[3, -4, 0]);
    for (order, norm) in [(0.0, 2.0), (1.0, 7.0), (2.0, 5.0), (3.0, 91f64.cbrt()), (INF, 4.0), (-INF, 0.0)] {
        check!([x] => x.norm(order, ..), doubles(&[], &[norm]), CLOSE);
    }
    let (x, weights, none) = (ints(&[2, 2], &[1, 2, 3, 4]), ints(&[2], &[1, 3]), ints(&[2], &[1, -1]));
    check!([x, weights] => x.average(weights, 0), doubles(&[2], &[2.5, 3.5]));
    refuse!([x, none] => x.average(none, 1), "the weights sum to zero");
}

#[test]
fn nan_is_skipped() {
    let x = floats(&[2, 3], &[1.0, NAN, 4.0, NAN, NAN, NAN]);
    let rows = [[5.0, 0.0], [4.0, 1.0], [4.0, NAN], [1.0, NAN], [2.5, NAN], [4.5, NAN], [1.5, NAN]];
    check!(
        [x] => Ok([
            x.nansum(1)?, x.nanprod(1)?, x.nanmax(1)?, x.nanmin(1)?, x.nanmean(1)?, x.nanvar(1, 1)?, x.nanstd(1, 0)?,
        ]),
        rows.map(|it| floats(&[2], &it)),
    );
    check!([x] => Ok([x.nanargmax(..)?, x.nanargmin(..)?]), [2, 0].map(|it| ints(&[], &[it])));
    refuse!([x] => x.nanargmax(1), "all elements are NaN");
}

#[test]
fn running_totals() {
    let x = array(DType::U8, &[2, 3], &[200, 100, 3, 4, 250, 6]);
    check!([x] => x.cumsum(..), array(DType::U64, &[6], &[200, 300, 303, 307, 557, 563]));
    check!([x] => x.cumprod(0), array(DType::U64, &[2, 3], &[200, 100, 3, 800, 25_000, 18]));
    check!([x] => x.cummin(0), array(DType::U8, &[2, 3], &[200, 100, 3, 4, 100, 3]));
    let x = floats(&[4], &[1.0, 3.0, NAN, 5.0]);
    check!([x] => x.cummax(0), floats(&[4], &[1.0, 3.0, NAN, NAN]));

    let (x, axis) = (array(DType::F16, &[3, 2], &[1, 2, 3, 4, 5, 6]), ints(&[], &[0]));
    let op =
        |exclusive, reverse| Cumulative { kind: ScanKind::Sum, axis: None, exclusive, reverse, dtype: None };
    for (op, totals) in [
        (op(true, false), [0, 0, 1, 2, 4, 6]),
        (op(false, true), [9, 12, 8, 10, 5, 6]),
        (op(true, true), [8, 10, 5, 6, 0, 0]),
    ] {
        check!([x, axis] => apply(op, &[x, axis]), array(DType::F16, &[3, 2], &totals));
    }
}

#[test]
fn softmax_along_any_axis() {
    let x = floats(&[2, 2], &[0.0, 3f64.ln(), -INF, 3f64.ln()]);
    check!([x] => x.softmax(-1), floats(&[2, 2], &[0.25, 0.75, 0.0, 1.0]), CLOSE);
    check!([x] => x.log_softmax(0), floats(&[2, 2], &[0.0, 0.5f64.ln(), -INF, 0.5f64.ln()]), CLOSE);
    let (halves, counts) = (array(DType::F16, &[4], &[7; 4]), ints(&[1], &[1]));
    check!([halves] => halves.softmax(0), array(DType::F16, &[4], &[0.25; 4]));
    refuse!([counts] => counts.softmax(0), "Softmax is not defined for int64");
}

#[test]
fn layer_normalisation() {
    let x = floats(&[2, 2], &[1.0, 7.0, -5.0, 1.0]);
    let (row, column, long) =
        (floats(&[2], &[5.0, 10.0]), floats(&[2, 1], &[1.0, 2.0]), floats(&[3], &[0.0; 3]));
    check!(
        [x, row, column] => x.layer_norm(1, row, column, 16.0),
        floats(&[2, 2], &[-2.0, 7.0, -1.0, 8.0]), CLOSE,
    );
    check!([x, row] => x.rms_norm(0, row, 6.0), floats(&[2, 2], &[1.0, 14.0, -5.0, 2.0]), CLOSE);
    let op = LayerNorm { axis: -1, epsilon: 7.0, rms: false, scale: false, bias: false, statistics: true };
    let statistics = [[4.0, -2.0], [0.25; 2]].map(|it| floats(&[2, 1], &it));
    let expected = [&[floats(&[2, 2], &[-0.75, 0.75, -0.75, 0.75])][..], &statistics].concat();
    check!([x] => apply(op, &[x]), expected);
    refuse!([x, long] => x.rms_norm(1, long, 0.0), "cannot broadcast [3] to [2, 2]");
}

#[test]
fn distances() {
    let (a, b) = (floats(&[2, 3], &[1.0, 0.0, 0.0, 3.0, 4.0, 0.0]), floats(&[3], &[0.0, 4.0, 0.0]));
    for (metric, expected) in [
        (Metric::Euclidean, [17f64.sqrt(), 3.0]),
        (Metric::SquaredEuclidean, [17.0, 9.0]),
        (Metric::Manhattan, [5.0, 3.0]),
        (Metric::Cosine, [1.0, 0.2]),
        (Metric::Hamming, [2.0 / 3.0, 1.0 / 3.0]),
        (Metric::Jaccard, [1.0, 3.0 / 7.0]),
    ] {
        check!([a, b] => a.distance(b, metric), floats(&[2], &expected), CLOSE);
    }
    let long = ints(&[2, 1201], &[[1; 1201], [3; 1201]].concat());
    check!([long] => long.cdist(long, Metric::Manhattan), doubles(&[2, 2], &[0.0, 2402.0, 2402.0, 0.0]));
    refuse!([a, long] => a.distance(long, Metric::Cosine), "the last sizes 3 and 1201 differ");
}

#[test]
fn whole_arrays_compare() {
    let (a, near, row) = (doubles(&[2], &[1.0, 1.0]), doubles(&[2], &[1.0, 1.000001]), doubles(&[1], &[1.0]));
    check!(
        [a, near, row] => Ok([
            a.allclose(near, 1e-5, 0.0)?, a.array_equal(a)?, a.array_equal(near)?, a.array_equal(row)?,
        ]),
        [1, 1, 0, 0].map(|it| array(DType::Bool, &[], &[it])),
    );
}

#[test]
fn covariances() {
    let (x, row) = (ints(&[2, 3], &[0, 1, 2, 4, 2, 0]), floats(&[2], &[1.0, 3.0]));
    check!([x] => x.cov(1), doubles(&[2, 2], &[1.0, -2.0, -2.0, 4.0]));
    check!([x] => x.corrcoef(), doubles(&[2, 2], &[1.0, -1.0, -1.0, 1.0]));
    check!([row] => Ok([row.cov(0)?, row.corrcoef()?]), [1.0, 1.0].map(|it| doubles(&[], &[it])));
}

#[test]
fn long_masks() {
    let flags: Vec<_> = (0..70_000).map(|at| at == 40_001 || at == 60_000).collect();
    let (mask, bytes) = (array(DType::Bool, &[70_000], &flags), array(DType::U8, &[300, 2], &[255; 600]));
    check!(
        [mask] => Ok([mask.argmax(0)?, mask.argmin(0)?, mask.sum(0)?]),
        [40_001, 0, 2].map(|it| ints(&[], &[it])),
    );
    check!([mask] => Ok([mask.any(0)?, mask.all(0)?]), [1, 0].map(|it| array(DType::Bool, &[], &[it])));
    check!([bytes] => bytes.sum(0), array(DType::U64, &[2], &[76_500; 2]));
}
