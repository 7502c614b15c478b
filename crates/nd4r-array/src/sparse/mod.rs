//! Matrices that store only some of their entries.

mod assemble;
#[cfg(feature = "ops")]
mod product;

use nd4r_types::{DType, Element, Kind, Scalar, Stored, with_dtype};

use crate::{Array, ArrayView, Error, Result};

/// A matrix in compressed sparse rows. Its columns are sorted within each row, and none occurs twice.
///
/// ```
/// use nd4r_array::{Array, Csr};
///
/// let (rows, columns) = (Array::from([1, 0, 1]), Array::from([2, 0, 2]));
/// let matrix = Csr::from_triplets([2, 3], &rows, &columns, &Array::from([1.0, 5.0, 2.0]))?;
/// assert_eq!(matrix.to_dense()?, Array::from([[5.0, 0.0, 0.0], [0.0, 0.0, 3.0]]));
/// assert_eq!(matrix.transpose()?.row_sums()?, Array::from([5.0, 0.0, 3.0]));
/// # Ok::<(), nd4r_array::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    shape: [usize; 2],
    offsets: Array,
    columns: Array,
    values: Array,
}

impl Csr {
    /// The most columns that a matrix may have, since their numbers are kept in 32 bits.
    pub const MAX_COLUMNS: usize = i32::MAX as usize;

    /// Checks and adopts SciPy's `indptr`, `indices` and `data`. The first two may have any integer type.
    /// A row may list its columns in any order, and entries in one place are summed.
    pub fn from_parts(
        shape: [usize; 2],
        offsets: &ArrayView<'_>,
        columns: &ArrayView<'_>,
        values: &ArrayView<'_>,
    ) -> Result<Self> {
        let count = entry_count(values)?;
        let offsets = positions("row offset", offsets, shape[0].saturating_add(1), count + 1, DType::I64)?;
        let bounds = offsets.as_slice::<i64>()?;
        if let Some(row) = bounds.windows(2).position(|pair| pair[0] > pair[1]) {
            let (start, end) = (bounds[row], bounds[row + 1]);
            return Err(Error::Sparse(format!("row {row} starts at entry {start} but ends at {end}")));
        }
        if let (first, last) = (bounds[0], bounds[shape[0]])
            && (first, last) != (0, count as i64)
        {
            return Err(Error::Sparse(format!("the rows cover entries {first}..{last}, not 0..{count}")));
        }
        let columns = positions("column", columns, count, checked_width(shape)?, DType::I32)?;
        Self { shape, offsets, columns, values: values.to_contiguous()? }.canonical()
    }

    /// Builds a matrix from the row, column and value of each entry, in any order. Entries in one place are
    /// summed.
    pub fn from_triplets(
        shape: [usize; 2],
        rows: &ArrayView<'_>,
        columns: &ArrayView<'_>,
        values: &ArrayView<'_>,
    ) -> Result<Self> {
        let count = entry_count(values)?;
        let rows = positions("row", rows, count, shape[0], DType::I64)?;
        let columns = positions("column", columns, count, checked_width(shape)?, DType::I32)?;
        let (rows, columns) = (rows.as_slice::<i64>()?, columns.as_slice::<i32>()?);
        Self::grouped(shape, rows, columns, &values.to_contiguous()?)?.canonical()
    }

    /// Keeps the elements of a matrix that are not zero.
    pub fn from_dense(dense: &ArrayView<'_>) -> Result<Self> {
        let &[rows, columns] = dense.shape() else {
            return Err(Error::Sparse(format!("expected a matrix, found shape {:?}", dense.shape())));
        };
        checked_width([rows, columns])?;
        check_summable(dense.dtype())?;
        let dense = dense.to_contiguous()?;
        with_dtype!(dense.dtype(), T => Self::compressed([rows, columns], elements::<T>(&dense)))
    }

    /// The number of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The type of the values.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The number of stored entries, zeros among them included.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Where each row's entries start, and then where the last row's end, as `int64`.
    pub fn offsets(&self) -> &Array {
        &self.offsets
    }

