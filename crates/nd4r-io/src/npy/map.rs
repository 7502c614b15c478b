//! Maps an NPY file into memory, so that opening it costs the same at any size.
#![expect(unsafe_code, reason = "only the caller can know that nothing else changes the file")]

use std::{
    fs::{File, OpenOptions},
    path::{Path, PathBuf},
};

use nd4r_array::{Array, ArrayView, ArrayViewMut};
use nd4r_indexing::Layout;
use nd4r_memory::{Mapping, MappingMut, Storage};
use nd4r_types::DType;

use super::Header;
use crate::{
    Result,
    elements::DATA,
    error::{ensure, in_file},
    source::truncated,
};

/// The array in a file, without a copy. Pages are read when first touched, and do not count against the
/// memory budget. The file is unmapped when the last array that shares it is dropped. Writing to the array
/// copies it first, and never reaches the file.
///
/// The file must be in this machine's byte order.
///
/// # Safety
/// While the array or anything that shares its storage lives, no process may write to the mapped part of
/// the file or shorten it. A write changes memory that Rust assumes is constant, and touching a page past a
/// new end kills the process with `SIGBUS`. `np.save` to the same path does both. [`save`](crate::save) is
/// harmless, because it leaves the old contents to those who have them open.
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Array> {
    let path = path.as_ref();
    in_file(path, || {
        // SAFETY: the caller makes the same promise.
        let mapping = unsafe { Mapping::new(&File::open(path)?) }?;
        let (dtype, layout) = locate(&mapping)?;
        Ok(Array::from_storage(Storage::Foreign(Box::new(mapping)), dtype, layout)?)
    })
}

/// Maps a file so that writes to its elements reach it. Unlike a save, such writes are not all or nothing.
///
/// # Safety
/// As for [`map`], and no other mapping of the file may be in use in this process meanwhile.
pub unsafe fn map_mut(path: impl AsRef<Path>) -> Result<MappedMut> {
    let path = path.as_ref();
    in_file(path, || {
        // SAFETY: the caller makes the same promise.
        let mapping = unsafe { MappingMut::new(&OpenOptions::new().read(true).write(true).open(path)?) }?;
        let (dtype, layout) = locate(&mapping)?;
        Ok(MappedMut { mapping, dtype, layout, path: path.to_owned() })
    })
}

/// An NPY file mapped for writing, by [`map_mut`]. Dropping it unmaps it, and leaves the system to write the
/// changes back in its own time.
#[derive(Debug)]
pub struct MappedMut {
    mapping: MappingMut,
    dtype: DType,
    layout: Layout,
    path: PathBuf,
}

impl MappedMut {
    /// The elements.
    pub fn view(&self) -> ArrayView<'_> {
        ArrayView::from_bytes(&self.mapping, self.dtype, self.layout.clone()).expect("`locate` checked it")
    }

    /// The elements, for writing.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_> {
        ArrayViewMut::from_bytes(&mut self.mapping, self.dtype, self.layout.clone())
            .expect("`locate` checked it")
    }

    /// Waits until the changes are on disk.
    pub fn flush(&self) -> Result<()> {
        in_file(&*self.path, || Ok(self.mapping.flush()?))
    }

    /// Flushes and unmaps.
    pub fn unmap(self) -> Result<()> {
        self.flush()
    }
}

/// Where the elements lie in a whole file, which starts on a page.
fn locate(file: &[u8]) -> Result<(DType, Layout)> {
    let (header, start) = Header::parse(file)?;
    let (size, needed, found) = (header.dtype.size(), header.data_len()?, file.len() - start);
    if found < needed {
        return Err(truncated(DATA, needed, found as u64));
    }
    ensure!(
        header.encoding().is_native(),
        Unsupported,
        "cannot map {}: the bytes need swapping",
        header.type_string()
    );
    ensure!(
        start.is_multiple_of(size),
        Unsupported,
        "cannot map elements of {size} bytes that start at byte {start}"
    );
    Ok((header.dtype, Layout::new(&header.shape, header.layout()?.strides(), start / size)?))
}
