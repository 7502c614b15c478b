//! Files mapped into memory.
#![expect(unsafe_code, reason = "another process can change a mapped file")]

use std::{
    fs::File,
    io,
    ops::{Deref, DerefMut},
};

use memmap2::{Mmap, MmapMut};

use crate::Foreign;

/// A whole file, mapped for reading until this is dropped. The budget does not count it.
#[derive(Debug)]
pub struct Mapping(Mmap);

impl Mapping {
    /// Maps `file`, which may be closed afterwards.
    ///
    /// # Safety
    /// While the mapping lives, no process may write to the bytes that are read through it, or shorten the
    /// file. A write changes memory that Rust assumes is constant, and touching a page past a new end kills
    /// the process with `SIGBUS`. Removing the file, or renaming another over it, is harmless.
    pub unsafe fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { Mmap::map(file) }.map(Self)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Foreign for Mapping {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

/// A whole file, mapped so that writes reach it.
#[derive(Debug)]
pub struct MappingMut(MmapMut);

impl MappingMut {
    /// Maps `file`, which must be open for reading and writing.
    ///
    /// # Safety
    /// As for [`Mapping::new`], and no other mapping of the file may be in use in this process meanwhile.
    pub unsafe fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { MmapMut::map_mut(file) }.map(Self)
    }

    /// Waits until the changes are on disk.
    pub fn flush(&self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Deref for MappingMut {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for MappingMut {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
