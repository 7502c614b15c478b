//! Elements picked by arrays of indices: the one shape that every gather and scatter takes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{
    Error, Layout, Result, Shape, broadcast_shapes,
    copy::{self, Axis, by_width, copy_item},
    element_count, mask, resolve_index,
};

/// The elements of a buffer that some index arrays pick.
///
/// The result has three groups of axes: those before the picked ones, those of the index arrays, and those
/// after. Its element `[o, t, i]` lies at `outer[o] + table[t] + inner[i]`. The picks depend on layouts
/// alone. The table comes from the indices by [`resolve`](Self::resolve), which finds any bad index before
/// an element is touched.
///
/// ```
/// use nd4r_indexing::{Layout, Picks};
///
/// let (letters, columns) = (b"abcdef", [2, -3]);
/// let picks = Picks::along(&Layout::contiguous(&[2, 3])?, 1, &Layout::contiguous(&[2])?)?;
/// let (mut table, mut picked) = ([0; 2], [0; 4]);
/// picks.resolve(&[&columns], 0, &mut table)?;
/// picks.read(1, letters, &table, 0, &mut picked);
/// assert_eq!(&picked, b"cafd");
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Picks {
    shape: Shape,
    outer: Layout,
    /// The part of the table that does not depend on the indices. Like `inner`, it starts from 0.
    base: Layout,
    inner: Layout,
    keys: SmallVec<[Key; 1]>,
    /// For each mask, the axes that it covers, starting from 0, and how many elements it picks.
    masks: SmallVec<[(Layout, usize); 1]>,
}

/// An array of indices into one axis.
#[derive(Clone, Debug)]
struct Key {
    array: usize,
    /// Over the table's shape.
    layout: Layout,
    axis: usize,
    size: usize,
    stride: isize,
}

impl Picks {
    /// NumPy's `take`: the axes of `indices` replace `axis`.
    pub fn along(data: &Layout, axis: usize, indices: &Layout) -> Result<Self> {
        check_axis(data, axis)?;
        let base = Layout::scalar().broadcast_to(indices.shape())?;
        let mut picks = Self::new(data.of_axes(0..axis), base, data.of_axes(axis + 1..data.rank()))?;
        picks.add_key(0, indices, data, axis);
        Ok(picks)
    }

    /// NumPy's `take_along_axis` and ONNX's `GatherElements`: each index stands in for its own position on
    /// `axis`. On the other axes the two either `broadcast`, or the indices cover a corner of the data.
    pub fn elements(data: &Layout, axis: usize, indices: &Layout, broadcast: bool) -> Result<Self> {
        check_axis(data, axis)?;
        let mut base = data.clone();
        (base.shape[axis], base.strides[axis]) = (1, 0);
        let fits = |other: usize| broadcast || other == axis || indices.shape[other] <= data.shape[other];
        if indices.rank() != data.rank() || !(0..data.rank()).all(fits) {
            return Err(mismatch(
                data,
                indices,
                "the ranks must be equal, and no other axis of the indices longer",
            ));
        } else if broadcast {
            base = base.broadcast_to(&broadcast_shapes(base.shape(), indices.shape())?)?;
        } else {
            base.shape = indices.shape.clone();
        }
        let indices = indices.broadcast_to(base.shape())?;
        // An index that is repeated along the last axes picks a whole block.
        let varies =
            |&other: &usize| other == axis || indices.shape[other] != 1 && indices.strides[other] != 0;
        let picked =
            (0..data.rank()).rfind(varies).filter(|_| !base.is_empty()).map_or(data.rank(), |last| last + 1);
        let mut picks =
            Self::new(data.of_axes([]), base.of_axes(0..picked), base.of_axes(picked..data.rank()))?;
        picks.add_key(0, &indices.of_axes(0..picked), data, axis);
        Ok(picks)
    }

