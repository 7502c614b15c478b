//! Elements picked by arrays of indices: the one shape that every gather and scatter takes.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Error, Layout, Result, Shape, copy::by_size, element_count, resolve_index};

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
        picks.add_key(0, indices, data, axis, axis);
        Ok(picks)
    }

    fn new(outer: Layout, base: Layout, inner: Layout) -> Result<Self> {
        let shape: Shape = [&outer, &base, &inner].iter().flat_map(|part| part.shape()).copied().collect();
        element_count(&shape)?;
        let relative = |layout: Layout| Layout { offset: 0, ..layout.coalesced() };
        Ok(Self {
            shape,
            outer: outer.coalesced(),
            base: relative(base),
            inner: relative(inner),
            keys: SmallVec::new(),
        })
    }

    /// `named` is what errors call the axis.
    fn add_key(&mut self, array: usize, indices: &Layout, data: &Layout, axis: usize, named: usize) {
        let (size, stride) = (data.shape[axis], data.strides[axis]);
        self.keys.push(Key { array, layout: indices.coalesced(), axis: named, size, stride });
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

    /// Fills the table, or its part from entry `first`. `arrays` are the buffers of the index arrays.
    pub fn resolve(&self, arrays: &[&[i64]], first: usize, table: &mut [isize]) -> Result<()> {
        each_run(&self.base, first, table, |start, step, entries| {
            (0..).zip(entries).for_each(|(i, entry)| *entry = start as isize + i * step);
            Ok(())
        })?;
        for &Key { array, ref layout, axis, size, stride } in &self.keys {
            each_run(layout, first, table, |start, step, entries| {
                for (i, entry) in (0..).zip(entries) {
                    let index = arrays[array][start.wrapping_add_signed(i * step)];
                    *entry += resolve_index(index, axis, size)? as isize * stride;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Fills `target` with the picked elements of `size` bytes in row-major order, from element `first`.
    pub fn read(&self, size: usize, source: &[u8], table: &[isize], first: usize, target: &mut [u8]) {
        by_size!(size, read_sized(self, source, table, first, target));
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
        for (start, count) in self.outer.runs(elements.start / row..elements.end.div_ceil(row)) {
            for base in (0..count as isize).map(|i| start.wrapping_add_signed(i * step)) {
                let taken = left.min(row - skipped);
                if flat && taken == row {
                    visit(base, table, block);
                } else {
                    self.walk_part(base, table, skipped..skipped + taken, &mut visit);
                }
                (skipped, left) = (0, left - taken);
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

fn read_sized<const N: usize>(
    picks: &Picks,
    source: &[u8],
    table: &[isize],
    first: usize,
    target: &mut [u8],
) {
    let (source, mut target) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
    let step = picks.step();
    picks.walk(table, first..first + target.len(), |base, offsets, len| {
        let runs = target.split_off_mut(..offsets.len() * len).expect("the walk covers the target exactly");
        let starts = offsets.iter().map(|&offset| base.wrapping_add_signed(offset));
        if len == 1 {
            return runs.iter_mut().zip(starts).for_each(|(slot, start)| *slot = source[start]);
        }
        for (run, start) in runs.chunks_exact_mut(len).zip(starts) {
            match step {
                1 => run.copy_from_slice(&source[start..start + len]),
                _ => (0..).zip(run).for_each(|(i, slot)| *slot = source[start.wrapping_add_signed(i * step)]),
            }
        }
    });
}
