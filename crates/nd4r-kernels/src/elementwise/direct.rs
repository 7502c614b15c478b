//! Runs one function on contiguous operands, for calls too small to repay a plan.

use std::{mem::MaybeUninit, ptr};

use nd4r_indexing::copy::{Axis, Plane};
use nd4r_types::{DType, Scalar};

use super::{
    Func,
    loops::{Block, CHUNK, Kernel, Operand, holds, pattern, splat},
    table,
};
use crate::{Chunks, Cpu, Isa};

/// The loop of one function, called directly on the calling thread. It gives what a [`Plan`](super::Plan) does.
#[derive(Clone, Copy, Debug)]
pub struct Direct {
    kernel: Kernel,
    func: Func,
    dtype: DType,
}

/// An operand of [`Direct::run`].
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    /// An element for each result.
    Elements(&'a [u8]),
    /// One number for all.
    Number(Scalar),
    /// The elements that the results replace.
    Target,
}

/// Room for a chunk of any type.
type Stage = MaybeUninit<[[u64; 2]; CHUNK]>;

impl Direct {
    /// `None` unless one loop computes `func` of operands that are all of `dtype`.
    #[inline]
    pub fn new(func: Func, dtype: DType) -> Option<Self> {
        let kernel = table::kernel(func, dtype).filter(|_| func != Func::Select)?;
        Some(Self { kernel, func, dtype })
    }

    /// The type of the results.
    #[inline]
    pub fn result_type(&self) -> DType {
        self.func.gives(self.dtype)
    }

    /// Roughly how long `len` elements take, in nanoseconds.
    #[inline]
    pub fn nanos(&self, len: usize) -> usize {
        len.saturating_mul(self.kernel.picos as usize + self.func.arity() * table::read_picos(self.dtype))
            / 1000
    }

    /// Writes `len` results to `target`.
    ///
    /// # Panics
    /// If the operands are not as many as the function takes, if a buffer is short or misaligned, or if the
    /// target is an operand and the results are of another size.
    #[inline]
    pub fn run(&self, isa: Isa, len: usize, given: &[Given<'_>], target: &mut [u8]) {
        if len == 0 {
            return;
        }
        let (size, result_size) = (self.dtype.size(), self.result_type().size());
        assert!(given.len() == self.func.arity() && holds(target, self.result_type(), len));
        let (target, mut stages) = (target.as_mut_ptr(), [Stage::uninit(); 4]);
        let stages = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
        let mut operands = [Operand::dense(target); 3];
        for ((operand, given), stage) in operands.iter_mut().zip(given).zip(stages) {
            match *given {
                Given::Elements(bytes) => {
                    assert!(holds(bytes, self.dtype, len));
                    *operand = Operand::dense(bytes.as_ptr());
                }
                Given::Number(number) => {
                    let mut bytes = [0; 16];
                    number.write(self.dtype, &mut bytes, 0);
                    // SAFETY: a stage holds a chunk.
                    *operand = unsafe { splat(stage, size, pattern(&bytes[..size])) };
                }
                Given::Target => {
                    assert!(size == result_size && self.dtype.real() == self.result_type().real())
                }
            }
        }
        let (order, whole, rest) = (table::order(self.func), len - len % CHUNK, len % CHUNK);
        // SAFETY: the buffers hold `len` elements, of which the loop sees only whole chunks. The remainder is
        // copied to stages, padded with zeros, and its results are copied back.
        unsafe {
            (self.kernel.run)(
                isa,
                &Block { target, operands: order.map(|place| operands[place]), len: whole },
            );
            if rest == 0 {
                return;
            }
            for (operand, stage) in operands[..given.len()].iter_mut().zip(stages) {
                if operand.mask != 0 {
                    let source = operand.start.add(whole * size);
                    splat(stage, size, [0; 16]);
                    ptr::copy_nonoverlapping(source, stage, rest * size);
                    *operand = Operand::dense(stage);
                }
            }
            let operands = order.map(|place| operands[place]);
            (self.kernel.run)(isa, &Block { target: stages[3], operands, len: rest });
            ptr::copy_nonoverlapping(stages[3], target.add(whole * result_size), rest * result_size);
        }
    }

    /// Like [`run`](Self::run), for results that lie `step` elements apart and span `target`. They pass through
    /// a block that stays in the cache, so memory is crossed once.
    pub fn run_stepped(&self, cpu: &Cpu, given: &[Given<'_>], target: &mut [u8], step: usize) {
        const BLOCK: usize = 512;
        const TASK: usize = 16 * BLOCK;
        let (size, width) = (self.dtype.size(), self.result_type().size());
        let (gap, reads_target) = (step * width, given.iter().any(|given| matches!(given, Given::Target)));
        let per_task = gap.saturating_mul(TASK).min(target.len().next_multiple_of(gap));
        cpu.for_each(Chunks::new(target, per_task), |task, target| {
            let (mut block, mut parts) = ([[0u64; 2]; BLOCK], [Given::Target; 3]);
            for (first, target) in
                (task * TASK..).step_by(BLOCK).zip(target.chunks_mut(gap.saturating_mul(BLOCK)))
            {
                let len = target.len().div_ceil(gap);
                let block = &mut bytemuck::cast_slice_mut(&mut block)[..len * width];
                let line = |from: usize, to| Plane {
                    width,
                    rows: Axis::ONCE,
                    columns: Axis { len, from: from as isize, to },
                };
                for (part, &whole) in parts.iter_mut().zip(given) {
                    *part = match whole {
                        Given::Elements(bytes) => Given::Elements(&bytes[first * size..]),
                        other => other,
                    };
                }
                if reads_target {
                    line(gap, width).copy(target, 0, block);
                }
                self.run(cpu.isa(), len, &parts[..given.len()], block);
                line(width, gap).copy(block, 0, target);
            }
        });
    }
}
