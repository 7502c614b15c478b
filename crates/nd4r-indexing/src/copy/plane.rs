//! The two innermost loops of a copy, in portable code.

/// Calls `function::<N, EXACT>` for items of `width` bytes, as [`copy_item`] moves them.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1, true>($($argument),*),
            2 => $function::<2, true>($($argument),*),
            4 => $function::<4, true>($($argument),*),
            8 => $function::<8, true>($($argument),*),
            16 => $function::<16, true>($($argument),*),
            3 => $function::<2, false>($($argument),*),
            5..8 => $function::<4, false>($($argument),*),
            9..16 => $function::<8, false>($($argument),*),
            17..=32 => $function::<16, false>($($argument),*),
            33..=64 => $function::<32, false>($($argument),*),
            _ => $function::<65, false>($($argument),*),
        }
    };
}
pub(crate) use by_width;

/// Copies the first `width` bytes. Short items are one move of `N` bytes or two that overlap, since a call
/// to `memcpy` costs several times as much.
#[inline(always)]
pub(crate) fn copy_item<const N: usize, const EXACT: bool>(width: usize, source: &[u8], target: &mut [u8]) {
    let width = if EXACT { N } else { width };
    let (source, target) = (&source[..width], &mut target[..width]);
    if EXACT || N > 64 {
        target.copy_from_slice(source);
    } else {
        target[..N].copy_from_slice(&source[..N]);
        target[width - N..].copy_from_slice(&source[width - N..]);
    }
}

/// One loop of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of steps.
    pub len: usize,
    /// The bytes of one step in the source.
    pub from: isize,
    /// The bytes of one step in the target.
    pub to: usize,
}

impl Axis {
    /// The loop of one step.
    pub const ONCE: Self = Self { len: 1, from: 0, to: 0 };

    /// The position in the source `steps` after `start`.
    #[inline(always)]
    pub fn source_at(self, start: usize, steps: usize) -> usize {
        start.wrapping_add_signed((steps as isize).wrapping_mul(self.from))
    }

    pub(crate) fn is_denser_than(self, other: Self) -> bool {
        self.from != 0 && self.from.unsigned_abs() < other.from.unsigned_abs()
    }

    /// Copies a line of items from `source[from]` to the start of `target`.
    #[inline]
    pub(crate) fn copy(self, width: usize, source: &[u8], from: usize, target: &mut [u8]) {
        if self.from == width as isize && self.to == width {
            return target[..self.len * width].copy_from_slice(&source[from..][..self.len * width]);
        }
        by_width!(width, copy_line(self, width, source, from, target));
    }
}

/// A rectangle of items. The columns are neighbours in the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plane {
    /// The bytes in an item.
    pub width: usize,
    /// The loop from row to row.
    pub rows: Axis,
    /// The loop along a row.
    pub columns: Axis,
}

impl Plane {
    /// Copies the items, from `source[from]` on, to the start of `target`.
    pub fn copy(&self, source: &[u8], from: usize, target: &mut [u8]) {
        by_width!(self.width, copy_plane(self, source, from, target));
    }
}

fn copy_plane<const N: usize, const EXACT: bool>(
    plane: &Plane,
    source: &[u8],
    from: usize,
    target: &mut [u8],
) {
    let Plane { width, rows, columns } = *plane;
    let is_packed = columns.to == width && rows.to == columns.len * width && rows.len.min(columns.len) > 1;
    // Broadcasts have short rows as a rule, and setting up a line for each would cost more than the copy.
    if is_packed && rows.from == 0 {
        copy_line::<N, EXACT>(columns, width, source, from, target);
        return repeat(&mut target[..rows.len * rows.to], rows.to);
    } else if is_packed && columns.from == 0 && EXACT {
        let slots = target[..rows.len * rows.to].as_chunks_mut::<N>().0;
        for (row, slots) in slots.chunks_exact_mut(columns.len).enumerate() {
            slots.fill(source[rows.source_at(from, row)..].as_chunks::<N>().0[0]);
        }
        return;
    }
    // Tiles keep the cache lines that one line of items touches until the next line uses the rest of them.
    let (along, across, tile) = if columns.len < 12 && rows.len > columns.len && width <= 64 {
        (rows, columns, 128)
    } else {
        (columns, rows, if rows.is_denser_than(columns) && width < 64 { 64 } else { columns.len })
    };
    for band in (0..across.len).step_by(256) {
        for first in (0..along.len).step_by(tile) {
            let line = Axis { len: tile.min(along.len - first), ..along };
            for index in band..across.len.min(band + 256) {
                let from = across.source_at(along.source_at(from, first), index);
                copy_line::<N, EXACT>(
                    line,
                    width,
                    source,
                    from,
                    &mut target[first * along.to + index * across.to..],
                );
            }
        }
    }
}