    /// ONNX's `GatherND`: the last axis of `indices` holds a point's coordinates on the first axes of the
    /// data, after `batch` axes that the two share.
    pub fn points(data: &Layout, indices: &Layout, batch: usize) -> Result<Self> {
        let (&coordinates, points) = indices.shape.split_last().unwrap_or((&0, &[]));
        if batch >= indices.rank() || batch.saturating_add(coordinates) > data.rank() {
            return Err(mismatch(
                data,
                indices,
                "the batch axes and the coordinates need more axes than there are",
            ));
        } else if points[..batch] != data.shape[..batch] {
            return Err(mismatch(data, indices, "the batch axes differ"));
        }
        let mut base = data.of_axes(0..batch);
        points[batch..].iter().for_each(|&size| base.push(size, 0));
        let mut picks = Self::new(data.of_axes([]), base, data.of_axes(batch + coordinates..data.rank()))?;
        for (column, axis) in (0..).zip(batch..batch + coordinates) {
            picks.add_key(0, &indices.clone().select(points.len(), column)?, data, axis);
        }
        Ok(picks)
    }

    /// Makes errors call the picked axis by another number, for data that was permuted.
    pub fn calling_the_axis(mut self, axis: usize) -> Self {
        self.keys.iter_mut().for_each(|key| key.axis = axis);
        self
    }

    pub(crate) fn new(outer: Layout, base: Layout, inner: Layout) -> Result<Self> {
        let shape: Shape = [&outer, &base, &inner].iter().flat_map(|part| part.shape()).copied().collect();
        element_count(&shape)?;
        Ok(Self {
            shape,
            outer: outer.coalesced(),
            base: relative(base),
            inner: relative(inner),
            keys: SmallVec::new(),
            masks: SmallVec::new(),
        })
    }

    pub(crate) fn add_key(&mut self, array: usize, indices: &Layout, data: &Layout, axis: usize) {
        let (size, stride) = (data.shape[axis], data.strides[axis]);
        self.keys.push(Key { array, layout: indices.coalesced(), axis, size, stride });
    }

    pub(crate) fn add_mask(&mut self, covered: Layout, count: usize) {
        self.masks.push((relative(covered), count));
    }

    /// The shape of the result.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of entries in the table.
    #[inline]
    pub fn table_len(&self) -> usize {
        self.base.len()
    }

    /// Fills the table, or its part from entry `first`. `arrays` are the buffers of the integer arrays.
    /// If there are masks, [`add_masks`](Self::add_masks) completes it.
    pub fn resolve(&self, arrays: &[&[i64]], first: usize, table: &mut [isize]) -> Result<()> {
        if self.base.strides().iter().all(|&stride| stride == 0) {
            table.fill(0);
        } else {
            each_run(&self.base, first, table, |start, step, entries| {
                let positions = (0..).map(|i: isize| (start as isize).wrapping_add(i.wrapping_mul(step)));
                entries.iter_mut().zip(positions).for_each(|(entry, position)| *entry = position);
                Ok(())
            })?;
        }
        for &Key { array, ref layout, axis, size, stride } in &self.keys {
            let array = arrays[array];
            each_run(layout, first, table, |start, step, entries| {
                let mut indices =
                    (0..entries.len() as isize).map(|i| array[start.wrapping_add_signed(i * step)]);
                let in_range = match (step, stride) {
                    (1, 1) => add_offsets(entries, array[start..].iter().copied(), size, 1),
                    (1, _) => add_offsets(entries, array[start..].iter().copied(), size, stride),
                    _ => add_offsets(entries, indices.clone(), size, stride),
                };
                if in_range {
                    Ok(())
                } else {
                    indices.try_for_each(|index| resolve_index(index, axis, size).map(drop))
                }
            })?;
        }
        Ok(())
    }

    /// If the result is nothing but one block for each entry, the number of elements in a block. Any part of
    /// the table is then a table of its own, for its part of the result.
    pub fn lone_block(&self) -> Option<usize> {
        (self.outer.len() == 1 && self.masks.is_empty()).then(|| self.inner.len())
    }

    /// Completes the whole table with the masks, which must pick as many elements as they were said to.
    pub fn add_masks(&self, masks: &[&[u8]], table: &mut [isize]) {
        for (&(ref covered, count), flags) in
            self.masks.iter().zip(masks).filter(|((_, count), _)| *count > 0)
        {
            let mut done = 0;
            mask::positions(flags, covered, 0, &mut |positions| {
                for row in table.chunks_exact_mut(count) {
                    row[done..].iter_mut().zip(positions).for_each(|(entry, position)| *entry += position);
                }
                done += positions.len();
            });
        }
    }

