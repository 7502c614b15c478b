//! Measures what the hardware can do: `limits THREADS` prints `{"flops_per_second", "bytes_per_second"}`.

use std::{hint::black_box, time::Instant};

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};
use nd4r::{Cpu, memory::Buffer};
use nd4r_perf::Summary;

/// Enough independent sums to keep every multiplier busy, and enough streams to keep the memory so.
const SUMS: usize = 12;
const STREAMS: usize = 4;
const STEPS: usize = 200_000;
/// Far more than a last cache holds.
const BYTES: usize = 512 << 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cpu = Cpu::new(std::env::args().nth(1).ok_or("usage: limits THREADS")?.parse()?)?;
    let (level, tasks) = (Level::new(), 8 * cpu.threads());
    let mut memory = Buffer::zeroed(BYTES)?;
    memory.fill(1);
    let seconds = |rounds: usize, task: &(dyn Fn(usize) + Sync)| {
        let time = |_| {
            let start = Instant::now();
            cpu.for_each(tasks, |number, ()| task(number));
            start.elapsed().as_secs_f64()
        };
        Summary::of(&Vec::from_iter((0..rounds).map(time))).median
    };
    let flops = (tasks * dispatch!(level, simd => multiply(simd))) as f64;
    let flops = flops / seconds(25, &|_| _ = dispatch!(level, simd => multiply(simd)));
    let part = |number: usize| &memory[BYTES / tasks / 64 * 64 * number..][..BYTES / tasks];
    let bytes = BYTES as f64 / seconds(7, &|number| dispatch!(level, simd => read(simd, part(number))));
    println!("{}", serde_json::json!({ "flops_per_second": flops, "bytes_per_second": bytes }));
    Ok(())
}

/// Returns the number of operations.
#[inline(always)]
fn multiply<S: Simd>(simd: S) -> usize {
    let factor = black_box(S::f32s::splat(simd, 0.5));
    let mut sums = black_box([factor; SUMS]);
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums.into_iter().reduce(
        #[inline(always)]
        |a, b| a + b,
    ));
    2 * STEPS * SUMS * S::f32s::LEN
}

#[inline(always)]
fn read<S: Simd>(simd: S, bytes: &[u8]) {
    // The streams start in different sets of the caches.
    let (lines, mut all) = (bytes.as_chunks::<64>().0, u8x64::splat(simd, 0));
    let len = lines.len() / STREAMS - 3;
    let streams: [_; STREAMS] = std::array::from_fn(|stream| &lines[stream * len..][..len]);
    for at in 0..len {
        for stream in streams {
            all |= u8x64::from_slice(simd, &stream[at]);
        }
    }
    black_box(all);
}
