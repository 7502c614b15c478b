//! Attention: two products and the softmax between them, a few queries at a time.
//!
//! The scores of those queries stay in the cache, so memory is linear in the number of keys.

use std::{ops::Range, slice};

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{
    Axes, Epilogue, LINE, Matrix, Product, Right, TILE_ROWS, pack::pack_block, packed_bytes,
    plan::most_scratch,
};
use crate::{
    Cpu,
    reduce::{Rows, softmax},
    simd::dispatch,
};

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
            bytes(rows.min(BLOCK), count),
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
            let mut head = Head { plan: self, number, inputs, copies: None };
            if rows > FEW {
                head.copy(head.reach(own.clone()).end, keys, values);
            }
            for first in own.clone().step_by(BLOCK) {
                let block = first..own.end.min(first + BLOCK);
                head.attend(block.clone(), scores, results, scratch);
                for (row, result) in block.zip(cast_slice(results).chunks_exact(width)) {
                    let (group, within) = (number / self.interleaved, number % self.interleaved);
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
        for (key, row) in cast_slice_mut(rows).chunks_exact_mut(values.outer.count()).take(count).enumerate()
        {
            let first = self.position(values, 0, key);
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
        let (keys, values) = match self.copies {
            Some([panels, copy]) => (
                (Right::Packed { columns: seen.len() }, &panels[seen.start / LANES * depth * LINE..]),
                (dense(seen.start * width, [width, 1], [seen.len(), width]), copy),
            ),
            None => (
                (Right::Strided(self.part(keys, seen.clone(), 0..depth)), self.inputs.keys),
                (self.part(values, 0..width, seen.clone()), self.inputs.values),
            ),
        };
        let (cpu, nothing) = (self.plan.cpu.one_thread(), Epilogue::default());
        let scores = &mut scores[..rows.len() * seen.len() * size_of::<f32>()];
        let product = Product::new(&cpu, DType::F32, self.part(queries, rows.clone(), 0..depth), keys.0);
        product.run(self.inputs.queries, keys.1, scores, &nothing, scratch);
        self.weigh(&cpu, rows.clone(), seen.clone(), cast_slice_mut(scores));
        let weights = dense(0, [rows.len(), seen.len()], [seen.len(), 1]);
        let product = Product::new(&cpu, DType::F32, weights, Right::Strided(values.0));
        product.run(scores, values.1, results, &nothing, scratch);
    }

    /// Turns the scores of these queries and keys into weights.
    fn weigh(&self, cpu: &Cpu, rows: Range<usize>, keys: Range<usize>, scores: &mut [f32]) {
        let (len, blank, mut is_blank) = (keys.len(), self.plan.blank, [true; BLOCK]);
        for ((row, scores), is_blank) in rows.zip(scores.chunks_exact_mut(len)).zip(&mut is_blank) {
            let span = self.span(row);
            if !span.is_empty() {
                let own = span.start - keys.start..span.end - keys.start;
                scores[..own.start].fill(f32::NEG_INFINITY);
                scores[own.end..].fill(f32::NEG_INFINITY);
                *is_blank = self.scale_and_shift(row, span.start, &mut scores[own]) && blank == Blank::Masked;
            }
        }
        softmax(cpu, Rows { dtype: DType::F32, len, input: None, output: cast_slice_mut(scores) }, false);
        for (weights, is_blank) in scores.chunks_exact_mut(len).zip(is_blank) {
            if is_blank || (blank == Blank::Undefined && weights[0].is_nan()) {
                weights.fill(0.0);
            }
        }
    }

    /// Returns whether the bias was negative infinity throughout.
    fn scale_and_shift(&self, row: usize, first: usize, scores: &mut [f32]) -> bool {
        let (isa, scale) = (self.plan.cpu.isa(), self.plan.scale);
        let (Some(matrix), Some(bias)) = (&self.plan.operands.bias, self.inputs.bias) else {
            if scale != 1.0 {
                dispatch!(isa, _ => for score in scores.iter_mut() {
                    *score *= scale;
                });
            }
            return false;
        };
        let (bias, start) = (cast_slice::<_, f32>(bias), self.position(matrix, row, first));
        let step = matrix.depth.innermost().1;
        let at = |key: usize| bias[start.wrapping_add_signed(key as isize * step)];
        if step == 1 {
            dispatch!(isa, _ => for (score, bias) in scores.iter_mut().zip(&bias[start..]) {
                *score = *score * scale + bias;
            });
        } else {
            scores.iter_mut().enumerate().for_each(|(key, score)| *score = *score * scale + at(key));
        }
        (0..scores.len()).all(|key| at(key) == f32::NEG_INFINITY)
    }
}
