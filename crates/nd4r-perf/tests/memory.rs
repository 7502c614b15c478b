//! The memory measure counts what every thread allocates, and so its test has a process to itself.

use nd4r_perf::{CountingAllocator, Error, Kind, Measure, PerfTestDef, Sampler, Variable};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

#[test]
fn a_memory_sweep_finds_the_peak_of_the_call_alone() {
    let buffer = Variable::new("n", Kind::BufferSize, 1e5, 1e6, 4);
    let sweep = PerfTestDef::new("peak", Measure::Memory, [buffer]).sweep(&Sampler::default(), |point| {
        let input = vec![1u8; point.count("n")];
        Ok::<_, Error>(move || (0..3).for_each(|_| drop(std::hint::black_box(input.repeat(4)))))
    });
    assert_eq!(sweep.unwrap().fit().unwrap().to_string(), "4*n");
}
