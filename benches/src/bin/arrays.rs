//! Times the array rows of `peers/arrays.py`: `arrays [--json] [--ndarray] [FILTER]`.
//!
//! Every row allocates its result. The chain rows are traced, and all others are eager.

use nd4r::{Result, array::Philox, prelude::*};
use nd4r_benches::{microseconds, normal};
use ndarray::{Array1, Array2, Axis, Zip};

struct Rows {
    filter: String,
    times: Vec<(String, f64)>,
}

impl Rows {
    fn time<T>(&mut self, name: impl Into<String>, call: impl FnMut() -> T) {
        let name = name.into();
        if name.contains(&self.filter) {
            self.times.push((name, microseconds(call)));
        }
    }
}

const LENGTHS: [usize; 4] = [1 << 8, 1 << 16, 1 << 20, 1 << 24];
const PRODUCTS: [usize; 4] = [16, 64, 256, 1024];
const SIDE: usize = 2048;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let has = |flag: &str| words.iter().any(|word| word == flag);
    let filter = words.iter().find(|word| !word.starts_with("--")).cloned().unwrap_or_default();
    let mut rows = Rows { filter, times: Vec::new() };
    if has("--ndarray") {
        with_ndarray(&mut rows)?
    } else {
        with_nd4r(&mut rows)?
    }
    if has("--json") {
        println!("{}", serde_json::Value::from_iter(rows.times));
    } else {
        rows.times.iter().for_each(|(name, time)| println!("{name:<18} {time:>12.3} µs"));
    }
    Ok(())
}

fn floats(seed: u64, shape: &[usize]) -> Array {
    normal(seed, shape, DType::F32)
}

fn row_numbers() -> Result<Array> {
    Ok(Philox::new(0).integers(0, SIDE, &[SIDE], DType::I64)?)
}

fn with_nd4r(rows: &mut Rows) -> Result<()> {
    for n in LENGTHS {
        let [a, b, c] = [0, 1, 2].map(|seed| floats(seed, &[n]));
        rows.time(format!("add_{n}"), || &a + &b);
        rows.time(format!("exp_{n}"), || a.exp().unwrap());
        rows.time(format!("sum_{n}"), || a.sum(..).unwrap());
        rows.time(format!("argmax_{n}"), || a.argmax(..).unwrap());
        let mut chain = nd4r::trace([&a, &b, &c], |[a, b, c]| Ok([(a * b + c).tanh()? * a]))?;
        rows.time(format!("chain_{n}"), || chain.call([&a, &b, &c]).unwrap());
    }
    let (square, line, picks) = (floats(0, &[SIDE, SIDE]), floats(0, &[1 << 20]), row_numbers()?);
    let (tall, narrow, mask) = (floats(0, &[65536, 4]), floats(1, &[4]), line.greater(0)?);
    rows.time("transpose_copy", || square.transpose().unwrap().copy().unwrap());
    rows.time("sum_axis_0", || square.sum(0).unwrap());
    rows.time("var_axis_1", || square.var(1, 0).unwrap());
    rows.time("broadcast_narrow", || &tall + &narrow);
    rows.time("gather_rows", || square.get(idx![&picks]).unwrap());
    rows.time("mask", || line.get(idx![&mask]).unwrap());
    rows.time("sort", || line.sort(-1).unwrap());
    rows.time("argsort", || line.argsort(-1).unwrap());
    rows.time("cumsum", || line.cumsum(0).unwrap());
    for (n, dtype, name) in
        PRODUCTS.map(|n| (n, DType::F32, "f32")).into_iter().chain([(1024, DType::F64, "f64")])
    {
        let [a, b] = [0, 1].map(|seed| normal(seed, &[n, n], dtype));
        rows.time(format!("matmul_{name}_{n}"), || a.matmul(&b).unwrap());
    }
    Ok(())
}

/// The rows that `ndarray` has a direct form for.
fn with_ndarray(rows: &mut Rows) -> Result<()> {
    let vector = |seed, n| Array1::from(floats(seed, &[n]).to_vec::<f32>().unwrap());
    let matrix = |seed, m, n| vector(seed, m * n).into_shape_with_order((m, n)).unwrap();
    for n in LENGTHS {
        let [a, b, c] = [0, 1, 2].map(|seed| vector(seed, n));
        rows.time(format!("add_{n}"), || &a + &b);
        rows.time(format!("exp_{n}"), || a.exp());
        rows.time(format!("sum_{n}"), || a.sum());
        rows.time(format!("chain_{n}"), || {
            Zip::from(&a).and(&b).and(&c).map_collect(|a, b, c| (a * b + c).tanh() * a)
        });
    }
    let (square, tall, narrow) = (matrix(0, SIDE, SIDE), matrix(0, 65536, 4), vector(1, 4));
    let picks: Vec<_> = row_numbers()?.to_vec::<u64>()?.into_iter().map(|row| row as usize).collect();
    rows.time("transpose_copy", || square.t().as_standard_layout().into_owned());
    rows.time("sum_axis_0", || square.sum_axis(Axis(0)));
    rows.time("var_axis_1", || square.var_axis(Axis(1), 0.0));
    rows.time("broadcast_narrow", || &tall + &narrow);
    rows.time("gather_rows", || square.select(Axis(0), &picks));
    for n in PRODUCTS {
        let [a, b] = [0, 1].map(|seed| matrix(seed, n, n));
        rows.time(format!("matmul_f32_{n}"), || a.dot(&b));
    }
    let [a, b]: [Array2<f64>; 2] = [0, 1].map(|seed| matrix(seed, 1024, 1024).mapv(f64::from));
    rows.time("matmul_f64_1024", || a.dot(&b));
    Ok(())
}
