//! Attention: two products and the softmax between them, a few queries at a time.
//!
//! The scores of those queries stay in the cache, so memory is linear in the number of keys.

use std::{ops::Range, slice};

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, f32x16, prelude::*};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    Axes, Epilogue, LINE, Matrix, Product, Right, TILE_ROWS, pack::pack_block, packed_bytes,
    plan::most_scratch,
};
use crate::{Cpu, elementwise::math::decay, simd::dispatch};

/// The queries whose scores exist at once.
const BLOCK: usize = 8 * TILE_ROWS;

/// Up to this many queries read the keys and values where they lie. More are worth a copy.
const FEW: usize = 4;

const LANES: usize = LINE / size_of::<f32>();

/// Planned attention in `f32`: `softmax(queries · keys * scale + bias) · values`, for each head.
pub struct Attention {
    cpu: Cpu,
    operands: Operands<Matrix>,
    scale: f32,
    blank: Blank,
    interleaved: usize,
    rows_per_task: usize,
    /// The bytes of the copies of a head's keys and values, of a block's scores and of its results.
    pieces: [usize; 4],
}

/// Something about each input of [`Attention`]. As matrices they have one batch for each head.
#[derive(Clone, Copy, Debug)]
pub struct Operands<T> {
    /// A left operand.
    pub queries: T,
    /// A right operand, with a column for each key.
    pub keys: T,
    /// A right operand, whose depth is the keys.
    pub values: T,
    /// A left operand, with a row for each query and the keys as its depth.
    pub bias: Option<T>,
    /// Rows of one `i64` for each query: the first key that it sees, and the key that it stops short of.
    pub spans: Option<[T; 2]>,
}

/// Which queries take weights of zero, where a softmax would give NaN. One that sees no key always does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blank {
    /// No others.
    #[default]
    None,
    /// Those whose bias is negative infinity for every key that they see, as in ONNX's `Attention`.
    Masked,
    /// All whose weights are NaN, as in what PyTorch exports.
    Undefined,
}

impl Attention {
    /// Plans the attention. Its output has a row for each query of each head, and the rows of `interleaved`
    /// consecutive heads alternate.
    ///
    /// # Panics
    /// If the operands' sizes disagree, a matrix has uneven rows or columns, or the heads are not a multiple of
    /// `interleaved`.
    pub fn new(cpu: &Cpu, operands: Operands<Matrix>, scale: f32, blank: Blank, interleaved: usize) -> Self {
        const TASKS_PER_THREAD: usize = 4;
        let Operands { queries, keys, values, .. } = &operands;
        let (heads, rows, count) = (queries.batches.count(), queries.outer.count(), keys.outer.count());
        let (depth, width) = (queries.depth.count(), values.outer.count());
        assert!(
            heads.is_multiple_of(interleaved) && keys.depth.count() == depth && values.depth.count() == count
        );
        let even = |matrix: &Matrix| matrix.outer.step().and(matrix.depth.step()).is_some();
        assert!([queries, keys, values].into_iter().chain(&operands.bias).all(even));
        let tasks =
            if cpu.threads() == 1 { 1 } else { (TASKS_PER_THREAD * cpu.threads()).div_ceil(heads.max(1)) };
        let bytes = |rows: usize, columns: usize| {
            rows.saturating_mul(columns)
                .div_ceil(LANES)
                .saturating_mul(LINE)
                .min(isize::MAX as usize >> 16 << 4)
        };
        let copied = if rows > FEW { count } else { 0 };
        let pieces = [
            bytes(packed_bytes(DType::F32, 1, depth, copied) / LINE, LANES),
            bytes(copied, width),
            bytes(rows.min(BLOCK), count.next_multiple_of(LANES)),
            bytes(rows.min(BLOCK), width),
        ];
        let rows_per_task = rows.div_ceil(tasks).max(1).next_multiple_of(BLOCK);
        Self { cpu: cpu.clone(), operands, scale, blank, interleaved, rows_per_task, pieces }
    }

