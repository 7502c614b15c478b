//! Printing, against what NumPy 2.4 prints.

use nd4r_array::{Array, DType, Layout};
use nd4r_types::{Complex32, Complex64, f16};

#[track_caller]
fn check(array: impl Into<Array>, text: &str, repr: &str) {
    let array = array.into();
    assert_eq!([array.to_string(), format!("{array:?}")], [text, repr]);
}

fn counting(shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product::<usize>() as i64).collect(), shape).unwrap()
}

#[test]
fn integers_and_booleans_are_right_aligned() {
    check([-5i64, 100], "[ -5 100]", "array([ -5, 100])");
    check(
        [[1u8], [20]],
        "\
[[ 1]
 [20]]",
        "\
array([[ 1],
       [20]], dtype=uint8)",
    );
    check([true, false], "[ True False]", "array([ True, False])");
    check([true], "[ True]", "array([ True])");
}

#[test]
fn points_line_up() {
    check([1.0, -22.5, 0.125], "[  1.    -22.5     0.125]", "array([  1.   , -22.5  ,   0.125])");
    check([1.0 / 3.0, -0.0], "[ 0.33333333 -0.        ]", "array([ 0.33333333, -0.        ])");
    check([1.0, f64::NAN, -f64::INFINITY], "[  1.  nan -inf]", "array([  1.,  nan, -inf])");
    check([f64::NAN], "[nan]", "array([nan])");
}

#[test]
fn narrow_floats_get_their_shortest_digits() {
    check([0.1f32, 2.7], "[0.1 2.7]", "array([0.1, 2.7], dtype=float32)");
    check([0.1, 2.7].map(f16::from_f32), "[0.1 2.7]", "array([0.1, 2.7], dtype=float16)");
    check(f16::from_f32(0.015625), "0.01563", "array(0.01563, dtype=float16)");
}

#[test]
fn extreme_sizes_and_ratios_switch_to_exponents() {
    check([1.0, 1000.0], "[   1. 1000.]", "array([   1., 1000.])");
    check([1.0, 1001.0], "[1.000e+00 1.001e+03]", "array([1.000e+00, 1.001e+03])");
    check([1e8], "[1.e+08]", "array([1.e+08])");
    check([1e6f32], "[1.e+06]", "array([1.e+06], dtype=float32)");
    check([1.5e-5, 1e100, f64::NAN], "[1.5e-005 1.0e+100      nan]", "array([1.5e-005, 1.0e+100,      nan])");
    check(
        [0.1f32, 1.2345679e-5],
        "[1.0000000e-01 1.2345679e-05]",
        "array([1.0000000e-01, 1.2345679e-05], dtype=float32)",
    );
}

#[test]
fn complex_parts_line_up_separately() {
    check(
        [Complex64::new(1.5, -2.0), Complex64::new(-10.0, 0.25)],
        "[  1.5-2.j   -10. +0.25j]",
        "array([  1.5-2.j  , -10. +0.25j])",
    );
    check([Complex32::new(0.0, f32::NAN)], "[0.+nanj]", "array([0.+nanj], dtype=complex64)");
}

#[test]
fn rank_zero_prints_as_a_number() {
    check(true, "True", "array(True)");
    check(2.0, "2.0", "array(2.)");
    check(1.0 / 3.0, "0.3333333333333333", "array(0.33333333)");
    check(1e16, "1e+16", "array(1.e+16)");
    check(Complex64::new(1.0, -2.5), "(1-2.5j)", "array(1.-2.5j)");
    check(Complex64::I, "1j", "array(0.+1.j)");
}

#[test]
fn empty_arrays_name_their_type() {
    check([0.0; 0], "[]", "array([], dtype=float64)");
    check(Array::zeros(&[2, 0], DType::I64).unwrap(), "[]", "array([], shape=(2, 0), dtype=int64)");
}

#[test]
fn blocks_are_set_apart() {
    check(
        counting(&[2, 2, 2]),
        "\
[[[0 1]
  [2 3]]

 [[4 5]
  [6 7]]]",
        "\
array([[[0, 1],
        [2, 3]],

       [[4, 5],
        [6, 7]]])",
    );
}

#[test]
fn long_rows_wrap() {
    check(
        counting(&[1, 26]),
        "\
[[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
  24 25]]",
        "\
array([[ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15,
        16, 17, 18, 19, 20, 21, 22, 23, 24, 25]])",
    );
    check(
        counting(&[17]).to_dtype(DType::I32).unwrap(),
        "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16]",
        "\
array([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16],
      dtype=int32)",
    );
}

#[test]
fn large_arrays_show_their_edges() {
    check(
        counting(&[1001]),
        "[   0    1    2 ...  998  999 1000]",
        "array([   0,    1,    2, ...,  998,  999, 1000], shape=(1001,))",
    );
    check(
        counting(&[7, 200]),
        "\
[[   0    1    2 ...  197  198  199]
 [ 200  201  202 ...  397  398  399]
 [ 400  401  402 ...  597  598  599]
 ...
 [ 800  801  802 ...  997  998  999]
 [1000 1001 1002 ... 1197 1198 1199]
 [1200 1201 1202 ... 1397 1398 1399]]",
        "\
array([[   0,    1,    2, ...,  197,  198,  199],
       [ 200,  201,  202, ...,  397,  398,  399],
       [ 400,  401,  402, ...,  597,  598,  599],
       ...,
       [ 800,  801,  802, ...,  997,  998,  999],
       [1000, 1001, 1002, ..., 1197, 1198, 1199],
       [1200, 1201, 1202, ..., 1397, 1398, 1399]], shape=(7, 200))",
    );
}

#[test]
fn a_huge_broadcast_array_is_not_walked() {
    let huge = Array::from(7i64).with_layout(Layout::scalar().broadcast_to(&[1 << 50]).unwrap()).unwrap();
    assert_eq!(huge.to_string(), "[7 7 7 ... 7 7 7]");
}

#[test]
fn format_flags_set_the_precision_and_turn_off_abridging() {
    assert_eq!(format!("{:.3}", Array::from([2.0 / 3.0, 1.0])), "[0.667 1.   ]");
    assert_eq!(format!("{:#}", counting(&[1001])).split_whitespace().count(), 1002);
}
