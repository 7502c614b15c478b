//! SciPy's sparse matrices: an NPZ file whose `format` member names the layout of the others.

use std::{
    io::{Seek, Write},
    path::Path,
};

use nd4r_array::{Array, ArrayView, Csr};
use nd4r_types::{DType, Scalar};

use super::{Compression, Npz, Writer};
use crate::{
    Description, Result,
    archive::Members,
    error::{ensure, fault},
    npy, write_atomically,
};

const FORMATS: [&str; 5] = ["csr", "csc", "coo", "dia", "bsr"];
const PARTS: [&str; 10] =
    ["format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"];

/// The [metadata](crate::Archive::metadata) of a file that SciPy loads as one of its older matrix classes, for
/// which `*` is the matrix product.
pub const SPMATRIX: (&str, &str) = ("scipy.sparse", "spmatrix");

/// Saves a matrix for `scipy.sparse.load_npz`, by way of [`write_atomically`].
///
/// ```
/// use nd4r_array::{ArrayView, Csr};
/// use nd4r_io::{Archive, npz};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("matrix.npz");
/// let matrix = Csr::from_dense(&ArrayView::from_slice(&[0.0, 2.0, 0.0, 0.0], &[2, 2])?)?;
/// npz::save_sparse(&path, &matrix, npz::Compression::Deflated)?;
/// assert_eq!(Archive::open(&path)?.read_sparse()?, Some(matrix));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn save_sparse(path: impl AsRef<Path>, matrix: &Csr, compression: Compression) -> Result<()> {
    write_atomically(path, |output| write_sparse(output, matrix, compression))
}

/// Writes a matrix that SciPy loads as a `csr_array`.
pub fn write_sparse(writer: impl Write + Seek, matrix: &Csr, compression: Compression) -> Result<()> {
    write_as(writer, matrix, compression, true)
}

/// Like [`save_sparse`], for SciPy to load as a `csr_matrix`.
pub fn save_spmatrix(path: impl AsRef<Path>, matrix: &Csr, compression: Compression) -> Result<()> {
    write_atomically(path, |output| write_as(output, matrix, compression, false))
}

fn write_as(
    mut writer: impl Write + Seek,
    matrix: &Csr,
    compression: Compression,
    is_array: bool,
) -> Result<()> {
    let mut archive = Writer::new(&mut writer, compression)?;
    let shape = matrix.shape().map(|size| size as u64);
    archive.add_arrays(&[
        ("indices", matrix.columns()),
        ("indptr", matrix.offsets()),
        ("shape", &*ArrayView::from_slice(&shape, &[2])?.to_dtype(DType::I64)?),
        ("data", matrix.values()),
    ])?;
    if is_array {
        archive.add_arrays(&[("_is_array", &ArrayView::from_slice(&[true], &[])?)])?;
    }
    npy::write_word(archive.start("format", 0)?, "csr")?;
    archive.finish()
}

/// An archive that is read as one matrix.
pub(super) struct Sparse<'a> {
    pub npz: Npz<'a>,
    pub format: &'static str,
}

/// The layout of the matrix that the archive holds, if it holds one.
pub(super) fn detect(npz: &mut Npz<'_>) -> Option<&'static str> {
    npz.find("shape").and(npz.find("data"))?;
    // An archive with more in it than a matrix must not lose that.
    npz.names.iter().all(|name| PARTS.contains(&name.as_str())).then_some(())?;
    let word = npz.with_member(npz.find("format")?, npy::read_word).ok()??;
    FORMATS.into_iter().find(|&format| format == word)
}

impl Members for Sparse<'_> {
    fn describe(&mut self, _: usize) -> Result<Description> {
        let values = self.with("data", Npz::describe)?;
        let note = format!("sparse ({}) with {} stored", self.format, values.shape.iter().product::<usize>());
        Ok(Description { dtype: values.dtype, shape: self.shape()?[..].into(), notes: vec![note] })
    }

    fn read(&mut self, _: usize) -> Result<Array> {
        Ok(self.matrix()?.to_dense()?)
    }

    fn read_sparse(&mut self) -> Result<Option<Csr>> {
        self.matrix().map(Some)
    }
}

