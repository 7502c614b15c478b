//! Grows an NPY file along its first axis, without reading its rows.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use nd4r_array::ArrayView;

use super::{Header, Order};
use crate::{
    Result,
    elements::DATA,
    error::{ensure, in_file},
    format::NPY_MAGIC,
    replace::{folder_of, sync_folder},
    source::Source,
    write_atomically,
};

/// Adds `rows` to the end of the file's first axis, and creates the file if need be. The type and the other
/// axes must be the file's, and the file must be in C order.
///
/// The rows are synced before the header counts them, so an interrupted call leaves the earlier rows as they
/// were. Those two syncs are the cost of a small call: append in batches. Calls from several threads or
/// processes take turns.
///
/// ```
/// use nd4r_array::ArrayView;
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("log.npy");
/// for step in 0..3 {
///     nd4r_io::npy::append(&path, &ArrayView::from_slice(&[step, step * step], &[1, 2])?)?;
/// }
/// assert_eq!(nd4r_io::load(&path)?.shape(), [3, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn append(path: impl AsRef<Path>, rows: &ArrayView<'_>) -> Result<()> {
    in_file(path.as_ref(), || append_to(path.as_ref(), rows))
}

fn append_to(path: &Path, rows: &ArrayView<'_>) -> Result<()> {
    ensure!(rows.rank() > 0, Unsupported, "cannot append an array of rank 0, which has no rows");
    let mut file = open_locked(path)?;
    if file.metadata()?.len() == 0 {
        let mut empty = Header { order: Order::C, ..Header::of(rows) };
        empty.shape[0] = 0;
        file.write_all(&empty.to_bytes()?)?;
        file.rewind()?;
        sync_folder(folder_of(path));
    }
    let mut source = (&file).take(file.metadata()?.len());
    let old = Header::read(&mut source)?;
    let (new, data_len) = (grown(&old, rows)?, old.data_len()?);
    source.require(data_len, DATA)?;
    let start = file.stream_position()?;
    let end = file.seek(SeekFrom::Start(start + data_len as u64))?;
    // Other bytes past the end are what an interrupted call left.
    let mut next = [0; NPY_MAGIC.len()];
    (&file).take(u64::MAX).read_most(&mut next)?;
    ensure!(next != NPY_MAGIC, Unsupported, "cannot append: another array follows the first");

    let Ok(header) = new.padded_to(start as usize) else {
        // Some writers leave no room for a longer shape. The new header has it, so this happens once.
        file.seek(SeekFrom::Start(start))?;
        return write_atomically(path, |output| {
            output.write_all(&new.to_bytes()?)?;
            io::copy(&mut (&file).take(data_len as u64), output)?;
            new.encoding().write(output, rows)
        });
    };
    file.set_len(end)?;
    file.seek(SeekFrom::Start(end))?;
    if let Err(error) = new.encoding().write(&mut file, rows).and_then(|()| Ok(file.sync_data()?)) {
        // This only gives the space back: the header does not count these rows.
        let _ = file.set_len(end);
        return Err(error);
    }
    file.rewind()?;
    file.write_all(&header)?;
    Ok(file.sync_data()?)
}

fn grown(old: &Header, rows: &ArrayView<'_>) -> Result<Header> {
    let Header { dtype, shape, order, .. } = old;
    let fits = *dtype == rows.dtype() && shape.get(1..) == Some(&rows.shape()[1..]);
    ensure!(fits, Unsupported, "cannot append {} {:?} to {dtype} {shape:?}", rows.dtype(), rows.shape());
    ensure!(
        *order == Order::C || shape.len() == 1,
        Unsupported,
        "cannot append rows to a file in Fortran order"
    );
    let mut new = old.clone();
    new.shape[0] += rows.shape()[0];
    new.layout().map(|_| new)
}

fn open_locked(path: &Path) -> io::Result<File> {
    loop {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.lock() {
            Err(error) if error.kind() != io::ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
        // Whoever held the lock may have replaced the file.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            if file.metadata()?.ino() != path.metadata()?.ino() {
                continue;
            }
        }
        return Ok(file);
    }
}
