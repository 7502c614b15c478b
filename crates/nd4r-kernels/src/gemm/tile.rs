//! The inner loop of floating-point products: a tile of the output, held in registers.

use std::{array, ops::Range};

use fearless_simd::{Simd, SimdFloatElement, prelude::*};

use super::{Clamp, GROUP, LINE, TILE_ROWS, epilogue::clamp};
use crate::{Isa, simd::dispatch};

/// `f32` or `f64`.
pub(crate) trait Real: SimdFloatElement + bytemuck::Pod + Send + Sync {
    fn nearest(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }
}

/// Some rows times some panels, over part of the depth. Distances are in bytes.
///
/// A strip is *valid* if all that it describes can be read, and its output written by this thread alone.
/// Lines of `b` are read up to the end of the vector that holds the last column.
pub(super) struct Strip<'a> {
    pub a: *const u8,
    /// Where each row starts, from `a`.
    pub rows: &'a [isize],
    /// Where each contiguous piece of a row starts, from the start of the row.
    pub segments: &'a [isize],
    /// The elements in a segment.
    pub run: usize,
    pub b: Panels,
    pub fetch: Fetch,
    /// The bytes of each row to compute, from the starts of `b`, `out` and the addends. The first begins a line.
    pub columns: Range<usize>,
    pub out: Rows,
    pub addends: &'a [Rows],
    /// As in the plan, if the strip ends the depth.
    pub factor: Option<usize>,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only AVX2 has 16-bit sums"))]
    pub stretch: Option<super::quads::Stretch>,
    pub clamp: Option<Clamp>,
}

/// What is brought into the cache while a strip is computed. No address need be valid.
#[derive(Clone, Copy)]
pub(super) enum Fetch {
    Nothing,
    /// What lies so far beyond each line that is read. For a single tile, which uses each line once.
    Beyond(usize),
    /// The next packed panels, and after the last ones these. The tiles share the work, so that weights
    /// which come from main memory cost no waiting.
    Next(*const u8),
}

/// Columns of the right operand.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub start: *const u8,
    pub depth_step: isize,
    pub panel_step: isize,
}

impl Panels {
    #[inline(always)]
    pub fn packed(start: *const u8, depth: usize) -> Self {
        Self { start, depth_step: LINE as isize, panel_step: (depth * LINE) as isize }
    }

    /// The distance to byte `column` of a row.
    #[inline(always)]
    pub fn distance(&self, column: usize) -> isize {
        (column / LINE) as isize * self.panel_step + (column % LINE) as isize
    }
}

/// Evenly spaced rows.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: *mut u8,
    pub step: usize,
}

impl Rows {
    #[inline(always)]
    pub fn of(bytes: &mut [u8], step: usize) -> Self {
        Self { start: bytes.as_mut_ptr(), step }
    }

    /// The rows that start at this byte of this one.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { start: self.at(row, column), ..self }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut u8 {
        self.start.wrapping_add(row * self.step + column)
    }

    #[inline(always)]
    fn prefetch<const R: usize>(self, row: usize, column: usize, lines: usize) {
        let mut at = self.at(row, column);
        for _ in 0..R {
            (0..lines).for_each(|line| prefetch(at.wrapping_add(line * LINE)));
            at = at.wrapping_add(self.step);
        }
    }
}

/// The bytes of a row that one pass over `rows` rows covers.
pub(super) fn tile_width(isa: Isa, rows: usize) -> usize {
    let vector = isa.vector_bytes();
    (vector * most_vectors(vector, rows.min(TILE_ROWS))).min(GROUP)
}

/// One or two rows take wide tiles, which give them enough independent sums and several streams from memory.
const fn most_vectors(vector_bytes: usize, rows: usize) -> usize {
    let has_32_registers = vector_bytes == 64 || cfg!(target_arch = "aarch64");
    match rows {
        1 if vector_bytes < 64 => 8,
        1 | 2 => 4,
        _ if has_32_registers => 4,
        _ => 2,
    }
}