    /// The axes that each mask covers. With one mask and no other array, the table is just the
    /// [positions](mask::positions) that it picks from these.
    pub fn masked(&self) -> impl Iterator<Item = &Layout> {
        self.masks.iter().map(|(covered, _)| covered)
    }

    /// Fills `target` with the picked elements of `size` bytes in row-major order, from element `first`.
    pub fn read(&self, size: usize, source: &[u8], table: &[isize], first: usize, mut target: &mut [u8]) {
        let step = self.step();
        self.walk(table, first..first + target.len() / size, |base, offsets, len| {
            let width = len * size;
            let runs =
                target.split_off_mut(..offsets.len() * width).expect("the walk covers the target exactly");
            if len == 1 || step == 1 {
                return by_width!(width, read_items(width, source, (base, offsets, size), runs));
            }
            let starts = starts(base, offsets, size);
            let line = Axis { len, from: step * size as isize, to: size };
            starts
                .zip(runs.chunks_exact_mut(width))
                .for_each(|(start, run)| line.copy(size, source, start, run));
        });
    }

    /// Overwrites the picked elements of `target` with those of `values`, a layout of the result's shape
    /// over `source`. Where an element is picked twice, the last value stays.
    pub fn write(&self, size: usize, source: &[u8], values: &Layout, table: &[isize], target: &mut [u8]) {
        let step = self.step();
        copy::in_blocks(size, source, values, &mut |first, mut block| {
            self.walk(table, first..first + block.len() / size, |base, offsets, len| {
                let width = len * size;
                let runs =
                    block.split_off(..offsets.len() * width).expect("the walk covers the block exactly");
                if len == 1 || step == 1 {
                    return by_width!(width, write_items(width, runs, (base, offsets, size), target));
                }
                let starts = starts(base, offsets, size);
                let (to, last) = (step.unsigned_abs() * size, if step < 0 { len - 1 } else { 0 });
                let line = Axis { len, from: if step < 0 { -(size as isize) } else { size as isize }, to };
                for (start, run) in starts.zip(runs.chunks_exact(width)) {
                    line.copy(size, run, last * size, &mut target[start - last * to..]);
                }
            });
        });
    }

    /// Calls `visit` with the position of each of these `elements` of the result, in row-major order.
    #[inline]
    pub fn for_each_position(&self, table: &[isize], elements: Range<usize>, mut visit: impl FnMut(usize)) {
        let step = self.step();
        self.walk(table, elements, |base, offsets, len| {
            for start in starts(base, offsets, 1) {
                (0..len as isize).for_each(|i| visit(start.wrapping_add_signed(i * step)));
            }
        });
    }

    /// The distance between neighbours in the runs of [`walk`](Self::walk).
    #[inline]
    pub fn step(&self) -> isize {
        self.inner.step()
    }

    /// Visits `elements` of the result in row-major order. `visit(base, offsets, len)` stands for one run of
    /// `len` elements from `base + offset`, for each of the offsets.
    #[inline]
    pub fn walk(
        &self,
        table: &[isize],
        elements: Range<usize>,
        mut visit: impl FnMut(usize, &[isize], usize),
    ) {
        if elements.is_empty() {
            return;
        }
        let (block, flat, step) = (self.inner.len(), self.inner.rank() == 1, self.outer.step());
        let row = block * table.len();
        let (mut skipped, mut left) = (elements.start % row, elements.len());
        // A short table is repeated for several rows, so that a visit has enough to do.
        let together = if flat && row <= 16 && left >= 1024 { GROUP / table.len() } else { 0 };
        let repeated = (together > 0).then(|| repeat(table, step));
        for (start, count) in self.outer.runs(elements.start / row..elements.end.div_ceil(row)) {
            let mut done = 0;
            while done < count {
                let (base, mut taken) =
                    (start.wrapping_add_signed(done as isize * step), left.min(row - skipped));
                let rows =
                    if taken == row && together > 0 { together.min(count - done).min(left / row) } else { 1 };
                if flat && taken == row {
                    visit(
                        base,
                        repeated.as_ref().map_or(table, |repeated| &repeated[..rows * table.len()]),
                        block,
                    );
                    taken *= rows;
                } else {
                    self.walk_part(base, table, skipped..skipped + taken, &mut visit);
                }
                (skipped, left, done) = (0, left - taken, done + rows);
            }
        }
    }

