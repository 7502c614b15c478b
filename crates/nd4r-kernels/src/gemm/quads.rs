//! The inner loop of 8-bit products. Its element is a *quad*: four bytes that follow each other along the depth.
//!
//! The right bytes are signed, the left ones unsigned unless the processor [wants them signed](takes_signed), and
//! the sums are exact in 32 bits. Instruction sets differ only in how a tile is [summed](Summing).

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod stretch;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::{array, slice};

use fearless_simd::{Level, Simd, prelude::*};

pub(super) use self::stretch::Stretch;
use super::{
    LINE,
    epilogue::clamp,
    list::List,
    load, load_part, prefetch, store, store_part,
    tile::{Fetch, Strip},
};
use crate::{Isa, simd::dispatch};

/// The most quads of each row in a strip.
pub(super) const MOST_QUADS: usize = 256;

/// The rows of a tile, which is two vectors wide, where a product takes several instructions and registers.
const ROWS: usize = 4;

/// The rows of a tile where a product is one instruction, whose latency only more sums can hide.
const NATIVE_ROWS: usize = 6;

/// With fewer rows than this, finding out what fits 16-bit sums costs more than it saves.
const WORTH_PAIRS: usize = 12;

/// # Safety
/// The strip must be valid for 4-byte elements, over packed panels, and at most [`MOST_QUADS`] deep.
pub(super) unsafe fn multiply(isa: Isa, strip: &Strip<'_>) {
    // SAFETY: the caller's promise is passed on, and each extension is used only where it has been found.
    unsafe {
        match isa.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => x86::with_avx512_vnni(simd, strip),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) if !uses_pairs(isa) => x86::with_avx_vnni(simd, strip),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) if strip.stretch.is_some() || strip.rows.len() >= WORTH_PAIRS => {
                pairs::multiply(simd, strip);
            }
            #[cfg(target_arch = "aarch64")]
            Level::Neon(simd) if takes_signed(isa) => arm::with_dotprod(simd, strip),
            _ => {
                dispatch!(isa, simd => by_lines::<_, ROWS>(simd, strip, #[inline(always)] |sums, a, b| widened(simd, sums, a, b)))
            }
        }
    }
}

/// Whether the left bytes must be signed, as they are for Arm's dot products.
pub(super) fn takes_signed(isa: Isa) -> bool {
    match isa.0 {
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => std::arch::is_aarch64_feature_detected!("dotprod"),
        _ => false,
    }
}

/// Whether the fastest product of bytes is one into 16-bit sums.
fn uses_pairs(isa: Isa) -> bool {
    match isa.0 {
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => !is_x86_feature_detected!("avxvnni"),
        _ => false,
    }
}

/// Adds to each lane the four products of its bytes in `a` and `b`, on any processor.
#[inline(always)]
fn widened<S: Simd>(_: S, sums: S::i32s, a: S::u8s, b: S::i8s) -> S::i32s {
    let (a, b) = (a.bitcast::<S::u16s>(), b.bitcast::<S::i16s>());
    let even = (a & 0xFF).bitcast::<S::i16s>().pairwise_dot_product(b << 8 >> 8);
    sums + even + (a >> 8).bitcast::<S::i16s>().pairwise_dot_product(b >> 8)
}

/// The sums of `R` rows and two vectors of columns.
type Tile<S, const R: usize> = [[<S as Simd>::i32s; 2]; R];

/// A way to sum tiles over the depth of one strip. The methods are safe for the panels and rows of that strip.
trait Summing<S: Simd> {
    /// Comes before the tiles of each panel.
    #[inline(always)]
    unsafe fn turn_to(&mut self, _: Panel<S>) {}

    unsafe fn tile<const R: usize>(&self, panel: Panel<S>, rows: [*const u8; R]) -> Tile<S, R>;
}

/// The columns of a tile, over the depth of a strip.
#[derive(Clone, Copy)]
struct Panel<S> {
    simd: S,
    /// The two vectors of the first line.
    starts: [*const u8; 2],
}

