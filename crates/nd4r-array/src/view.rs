//! The read-only view, which holds every method that reads an array.

use std::{borrow::Cow, ops::Range};

use nd4r_indexing::Layout;
use nd4r_memory::{Buffer, SharedStorage};
use nd4r_types::{DType, Element, Scalar};

use crate::{Array, Error, Result};

/// A tensor that can be read but not written. An [`Array`] dereferences to one.
#[derive(Clone)]
pub struct ArrayView<'a> {
    pub(crate) dtype: DType,
    /// Rebased, so that it indexes `bytes()`.
    pub(crate) layout: Layout,
    pub(crate) data: Data<'a>,
}

/// Exactly the span of the layout, aligned for the type.
#[derive(Clone)]
pub(crate) enum Data<'a> {
    Borrowed(&'a [u8]),
    Shared(Cow<'a, SharedStorage>, Range<usize>),
}

impl<'a> ArrayView<'a> {
    /// Views a slice in row-major order.
    ///
    /// ```
    /// let view = nd4r_array::ArrayView::from_slice(&[1u8, 2, 3, 4], &[2, 2])?;
    /// assert_eq!(view.strides(), [2, 1]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn from_slice<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(bytemuck::cast_slice(data), T::DTYPE, exact_layout(shape, data.len())?)
    }

    /// Views bytes, which must be aligned for `dtype`, through any layout that stays inside them.
    #[inline]
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let span = checked_span(bytes, dtype, &layout)?;
        Ok(Self { dtype, layout: layout.rebased(), data: Data::Borrowed(&bytes[span]) })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie in [`bytes`](Self::bytes).
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The step, in elements, along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The memory from the lowest element to the highest, in the machine's byte order.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::Borrowed(bytes) => bytes,
            Data::Shared(storage, range) => &storage.bytes()[range.clone()],
        }
    }

    /// Borrows the same elements.
    #[inline]
    pub fn view(&self) -> ArrayView<'_> {
        let data = match &self.data {
            Data::Borrowed(bytes) => Data::Borrowed(bytes),
            Data::Shared(storage, range) => Data::Shared(Cow::Borrowed(&**storage), range.clone()),
        };
        ArrayView { dtype: self.dtype, layout: self.layout.clone(), data }
    }

    /// The same memory through another layout, which indexes [`bytes`](Self::bytes).
    #[inline]
    pub fn with_layout(self, layout: Layout) -> Result<Self> {
        let span = checked_span(self.bytes(), self.dtype, &layout)?;
        let data = match self.data {
            Data::Borrowed(bytes) => Data::Borrowed(&bytes[span]),
            Data::Shared(storage, old) => Data::Shared(storage, old.start + span.start..old.start + span.end),
        };
        Ok(Self { dtype: self.dtype, layout: layout.rebased(), data })
    }

    /// An array of the same elements. It shares the storage if the view came from an array, and copies
    /// otherwise.
    #[inline]
    pub fn into_array(self) -> Result<Array> {
        match self.data {
            Data::Borrowed(_) => self.to_dtype(self.dtype),
            Data::Shared(storage, range) => {
                let data = Data::Shared(Cow::Owned(storage.into_owned()), range);
                Ok(Array(ArrayView { dtype: self.dtype, layout: self.layout, data }))
            }
        }
    }

    /// A row-major array of the same elements, copied only if need be.
    pub fn to_contiguous(&self) -> Result<Array> {
        if self.layout.is_contiguous() { self.view().into_array() } else { self.to_dtype(self.dtype) }
    }

    /// A row-major copy, converted as NumPy's `astype` does.
    pub fn to_dtype(&self, dtype: DType) -> Result<Array> {
        let mut buffer = Buffer::recycled(self.len() * dtype.size())?;
        self.pack(&mut buffer, dtype);
        Ok(Array::from_buffer(buffer, dtype, Layout::contiguous(self.shape())?))
    }

    /// The elements in row-major order, converted to `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let converted = if self.dtype == T::DTYPE { self.to_contiguous() } else { self.to_dtype(T::DTYPE) }?;
        Ok(converted.as_slice()?.to_vec())
    }

    /// The elements, which must be of type `T` and contiguous in row-major order.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        check_slice::<T>(self.dtype, &self.layout)?;
        T::from_bytes(self.bytes()).ok_or(Error::InvalidBool)
    }

    /// The only element, converted to `T`.
    #[inline]
    pub fn item<T: Element>(&self) -> Result<T> {
        match self.len() {
            1 => Ok(T::from_scalar(Scalar::read(self.dtype, self.bytes(), 0))),
            _ => Err(Error::NotOneElement(self.shape().to_vec())),
        }
    }

    /// The elements in row-major order, whatever their type. Slow, but it allocates nothing.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        self.layout.offsets().map(|position| Scalar::read(self.dtype, self.bytes(), position))
    }

    /// Fills `target` with the elements in row-major order.
    #[cfg(feature = "ops")]
    pub(crate) fn pack(&self, target: &mut [u8], dtype: DType) {
        let cpu = nd4r_ops::Context::shared().cpu_for_bytes(2 * target.len());
        nd4r_ops::copy::pack(cpu, self.bytes(), self.dtype, &self.layout, target, dtype);
    }

    /// Fills `target` with the elements in row-major order.
    #[cfg(not(feature = "ops"))]
    pub(crate) fn pack(&self, target: &mut [u8], dtype: DType) {
        use nd4r_indexing::copy;

        let (size, convert) = (self.dtype.size(), nd4r_types::converter(self.dtype, dtype));
        if dtype == self.dtype {
            return copy::Plan::packing(size, &self.layout).run(self.bytes(), target);
        }
        copy::in_blocks(size, self.bytes(), &self.layout, &mut |first, block| {
            convert(block, &mut target[first * dtype.size()..][..block.len() / size * dtype.size()]);
        });
    }
}

/// Equal means the same type, shape and values, whatever the strides. NaN is not equal to itself.
impl PartialEq<ArrayView<'_>> for ArrayView<'_> {
    fn eq(&self, other: &ArrayView<'_>) -> bool {
        self.dtype == other.dtype && self.shape() == other.shape() && self.scalars().eq(other.scalars())
    }
}

pub(crate) fn exact_layout(shape: &[usize], found: usize) -> Result<Layout> {
    let layout = Layout::contiguous(shape)?;
    match layout.len() {
        needed if needed == found => Ok(layout),
        needed => Err(Error::Length { shape: shape.to_vec(), needed, found }),
    }
}

/// The bytes that `layout` spans, which must lie inside `bytes` and be aligned.
#[inline]
pub(crate) fn checked_span(bytes: &[u8], dtype: DType, layout: &Layout) -> Result<Range<usize>> {
    let (span, size) = (layout.span(), dtype.size());
    if span.end.saturating_mul(size) > bytes.len() {
        Err(Error::Length { shape: layout.shape().to_vec(), needed: span.end, found: bytes.len() / size })
    } else if !span.is_empty() && bytes.as_ptr().addr() & (dtype.real().size() - 1) != 0 {
        Err(Error::Misaligned(dtype))
    } else {
        Ok(span.start * size..span.end * size)
    }
}

#[inline]
pub(crate) fn check_slice<T: Element>(found: DType, layout: &Layout) -> Result<()> {
    check_type::<T>(found)?;
    if layout.is_contiguous() { Ok(()) } else { Err(Error::NotContiguous) }
}

#[inline]
pub(crate) fn check_type<T: Element>(found: DType) -> Result<()> {
    if found == T::DTYPE { Ok(()) } else { Err(Error::WrongType { expected: T::DTYPE, found }) }
}
