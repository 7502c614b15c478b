//! Keeps a failed write from being retried.

use std::io::{self, Seek, SeekFrom, Write};

use crate::save::WriteSeek;

/// Passes on the first error, and discards everything after it. A dropped `ZipWriter` tries to finish its
/// archive, and would print the same error again on standard error.
pub(super) struct Fuse<'a> {
    /// `None` once it has failed.
    writer: Option<&'a mut dyn WriteSeek>,
    position: u64,
}

impl<'a> Fuse<'a> {
    pub(super) fn new(writer: &'a mut dyn WriteSeek) -> io::Result<Self> {
        Ok(Self { position: writer.stream_position()?, writer: Some(writer) })
    }

    fn attempt<T>(
        &mut self,
        pretence: T,
        work: impl FnOnce(&mut dyn WriteSeek) -> io::Result<T>,
    ) -> io::Result<T> {
        self.writer.as_mut().map_or(Ok(pretence), |writer| work(*writer)).inspect_err(|_| self.writer = None)
    }
}

impl Write for Fuse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.position += bytes.len() as u64;
        self.attempt((), |writer| writer.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), |writer| writer.flush())
    }
}

impl Seek for Fuse<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let pretence = if let SeekFrom::Start(position) = target { position } else { self.position };
        self.position = self.attempt(pretence, |writer| writer.seek(target))?;
        Ok(self.position)
    }
}