impl<S: Simd> Panel<S> {
    /// # Safety
    /// The line must be the panel's.
    #[inline(always)]
    unsafe fn line(self, line: usize) -> [S::i8s; 2] {
        let [first, second] = self.starts;
        // SAFETY: the caller's promise.
        unsafe { [load(self.simd, first.add(line * LINE)), load(self.simd, second.add(line * LINE))] }
    }

    /// The quad at `offset` in a row of the left operand, in every lane.
    ///
    /// # Safety
    /// It must be one of the strip's.
    #[inline(always)]
    unsafe fn quad(self, row: *const u8, offset: isize) -> S::u8s {
        // SAFETY: the caller's promise.
        S::u32s::splat(self.simd, unsafe { row.wrapping_offset(offset).cast::<u32>().read_unaligned() })
            .bitcast()
    }

    /// Takes each of `sums` through `dot`, with its row's quad at `offset` and its vector of a line.
    ///
    /// # Safety
    /// As for [`line`](Self::line) and [`quad`](Self::quad).
    #[inline(always)]
    unsafe fn add_line<V: Copy, const R: usize>(
        self,
        sums: &mut [[V; 2]; R],
        rows: [*const u8; R],
        (line, offset): (usize, isize),
        dot: impl Fn(V, S::u8s, S::i8s) -> V,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let b = self.line(line);
            for row in 0..R {
                let a = self.quad(rows[row], offset);
                sums[row] = [dot(sums[row][0], a, b[0]), dot(sums[row][1], a, b[1])];
            }
        }
    }
}

/// Where the quad that multiplies each line lies in a row of the left operand.
#[inline(always)]
fn offsets(strip: &Strip<'_>) -> List<isize, MOST_QUADS> {
    let mut offsets = List::new();
    for &segment in strip.segments {
        offsets.append(strip.run, |quad| segment + 4 * quad as isize);
    }
    offsets
}

/// Multiplies a valid strip line by line. `dot` does what [`widened`] does.
#[inline(always)]
unsafe fn by_lines<S: Simd, const R: usize>(
    simd: S,
    strip: &Strip<'_>,
    dot: impl Fn(S::i32s, S::u8s, S::i8s) -> S::i32s + Copy,
) {
    struct ByLines<'a, F>(&'a [isize], F);

    impl<S: Simd, F: Fn(S::i32s, S::u8s, S::i8s) -> S::i32s + Copy> Summing<S> for ByLines<'_, F> {
        #[inline(always)]
        unsafe fn tile<const R: usize>(&self, panel: Panel<S>, rows: [*const u8; R]) -> Tile<S, R> {
            let mut sums = [[S::i32s::splat(panel.simd, 0); 2]; R];
            for line in self.0.iter().copied().enumerate() {
                // SAFETY: there is an offset for each line.
                unsafe { panel.add_line(&mut sums, rows, line, self.1) };
            }
            sums
        }
    }

    // SAFETY: the caller's promise is passed on.
    unsafe { columns::<S, R>(simd, strip, &mut ByLines(&offsets(strip), dot)) };
}

