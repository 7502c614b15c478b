//! Applies an index to a layout, by NumPy's rules for where each axis of the result goes.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Index, Literal, NDIndex, Values};
use crate::{Error, Layout, MAX_RANK, Picks, Result, Shape, broadcast_shapes, mask};

/// What must be known of an array in an index to tell the shape of the result.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// Integers with this layout.
    Integers(&'a Layout),
    /// A [mask](crate::mask).
    Mask {
        /// Its shape, which is that of the axes it covers.
        shape: &'a [usize],
        /// How many elements it picks.
        count: usize,
    },
}

impl<A> Index<A> {
    /// The view of `layout` that a basic index selects, in time that does not depend on its size.
    pub fn view(&self, layout: &Layout) -> Result<Layout> {
        if self.arrays().next().is_some() {
            return Err(Error::NotAView);
        }
        Ok(self.sort_axes(layout, &[])?.kept)
    }

    /// The elements of `layout` that any index picks. `keys` describes each of its [arrays](Self::arrays).
    ///
    /// # Panics
    /// If there is not one key for each array.
    pub fn picks(&self, layout: &Layout, keys: &[Key<'_>]) -> Result<Picks> {
        assert_eq!(self.arrays().count(), keys.len(), "each array needs a key");
        let Sorted { kept, covered, place } = self.sort_axes(layout, keys)?;
        let shape = keys.iter().try_fold(Shape::new(), |shape, key| match key {
            Key::Integers(indices) => broadcast_shapes(&shape, indices.shape()),
            Key::Mask { count, .. } => broadcast_shapes(&shape, &[*count]),
        })?;
        // Where the arrays add no axis any place is right, and this one gives the longest runs.
        let place = if shape.is_empty() { 0 } else { place };
        let base = Layout::scalar().broadcast_to(&shape)?;
        let mut picks = Picks::new(kept.of_axes(0..place), base, kept.of_axes(place..kept.rank()))?;
        let mut integer_arrays = 0;
        for (key, axes) in keys.iter().zip(covered) {
            match *key {
                Key::Integers(indices) => {
                    picks.add_key(integer_arrays, &indices.broadcast_to(&shape)?, layout, axes.start);
                    integer_arrays += 1;
                }
                Key::Mask { shape, count } => {
                    // NumPy lets an empty axis of a mask stand for an axis of any size.
                    let differs =
                        |&(axis, &found): &(usize, &usize)| found != 0 && found != layout.shape[axis];
                    if let Some((axis, &found)) = axes.clone().zip(shape).find(differs) {
                        return Err(Error::MaskSize { axis, size: layout.shape[axis], found });
                    }
                    picks.add_mask(layout.of_axes(axes), count);
                }
            }
        }
        Ok(picks)
    }

    fn sort_axes(&self, layout: &Layout, keys: &[Key<'_>]) -> Result<Sorted> {
        let mut spare = Some(self.spare_axes(layout.rank(), keys)?);
        let (mut kept, mut covered) = (layout.of_axes([]), SmallVec::new());
        let (mut axis, mut place, mut in_group) = (0, None, false);
        for entry in self.iter() {
            // The arrays' axes go where the arrays stand if they stand together, and otherwise first. Points
            // count as arrays in this, and even an ellipsis of no axes separates.
            let picks = matches!(entry, NDIndex::Point(_) | NDIndex::Array(_));
            if picks && !in_group {
                place = Some(if place.is_none() { kept.rank() } else { 0 });
            }
            in_group = picks;
            let width = match entry {
                NDIndex::NewAxis => {
                    kept.push(1, 0);
                    0
                }
                NDIndex::Ellipsis => {
                    let width = spare.take().ok_or(Error::SecondEllipsis)?;
                    layout.axes().skip(axis).take(width).for_each(|(size, stride)| kept.push(size, stride));
                    width
                }
                NDIndex::Array(_) => {
                    let width = keys[covered.len()].width();
                    covered.push(axis..axis + width);
                    width
                }
                NDIndex::All | NDIndex::Point(_) | NDIndex::Interval(_) => {
                    let (positions, stride) =
                        (entry.indices(axis, layout.shape[axis])?, layout.strides[axis]);
                    if !layout.is_empty() {
                        kept.offset = kept.offset.wrapping_add_signed(positions.start as isize * stride);
                    }
                    if !picks {
                        kept.push(positions.len, stride * positions.step);
                    }
                    1
                }
            };
            axis += width;
        }
        layout.axes().skip(axis).for_each(|(size, stride)| kept.push(size, stride));
        match kept.rank() {
            rank if rank > MAX_RANK => Err(Error::RankTooHigh { rank }),
            _ => Ok(Sorted { kept, covered, place: place.unwrap_or(0) }),
        }
    }

    /// The number of axes that no entry covers.
    fn spare_axes(&self, rank: usize, keys: &[Key<'_>]) -> Result<usize> {
        let basic = self
            .iter()
            .filter(|entry| matches!(entry, NDIndex::All | NDIndex::Point(_) | NDIndex::Interval(_)));
        let found = basic.count() + keys.iter().map(Key::width).sum::<usize>();
        rank.checked_sub(found).ok_or(Error::IndexRank { found, rank })
    }
}

impl Key<'_> {
    /// The number of axes that the array covers.
    fn width(&self) -> usize {
        if let Self::Mask { shape, .. } = self { shape.len() } else { 1 }
    }
}

/// The axes of a layout, sorted by what an index does with them.
struct Sorted {
    /// What the basic entries make of the axes that no array covers.
    kept: Layout,
    /// The axes that each array covers.
    covered: SmallVec<[Range<usize>; 2]>,
    /// Where the arrays' axes go among the kept ones.
    place: usize,
}

impl Index {
    /// Copies out of any slice what the index picks, in row-major order, and gives its shape.
    ///
    /// # Panics
    /// If `layout` reaches outside `data`.
    pub fn select<T: Clone>(&self, data: &[T], layout: &Layout) -> Result<(Vec<T>, Shape)> {
        let mut picked = Vec::new();
        let (picks, table) = self.resolve(layout)?;
        let len = picks.shape().iter().product();
        picked.try_reserve_exact(len).map_err(|_| too_large(&picks))?;
        picks.for_each_position(&table, 0..len, |position| picked.push(data[position].clone()));
        Ok((picked, Shape::from_slice(picks.shape())))
    }

    /// The picks and their whole table, with which a caller can read or write a buffer of its own.
    pub fn resolve(&self, layout: &Layout) -> Result<(Picks, Vec<isize>)> {
        let layouts =
            self.arrays().map(Literal::shape).map(Layout::contiguous).collect::<Result<Vec<_>>>()?;
        let (mut keys, mut integers, mut masks) = (Vec::new(), Vec::new(), Vec::new());
        for (array, layout) in self.arrays().zip(&layouts) {
            match array.values() {
                Values::Integers(values) => {
                    keys.push(Key::Integers(layout));
                    integers.push(&values[..]);
                }
                Values::Mask(flags) => {
                    keys.push(Key::Mask { shape: layout.shape(), count: mask::count(flags) });
                    masks.push(&flags[..]);
                }
            }
        }
        let (picks, mut table) = (self.picks(layout, &keys)?, Vec::new());
        table.try_reserve_exact(picks.table_len()).map_err(|_| too_large(&picks))?;
        table.resize(picks.table_len(), 0);
        picks.resolve(&integers, 0, &mut table)?;
        picks.add_masks(&masks, &mut table);
        Ok((picks, table))
    }
}

fn too_large(picks: &Picks) -> Error {
    Error::TooLarge { shape: picks.shape().to_vec() }
}
