//! The work that each definition in `sweeps.json` measures.

use nd4r::{
    Cpu,
    array::{Csr, Philox},
    prelude::*,
};
use nd4r_perf::{PerfTestDef, Point, Suite};

use crate::{
    floats,
    programs::{calls, compile, weights},
};

pub fn fill(suite: &mut Suite) {
    for mut definition in PerfTestDef::parse(include_str!("sweeps.json")).unwrap() {
        match definition.name.as_str() {
            "sweeps/add" => suite.sweep(definition, |point| {
                let [a, b] = [0, 1].map(|seed| floats(seed, &[point.count("n")]));
                move || &a + &b
            }),
            "sweeps/matmul" => {
                suite.sweep(definition, |point| product(["m", "k", "n"].map(|it| point.count(it)), 1));
            }
            "sweeps/sparse_matmul" => suite.sweep(definition, sparse_product),
            "sweeps/threads" => {
                definition.variables[0].max =
                    std::thread::available_parallelism().map_or(2, usize::from).max(2) as f64;
                suite.sweep(definition, |point| product([point.count("n"); 3], point.count("threads")));
            }
            "sweeps/blocks_time" | "sweeps/blocks_memory" => suite.sweep(definition, blocks),
            "sweeps/argsort_memory" => suite.sweep(definition, |point| {
                let line = floats(0, &[point.count("n")]);
                move || line.argsort(-1).unwrap()
            }),
            other => panic!("nothing is measured for {other}"),
        }
    }
}

fn product([m, k, n]: [usize; 3], threads: usize) -> impl FnMut() -> nd4r::exec::Outputs {
    let program = compile(&[m, k], Cpu::new(threads).unwrap(), &move |x| Ok(x.matmul(weights(&[k, n]))?));
    calls(program, floats(0, &[m, k]))
}

fn sparse_product(point: Point) -> impl FnMut() -> Array + use<> {
    let n = point.count("n");
    let kept =
        Philox::new(1).uniform(0, 1, &[n, n], DType::F32).unwrap().less(point.value("density")).unwrap();
    let (sparse, dense) = (Csr::from_dense(&kept.cast(DType::F32).unwrap()).unwrap(), floats(0, &[n, 16]));
    move || sparse.matmul(&dense).unwrap()
}

/// An eager formula over a long array, one block at a time, which bounds the size of its temporaries.
fn blocks(point: Point) -> impl FnMut() + use<> {
    const LENGTH: usize = 1 << 22;
    let (line, block) = (floats(0, &[LENGTH]), point.count("block"));
    move || {
        for start in (0..LENGTH).step_by(block) {
            let x = line.get(idx![start..start + block]).unwrap();
            std::hint::black_box((&(&x * &x) + &x).sum(..).unwrap());
        }
    }
}
