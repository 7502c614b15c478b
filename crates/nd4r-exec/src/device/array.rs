//! Arrays in a device's memory, and the guards through which the host sees them.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use nd4r_array::{Array, ArrayView, DType, Layout};
use nd4r_memory::Buffer;

use super::{Device, Span, WORD};
use crate::Result;

/// An array on a [`Device`], for [`Runner::run_on_device`](crate::Runner::run_on_device) to take and give.
///
/// Clones share the memory, and nothing ever changes it: neither a run nor a write through another clone.
#[derive(Clone)]
pub struct DeviceArray {
    pub(crate) device: Arc<dyn Device>,
    pub(crate) span: Span,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

impl DeviceArray {
    /// A copy of `array`, with the same strides.
    pub fn upload(device: Arc<dyn Device>, array: &ArrayView<'_>) -> Result<Self> {
        let span = Span { memory: device.upload(array.bytes())?, range: 0..array.bytes().len() };
        Ok(Self { device, span, dtype: array.dtype(), layout: array.layout().clone() })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// A row-major copy on the host.
    pub fn download(&self) -> Result<Array> {
        let Span { memory, range } = self.span.clone();
        let (mut buffer, lead) = (Buffer::zeroed(range.len())?, range.start % WORD);
        let words = Span { memory, range: range.start - lead..range.end };
        self.device.queue().read(&[words], &mut |_, bytes| buffer.copy_from_slice(&bytes[lead..]))?;
        Ok(Array::from_storage(buffer, self.dtype, self.layout.clone())?.to_contiguous()?)
    }

    /// The elements, on the host for as long as the guard lives.
    pub fn map(&self) -> Result<Mapped<'_>> {
        Ok(Mapped { host: self.download()?, _of: self })
    }

    /// The elements, on the host and writable. They go back to the device when the guard is unmapped or dropped.
    pub fn map_mut(&mut self) -> Result<MappedMut<'_>> {
        Ok(MappedMut { host: self.download()?, of: Some(self) })
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?} on {}", self.dtype, self.shape(), self.device)
    }
}

/// The guard of [`DeviceArray::map`].
#[derive(Debug)]
pub struct Mapped<'a> {
    host: Array,
    _of: &'a DeviceArray,
}

impl Deref for Mapped<'_> {
    type Target = Array;

    fn deref(&self) -> &Array {
        &self.host
    }
}

/// The guard of [`DeviceArray::map_mut`].
#[derive(Debug)]
pub struct MappedMut<'a> {
    host: Array,
    of: Option<&'a mut DeviceArray>,
}

impl MappedMut<'_> {
    /// Writes the elements back. After an error the device array is as it was. Dropping the guard does the same,
    /// but cannot report one.
    pub fn unmap(mut self) -> Result<()> {
        self.write_back()
    }

    fn write_back(&mut self) -> Result<()> {
        if let Some(array) = self.of.take() {
            *array = DeviceArray::upload(array.device.clone(), &self.host)?;
        }
        Ok(())
    }
}

impl Deref for MappedMut<'_> {
    type Target = Array;

    fn deref(&self) -> &Array {
        &self.host
    }
}

impl DerefMut for MappedMut<'_> {
    fn deref_mut(&mut self) -> &mut Array {
        &mut self.host
    }
}

impl Drop for MappedMut<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.write_back() {
            tracing::error!("a mapped array was not written back: {error}");
        }
    }
}
