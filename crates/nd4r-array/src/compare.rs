//! Compares two arrays element by element, within a tolerance.

use std::fmt;

use nd4r_indexing::{Shape, copy};
use nd4r_types::Scalar;

use crate::{ArrayView, Error, Result};

/// Counts the elements for which `|actual - expected| > absolute + relative * |expected|`, as NumPy's
/// `isclose` does, and finds the worst. The shapes must be equal; the types need not be.
///
/// Integers are subtracted exactly, whatever their size. An infinity matches only itself.
///
/// ```
/// use nd4r_array::{ArrayView, Tolerance, compare};
///
/// let actual = ArrayView::from_slice(&[1.0f32, 2.5, 3.01], &[3])?;
/// let expected = ArrayView::from_slice(&[1, 2, 3], &[3])?;
/// let comparison = compare(&actual, &expected, Tolerance::new(0.0, 0.1))?;
/// assert_eq!(comparison.to_string(), "1 of 3 elements differ; the worst is at [1]: 2.5 against 2, off by 0.5");
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub fn compare(actual: &ArrayView<'_>, expected: &ArrayView<'_>, tolerance: Tolerance) -> Result<Comparison> {
    const BLOCK: usize = 256;
    let shape = expected.shape();
    if actual.shape() != shape {
        return Err(Error::WrongShape { expected: shape.to_vec(), found: actual.shape().to_vec() });
    }
    let mut comparison = Comparison { elements: expected.len(), mismatches: 0, worst: None };
    let same_bytes_match = actual.dtype == expected.dtype && tolerance.nan_equals_nan;
    let mut sides = [actual, expected].map(|side| (side, side.layout.coalesced(), [0; 16 * BLOCK]));
    // A mismatch is worse than any match.
    let mut worst = (false, 0.0);
    for first in (0..comparison.elements).step_by(BLOCK) {
        let count = BLOCK.min(comparison.elements - first);
        let [left, right] = sides.each_mut().map(|(side, layout, block)| {
            let block = &mut block[..count * side.dtype.size()];
            copy::read(side.dtype.size(), side.bytes(), layout, first, block);
            &*block
        });
        if same_bytes_match && left == right {
            continue;
        }
        for at in 0..count {
            let (actual, expected) =
                (Scalar::read(actual.dtype, left, at), Scalar::read(expected.dtype, right, at));
            let (mismatch, error) = tolerance.judge(actual, expected);
            comparison.mismatches += usize::from(mismatch);
            if (mismatch, error) > worst {
                worst = (mismatch, error);
                comparison.worst =
                    Some(Difference { index: unravel(first + at, shape), actual, expected, error });
            }
        }
    }
    Ok(comparison)
}

/// How far apart two elements may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The share of the expected magnitude that is allowed.
    pub relative: f64,
    /// What is allowed on top of that.
    pub absolute: f64,
    /// Whether NaN matches NaN. It never matches a number.
    pub nan_equals_nan: bool,
}

impl Tolerance {
    /// Equal values only. NaN matches NaN.
    pub const EXACT: Self = Self::new(0.0, 0.0);

    /// NumPy's `rtol` and `atol`. NaN matches NaN.
    pub const fn new(relative: f64, absolute: f64) -> Self {
        Self { relative, absolute, nan_equals_nan: true }
    }

    /// Whether the two are a mismatch, and their distance.
    fn judge(self, actual: Scalar, expected: Scalar) -> (bool, f64) {
        let is_nan = |value: Scalar| value.real().is_nan() || value.imaginary().is_nan();
        if is_nan(actual) || is_nan(expected) {
            let matches = self.nan_equals_nan && is_nan(actual) && is_nan(expected);
            return (!matches, if matches { 0.0 } else { f64::INFINITY });
        }
        let error = distance(actual, expected);
        let allowed = || self.absolute + self.relative * magnitude(expected.real(), expected.imaginary());
        (!(error == 0.0 || error.is_finite() && error <= allowed()), error)
    }
}

/// What [`compare`] found. It prints as one sentence.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// How many elements were compared.
    pub elements: usize,
    /// How many are outside the tolerance.
    pub mismatches: usize,
    /// The mismatch with the largest error or, if there is none, the largest error within the tolerance.
    /// `None` if the values are equal.
    pub worst: Option<Difference>,
}

impl Comparison {
    /// Whether every element is within the tolerance.
    pub fn matches(&self) -> bool {
        self.mismatches == 0
    }
}

/// Two elements that are not equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// Where they are.
    pub index: Shape,
    /// The element of the first array.
    pub actual: Scalar,
    /// The element of the second.
    pub expected: Scalar,
    /// Their distance, which is infinite if either is NaN or infinite.
    pub error: f64,
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { elements, mismatches, worst } = self;
        write!(formatter, "{mismatches} of {elements} elements differ")?;
        let Some(Difference { index, actual, expected, error }) = worst else { return Ok(()) };
        let which = if self.matches() { "the largest error within the tolerance" } else { "the worst" };
        write!(
            formatter,
            "; {which} is at {index:?}: {actual} against {expected}, off by {:?}",
            *error as f32
        )
    }
}

fn distance(left: Scalar, right: Scalar) -> f64 {
    if (matches!(left, Scalar::Int(_)) || matches!(right, Scalar::Int(_)))
        && let (Some(left), Some(right)) = (whole(left), whole(right))
    {
        return left.abs_diff(right) as f64;
    }
    // Subtracting equal infinities would give NaN.
    let apart = |left: f64, right: f64| if left == right { 0.0 } else { left - right };
    magnitude(apart(left.real(), right.real()), apart(left.imaginary(), right.imaginary()))
}

fn whole(value: Scalar) -> Option<i128> {
    match value {
        Scalar::Int(value) => Some(value),
        Scalar::Float(value) if value as i128 as f64 == value => Some(value as i128),
        _ => None,
    }
}

fn magnitude(real: f64, imaginary: f64) -> f64 {
    if imaginary == 0.0 { real.abs() } else { real.hypot(imaginary) }
}

fn unravel(mut position: usize, shape: &[usize]) -> Shape {
    let mut index = Shape::from_slice(shape);
    for place in index.iter_mut().rev() {
        (*place, position) = (position % *place, position / *place);
    }
    index
}
