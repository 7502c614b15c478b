//! Writes arrays in any format.

use std::{
    io::{Cursor, Seek, Write},
    path::Path,
};

use nd4r_array::ArrayView;

use crate::{
    Format, Result,
    error::{ensure, fault, in_file},
    picture, write_atomically,
};

/// Saves an array in the format that the extension names, by way of [`write_atomically`]. In a format with
/// names it is called `arr_0`, as in NumPy.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("red.ppm");
/// nd4r_io::save(&path, &nd4r_io::Array::from([[[255u8, 0, 0]]]))?;
/// assert_eq!(std::fs::read(&path)?, b"P6\n1 1\n255\n\xff\0\0");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn save(path: impl AsRef<Path>, array: &ArrayView<'_>) -> Result<()> {
    save_all(path, &[("arr_0", array)])
}

/// Saves named arrays, in the order given. A name may be any text, and may appear once. A format without
/// names takes exactly one array.
pub fn save_all(path: impl AsRef<Path>, arrays: &[(&str, &ArrayView<'_>)]) -> Result<()> {
    let path = path.as_ref();
    let unknown = || fault!(Unsupported, "the extension must be npy, npz, safetensors, png, ppm, pgm or pbm");
    let format = in_file(path, || Format::from_extension(path).ok_or_else(unknown))?;
    write_atomically(path, |output| write(output, format, arrays))
}

/// The bytes of the file that [`save_all`] would write.
pub fn encode(format: Format, arrays: &[(&str, &ArrayView<'_>)]) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    write(&mut bytes, format, arrays)?;
    Ok(bytes.into_inner())
}

pub(crate) trait WriteSeek: Write + Seek {}

impl<W: Write + Seek> WriteSeek for W {}

fn write(writer: &mut dyn WriteSeek, format: Format, arrays: &[(&str, &ArrayView<'_>)]) -> Result<()> {
    let count = arrays.len();
    ensure!(
        count == 1 || format.has_members(),
        Unsupported,
        "{format} holds one array, but {count} were given"
    );
    match format {
        #[cfg(feature = "npy")]
        Format::Npy => crate::npy::write(writer, arrays[0].1),
        #[cfg(feature = "npz")]
        Format::Npz => crate::npz::write(writer, arrays, crate::npz::Compression::Stored),
        #[cfg(feature = "safetensors")]
        Format::Safetensors => crate::safetensors::write(writer, arrays, &[]),
        _ if format.is_picture() => picture::write(writer, format, arrays[0].1),
        _ => Err(format.left_out()),
    }
}

pub(crate) fn check_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(fault!(Unsupported, "the name {name:?} is given twice")),
        None => Ok(()),
    }
}
