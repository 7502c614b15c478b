//! Where a program file's bytes come from, and how weights get from there into memory.

use std::{fs::File, io, mem, ops::Range, sync::Arc};

use nd4r_memory::{Foreign, Storage};
use nd4r_ops::{Chunks, Cpu};

const HUGE_PAGE: usize = 2 << 20;

pub(super) enum Source<'a> {
    File(File),
    Borrowed(&'a [u8]),
    /// Weights are used where they lie.
    Adopted(Arc<Storage>),
}

impl Source<'_> {
    pub(super) fn len(&self) -> io::Result<u64> {
        Ok(match self {
            Self::File(file) => file.metadata()?.len(),
            Self::Borrowed(bytes) => bytes.len() as u64,
            Self::Adopted(storage) => storage.bytes().len() as u64,
        })
    }

    /// Fills `target` from `start` on, which the caller has checked against the length.
    pub(super) fn read(&self, start: u64, target: &mut [u8]) -> io::Result<()> {
        let bytes = match self {
            Self::File(file) => return read_at(file, start, target),
            Self::Borrowed(bytes) => bytes,
            Self::Adopted(storage) => storage.bytes(),
        };
        target.copy_from_slice(&bytes[start as usize..][..target.len()]);
        Ok(())
    }

    /// Many reads at once. A cached file costs page faults and a copy, and both divide among cores.
    pub(super) fn read_all(&self, reads: Vec<(u64, &mut [u8])>, cpu: &Cpu) -> io::Result<()> {
        let mut pieces = Vec::new();
        for (mut start, mut target) in reads {
            while !target.is_empty() {
                let len = target.len().min(HUGE_PAGE - target.as_ptr().addr() % HUGE_PAGE);
                let (piece, rest) = mem::take(&mut target).split_at_mut(len);
                pieces.push((start, piece));
                (start, target) = (start + len as u64, rest);
            }
        }
        // A task is a huge page, because two threads that fault on one would both clear it.
        let page = |piece: &[u8]| piece.as_ptr().addr() / HUGE_PAGE;
        let mut pages: Vec<_> = pieces.chunk_by_mut(|a, b| page(a.1) == page(b.1)).collect();
        cpu.try_for_each(Chunks::new(&mut pages, 1), |_, page| {
            page[0].iter_mut().try_for_each(|(start, piece)| self.read(*start, piece))
        })
    }
}

#[cfg(unix)]
fn read_at(file: &File, start: u64, target: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, start)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, start: u64, target: &mut [u8]) -> io::Result<()> {
    use io::{Read, Seek};

    static POSITION: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = POSITION.lock();
    file.seek(io::SeekFrom::Start(start))?;
    file.read_exact(target)
}

/// One section's bytes, in storage that it may share with others.
#[derive(Clone)]
pub(super) struct Share {
    pub(super) storage: Arc<Storage>,
    pub(super) range: Range<usize>,
}

impl Foreign for Share {
    fn bytes(&self) -> &[u8] {
        &self.storage.bytes()[self.range.clone()]
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}
