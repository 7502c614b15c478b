//! The inner loop of 8-bit products. Its element is a *quad*: four bytes that follow each other along the depth.
//!
//! The left bytes are unsigned, the right ones signed, and the sums are exact in 32 bits. AVX2 multiplies bytes
//! fastest into 16-bit sums, which saturate. So each panel is first sorted into the lines whose weights are too
//! small to saturate a sum, whatever they are multiplied by, and the rest, which are widened.

use std::{array, slice};

use fearless_simd::{Simd, prelude::*};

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

/// The rows of a tile. It is two vectors wide.
const ROWS: usize = 4;

/// With fewer rows than this, sorting a panel costs more than it saves.
const WORTH_SORTING: usize = 12;

/// The largest sum of weights whose product with 255 fits 16 bits.
const REACH: i16 = i16::MAX / u8::MAX as i16;

/// What differs between instruction sets.
trait Dot: Simd {
    /// Whether [`pairs`](Self::pairs) is the faster way to multiply.
    const HAS_PAIRS: bool = false;

    /// Adds to each lane the four products of its bytes in `a` and `b`.
    #[inline(always)]
    fn dot(self, sums: Self::i32s, a: Self::u8s, b: Self::i8s) -> Self::i32s {
        let (a, b) = (a.bitcast::<Self::u16s>(), b.bitcast::<Self::i16s>());
        let even = (a & 0xFF).bitcast::<Self::i16s>().pairwise_dot_product(b << 8 >> 8);
        sums + even + (a >> 8).bitcast::<Self::i16s>().pairwise_dot_product(b >> 8)
    }

    /// The sum of each two neighbouring products, which saturates.
    fn pairs(self, _: Self::u8s, _: Self::i8s) -> Self::i16s {
        unreachable!("the instruction set has no sums of pairs")
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl<S: Simd> Dot for S {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_maddubs_epi16, _mm512_dpbusd_epi32};

    use fearless_simd::{Avx2, Avx512, Sse2, prelude::*};

    impl super::Dot for Sse2 {}

    impl super::Dot for Avx2 {
        const HAS_PAIRS: bool = true;

        #[inline(always)]
        fn pairs(self, a: Self::u8s, b: Self::i8s) -> Self::i16s {
            // SAFETY: the token proves that the processor has AVX2.
            unsafe { _mm256_maddubs_epi16(a.into(), b.into()) }.simd_into(self)
        }
    }

    impl super::Dot for Avx512 {
        #[inline(always)]
        fn dot(self, sums: Self::i32s, a: Self::u8s, b: Self::i8s) -> Self::i32s {
            // SAFETY: the token proves Ice Lake's features, and VNNI is among them.
            unsafe { _mm512_dpbusd_epi32(sums.into(), a.into(), b.into()) }.simd_into(self)
        }
    }
}

/// # Safety
/// The strip must be valid for 4-byte elements, over packed panels, and at most [`MOST_QUADS`] deep.
pub(super) unsafe fn multiply(isa: Isa, strip: &Strip<'_>) {
    let mut quads = List::<isize, MOST_QUADS>::new();
    for &segment in strip.segments {
        quads.append(strip.run, |quad| segment + 4 * quad as isize);
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(isa, simd => unsafe { columns(simd, strip, &quads) });
}

/// The lines of a panel, by how they may be multiplied. Integer sums are the same in any order.
struct Lines {
    /// Each of these shares its 16-bit sums with the line after it.
    doubles: List<u16, MOST_QUADS>,
    /// Each of these has 16-bit sums of its own.
    singles: List<u16, MOST_QUADS>,
    wide: List<u16, MOST_QUADS>,
}

/// The columns of a tile, over the depth of a strip.
#[derive(Clone, Copy)]
struct Panel<'a> {
    /// Where each quad lies in a row of the left operand.
    quads: &'a [isize],
    /// The two vectors of the first line.
    starts: [*const u8; 2],
}

#[inline(always)]
unsafe fn columns<S: Dot>(simd: S, strip: &Strip<'_>, quads: &[isize]) {
    let (width, end) = (S::u8s::LEN, strip.columns.end);
    let at = |column| strip.b.start.wrapping_offset(strip.b.distance(column));
    let sorts = S::HAS_PAIRS && strip.rows.len() >= WORTH_SORTING;
    let mut lines = Lines { doubles: List::new(), singles: List::new(), wide: List::new() };
    lines.wide.append(if sorts { 0 } else { quads.len() }, |line| line as u16);
    let (tall, rest) = strip.rows.as_chunks::<ROWS>();
    let share = quads.len().div_ceil(tall.len().max(1));
    for column in strip.columns.clone().step_by(2 * width) {
        let first = at(column);
        let second = match width {
            LINE if column + width < end => at(column + width),
            // The last panel has no neighbour, so it is multiplied twice.
            LINE => first,
            _ => first.wrapping_add(width),
        };
        let panel = Panel { quads, starts: [first, second] };
        let next = match strip.fetch {
            Fetch::Next(after) if column + 2 * width >= end => Some(after),
            Fetch::Next(_) => Some(at(column + 2 * width)),
            _ => None,
        };
        // SAFETY: the panel and the tiles lie within the strip.
        unsafe {
            if sorts {
                lines.sort(simd, panel);
            }
            for (tile, rows) in tall.iter().enumerate() {
                if let Some(next) = next {
                    (tile * share..(tile + 1) * share)
                        .for_each(|line| prefetch(next.wrapping_add(line * LINE)));
                }
                let sums = panel.multiply(simd, rows.map(|row| strip.a.wrapping_offset(row)), &lines);
                finish(simd, strip, tile * ROWS, column, sums);
            }
            for (number, &row) in (tall.len() * ROWS..).zip(rest) {
                finish(
                    simd,
                    strip,
                    number,
                    column,
                    panel.multiply(simd, [strip.a.wrapping_offset(row)], &lines),
                );
            }
        }
    }
}

impl Lines {
    #[inline(always)]
    unsafe fn sort<S: Dot>(&mut self, simd: S, panel: Panel<'_>) {
        [&mut self.doubles, &mut self.singles, &mut self.wide].into_iter().for_each(List::clear);
        let len = panel.quads.len() as u16;
        for line in (0..len & !1).step_by(2) {
            // SAFETY: both lines are the panel's.
            let (own, next) = unsafe { (panel.reaches(simd, line), panel.reaches(simd, line + 1)) };
            if fits::<S>([own[0] + next[0], own[1] + next[1], own[2] + next[2], own[3] + next[3]]) {
                self.doubles.push(line);
                continue;
            }
            if fits::<S>(own) { &mut self.singles } else { &mut self.wide }.push(line);
            if fits::<S>(next) { &mut self.singles } else { &mut self.wide }.push(line + 1);
        }
        self.wide.append(usize::from(len % 2), |_| len - 1);
    }
}

#[inline(always)]
fn fits<S: Dot>([up, down, other_up, other_down]: [S::i16s; 4]) -> bool {
    !up.max(other_up).max(-down.min(other_down)).simd_gt(REACH).any_true()
}

/// The methods are safe for the lines of a panel, and the rows, of a valid strip.
impl Panel<'_> {
    #[inline(always)]
    unsafe fn line<S: Dot>(self, simd: S, line: u16) -> [S::i8s; 2] {
        let at = usize::from(line) * LINE;
        // SAFETY: the line is the panel's.
        unsafe { [load(simd, self.starts[0].add(at)), load(simd, self.starts[1].add(at))] }
    }

