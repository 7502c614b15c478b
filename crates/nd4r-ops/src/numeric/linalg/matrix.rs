//! The elements that the routines compute with, and the ways into and out of their working matrices.

use std::{
    cmp::Ordering,
    ops::{Add, Div, Mul, Neg, Sub},
};

use faer::{MatMut, MatRef, traits::ComplexField};
use nd4r_types::{Complex64, Stored};

use crate::elements_mut;

/// A real or complex number in double precision.
pub(super) trait Field:
    ComplexField<Real = f64>
    + Stored
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<f64, Output = Self>
{
    fn parts(self) -> Complex64;

    fn conjugate(self) -> Self;

    fn magnitude(self) -> f64;

    /// The quotient, with no overflow on the way.
    fn over(self, divisor: Self) -> Self;

    /// The sum of the parts' magnitudes, by which LAPACK picks pivots.
    fn size(self) -> f64 {
        self.parts().l1_norm()
    }
}

impl Field for f64 {
    fn parts(self) -> Complex64 {
        self.into()
    }

    fn conjugate(self) -> Self {
        self
    }

    fn magnitude(self) -> f64 {
        self.abs()
    }

    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Field for Complex64 {
    fn parts(self) -> Complex64 {
        self
    }

    fn conjugate(self) -> Self {
        self.conj()
    }

    fn magnitude(self) -> f64 {
        self.norm()
    }

    fn over(self, divisor: Self) -> Self {
        let size = divisor.size();
        self / size / (divisor / size)
    }
}

/// Fills a row-major output of this many columns.
pub(super) fn write<T: Stored>(output: &mut [u8], columns: usize, element: impl Fn(usize, usize) -> T) {
    /// Sources are column-major, so a few rows at a time use each cache line in full.
    const BAND: usize = 8;
    for (band, rows) in elements_mut::<T>(output).chunks_mut(BAND * columns.max(1)).enumerate() {
        let height = rows.len() / columns;
        for column in 0..columns {
            (0..height).for_each(|row| rows[row * columns + column] = element(band * BAND + row, column));
        }
    }
}

/// Fills a column-major matrix, a few columns at a time for the sake of row-major sources.
pub(super) fn load<T: Field>(mut target: MatMut<'_, T>, element: impl Fn(usize, usize) -> T) {
    const BAND: usize = 8;
    let (rows, columns) = target.shape();
    for first in (0..columns).step_by(BAND) {
        for row in 0..rows {
            (first..columns.min(first + BAND))
                .for_each(|column| target[(row, column)] = element(row, column));
        }
    }
}

/// The greatest magnitude of any real or imaginary part, or `None` if one is NaN or infinite.
pub(super) fn extent<T: Field>(matrix: MatRef<'_, T>) -> Option<f64> {
    let matrix = if matrix.row_stride() == 1 { matrix } else { matrix.transpose() };
    // Without their signs, floats order as their bits do, with infinity and NaN on top.
    let bits = |element: &T| element.parts().re.abs().to_bits().max(element.parts().im.abs().to_bits());
    let most = matrix.col_iter().flat_map(|column| column.iter().map(bits).max()).max();
    Some(f64::from_bits(most.unwrap_or(0))).filter(|most| most.is_finite())
}

/// Brings the elements near 1 if their squares could overflow or vanish, and returns the power of two that it
/// divided them by.
pub(super) fn balance<T: Field>(matrix: MatMut<'_, T>) -> Result<f64, &'static str> {
    let most = extent(matrix.as_ref()).ok_or("holds NaN or infinity")?;
    if most == 0.0 || (1e-3..1e3).contains(&most) {
        return Ok(1.0);
    }
    let scale = f64::from_bits(most.to_bits() >> 52 << 52).max(f64::MIN_POSITIVE);
    matrix
        .col_iter_mut()
        .for_each(|column| column.iter_mut().for_each(|element| *element = *element / scale));
    Ok(scale)
}

/// The lower triangle of a Hermitian matrix, whose diagonal is real, with zeros above it.
pub(super) fn lower_part<T: Field>(matrix: MatRef<'_, T>, row: usize, column: usize) -> T {
    match row.cmp(&column) {
        Ordering::Less => T::default(),
        Ordering::Equal => matrix[(row, row)].parts().re.into(),
        Ordering::Greater => matrix[(row, column)],
    }
}