/// # Safety
/// The strip must be valid for `T`.
pub(super) unsafe fn multiply<T: Real>(isa: Isa, strip: &Strip<'_>) {
    // Rows are shared out evenly, since a last tile of one or two would leave the multipliers waiting.
    let rows = strip.rows.len();
    let tiles = rows.div_ceil(TILE_ROWS) as u32;
    let (short, tall_tiles) = ((rows as u32 / tiles) as usize, (rows as u32 % tiles) as usize);
    let boundary = tall_tiles * (short + 1);
    let vector = isa.vector_bytes();
    let (b, widest) =
        (strip.b, (vector * most_vectors(vector, short + 1 - usize::from(boundary == 0))).min(GROUP));
    let share = (LINE as u32).div_ceil(tiles) as isize;
    let mut column = strip.columns.start;
    while column < strip.columns.end {
        let vectors = (widest.min(strip.columns.end - column) >> vector.ilog2()).max(1).ilog2();
        let (own, next) = (
            b.start.wrapping_offset(b.distance(column)),
            (column + (vector << vectors)).next_multiple_of(LINE),
        );
        let mut ahead = match strip.fetch {
            Fetch::Nothing => Ahead { at: own, step: 0 },
            Fetch::Beyond(distance) => Ahead { at: own.wrapping_add(distance), step: b.depth_step },
            Fetch::Next(after) if next >= strip.columns.end => Ahead { at: after, step: share },
            Fetch::Next(_) => Ahead { at: b.start.wrapping_offset(b.distance(next)), step: share },
        };
        for (height, rows) in [(short + 1, 0..boundary), (short, boundary..rows)] {
            macro_rules! by_shape {
                ($($height:literal: $($vectors:literal)*;)*) => {
                    match (height, 1 << vectors) {
                        _ if rows.is_empty() => {}
                        // SAFETY: the tiles lie within the strip.
                        $($(($height, $vectors) => unsafe {
                            tiles_of::<T, $height, $vectors>(isa, strip, rows, column, &mut ahead)
                        },)*)*
                        _ => unreachable!("no tile has this shape"),
                    }
                };
            }
            by_shape! { 1: 1 2 4 8; 2: 1 2 4; 3: 1 2 4; 4: 1 2 4; 5: 1 2 4; 6: 1 2 4; }
        }
        column += vector << vectors;
    }
}

/// The next address to fetch, which moves on with each line that is read.
#[derive(Clone, Copy)]
struct Ahead {
    at: *const u8,
    step: isize,
}

#[inline(never)]
unsafe fn tiles_of<T: Real, const R: usize, const V: usize>(
    isa: Isa,
    strip: &Strip<'_>,
    rows: Range<usize>,
    column: usize,
    ahead: &mut Ahead,
) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(isa, simd => unsafe { tiles::<_, T, R, V>(simd, strip, rows, column, ahead) });
}

#[inline(always)]
unsafe fn tiles<S: Simd, T: Real, const R: usize, const V: usize>(
    simd: S,
    strip: &Strip<'_>,
    rows: Range<usize>,
    column: usize,
    ahead: &mut Ahead,
) {
    if const { V > most_vectors(S::u8s::LEN, R) } {
        unreachable!("the tile does not fit the registers");
    }
    let (mut first, lines) = (rows.start, (V * S::u8s::LEN).div_ceil(LINE));
    for rows in strip.rows[rows].as_chunks::<R>().0 {
        strip.out.prefetch::<R>(first, column, lines);
        for addend in strip.addends {
            if addend.step != 0 && addend.start != strip.out.start {
                addend.prefetch::<R>(first, column, lines);
            }
        }
        // SAFETY: the tile lies within a valid strip.
        unsafe {
            let sums = accumulate::<S, T, R, V>(simd, strip, rows, column, ahead);
            if V == 1 && strip.columns.end - column < S::u8s::LEN {
                // A copy, since sums whose address is taken would not stay in registers.
                let mut lines = [[0; LINE]; R];
                for (line, sums) in lines.iter_mut().zip(sums) {
                    store(sums[0], line.as_mut_ptr());
                }
                finish_edge::<T>(strip, first, column, &lines);
            } else {
                finish::<S, T, R, V>(simd, strip, first, column, sums);
            }
        }
        first += R;
    }
}