    /// The sums of the positive and of the negative weights in each pair, for each vector of a line.
    #[inline(always)]
    unsafe fn reaches<S: Dot>(self, simd: S, line: u16) -> [S::i16s; 4] {
        // SAFETY: the line is the panel's.
        let (ones, [b, c]) = (S::u8s::splat(simd, 1), unsafe { self.line(simd, line) });
        [
            simd.pairs(ones, b.max(0)),
            simd.pairs(ones, b.min(0)),
            simd.pairs(ones, c.max(0)),
            simd.pairs(ones, c.min(0)),
        ]
    }

    /// The quad of `row` that multiplies a line, in every lane.
    #[inline(always)]
    unsafe fn quad<S: Dot>(self, simd: S, row: *const u8, line: u16) -> S::u8s {
        // SAFETY: each line has a quad in each row.
        let quad = unsafe {
            row.wrapping_offset(*self.quads.get_unchecked(usize::from(line))).cast::<u32>().read_unaligned()
        };
        S::u32s::splat(simd, quad).bitcast()
    }

    #[inline(always)]
    unsafe fn multiply<S: Dot, const R: usize>(
        self,
        simd: S,
        rows: [*const u8; R],
        lines: &Lines,
    ) -> [[S::i32s; 2]; R] {
        let mut sums = [[S::i32s::splat(simd, 0); 2]; R];
        // SAFETY: the lists hold lines of the panel, and none of the doubles is its last.
        unsafe {
            for &line in if S::HAS_PAIRS { &lines.doubles[..] } else { &[] } {
                let (b, next_b) = (self.line(simd, line), self.line(simd, line + 1));
                for row in 0..R {
                    let (a, next_a) =
                        (self.quad(simd, rows[row], line), self.quad(simd, rows[row], line + 1));
                    for half in 0..2 {
                        let pairs = simd.pairs(a, b[half]) + simd.pairs(next_a, next_b[half]);
                        sums[row][half] += pairs.pairwise_widening_add();
                    }
                }
            }
            for &line in if S::HAS_PAIRS { &lines.singles[..] } else { &[] } {
                let b = self.line(simd, line);
                for row in 0..R {
                    let a = self.quad(simd, rows[row], line);
                    for half in 0..2 {
                        sums[row][half] += simd.pairs(a, b[half]).pairwise_widening_add();
                    }
                }
            }
            for &line in &lines.wide[..] {
                let b = self.line(simd, line);
                for row in 0..R {
                    let a = self.quad(simd, rows[row], line);
                    for half in 0..2 {
                        sums[row][half] = simd.dot(sums[row][half], a, b[half]);
                    }
                }
            }
        }
        sums
    }
}

/// Takes a tile, which starts at row `first` and byte `column`, through the epilogue and stores it.
#[inline(always)]
unsafe fn finish<S: Dot, const R: usize>(
    simd: S,
    strip: &Strip<'_>,
    first: usize,
    column: usize,
    sums: [[S::i32s; 2]; R],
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
unsafe fn epilogue<S: Dot, const R: usize, const WHOLE: bool>(
    simd: S,
    strip: &Strip<'_>,
    first: usize,
    column: usize,
    mut sums: [[S::i32s; 2]; R],
) -> [[S::i32s; 2]; R] {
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
            let mut float = [sum.bitcast::<S::f32s>()];
            clamp::<S, f32>(simd, &mut float, bounds);
            *sum = float[0].bitcast();
        }
    }
    sums
}
