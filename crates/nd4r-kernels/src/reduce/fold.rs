//! The inner loops of reductions. A fold turns each element into a [`Term`] and joins the terms by a
//! [`Join`].

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Bytes, ExtractToken, Select, Simd, SimdBase, SimdMask};
use nd4r_types::{DType, Kind};

use super::number::{Lane, Number, Real, load};
use crate::{Isa, simd::dispatch};

/// A fold in one type, as the [walk](super::walk) drives it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fold {
    /// Takes a tile and a parameter for each of its outputs, and writes their totals. Both slices have room
    /// for a vector more.
    pub(super) tile: fn(Isa, &Tile<'_>, &[u8], &mut [u8]),
    /// Joins later totals to earlier ones.
    pub(super) merge: fn(&mut [u8], &[u8]),
}

/// Some consecutive elements of some consecutive outputs.
pub(super) struct Tile<'a> {
    pub(super) data: &'a [u8],
    /// The position in `data` of the first element of the first output.
    pub(super) start: usize,
    pub(super) outputs: usize,
    /// Which of each output's elements these are.
    pub(super) elements: Range<usize>,
    /// Whether an output's elements are adjacent. If not, the outputs are.
    pub(super) in_rows: bool,
    /// The step in the other direction.
    pub(super) stride: isize,
    /// Whether the totals hold a result for earlier elements. Only searches are run that way.
    pub(super) resumes: bool,
}

impl Tile<'_> {
    #[inline(always)]
    pub(super) fn data<T: Number>(&self) -> &[T] {
        if self.data.is_empty() { &[] } else { cast_slice(self.data) }
    }

    /// The position at which a stretch of adjacent elements starts.
    #[inline(always)]
    pub(super) fn line(&self, number: usize) -> usize {
        self.start.wrapping_add_signed(number as isize * self.stride)
    }

    #[inline(always)]
    pub(super) fn position(&self, output: usize, element: usize) -> usize {
        if self.in_rows { self.line(output) + element } else { self.line(element) + output }
    }
}

impl Fold {
    pub(super) fn vector<T: Lane, M: Term<T>, J: Join>() -> Self {
        Self { tile: vector_tile::<T, M, J>, merge: merge::<T, J> }
    }

    /// Sums unsigned bytes into 64 bits, without widening them in memory first.
    pub(super) const BYTE_SUM: Self = Self { tile: byte_sum_tile, merge: merge::<i64, Add> };

    /// For complex numbers. The term is [`Flip`].
    pub(super) fn scalar<T: Number, J: Join>() -> Self {
        Self { tile: scalar_tile::<T, J>, merge: merge::<T, J> }
    }
}

fn merge<T: Number, J: Join>(totals: &mut [u8], later: &[u8]) {
    for (total, &later) in cast_slice_mut::<_, T>(totals).iter_mut().zip(cast_slice(later)) {
        *total = J::scalars(*total, later);
    }
}

fn scalar_tile<T: Number, J: Join>(_: Isa, tile: &Tile<'_>, masks: &[u8], totals: &mut [u8]) {
    let (data, masks) = (tile.data::<T>(), cast_slice::<_, T>(masks));
    let (totals, len) = (&mut cast_slice_mut::<_, T>(totals)[..tile.outputs], tile.elements.len());
    if tile.in_rows {
        for (output, total) in totals.iter_mut().enumerate() {
            let terms = data[tile.line(output)..][..len].iter().map(|x| x.flip(masks[0]));
            *total = terms.reduce(J::scalars).unwrap_or(J::identity());
        }
        return;
    }
    totals.iter_mut().zip(&data[tile.start..]).for_each(|(total, x)| *total = x.flip(masks[0]));
    for line in (1..len).map(|line| &data[tile.line(line)..]) {
        totals.iter_mut().zip(line).for_each(|(total, x)| *total = J::scalars(*total, x.flip(masks[0])));
    }
}

fn byte_sum_tile(isa: Isa, tile: &Tile<'_>, _: &[u8], totals: &mut [u8]) {
    let (totals, len) = (&mut cast_slice_mut::<_, u64>(totals)[..tile.outputs], tile.elements.len());
    totals.fill(0);
    dispatch!(isa, _ => if tile.in_rows {
        for (output, total) in totals.iter_mut().enumerate() {
            // This many bytes cannot overflow 16 bits.
            for bytes in tile.data[tile.line(output)..][..len].chunks(256) {
                *total += u64::from(bytes.iter().map(|&byte| u16::from(byte)).sum::<u16>());
            }
        }
    } else {
        for line in 0..len {
            for (total, &byte) in totals.iter_mut().zip(&tile.data[tile.line(line)..]) {
                *total += u64::from(byte);
            }
        }
    });
}

