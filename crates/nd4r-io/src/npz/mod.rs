//! NPZ: a ZIP archive of NPY files. [`Archive`](crate::Archive) reads it, one member at a time.

mod fuse;
mod sparse;

use std::{
    io::{self, BufReader, Read, Seek, Write},
    path::Path,
};

use fuse::Fuse;
use nd4r_array::{Array, ArrayView};
pub use sparse::{SPMATRIX, save_sparse, save_spmatrix, write_sparse};
use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use crate::{
    Description, Error, Result,
    archive::{Contents, Members},
    error::{ensure, fault},
    npy,
    save::{WriteSeek, check_distinct},
    source::{Input, Source},
    write_atomically,
};

/// How members are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// As they are, like `np.savez`.
    Stored,
    /// Deflated, like `np.savez_compressed`.
    Deflated,
}

/// Saves named arrays in the order given, by way of [`write_atomically`].
pub fn save(
    path: impl AsRef<Path>,
    arrays: &[(&str, &ArrayView<'_>)],
    compression: Compression,
) -> Result<()> {
    write_atomically(path, |output| write(output, arrays, compression))
}

/// Writes named arrays in the order given. The same arrays always give the same bytes.
pub fn write(
    mut writer: impl Write + Seek,
    arrays: &[(&str, &ArrayView<'_>)],
    compression: Compression,
) -> Result<()> {
    let mut archive = Writer::new(&mut writer, compression)?;
    archive.add_arrays(arrays)?;
    archive.finish()
}

struct Writer<'a> {
    zip: ZipWriter<Fuse<'a>>,
    method: CompressionMethod,
}

impl<'a> Writer<'a> {
    fn new(writer: &'a mut dyn WriteSeek, compression: Compression) -> Result<Self> {
        let method = match compression {
            Compression::Stored => CompressionMethod::Stored,
            Compression::Deflated => CompressionMethod::Deflated,
        };
        Ok(Self { zip: ZipWriter::new(Fuse::new(writer)?), method })
    }

    fn add_arrays(&mut self, arrays: &[(&str, &ArrayView<'_>)]) -> Result<()> {
        check_distinct(arrays.iter().map(|pair| pair.0))?;
        arrays.iter().try_for_each(|(name, array)| {
            npy::write(self.start(name, array.len() * array.dtype().size())?, array)
        })
    }

    fn start(&mut self, name: &str, len: usize) -> Result<&mut dyn Write> {
        let name = format!("{name}.npy");
        ensure!(
            name.len() <= u16::MAX.into(),
            Unsupported,
            "a name of {} bytes is too long for ZIP",
            name.len()
        );
        // ZIP64 must be chosen before the size is certain, so the limit is half of what ZIP can count.
        let options = SimpleFileOptions::default().compression_method(self.method).large_file(len >= 1 << 31);
        self.zip.start_file(name, options).map_err(explain)?;
        Ok(&mut self.zip)
    }

    fn finish(self) -> Result<()> {
        self.zip.finish().map(drop).map_err(explain)
    }
}

/// A sparse matrix is one member, called `matrix_name`.
pub(crate) fn open<'a>(input: Input<'a>, matrix_name: &str) -> Result<Contents<'a>> {
    let zip = ZipArchive::new(BufReader::new(input)).map_err(explain)?;
    let (mut names, mut entries) = (Vec::new(), Vec::new());
    for index in 0..zip.len() {
        let name = zip.name_for_index(index).expect("the index is in range").map_err(explain)?;
        if !name.ends_with('/') {
            names.push(name.strip_suffix(".npy").unwrap_or(&name).to_owned());
            entries.push(index);
        }
    }
    let mut npz = Npz { zip, names: names.clone(), entries };
    Ok(match sparse::detect(&mut npz) {
        Some(format) => {
            let older =
                npz.find("_is_array").is_none().then(|| (SPMATRIX.0.to_owned(), SPMATRIX.1.to_owned()));
            Contents {
                metadata: older.into_iter().collect(),
                ..Contents::one(matrix_name, sparse::Sparse { npz, format })
            }
        }
        None => Contents { names, named: true, metadata: Vec::new(), members: Box::new(npz) },
    })
}

struct Npz<'a> {
    zip: ZipArchive<BufReader<Input<'a>>>,
    names: Vec<String>,
    /// Where each member is in the archive, which may list folders too.
    entries: Vec<usize>,
}

impl Npz<'_> {
    fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().rposition(|known| known == name)
    }

    fn with_member<T>(&mut self, index: usize, read: impl FnOnce(&mut dyn Source) -> Result<T>) -> Result<T> {
        let member = self.zip.by_index(self.entries[index]).map_err(explain)?;
        let size = member.size();
        let mut member = member.take(size);
        let value = read(&mut member)?;
        if member.limit() == 0 {
            // The checksum is compared when a read meets the end.
            io::copy(&mut member.into_inner().take(1), &mut io::sink())?;
        }
        Ok(value)
    }
}

impl Members for Npz<'_> {
    fn describe(&mut self, index: usize) -> Result<Description> {
        let mut description = self.with_member(index, npy::describe)?;
        if self.zip.by_index_data(self.entries[index]).map_err(explain)?.compression()
            != CompressionMethod::Stored
        {
            description.notes.push("deflated".to_owned());
        }
        Ok(description)
    }

    fn read(&mut self, index: usize) -> Result<Array> {
        self.with_member(index, |member| {
            let array = npy::read_from(member)?;
            // A damaged header may describe less than the member holds. Only its checksum tells.
            io::copy(member, &mut io::sink())?;
            Ok(array)
        })
    }
}

fn explain(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.into(),
        ZipError::Io(_) | ZipError::InvalidArchive(_) => fault!(Malformed, "truncated or damaged: {error}"),
        _ => fault!(Unsupported, "{error}"),
    }
}
