//! Views and conversions to and from `ndarray`.

use nd4r_indexing::Layout;
use nd4r_memory::Storage;
use nd4r_types::{Element, Stored};
use ndarray::{
    ArrayD, ArrayRef, ArrayViewD, ArrayViewMutD, Axis, Dimension, IxDyn, ShapeBuilder, StrideShape,
};

use crate::{Array, ArrayView, ArrayViewMut, Error, Nested, Result, view::check_type};

impl ArrayView<'_> {
    /// Lends the elements, which must be of type `T`, to `ndarray`. Any strides will do.
    ///
    /// ```
    /// use nd4r_array::{Array, ArrayView};
    /// use ndarray::{array, s};
    ///
    /// let theirs = array![[1, 2, 3], [4, 5, 6]];
    /// let ours = ArrayView::try_from(theirs.slice(s![..;-1, ..]).reversed_axes())?;
    /// assert_eq!(ours.as_ndarray::<i32>()?, array![[4, 1], [5, 2], [6, 3]].into_dyn());
    ///
    /// // A view with gaps has to be copied, since others may be writing to them.
    /// assert!(ArrayView::try_from(theirs.column(1)).is_err());
    /// assert_eq!(Array::copy_of_ndarray(&theirs.column(1))?, Array::from([2, 5]));
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        check_type::<T>(self.dtype)?;
        let span = T::from_bytes(self.bytes()).ok_or(Error::InvalidBool)?;
        Ok(ArrayViewD::from_shape(stride_shape(&self.layout), span).expect("the layout lies within its span"))
    }

    /// A row-major copy for `ndarray`, converted to `T`.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        Ok(ArrayD::from_shape_vec(self.shape(), self.to_vec()?).expect("the vector fills the shape"))
    }
}

impl<'a> ArrayViewMut<'a> {
    /// Lends the elements, which must be of type `T`, to `ndarray` for writing. They must not overlap.
    pub fn into_ndarray<T: Element>(self) -> Result<ArrayViewMutD<'a, T>> {
        check_type::<T>(self.dtype)?;
        let span = T::from_bytes_mut(self.bytes).ok_or(Error::InvalidBool)?;
        ArrayViewMutD::from_shape(stride_shape(&self.layout), span).map_err(|_| Error::Overlapping)
    }
}

impl Array {
    /// Lends the elements to `ndarray` for writing, after a copy where [`view_mut`](Self::view_mut) makes one.
    pub fn as_ndarray_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        self.view_mut()?.into_ndarray()
    }

    /// A row-major copy of any `ndarray` array or view.
    pub fn copy_of_ndarray<T: Element, D: Dimension>(source: &ArrayRef<T, D>) -> Result<Self> {
        if let Ok(dense) = ArrayView::try_from(source.view()) {
            return dense.to_dtype(T::DTYPE);
        }
        Self::written(source.shape(), T::DTYPE, |bytes| {
            let mut slots = bytes.chunks_exact_mut(size_of::<T>());
            source.iter().for_each(|element| {
                slots
                    .next()
                    .expect("there is a slot for each element")
                    .copy_from_slice(bytemuck::bytes_of(element));
            });
            Ok(())
        })
    }
}

/// Borrows without a copy. The elements must lie without gaps, in any order of the axes, forwards, backwards
/// or broadcast. [`Array::copy_of_ndarray`] takes all others.
impl<'a, T: Element, D: Dimension> TryFrom<ndarray::ArrayView<'a, T, D>> for ArrayView<'a> {
    type Error = Error;

    fn try_from(mut view: ndarray::ArrayView<'a, T, D>) -> Result<Self> {
        let layout = layout_of(&view)?;
        if layout.is_empty() {
            return Self::from_bytes(&[], T::DTYPE, layout);
        }
        for axis in (0..layout.rank()).filter(|&axis| layout.strides()[axis] == 0) {
            view.collapse_axis(Axis(axis), 0);
        }
        let span = view.to_slice_memory_order().ok_or(Error::Gaps)?;
        Self::from_bytes(bytemuck::cast_slice(span), T::DTYPE, layout)
    }
}

/// Borrows without a copy. The elements must lie without gaps, and cannot be `bool`, since a view's bytes may
/// be set to anything.
impl<'a, T: Stored, D: Dimension> TryFrom<ndarray::ArrayViewMut<'a, T, D>> for ArrayViewMut<'a> {
    type Error = Error;

    fn try_from(view: ndarray::ArrayViewMut<'a, T, D>) -> Result<Self> {
        let layout = layout_of(&view)?;
        let span =
            if layout.is_empty() { &mut [] } else { view.into_slice_memory_order().ok_or(Error::Gaps)? };
        Self::from_bytes(bytemuck::cast_slice_mut(span), T::DTYPE, layout)
    }
}

/// Adopts the allocation without a copy, whatever the strides. Only a rank above 32 fails.
impl<T: Element + Nested, D: Dimension> TryFrom<ndarray::Array<T, D>> for Array {
    type Error = Error;

    fn try_from(array: ndarray::Array<T, D>) -> Result<Self> {
        let lowest = layout_of(&array)?;
        let (elements, first) = array.into_raw_vec_and_offset();
        let layout = Layout::new(lowest.shape(), lowest.strides(), first.unwrap_or(0))?;
        Self::from_storage(Storage::Foreign(Box::new(T::flatten(elements))), T::DTYPE, layout)
    }
}

/// The layout over memory that starts at the array's lowest element.
fn layout_of<T, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Layout> {
    let axes = array.shape().iter().zip(array.strides());
    let first = axes.map(|(size, stride)| size.saturating_sub(1) * stride.min(&0).unsigned_abs()).sum();
    Ok(Layout::new(array.shape(), array.strides(), first)?)
}

/// `ndarray` takes negative strides in two's complement, and like us counts from the lowest element.
fn stride_shape(layout: &Layout) -> StrideShape<IxDyn> {
    if layout.is_empty() {
        return IxDyn(layout.shape()).into();
    }
    IxDyn(layout.shape()).strides(IxDyn(bytemuck::cast_slice(layout.strides())))
}