    /// The scratch bytes that [`run`](Self::run) needs.
    pub fn scratch(&self) -> usize {
        let depth = self.operands.keys.depth.count().max(self.operands.values.depth.count());
        self.cpu.scratch_for(self.pieces.iter().sum::<usize>() + most_scratch(DType::F32, depth))
    }

    /// Writes the results to `out`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes.
    pub fn run(&self, inputs: Operands<&[u8]>, out: &mut [f32], scratch: &mut [u8]) {
        struct Output(*mut f32);
        // SAFETY: it comes from an exclusive borrow, and each row belongs to one task.
        unsafe impl Sync for Output {}

        let Operands { queries, keys, values, .. } = &self.operands;
        let (heads, rows, width) = (queries.batches.count(), queries.outer.count(), values.outer.count());
        assert_eq!(out.len(), heads.saturating_mul(rows).saturating_mul(width));
        if out.is_empty() || keys.outer.count() == 0 {
            return out.fill(0.0);
        }
        let (out, parts) = (&Output(out.as_mut_ptr()), rows.div_ceil(self.rows_per_task));
        self.cpu.for_each_with(heads * parts, scratch, |task, (), mut scratch| {
            let (number, first) = (task / parts, task % parts * self.rows_per_task);
            let own = first..rows.min(first + self.rows_per_task);
            let [keys, values, scores, results] =
                self.pieces.map(|bytes| scratch.split_off_mut(..bytes).expect("the scratch has every piece"));
            let mut head = Head { plan: self, number, inputs, copies: None, first_bias: 0 };
            head.first_bias = self.operands.bias.as_ref().map_or(0, |bias| head.position(bias, 0, 0));
            if rows > FEW {
                head.copy(head.reach(own.clone()).end, keys, values);
            }
            for first in own.clone().step_by(BLOCK) {
                let block = first..own.end.min(first + BLOCK);
                head.attend(block.clone(), scores, results, scratch);
                let (group, within) = (number / self.interleaved, number % self.interleaved);
                for (row, result) in block.zip(cast_slice(results).chunks_exact(width)) {
                    let place = (group * rows + row) * self.interleaved + within;
                    // SAFETY: each head and row has a place of its own, below the number of rows in `out`.
                    unsafe { slice::from_raw_parts_mut(out.0.add(place * width), width) }
                        .copy_from_slice(result);
                }
            }
        });
    }
}

/// One head, as one task sees it.
struct Head<'a> {
    plan: &'a Attention,
    number: usize,
    inputs: Operands<&'a [u8]>,
    /// The keys as panels, and the values in dense rows.
    copies: Option<[&'a [u8]; 2]>,
    /// The position of the head's bias.
    first_bias: usize,
}

impl<'a> Head<'a> {
    /// The position of an element of one of the operands.
    fn position(&self, matrix: &Matrix, outer: usize, depth: usize) -> usize {
        let offset =
            matrix.batches.offset(self.number) + matrix.outer.offset(outer) + matrix.depth.offset(depth);
        matrix.start.wrapping_add_signed(offset)
    }

    fn part(&self, matrix: &Matrix, outer: Range<usize>, depth: Range<usize>) -> Matrix {
        Matrix {
            start: self.position(matrix, outer.start, depth.start),
            batches: Axes::default(),
            outer: Axes::one(outer.len(), matrix.outer.innermost().1),
            depth: Axes::one(depth.len(), matrix.depth.innermost().1),
        }
    }

    /// The keys that a query sees.
    #[inline]
    fn span(&self, row: usize) -> Range<usize> {
        let count = self.plan.operands.keys.outer.count();
        let (Some(matrices), Some(bytes)) = (&self.plan.operands.spans, self.inputs.spans) else {
            return 0..count;
        };
        let [first, end] = [0, 1].map(|side| {
            cast_slice::<_, i64>(bytes[side])[self.position(&matrices[side], row, 0)].clamp(0, count as i64)
        });
        first as usize..end as usize
    }