#[inline]
fn copy_line<const N: usize, const EXACT: bool>(
    line: Axis,
    width: usize,
    source: &[u8],
    from: usize,
    target: &mut [u8],
) {
    let (width, gap) = (if EXACT { N } else { width }, line.from.unsigned_abs());
    let copy = |source: &[u8], target: &mut [u8]| copy_item::<N, EXACT>(width, source, target);
    let mut done = 0;
    if EXACT && line.to == N && (gap == 0 || line.from == -(N as isize)) {
        let slots = target[..line.len * N].chunks_exact_mut(N);
        if gap == 0 {
            let item = &source[from..][..N];
            return slots.for_each(|slot| copy(item, slot));
        }
        let items = source[from + N - line.len * N..from + N].rchunks_exact(N);
        return items.zip(slots).for_each(|(item, slot)| copy(item, slot));
    } else if line.len >= 16 && (gap >= width || gap == 0) && line.to >= width {
        // Chunks need no bounds check for each item. The last item has no whole chunk.
        done = line.len - 1;
        let slots = target[..done * line.to].chunks_exact_mut(line.to);
        if gap == 0 {
            let item = &source[from..][..width];
            slots.for_each(|slot| copy(item, slot));
        } else if line.from > 0 {
            let (source, target) = (&source[from..][..done * gap], &mut target[..done * line.to]);
            // Constant steps let the compiler unroll and shuffle. These are the ones of pairs and of pixels.
            match (EXACT && N <= 8 && (gap | line.to).is_multiple_of(N), gap / N, line.to / N) {
                (true, 2, 1) => copy_stepped::<N, 2, 1>(source, target),
                (true, 1, 2) => copy_stepped::<N, 1, 2>(source, target),
                (true, 3, 1) => copy_stepped::<N, 3, 1>(source, target),
                (true, 1, 3) => copy_stepped::<N, 1, 3>(source, target),
                _ => {
                    let slots = target.chunks_exact_mut(line.to);
                    source.chunks_exact(gap).zip(slots).for_each(|(item, slot)| copy(item, slot));
                }
            }
        } else {
            let items = source[from + width - done * gap..from + width].rchunks_exact(gap);
            items.zip(slots).for_each(|(item, slot)| copy(&item[gap - width..], slot));
        }
    }
    (done..line.len)
        .for_each(|index| copy(&source[line.source_at(from, index)..], &mut target[index * line.to..]));
}

/// Copies every `FROM`th item of `N` bytes to every `TO`th place.
#[inline(always)]
fn copy_stepped<const N: usize, const FROM: usize, const TO: usize>(source: &[u8], target: &mut [u8]) {
    let items = source.as_chunks::<N>().0.as_chunks::<FROM>().0;
    let slots = target.as_chunks_mut::<N>().0.as_chunks_mut::<TO>().0;
    items.iter().zip(slots).for_each(|(item, slot)| slot[0] = item[0]);
}

/// Fills `bytes` with copies of its first `period` bytes, in pieces that double while they fit in the cache.
fn repeat(bytes: &mut [u8], period: usize) {
    let (mut done, mut piece) = (period, period);
    while done < bytes.len() {
        bytes.copy_within(..piece.min(bytes.len() - done), done);
        done += piece;
        if done <= 8 << 10 {
            piece = done;
        }
    }
}
