//! Resamples several axes of a dense tensor in one pass over it.
//!
//! Each new sample of the outermost axis is made as a slab in scratch space, whose inner axes are resampled
//! while it is in the cache. So nothing as large as the tensor is held in between.

use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use nd4r_types::{DType, Scalar};

use super::table::{Table, Taps};
use crate::{Chunks, Cpu, Isa, gemm::LINE, simd::dispatch};

/// The fraction bits of the weights for `u8`, which leave room for a filter's overshoot in an `i32`.
const PRECISION: u32 = 22;

/// A planned resampling.
#[derive(Debug)]
pub struct Resampler {
    passes: Vec<Pass>,
}

/// One axis. Its source is `[outer, from, slab]`, and its outputs are counted through all of `outer`.
#[derive(Debug)]
struct Pass {
    table: Table,
    /// The weights for `u8` and for `f32`, if that is the type.
    fixed: Vec<i32>,
    single: Vec<f32>,
    /// The bytes that one sample of the axis holds, before and after the inner axes are resampled.
    slab: usize,
    resampled: usize,
    /// One element, for the outputs that read nothing.
    filling: Vec<u8>,
    sweep: Sweep,
}

/// Writes a slab for each output from the one with the given number on.
type Sweep = fn(&Pass, Isa, usize, &[u8], &mut [u8]);

impl Resampler {
    /// The element types that can be weighed. Integers are rounded and clamped after each axis, as in Pillow.
    /// Tables in which no output reads more than one sample serve every type.
    pub const TYPES: [DType; 6] = [DType::U8, DType::U16, DType::F32, DType::F64, DType::C64, DType::C128];

    /// Plans for a tensor with these axes, outermost first: each has its size, and a table if it changes.
    ///
    /// # Panics
    /// If no axis has a table, or one weighs a type that is not among [`TYPES`](Self::TYPES).
    pub fn new(dtype: DType, axes: Vec<(usize, Option<Table>)>, filling: Scalar) -> Self {
        let (mut passes, mut slab, mut resampled) = (Vec::new(), dtype.size(), dtype.size());
        let mut element = [0u64; 2];
        filling.write(dtype, cast_slice_mut(&mut element), 0);
        for (size, table) in axes.into_iter().rev() {
            let new_size = table.as_ref().map_or(size, |table| table.taps.len());
            if let Some(table) = table {
                let sweep: Sweep = match dtype.real() {
                    _ if table.taps.iter().all(|taps| taps.weights.len() <= 1) => Pass::pick,
                    DType::U8 => Pass::weigh::<u8>,
                    DType::U16 => Pass::weigh::<u16>,
                    DType::F32 => Pass::weigh::<f32>,
                    DType::F64 => Pass::weigh::<f64>,
                    _ => panic!("cannot weigh {dtype}"),
                };
                let weights = |own: DType| table.weights.iter().take_while(move |_| dtype.real() == own);
                let fixed = weights(DType::U8).map(|it| (it * f64::from(1 << PRECISION)).round() as i32);
                let (fixed, single) = (fixed.collect(), weights(DType::F32).map(|&it| it as f32).collect());
                let filling = cast_slice(&element)[..dtype.size()].to_vec();
                passes.insert(0, Pass { table, fixed, single, slab, resampled, filling, sweep });
            }
            (slab, resampled) = (slab.saturating_mul(size), resampled.saturating_mul(new_size));
        }
        assert!(!passes.is_empty());
        Self { passes }
    }

    /// The scratch bytes that [`run`](Self::run) needs.
    pub fn scratch(&self, cpu: &Cpu) -> usize {
        cpu.scratch_for(self.passes.iter().rev().skip(1).map(|pass| pass.slab.next_multiple_of(LINE)).sum())
    }

    /// How many elements lie inside the innermost axis that changes, and so are made together.
    pub fn run_length(&self) -> usize {
        self.passes.last().map_or(1, |pass| pass.slab / pass.filling.len())
    }

    /// Resamples `source` into `target`.
    pub fn run(&self, cpu: &Cpu, source: &[u8], target: &mut [u8], scratch: &mut [u8]) {
        const TASK_BYTES: usize = 16 << 10;
        let each = self.passes[0].resampled;
        let per_task = TASK_BYTES.div_ceil(each.max(1));
        cpu.for_each_with(Chunks::new(target, per_task * each), scratch, |task, target, scratch| {
            walk(cpu.isa(), &self.passes, task * per_task, source, target, scratch);
        });
    }
}

/// Fills `target` with the outputs of the first pass from `first` on, each taken through the other passes.
fn walk(isa: Isa, passes: &[Pass], first: usize, source: &[u8], target: &mut [u8], scratch: &mut [u8]) {
    let (pass, inner) = passes.split_first().expect("there is a pass");
    if inner.is_empty() {
        return (pass.sweep)(pass, isa, first, source, target);
    }
    let (slab, scratch) = scratch.split_at_mut(pass.slab.next_multiple_of(LINE));
    let targets = target.chunks_exact_mut(pass.resampled);
    for ((number, (sample, taps)), target) in (first..).zip(pass.outputs(first)).zip(targets) {
        match taps.weights.len() {
            0 => pass.fill(target),
            1 => walk(isa, inner, 0, &source[sample * pass.slab..][..pass.slab], target, scratch),
            _ => {
                (pass.sweep)(pass, isa, number, source, &mut slab[..pass.slab]);
                walk(isa, inner, 0, &slab[..pass.slab], target, scratch);
            }
        }
    }
}