    /// The keys that any of these queries sees, from the start of a panel on.
    fn reach(&self, rows: Range<usize>) -> Range<usize> {
        let spans = rows.map(|row| self.span(row)).filter(|span| !span.is_empty());
        let all = spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end));
        all.map_or(0..0, |all| all.start / LANES * LANES..all.end)
    }

    /// Copies the first `count` keys and values.
    fn copy(&mut self, count: usize, panels: &'a mut [u8], rows: &'a mut [u8]) {
        let Operands { keys, values, .. } = &self.plan.operands;
        if count > 0 && keys.depth.count() > 0 {
            let ranges = [0..keys.depth.count(), 0..count];
            pack_block(
                self.plan.cpu.isa(),
                size_of::<f32>(),
                keys,
                self.inputs.keys,
                self.number,
                ranges,
                panels,
            );
        }
        let (source, step) = (cast_slice::<_, f32>(self.inputs.values), values.outer.innermost().1);
        let (start, key_step) = (self.position(values, 0, 0), values.depth.innermost().1);
        for (key, row) in (0..).zip(cast_slice_mut(rows).chunks_exact_mut(values.outer.count()).take(count)) {
            let first = start.wrapping_add_signed(key * key_step);
            if step == 1 {
                row.copy_from_slice(&source[first..][..row.len()]);
            } else {
                (0..)
                    .zip(row)
                    .for_each(|(column, to)| *to = source[first.wrapping_add_signed(column * step)]);
            }
        }
        self.copies = Some([panels, rows]);
    }

    fn attend(&self, rows: Range<usize>, scores: &mut [u8], results: &mut [u8], scratch: &mut [u8]) {
        let Operands { queries, keys, values, .. } = &self.plan.operands;
        let (depth, width, seen) = (queries.depth.count(), values.outer.count(), self.reach(rows.clone()));
        if seen.is_empty() {
            return results.fill(0);
        }
        let dense = |start, outer: [usize; 2], depth: [usize; 2]| {
            let [outer, depth] = [outer, depth].map(|[size, stride]| Axes::one(size, stride as isize));
            Matrix { start, batches: Axes::default(), outer, depth }
        };
        // Whole panels of scores cost less than a ragged edge, and keep the rows aligned.
        let step = if self.copies.is_some() { seen.len().next_multiple_of(LANES) } else { seen.len() };
        let (keys, values) = match self.copies {
            Some([panels, copy]) => (
                (Right::Packed { columns: step }, &panels[seen.start / LANES * depth * LINE..]),
                (dense(seen.start * width, [width, 1], [seen.len(), width]), copy),
            ),
            None => (
                (Right::Strided(self.part(keys, seen.clone(), 0..depth)), self.inputs.keys),
                (self.part(values, 0..width, seen.clone()), self.inputs.values),
            ),
        };
        let (cpu, nothing) = (self.plan.cpu.one_thread(), Epilogue::default());
        let scores = &mut scores[..rows.len() * step * size_of::<f32>()];
        let product = Product::new(&cpu, DType::F32, self.part(queries, rows.clone(), 0..depth), keys.0);
        product.run(self.inputs.queries, keys.1, scores, &nothing, scratch);
        self.weigh(rows.clone(), seen.clone(), cast_slice_mut(scores));
        let weights = dense(0, [rows.len(), step], [seen.len(), 1]);
        let product = Product::new(&cpu, DType::F32, weights, Right::Strided(values.0));
        product.run(scores, values.1, results, &nothing, scratch);
    }

    /// Turns the scores of these queries and keys into weights.
    fn weigh(&self, rows: Range<usize>, keys: Range<usize>, scores: &mut [f32]) {
        let Attention { ref cpu, scale, blank, .. } = *self.plan;
        let (mut figures, len) = ([0.0; BLOCK], scores.len() / rows.len());
        // Each pass goes over all rows, so that one row's maximum or sum is awaited while the next is under way.
        dispatch!(cpu.isa(), simd => {
            for ((row, scores), top) in rows.clone().zip(scores.chunks_exact_mut(len)).zip(&mut figures) {
                let span = self.span(row);
                let edge = |key: usize| if span.is_empty() { 0 } else { key - keys.start };
                if span != keys {
                    scores[..edge(span.start)].fill(0.0);
                    scores[edge(span.end)..].fill(0.0);
                }
                let Some(own) = self.own(row, keys.start, scores) else { continue };
                *top = match self.bias(row, span.start) {
                    Some((bias, start, 1)) => shift(simd, own, scale, Some(&bias[start..])),
                    Some((bias, start, step)) => {
                        for (key, score) in (0..).zip(&mut *own) {
                            *score = *score * scale + bias[start.wrapping_add_signed(key * step)];
                        }
                        shift(simd, own, 1.0, None)
                    }
                    None => shift(simd, own, scale, None),
                };
            }
            for ((row, scores), figure) in rows.clone().zip(scores.chunks_exact_mut(len)).zip(&mut figures) {
                let Some(own) = self.own(row, keys.start, scores) else { continue };
                *figure = exponentiate(simd, own, *figure).recip();
            }
            for ((row, scores), factor) in rows.zip(scores.chunks_exact_mut(len)).zip(figures) {
                if factor.is_nan() && (blank == Blank::Undefined || blank == Blank::Masked && self.is_masked(row)) {
                    scores.fill(0.0);
                    continue;
                }
                for score in scores {
                    *score *= factor;
                }
            }
        });
    }

    /// The part that a query sees, if any, of its scores from key `first` on.
    #[inline]
    fn own<'s>(&self, row: usize, first: usize, scores: &'s mut [f32]) -> Option<&'s mut [f32]> {
        let span = self.span(row);
        (!span.is_empty()).then(|| &mut scores[span.start - first..span.end - first])
    }

    /// The bias, the position in it of this query and key, and the step to the next key.
    #[inline]
    fn bias(&self, row: usize, key: usize) -> Option<(&[f32], usize, isize)> {
        let (matrix, bias) = (self.plan.operands.bias.as_ref()?, self.inputs.bias?);
        let within = row as isize * matrix.outer.innermost().1 + key as isize * matrix.depth.innermost().1;
        Some((cast_slice(bias), self.first_bias.wrapping_add_signed(within), matrix.depth.innermost().1))
    }

    /// Whether the bias is negative infinity for all keys that the query sees.
    #[cold]
    fn is_masked(&self, row: usize) -> bool {
        self.span(row)
            .all(|key| self.bias(row, key).is_some_and(|(bias, at, _)| bias[at] == f32::NEG_INFINITY))
    }
}

