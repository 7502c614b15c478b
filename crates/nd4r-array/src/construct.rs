//! Arrays made from a rule, or from Rust's own numbers and collections.

use nd4r_indexing::{Layout, Shape};
use nd4r_memory::Buffer;
use nd4r_types::{Bool, Complex32, Complex64, DType, Element, Scalar, Stored, bf16, f16};
use smallvec::smallvec;

use crate::{Array, Result};

impl Array {
    /// An array of ones.
    pub fn ones(shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(shape, 1, dtype)
    }

    /// An array that holds `value` everywhere. An integer must fit `dtype`.
    pub fn full(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        let value = value.into();
        value.check_fits(dtype)?;
        let one = Self::scalar(value, dtype)?;
        Self::written(shape, dtype, |bytes| {
            one.with_layout(Layout::scalar().broadcast_to(shape)?)?.pack(bytes, dtype);
            Ok(())
        })
    }

    /// The square identity matrix.
    pub fn identity(size: usize, dtype: DType) -> Result<Self> {
        Self::eye(size, size, 0, dtype)
    }

    /// A matrix of zeros with ones on one diagonal: 0 is the main one, and positive ones lie above it.
    pub fn eye(rows: usize, columns: usize, diagonal: isize, dtype: DType) -> Result<Self> {
        let mut matrix = Self::zeros(&[rows, columns], dtype)?;
        let mut target = matrix.view_mut()?;
        let (first_row, first_column) = (diagonal.min(0).unsigned_abs(), diagonal.max(0).unsigned_abs());
        for (row, column) in (first_row..rows).zip(first_column..columns) {
            Scalar::Int(1).write(dtype, target.bytes_mut(), row * columns + column);
        }
        Ok(matrix)
    }

    /// `count` evenly spaced numbers from `start` to `stop`, both included. Integer types round down.
    ///
    /// ```
    /// use nd4r_array::{Array, DType};
    ///
    /// assert_eq!(Array::linspace(0.0, 1.0, 3, DType::F64)?, Array::from([0.0, 0.5, 1.0]));
    /// assert_eq!(Array::linspace_exclusive(0.0, 1.0, 2, DType::F32)?, Array::from([0.0f32, 0.5]));
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn linspace(start: f64, stop: f64, count: usize, dtype: DType) -> Result<Self> {
        Self::spaced(start, stop, count, count.saturating_sub(1))?.rounded_down(dtype)
    }

    /// Like [`linspace`](Self::linspace), but ends one step short of `stop`: NumPy's `endpoint=False`.
    pub fn linspace_exclusive(start: f64, stop: f64, count: usize, dtype: DType) -> Result<Self> {
        Self::spaced(start, stop, count, count)?.rounded_down(dtype)
    }

    /// `base` to the power of each of `count` evenly spaced numbers from `start` to `stop`.
    pub fn logspace(start: f64, stop: f64, count: usize, base: f64, dtype: DType) -> Result<Self> {
        let mut powers = Self::linspace(start, stop, count, DType::F64)?;
        powers.as_slice_mut::<f64>()?.iter_mut().for_each(|power| *power = base.powf(*power));
        powers.converted(dtype)
    }

