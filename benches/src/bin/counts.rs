//! Holds the figures that do not vary to those in `counts.txt`: `counts [--update]`.
//!
//! Programs run on one thread with the baseline instruction set, which every machine of an architecture has.

use std::{collections::BTreeMap, env, fs, process::ExitCode};

use nd4r::{Cpu, RunOptions, exec::Profile, ops::Isa};
use nd4r_benches::{arrays, programs, suite};
use nd4r_perf::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/counts.txt");
/// Scratch space follows the size of a register tile, which depends on the architecture.
const PLANNED: &str = "planned_bytes_on_";
/// The eager calls that are too small for threads.
const EAGER: [&str; 6] = ["add_256", "exp_256", "sum_256", "argmax_256", "chain_256", "matmul_f32_16"];

type Counts = BTreeMap<String, String>;

fn main() -> std::io::Result<ExitCode> {
    let text = fs::read_to_string(FILE)?;
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap_or((line, "")));
    let (committed, mut found) =
        (Counts::from_iter(lines.map(|(key, count)| (key.into(), count.into()))), count());
    let is_foreign = |key: &str| key.contains(PLANNED) && !key.ends_with(env::consts::ARCH);
    found.extend(committed.clone().into_iter().filter(|(key, _)| is_foreign(key)));

    let updates = env::args().any(|word| word == "--update");
    if !updates && !text.contains(env::consts::ARCH) {
        found.retain(|key, _| !key.ends_with(env::consts::ARCH));
        println!("counts.txt has no planned bytes for {}, so those are not checked", env::consts::ARCH);
    }
    for key in committed.keys().chain(found.keys().filter(|&key| !committed.contains_key(key))) {
        let [old, new] = [&committed, &found].map(|counts| counts.get(key).map_or("absent", String::as_str));
        if old != new {
            println!("{key} was {old} and is {new}");
        }
    }
    if updates {
        fs::write(FILE, String::from_iter(found.iter().map(|(key, count)| format!("{key} {count}\n"))))?;
    } else if found != committed {
        eprintln!("the counts have changed; if that is meant, run: cargo xtask bench counts --update");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn count() -> Counts {
    let mut counts = Counts::new();
    let mut note =
        |name: &str, figure: &str, count: usize| counts.insert(format!("{name} {figure}"), count.to_string());
    for workload in programs::all() {
        let (program, input) = workload.compile(Cpu::serial().with_isa(Isa::available().pop().unwrap()));
        let (name, mut runner, mut profile) = (workload.name, program.runner(), Profile::default());
        runner
            .run_with([("x", &input)], RunOptions { profile: Some(&mut profile), ..RunOptions::default() })
            .unwrap();
        note(name, "steps_run", profile.steps.iter().map(|step| step.calls as usize).sum());
        note(name, "allocations", allocations(|| drop(runner.run([("x", &input)]).unwrap())));
        note(name, &format!("{PLANNED}{}", env::consts::ARCH), runner.workspace_bytes());
    }
    for benchmark in suite(arrays::fill).benchmarks() {
        if EAGER.contains(&&benchmark.name()[arrays::PREFIX.len()..]) {
            let mut repeat = benchmark.prepare();
            note(benchmark.name(), "allocations", allocations(|| repeat(1)));
        }
    }
    counts
}

/// Those of a call that finds warm caches, and none of an earlier benchmark's blocks in them.
fn allocations(mut call: impl FnMut()) -> usize {
    nd4r::memory::trim();
    call();
    CountingAllocator::measure_thread(call).unwrap().1.count
}
