//! AVX2 multiplies bytes fastest into 16-bit sums of pairs, which saturate, and widening those takes the multiplier
//! again. So sums stay in 16 bits for as long as the operands prove that they fit, and no longer.

use std::{arch::x86_64::_mm256_maddubs_epi16, ops::Range};

use fearless_simd::{Avx2, i8x32, i16x16, i32x8, prelude::*, u8x32};

use super::{List, MOST_QUADS, ROWS, Stretch, Strip, Summing, Tile, columns, offsets, widened};

type Panel = super::Panel<Avx2>;
type Pairs = i16x16<Avx2>;

/// The largest sum of weights whose product with 255 fits 16 bits.
const REACH: i16 = i16::MAX / u8::MAX as i16;

/// # Safety
/// As for [`super::multiply`].
pub(super) unsafe fn multiply(simd: Avx2, strip: &Strip<'_>) {
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match strip.stretch {
            Some(stretch) => simd.vectorize(
                #[inline(always)]
                || {
                    let mut summing =
                        Stretched { zero: stretch.zero, pieces: List::new(), starts: List::new() };
                    summing.cut(strip, stretch);
                    columns::<_, ROWS>(simd, strip, &mut summing);
                },
            ),
            None => simd.vectorize(
                #[inline(always)]
                || {
                    let offsets = &offsets(strip);
                    let summing = &mut Sorted {
                        offsets,
                        doubles: List::new(),
                        singles: List::new(),
                        wide: List::new(),
                    };
                    columns::<_, ROWS>(simd, strip, summing);
                },
            ),
        }
    }
}

/// The sum of each two neighbouring products, which saturates.
#[inline(always)]
fn pairs(a: u8x32<Avx2>, b: i8x32<Avx2>) -> Pairs {
    // SAFETY: the token in each vector proves that the processor has AVX2.
    unsafe { _mm256_maddubs_epi16(a.into(), b.into()) }.simd_into(a.simd)
}

/// Sums each [`Stretch`] in 16 bits. The sums are those of the left bytes less their zero point.
struct Stretched {
    zero: u8,
    pieces: List<Piece, MOST_QUADS>,
    /// For each piece, the negated sums of a row of zero points. Sums that start there may wrap, but end in range.
    starts: List<[Pairs; 2], MOST_QUADS>,
}

/// What a strip has of one stretch.
#[derive(Clone, Copy)]
struct Piece {
    first: usize,
    end: usize,
    /// Where its first quad lies in a row of the left operand.
    offset: isize,
}

impl Piece {
    #[inline(always)]
    fn lines(self) -> Range<usize> {
        self.first..self.end
    }
}

impl Stretched {
    #[inline(always)]
    fn cut(&mut self, strip: &Strip<'_>, Stretch { quads, .. }: Stretch) {
        let mut first = 0;
        for &segment in strip.segments {
            let (mut offset, last) = (segment, first + strip.run);
            while first < last {
                let end = last.min(first + quads - ((offset as usize / 4) & (quads - 1)));
                self.pieces.push(Piece { first, end, offset });
                (first, offset) = (end, offset + 4 * (end - first) as isize);
            }
        }
    }
}

impl Summing<Avx2> for Stretched {
    #[inline(always)]
    unsafe fn turn_to(&mut self, panel: Panel) {
        let zero = u8x32::splat(panel.simd, self.zero);
        self.starts.clear();
        for piece in self.pieces.iter() {
            let mut start = [Pairs::splat(panel.simd, 0); 2];
            for line in piece.lines() {
                // SAFETY: the line is the panel's.
                let b = unsafe { panel.line(line) };
                start = [start[0] - pairs(zero, b[0]), start[1] - pairs(zero, b[1])];
            }
            self.starts.push(start);
        }
    }

