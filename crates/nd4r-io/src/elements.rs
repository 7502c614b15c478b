//! Moves elements between arrays of any layout and the packed form that files hold.

use std::io::Write;

use nd4r_array::{Array, ArrayView, ArrayViewMut};
use nd4r_indexing::Layout;
use nd4r_memory::Buffer;
use nd4r_types::DType;

use crate::{Result, source::Source};

/// The bytes that are converted or reordered at a time.
const BLOCK: usize = 1 << 20;
pub(crate) const DATA: &str = "the array";

/// The order of the bytes within a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    /// The order of this machine.
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// How a file stores each element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding(pub DType, pub ByteOrder);

impl Encoding {
    /// Reads an array of this dense layout.
    pub(crate) fn read(self, source: &mut dyn Source, layout: Layout) -> Result<Array> {
        let mut buffer = source.read_buffer(layout.len() * self.0.size(), DATA)?;
        self.decode(&mut buffer);
        Ok(Array::from_storage(buffer, self.0, layout)?)
    }

    /// Fills `target` in row-major order, converting to its type.
    pub(crate) fn read_into(self, source: &mut dyn Source, mut target: ArrayViewMut<'_>) -> Result<()> {
        let layout = target.layout().clone();
        source.require(layout.len() * self.0.size(), DATA)?;
        if target.dtype() == self.0 && layout.is_contiguous() {
            let outcome = source.fill(target.bytes_mut(), DATA);
            self.decode(target.bytes_mut());
            return outcome;
        }
        self.for_each_block(&layout, |block, packed, bytes| {
            source.fill(bytes, DATA)?;
            self.decode(bytes);
            Ok(target
                .view_mut()
                .with_layout(block)?
                .assign(&ArrayView::from_bytes(bytes, self.0, packed)?)?)
        })
    }

    /// Writes `array` in row-major order, converting from its type.
    pub(crate) fn write(self, writer: &mut dyn Write, array: &ArrayView<'_>) -> Result<()> {
        if array.dtype() == self.0 && array.layout().is_contiguous() && self.is_native() {
            return Ok(writer.write_all(array.bytes())?);
        }
        self.for_each_block(array.layout(), |block, packed, bytes| {
            ArrayViewMut::from_bytes(bytes, self.0, packed)?.assign(&array.view().with_layout(block)?)?;
            self.swap(bytes);
            Ok(writer.write_all(bytes)?)
        })
    }

    pub(crate) fn is_native(self) -> bool {
        self.1 == ByteOrder::NATIVE || self.0.size() == 1
    }

    /// Turns elements as they are stored into elements as arrays hold them.
    pub(crate) fn decode(self, bytes: &mut [u8]) {
        self.swap(bytes);
        if self.0 == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }

    fn swap(self, bytes: &mut [u8]) {
        macro_rules! swap {
            ($word:ty) => {
                for word in bytes.as_chunks_mut().0 {
                    *word = <$word>::from_be_bytes(*word).to_le_bytes();
                }
            };
        }
        match self.0.real().size() {
            _ if self.is_native() => {}
            2 => swap!(u16),
            4 => swap!(u32),
            _ => swap!(u64),
        }
    }

    /// Cuts `layout` into boxes that follow one another in row-major order. `visit` gets each box, its packed
    /// form, and room for that.
    fn for_each_block(
        self,
        layout: &Layout,
        mut visit: impl FnMut(Layout, Layout, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if layout.is_empty() {
            return Ok(());
        }
        let (layout, size) = (layout.coalesced(), self.0.size());
        let (shape, strides) = (layout.shape(), layout.strides());
        let (mut axis, mut slice_bytes) = (shape.len() - 1, size);
        while axis > 0 && slice_bytes * shape[axis] <= BLOCK {
            (axis, slice_bytes) = (axis - 1, slice_bytes * shape[axis]);
        }
        let most = shape[axis].min(BLOCK / slice_bytes);
        let (mut buffer, mut block) = (Buffer::recycled(most * slice_bytes)?, shape[axis..].to_vec());
        for start in Layout::new(&shape[..axis], &strides[..axis], layout.offset())?.offsets() {
            for first in (0..shape[axis]).step_by(most) {
                block[0] = most.min(shape[axis] - first);
                let offset = start.wrapping_add_signed(first as isize * strides[axis]);
                let bytes = &mut buffer[..block[0] * slice_bytes];
                visit(Layout::new(&block, &strides[axis..], offset)?, Layout::contiguous(&block)?, bytes)?;
            }
        }
        Ok(())
    }
}
