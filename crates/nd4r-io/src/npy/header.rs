//! The header of an NPY file: a signature, a version, a length, and a Python dictionary.

use std::io::Write;

use nd4r_array::ArrayView;
use nd4r_indexing::{Dims, Layout, Shape};
use nd4r_types::DType;

use super::{literal::Fields, parse_type_string, type_string};
use crate::{
    ByteOrder, Result,
    elements::Encoding,
    error::{ensure, fault},
    format::{NPY_MAGIC, unexpected},
    source::{Input, Source},
};

/// Elements start at a multiple of this.
const ALIGNMENT: usize = 64;
/// The digits that NumPy leaves room for in the size of the outermost axis, so that a file can grow in place.
const GROWTH_DIGITS: usize = 21;

/// What an NPY file says of its array.
///
/// ```
/// use nd4r_io::{Array, npy::{self, Header, Order}};
///
/// let array = Array::from([[1u8, 2], [3, 4]]);
/// let mut bytes = Vec::new();
/// npy::write_with(&mut bytes, &array, &Header { order: Order::Fortran, ..Header::of(&array) })?;
///
/// let (header, start) = Header::parse(&bytes)?;
/// assert_eq!((header.order, &bytes[start..]), (Order::Fortran, &[1, 3, 2, 4][..]));
/// # Ok::<(), nd4r_io::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The type of the elements.
    pub dtype: DType,
    /// The order of their bytes.
    pub byte_order: ByteOrder,
    /// The order of the elements.
    pub order: Order,
    /// The size of each axis.
    pub shape: Shape,
    /// The version of the format: 1, 2 or 3.
    pub version: u8,
}

/// The order of the elements in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Row-major: the last index changes fastest.
    C,
    /// Column-major: the first index changes fastest.
    Fortran,
}

impl Order {
    /// The axes, outermost first.
    pub(super) fn axes(self, rank: usize) -> Dims<usize> {
        match self {
            Self::C => (0..rank).collect(),
            Self::Fortran => (0..rank).rev().collect(),
        }
    }
}

impl Header {
    /// The header that NumPy gives this array: Fortran order if it lies that way in memory, else C order.
    pub fn of(array: &ArrayView<'_>) -> Self {
        let layout = array.layout();
        let fortran = !layout.is_contiguous() && layout.is_dense_in((0..array.rank()).rev());
        let order = if fortran { Order::Fortran } else { Order::C };
        Self {
            dtype: array.dtype(),
            byte_order: ByteOrder::NATIVE,
            order,
            shape: array.shape().into(),
            version: 1,
        }
    }

    /// Parses the start of a file. Returns the header and the position of the first element.
    pub fn parse(bytes: &[u8]) -> Result<(Self, usize)> {
        let mut input = Input::borrowed(bytes);
        Ok((Self::read(&mut input)?, bytes.len() - input.remaining()? as usize))
    }

    /// The bytes that come before the elements.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (dtype, wide) = (self.dtype, self.dtype.computed_as());
        ensure!(!dtype.is_coded(), Unsupported, "NPY has no type for {dtype}: cast it to {wide} first");
        self.layout()?;
        let outermost = self.order.axes(self.shape.len()).first().map(|&axis| self.shape[axis]);
        let room = outermost.map_or(0, |size| GROWTH_DIGITS - size.to_string().len());
        let len = NPY_MAGIC.len() + 2 + length_width(self.version)? + self.dictionary().len() + room + 1;
        self.padded_to((len + 1).next_multiple_of(ALIGNMENT))
    }

    /// The type and byte order as NumPy spells them, such as `<f4`.
    pub fn type_string(&self) -> String {
        type_string(self.dtype, self.byte_order)
    }

    /// Where each element lies, counted from the first.
    pub fn layout(&self) -> Result<Layout> {
        Ok(Layout::dense(&self.shape, &self.order.axes(self.shape.len()))?)
    }

    /// The bytes that the elements take.
    pub fn data_len(&self) -> Result<usize> {
        Ok(self.layout()?.len() * self.dtype.size())
    }

    pub(super) fn encoding(&self) -> Encoding {
        Encoding(self.dtype, self.byte_order)
    }

    pub(super) fn read(source: &mut dyn Source) -> Result<Self> {
        let (version, Fields { descr, fortran_order, shape }) = read_fields(source)?;
        let (dtype, byte_order) = parse_type_string(&descr)?;
        let order = if fortran_order { Order::Fortran } else { Order::C };
        let header = Self { dtype, byte_order, order, shape, version };
        header.layout().map(|_| header)
    }

    /// The header in exactly `len` bytes, or an error if it needs more.
    pub(super) fn padded_to(&self, len: usize) -> Result<Vec<u8>> {
        frame(self.version, &self.dictionary(), len)
    }

    fn dictionary(&self) -> String {
        dictionary(&self.type_string(), self.order, &self.shape)
    }
}

