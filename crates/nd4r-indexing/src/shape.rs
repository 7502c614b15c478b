//! Shapes, axis numbers and the broadcasting rule.

use smallvec::SmallVec;

use crate::{Error, Result};

/// The highest rank that a shape may have.
pub const MAX_RANK: usize = 32;

/// One value per axis. Ranks up to 6 need no allocation.
pub type Dims<T> = SmallVec<[T; 6]>;

/// The size of each axis, outermost first.
pub type Shape = Dims<usize>;

/// The number of elements in `shape`. Refuses a rank above [`MAX_RANK`], and sizes whose strides would
/// overflow even where another axis is empty.
///
/// ```
/// assert_eq!(nd4r_indexing::element_count(&[2, 3]), Ok(6));
/// assert!(nd4r_indexing::element_count(&[usize::MAX, 2]).is_err());
/// ```
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::RankTooHigh { rank: shape.len() });
    }
    // Leaves room for elements of 16 bytes, so that a byte count never overflows either.
    const MOST: usize = isize::MAX as usize / 16;
    match shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(..=MOST) => Ok(shape.iter().product()),
        _ => Err(Error::TooLarge { shape: shape.to_vec() }),
    }
}

/// Turns an axis that may count from the end into a position.
///
/// ```
/// assert_eq!(nd4r_indexing::resolve_axis(-1, 3), Ok(2));
/// ```
#[inline]
pub fn resolve_axis(axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { rank.wrapping_add_signed(axis) } else { axis as usize };
    if position < rank { Ok(position) } else { Err(Error::AxisOutOfRange { axis, rank }) }
}

/// Turns an index that may count from the end into a position along an axis. `axis` is for the error.
///
/// ```
/// assert_eq!(nd4r_indexing::resolve_index(-1, 0, 5), Ok(4));
/// ```
#[inline]
pub fn resolve_index(index: i64, axis: usize, size: usize) -> Result<usize> {
    let position = if index < 0 { index + size as i64 } else { index };
    if (position as u64) < size as u64 {
        Ok(position as usize)
    } else {
        Err(Error::IndexOutOfRange { index, axis, size })
    }
}

/// Resolves several axes, in the order given. An axis may appear once.
///
/// ```
/// assert_eq!(nd4r_indexing::resolve_axes(&[-1, 0], 3).unwrap()[..], [2, 0]);
/// ```
pub fn resolve_axes(axes: &[isize], rank: usize) -> Result<Dims<usize>> {
    let mut positions = Dims::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        if positions.contains(&axis) {
            return Err(Error::RepeatedAxis { axis });
        }
        positions.push(axis);
    }
    Ok(positions)
}

/// The shape that `left` and `right` broadcast to, by NumPy's rule.
///
/// ```
/// assert_eq!(nd4r_indexing::broadcast_shapes(&[4, 1], &[3]).unwrap()[..], [4, 3]);
/// ```
#[inline]
pub fn broadcast_shapes(left: &[usize], right: &[usize]) -> Result<Shape> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Shape::from_slice(long);
    for (back, (size, &other)) in shape.iter_mut().rev().zip(short.iter().rev()).enumerate() {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            let sizes = (left[left.len() - 1 - back], right[right.len() - 1 - back]);
            let axis = -1 - back as isize;
            return Err(Error::Broadcast { left: left.to_vec(), right: right.to_vec(), axis, sizes });
        }
    }
    Ok(shape)
}