fn vector_tile<T: Lane, M: Term<T>, J: Join>(
    isa: Isa,
    tile: &Tile<'_>,
    parameters: &[u8],
    totals: &mut [u8],
) {
    let (data, len) = (tile.data::<T>(), tile.elements.len());
    let (parameters, totals) = (cast_slice::<_, T>(parameters), cast_slice_mut::<_, T>(totals));
    dispatch!(isa, simd => if tile.in_rows {
        for (output, (total, &parameter)) in totals[..tile.outputs].iter_mut().zip(parameters).enumerate() {
            *total = row::<_, T, M, J>(simd, data, tile.line(output), len, parameter);
        }
    } else {
        totals[..tile.outputs].fill(J::identity());
        for first in (0..len - len % 4).step_by(4) {
            let lines = [tile.line(first), tile.line(first + 1), tile.line(first + 2), tile.line(first + 3)];
            columns::<_, T, M, J, 4>(simd, data, lines, tile.outputs, parameters, totals);
        }
        for line in len - len % 4..len {
            columns::<_, T, M, J, 1>(simd, data, [tile.line(line)], tile.outputs, parameters, totals);
        }
    });
}

/// Folds the `len` elements from `data[start]` on.
#[inline(always)]
pub(super) fn row<S: Simd, T: Lane, M: Term<T>, J: Join>(
    simd: S,
    data: &[T],
    start: usize,
    len: usize,
    parameter: T,
) -> T {
    let lanes = T::Vector::<S>::LEN;
    let parameter = T::Vector::<S>::splat(simd, parameter);
    let identity = T::Vector::<S>::splat(simd, J::identity());
    let (mut total, mut at, end) = (identity, start, start + len);
    // Four chains hide the latency, and restarting them keeps the rounding error of each small.
    while end - at >= 4 * lanes {
        let (mut chains, steps) = ([identity; 4], ((end - at) / (4 * lanes)).min(32));
        for step in data[at..at + steps * 4 * lanes].chunks_exact(4 * lanes) {
            for (chain, x) in chains.iter_mut().zip(step.chunks_exact(lanes)) {
                *chain = J::vectors::<S, T>(*chain, M::of::<S>(SimdBase::from_slice(simd, x), parameter));
            }
        }
        let [a, b, c, d] = chains;
        let part = J::vectors::<S, T>(J::vectors::<S, T>(a, b), J::vectors::<S, T>(c, d));
        (total, at) = (J::vectors::<S, T>(total, part), at + steps * 4 * lanes);
    }
    while end - at >= lanes {
        (total, at) = (J::vectors::<S, T>(total, M::of::<S>(load(simd, data, at), parameter)), at + lanes);
    }
    if at < end {
        let inside = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << (len % lanes)) - 1);
        total =
            J::vectors::<S, T>(total, inside.select(M::of::<S>(load(simd, data, at), parameter), identity));
    }
    J::lanes::<S, T>(total)
}

/// Joins `N` lines to the totals of their first `width` columns.
#[inline(always)]
fn columns<S: Simd, T: Lane, M: Term<T>, J: Join, const N: usize>(
    simd: S,
    data: &[T],
    lines: [usize; N],
    width: usize,
    parameters: &[T],
    totals: &mut [T],
) {
    let lanes = T::Vector::<S>::LEN;
    let vectors = totals[..width.next_multiple_of(lanes)].chunks_exact_mut(lanes);
    for (number, (total, parameter)) in vectors.zip(parameters.chunks_exact(lanes)).enumerate() {
        let (column, parameter) = (number * lanes, SimdBase::from_slice(simd, parameter));
        let mut part = M::of::<S>(load(simd, data, lines[0] + column), parameter);
        for line in &lines[1..] {
            part = J::vectors::<S, T>(part, M::of::<S>(load(simd, data, line + column), parameter));
        }
        J::vectors::<S, T>(SimdBase::from_slice(simd, total), part).store_slice(total);
    }
}

/// What an element contributes, given the parameter of its output.
pub(super) trait Term<T: Lane> {
    fn of<S: Simd>(x: T::Vector<S>, parameter: T::Vector<S>) -> T::Vector<S>;
}

