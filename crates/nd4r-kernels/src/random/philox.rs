//! The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw (2011), and uniform numbers from it.

use crate::{Isa, simd::dispatch};

/// Names one array of random numbers. Arrays with different names are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    /// Philox's key.
    pub seed: u64,
    /// The upper half of Philox's counter.
    pub number: u64,
}

/// Fills `blocks` with Philox's output for consecutive values of the counter's lower half. Each `u64`, here
/// and in the [`Draw`], holds two of Philox's words, the earlier in its low bits.
pub fn philox(isa: Isa, draw: Draw, first: u64, blocks: &mut [[u64; 2]]) {
    dispatch!(isa, _ => {
        for (index, slot) in blocks.iter_mut().enumerate() {
            *slot = block(draw, first.wrapping_add(index as u64));
        }
    });
}

/// Words sit in 64-bit lanes with junk above them, which is what vector units multiply fastest.
#[inline(always)]
fn block(draw: Draw, counter: u64) -> [u64; 2] {
    const LOW: u64 = u32::MAX as u64;
    let mut key = [draw.seed, draw.seed >> 32];
    let mut words = [counter, counter >> 32, draw.number, draw.number >> 32];
    for _ in 0..10 {
        let (first, second) = ((words[0] & LOW) * 0xd251_1f53, (words[2] & LOW) * 0xcd9e_8d57);
        words = [(second >> 32) ^ words[1] ^ key[0], second, (first >> 32) ^ words[3] ^ key[1], first];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    [words[0] & LOW | words[1] << 32, words[2] & LOW | words[3] << 32]
}

const BATCH: usize = 128;

/// Reads a stretch of a draw's sequence, which it computes a batch at a time.
pub(super) struct Stream {
    isa: Isa,
    draw: Draw,
    counter: u64,
    words: [u64; BATCH],
    used: usize,
}

impl Stream {
    pub(super) fn new(isa: Isa, draw: Draw, run: usize) -> Self {
        Self { isa, draw, counter: (run as u64) << 24, words: [0; BATCH], used: BATCH }
    }

    #[inline(always)]
    pub(super) fn word(&mut self) -> u64 {
        self.words(1)[0]
    }

    /// At least one and at most `most` words.
    #[inline(always)]
    pub(super) fn words(&mut self, most: usize) -> &[u64] {
        if self.used >= BATCH {
            self.refill();
            self.used = 0;
        }
        let start = self.used;
        self.used += most.min(BATCH - start);
        &self.words[start..self.used]
    }

    #[inline(never)]
    fn refill(&mut self) {
        philox(self.isa, self.draw, self.counter, self.words.as_chunks_mut().0);
        self.counter += BATCH as u64 / 2;
    }

    /// Uniform in `[0, 1)`.
    #[inline(always)]
    pub(super) fn unit(&mut self) -> f64 {
        unit(self.word())
    }

    /// Uniform in `0..bound`, by Lemire's multiplication with rejection. A bound of 0 stands for 2⁶⁴.
    #[inline(always)]
    pub(super) fn below(&mut self, bound: u64) -> u64 {
        if bound == 0 {
            return self.word();
        }
        loop {
            let product = u128::from(self.word()) * u128::from(bound);
            if product as u64 >= bound || product as u64 >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }
}

/// The upper 53 bits as a fraction in `[0, 1)`.
#[inline(always)]
pub(super) fn unit(word: u64) -> f64 {
    (word >> 11) as i64 as f64 * (f64::EPSILON / 2.0)
}
