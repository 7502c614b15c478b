//! Sweeps size and density, and times the engine's own choice of kernel beside each forced one.
//!
//! `choices [FAMILY...]` goes by this machine's profile if there is one. It fails unless the automatic choice is
//! within 15% of the best at nine points in ten.

use std::{process::ExitCode, time::Duration};

use nd4r::{
    Builder, Cpu, Options, Program, Value,
    array::{Csr, Result},
    ops::{cost::Costs, window::Window},
    prelude::*,
};
use nd4r_benches::normal;
use nd4r_perf::{Sampler, Summary};

type Body = Box<dyn Fn(&Value) -> Result<Value>>;

const TOLERANCE: f64 = 1.15;
const ROUNDS: usize = 7;

/// A function of one input, and an input to time it on.
struct Case {
    input: Vec<usize>,
    body: Body,
}

struct Family {
    name: &'static str,
    /// The least and the greatest side, between which it grows by halves.
    sides: [usize; 2],
    /// Empty where there is no sparse kernel.
    densities: &'static [f64],
    case: fn(usize, f64) -> Result<Case>,
}

/// Below a sixteenth, a sparse matrix is never written out. Above a half, weights are never compressed.
const CSR: &[f64] = &[0.07, 0.12, 0.2, 0.35, 0.6, 0.95];
const PRUNED: &[f64] = &[0.01, 0.04, 0.08, 0.15, 0.27, 0.45];

const FAMILIES: [Family; 13] = [
    dense("add", [16, 1400], |n, _| with(&[n, n], floats(&[n, n]), |x, other| x.try_add(other))),
    dense("tanh", [16, 1400], |n, _| case(&[n, n], |x| x.tanh())),
    dense("sum", [16, 1400], |n, _| case(&[n, n], |x| x.sum(1))),
    dense("softmax", [16, 1400], |n, _| case(&[n, n], |x| x.softmax(-1))),
    dense("transpose", [16, 1400], |n, _| case(&[n, n], |x| x.transpose()?.contiguous())),
    dense("matmul", [8, 400], |n, _| case(&[n, n], |x| x.matmul(x))),
    dense("layer-1", [16, 1400], |n, _| with(&[1, n], floats(&[n, n]), |x, weights| x.matmul(weights))),
    dense("layer-16", [16, 1000], |n, _| with(&[16, n], floats(&[n, n]), |x, weights| x.matmul(weights))),
    dense("conv", [3, 80], |n, _| {
        with(&[1, n, n, 24], floats(&[24, 24, 3, 3]), |x, weights| {
            x.moveaxis(-1, 1)?.conv(weights, Window::new(&[1, 1], &[1, 1]))?.moveaxis(1, -1)
        })
    }),
    Family { name: "csr-1", sides: [40, 1100], densities: CSR, case: |n, density| csr(n, density, 1) },
    Family { name: "csr-48", sides: [40, 1100], densities: CSR, case: |n, density| csr(n, density, 48) },
    Family {
        name: "pruned-1",
        sides: [40, 1100],
        densities: PRUNED,
        case: |n, density| pruned(n, density, 1),
    },
    Family {
        name: "pruned-96",
        sides: [40, 1100],
        densities: PRUNED,
        case: |n, density| pruned(n, density, 96),
    },
];

