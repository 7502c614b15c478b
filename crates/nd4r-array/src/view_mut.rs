//! The view that writes through to what it borrows.

use std::fmt;

use nd4r_indexing::{Layout, copy::Plan};
use nd4r_types::{DType, Element};

use crate::{
    ArrayView, Error, Result,
    view::{Data, check_slice, checked_span, exact_layout},
};

/// A tensor that borrows its elements exclusively. Every write reaches the owner.
pub struct ArrayViewMut<'a> {
    pub(crate) dtype: DType,
    /// Rebased, so that it indexes `bytes`.
    pub(crate) layout: Layout,
    pub(crate) bytes: &'a mut [u8],
}

impl<'a> ArrayViewMut<'a> {
    /// Views a slice in row-major order. For booleans, use bytes and [`from_bytes`](Self::from_bytes).
    pub fn from_slice<T: Element + bytemuck::Pod>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        let layout = exact_layout(shape, data.len())?;
        Self::from_bytes(bytemuck::cast_slice_mut(data), T::DTYPE, layout)
    }

    /// Views bytes, which must be aligned for `dtype`, through any layout that stays inside them.
    #[inline]
    pub fn from_bytes(bytes: &'a mut [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let span = checked_span(bytes, dtype, &layout)?;
        Ok(Self { dtype, layout: layout.rebased(), bytes: &mut bytes[span] })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie in [`bytes_mut`](Self::bytes_mut).
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The memory from the lowest element to the highest, in the machine's byte order.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// Borrows the elements for reading.
    #[inline]
    pub fn view(&self) -> ArrayView<'_> {
        ArrayView { dtype: self.dtype, layout: self.layout.clone(), data: Data::Borrowed(self.bytes) }
    }

    /// Borrows the elements for a shorter time.
    #[inline]
    pub fn view_mut(&mut self) -> ArrayViewMut<'_> {
        ArrayViewMut { dtype: self.dtype, layout: self.layout.clone(), bytes: self.bytes }
    }

    /// The same memory through another layout, which indexes [`bytes_mut`](Self::bytes_mut).
    #[inline]
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        Self::from_bytes(self.bytes, self.dtype, layout)
    }

    /// The elements, which must be of type `T` and contiguous in row-major order.
    #[inline]
    pub fn into_slice<T: Element>(self) -> Result<&'a mut [T]> {
        check_slice::<T>(self.dtype, &self.layout)?;
        T::from_bytes_mut(self.bytes).ok_or(Error::InvalidBool)
    }

    /// Overwrites every element with `source`, broadcast and converted as needed.
    pub fn assign(&mut self, source: &ArrayView<'_>) -> Result<()> {
        let spread = source.layout.assigned_to(self.shape())?;
        if source.dtype == self.dtype {
            let plan = Plan::new(self.dtype.size(), &spread, &self.layout);
            #[cfg(feature = "ops")]
            nd4r_ops::copy::run(
                nd4r_ops::Context::shared().cpu_for_bytes(2 * plan.bytes()),
                &plan,
                source.bytes(),
                self.bytes,
            );
            #[cfg(not(feature = "ops"))]
            plan.run(source.bytes(), self.bytes);
        } else if self.layout.is_dense() {
            let in_memory_order = spread.permute(&self.layout.order())?;
            source.view().with_layout(in_memory_order)?.pack(self.bytes, self.dtype);
        } else {
            self.assign(&source.to_dtype(self.dtype)?.0)?;
        }
        Ok(())
    }
}

impl fmt::Debug for ArrayViewMut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(formatter)
    }
}
