//! Small ops that only ONNX's operators reach, against values worked out from their definitions.

use nd4r_array::{Array, Tolerance};
use nd4r_ops::{
    movement::Frames,
    numeric::Det,
    order::CountNgrams,
    reduction::{Cumulative, ScanKind},
};

use crate::harness::apply;

#[test]
fn determinants_pivot() {
    let x = Array::from_vec(
        vec![0f32, 2., 1., 3., 0., 1., 1., 1., 0., 1., 2., 3., 2., 4., 6., 0., 0., 1.],
        &[2, 3, 3],
    )
    .unwrap();
    check!([x] => apply(Det, &[x]), Array::from([5f32, 0.0]), Tolerance::new(1e-6, 0.0));
    let none = Array::from_vec(Vec::<f64>::new(), &[2, 0, 0]).unwrap();
    check!([none] => apply(Det, &[none]), Array::from([1.0, 1.0]));
    let wide = Array::from([[1.0, 2.0]]);
    refuse!([wide] => apply(Det, &[wide]), "square matrices");
}

#[test]
fn frames_overlap() {
    let x = Array::from([[0, 1, 2, 3, 4, 5]]);
    let frames = |len: i64, step: i64| Frames { axis: -1, len: [len].into(), step: [step].into() };
    check!([x] => apply(frames(3, 2), &[x]), Array::from_vec(vec![0, 1, 2, 2, 3, 4], &[1, 2, 3]).unwrap());
    check!([x] => apply(frames(2, i64::MAX), &[x]), Array::from_vec(vec![0, 1], &[1, 1, 2]).unwrap());
    refuse!([x] => apply(frames(7, 1), &[x]), "does not fit");
}

#[test]
fn a_running_log_sum_neither_overflows_nor_loses_infinities() {
    let (low, high, ln_2) = (f64::NEG_INFINITY, f64::INFINITY, std::f64::consts::LN_2);
    let x = Array::from([[low, low, 1e3, 1e3], [0.0, high, high, f64::NAN]]);
    let scan = |axis| Cumulative {
        kind: ScanKind::LogSumExp,
        axis: Some(axis),
        exclusive: false,
        reverse: false,
        dtype: None,
    };
    let close = Tolerance::new(1e-15, 0.0);
    check!([x] => apply(scan(1), &[x]), Array::from([[low, low, 1e3, 1e3 + ln_2], [0.0, high, high, f64::NAN]]), close);
    check!([x] => apply(scan(0), &[x]), x, close);
    let integers = Array::from([1, 2]);
    refuse!([integers] => apply(scan(0), &[integers]), "not defined for int32");
}

#[test]
fn ngrams_count_with_skips() {
    let x = Array::from([[1, 2, 1, 2, 3], [3, 3, 3, 3, 3]]);
    let count = |skips| CountNgrams {
        grams: vec![(vec![3], 0), (vec![1, 2], 2), (vec![1, 1, 3], 1)],
        columns: 3,
        skips,
    };
    check!([x] => apply(count(0), &[x]), Array::from([[1f32, 0., 2.], [5., 0., 0.]]));
    check!([x] => apply(count(usize::MAX), &[x]), Array::from([[1f32, 1., 3.], [5., 0., 0.]]));
}
