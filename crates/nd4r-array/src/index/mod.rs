//! Indexing arrays and views, with or without the `ops` feature.

mod operands;
mod write;

use nd4r_indexing::{Index, Int, IntoIndex, Key, Layout, Picks, mask};
use nd4r_memory::Buffer;
use nd4r_types::{DType, Element, Scalar};
pub use operands::{IndexArray, Source};
use smallvec::SmallVec;

use crate::{Array, ArrayView, Result};

impl Array {
    /// NumPy's `self[index]`, read-only: a view in constant time if the index has no arrays or masks, and
    /// otherwise a view of a new copy. To write, use [`set`](Self::set) or [`get_mut`](Self::get_mut).
    ///
    /// ```
    /// use nd4r_array::{Array, idx};
    ///
    /// let a = Array::from_vec((0..6).collect::<Vec<i32>>(), &[2, 3])?;
    /// assert_eq!(a.get(idx![.., ..;-2])?.to_vec::<i32>()?, [2, 0, 5, 3]);
    /// assert_eq!(a.get("-1, [True, False, True]")?.to_vec::<i32>()?, [3, 5]);
    /// let columns = Array::from_vec(vec![2u8, 2], &[2])?;
    /// assert_eq!(a.get(idx![0, &columns])?.to_vec::<i32>()?, [2, 2]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    ///
    /// A write that would be lost in a copy does not compile:
    ///
    /// ```compile_fail,E0599
    /// # use nd4r_array::{Array, idx};
    /// let mut a = Array::from_vec(vec![1, 2, 3], &[3]).unwrap();
    /// a.get(idx![[0, 2]]).unwrap().fill(0);
    /// ```
    #[inline]
    pub fn get<'i>(&self, index: impl IntoIndex<IndexArray<'i>>) -> Result<ArrayView<'_>> {
        self.view().indexed(&index.into_index()?)
    }
}

impl<'a> ArrayView<'a> {
    /// NumPy's `self[index]`, as [`Array::get`] gives it.
    #[inline]
    pub fn get<'i>(&self, index: impl IntoIndex<IndexArray<'i>>) -> Result<Self> {
        self.clone().indexed(&index.into_index()?)
    }

    fn indexed(self, index: &Index<IndexArray<'_>>) -> Result<Self> {
        if index.arrays().next().is_some() {
            return Ok(pick(&self, index)?.0);
        }
        let layout = index.view(&self.layout)?;
        self.with_layout(layout)
    }

    /// The element at `indices`, which may count from the end, converted to `T`.
    ///
    /// ```
    /// let a = nd4r_array::Array::from_vec(vec![1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
    /// assert_eq!(a.at::<f32>([-1, 0])?, 3.0);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    #[inline]
    pub fn at<T: Element>(&self, indices: impl Coordinates) -> Result<T> {
        let (position, bytes) = (indices.position_in(&self.layout)?, self.bytes());
        let own = (self.dtype == T::DTYPE)
            .then(|| T::from_bytes(&bytes[position * size_of::<T>()..][..size_of::<T>()]));
        Ok(own
            .flatten()
            .map_or_else(|| T::from_scalar(Scalar::read(self.dtype, bytes, position)), |own| own[0]))
    }

    /// The sub-arrays that span `axes`, in that order: one for each index of the other axes, row-major.
    ///
    /// ```
    /// let a = nd4r_array::Array::from_vec(vec![1, 2, 3, 4, 5, 6], &[2, 3])?;
    /// assert_eq!(a.subarrays(&[0])?.last().unwrap().to_vec::<i32>()?, [3, 6]);
    /// assert_eq!(a.axis_iter(0)?.last().unwrap().to_vec::<i32>()?, [4, 5, 6]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn subarrays(
        &self,
        axes: &[isize],
    ) -> Result<impl DoubleEndedIterator<Item = ArrayView<'_>> + ExactSizeIterator + use<'_, 'a>> {
        Ok(self.layout.subarrays(axes)?.map(|part| self.view().showing(part)))
    }

    /// The sub-arrays at each index of `axis`, which span all other axes.
    pub fn axis_iter(
        &self,
        axis: isize,
    ) -> Result<impl DoubleEndedIterator<Item = ArrayView<'_>> + ExactSizeIterator + use<'_, 'a>> {
        Ok(self.layout.axis_iter(axis)?.map(|part| self.view().showing(part)))
    }

    /// The view with its axes reversed: NumPy's `.T`.
    pub fn t(&self) -> Self {
        self.clone().showing(self.layout.clone().transposed())
    }

    /// The view whose axis `i` is axis `order[i]` of this one.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        Ok(self.clone().showing(self.layout.permute(order)?))
    }

    /// The elements in row-major order under another shape, copied only if no strides can describe that.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        match self.layout.reshape(shape)? {
            Some(layout) => Ok(self.clone().showing(layout)),
            None => self.to_contiguous()?.0.with_layout(Layout::contiguous(shape)?),
        }
    }

    fn showing(self, part: Layout) -> Self {
        self.with_layout(part).expect("a part of a view lies inside it")
    }
}