/// Reads a file that holds one short ASCII string, as bytes or as Unicode. `None` if it holds anything else.
pub(crate) fn read_word(source: &mut dyn Source) -> Result<Option<String>> {
    let (Fields { descr, shape, .. }, mut bytes) = (read_fields(source)?.1, [0; 64]);
    source.read_most(&mut bytes)?;
    let letters = bytes.into_iter().filter(|&byte| byte != 0).map(char::from);
    Ok((shape.is_empty() && descr.contains(['S', 'U'])).then(|| letters.collect()))
}

pub(crate) fn write_word(writer: &mut dyn Write, word: &str) -> Result<()> {
    writer.write_all(&frame(1, &dictionary(&format!("|S{}", word.len()), Order::C, &[]), 2 * ALIGNMENT)?)?;
    Ok(writer.write_all(word.as_bytes())?)
}

/// The version and the dictionary, whatever type it names.
fn read_fields(source: &mut dyn Source) -> Result<(u8, Fields)> {
    let mut start = [0; NPY_MAGIC.len() + 2];
    let found = source.read_most(&mut start)?;
    if found == 0 || !NPY_MAGIC.starts_with(&start[..found.min(NPY_MAGIC.len())]) {
        return Err(unexpected("NPY", &start[..found]));
    }
    ensure!(found == start.len(), Truncated, "the data ends inside the NPY signature");
    let [.., version, minor] = start;
    ensure!(minor == 0, Unsupported, "expected NPY version 1.0, 2.0 or 3.0, found {version}.{minor}");
    let mut len = [0; 4];
    source.fill(&mut len[..length_width(version)?], "the header's length")?;
    Ok((version, Fields::parse(&source.read_buffer(u32::from_le_bytes(len) as usize, "the header")?)?))
}

fn dictionary(descr: &str, order: Order, shape: &[usize]) -> String {
    let fortran = if order == Order::Fortran { "True" } else { "False" };
    let sizes = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({sizes}{comma}), }}")
}

/// Puts the signature, version and length before a dictionary, and pads it to `len` bytes in all.
fn frame(version: u8, dictionary: &str, len: usize) -> Result<Vec<u8>> {
    let width = length_width(version)?;
    let text_len = len - (NPY_MAGIC.len() + 2 + width);
    ensure!(dictionary.len() < text_len, Unsupported, "the header does not fit in {len} bytes");
    let mut bytes =
        [NPY_MAGIC, &[version, 0], &text_len.to_le_bytes()[..width], dictionary.as_bytes()].concat();
    bytes.resize(len - 1, b' ');
    bytes.push(b'\n');
    Ok(bytes)
}

fn length_width(version: u8) -> Result<usize> {
    match version {
        1 => Ok(2),
        2 | 3 => Ok(4),
        _ => Err(fault!(Unsupported, "expected NPY version 1.0, 2.0 or 3.0, found {version}.0")),
    }
}