    #[inline(always)]
    unsafe fn tile<const R: usize>(&self, panel: Panel, rows: [*const u8; R]) -> Tile<Avx2, R> {
        let mut sums = [[i32x8::splat(panel.simd, 0); 2]; R];
        for (piece, &start) in self.pieces.iter().zip(&*self.starts) {
            let mut short = [start; R];
            for (quad, line) in piece.lines().enumerate() {
                let line = (line, piece.offset + 4 * quad as isize);
                // SAFETY: the pieces are those of the strip.
                unsafe {
                    panel.add_line(
                        &mut short,
                        rows,
                        line,
                        #[inline(always)]
                        |sum, a, b| sum + pairs(a, b),
                    )
                };
            }
            for row in 0..R {
                for half in 0..2 {
                    sums[row][half] += short[row][half].pairwise_widening_add();
                }
            }
        }
        sums
    }
}

/// Sorts the lines of each panel by whether their weights could saturate a sum, whatever they are multiplied by.
/// Integer sums are the same in any order.
struct Sorted<'a> {
    offsets: &'a [isize],
    /// Each of these shares its 16-bit sums with the line after it.
    doubles: List<u16, MOST_QUADS>,
    /// Each of these has 16-bit sums of its own.
    singles: List<u16, MOST_QUADS>,
    wide: List<u16, MOST_QUADS>,
}

impl Sorted<'_> {
    /// # Safety
    /// The line must be the panel's.
    #[inline(always)]
    unsafe fn with_offset(&self, line: u16) -> (usize, isize) {
        // SAFETY: there is an offset for each line.
        (line.into(), unsafe { *self.offsets.get_unchecked(usize::from(line)) })
    }
}

impl Summing<Avx2> for Sorted<'_> {
    #[inline(always)]
    unsafe fn turn_to(&mut self, panel: Panel) {
        [&mut self.doubles, &mut self.singles, &mut self.wide].into_iter().for_each(List::clear);
        let len = self.offsets.len() as u16;
        for line in (0..len & !1).step_by(2) {
            // SAFETY: both lines are the panel's.
            let (own, next) =
                unsafe { (reaches(panel.line(line.into())), reaches(panel.line((line + 1).into()))) };
            if fits([own[0] + next[0], own[1] + next[1], own[2] + next[2], own[3] + next[3]]) {
                self.doubles.push(line);
                continue;
            }
            if fits(own) { &mut self.singles } else { &mut self.wide }.push(line);
            if fits(next) { &mut self.singles } else { &mut self.wide }.push(line + 1);
        }
        self.wide.append(usize::from(len % 2), |_| len - 1);
    }

    #[inline(always)]
    unsafe fn tile<const R: usize>(&self, panel: Panel, rows: [*const u8; R]) -> Tile<Avx2, R> {
        let mut sums = [[i32x8::splat(panel.simd, 0); 2]; R];
        // SAFETY: the lists hold lines of the panel, and none of the doubles is its last.
        unsafe {
            for &line in self.doubles.iter() {
                let (own, next) = (self.with_offset(line), self.with_offset(line + 1));
                let (b, next_b) = (panel.line(own.0), panel.line(next.0));
                for row in 0..R {
                    let (a, next_a) = (panel.quad(rows[row], own.1), panel.quad(rows[row], next.1));
                    for half in 0..2 {
                        sums[row][half] +=
                            (pairs(a, b[half]) + pairs(next_a, next_b[half])).pairwise_widening_add();
                    }
                }
            }
            for &line in self.singles.iter() {
                panel.add_line(
                    &mut sums,
                    rows,
                    self.with_offset(line),
                    #[inline(always)]
                    |sums, a, b| sums + pairs(a, b).pairwise_widening_add(),
                );
            }
            for &line in self.wide.iter() {
                panel.add_line(
                    &mut sums,
                    rows,
                    self.with_offset(line),
                    #[inline(always)]
                    |sums, a, b| widened(panel.simd, sums, a, b),
                );
            }
        }
        sums
    }
}

/// The sums of the positive and of the negative weights in each pair, for each vector of a line.
#[inline(always)]
fn reaches([b, c]: [i8x32<Avx2>; 2]) -> [Pairs; 4] {
    let ones = u8x32::splat(b.simd, 1);
    [pairs(ones, b.max(0)), pairs(ones, b.min(0)), pairs(ones, c.max(0)), pairs(ones, c.min(0))]
}

#[inline(always)]
fn fits([up, down, other_up, other_down]: [Pairs; 4]) -> bool {
    !up.max(other_up).max(-down.min(other_down)).simd_gt(REACH).any_true()
}
