//! Calculus, against NumPy's values, and sparse products.

use nd4r_array::{Array, Csr, DType, Tolerance, prelude::*};
use nd4r_ops::numeric::SparseMatMul;
use nd4r_types::Complex64;

use crate::harness::apply;

const CLOSE: Tolerance = Tolerance::new(1e-14, 0.0);

#[test]
fn differences() {
    let (x, flags, bytes) =
        (Array::from([[1, 3, 6, 10], [0, 5, 6, 8]]), Array::from([true, true, false]), Array::from([1u8, 0]));
    check!([x] => x.diff(0, 0), x);
    check!([x] => x.diff(1, 0), Array::from([[-1, 2, 0, -2]]));
    check!([x] => x.diff(2, -1), Array::from([[1, 1], [-4, 1]]));
    check!([x] => x.diff(3, 0), Array::from([[0; 4]; 0]));
    check!([flags] => flags.diff(1, 0), Array::from([false, true]));
    check!([bytes] => bytes.diff(1, 0), Array::from([255u8]));
    refuse!([x] => x.diff(1, 2), "axis 2 is out of range");
}

#[test]
fn gradients() {
    let (y, x) = (Array::from([[1, 2, 6], [3, 4, 5]]), Array::from([0, 1, 3]));
    check!([y] => y.gradient(1, 0), Array::from([[2.0, 2.0, -1.0]; 2]));
    check!([y] => y.gradient(2.0, 1), Array::from([[0.5, 1.25, 2.0], [0.5, 0.5, 0.5]]));
    let uneven = Array::from([[1.0, 4.0 / 3.0, 2.0], [1.0, 5.0 / 6.0, 0.5]]);
    check!([y, x] => y.gradient(x, 1), uneven, CLOSE);
    check!([y] => y.transpose()?.gradient(&x, 0)?.transpose(), uneven, CLOSE);

    let (single, short) = (Array::from([1f32, 2.0, 6.0]), Array::from([1.0]));
    check!([single, x] => single.gradient(x, 0), Array::from([1f32, 4.0 / 3.0, 2.0]));
    refuse!([short] => short.gradient(1.0, 0), "out of range");
    assert!(Array::from_vec(Vec::<f64>::new(), &[1, 0]).unwrap().gradient(1.0, 0).is_err());
    refuse!([y, x] => y.gradient(x, 0), "3 coordinates for 2 samples");
}

#[test]
fn trapezoids() {
    let (y, x, one) = (Array::from([[0, 1, 2], [3, 4, 5]]), Array::from([4, 6, 10]), Array::from([2f32]));
    check!([y] => y.trapezoid(1, 0), Array::from([1.5, 2.5, 3.5]));
    check!([y, x] => y.trapezoid(x, 1), Array::from([7.0, 25.0]));
    check!([y] => y.trapezoid(y, 0), Array::from([4.5, 7.5, 10.5]));
    check!([one] => one.trapezoid(0.5, -1), Array::from(0f32));
}

#[test]
fn interpolation() {
    let (knots, values) = (Array::from([1, 2, 4]), Array::from([3f32, 2.0, 0.0]));
    let points = Array::from([[0.0, 1.0, 3.5], [1.5, f64::INFINITY, f64::NAN]]);
    check!([points, knots, values] => points.interp(knots, values), Array::from([[3.0, 3.0, 0.5], [2.5, 0.0, f64::NAN]]));

    let (points, endless) = (Array::from([1.0, 1.5, 3.0]), Array::from([5.0, f64::INFINITY, f64::INFINITY]));
    check!([points, knots, endless] => points.interp(knots, endless), Array::from([5.0, f64::INFINITY, f64::INFINITY]));
    let turning = Array::from([Complex64::ONE, Complex64::I, Complex64::I]);
    let expected = Array::from([Complex64::ONE, Complex64::new(0.5, 0.5), Complex64::I]);
    check!([points, knots, turning] => points.interp(knots, turning), expected);

    let many: Array = (0..9000).map(|step| f64::from(step * 7 % 3001) / 1024.0 + 1.0).collect();
    check!([many, knots, values] => many.interp(knots, values), many.to_vec::<f64>().unwrap().iter().map(|x| 4.0 - x).collect::<Array>());
    refuse!([points, knots, many] => points.interp(knots, many), "knots [3] and values [9000]");
}

#[test]
fn cross_products() {
    let (a, b, short) = (Array::from([[1, 2, 3], [0, 1, 0]]), Array::from([4i64, 5, 6]), Array::from([1, 2]));
    let expected = Array::from([[-3i64, 6, -3], [6, 0, -4]]);
    check!([a, b] => a.cross(b), expected);
    check!([a] => a.cross(&b), expected);
    refuse!([a, short] => a.cross(short), "vectors of size 3, but found shape [2]");
}

#[test]
fn sparse_products_promote() {
    let dense = Array::from([[2i8, 0, 1], [0, 0, 0], [0, 100, 0], [1, 1, 1]]);
    let matrix = Csr::from_dense(&dense).unwrap();
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool) {
        let x = Array::from([[1, 2], [0, 2], [5, 6]]).to_dtype(dtype).unwrap();
        let expected =
            Array::from([[7, 10], [0, 0], [0, 200], [6, 10]]).to_dtype(dtype.promote(DType::I8)).unwrap();
        check!([x] => matrix.matmul(x), expected);
    }
    let (links, flags) =
        (Csr::from_dense(&dense.to_dtype(DType::Bool).unwrap()).unwrap(), Array::from([true, false, true]));
    check!([flags] => links.matmul(flags), Array::from([true, false, false, true]));
    refuse!([dense] => matrix.matmul(dense), "cannot multiply [4, 3] by [4, 3]: the inner sizes 3 and 4 differ");
}

#[test]
fn a_sparse_matrix_may_be_an_input() {
    let (offsets, values, x) = (Array::from([0i64, 1, 2]), Array::from([2.0, 3.0]), Array::from([10.0, 1.0]));
    let (op, columns) = (SparseMatMul { columns: 2 }, Array::from([1, 0]));
    check!([offsets, columns, values, x] => apply(op, &[offsets, columns, values, x]), Array::from([2.0, 30.0]));
    let columns = Array::from([1, 2]);
    refuse!([offsets, columns, values, x] => apply(op, &[offsets, columns, values, x]), "out of range");
}
