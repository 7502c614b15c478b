//! NPY, NumPy's format for one array: versions 1 to 3, both byte orders, C and Fortran order.

mod append;
mod header;
mod literal;
#[cfg(feature = "map")]
mod map;
mod type_string;

use std::{
    fmt,
    fs::File,
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
};

pub use append::append;
pub use header::{Header, Order};
pub(crate) use header::{read_word, write_word};
#[cfg(feature = "map")]
pub use map::{MappedMut, map, map_mut};
use nd4r_array::{Array, ArrayView, ArrayViewMut};
use nd4r_indexing::{Dims, Layout};
use nd4r_types::DType;
pub use type_string::{parse_type_string, type_string};

use crate::{
    ByteOrder, Description, Result,
    archive::Members,
    elements::DATA,
    error::{ensure, in_file},
    source::{Input, Source},
};

/// An NPY file whose header has been read, and whose elements have not.
///
/// ```
/// use nd4r_io::{Array, DType, npy};
///
/// let mut bytes = Vec::new();
/// npy::write(&mut bytes, &Array::zeros(&[1, 32, 48, 3], DType::U8)?.view())?;
///
/// let reader = npy::Reader::new(&bytes[..])?;
/// assert_eq!(reader.header().type_string(), "|u1");
/// assert_eq!(reader.nhwc_to_nchw()?.read_as(DType::F32)?.shape(), [1, 3, 32, 48]);
/// # Ok::<(), nd4r_io::Error>(())
/// ```
pub struct Reader<'a> {
    source: Box<dyn Source + 'a>,
    path: Option<PathBuf>,
    header: Header,
    /// Where each element of the result lies in the file.
    layout: Layout,
    reordered: bool,
}

impl<'a> Reader<'a> {
    /// Opens a file or a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || {
            let file = File::open(path)?;
            let source: Box<dyn Source> = if file.metadata()?.is_file() {
                Box::new(Input::File(file))
            } else {
                Box::new(file.take(u64::MAX))
            };
            Self::start(source, Some(path))
        })
    }

    /// Starts on any reader. Nothing past the array is consumed, so arrays may follow one another.
    pub fn new(reader: impl Read + 'a) -> Result<Self> {
        Self::start(Box::new(reader.take(u64::MAX)), None)
    }

    fn start(mut source: Box<dyn Source + 'a>, path: Option<&Path>) -> Result<Self> {
        let header = Header::read(&mut *source)?;
        Ok(Self {
            source,
            path: path.map(Path::to_owned),
            layout: header.layout()?,
            header,
            reordered: false,
        })
    }

    /// What the file says of itself.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Takes the file as `[.., height, width, channels]`, and reads it as `[.., channels, height, width]`.
    pub fn nhwc_to_nchw(self) -> Result<Self> {
        self.rotate_last_axes(1)
    }

    /// Takes the file as `[.., channels, height, width]`, and reads it as `[.., height, width, channels]`.
    pub fn nchw_to_nhwc(self) -> Result<Self> {
        self.rotate_last_axes(2)
    }

    fn rotate_last_axes(self, by: usize) -> Result<Self> {
        let (shape, rank) = (self.layout.shape(), self.layout.rank());
        let layout = in_file(self.path.as_deref(), || {
            ensure!(rank >= 3, Unsupported, "expected channels, height and width, found shape {shape:?}");
            let mut order: Dims<usize> = (0..rank).collect();
            order[rank - 3..].rotate_right(by);
            Ok(self.layout.permute(&order)?)
        })?;
        Ok(Self { layout, reordered: true, ..self })
    }

    /// Reads the array. A file in Fortran order keeps that order in memory, as in NumPy, unless its channels
    /// were moved.
    pub fn read(mut self) -> Result<Array> {
        if self.reordered {
            let dtype = self.header.dtype;
            return self.read_as(dtype);
        }
        in_file(self.path.as_deref(), || self.header.encoding().read(&mut *self.source, self.layout))
    }

    /// Reads a row-major array of another type, converting as it goes.
    pub fn read_as(mut self, dtype: DType) -> Result<Array> {
        let mut array = in_file(self.path.as_deref(), || {
            self.source.require(self.header.data_len()?, DATA)?;
            Ok(Array::zeros(self.layout.shape(), dtype)?)
        })?;
        self.read_into(&mut array.view_mut()?)?;
        Ok(array)
    }

    /// Reads into an array of the same shape, with any type and strides. If a stream ends early, part of
    /// `target` has been overwritten.
    pub fn read_into(mut self, target: &mut ArrayViewMut<'_>) -> Result<()> {
        in_file(self.path.as_deref(), || {
            if target.shape() != self.layout.shape() {
                let (expected, found) = (target.shape().to_vec(), self.layout.shape().to_vec());
                return Err(nd4r_array::Error::WrongShape { expected, found }.into());
            }
            let in_file_order = target.layout().permute(&self.layout.order())?;
            self.header.encoding().read_into(&mut *self.source, target.view_mut().with_layout(in_file_order)?)
        })
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").field("header", &self.header).finish_non_exhaustive()
    }
}

/// Writes the bytes that `np.save` would.
pub fn write(writer: impl Write, array: &ArrayView<'_>) -> Result<()> {
    write_with(writer, array, &Header::of(array))
}

/// Writes with the type, byte order, memory order and version of `header`, which has the array's shape.
pub fn write_with(mut writer: impl Write, array: &ArrayView<'_>, header: &Header) -> Result<()> {
    write_to(&mut writer, array, header)
}

fn write_to(writer: &mut dyn Write, array: &ArrayView<'_>, header: &Header) -> Result<()> {
    if array.shape() != &header.shape[..] {
        let (expected, found) = (header.shape.to_vec(), array.shape().to_vec());
        return Err(nd4r_array::Error::WrongShape { expected, found }.into());
    }
    writer.write_all(&header.to_bytes()?)?;
    let in_file_order = array.layout().permute(&header.order.axes(array.rank()))?;
    header.encoding().write(writer, &array.view().with_layout(in_file_order)?)
}

/// An NPY file, as an archive of one array.
pub(crate) struct Member<'a>(pub Input<'a>);

impl Members for Member<'_> {
    fn describe(&mut self, _: usize) -> Result<Description> {
        self.0.rewind()?;
        describe(&mut self.0)
    }

    fn read(&mut self, _: usize) -> Result<Array> {
        self.0.rewind()?;
        read_from(&mut self.0)
    }
}

pub(crate) fn read_from(source: &mut dyn Source) -> Result<Array> {
    let header = Header::read(source)?;
    header.encoding().read(source, header.layout()?)
}

pub(crate) fn describe(source: &mut dyn Source) -> Result<Description> {
    let header = Header::read(source)?;
    source.require(header.data_len()?, DATA)?;
    let notes = [
        (header.version > 1).then(|| format!("version {}", header.version)),
        (header.byte_order == ByteOrder::Big).then(|| "big-endian".to_owned()),
        (header.order == Order::Fortran).then(|| "Fortran order".to_owned()),
    ];
    Ok(Description { dtype: header.dtype, shape: header.shape, notes: notes.into_iter().flatten().collect() })
}
