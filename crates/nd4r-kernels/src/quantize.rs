//! Quantises floats to bytes, over a range that is found from the data.

use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use crate::{Chunks, Cpu, simd::dispatch};

/// The elements in a task.
const TASK: usize = 8 << 10;

/// A sum with this has its other term's nearest integer in its low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Spreads the range of `x`, widened to hold 0, over the codes in `out`. Returns the scale and the zero point.
/// A NaN anywhere makes the scale NaN.
///
/// ```
/// let mut codes = [0; 3];
/// let found = nd4r_kernels::quantize::dynamic(&nd4r_kernels::Cpu::serial(), &[-10.0, 3.0, 500.0], &mut codes);
/// assert_eq!((found, codes), ((2.0, 5), [0, 7, 255]));
/// ```
pub fn dynamic(cpu: &Cpu, x: &[f32], out: &mut [u8]) -> (f32, u8) {
    // As signed integers the bits order the positive floats, and as unsigned ones the negative floats by size.
    let (high, low) = (AtomicI32::new(0), AtomicU32::new((-0f32).to_bits()));
    cpu.for_each(x.len().div_ceil(TASK), |task, ()| {
        let part = &x[task * TASK..x.len().min((task + 1) * TASK)];
        let ends = dispatch!(cpu.isa(), _ => {
            let mut ends = (0, 0);
            for bits in part.iter().map(|x| x.to_bits()) {
                ends = ((bits as i32).max(ends.0), bits.max(ends.1));
            }
            ends
        });
        high.fetch_max(ends.0, Relaxed);
        low.fetch_max(ends.1, Relaxed);
    });
    let (high, low) = (f32::from_bits(high.into_inner() as u32), f32::from_bits(low.into_inner()));
    let scale = if high == low { 1.0 } else { (high - low) / 255.0 };
    let zero = (-low / scale).round_ties_even() as u8;
    let (least, most) = (-f32::from(zero), f32::from(u8::MAX - zero));
    cpu.for_each(Chunks::new(out, TASK), |task, out| {
        dispatch!(cpu.isa(), _ => for (code, x) in out.iter_mut().zip(&x[task * TASK..]) {
            let steps = x / scale;
            let raised = if steps > least { steps } else { least };
            let inside = if raised < most { raised } else { most };
            *code = ((inside + ROUNDER).to_bits() as u8).wrapping_add(zero);
        });
    });
    (scale, zero)
}
