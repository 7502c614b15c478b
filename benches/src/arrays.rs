//! The array rows, whose twins are in `peers/arrays.py`.
//!
//! Every row allocates its result. The chain rows are traced, and all others are eager.

use nd4r::{array::Philox, prelude::*};
use nd4r_perf::Suite;

use crate::{floats, normal};

/// What the rows' names start with.
pub const PREFIX: &str = "arrays/";
pub(crate) const LENGTHS: [usize; 4] = [1 << 8, 1 << 16, 1 << 20, 1 << 24];
pub(crate) const PRODUCTS: [usize; 4] = [16, 64, 256, 1024];
pub(crate) const SIDE: usize = 2048;

/// Adds the rows.
pub fn fill(suite: &mut Suite) {
    for n in LENGTHS {
        let line = move |seed| floats(seed, &[n]);
        row(suite, &format!("add_{n}"), move || [0, 1].map(line), |[a, b]| a + b);
        row(suite, &format!("exp_{n}"), move || line(0), |a| a.exp().unwrap());
        row(suite, &format!("sum_{n}"), move || line(0), |a| a.sum(..).unwrap());
        row(suite, &format!("argmax_{n}"), move || line(0), |a| a.argmax(..).unwrap());
        suite.bench(format!("{PREFIX}chain_{n}"), move || {
            let [a, b, c] = [0, 1, 2].map(line);
            let mut chain = nd4r::trace([&a, &b, &c], |[a, b, c]| Ok([(a * b + c).tanh()? * a])).unwrap();
            move || chain.call([&a, &b, &c]).unwrap()
        });
    }
    let (square, line) = (|| floats(0, &[SIDE, SIDE]), || floats(0, &[1 << 20]));
    row(suite, "transpose_copy", square, |square| square.transpose().unwrap().copy().unwrap());
    row(suite, "sum_axis_0", square, |square| square.sum(0).unwrap());
    row(suite, "var_axis_1", square, |square| square.var(1, 0).unwrap());
    row(suite, "broadcast_narrow", || [floats(0, &[65536, 4]), floats(1, &[4])], |[a, b]| a + b);
    row(suite, "gather_rows", move || [square(), row_numbers()], pick);
    row(suite, "mask", move || [line(), line().greater(0).unwrap()], pick);
    row(suite, "sort", line, |line| line.sort(-1).unwrap());
    row(suite, "argsort", line, |line| line.argsort(-1).unwrap());
    row(suite, "cumsum", line, |line| line.cumsum(0).unwrap());
    let singles = PRODUCTS.map(|n| (n, DType::F32, "f32"));
    for (n, dtype, name) in singles.into_iter().chain([(1024, DType::F64, "f64")]) {
        let pair = move || [0, 1].map(|seed| normal(seed, &[n, n], dtype));
        row(suite, &format!("matmul_{name}_{n}"), pair, |[a, b]| a.matmul(b).unwrap());
    }
}

pub(crate) fn row<I: 'static, T: 'static>(
    suite: &mut Suite,
    name: &str,
    inputs: impl Fn() -> I + 'static,
    call: impl Fn(&I) -> T + Copy + 'static,
) {
    suite.bench(format!("{PREFIX}{name}"), move || {
        let inputs = inputs();
        move || call(&inputs)
    });
}

fn pick([array, index]: &[Array; 2]) {
    std::hint::black_box(array.get(idx![index]).unwrap());
}

pub(crate) fn row_numbers() -> Array {
    Philox::new(0).integers(0, SIDE, &[SIDE], DType::I64).unwrap()
}
