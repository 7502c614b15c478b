//! Replaces a file whole or not at all.

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, BufWriter, ErrorKind},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{Result, error::in_file};

/// What [`write_atomically`] lends: a buffered file that can seek.
pub type Output<'a> = BufWriter<&'a File>;

/// Has `write` fill a new file beside `path`, syncs it, and renames it to `path`.
///
/// If anything fails, or the process is killed, an existing file stays as it was. It keeps its permissions,
/// and its owner where the process may set one; a file that may not be written is not replaced. A symbolic
/// link stays, and its target is replaced. A pipe or a device is written to directly.
///
/// ```
/// use std::io::Write;
///
/// # let folder = tempfile::tempdir()?;
/// nd4r_io::write_atomically(folder.path().join("labels.txt"), |file| Ok(writeln!(file, "cat")?))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut Output<'_>) -> Result<()>,
) -> Result<()> {
    replace(path.as_ref(), Box::new(write))
}

type Writer<'a> = Box<dyn FnOnce(&mut Output<'_>) -> Result<()> + 'a>;

fn replace(path: &Path, write: Writer<'_>) -> Result<()> {
    in_file(path, || {
        let old = match OpenOptions::new().write(true).open(path) {
            Ok(file) => match file.metadata()? {
                old if old.is_file() => Some(old),
                _ => return fill(&file, write),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        let target = follow_links(path);
        let folder = folder_of(&target);
        let new = create_in(folder, old.as_ref())?;
        fill_and_sync(new.as_file(), write)?;
        new.persist(&target).map_err(|failure| failure.error)?;
        sync_folder(folder);
        Ok(())
    })
}

/// Left alone, the system starts on the disk only at the final sync. A second thread keeps it busy meanwhile.
fn fill_and_sync(file: &File, write: Writer<'_>) -> Result<()> {
    const WORTH_A_SYNC: u64 = 8 << 20;
    thread::scope(|scope| {
        let (writing, stopped) = mpsc::channel::<()>();
        let syncer = thread::Builder::new().spawn_scoped(scope, move || {
            let mut synced = 0;
            while stopped.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
                let len = file.metadata()?.len();
                if len >= synced + WORTH_A_SYNC {
                    file.sync_data()?;
                    synced = len;
                }
            }
            io::Result::Ok(())
        });
        fill(file, write)?;
        drop(writing);
        // The system reports a failed write once, so the error of an early sync must not be lost.
        syncer.map_or(Ok(()), |syncer| syncer.join().expect("syncing does not panic"))?;
        Ok(file.sync_all()?)
    })
}

fn fill(file: &File, write: Writer<'_>) -> Result<()> {
    let mut output = BufWriter::with_capacity(1 << 16, file);
    write(&mut output)?;
    Ok(io::Write::flush(&mut output)?)
}

/// Where the links end, even if nothing is there yet. The system has already refused a loop.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| fs::read_link(link).ok().map(|target| folder_of(link).join(target));
    std::iter::successors(Some(path.to_owned()), next).take(64).last().expect("it starts with the path")
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a new name durable. Not every system can sync a folder, and the data is safe either way.
pub(crate) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// A file that is removed when dropped, with the permissions of `old` or else those of any new file.
fn create_in(folder: &Path, old: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if old.is_some() {
        // Nobody may open it who could not open the old one.
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let new = tempfile::Builder::new()
        .prefix(".nd4r-")
        .suffix(".tmp")
        .make_in(folder, |path| options.open(path))?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, but any member of a group may keep that.
            let _ = fchown(&new, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&new, None, Some(old.gid())));
        }
        if new.as_file().metadata()?.permissions() != old.permissions() {
            new.as_file().set_permissions(old.permissions())?;
        }
    }
    Ok(new)
}
