//! Softmax and layer normalisation: each row is reduced and then rescaled while it is in the cache.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, SimdBase};
use nd4r_indexing::{Layout, copy};
use nd4r_types::DType;

use super::{
    fold::{Add, Itself, QuickMax, ShiftedExp, SquaredDistance, Term, row},
    number::{Real, load},
};
use crate::{Chunks, Cpu, simd::dispatch};

/// About as many elements as one task takes.
const TASK: usize = 4096;

/// Rows of `f32` or `f64` that lie one after another, and where their results go.
#[derive(Debug)]
pub struct Rows<'a> {
    /// `F32` or `F64`.
    pub dtype: DType,
    /// The elements in a row.
    pub len: usize,
    /// The rows, or `None` if they are in `output` already.
    pub input: Option<&'a [u8]>,
    /// The results.
    pub output: &'a mut [u8],
}

/// Replaces each row by its exponentials over their sum, or by the logarithm of that.
///
/// A row that holds NaN or positive infinity, or nothing but negative infinity, becomes NaN.
pub fn softmax(cpu: &Cpu, rows: Rows<'_>, log: bool) {
    match rows.dtype {
        _ if rows.output.is_empty() => {}
        DType::F32 => softmax_of::<f32>(cpu, rows, log),
        _ => softmax_of::<f64>(cpu, rows, log),
    }
}

/// Replaces each vector of `$data[$start..][..$len]` by `$new`, which sees it as `$x`, at `$offset` in the
/// row.
macro_rules! update {
    ($simd:ident, $data:ident, $start:ident, $len:ident, |$x:ident, $offset:pat_param| $new:expr) => {{
        let lanes = lanes::<_, T>($simd);
        for (number, vector) in $data[$start..$start + $len].chunks_exact_mut(lanes).enumerate() {
            let ($x, $offset) = (load($simd, vector, 0), number * lanes);
            let new = $new;
            new.store_slice(vector);
        }
        if let rest @ 1.. = $len % lanes {
            let at = $start + $len - rest;
            let ($x, $offset) = (load($simd, $data, at), $len - rest);
            let new = $new;
            $data[at..at + rest].copy_from_slice(&new.as_slice()[..rest]);
        }
    }};
}

#[inline(always)]
fn lanes<S: Simd, T: Real>(_: S) -> usize {
    T::Vector::<S>::LEN
}

fn softmax_of<T: Real>(cpu: &Cpu, Rows { len, input, output, .. }: Rows<'_>, log: bool) {
    let (isa, chunk) = (cpu.isa(), TASK.next_multiple_of(len));
    cpu.for_each(Chunks::new(cast_slice_mut::<_, T>(output), chunk), |task, data| {
        fetch(input, task * chunk, data);
        dispatch!(isa, simd => for start in (0..data.len()).step_by(len) {
            let max = row::<_, T, Itself, QuickMax>(simd, data, start, len, T::ZERO);
            if log {
                // The maximum's own term is 1, beside which the others could round away. It is left out.
                let top = data[start..start + len].iter().position(|&x| x == max && max.wide().is_finite());
                top.into_iter().for_each(|top| data[start + top] = T::LOWEST);
                let others = sum::<_, T, ShiftedExp>(simd, data, start, len, max);
                top.into_iter().for_each(|top| data[start + top] = max);
                let log_sum = T::of(libm::log1p(others));
                update!(simd, data, start, len, |x, _| x - max - log_sum);
            } else {
                update!(simd, data, start, len, |x, _| T::exp(simd, x - max));
                let scale = T::of(1.0 / sum::<_, T, Itself>(simd, data, start, len, T::ZERO));
                update!(simd, data, start, len, |x, _| x * scale);
            }
        });
    });
}

fn fetch<T: Real>(input: Option<&[u8]>, first: usize, data: &mut [T]) {
    if let Some(input) = input {
        data.copy_from_slice(&cast_slice(input)[first..first + data.len()]);
    }
}

