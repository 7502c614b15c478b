//! Running sums, products and extrema.

use bytemuck::cast_slice_mut;
use nd4r_types::{Complex32, Complex64, DType, Scalar};
use serde::{Deserialize, Serialize};

use super::{
    fold::{Add, Flip, Join, Max, Multiply},
    number::Number,
    reducer::signed,
};
use crate::{Chunks, Cpu};

/// What a scan accumulates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScanKind {
    /// The sum so far.
    Sum,
    /// The product so far.
    Product,
    /// The largest element so far. NaN stays once it is met.
    Max,
    /// The smallest element so far. NaN stays once it is met.
    Min,
    /// The logarithm of the sum of exponentials so far, which only floats have.
    LogSumExp,
}

/// A scan along the middle axis of a dense `[outer, len, inner]` block.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// What is accumulated.
    pub kind: ScanKind,
    /// Any type but the 16-bit floats. Booleans have no sums or products.
    pub dtype: DType,
    /// The size of the scanned axis.
    pub len: usize,
    /// Its stride.
    pub inner: usize,
    /// Whether each total leaves out its own element.
    pub exclusive: bool,
    /// Whether the scan runs from the end.
    pub reverse: bool,
}

impl Scan {
    /// Replaces the elements by their running totals.
    pub fn run(&self, cpu: &Cpu, data: &mut [u8]) {
        const TASK: usize = 16 << 10;
        if data.is_empty() {
            return;
        }
        let scan = match signed(self.dtype) {
            DType::I8 => Self::typed::<i8>,
            DType::I16 => Self::typed::<i16>,
            DType::I32 => Self::typed::<i32>,
            DType::I64 => Self::typed::<i64>,
            DType::F32 => Self::typed::<f32>,
            DType::F64 => Self::typed::<f64>,
            DType::C64 => Self::typed::<Complex32>,
            DType::C128 => Self::typed::<Complex64>,
            other => panic!("there is no scan of {other}"),
        };
        let chunk = TASK.next_multiple_of(self.len * self.inner) * self.dtype.size();
        cpu.for_each(Chunks::new(data, chunk), |_, data| scan(self, data));
        if self.exclusive && self.dtype == DType::Bool {
            data.iter_mut().for_each(|flag| *flag = 1.min(*flag));
        }
    }

    fn typed<T: Number>(&self, data: &mut [u8]) {
        let mask = Flip::mask(self.dtype, self.kind == ScanKind::Max).to_ne_bytes();
        let mask: T = bytemuck::pod_read_unaligned(&mask[..size_of::<T>()]);
        for block in cast_slice_mut::<_, T>(data).chunks_exact_mut(self.len * self.inner) {
            // The inner axis is reversed along with the scanned one, which does no harm.
            if self.reverse {
                block.reverse();
            }
            let identity = match self.kind {
                ScanKind::Sum if self.inner == 1 => running_sum(block),
                ScanKind::Sum => accumulate::<T, Add>(block, self.inner, T::ZERO),
                ScanKind::Product => accumulate::<T, Multiply>(block, self.inner, T::ZERO),
                ScanKind::Max | ScanKind::Min => accumulate::<T, Max>(block, self.inner, mask),
                ScanKind::LogSumExp => running_log_sum(block, self.inner),
            };
            if self.exclusive {
                block.copy_within(..block.len() - self.inner, self.inner);
                block[..self.inner].fill(identity);
            }
            if self.reverse {
                block.reverse();
            }
        }
    }
}

/// Returns the total of no elements.
#[inline(always)]
fn accumulate<T: Number, J: Join>(block: &mut [T], inner: usize, mask: T) -> T {
    let (mut earlier, rest) = block.split_at_mut(inner);
    if let [first] = earlier {
        let mut total = first.flip(mask);
        for x in rest {
            total = J::scalars(total, x.flip(mask));
            *x = total.flip(mask);
        }
    } else {
        for line in rest.chunks_exact_mut(inner) {
            for (x, total) in line.iter_mut().zip(earlier) {
                *x = J::scalars(total.flip(mask), x.flip(mask)).flip(mask);
            }
            earlier = line;
        }
    }
    J::identity::<T>().flip(mask)
}

/// Sums each few elements on their own first, so that only one addition in a few waits for the one before.
/// The totals of positive terms still never fall.
#[inline(always)]
fn running_sum<T: Number>(row: &mut [T]) -> T {
    let (mut total, (groups, rest)) = (row[0], row[1..].as_chunks_mut::<4>());
    for group in groups {
        let mut part = group[0];
        group[0] = total.plus(part);
        for x in &mut group[1..] {
            part = part.plus(*x);
            *x = total.plus(part);
        }
        total = total.plus(part);
    }
    for x in rest {
        total = total.plus(*x);
        *x = total;
    }
    T::ZERO
}

/// The totals are kept in `f64`, so that small terms still count late in a long line.
fn running_log_sum<T: Number>(block: &mut [T], inner: usize) -> T {
    const LINES: usize = 64;
    for first in (0..inner).step_by(LINES) {
        let mut totals = [f64::NEG_INFINITY; LINES];
        for row in block.chunks_exact_mut(inner) {
            for (x, total) in row[first..].iter_mut().zip(&mut totals) {
                let term = Into::<Scalar>::into(*x).real();
                // Equal infinities have no difference.
                let gap = if term == *total { 0.0 } else { -(term - *total).abs() };
                *total = term.max(*total) + libm::log1p(libm::exp(gap));
                *x = T::from_scalar(Scalar::Float(*total));
            }
        }
    }
    T::from_scalar(Scalar::Float(f64::NEG_INFINITY))
}
