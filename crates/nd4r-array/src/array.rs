//! The array that owns its storage.

use std::{borrow::Cow, fmt, ops::Deref};

use nd4r_indexing::Layout;
use nd4r_memory::{Buffer, SharedStorage, Storage};
use nd4r_types::{DType, Element, Scalar, Stored};

use crate::{
    ArrayView, ArrayViewMut, Result,
    view::{Data, checked_span, exact_layout},
};

/// A tensor that owns its elements. Clones and reshaped forms share storage until one of them is written.
///
/// The methods that read it are those of [`ArrayView`].
#[derive(Clone, PartialEq)]
pub struct Array(pub(crate) ArrayView<'static>);

impl Array {
    /// Adopts a vector in row-major order, without a copy. For booleans, see [`from_slice`](Self::from_slice).
    pub fn from_vec<T: Stored>(data: Vec<T>, shape: &[usize]) -> Result<Self> {
        let layout = exact_layout(shape, data.len())?;
        Self::from_storage(Storage::Foreign(Box::new(data)), T::DTYPE, layout)
    }

    /// Copies a slice in row-major order.
    pub fn from_slice<T: Element>(data: &[T], shape: &[usize]) -> Result<Self> {
        ArrayView::from_slice(data, shape)?.into_array()
    }

    /// Adopts bytes, which must be aligned for `dtype`, through any layout that stays inside them.
    pub fn from_storage(storage: impl Into<Storage>, dtype: DType, layout: Layout) -> Result<Self> {
        let storage = storage.into();
        let span = checked_span(storage.bytes(), dtype, &layout)?;
        let data = Data::Shared(Cow::Owned(SharedStorage::new(storage)), span);
        Ok(Self(ArrayView { dtype, layout: layout.rebased(), data }))
    }

    /// `layout` must be dense and fill `buffer`.
    #[inline]
    pub(crate) fn from_buffer(buffer: Buffer, dtype: DType, layout: Layout) -> Self {
        let span = 0..buffer.len();
        Self(ArrayView {
            dtype,
            layout,
            data: Data::Shared(Cow::Owned(SharedStorage::new(buffer.into())), span),
        })
    }

    /// An array of zeros.
    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        Ok(Self::from_buffer(Buffer::recycled_zeros(layout.len() * dtype.size())?, dtype, layout))
    }

    /// An array of rank 0 that holds `value` converted to `dtype`.
    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        let mut buffer = Buffer::recycled(dtype.size())?;
        value.into().write(dtype, &mut buffer, 0);
        Ok(Self::from_buffer(buffer, dtype, Layout::scalar()))
    }

    /// The same storage through another layout, which indexes [`bytes`](ArrayView::bytes).
    #[inline]
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        self.0.with_layout(layout).map(Self)
    }

    /// Borrows the elements for writing. They are copied first if the storage is shared or read-only, or if
    /// they may overlap, as those of a broadcast array do.
    #[inline]
    pub fn view_mut(&mut self) -> Result<ArrayViewMut<'_>> {
        if may_overlap(&self.layout) || exclusive(&mut self.0.data).is_none() {
            *self = self.to_dtype(self.dtype)?;
        }
        let bytes = exclusive(&mut self.0.data).expect("a new copy is not shared");
        Ok(ArrayViewMut { dtype: self.0.dtype, layout: self.0.layout.clone(), bytes })
    }

    /// Whether the elements can be written without being copied first.
    #[cfg(feature = "ops")]
    #[inline]
    pub(crate) fn is_writable(&mut self) -> bool {
        !may_overlap(&self.layout) && exclusive(&mut self.0.data).is_some()
    }

    /// The elements for writing, which must be of type `T`. They are made row-major first if need be.
    pub fn as_slice_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        if !self.layout.is_contiguous() {
            *self = self.to_contiguous()?;
        }
        self.view_mut()?.into_slice()
    }
}

#[inline]
fn exclusive<'a>(data: &'a mut Data<'_>) -> Option<&'a mut [u8]> {
    let Data::Shared(Cow::Owned(storage), range) = data else { return None };
    Some(&mut storage.get_mut()?.bytes_mut()?[range.clone()])
}

/// False if each axis steps over everything that the axes inside it reach.
#[inline]
fn may_overlap(layout: &Layout) -> bool {
    if layout.is_contiguous() {
        return false;
    }
    let mut reach = 0;
    layout.order().into_iter().rev().filter(|&axis| layout.shape()[axis] > 1).any(|axis| {
        let (stride, inner) = (layout.strides()[axis].unsigned_abs(), reach);
        reach += stride * (layout.shape()[axis] - 1);
        stride <= inner
    })
}

impl Deref for Array {
    type Target = ArrayView<'static>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
