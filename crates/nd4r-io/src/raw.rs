//! Weights without a header: elements in row-major order, whose shape and type the caller knows.

use std::{io::Write, path::Path};

use nd4r_array::{Array, ArrayView};
use nd4r_indexing::Layout;
use nd4r_types::DType;

use crate::{
    ByteOrder, Result,
    elements::Encoding,
    error::{ensure, in_file},
    source::{Input, Source},
    write_atomically,
};

/// Reads a file that holds exactly an array of this shape and type.
pub fn load(path: impl AsRef<Path>, shape: &[usize], dtype: DType, order: ByteOrder) -> Result<Array> {
    in_file(path.as_ref(), || read(Input::open(path.as_ref())?, shape, Encoding(dtype, order)))
}

/// Reads bytes that hold exactly an array of this shape and type. They need not be aligned.
///
/// ```
/// use nd4r_io::{ByteOrder, DType, raw};
///
/// let bytes = [1, 0, 2, 0];
/// assert_eq!(raw::decode(&bytes, &[2], DType::I16, ByteOrder::Little)?.to_vec::<i16>()?, [1, 2]);
/// assert!(raw::decode(&bytes, &[1], DType::I16, ByteOrder::Little).is_err());
/// # Ok::<(), nd4r_io::Error>(())
/// ```
pub fn decode(bytes: &[u8], shape: &[usize], dtype: DType, order: ByteOrder) -> Result<Array> {
    read(Input::borrowed(bytes), shape, Encoding(dtype, order))
}

/// Saves the elements alone, by way of [`write_atomically`].
pub fn save(path: impl AsRef<Path>, array: &ArrayView<'_>, order: ByteOrder) -> Result<()> {
    write_atomically(path, |output| write(output, array, order))
}

/// Writes the elements alone.
pub fn write(mut writer: impl Write, array: &ArrayView<'_>, order: ByteOrder) -> Result<()> {
    Encoding(array.dtype(), order).write(&mut writer, array)
}

fn read(mut input: Input<'_>, shape: &[usize], encoding: Encoding) -> Result<Array> {
    let (layout, dtype) = (Layout::contiguous(shape)?, encoding.0);
    let (needed, found) = (layout.len() * dtype.size(), input.remaining()?);
    ensure!(
        found == needed as u64,
        Malformed,
        "{dtype} {shape:?} takes {needed} bytes, but there are {found}"
    );
    encoding.read(&mut input, layout)
}