impl<'a> Sparse<'a> {
    fn with<T>(&mut self, name: &str, work: fn(&mut Npz<'a>, usize) -> Result<T>) -> Result<T> {
        let index = self
            .npz
            .find(name)
            .ok_or_else(|| fault!(Malformed, "the {} matrix lacks {name:?}", self.format))?;
        work(&mut self.npz, index).map_err(|error| error.in_member(name))
    }

    fn part(&mut self, name: &str) -> Result<Array> {
        self.with(name, Npz::read)
    }

    /// A member of integers, as row-major `int64`.
    fn integers(&mut self, name: &str) -> Result<Array> {
        let part = self.part(name)?;
        ensure!(part.dtype().is_integer(), Malformed, "{name:?} must be integers, but is {}", part.dtype());
        Ok(part.to_dtype(DType::I64)?)
    }

    fn shape(&mut self) -> Result<[usize; 2]> {
        match *self.integers("shape")?.as_slice::<i64>()? {
            [rows, columns] if rows.min(columns) >= 0 => Ok([rows as usize, columns as usize]),
            ref shape => Err(fault!(
                Unsupported,
                "a sparse matrix has two sizes, not {:?}",
                &shape[..shape.len().min(8)]
            )),
        }
    }

    fn matrix(&mut self) -> Result<Csr> {
        let (shape @ [rows, columns], values) = (self.shape()?, self.part("data")?);
        Ok(match self.format {
            "csr" => Csr::from_parts(shape, &*self.part("indptr")?, &*self.part("indices")?, &values)?,
            "csc" => {
                Csr::from_parts([columns, rows], &*self.part("indptr")?, &*self.part("indices")?, &values)?
                    .transpose()?
            }
            "coo" if self.npz.find("coords").is_none() => {
                Csr::from_triplets(shape, &*self.part("row")?, &*self.part("col")?, &values)?
            }
            "coo" => {
                let places = self.integers("coords")?;
                let (places, count) = (places.as_slice::<i64>()?, values.len());
                ensure!(
                    places.len() == 2 * count,
                    Malformed,
                    "{count} values have {} coordinates",
                    places.len()
                );
                assemble(
                    shape,
                    &values,
                    (0..count).map(|entry| Some([places[entry], places[count + entry]])),
                )?
            }
            "dia" => from_diagonals(shape, self.integers("offsets")?.as_slice()?, &values)?,
            _ => from_blocks(
                shape,
                self.integers("indptr")?.as_slice()?,
                self.integers("indices")?.as_slice()?,
                &values,
            )?,
        })
    }
}

/// Each row of `values` is a diagonal, by column. Its ends may hang over the edge.
fn from_diagonals(shape: [usize; 2], offsets: &[i64], values: &Array) -> Result<Csr> {
    let (found, count) = (values.shape(), offsets.len());
    ensure!(
        found.len() == 2 && found[0] == count,
        Malformed,
        "{count} diagonals have values of shape {found:?}"
    );
    let place = |offset: i64, column: i64| {
        let row = column.checked_sub(offset)?;
        ((0..shape[0] as i64).contains(&row) && column < shape[1] as i64).then_some([row, column])
    };
    let places =
        offsets.iter().flat_map(|&offset| (0..found[1] as i64).map(move |column| place(offset, column)));
    assemble(shape, values, places)
}

/// Compressed rows of dense blocks.
fn from_blocks(shape: [usize; 2], starts: &[i64], columns: &[i64], values: &Array) -> Result<Csr> {
    let (found, count) = (values.shape(), columns.len());
    ensure!(
        found.len() == 3 && found[0] == count,
        Malformed,
        "{count} blocks have values of shape {found:?}"
    );
    let ordered = starts.is_sorted() && starts.first() == Some(&0) && starts.last() == Some(&(count as i64));
    ensure!(ordered, Malformed, "the rows of blocks do not cover the {count} blocks in order");
    let (height, width) = (found[1] as i64, found[2] as i64);
    let rows =
        (0i64..).zip(starts.windows(2)).flat_map(|(row, range)| (range[0]..range[1]).map(move |_| row));
    let places = rows.zip(columns).flat_map(|(row, column)| {
        let (top, left) = (row.saturating_mul(height), column.saturating_mul(width));
        (0..height * width)
            .map(move |at| Some([top.saturating_add(at / width), left.saturating_add(at % width)]))
    });
    assemble(shape, values, places)
}

/// Builds a matrix from the values that have a place and are not zero.
fn assemble(
    shape: [usize; 2],
    values: &Array,
    places: impl Iterator<Item = Option<[i64; 2]>> + Clone,
) -> Result<Csr> {
    let kept = |(place, value): (Option<_>, Scalar)| Some((place?, value)).filter(|_| value.is_true());
    let count = places.clone().zip(values.scalars()).filter_map(kept).count();
    let [rows, columns, data] =
        [DType::I64, DType::I64, values.dtype()].map(|dtype| Array::zeros(&[count], dtype));
    let (mut rows, mut columns, mut data) = (rows?, columns?, data?);
    let (slots, mut bytes) =
        (rows.as_slice_mut::<i64>()?.iter_mut().zip(columns.as_slice_mut::<i64>()?), data.view_mut()?);
    for (entry, (slots, (place, value))) in
        slots.zip(places.zip(values.scalars()).filter_map(kept)).enumerate()
    {
        [*slots.0, *slots.1] = place;
        value.write(values.dtype(), bytes.bytes_mut(), entry);
    }
    Ok(Csr::from_triplets(shape, &rows, &columns, &data)?)
}
