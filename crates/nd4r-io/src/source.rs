//! Where bytes come from, and how a length that a header claims is read without trusting it.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom, Take},
    path::Path,
};

use nd4r_memory::{Buffer, budget};

use crate::{Error, Result, error::fault};

/// A reader that knows the most that it can still give. `what` names the bytes in errors.
pub(crate) trait Source: Read {
    fn remaining(&mut self) -> io::Result<u64>;

    /// Fails if `len` bytes cannot follow.
    fn require(&mut self, len: usize, what: &str) -> Result<()> {
        match self.remaining()? {
            found if found < len as u64 => Err(truncated(what, len, found)),
            _ => Ok(()),
        }
    }

    /// Reads until `target` is full or the data ends, and returns the count.
    fn read_most(&mut self, target: &mut [u8]) -> io::Result<usize> {
        read_until_full(target, |rest, _| self.read(rest))
    }

    fn fill(&mut self, target: &mut [u8], what: &str) -> Result<()> {
        match self.read_most(target)? {
            found if found < target.len() => Err(truncated(what, target.len(), found as u64)),
            _ => Ok(()),
        }
    }

    /// Reads `len` bytes. A stream may end at any point, so the buffer grows as the data arrives. Growing
    /// sixteenfold copies only a fifteenth of it twice.
    fn read_buffer(&mut self, len: usize, what: &str) -> Result<Buffer> {
        self.require(len, what)?;
        budget::check(len)?;
        let mut buffer = Buffer::default();
        for shift in (0..=(len >> 16).checked_ilog2().unwrap_or(0) / 4).rev() {
            let mut done = buffer.len();
            buffer = grown(&buffer, len >> (4 * shift))?;
            done += self.read_most(&mut buffer[done..])?;
            if done < buffer.len() {
                return Err(truncated(what, len, done as u64));
            }
        }
        Ok(buffer)
    }
}

impl<R: Read> Source for Take<R> {
    fn remaining(&mut self) -> io::Result<u64> {
        Ok(self.limit())
    }
}

/// Data whose length is certain and that can be read in any order.
pub(crate) enum Input<'a> {
    File(File),
    Memory(Cursor<Bytes<'a>>),
}

pub(crate) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Owned(Buffer),
}

impl AsRef<[u8]> for Bytes<'_> {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(buffer) => buffer,
        }
    }
}

impl<'a> Input<'a> {
    /// A pipe or a device is read into memory at once, as far as the budget allows.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            return Ok(Self::File(file));
        }
        let (mut stream, mut buffer, mut len) = (file.take(u64::MAX), Buffer::default(), 0);
        while len == buffer.len() {
            buffer = grown(&buffer, (2 * len).max(1 << 16))?;
            len += stream.read_most(&mut buffer[len..])?;
        }
        Ok(Self::Memory(Cursor::new(Bytes::Owned(grown(&buffer[..len], len)?))))
    }

    pub(crate) fn borrowed(bytes: &'a [u8]) -> Self {
        Self::Memory(Cursor::new(Bytes::Borrowed(bytes)))
    }

    /// The first `len` bytes, or all if there are fewer. The position stays at the start.
    pub(crate) fn start(&mut self, len: usize) -> Result<Bytes<'_>> {
        self.rewind()?;
        let len = self.remaining()?.min(len as u64) as usize;
        if let Self::Memory(cursor) = self {
            return Ok(Bytes::Borrowed(&cursor.get_ref().as_ref()[..len]));
        }
        let buffer = self.read_buffer(len, "the file")?;
        self.rewind()?;
        Ok(Bytes::Owned(buffer))
    }
}

impl Source for Input<'_> {
    fn remaining(&mut self) -> io::Result<u64> {
        let len = match self {
            Self::File(file) => file.metadata()?.len(),
            Self::Memory(cursor) => cursor.get_ref().as_ref().len() as u64,
        };
        Ok(len.saturating_sub(self.stream_position()?))
    }

    fn read_most(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match self {
            #[cfg(unix)]
            Self::File(file) if target.len() >= 2 * WORTH_A_THREAD => read_on_threads(file, target),
            _ => read_until_full(target, |rest, _| self.read(rest)),
        }
    }

    fn read_buffer(&mut self, len: usize, what: &str) -> Result<Buffer> {
        self.require(len, what)?;
        let mut buffer = Buffer::zeroed(len)?;
        self.fill(&mut buffer, what)?;
        Ok(buffer)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(target),
            Self::Memory(cursor) => cursor.read(target),
        }
    }
}

impl Seek for Input<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match self {
            Self::File(file) => file.seek(position),
            Self::Memory(cursor) => cursor.seek(position),
        }
    }
}

#[cfg(unix)]
const WORTH_A_THREAD: usize = 4 << 20;

/// Reading a cached file costs page faults and a copy, and both divide among cores.
#[cfg(unix)]
fn read_on_threads(file: &mut File, target: &mut [u8]) -> io::Result<usize> {
    use std::{os::unix::fs::FileExt, sync::Mutex, thread};

    const MOST_THREADS: usize = 8;
    // Pieces are whole huge pages, so that no two threads fault on the same one.
    const PIECE: usize = 2 << 20;
    let (start, len) = (file.stream_position()?, target.len());
    let threads =
        thread::available_parallelism().map_or(1, usize::from).min(len / WORTH_A_THREAD).min(MOST_THREADS);
    let (head, rest) = target.split_at_mut(target.as_ptr().addr().wrapping_neg() % PIECE);
    let rest = (head.len()..).step_by(PIECE).zip(rest.chunks_mut(PIECE));
    let pieces = Mutex::new([(0, head)].into_iter().chain(rest));
    let next = || pieces.lock().expect("no thread panics with the lock").next();
    let work = || -> io::Result<usize> {
        while let Some((first, piece)) = next() {
            let found =
                read_until_full(piece, |rest, done| file.read_at(rest, start + (first + done) as u64))?;
            if found < piece.len() {
                return Ok(first + found);
            }
        }
        Ok(len)
    };
    let found = thread::scope(|scope| {
        // The others take over the share of a thread that cannot start.
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
        helpers.into_iter().try_fold(work()?, |found, helper| {
            io::Result::Ok(found.min(helper.join().expect("reading does not panic")?))
        })
    })?;
    file.seek(SeekFrom::Start(start + found as u64))?;
    Ok(found)
}

/// Calls `read` with the rest of `target` and the count so far.
fn read_until_full(
    target: &mut [u8],
    mut read: impl FnMut(&mut [u8], usize) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut done = 0;
    while done < target.len() {
        match read(&mut target[done..], done) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

fn grown(start: &[u8], len: usize) -> Result<Buffer> {
    let mut buffer = Buffer::zeroed(len)?;
    buffer[..start.len()].copy_from_slice(start);
    Ok(buffer)
}

pub(crate) fn truncated(what: &str, needed: usize, found: u64) -> Error {
    fault!(Truncated, "{what} needs {needed} bytes, but only {found} follow")
}
