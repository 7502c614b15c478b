//! What an op sees of its inputs: a [`Fact`] while it is bound, and a [`View`] while it runs.

use nd4r_indexing::{Dims, Layout};
use nd4r_types::{DType, Scalar, Stored};

use crate::{Result, ensure, invalid};

/// A borrowed tensor.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The type of the elements.
    pub dtype: DType,
    /// Where the elements lie. It is [rebased](Layout::rebased): its span starts at 0.
    pub layout: &'a Layout,
    /// Exactly the layout's span, aligned for the type.
    pub bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.layout.shape()
    }

    /// The span as elements, which the layout indexes. For a contiguous view these are its elements in order.
    #[inline]
    pub fn data<T: Stored>(&self) -> &'a [T] {
        debug_assert_eq!(self.dtype.size(), size_of::<T>());
        elements(self.bytes)
    }

    /// The elements in row-major order. Slow: for small inputs and for messages.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + use<'a> {
        let Self { dtype, layout, bytes } = *self;
        layout.offsets().map(move |position| Scalar::read(dtype, bytes, position))
    }

    /// Everything about the view, its value included.
    #[inline]
    pub fn fact(&self) -> Fact<'a> {
        Fact { dtype: self.dtype, layout: self.layout, value: Some(self.bytes) }
    }
}

/// What is known of a tensor before the step that reads it runs.
#[derive(Clone, Copy, Debug)]
pub struct Fact<'a> {
    /// The type of the elements.
    pub dtype: DType,
    /// The layout that the [`View`] will have.
    pub layout: &'a Layout,
    /// The view's bytes. An op may use them only where it declares [`Need::Value`](crate::Need::Value).
    pub value: Option<&'a [u8]>,
}

impl<'a> Fact<'a> {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The tensor itself, for an input declared [`Need::Value`](crate::Need::Value).
    pub fn known(&self) -> Result<View<'a>> {
        let bytes =
            self.value.ok_or_else(|| invalid!("an input's value is used, but the op does not need it"))?;
        Ok(View { dtype: self.dtype, layout: self.layout, bytes })
    }

    /// The known value as a list of integers, such as a shape or some axes. `what` names it in errors.
    pub fn integers(&self, what: &str) -> Result<Dims<i64>> {
        ensure!(self.rank() <= 1, "{what} must be a number or a list, but has shape {:?}", self.shape());
        if self.dtype == DType::I64 && self.layout.is_contiguous() {
            return Ok(Dims::from_slice(self.known()?.data()));
        }
        let integer = |scalar| match scalar {
            Scalar::Int(value) => Ok(i64::try_from(value).unwrap_or(i64::MAX)),
            _ => Err(invalid!("{what} must be integers, but has type {}", self.dtype)),
        };
        self.known()?.scalars().map(integer).collect()
    }

    /// The known value as one number. `what` names it in errors.
    pub fn scalar(&self, what: &str) -> Result<Scalar> {
        ensure!(self.layout.len() == 1, "{what} must be one number, but has shape {:?}", self.shape());
        Ok(Scalar::read(self.dtype, self.known()?.bytes, 0))
    }
}

/// Reads the bytes of an input or of scratch space as elements.
///
/// # Panics
/// If they are not aligned for `T`, or not a whole number of elements.
#[inline]
pub fn elements<T: bytemuck::Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// The mutable form of [`elements`], for outputs and scratch space.
#[inline]
pub fn elements_mut<T: bytemuck::Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}