impl Pass {
    /// The outputs from `first` on, without end: the number of the first slab that each reads, and its taps.
    #[inline(always)]
    fn outputs(&self, first: usize) -> impl Iterator<Item = (usize, &Taps)> {
        let Table { from, taps, .. } = &self.table;
        let (outer, output) = if first == 0 { (0, 0) } else { (first / taps.len(), first % taps.len()) };
        let (mut start, mut left) = (outer * from, taps[output..].iter());
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if left.len() == 0 {
                    (start, left) = (start + from, taps.iter());
                }
                left.next().map(|taps| (start + taps.first, taps))
            },
        )
    }

    #[cold]
    fn fill(&self, target: &mut [u8]) {
        target.chunks_exact_mut(self.filling.len()).for_each(|slot| slot.copy_from_slice(&self.filling));
    }

    fn pick(&self, _: Isa, first: usize, source: &[u8], target: &mut [u8]) {
        match self.slab {
            1 => self.pick_slabs(1, first, source, target),
            4 => self.pick_slabs(4, first, source, target),
            8 => self.pick_slabs(8, first, source, target),
            slab => self.pick_slabs(slab, first, source, target),
        }
    }

    #[inline(always)]
    fn pick_slabs(&self, slab: usize, first: usize, source: &[u8], target: &mut [u8]) {
        for (target, (sample, taps)) in target.chunks_exact_mut(slab).zip(self.outputs(first)) {
            if taps.weights.is_empty() {
                self.fill(target);
            } else {
                target.copy_from_slice(&source[sample * slab..][..slab]);
            }
        }
    }

    fn weigh<T: Sample>(&self, isa: Isa, first: usize, source: &[u8], target: &mut [u8]) {
        let (source, target) = (cast_slice::<_, T>(source), cast_slice_mut::<_, T>(target));
        match self.slab / size_of::<T>() {
            1 => self.weigh_slabs::<T, 1>(1, first, source, target),
            3 => self.weigh_slabs::<T, 3>(3, first, source, target),
            len @ ..4 => self.weigh_slabs::<T, 2>(len, first, source, target),
            len @ ..16 => self.weigh_slabs::<T, 4>(len, first, source, target),
            len @ ..32 => dispatch!(isa, _ => self.weigh_slabs::<T, 16>(len, first, source, target)),
            len => dispatch!(isa, _ => self.weigh_slabs::<T, 32>(len, first, source, target)),
        }
    }

    /// Sums slabs of `len` elements, `N` at a time. The last stretch overlaps the one before it.
    #[inline(always)]
    fn weigh_slabs<T: Sample, const N: usize>(
        &self,
        len: usize,
        first: usize,
        source: &[T],
        target: &mut [T],
    ) {
        let all = T::weights(self);
        for (target, (sample, taps)) in target.chunks_exact_mut(len).zip(self.outputs(first)) {
            for at in (0..len.div_ceil(N)).map(|stretch| (stretch * N).min(len - N)) {
                let (source, target) = (&source[sample * len + at..], &mut target[at..][..N]);
                match all[taps.weights.clone()] {
                    [] => {}
                    // With the count known, linear interpolation has no inner loop.
                    [left, right] => weigh_columns::<T, N>(source, len, &[left, right], target),
                    ref weights => weigh_columns::<T, N>(source, len, weights, target),
                }
            }
            if taps.weights.is_empty() {
                self.fill(cast_slice_mut(target));
            }
        }
    }
}

#[inline(always)]
fn weigh_columns<T: Sample, const N: usize>(rows: &[T], stride: usize, weights: &[T::Sum], target: &mut [T]) {
    let mut sums = [T::START; N];
    for (tap, &weight) in weights.iter().enumerate() {
        for (sum, &sample) in sums.iter_mut().zip(&rows[tap * stride..][..N]) {
            *sum = *sum + T::Sum::from(sample) * weight;
        }
    }
    for (slot, sum) in target[..N].iter_mut().zip(sums) {
        *slot = T::finish(sum);
    }
}

trait Sample: Pod {
    type Sum: Copy + From<Self> + Add<Output = Self::Sum> + Mul<Output = Self::Sum>;
    /// Half a step for integers, so that cutting off the fraction rounds.
    const START: Self::Sum;

    fn weights(pass: &Pass) -> &[Self::Sum];

    fn finish(sum: Self::Sum) -> Self;
}

macro_rules! samples {
    ($($type:ty: $sum_type:ty = $start:expr, $($weights:ident).+, |$sum:ident| $finish:expr;)*) => {$(
        impl Sample for $type {
            type Sum = $sum_type;
            const START: $sum_type = $start;

            #[inline(always)]
            fn weights(pass: &Pass) -> &[$sum_type] {
                &pass.$($weights).+
            }

            #[inline(always)]
            fn finish($sum: $sum_type) -> Self {
                $finish
            }
        }
    )*};
}

samples! {
    u8: i32 = 1 << (PRECISION - 1), fixed, |sum| (sum >> PRECISION).clamp(0, 255) as u8;
    u16: f64 = 0.5, table.weights, |sum| sum as u16;
    f32: f32 = -0.0, single, |sum| sum;
    f64: f64 = -0.0, table.weights, |sum| sum;
}
