//! Short Fourier transforms down the columns of `float32` matrices, with eight columns in each vector.
//!
//! Nothing is transposed, and narrow matrices share a block. The passes are Stockham's, with the even factors first.

use std::{array, f64::consts::TAU, iter, mem, slice};

use fearless_simd::{Simd, f32x16, prelude::*, u64x8};

use crate::{Cpu, simd::dispatch};

/// The complex numbers in a vector.
const LANES: usize = 8;
/// Longer transforms gain little on a transposition and a transform of each lane.
const LONGEST: usize = 20;
/// The vectors in a block of columns. Both copies of it fit the first-level cache.
const BLOCK: usize = 192;
/// The blocks in a task.
const TASK: usize = 16;

type Vector = [f32; 2 * LANES];

#[repr(align(64))]
struct Blocks([[Vector; BLOCK]; 2]);

/// A transform of each column of some row-major matrices.
///
/// ```
/// use nd4r_kernels::{Cpu, fourier::{ColumnFft, Side}};
///
/// let sides = [Side { rows: 2, real: true }, Side { rows: 2, real: false }];
/// let (fft, mut out) = (ColumnFft::new(2, 1, sides, false, 1.0).unwrap(), [0.0; 4]);
/// fft.run(&Cpu::serial(), &[1.0, 3.0], &mut out);
/// assert_eq!(out, [4.0, 0.0, -2.0, 0.0]);
/// ```
#[derive(Clone, Debug)]
pub struct ColumnFft {
    len: usize,
    columns: usize,
    given: Side,
    made: Side,
    scale: f32,
    /// The radix of each pass, and the product of those before it.
    passes: Vec<(usize, usize)>,
    /// The `len`th roots of one, turning in the transform's direction.
    roots: Vec<Root>,
}

/// The cosine, and what a number's exchanged parts are multiplied by: the sine's negative and the sine.
#[derive(Clone, Copy, Debug)]
struct Root(f32, [f32; 2]);

/// What the input or the output holds. If one is real, the other has the symmetry of a real signal's spectrum.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    /// The rows of a matrix. The input is cut or padded with zeros, and the output may be cut.
    pub rows: usize,
    /// Whether an element is one number, or a real and an imaginary part.
    pub real: bool,
}

impl Side {
    fn width(self) -> usize {
        if self.real { 1 } else { 2 }
    }
}

impl ColumnFft {
    /// `None` unless `len` is at most 20 and has no prime factor above 5.
    pub fn new(
        len: usize,
        columns: usize,
        [given, made]: [Side; 2],
        inverse: bool,
        scale: f32,
    ) -> Option<Self> {
        let root = |k: usize| {
            let (sine, cosine) = (TAU * k as f64 / len as f64).sin_cos();
            let sine = if inverse { sine } else { -sine } as f32;
            Root(cosine as f32, [-sine, sine])
        };
        if !(made.rows.max(1)..=LONGEST).contains(&len) {
            return None;
        }
        let (mut passes, mut done) = (Vec::new(), 1);
        while done < len {
            let radix = [4, 2, 3, 5].into_iter().find(|radix| len.is_multiple_of(done * radix))?;
            passes.push((radix, done));
            done *= radix;
        }
        Some(Self { len, columns, given, made, scale, passes, roots: (0..len).map(root).collect() })
    }

    /// Transforms as many matrices as `output` holds.
    pub fn run(&self, cpu: &Cpu, input: &[f32], output: &mut [f32]) {
        struct Output(*mut f32);
        // SAFETY: it comes from an exclusive borrow, and each column belongs to one task.
        unsafe impl Sync for Output {}

        let Self { len, columns, given, made, .. } = *self;
        let all = output.len().checked_div(made.rows * made.width()).unwrap_or(0);
        let (all, widest) = (all - all.checked_rem(columns).unwrap_or(all), BLOCK / len * LANES);
        let (blocks, output) = (all.div_ceil(widest), &Output(output.as_mut_ptr()));
        cpu.for_each(blocks.div_ceil(TASK), |task, ()| {
            let [first, second] = &mut Blocks([[[0.0; 2 * LANES]; BLOCK]; 2]).0;
            dispatch!(cpu.isa(), simd => for block in task * TASK..blocks.min((task + 1) * TASK) {
                let (begin, count) = (block * widest, widest.min(all - block * widest));
                let (vectors, mut rows, mut spare) = (count.div_ceil(LANES), &mut *first, &mut *second);
                for row in 0..len {
                    let (source, sign) = self.mirror(row, made);
                    let target = rows[row * vectors..][..vectors].as_flattened_mut();
                    if source >= given.rows {
                        target.fill(0.0);
                        continue;
                    }
                    for (lane, start, size) in self.pieces(given, source, begin, count) {
                        load(&input[start..][..size], given.real, &mut target[2 * lane..]);
                    }
                    target[2 * count..].fill(0.0);
                    apply_sign(target, sign);
                }
                for &(radix, done) in &self.passes {
                    match radix {
                        2 => self.pass::<_, 2>(simd, done, vectors, rows, spare),
                        3 => self.pass::<_, 3>(simd, done, vectors, rows, spare),
                        4 => self.pass::<_, 4>(simd, done, vectors, rows, spare),
                        _ => self.pass::<_, 5>(simd, done, vectors, rows, spare),
                    }
                    mem::swap(&mut rows, &mut spare);
                }
                if self.scale != 1.0 {
                    rows[..len * vectors].as_flattened_mut().iter_mut().for_each(|part| *part *= self.scale);
                }
                for row in 0..made.rows {
                    let (source, sign) = self.mirror(row, given);
                    let source = rows[source * vectors..][..vectors].as_flattened_mut();
                    apply_sign(source, sign);
                    for (lane, start, size) in self.pieces(made, row, begin, count) {
                        // SAFETY: the piece lies in a whole matrix of the output, and only this block has its columns.
                        let target = unsafe { slice::from_raw_parts_mut(output.0.add(start), size) };
                        store(&source[2 * lane..], made.real, target);
                    }
                }
            });
        });
    }

