//! Opens the files that `convert`, `compare` and `inspect` are given, and lists folders.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::Args;
use nd4r::{
    Array, DType,
    io::{Archive, ByteOrder, Format, npy, raw},
    memory::budget,
};

use crate::{Result, engine::parse_size, inputs::is_protobuf};

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Take only this member of an archive. May be repeated
    #[arg(long, value_name = "NAME")]
    member: Vec<String>,
    /// The type and shape of a file without a header, as in float32:64,3,7,7 or '>i2:1000'. It applies to files
    /// with an extension that names no format
    #[arg(long, value_name = "TYPE:SHAPE", value_parser = parse_raw)]
    raw: Option<Raw>,
    /// The most memory for arrays, such as 200MB or 1.5GiB [default: what is available]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
}

#[derive(Clone)]
struct Raw {
    dtype: DType,
    order: ByteOrder,
    shape: Vec<usize>,
}

/// The chosen arrays of a file, which are read on request.
pub struct Arrays {
    pub names: Vec<String>,
    pub source: Source,
}

pub enum Source {
    Archive(Archive<'static>),
    /// From a format that cannot be recognised by its content, which the text names.
    Loaded(&'static str, Array),
}

impl Reading {
    pub fn is_raw(&self, path: &Path) -> bool {
        self.raw.is_some() && Format::from_extension(path).is_none() && !is_protobuf(path)
    }

    pub fn open(&self, path: &Path) -> Result<Arrays> {
        budget::set_limit(self.memory_limit);
        let source = match &self.raw {
            Some(Raw { dtype, order, shape }) if self.is_raw(path) => {
                Source::Loaded("raw weights", raw::load(path, shape, *dtype, *order)?)
            }
            _ if is_protobuf(path) => match nd4r::onnx::load_datum(path, None)?.arrays() {
                [array] => Source::Loaded("ONNX tensor", array.clone()),
                _ => return Err(format!("{}: expected one tensor", path.display()).into()),
            },
            _ => Source::Archive(Archive::open(path)?),
        };
        let names = match &source {
            Source::Archive(archive) if self.member.is_empty() || !archive.format().has_members() => {
                archive.names().to_vec()
            }
            Source::Archive(_) => self.member.clone(),
            Source::Loaded(..) => vec![path.file_stem().unwrap_or_default().to_string_lossy().into_owned()],
        };
        Ok(Arrays { names, source })
    }
}

impl Source {
    pub fn has_names(&self) -> bool {
        matches!(self, Self::Archive(archive) if archive.has_names())
    }

    pub fn read(&mut self, name: &str) -> Result<Array> {
        match self {
            Self::Archive(archive) => Ok(archive.read(name)?),
            Self::Loaded(_, array) => Ok(array.clone()),
        }
    }
}

/// False if either does not exist.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// After `<` or `>` the type is NumPy's, where `i8` counts bytes. Alone it is a name, where `i8` counts bits.
fn parse_raw(text: &str) -> Result<Raw, String> {
    let (name, sizes) =
        text.split_once(':').ok_or("expected a type and a shape, such as float32:64,3,7,7")?;
    let (dtype, order) = if name.starts_with(['<', '>']) {
        npy::parse_type_string(name).map_err(|error| error.to_string())?
    } else {
        (name.parse::<DType>().map_err(|error| error.to_string())?, ByteOrder::Little)
    };
    Ok(Raw { dtype, order, shape: parse_shape(sizes)? })
}

pub fn parse_shape<Shape: FromIterator<usize>>(sizes: &str) -> Result<Shape, String> {
    let size = |size: &str| size.trim().parse().map_err(|_| format!("{size:?} is not the size of an axis"));
    sizes.split_terminator(',').map(size).collect()
}

/// A folder's files by name, without hidden ones and subfolders.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| format!("{}: {error}", folder.display()))?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).filter(|path| !path.is_dir()).collect();
    files.sort();
    if files.is_empty() {
        Err(format!("{}: the folder holds no files", folder.display()).into())
    } else {
        Ok(files)
    }
}
