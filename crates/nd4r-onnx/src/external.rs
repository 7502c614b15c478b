//! Tensor data that lies in a file beside the model.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use nd4r_graph::Result;
use nd4r_memory::Buffer;

use crate::{error::malformed, proto::Entry};

/// Reads `len` bytes from where `entries` say, relative to the model's file.
pub(crate) fn read(entries: &[Entry], len: usize, model: Option<&Path>) -> Result<Buffer> {
    let entry = |key| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
    let number = |key| {
        let parse =
            |text: &str| text.parse::<u64>().map_err(|_| malformed!("its {key} {text:?} is not a number"));
        entry(key).map(parse).transpose()
    };
    let location =
        entry("location").ok_or_else(|| malformed!("its data is external, but has no location"))?;
    let model = model
        .ok_or_else(|| malformed!("its data is in the file {location:?}, so open the model from a file"))?;
    let unreadable = |error: io::Error| malformed!("cannot read its data from {location:?}: {error}");
    let mut file = open_beside(model, Path::new(location)).map_err(unreadable)?;
    let (offset, size) = (number("offset")?.unwrap_or(0), file.metadata().map_err(unreadable)?.len());
    if let Some(stated) = number("length")?.filter(|&stated| stated != len as u64) {
        return Err(malformed!(
            "its shape needs {len} bytes of data, but {location:?} is said to hold {stated}"
        ));
    }
    if size.saturating_sub(offset) < len as u64 {
        return Err(malformed!(
            "its data is {len} bytes from byte {offset} of {location:?}, which has only {size}"
        ));
    }
    let mut buffer = Buffer::zeroed(len).map_err(nd4r_array::Error::from)?;
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut buffer)).map_err(unreadable)?;
    Ok(buffer)
}

/// A model from a stranger must not read other files. Its data may lie in its own folder or, if the model
/// is a link, in the folder that this leads to. In a Hugging Face cache that is any of its folders of blobs.
fn open_beside(model: &Path, location: &Path) -> io::Result<File> {
    let outside = || io::Error::other("it lies outside the model's folder");
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let (absolute, resolved) = (std::path::absolute(model)?, model.canonicalize()?);
    let folder = absolute.parent().ok_or_else(outside)?.canonicalize()?;
    let path = folder.join(location).canonicalize()?;
    let blobs = blob_folders(&folder);
    let in_cache =
        [&resolved, &path].map(|file| blobs.iter().any(|blobs| file.starts_with(blobs))) == [true; 2];
    if !in_cache
        && !path.starts_with(&folder)
        && !resolved.parent().is_some_and(|folder| path.starts_with(folder))
    {
        return Err(outside());
    }
    // Opening a pipe would wait for ever.
    if path.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
}

/// For a folder within `CACHE/REPOSITORY/snapshots`, the repository's blobs and those that all repositories share.
fn blob_folders(folder: &Path) -> Vec<PathBuf> {
    let snapshots = folder.ancestors().filter(|folder| folder.ends_with("snapshots"));
    snapshots.flat_map(|snapshots| snapshots.ancestors().skip(1).take(2)).map(|it| it.join("blobs")).collect()
}