#[inline(always)]
unsafe fn accumulate<S: Simd, T: Real, const R: usize, const V: usize>(
    simd: S,
    strip: &Strip<'_>,
    rows: &[isize; R],
    column: usize,
    ahead: &mut Ahead,
) -> [[T::Native<S>; V]; R] {
    let (panels, width, zero) = (strip.b, S::u8s::LEN, T::Native::<S>::splat(simd, T::default()));
    let (mut sums, Ahead { at: mut next, step }) = ([[zero; V]; R], *ahead);
    let mut b = panels.start.wrapping_offset(panels.distance(column));
    for &segment in strip.segments {
        let a: [*const T; R] = array::from_fn(|row| strip.a.wrapping_offset(rows[row] + segment).cast());
        // Unrolling gains nothing, since the multipliers are the limit, and makes the compiler spill sums.
        for k in 0..strip.run {
            let mut line = [zero; V];
            for (index, vector) in line.iter_mut().enumerate() {
                let distance = panels.distance(index * width);
                // SAFETY: a valid strip has a line of each panel for each element of a row.
                *vector = unsafe { load(simd, b.wrapping_offset(distance)) };
                // One row reads several streams, which the hardware fetches faster if it is left alone.
                if R > 1 && (index * width).is_multiple_of(LINE) {
                    prefetch(next.wrapping_offset(distance));
                }
            }
            for row in 0..R {
                // SAFETY: the index is below `run`.
                let factor = T::Native::<S>::splat(simd, unsafe { a[row].add(k).read_unaligned() });
                for index in 0..V {
                    sums[row][index] = factor.mul_add(line[index], sums[row][index]);
                }
            }
            (b, next) = (b.wrapping_offset(panels.depth_step), next.wrapping_offset(step));
        }
    }
    ahead.at = next;
    sums
}

#[inline(always)]
unsafe fn finish<S: Simd, T: Real, const R: usize, const V: usize>(
    simd: S,
    strip: &Strip<'_>,
    first: usize,
    column: usize,
    mut sums: [[T::Native<S>; V]; R],
) {
    let width = S::u8s::LEN;
    for addend in strip.addends {
        let mut at = addend.at(first, column);
        for sums in &mut sums {
            for (index, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the tile lies within a valid strip.
                *sum += unsafe { load::<S, T::Native<S>>(simd, at.add(index * width)) };
            }
            at = at.wrapping_add(addend.step);
        }
    }
    if let Some(bounds) = strip.clamp {
        clamp::<S, T, R, V>(simd, &mut sums, bounds);
    }
    let (mut at, step) = (strip.out.at(first, column), strip.out.step);
    for sums in sums {
        for (index, sum) in sums.into_iter().enumerate() {
            // SAFETY: the tile lies within a valid strip.
            unsafe { store(sum, at.add(index * width)) };
        }
        at = at.wrapping_add(step);
    }
}

/// Finishes the ends of some rows, from byte `column` on, which are less than a vector.
#[inline(never)]
unsafe fn finish_edge<T: Real>(strip: &Strip<'_>, first: usize, column: usize, sums: &[[u8; LINE]]) {
    let (out, addends) = (strip.out, strip.addends);
    for at in (0..strip.columns.end - column).step_by(size_of::<T>()) {
        for (row, sums) in (first..).zip(sums) {
            // SAFETY: the element lies within a vector, and within a valid strip.
            unsafe {
                let read = |address: *const u8| address.cast::<T>().read_unaligned();
                let mut sum = read(sums.as_ptr().add(at));
                addends.iter().for_each(|addend| sum += read(addend.at(row, column + at)));
                out.at(row, column + at)
                    .cast::<T>()
                    .write_unaligned(strip.clamp.map_or(sum, |it| it.of(sum)));
            }
        }
    }
}

/// # Safety
/// A whole vector must be readable at `address`.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, address: *const u8) -> V {
    // SAFETY: the caller's promise. The lanes are numbers, so any bytes will do.
    V::load_array(simd, unsafe { address.cast::<V::Array>().read_unaligned() })
}

/// # Safety
/// A whole vector must be the caller's to write at `address`.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, address: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { address.cast::<V::Array>().write_unaligned(vector.to_array()) };
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