fn main() -> std::result::Result<ExitCode, Box<dyn std::error::Error>> {
    println!("costs: {}", if nd4r::use_profile()? { "this machine's profile" } else { "built in" });
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let (sparse, auto) = (Costs::forcing_threads_and_sparse(), Options::default());
    let forced =
        |cpu: &Cpu, costs: &Costs| Options { cpu: cpu.clone(), costs: costs.clone().into(), ..auto.clone() };
    let mut ways = vec![auto.clone()];
    for costs in [sparse.clone().forcing_dense(), sparse] {
        ways.extend([forced(&Cpu::serial(), &costs), forced(&auto.cpu, &costs)]);
    }
    let titles =
        ["auto", "serial", "threads", "sparse", "+threads", "ratio"].map(|title| format!("{title:>10}"));
    println!("{:<10}{:>6}{:>8}{}  (µs)", "family", "side", "density", titles.concat());

    let mut ratios = [Vec::new(), Vec::new()];
    for family in FAMILIES.iter().filter(|it| wanted.is_empty() || wanted.iter().any(|name| name == it.name))
    {
        let is_dense = family.densities.is_empty();
        let grow = |side: &usize| Some(if is_dense { side * 3 / 2 } else { side * 9 / 4 });
        for side in
            std::iter::successors(Some(family.sides[0]), grow).take_while(|&side| side <= family.sides[1])
        {
            for &density in if is_dense { &[1.0] } else { family.densities } {
                let times = race(&(family.case)(side, density)?, &ways[..if is_dense { 3 } else { 5 }])?;
                let ratio = regret(&times);
                let cells: String =
                    times.iter().map(|times| format!("{:>10.2}", Summary::of(times).median)).collect();
                let mark = if ratio > TOLERANCE { " miss" } else { "" };
                println!("{:<10}{side:>6}{density:>8}{cells:<50}{ratio:>10.2}{mark}", family.name);
                ratios[usize::from(!is_dense)].push(ratio);
            }
        }
    }
    let mut passed = ratios.iter().any(|ratios| !ratios.is_empty());
    for (name, ratios) in ["size", "size and density"].iter().zip(ratios).filter(|it| !it.1.is_empty()) {
        let hits = ratios.iter().filter(|&&ratio| ratio <= TOLERANCE).count();
        println!("over {name}: within 15% of the best at {hits} of {} points", ratios.len());
        passed &= 10 * hits >= 9 * ratios.len();
    }
    Ok(ExitCode::from(u8::from(!passed)))
}

/// The microseconds of a run that is compiled in each way, in each round. The ways take turns, in an order that
/// shifts, and each round has new runners, so that neither noise nor the place of a buffer favours one.
fn race(case: &Case, ways: &[Options]) -> nd4r::Result<Vec<Vec<f64>>> {
    let builder = Builder::new();
    let y = (case.body)(&builder.input("x", DType::F32, &case.input[..])?)?;
    let (graph, x) = (builder.finish([("y", y)])?, floats(&case.input));
    let compile = |way: &Options| Program::compile_with(graph.clone(), way.clone());
    let programs = ways.iter().map(compile).collect::<std::result::Result<Vec<_>, _>>()?;
    // The warm-up outlasts the time for which idle threads keep watch.
    let (warm_up, duration) = (Duration::from_micros(700), Duration::from_micros(600));
    let (sampler, mut times) =
        (Sampler { warm_up, duration, ..Sampler::default() }, vec![Vec::new(); ways.len()]);
    for round in 0..ROUNDS {
        for way in (0..ways.len()).map(|turn| (round + turn) % ways.len()) {
            let mut runner = programs[way].runner();
            times[way].push(sampler.time(|| runner.run([("x", &x)]).expect("the input fits")).median / 1e3);
        }
    }
    Ok(times)
}

/// How many times longer the first way takes than the best of the others. Times are compared within a round.
fn regret(times: &[Vec<f64>]) -> f64 {
    let ratios =
        |forced: &Vec<f64>| times[0].iter().zip(forced).map(|(auto, forced)| auto / forced).collect();
    times[1..].iter().map(ratios).map(|ratios: Vec<_>| Summary::of(&ratios).median).fold(0.0, f64::max)
}

const fn dense(name: &'static str, sides: [usize; 2], case: fn(usize, f64) -> Result<Case>) -> Family {
    Family { name, sides, densities: &[], case }
}

fn case(input: &[usize], body: impl Fn(&Value) -> Result<Value> + 'static) -> Result<Case> {
    Ok(Case { input: input.to_vec(), body: Box::new(body) })
}

fn with(input: &[usize], constant: Array, body: fn(&Value, &Array) -> Result<Value>) -> Result<Case> {
    case(input, move |x| body(x, &constant))
}

fn csr(side: usize, density: f64, width: usize) -> Result<Case> {
    let dense = thinned(side, density)?;
    let matrix = Csr::from_dense(&dense)?;
    case(&[side, width], move |x| matrix.matmul(x))
}

fn pruned(side: usize, density: f64, rows: usize) -> Result<Case> {
    with(&[rows, side], thinned(side, density)?, |x, weights| x.matmul(weights))
}

fn floats(shape: &[usize]) -> Array {
    normal(1, shape, DType::F32)
}

fn thinned(side: usize, density: f64) -> Result<Array> {
    let chances = nd4r::array::Philox::new(2).uniform(0.0, 1.0, &[side, side], DType::F32)?;
    floats(&[side, side]).try_mul(chances.less(density)?)
}