/// Scales the scores and adds the bias. Returns the largest, and may overlook NaN.
#[inline(always)]
fn shift<S: Simd>(simd: S, scores: &mut [f32], scale: f32, bias: Option<&[f32]>) -> f32 {
    let bias = bias.map(|bias| bias[..scores.len()].as_chunks::<LANES>());
    let ((lines, rest), mut top) = (scores.as_chunks_mut::<LANES>(), f32x16::splat(simd, f32::NEG_INFINITY));
    for (index, line) in lines.iter_mut().enumerate() {
        let score = f32x16::from_slice(simd, line);
        let score = match bias {
            Some((bias, _)) => score.mul_add(scale, f32x16::from_slice(simd, &bias[index])),
            None => score * scale,
        };
        score.store_slice(line);
        top = top.max(score);
    }
    let mut top = top.reduce_max();
    for (index, score) in rest.iter_mut().enumerate() {
        *score = *score * scale + bias.map_or(0.0, |(_, rest)| rest[index]);
        top = if *score > top { *score } else { top };
    }
    top
}

/// Replaces each score by `exp(score - top)`, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, scores: &mut [f32], top: f32) -> f32 {
    let ((lines, rest), mut total) = (scores.as_chunks_mut::<LANES>(), 0.0);
    for lines in lines.chunks_mut(64) {
        let mut sum = f32x16::splat(simd, 0.0);
        for line in lines {
            let power = decay(f32x16::from_slice(simd, line) - top);
            power.store_slice(line);
            sum += power;
        }
        total += f64::from(sum.reduce_sum());
    }
    if !rest.is_empty() {
        let mut line = [top; LANES];
        line[..rest.len()].copy_from_slice(rest);
        rest.copy_from_slice(&decay(f32x16::from_slice(simd, &line) - top).as_slice()[..rest.len()]);
        total += f64::from(rest.iter().sum::<f32>());
    }
    total as f32
}