    /// The column of each entry, as `int32`.
    pub fn columns(&self) -> &Array {
        &self.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &Array {
        &self.values
    }

    /// The matrix with its zeros written out.
    pub fn to_dense(&self) -> Result<Array> {
        let mut dense = Array::zeros(&self.shape, self.dtype())?;
        let columns = elements::<i32>(&self.columns);
        with_dtype!(self.dtype(), T => {
            let (values, target) = (elements::<T>(&self.values), dense.as_slice_mut::<T>()?);
            for (entries, row) in self.rows().zip(target.chunks_exact_mut(self.shape[1].max(1))) {
                entries.for_each(|entry| row[columns[entry] as usize] = values[entry]);
            }
        });
        Ok(dense)
    }

    /// The matrix with rows and columns exchanged.
    pub fn transpose(&self) -> Result<Self> {
        let shape = [self.shape[1], self.shape[0]];
        checked_width(shape)?;
        let mut rows = Array::zeros(&[self.nnz()], DType::I32)?;
        let numbers = rows.as_slice_mut::<i32>()?;
        self.rows().enumerate().for_each(|(row, entries)| numbers[entries].fill(row as i32));
        Self::grouped(shape, elements::<i32>(&self.columns), numbers, &self.values)
    }

    /// The sum of each row. Booleans and integers are summed in 64 bits, as NumPy does.
    pub fn row_sums(&self) -> Result<Array> {
        let dtype = match self.dtype().kind() {
            Kind::Bool | Kind::Signed => DType::I64,
            Kind::Unsigned => DType::U64,
            Kind::Float | Kind::Complex => self.dtype(),
        };
        Array::written(&[self.shape[0]], dtype, |sums| {
            with_dtype!(self.dtype(), T => {
                let values = elements::<T>(&self.values);
                self.rows().enumerate().for_each(|(row, entries)| sum(&values[entries]).write(dtype, sums, row));
            });
            Ok(())
        })
    }

    /// The entries of each row.
    fn rows(&self) -> impl Iterator<Item = std::ops::Range<usize>> + '_ {
        elements::<i64>(&self.offsets).windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }
}

/// Adds pairwise, in the widest type of the elements' kind.
fn sum<T: Element>(values: &[T]) -> Scalar {
    #[inline(always)]
    fn add(left: Scalar, right: Scalar) -> Scalar {
        match left {
            Scalar::Bool(_) | Scalar::Int(_) => {
                i64::from_scalar(left).wrapping_add(i64::from_scalar(right)).into()
            }
            Scalar::Float(left) => Scalar::Float(left + right.real()),
            Scalar::Complex(real, imaginary) => {
                Scalar::Complex(real + right.real(), imaginary + right.imaginary())
            }
        }
    }
    if values.len() > 128 {
        let (left, right) = values.split_at(values.len() / 2);
        return add(sum(left), sum(right));
    }
    let zero = T::default().into();
    values.iter().fold(add(zero, zero), |total, &value| add(total, value.into()))
}

fn elements<T: Stored>(array: &Array) -> &[T] {
    array.as_slice().expect("the parts of a sparse matrix are contiguous and of known types")
}

fn entry_count(values: &ArrayView<'_>) -> Result<usize> {
    check_summable(values.dtype())?;
    match *values.shape() {
        [count] => Ok(count),
        _ => Err(Error::Sparse(format!("the values must be a vector, but have shape {:?}", values.shape()))),
    }
}

fn check_summable(dtype: DType) -> Result<()> {
    if dtype.is_coded() {
        return Err(Error::Sparse(format!("the values cannot be {dtype}: cast them first")));
    }
    Ok(())
}

fn checked_width([_, columns]: [usize; 2]) -> Result<usize> {
    match columns {
        ..=Csr::MAX_COLUMNS => Ok(columns),
        _ => Err(Error::Sparse(format!("{columns} columns are above the limit of {}", Csr::MAX_COLUMNS))),
    }
}

/// Checks that `given` is a vector of `len` integers in `0..limit`, and converts it to `dtype`.
fn positions(what: &str, given: &ArrayView<'_>, len: usize, limit: usize, dtype: DType) -> Result<Array> {
    if given.shape() != [len] || !(given.dtype().is_integer() || len == 0) {
        let (found, shape) = (given.dtype(), given.shape());
        return Err(Error::Sparse(format!(
            "expected {len} integer {what}s, found {found} of shape {shape:?}"
        )));
    }
    // Narrowing comes after the check, since it could wrap a bad position into range.
    let wide = given.to_contiguous()?.converted(if given.dtype() == dtype { dtype } else { DType::I64 })?;
    let outside = |position: i64| !usize::try_from(position).is_ok_and(|position| position < limit);
    let stray = match wide.dtype() {
        DType::I32 => elements::<i32>(&wide).iter().position(|&position| outside(position.into())),
        _ => elements::<i64>(&wide).iter().position(|&position| outside(position)),
    };
    match stray.and_then(|place| Some((place, given.scalars().nth(place)?))) {
        Some((place, position)) => {
            Err(Error::Sparse(format!("{what} {position}, at place {place}, is outside 0..{limit}")))
        }
        None => wide.converted(dtype),
    }
}
