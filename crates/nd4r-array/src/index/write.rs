//! Writing through an index.

use nd4r_indexing::{Index, IntoIndex, Layout, NDIndex, mask};
use nd4r_types::{DType, Scalar};

use super::{Coordinates, IndexArray, Source, resolve};
use crate::{Array, ArrayView, ArrayViewMut, Error, Result};

impl Array {
    /// NumPy's `self[index] = value`, for every form of index. The value is broadcast and converted. Where
    /// an element is picked twice the last value stays, and after an error nothing has changed.
    ///
    /// ```
    /// use nd4r_array::{Array, idx};
    ///
    /// let mut a = Array::from_vec(vec![1, 2, 3, 4], &[4])?;
    /// a.set(idx![[true, false, false, true]], 0)?;
    /// a.set(idx![1..3], &Array::from_vec(vec![7.5, 8.5], &[2])?)?;
    /// assert_eq!(a.to_vec::<i32>()?, [0, 7, 8, 0]);
    /// a.copy_within(idx![..-1], idx![1..])?;
    /// assert_eq!(a.to_vec::<i32>()?, [0, 0, 7, 8]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn set<'i, 'v>(
        &mut self,
        index: impl IntoIndex<IndexArray<'i>>,
        value: impl Into<Source<'v>>,
    ) -> Result<()> {
        self.view_mut()?.set(index, value)
    }

    /// NumPy's `self[to] = self[from]`. The two parts may overlap.
    pub fn copy_within<'i>(
        &mut self,
        from: impl IntoIndex<IndexArray<'i>>,
        to: impl IntoIndex<IndexArray<'i>>,
    ) -> Result<()> {
        self.view_mut()?.copy_within(from, to)
    }

    /// The part that an index without arrays or masks selects, for writing.
    ///
    /// ```
    /// use nd4r_array::{Array, DType, idx};
    ///
    /// let mut a = Array::zeros(&[2, 2], DType::U8)?;
    /// a.get_mut(idx![.., 1])?.fill(9)?;
    /// assert_eq!(a.to_vec::<u8>()?, [0, 9, 0, 9]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn get_mut<'i>(&mut self, index: impl IntoIndex<IndexArray<'i>>) -> Result<ArrayViewMut<'_>> {
        self.view_mut()?.into_part(index)
    }

    /// Overwrites every element with a number, or with an array that broadcasts.
    pub fn fill<'v>(&mut self, value: impl Into<Source<'v>>) -> Result<()> {
        self.view_mut()?.fill(value)
    }

    /// Overwrites the element at `indices`. In a loop, call it on a [`view_mut`](Self::view_mut), which
    /// checks only once that the storage is not shared.
    #[inline]
    pub fn set_at(&mut self, indices: impl Coordinates, value: impl Into<Scalar>) -> Result<()> {
        self.view_mut()?.set_at(indices, value)
    }
}

