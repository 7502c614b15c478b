//! The bytes behind an array, whoever allocated them.

use bytemuck::Pod;

use crate::Buffer;

/// Owns bytes: a [`Buffer`], or something adopted without a copy.
pub enum Storage {
    /// Bytes allocated by this crate.
    Buffer(Buffer),
    /// Bytes allocated elsewhere, which the budget does not count.
    Foreign(Box<dyn Foreign>),
}

/// An owner of bytes, such as a `Vec` or a mapped file. It must give the same bytes on every call.
pub trait Foreign: Send + Sync {
    /// The bytes.
    fn bytes(&self) -> &[u8];

    /// The bytes, if they may be written.
    fn bytes_mut(&mut self) -> Option<&mut [u8]>;
}

impl<T: Pod + Send + Sync> Foreign for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(bytemuck::cast_slice_mut(self))
    }
}

impl Storage {
    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Foreign(owner) => owner.bytes(),
        }
    }

    /// The bytes, if they may be written.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::Buffer(buffer) => Some(buffer),
            Self::Foreign(owner) => owner.bytes_mut(),
        }
    }
}

impl From<Buffer> for Storage {
    #[inline]
    fn from(buffer: Buffer) -> Self {
        Self::Buffer(buffer)
    }
}
