//! Sorting, searching, counting and quantiles. The expected values are NumPy's or ONNX's.

use nd4r_array::{DType, prelude::*};
use nd4r_ops::order::{TopK, Unique};

use super::reduction::{INF, NAN, array, complexes, doubles, floats, ints};
use crate::harness::apply;

#[test]
fn every_type_sorts() {
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool) {
        let x = array(dtype, &[3, 2], &[7, 1, 2, 1, 5, 0]);
        check!(
            [x] => Ok([x.sort(0)?, x.argsort(..)?]),
            [array(dtype, &[3, 2], &[2, 0, 5, 1, 7, 1]), ints(&[6], &[5, 1, 3, 2, 4, 0])],
        );
    }
    let nothing = floats(&[2, 0], &[]);
    check!([nothing] => nothing.sort(-1), nothing);
}

#[test]
fn nan_sorts_last_and_zeros_are_equal() {
    let x = floats(&[6], &[-NAN, 0.0, INF, -0.0, NAN, -INF]);
    check!([x] => x.argsort(0), ints(&[6], &[5, 1, 3, 2, 0, 4]));
    let z = complexes(&[5], &[(NAN, 0.0), (0.0, NAN), (1.0, 2.0), (1.0, -2.0), (-1.0, 9.0)]);
    check!([z] => z.argsort(0), ints(&[5], &[4, 3, 2, 1, 0]));
}

#[test]
fn top_k() {
    let (x, k) = (floats(&[4, 1], &[2.0, NAN, 1.0, 2.0]), ints(&[1], &[3]));
    check!([x] => x.bottom_k(2, 0), (floats(&[2, 1], &[1.0, 2.0]), ints(&[2, 1], &[2, 0])));
    let op = |axis| TopK { k: None, axis, largest: true };
    check!([x, k] => apply(op(0), &[x, k]), (floats(&[3, 1], &[NAN, 2.0, 2.0]), ints(&[3, 1], &[1, 0, 3])));
    refuse!([x, k] => apply(op(1), &[x, k]), "cannot take 3 elements from axis 1 of [4, 1]");
}

#[test]
fn unique() {
    let x = floats(&[2, 3], &[2.0, NAN, 0.0, NAN, -0.0, 2.0]);
    let (values, counts) = (floats(&[3], &[0.0, 2.0, NAN]), ints(&[3], &[2, 2, 2]));
    check!([x] => x.unique_counts(), (values.clone(), counts.clone()));
    check!(
        [x] => x.unique_all().map(|all| [all.values, all.indices, all.inverse, all.counts]),
        [values, ints(&[3], &[2, 0, 1]), ints(&[2, 3], &[1, 2, 0, 2, 0, 1]), counts],
    );
    let x = array(DType::I8, &[2, 4], &[1, 1, 0, 1, 5, 4, 9, 5]);
    check!([x] => x.unique_along(1), array(DType::I8, &[2, 3], &[0, 1, 1, 9, 4, 5]));
    let op = Unique { axis: Some(-1), sorted: false, indices: false, inverse: true, counts: true };
    let values = array(DType::I8, &[2, 3], &[1, 1, 0, 5, 4, 9]);
    check!([x] => apply(op, &[x]), [values, ints(&[4], &[0, 1, 2, 0]), ints(&[3], &[2, 1, 1])]);
    let nans = complexes(&[3], &[(NAN, 0.0), (4.0, NAN), (-1.0, NAN)]);
    check!([nans] => nans.unique()?.real(), floats(&[1], &[-1.0]));
    let nothing = floats(&[0], &[]);
    check!([nothing] => nothing.unique(), nothing);
}

#[test]
fn searches() {
    let (sorted, x) = (ints(&[4], &[1, 2, 2, 3]), floats(&[2, 2], &[2.0, 2.5, NAN, -1.0]));
    check!([sorted, x] => sorted.searchsorted(x, Side::Left), ints(&[2, 2], &[1, 3, 4, 0]));
    check!([sorted] => sorted.searchsorted(2, Side::Right), ints(&[], &[3]));
    refuse!([x] => x.searchsorted(0, Side::Left), "only a vector can be searched");
}

#[test]
fn bins() {
    let (x, weights, negative) = (ints(&[3], &[2, 0, 2]), floats(&[3], &[0.5, 1.0, 2.0]), ints(&[1], &[-1]));
    check!([x] => x.bincount(4), ints(&[4], &[1, 0, 2, 0]));
    check!([x, weights] => x.bincount_weighted(weights, 0), doubles(&[3], &[1.0, 0.0, 2.5]));
    refuse!([negative] => negative.bincount(0), "negative number -1");
    refuse!([x, negative] => x.bincount_weighted(negative, 0), "the weights must have the shape [3]");

    check!([x] => x.histogram(2, None), (ints(&[2], &[1, 2]), doubles(&[3], &[0.0, 1.0, 2.0])));
    check!([negative] => negative.histogram_bin_edges(1, None), doubles(&[2], &[-1.5, -0.5]));
    // The fourth edge is 0.1 * 3, which is more than 0.3.
    let (values, edges) = (doubles(&[4], &[0.3, 0.5, NAN, 0.6]), doubles(&[3], &[-1.0, 1.5, 2.0]));
    check!([values] => Ok(values.histogram(5, Some([0.0, 0.5]))?.0), ints(&[5], &[0, 0, 1, 0, 1]));
    check!([x, edges, weights] => x.histogram_weighted(edges, weights), floats(&[2], &[1.0, 2.5]));
    refuse!([values] => values.histogram(2, None), "is not finite");
    refuse!([values, x] => values.histogram_between(x), "must ascend");
}

#[test]
fn quantiles() {
    let (x, fractions) = (ints(&[2, 2], &[10, 1, 4, 2]), doubles(&[2], &[0.25, 0.5]));
    check!([x] => x.median(Keep(0)), doubles(&[1, 2], &[7.0, 1.5]));
    for (method, expected) in [
        (Interpolation::Linear, doubles(&[2], &[1.75, 3.0])),
        (Interpolation::Midpoint, doubles(&[2], &[1.5, 3.0])),
        (Interpolation::Lower, ints(&[2], &[1, 2])),
        (Interpolation::Higher, ints(&[2], &[2, 4])),
        (Interpolation::Nearest, ints(&[2], &[2, 4])),
    ] {
        check!([x, fractions] => x.quantile(fractions, .., method), expected);
    }
    refuse!([x] => x.quantile(1.5, 0, Interpolation::Linear), "from 0 to 1, found 1.5");
    let x = floats(&[2, 3], &[4.0, NAN, 1.0, NAN, NAN, NAN]);
    check!([x] => Ok([x.median(1)?, x.nanmedian(1)?]), [floats(&[2], &[NAN; 2]), floats(&[2], &[2.5, NAN])]);
}