/// One index for each axis: an array or slice of integers.
pub trait Coordinates {
    /// Where that element lies.
    fn position_in(self, layout: &Layout) -> Result<usize>;
}

impl<I: Int> Coordinates for &[I] {
    #[inline]
    fn position_in(self, layout: &Layout) -> Result<usize> {
        Ok(layout.position(self)?)
    }
}

impl<I: Int, const N: usize> Coordinates for [I; N] {
    #[inline]
    fn position_in(self, layout: &Layout) -> Result<usize> {
        Ok(layout.position(&self)?)
    }
}

fn pick(data: &ArrayView<'_>, index: &Index<IndexArray<'_>>) -> Result<Array> {
    // The op resolves large indices on all threads.
    #[cfg(feature = "ops")]
    if index.arrays().fold(1usize, |len, array| len.saturating_mul(array.len())) > 2048 {
        return crate::math::pick(crate::math::Arg::View(data), index);
    }
    let (picks, table) = resolve(index, &data.layout)?;
    let (layout, size) = (Layout::contiguous(picks.shape())?, data.dtype.size());
    let (table, mut picked) = (bytemuck::cast_slice(&table), Buffer::recycled(layout.len() * size)?);
    #[cfg(feature = "ops")]
    {
        let cpu = nd4r_ops::Context::shared().cpu_for_bytes(2 * picked.len());
        nd4r_ops::select::gather(cpu, size, data.bytes(), &picks, table, &mut picked);
    }
    #[cfg(not(feature = "ops"))]
    picks.read(size, data.bytes(), table, 0, &mut picked);
    Ok(Array::from_buffer(picked, data.dtype, layout))
}

/// The picks of an index and their table. Index arrays are copied only if they are not `int64` or are
/// strided masks.
fn resolve(index: &Index<IndexArray<'_>>, layout: &Layout) -> Result<(Picks, Buffer)> {
    let mut arrays = SmallVec::<[ArrayView<'_>; 2]>::new();
    for array in index.arrays() {
        let array = array.view()?;
        let dtype = if operands::is_mask(array.dtype)? { DType::Bool } else { DType::I64 };
        let usable = array.dtype == dtype && (dtype == DType::I64 || array.layout.is_contiguous());
        arrays.push(if usable { array } else { array.to_dtype(dtype)?.0 });
    }
    let (mut keys, mut integers, mut masks) =
        <(SmallVec<[_; 2]>, SmallVec<[_; 2]>, SmallVec<[_; 2]>)>::default();
    for array in &arrays {
        if array.dtype == DType::Bool {
            keys.push(Key::Mask { shape: array.shape(), count: mask::count(array.bytes()) });
            masks.push(array.bytes());
        } else {
            keys.push(Key::Integers(&array.layout));
            integers.push(i64::from_bytes(array.bytes()).expect("a view is aligned"));
        }
    }
    let picks = index.picks(layout, &keys)?;
    let mut table = Buffer::recycled(picks.table_len() * size_of::<isize>())?;
    picks.resolve(&integers, 0, bytemuck::cast_slice_mut(&mut table))?;
    picks.add_masks(&masks, bytemuck::cast_slice_mut(&mut table));
    Ok((picks, table))
}
