//! Proves from the left operand how long a 16-bit sum may run.
//!
//! The range of quantised activations is set by a few outliers, so most bytes lie close to the zero point. A sum of
//! `(x - zero) * w` is at most the sum of `|x - zero|` times the largest `|w|`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{WORTH_PAIRS, uses_pairs};
use crate::{Cpu, simd::dispatch};

/// Shorter stretches gain nothing over what the weights alone prove, and longer ones next to nothing more.
const SHORTEST: usize = 4;
const LONGEST: usize = 32;

/// The quads that one task measures.
const TASK: usize = 64 * LONGEST;

/// A promise about the left operand. Within each aligned run of so many quads, no pair of products saturates, and
/// 16 bits hold the sum of `(x - zero) * w` over the first halves of the quads, and that over their second halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::gemm) struct Stretch {
    /// A power of two, of which the start of every row is a multiple.
    pub quads: usize,
    pub zero: u8,
}

impl Stretch {
    /// Whether a product of this size can gain more by one than [`find`](Self::find) costs.
    pub fn may_pay(cpu: &Cpu, rows: usize, uses_of_each_byte: usize) -> bool {
        uses_pairs(cpu.isa()) && rows >= WORTH_PAIRS && uses_of_each_byte >= 64
    }

    /// The longest that holds for `x`, whose rows start at multiples of `pitch` quads, and weights up to `largest`.
    pub fn find(cpu: &Cpu, x: &[u8], zero: u8, pitch: usize, largest: u8) -> Option<Self> {
        let reach = i16::MAX as u16 / u16::from(largest.max(1));
        let longest = AtomicUsize::new(1 << (pitch | LONGEST).trailing_zeros());
        cpu.for_each(x.len().div_ceil(4 * TASK), |task, ()| {
            let (part, most) =
                (&x[4 * TASK * task..x.len().min(4 * TASK * (task + 1))], longest.load(Relaxed));
            if most >= SHORTEST {
                let found = dispatch!(cpu.isa(), _ => measure(part, zero, reach, most));
                if found < most {
                    longest.fetch_min(found, Relaxed);
                }
            }
        });
        Some(Self { quads: longest.into_inner(), zero }).filter(|it| it.quads >= SHORTEST)
    }
}

/// The most quads, up to `most`, over which no sum of distances from `zero` exceeds `reach`.
#[inline(always)]
fn measure(x: &[u8], zero: u8, reach: u16, most: usize) -> usize {
    const EVEN: u32 = 0x00FF_00FF;
    // Each word holds two sums: one for each half of a quad.
    let mut words = [0u32; 2 * TASK];
    let (mut sums, mut free) = words.split_at_mut(x.len() / 4);
    for (distance, byte) in cast_slice_mut::<_, u8>(sums).iter_mut().zip(x) {
        *distance = byte.abs_diff(zero);
    }
    for sum in sums.iter_mut() {
        *sum = (*sum & EVEN) + (*sum >> 8 & EVEN);
    }
    // Pairs are multiplied with the zero point still in them.
    if reach < 2 * u16::from(u8::MAX) && 2 * u16::from(zero) + largest(sums) > reach {
        return 0;
    }
    let mut quads = 1;
    while quads < most {
        let halved;
        (halved, free) = free.split_at_mut(sums.len() / 2);
        for (sum, [first, second]) in halved.iter_mut().zip(sums.as_chunks().0) {
            *sum = first + second;
        }
        if largest(halved) > reach {
            break;
        }
        (sums, quads) = (halved, 2 * quads);
    }
    quads
}

#[inline(always)]
fn largest(sums: &[u32]) -> u16 {
    let mut largest = 0;
    for &sum in cast_slice::<_, u16>(sums) {
        largest = largest.max(sum);
    }
    largest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_as_long_as_its_bound_allows() {
        let find = |distance: u8, zero: u8, pitch, largest| {
            Stretch::find(&Cpu::serial(), &[zero + distance; 12 << 10], zero, pitch, largest)
                .map(|it| it.quads)
        };
        // 2 * quads * distance * largest must be at most 32,767.
        assert_eq!(
            [0, 7, 8, 63, 64].map(|it| find(it, 100, 96, 64)),
            [Some(32), Some(32), Some(16), Some(4), None]
        );
        assert_eq!([24, 12, 6].map(|pitch| find(1, 100, pitch, 64)), [Some(8), Some(4), None]);
        // So must 2 * (zero + distance) * largest.
        assert_eq!([128, 129].map(|zero| find(1, zero, 96, 127)), [Some(32), None]);
    }
}