impl ArrayViewMut<'_> {
    /// NumPy's `self[index] = value`, as [`Array::set`] does it.
    pub fn set<'i, 'v>(
        &mut self,
        index: impl IntoIndex<IndexArray<'i>>,
        value: impl Into<Source<'v>>,
    ) -> Result<()> {
        self.write(&index.into_index()?, value.into())
    }

    /// NumPy's `self[to] = self[from]`. The two parts may overlap.
    pub fn copy_within<'i>(
        &mut self,
        from: impl IntoIndex<IndexArray<'i>>,
        to: impl IntoIndex<IndexArray<'i>>,
    ) -> Result<()> {
        let part = self.view().get(from)?.into_array()?;
        self.set(to, &part)
    }

    /// Overwrites every element with a number, or with an array that broadcasts.
    pub fn fill<'v>(&mut self, value: impl Into<Source<'v>>) -> Result<()> {
        self.write(&[].into(), value.into())
    }

    fn write(&mut self, index: &Index<IndexArray<'_>>, value: Source<'_>) -> Result<()> {
        let (dtype, mut cell) = (self.dtype, [0u64; 2]);
        let value = match value {
            Source::View(view) => view.view(),
            Source::Number(number) => {
                number.check_fits(dtype)?;
                number.write(dtype, bytemuck::bytes_of_mut(&mut cell), 0);
                ArrayView::from_bytes(bytemuck::bytes_of(&cell), dtype, Layout::scalar())?
            }
        };
        if index.arrays().next().is_none() {
            return ArrayViewMut::from_bytes(self.bytes, dtype, index.view(&self.layout)?)?.assign(&value);
        }
        let value = if value.dtype == dtype { value } else { value.to_dtype(dtype)?.0 };
        if let [NDIndex::Array(array)] = &index[..]
            && self.try_masked(array, &value)?
        {
            return Ok(());
        }
        let (picks, table) = resolve(index, &self.layout)?;
        let spread = value.layout.assigned_to(picks.shape())?;
        picks.write(dtype.size(), value.bytes(), &spread, bytemuck::cast_slice(&table), self.bytes);
        Ok(())
    }

    /// A mask that is laid out as the elements are needs no table. Says whether it was one.
    fn try_masked(&mut self, array: &IndexArray<'_>, value: &ArrayView<'_>) -> Result<bool> {
        let flags = array.view()?;
        let alike =
            flags.dtype == DType::Bool && flags.layout.matches(&self.layout) && self.layout.is_dense();
        let in_order = || self.layout.is_contiguous() && value.layout.is_contiguous();
        let fits = alike && (value.len() == 1 || in_order() && value.shape() == [mask::count(flags.bytes())]);
        if fits {
            mask::assign(flags.bytes(), self.dtype.size(), value.bytes(), self.bytes);
        }
        Ok(fits)
    }

    /// Overwrites the element at `indices`, which may count from the end. An integer must fit the type.
    #[inline]
    pub fn set_at(&mut self, indices: impl Coordinates, value: impl Into<Scalar>) -> Result<()> {
        let value = value.into();
        value.check_fits(self.dtype)?;
        value.write(self.dtype, self.bytes, indices.position_in(&self.layout)?);
        Ok(())
    }

    /// Borrows the part that an index without arrays or masks selects.
    pub fn get_mut<'i>(&mut self, index: impl IntoIndex<IndexArray<'i>>) -> Result<ArrayViewMut<'_>> {
        self.view_mut().into_part(index)
    }

    /// Narrows to the part that an index without arrays or masks selects.
    pub fn into_part<'i>(self, index: impl IntoIndex<IndexArray<'i>>) -> Result<Self> {
        let layout = index.into_index()?.view(&self.layout)?;
        self.with_layout(layout)
    }

    /// The view whose axis `i` is axis `order[i]` of this one.
    pub fn into_permuted(self, order: &[usize]) -> Result<Self> {
        let layout = self.layout.permute(order)?;
        self.with_layout(layout)
    }

    /// The elements in row-major order under another shape. It is refused if that would take a copy.
    pub fn into_reshaped(self, shape: &[usize]) -> Result<Self> {
        let layout = self.layout.reshape(shape)?.ok_or(Error::NotContiguous)?;
        self.with_layout(layout)
    }

    /// Lends `visit` each of the [sub-arrays](ArrayView::subarrays) that span `axes`. They are lent one at a
    /// time because their memory may interleave.
    ///
    /// ```
    /// let mut a = nd4r_array::Array::from_vec(vec![1, 2, 3, 4], &[2, 2])?;
    /// a.view_mut()?.for_each_subarray(&[0], |mut column| column.set_at([-1], 0))?;
    /// assert_eq!(a.to_vec::<i32>()?, [1, 2, 0, 0]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn for_each_subarray(
        &mut self,
        axes: &[isize],
        mut visit: impl FnMut(ArrayViewMut<'_>) -> Result<()>,
    ) -> Result<()> {
        self.layout
            .subarrays(axes)?
            .try_for_each(|part| visit(ArrayViewMut::from_bytes(self.bytes, self.dtype, part)?))
    }
}