    /// Calls `element` with each index, in row-major order.
    ///
    /// ```
    /// use nd4r_array::Array;
    ///
    /// let table = Array::from_fn(&[2, 3], |index| (10 * index[0] + index[1]) as i32)?;
    /// assert_eq!(table, Array::from([[0, 1, 2], [10, 11, 12]]));
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    pub fn from_fn<T: Element>(shape: &[usize], mut element: impl FnMut(&[usize]) -> T) -> Result<Self> {
        let mut index: Shape = smallvec![0; shape.len()];
        Self::written(shape, T::DTYPE, |bytes| {
            for slot in bytes.chunks_exact_mut(size_of::<T>()) {
                slot.copy_from_slice(bytemuck::bytes_of(&element(&index)));
                for (position, &size) in index.iter_mut().zip(shape).rev() {
                    *position = if *position + 1 < size { *position + 1 } else { 0 };
                    if *position > 0 {
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    /// A row-major array whose bytes `write` sets in full.
    pub(crate) fn written(
        shape: &[usize],
        dtype: DType,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        let mut buffer = Buffer::recycled(layout.len() * dtype.size())?;
        write(&mut buffer)?;
        Ok(Self::from_buffer(buffer, dtype, layout))
    }

    /// The first `count` of the points that cut the interval into `steps` parts.
    fn spaced(start: f64, stop: f64, count: usize, steps: usize) -> Result<Self> {
        let (length, parts) = (stop - start, steps.max(1) as f64);
        let step = length / parts;
        Self::written(&[count], DType::F64, |bytes| {
            let points = f64::from_bytes_mut(bytes).expect("buffers are aligned");
            for (index, point) in (0i64..).zip(&mut *points) {
                // A step that underflows must not lose the interval.
                *point =
                    start + if step == 0.0 { index as f64 / parts * length } else { index as f64 * step };
            }
            if (1..count).contains(&steps) {
                points[steps] = stop;
            }
            Ok(())
        })
    }

    fn rounded_down(mut self, dtype: DType) -> Result<Self> {
        if dtype.is_integer() {
            // The conversion rounds the others down, without a call for each.
            let negative = self.as_slice_mut::<f64>()?.iter_mut().filter(|point| **point < 0.0);
            negative.for_each(|point| *point = point.floor());
        }
        self.converted(dtype)
    }

    pub(crate) fn converted(self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype { Ok(self) } else { self.to_dtype(dtype) }
    }

    fn from_nested<N: Nested>(items: Vec<N>, mut shape: Shape) -> Self {
        N::extend_shape(&mut shape);
        Self::from_vec(N::flatten(items), &shape).expect("what Rust can hold has a valid shape")
    }
}

/// A number, or Rust arrays of numbers nested to any depth. It converts into an [`Array`] of its own
/// element type, alone or as the item of a slice, vector or iterator.
///
/// ```
/// use nd4r_array::{Array, DType};
///
/// let matrix = Array::from([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]);
/// assert_eq!((matrix.shape(), matrix.dtype()), (&[3, 2][..], DType::F64));
/// assert_eq!(Array::from(true).rank(), 0);
/// assert_eq!((0..3).map(|i| [i, -i]).collect::<Array>(), Array::from(vec![[0, 0], [1, -1], [2, -2]]));
/// ```
pub trait Nested: Copy {
    /// The innermost type.
    type Element: Stored;

    /// Appends the length of each level.
    fn extend_shape(shape: &mut Shape);

    /// The elements of all items, in order.
    fn flatten(items: Vec<Self>) -> Vec<Self::Element>;
}

macro_rules! numbers {
    ($($type:ty => $element:ty, |$items:ident| $flatten:expr;)*) => {$(
        impl Nested for $type {
            type Element = $element;

            fn extend_shape(_: &mut Shape) {}

            fn flatten($items: Vec<Self>) -> Vec<$element> {
                $flatten
            }
        }
    )*};
    ($($type:ty),*) => {
        numbers!($($type => $type, |items| items;)*);
    };
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex32, Complex64);
numbers!(bool => Bool, |items| items.into_iter().map(|flag| Bool(flag.into())).collect(););

impl<N: Nested, const LEN: usize> Nested for [N; LEN] {
    type Element = N::Element;

    fn extend_shape(shape: &mut Shape) {
        shape.push(LEN);
        N::extend_shape(shape);
    }

    fn flatten(items: Vec<Self>) -> Vec<Self::Element> {
        N::flatten(items.into_flattened())
    }
}

impl<N: Nested> From<N> for Array {
    fn from(value: N) -> Self {
        Self::from_nested(vec![value], Shape::new())
    }
}

/// Adopts the vector without a copy.
impl<N: Nested> From<Vec<N>> for Array {
    fn from(items: Vec<N>) -> Self {
        let shape = smallvec![items.len()];
        Self::from_nested(items, shape)
    }
}

impl<N: Nested> From<&[N]> for Array {
    fn from(items: &[N]) -> Self {
        items.to_vec().into()
    }
}

impl<N: Nested> FromIterator<N> for Array {
    fn from_iter<I: IntoIterator<Item = N>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}