macro_rules! terms {
    ($($(#[$doc:meta])* $name:ident<$bound:ident>: |$x:ident, $parameter:pat_param| $term:expr;)*) => {$(
        $(#[$doc])*
        pub(super) struct $name;

        impl<T: $bound> Term<T> for $name {
            #[inline(always)]
            fn of<S: Simd>($x: T::Vector<S>, $parameter: T::Vector<S>) -> T::Vector<S> {
                $term
            }
        }
    )*};
}

terms! {
    Itself<Lane>: |x, _| x;
    Magnitude<Lane>: |x, _| x.abs();
    SquaredDistance<Lane>: |x, centre| (x - centre) * (x - centre);
    ShiftedExp<Real>: |x, shift| T::exp(x.token(), x - shift);
    /// The element with some bits inverted. With the right mask, one loop for the maximum of a signed type
    /// also finds minima and serves the unsigned type.
    Flip<Lane>: |x, mask| Bytes::from_bytes(x.to_bytes() ^ mask.to_bytes());
}

impl Flip {
    /// The mask for the largest or smallest element of `dtype`, repeated to fill 16 bytes.
    pub(super) fn mask(dtype: DType, largest: bool) -> u128 {
        let sign = match dtype.real().size() {
            1 => 0x8080_8080_8080_8080,
            2 => 0x8000_8000_8000_8000,
            4 => 0x8000_0000_8000_0000,
            _ => 1u64 << 63,
        };
        let mask = match (dtype.kind(), largest) {
            (Kind::Bool | Kind::Unsigned, true) | (Kind::Float | Kind::Complex, false) => sign,
            (Kind::Bool | Kind::Unsigned, false) => !sign,
            (Kind::Signed, false) => !0,
            (_, true) => 0,
        };
        bytemuck::cast([mask; 2])
    }
}

/// An associative operation.
pub(super) trait Join {
    fn identity<T: Number>() -> T;
    fn scalars<T: Number>(earlier: T, later: T) -> T;
    fn vectors<S: Simd, T: Lane>(a: T::Vector<S>, b: T::Vector<S>) -> T::Vector<S>;
    fn lanes<S: Simd, T: Lane>(vector: T::Vector<S>) -> T;
}

macro_rules! joins {
    ($($(#[$doc:meta])* $name:ident($identity:ident, $a:ident, $b:ident) {
        scalars: $scalars:expr, vectors: $vectors:expr, lanes: $lanes:expr,
    })*) => {$(
        $(#[$doc])*
        pub(super) struct $name;

        impl Join for $name {
            #[inline(always)]
            fn identity<T: Number>() -> T { T::$identity }
            #[inline(always)]
            fn scalars<T: Number>($a: T, $b: T) -> T { $scalars }
            #[inline(always)]
            fn vectors<S: Simd, T: Lane>($a: T::Vector<S>, $b: T::Vector<S>) -> T::Vector<S> { $vectors }
            #[inline(always)]
            fn lanes<S: Simd, T: Lane>($a: T::Vector<S>) -> T { $lanes }
        }
    )*};
}

joins! {
    Add(ZERO, a, b) {
        scalars: a.plus(b),
        vectors: a + b,
        lanes: a.reduce_sum(),
    }
    Multiply(ONE, a, b) {
        scalars: a.times(b),
        vectors: a * b,
        lanes: a.reduce_product(),
    }
    /// The maximum, or NaN if there is one.
    Max(LOWEST, a, b) {
        scalars: if b.beats(a) { b } else { a },
        // A lane of ones is NaN.
        vectors: {
            let unordered = (a.simd_ne(a) | b.simd_ne(b)).to_vector();
            Bytes::from_bytes(a.max(b).to_bytes() | unordered.to_bytes())
        },
        lanes: if a.simd_ne(a).any_true() { T::MISSING } else { a.reduce_max() },
    }
    /// The maximum of what is not NaN.
    NanMax(MISSING, a, b) {
        scalars: if a.is_nan() || (b.exceeds(a) && !b.is_nan()) { b } else { a },
        vectors: a.max_precise(b),
        lanes: a.reduce_max_precise(),
    }
    /// The maximum, for callers to whom it does not matter what NaN does to it.
    QuickMax(LOWEST, a, b) {
        scalars: Max::scalars(a, b),
        vectors: a.max(b),
        lanes: a.reduce_max(),
    }
}
