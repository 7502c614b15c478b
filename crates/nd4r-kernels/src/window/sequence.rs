//! The correlation of two sequences.

use nd4r_types::DType;

use crate::{
    Chunks, Cpu,
    gemm::{self, Axes, Epilogue, Matrix, Product, Right},
};

/// The places that one task takes at either end.
const TASK: usize = 64;

/// A planned correlation of a sequence with taps that may overhang its ends.
///
/// Taps that overhang are left out. Padding with zeros would not do, since zero times infinity is NaN.
pub struct Correlation {
    cpu: Cpu,
    dtype: DType,
    overhang: [usize; 2],
    /// The places at which all taps fall on the sequence.
    inside: Product,
}

impl Correlation {
    /// Plans for taps that start up to `overhang[0]` before the sequence, and end up to `overhang[1]` after it.
    ///
    /// # Panics
    /// If the taps are more than `len` or no more than an overhang, or `dtype` is a 16-bit float.
    pub fn new(cpu: &Cpu, dtype: DType, [len, taps]: [usize; 2], overhang: [usize; 2]) -> Self {
        assert!(taps <= len && overhang.iter().all(|&overhang| overhang < taps));
        let filter = Matrix { depth: Axes::one(taps, 1), ..Matrix::default() };
        let windows = Matrix { outer: Axes::one(len - taps + 1, 1), ..filter.clone() };
        let inside = Product::new(cpu, dtype, filter, Right::Strided(windows));
        Self { cpu: cpu.clone(), dtype, overhang, inside }
    }

    /// The scratch bytes that [`run`](Self::run) needs.
    pub fn scratch(&self) -> usize {
        self.inside.scratch(0)
    }

    /// Writes a sum for each place of `taps` on `x`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes.
    pub fn run(&self, x: &[u8], taps: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        let size = self.dtype.size();
        let (head, out) = out.split_at_mut(self.overhang[0] * size);
        let (inside, tail) = out.split_at_mut(out.len() - self.overhang[1] * size);
        self.inside.run(taps, x, inside, &Epilogue::default(), scratch);
        let before = head.len();
        self.end(head, &|at| [x, &taps[before - at..]]);
        self.end(tail, &|at| [&x[x.len() - taps.len() + size + at..], taps]);
    }

    /// Fills each element of `out` with the inner product of the `operands` for the byte at which it starts.
    fn end<'a>(&self, out: &mut [u8], operands: &(dyn Fn(usize) -> [&'a [u8]; 2] + Sync)) {
        let size = self.dtype.size();
        self.cpu.for_each(Chunks::new(out, TASK * size), |task, out| {
            for (place, sum) in (task * TASK..).zip(out.chunks_exact_mut(size)) {
                gemm::inner(self.cpu.isa(), self.dtype, operands(place * size), sum);
            }
        });
    }
}