    /// Where a row of `count` columns lies, if those of all matrices are numbered in turn from `begin`. For each
    /// matrix: its first lane in the block, and the start and the size of its numbers.
    #[inline(always)]
    fn pieces(
        &self,
        side: Side,
        row: usize,
        begin: usize,
        count: usize,
    ) -> impl Iterator<Item = (usize, usize, usize)> {
        let (mut matrix, mut column, mut lane) = (begin / self.columns, begin % self.columns, 0);
        iter::from_fn(move || {
            let size = Some((self.columns - column).min(count - lane)).filter(|&size| size > 0)?;
            let piece = (
                lane,
                ((matrix * side.rows + row) * self.columns + column) * side.width(),
                size * side.width(),
            );
            (matrix, column, lane) = (matrix + 1, 0, lane + size);
            Some(piece)
        })
    }

    /// The row that stands for this one and the factor of its imaginary parts, given what the `other` side holds.
    #[inline(always)]
    fn mirror(&self, row: usize, other: Side) -> (usize, i8) {
        match 2 * row {
            _ if !other.real => (row, 1),
            twice if twice == 0 || twice == self.len => (row, 0),
            twice if twice < self.len => (row, 1),
            _ => (self.len - row, -1),
        }
    }

    /// Splits each of `done` transforms into `P` shorter ones.
    #[inline(always)]
    fn pass<S: Simd, const P: usize>(
        &self,
        simd: S,
        done: usize,
        vectors: usize,
        from: &[Vector],
        to: &mut [Vector],
    ) {
        let (rest, apart) = (self.len / (done * P), self.len / P);
        let roots: [_; P] = array::from_fn(|k| self.roots[k * apart]);
        for point in 0..rest {
            let twiddles: [_; P] = array::from_fn(|part| self.roots[part * done * point]);
            for transform in 0..done {
                let (source, target) =
                    ((point + rest * P * transform) * vectors, (point + rest * transform) * vectors);
                let from: [_; P] = array::from_fn(|part| &from[source + part * rest * vectors..][..vectors]);
                for vector in 0..vectors {
                    let mut x = [f32x16::splat(simd, 0.0); P];
                    for (x, from) in x.iter_mut().zip(from) {
                        *x = f32x16::from_slice(simd, &from[vector]);
                    }
                    let y = butterfly(simd, x, &roots);
                    for (part, (&y, &Root(cosine, sines))) in y.iter().zip(&twiddles).enumerate() {
                        let turned =
                            if part == 0 || point == 0 { y } else { y * cosine + crossed(simd, y, sines) };
                        to[target + part * apart * vectors + vector] = turned.into();
                    }
                }
            }
        }
    }
}

/// The transform of `P` points, unscaled.
#[inline(always)]
fn butterfly<S: Simd, const P: usize>(simd: S, x: [f32x16<S>; P], roots: &[Root; P]) -> [f32x16<S>; P] {
    let mut y = x;
    match P {
        2 => (y[0], y[1]) = (x[0] + x[1], x[0] - x[1]),
        4 => {
            let (even, odd) = (x[0] + x[2], x[1] + x[3]);
            let (first, second) = (x[0] - x[2], crossed(simd, x[1] - x[3], roots[1].1));
            (y[0], y[1], y[2], y[3]) = (even + odd, first + second, even - odd, first - second);
        }
        // Points that mirror each other share a cosine, and have opposite sines.
        _ => {
            for k in 1..P / 2 + 1 {
                y[0] += x[k] + x[P - k];
                let (mut even, mut odd) = (x[0], x[0]);
                for j in 1..P / 2 + 1 {
                    let Root(cosine, sines) = roots[j * k % P];
                    let term = crossed(simd, x[j] - x[P - j], sines);
                    (even, odd) = (even + (x[j] + x[P - j]) * cosine, if j == 1 { term } else { odd + term });
                }
                (y[k], y[P - k]) = (even + odd, even - odd);
            }
        }
    }
    y
}

/// Exchanges the parts of each number, and multiplies each by its factor.
#[inline(always)]
fn crossed<S: Simd>(simd: S, x: f32x16<S>, factors: [f32; 2]) -> f32x16<S> {
    let numbers: u64x8<S> = x.bitcast();
    let factors: f32x16<S> = u64x8::splat(simd, bytemuck::cast(factors)).bitcast();
    (numbers << 32 | numbers >> 32).bitcast::<f32x16<S>>() * factors
}

/// Keeps, drops or negates the imaginary parts.
#[inline(always)]
fn apply_sign(row: &mut [f32], sign: i8) {
    if sign != 1 {
        for [_, imaginary] in row.as_chunks_mut().0 {
            *imaginary = if sign == 0 { 0.0 } else { -*imaginary };
        }
    }
}

#[inline(always)]
fn load(numbers: &[f32], real: bool, row: &mut [f32]) {
    if real {
        for (slot, &number) in row.as_chunks_mut().0.iter_mut().zip(numbers) {
            *slot = [number, 0.0];
        }
    } else {
        row[..numbers.len()].copy_from_slice(numbers);
    }
}

#[inline(always)]
fn store(row: &[f32], real: bool, numbers: &mut [f32]) {
    if real {
        numbers.iter_mut().zip(row.as_chunks().0).for_each(|(slot, [real, _])| *slot = *real);
    } else {
        numbers.copy_from_slice(&row[..numbers.len()]);
    }
}
