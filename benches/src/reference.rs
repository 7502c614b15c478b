//! The same work in `ndarray`, which hands its products to `matrixmultiply`. The gate leaves it out.

use nd4r_perf::Suite;
use ndarray::{Array1, Array2, Axis, Zip};

use crate::{
    arrays::{LENGTHS, PRODUCTS, SIDE, row, row_numbers},
    floats, programs,
};

/// Adds, under the same names, the benchmarks that `ndarray` has a direct form for.
pub fn fill(suite: &mut Suite) {
    for n in LENGTHS {
        let line = move |seed| vector(seed, n);
        row(suite, &format!("add_{n}"), move || [0, 1].map(line), |[a, b]| a + b);
        row(suite, &format!("exp_{n}"), move || line(0), |a| a.exp());
        row(suite, &format!("sum_{n}"), move || line(0), |a| a.sum());
        let chain = |[a, b, c]: &[Array1<f32>; 3]| {
            Zip::from(a).and(b).and(c).map_collect(|a, b, c| (a * b + c).tanh() * a)
        };
        row(suite, &format!("chain_{n}"), move || [0, 1, 2].map(line), chain);
    }
    let square = || matrix(0, SIDE, SIDE);
    let picks = || Vec::from_iter(row_numbers().to_vec::<u64>().unwrap().into_iter().map(|row| row as usize));
    row(suite, "transpose_copy", square, |square| square.t().as_standard_layout().into_owned());
    row(suite, "sum_axis_0", square, |square| square.sum_axis(Axis(0)));
    row(suite, "var_axis_1", square, |square| square.var_axis(Axis(1), 0.0));
    row(suite, "broadcast_narrow", || (matrix(0, 65536, 4), vector(1, 4)), |(a, b)| a + b);
    row(suite, "gather_rows", move || (square(), picks()), |(a, rows)| a.select(Axis(0), rows));
    for n in PRODUCTS {
        row(
            suite,
            &format!("matmul_f32_{n}"),
            move || [0, 1].map(|seed| matrix(seed, n, n)),
            |[a, b]| a.dot(b),
        );
    }
    let doubles = || [0, 1].map(|seed| matrix(seed, 1024, 1024).mapv(f64::from));
    row(suite, "matmul_f64_1024", doubles, |[a, b]| a.dot(b));
    for (name, [m, k, n]) in programs::PRODUCTS {
        suite.bench(name, move || {
            let (a, b) = (matrix(0, m, k), matrix(1, k, n));
            move || a.dot(&b)
        });
    }
}

fn vector(seed: u64, n: usize) -> Array1<f32> {
    floats(seed, &[n]).to_vec().unwrap().into()
}

fn matrix(seed: u64, m: usize, n: usize) -> Array2<f32> {
    vector(seed, m * n).into_shape_with_order((m, n)).unwrap()
}