/// Sums a row in blocks, whose totals are added in double precision.
#[inline(always)]
fn sum<S: Simd, T: Real, M: Term<T>>(simd: S, data: &[T], start: usize, len: usize, parameter: T) -> f64 {
    const BLOCK: usize = 16 << 10;
    let mut total = 0.0;
    for first in (0..len).step_by(BLOCK) {
        total += row::<S, T, M, Add>(simd, data, start + first, BLOCK.min(len - first), parameter).wide();
    }
    total
}

/// The parameters of [`layer_norm`].
#[derive(Clone, Copy, Debug)]
pub struct Normalization<'a> {
    /// What is added to the variance.
    pub epsilon: f64,
    /// Whether the mean is taken off. Without that, rows are divided by their root mean square.
    pub centred: bool,
    /// What the normalised rows are multiplied by.
    pub scale: Option<Weights<'a>>,
    /// What is added after that.
    pub bias: Option<Weights<'a>>,
}

/// A scale or a bias, of the rows' type.
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// One row, which serves all.
    Shared(&'a [u8]),
    /// An element for each element of all rows, through a layout. It takes a row of scratch space per thread.
    Spread(&'a [u8], &'a Layout),
}

impl<'a> Weights<'a> {
    #[inline]
    fn row<T: Real>(self, first: usize, len: usize, scratch: &mut &'a mut [u8]) -> &'a [T] {
        match self {
            Self::Shared(bytes) => cast_slice(bytes),
            Self::Spread(bytes, layout) => {
                let row = scratch.split_off_mut(..len * size_of::<T>()).expect("there is a row of scratch");
                copy::read(size_of::<T>(), bytes, layout, first, row);
                cast_slice(row)
            }
        }
    }
}

/// Gives each row a mean of zero and a variance of one, and then scales and shifts it.
///
/// `statistics` are empty, or receive the mean and the inverse standard deviation of each row.
pub fn layer_norm(
    cpu: &Cpu,
    rows: Rows<'_>,
    parameters: Normalization<'_>,
    statistics: [&mut [u8]; 2],
    scratch: &mut [u8],
) {
    match rows.dtype {
        DType::F32 => layer_norm_of::<f32>(cpu, rows, parameters, statistics, scratch),
        _ => layer_norm_of::<f64>(cpu, rows, parameters, statistics, scratch),
    }
}

fn layer_norm_of<T: Real>(
    cpu: &Cpu,
    Rows { len, input, output, .. }: Rows<'_>,
    Normalization { epsilon, centred, scale, bias }: Normalization<'_>,
    statistics: [&mut [u8]; 2],
    scratch: &mut [u8],
) {
    let statistics =
        statistics.map(|bytes| if bytes.is_empty() { &mut [] } else { cast_slice_mut::<_, T>(bytes) });
    if output.is_empty() {
        return statistics.into_iter().for_each(|values| values.fill(T::MISSING));
    }
    let (isa, rows) = (cpu.isa(), TASK.div_ceil(len));
    let [means, inverses] = statistics.map(|values| Chunks::new(values, rows));
    let parts = (Chunks::new(cast_slice_mut::<_, T>(output), rows * len), (means, inverses));
    cpu.for_each_with(parts, scratch, |task, (data, (means, inverses)), scratch| {
        let first = task * rows * len;
        fetch(input, first, data);
        dispatch!(isa, simd => for (number, start) in (0..data.len()).step_by(len).enumerate() {
            let total = if centred { sum::<_, T, Itself>(simd, data, start, len, T::ZERO) } else { 0.0 };
            let mean = T::of(total / len as f64);
            let variance = sum::<_, T, SquaredDistance>(simd, data, start, len, mean) / len as f64;
            let inverse = T::of(1.0 / (variance + epsilon).sqrt());
            if number < means.len() {
                (means[number], inverses[number]) = (mean, inverse);
            }
            let mut scratch = &mut *scratch;
            let scale = scale.map(|scale| scale.row::<T>(first + start, len, &mut scratch));
            let bias = bias.map(|bias| bias.row::<T>(first + start, len, &mut scratch));
            update!(simd, data, start, len, |x, at| {
                let y = (x - mean) * inverse;
                let y = if let Some(scale) = scale { y * load(simd, scale, at) } else { y };
                if let Some(bias) = bias { y + load(simd, bias, at) } else { y }
            });
        });
    });
}
