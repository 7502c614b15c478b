//! PNG, by the `png` crate. Palettes and depths below 8 bits are expanded, and transparency becomes alpha.

use std::io::{self, Cursor, Write};

use nd4r_array::ArrayView;
use nd4r_memory::Buffer;
use nd4r_types::DType;
use png::{BitDepth, ColorType, DecodingError, EncodingError, Transformations};

use super::{Decoder, Header, Orientation};
use crate::{
    ByteOrder, Error, Result,
    elements::Encoding,
    error::{ensure, fault},
};

/// The most that deflate can expand.
const DEFLATE_RATIO: usize = 1032;

pub(super) struct Png<'a> {
    reader: png::Reader<Cursor<&'a [u8]>>,
    header: Header,
    file_len: usize,
}

impl<'a> Png<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(bytes));
        decoder.set_transformations(Transformations::EXPAND);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let reader = decoder.read_info().map_err(explain)?;
        let (info, (colour, depth)) = (reader.info(), reader.output_color_type());
        let notes = [
            (info.color_type == ColorType::Indexed).then_some("palette"),
            info.interlaced.then_some("interlaced"),
            info.is_animated().then_some("first frame of an animation"),
        ];
        let header = Header {
            shape: [info.height as usize, info.width as usize, colour.samples()],
            dtype: if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 },
            orientation: Orientation::from_exif(exif_chunk(bytes)),
            notes: notes.into_iter().flatten().map(String::from).collect(),
        };
        Ok(Self { reader, header, file_len: bytes.len() })
    }
}

impl Decoder for Png<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn decode(mut self: Box<Self>) -> Result<Buffer> {
        let ([height, width, _], len) = (self.header.shape, self.file_len);
        let inflated = self.reader.info().raw_row_length().saturating_mul(height);
        ensure!(
            inflated / DEFLATE_RATIO <= len,
            Truncated,
            "{len} bytes of PNG cannot hold {width} x {height} pixels"
        );
        let mut pixels = self.header.allocate()?;
        self.reader.next_frame(&mut pixels).map_err(explain)?;
        Encoding(self.header.dtype, ByteOrder::Big).decode(&mut pixels);
        Ok(pixels)
    }
}

/// The decoder has seen only the chunks before the pixels, and this one may come after them.
fn exif_chunk(file: &[u8]) -> Option<&[u8]> {
    const SIGNATURE: usize = 8;
    const CHECKSUM: usize = 4;
    let mut rest = file.get(SIGNATURE..)?;
    loop {
        let (len, (name, after)) =
            (u32::from_be_bytes(*rest.first_chunk()?), rest[4..].split_first_chunk::<4>()?);
        let (data, after) = after.split_at_checked(len as usize)?;
        if name == b"eXIf" {
            return Some(data);
        }
        rest = after.get(CHECKSUM..)?;
    }
}

fn explain(error: DecodingError) -> Error {
    match error {
        // The reader is a slice, which fails in no other way.
        DecodingError::IoError(_) => fault!(Truncated, "the PNG data ends early"),
        error => fault!(Malformed, "cannot decode the PNG: {error}"),
    }
}

pub(super) fn write(
    writer: &mut dyn Write,
    [height, width, channels]: [usize; 3],
    picture: &ArrayView<'_>,
) -> Result<()> {
    const COLOURS: [ColorType; 4] =
        [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    ensure!(height.max(width) < 1 << 31, Unsupported, "PNG cannot hold {width} x {height} pixels");
    let mut encoder = png::Encoder::new(writer, width as u32, height as u32);
    encoder.set_color(COLOURS[channels - 1]);
    encoder.set_depth(if picture.dtype() == DType::U16 { BitDepth::Sixteen } else { BitDepth::Eight });
    let failed = |error| match error {
        EncodingError::IoError(error) => error,
        error => io::Error::other(error),
    };
    let mut file = encoder.write_header().map_err(failed)?;
    let mut rows = file.stream_writer_with_size(1 << 16).map_err(failed)?;
    Encoding(picture.dtype(), ByteOrder::Big).write(&mut rows, picture)?;
    rows.finish().map_err(failed)?;
    Ok(file.finish().map_err(failed)?)
}