    fn walk_part(
        &self,
        base: usize,
        table: &[isize],
        Range { start: mut next, end }: Range<usize>,
        visit: &mut dyn FnMut(usize, &[isize], usize),
    ) {
        let block = self.inner.len();
        while next < end {
            let (entry, within) = (next / block, next % block);
            let whole = if within == 0 && self.inner.rank() == 1 { (end - next) / block } else { 0 };
            if whole > 0 {
                visit(base, &table[entry..entry + whole], block);
                next += whole * block;
                continue;
            }
            for (start, len) in self.inner.runs(within..within + end - next) {
                visit(base.wrapping_add(start), &table[entry..=entry], len);
                next += len;
            }
        }
    }
}

/// The entries in a repeated table.
const GROUP: usize = 128;

fn repeat(table: &[isize], step: isize) -> [isize; GROUP] {
    let mut repeated = [0; GROUP];
    for (row, entries) in (0isize..).zip(repeated.chunks_mut(table.len())) {
        entries
            .iter_mut()
            .zip(table)
            .for_each(|(entry, offset)| *entry = offset.wrapping_add(row.wrapping_mul(step)));
    }
    repeated
}

fn check_axis(data: &Layout, axis: usize) -> Result<()> {
    let rank = data.rank();
    if axis < rank { Ok(()) } else { Err(Error::AxisOutOfRange { axis: axis as isize, rank }) }
}

/// Pairs each run of `layout`, from element `first`, with its entries of the table.
#[inline]
fn each_run(
    layout: &Layout,
    first: usize,
    mut table: &mut [isize],
    mut visit: impl FnMut(usize, isize, &mut [isize]) -> Result<()>,
) -> Result<()> {
    layout.runs(first..first + table.len()).try_for_each(|(start, len)| {
        visit(start, layout.step(), table.split_off_mut(..len).expect("runs cover the table exactly"))
    })
}

/// Says whether every index was in range. That is gathered in a sign bit, so the loop has no branch.
#[inline(always)]
fn add_offsets(
    entries: &mut [isize],
    indices: impl Iterator<Item = i64>,
    size: usize,
    stride: isize,
) -> bool {
    let (size, mut signs) = (size as i64, 0);
    for (entry, index) in entries.iter_mut().zip(indices) {
        let position = index.wrapping_add(size & (index >> 63));
        signs |= position | size.wrapping_sub(1).wrapping_sub(position);
        *entry = entry.wrapping_add((position as isize).wrapping_mul(stride));
    }
    signs >= 0
}

fn relative(layout: Layout) -> Layout {
    Layout { offset: 0, ..layout.coalesced() }
}

fn mismatch(data: &Layout, indices: &Layout, why: &'static str) -> Error {
    Error::Indices { indices: indices.shape.to_vec(), shape: data.shape.to_vec(), why }
}

#[inline(always)]
fn starts(base: usize, offsets: &[isize], size: usize) -> impl Iterator<Item = usize> + '_ {
    offsets.iter().map(move |&offset| base.wrapping_add_signed(offset).wrapping_mul(size))
}

fn read_items<const N: usize, const EXACT: bool>(
    width: usize,
    source: &[u8],
    (base, offsets, size): (usize, &[isize], usize),
    target: &mut [u8],
) {
    // Told that an item is one element, the compiler drops a multiplication and a bounds check.
    if EXACT && size == N {
        let (items, slots) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
        return slots
            .iter_mut()
            .zip(offsets)
            .for_each(|(slot, &offset)| *slot = items[base.wrapping_add_signed(offset)]);
    }
    for (slot, start) in
        target.chunks_exact_mut(if EXACT { N } else { width }).zip(starts(base, offsets, size))
    {
        copy_item::<N, EXACT>(width, &source[start..], slot);
    }
}

fn write_items<const N: usize, const EXACT: bool>(
    width: usize,
    source: &[u8],
    (base, offsets, size): (usize, &[isize], usize),
    target: &mut [u8],
) {
    if EXACT && size == N {
        let (items, slots) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
        return items
            .iter()
            .zip(offsets)
            .for_each(|(item, &offset)| slots[base.wrapping_add_signed(offset)] = *item);
    }
    for (item, start) in source.chunks_exact(if EXACT { N } else { width }).zip(starts(base, offsets, size)) {
        copy_item::<N, EXACT>(width, item, &mut target[start..]);
    }
}
