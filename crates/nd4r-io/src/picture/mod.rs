//! Pictures, as arrays of `[height, width, channels]`.
//!
//! The channels are grey, grey and alpha, RGB or RGBA, and the type is `uint8` or `uint16`, with white at the
//! type's maximum. A picture is turned upright as its EXIF orientation asks. [`load`](crate::load) and
//! [`decode`](crate::decode) read one, and [`Archive::describe`](crate::Archive::describe) reads its header.

mod exif;
#[cfg(feature = "jpeg")]
mod jpeg;
#[cfg(feature = "netpbm")]
mod netpbm;
#[cfg(feature = "png")]
mod png;

use std::io::Write;

use exif::Orientation;
use nd4r_array::{Array, ArrayView};
use nd4r_indexing::Layout;
use nd4r_memory::Buffer;
use nd4r_types::DType;

use crate::{
    Cause, Description, Format, Result,
    archive::Members,
    error::{ensure, fault},
    source::Input,
};

/// Reads a picture with its rows and columns as they are stored, whatever its EXIF orientation asks.
pub fn decode_as_stored(bytes: &[u8]) -> Result<Array> {
    let decoder = open(bytes)?;
    let (dtype, layout) = (decoder.header().dtype, Layout::contiguous(&decoder.header().shape)?);
    Ok(Array::from_storage(decoder.decode()?, dtype, layout)?)
}

/// Writes a picture as PNG, PPM, PGM or PBM.
///
/// It is `[height, width]` or `[height, width, channels]`, of `uint8`, `uint16` or `bool`. Nothing is lost
/// silently: PPM refuses alpha, PGM refuses colour and PBM refuses grey. A grey picture that is written as
/// PPM becomes PGM, which every reader of PPM accepts.
pub fn write(mut writer: impl Write, format: Format, picture: &ArrayView<'_>) -> Result<()> {
    write_to(&mut writer, format, picture)
}

fn write_to(writer: &mut dyn Write, format: Format, picture: &ArrayView<'_>) -> Result<()> {
    let shape = match *picture.shape() {
        [height, width] => [height, width, 1],
        [height, width, channels @ 1..=4] => [height, width, channels],
        ref shape => {
            return Err(fault!(
                Unsupported,
                "a picture is [height, width, 1 to 4 channels], but the shape is {shape:?}"
            ));
        }
    };
    ensure!(
        !picture.is_empty(),
        Unsupported,
        "a picture cannot be empty, but the shape is {:?}",
        picture.shape()
    );
    let picture = match picture.dtype() {
        DType::U8 | DType::U16 => picture.view(),
        DType::Bool => {
            let mut grey = picture.to_dtype(DType::U8)?;
            grey.as_slice_mut::<u8>()?.iter_mut().for_each(|pixel| *pixel *= u8::MAX);
            return write_to(writer, format, &grey);
        }
        dtype => {
            return Err(fault!(
                Unsupported,
                "a picture holds uint8, uint16 or bool: scale and convert this {dtype}"
            ));
        }
    };
    match format {
        #[cfg(feature = "netpbm")]
        Format::Pbm | Format::Pgm | Format::Ppm => netpbm::write(writer, format, shape, &picture),
        #[cfg(feature = "png")]
        Format::Png => png::write(writer, shape, &picture),
        _ if format == Format::Jpeg || !format.is_picture() => {
            Err(fault!(Unsupported, "pictures are written as PNG, PPM, PGM or PBM, not as {format}"))
        }
        _ => Err(format.left_out()),
    }
}

/// A picture as it is stored, before it is turned.
struct Header {
    shape: [usize; 3],
    dtype: DType,
    orientation: Orientation,
    notes: Vec<String>,
}

impl Header {
    fn allocate(&self) -> Result<Buffer> {
        Ok(Buffer::zeroed(Layout::contiguous(&self.shape)?.len() * self.dtype.size())?)
    }

    fn upright(&self) -> Result<Layout> {
        self.orientation.upright(self.shape)
    }
}

/// A picture whose header has been read.
trait Decoder {
    fn header(&self) -> &Header;

    /// The pixels in row-major order, in the machine's byte order.
    fn decode(self: Box<Self>) -> Result<Buffer>;
}

fn open(bytes: &[u8]) -> Result<Box<dyn Decoder + '_>> {
    match Format::require(bytes)? {
        #[cfg(feature = "netpbm")]
        Format::Pbm | Format::Pgm | Format::Ppm => Ok(Box::new(netpbm::Netpbm::new(bytes)?)),
        #[cfg(feature = "jpeg")]
        Format::Jpeg => Ok(Box::new(jpeg::Jpeg::new(bytes)?)),
        #[cfg(feature = "png")]
        Format::Png => Ok(Box::new(png::Png::new(bytes)?)),
        format => Err(format.left_out()),
    }
}

/// A picture file, as an archive of one array.
pub(crate) struct Member<'a>(pub Input<'a>);

impl Members for Member<'_> {
    fn read(&mut self, _: usize) -> Result<Array> {
        let bytes = self.0.start(usize::MAX)?;
        let decoder = open(bytes.as_ref())?;
        let (dtype, layout) = (decoder.header().dtype, decoder.header().upright()?);
        Ok(Array::from_storage(decoder.decode()?, dtype, layout)?.to_contiguous()?)
    }

    /// Reads ever more of the file's start, until the header is in it.
    fn describe(&mut self, _: usize) -> Result<Description> {
        let mut len = 1 << 14;
        loop {
            let start = self.0.start(len)?;
            match open(start.as_ref()) {
                Err(error) if matches!(error.cause(), Cause::Truncated(_)) && start.as_ref().len() == len => {
                    len *= 4
                }
                Err(error) => return Err(error),
                Ok(decoder) => {
                    let header = decoder.header();
                    let notes = header.notes.iter().cloned().chain(header.orientation.note()).collect();
                    return Ok(Description {
                        dtype: header.dtype,
                        shape: header.upright()?.shape().into(),
                        notes,
                    });
                }
            }
        }
    }
}