/// Walks the tiles of a valid strip.
#[inline(always)]
unsafe fn columns<S: Simd, const R: usize>(simd: S, strip: &Strip<'_>, summing: &mut impl Summing<S>) {
    let (width, end) = (S::u8s::LEN, strip.columns.end);
    let at = |column| strip.b.start.wrapping_offset(strip.b.distance(column));
    let (tall, rest) = strip.rows.as_chunks::<R>();
    let share = (strip.segments.len() * strip.run).div_ceil(tall.len().max(1));
    for column in strip.columns.clone().step_by(2 * width) {
        let first = at(column);
        let second = match width {
            LINE if column + width < end => at(column + width),
            // The last panel has no neighbour, so it is multiplied twice.
            LINE => first,
            _ => first.wrapping_add(width),
        };
        let panel = Panel { simd, starts: [first, second] };
        let next = match strip.fetch {
            Fetch::Next(after) if column + 2 * width >= end => Some(after),
            Fetch::Next(_) => Some(at(column + 2 * width)),
            _ => None,
        };
        // SAFETY: the panel and the tiles lie within the strip.
        unsafe {
            summing.turn_to(panel);
            for (tile, rows) in tall.iter().enumerate() {
                if let Some(next) = next {
                    (tile * share..(tile + 1) * share)
                        .for_each(|line| prefetch(next.wrapping_add(line * LINE)));
                }
                let sums = summing.tile(panel, rows.map(|row| strip.a.wrapping_offset(row)));
                finish(simd, strip, tile * R, column, sums);
            }
            for (number, &row) in (tall.len() * R..).zip(rest) {
                finish(simd, strip, number, column, summing.tile(panel, [strip.a.wrapping_offset(row)]));
            }
        }
    }
}

/// Takes a tile, which starts at row `first` and byte `column`, through the epilogue and stores it.
#[inline(always)]
unsafe fn finish<S: Simd, const R: usize>(
    simd: S,
    strip: &Strip<'_>,
    first: usize,
    column: usize,
    sums: Tile<S, R>,
) {
    let (width, left) = (S::u8s::LEN, strip.columns.end - column);
    // SAFETY: every vector, or the part of it that is used, lies within a valid strip.
    unsafe {
        if left >= 2 * width {
            for (row, sums) in (first..).zip(epilogue::<S, R, true>(simd, strip, first, column, sums)) {
                store(sums[0], strip.out.at(row, column));
                store(sums[1], strip.out.at(row, column + width));
            }
            return;
        }
        // A copy, since sums whose address is taken would not stay in registers.
        let copy: [_; R] = array::from_fn(|row| sums[row]);
        for (row, &sums) in (first..).zip(&copy) {
            let [sums] = epilogue::<S, 1, false>(simd, strip, row, column, [sums]);
            let out = slice::from_raw_parts_mut(strip.out.at(row, column), left);
            store_part(sums[0], out);
            store_part(sums[1], &mut out[left.min(width)..]);
        }
    }
}

/// From the strip's factor on, the lanes hold the bits of floats. Unless the tile is `WHOLE`, it ends the strip.
#[inline(always)]
unsafe fn epilogue<S: Simd, const R: usize, const WHOLE: bool>(
    simd: S,
    strip: &Strip<'_>,
    first: usize,
    column: usize,
    mut sums: Tile<S, R>,
) -> Tile<S, R> {
    let len = if WHOLE { 2 * S::u8s::LEN } else { strip.columns.end - column };
    macro_rules! combine {
        ($rows:expr, |$sum:ident, $term:ident| $result:expr) => {
            for row in 0..R {
                // SAFETY: these bytes of the row lie within a valid strip.
                let terms = unsafe { slice::from_raw_parts($rows.at(first + row, column), len) };
                for half in 0..2 {
                    let $sum = sums[row][half];
                    let $term: S::i32s = load_part(simd, &terms[len.min(half * S::u8s::LEN)..]);
                    sums[row][half] = $result.bitcast();
                }
            }
        };
    }
    let (integers, rest) = strip.addends.split_at(strip.factor.unwrap_or(strip.addends.len()));
    for addend in integers {
        combine!(addend, |sum, term| sum + term);
    }
    let [factor, floats @ ..] = rest else { return sums };
    combine!(factor, |sum, term| sum.to_float::<S::f32s>() * term.bitcast::<S::f32s>());
    for addend in floats {
        combine!(addend, |sum, term| sum.bitcast::<S::f32s>() + term.bitcast::<S::f32s>());
    }
    if let Some(bounds) = strip.clamp {
        for sum in sums.as_flattened_mut() {
            let mut float = [[sum.bitcast::<S::f32s>()]];
            clamp::<S, f32, 1, 1>(simd, &mut float, bounds);
            *sum = float[0][0].bitcast();
        }
    }
    sums
}
