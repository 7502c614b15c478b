//! JPEG, decoded by `zune-jpeg` straight into an array's buffer.

use nd4r_memory::{Buffer, budget};
use nd4r_types::DType;
use zune_jpeg::{
    JpegDecoder,
    errors::DecodeErrors,
    zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions},
};

use super::{Decoder, Header, Orientation};
use crate::{
    Error, Result,
    error::{ensure, fault},
};

pub(super) struct Jpeg<'a> {
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
    header: Header,
    file_len: usize,
}

impl<'a> Jpeg<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let options = DecoderOptions::default().set_strict_mode(false);
        let options = options.set_max_width(usize::MAX).set_max_height(usize::MAX);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
        // Stray bytes, which cameras leave, are then forgiven, and an early end is not.
        decoder.set_incremental_mode(true);
        decoder.decode_headers().map_err(explain)?;
        let info = decoder.info().expect("the headers are read");
        let (output, channels) =
            if info.components == 1 { (ColorSpace::Luma, 1) } else { (ColorSpace::RGB, 3) };
        decoder.set_options(options.jpeg_set_out_colorspace(output));
        let notes =
            [info.sof.is_progressive().then_some("progressive"), (info.components == 4).then_some("CMYK")];
        let header = Header {
            shape: [info.height.into(), info.width.into(), channels],
            dtype: DType::U8,
            orientation: Orientation::from_exif(info.exif_data.as_deref()),
            notes: notes.into_iter().flatten().map(String::from).collect(),
        };
        Ok(Self { decoder, header, file_len: bytes.len() })
    }
}

impl Decoder for Jpeg<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn decode(mut self: Box<Self>) -> Result<Buffer> {
        // Huffman coding spends at least a bit on each block of 64 pixels. Arithmetic coding of a flat
        // picture can spend less, so small pictures get the benefit of the doubt.
        const SMALL: usize = 16 << 20;
        let ([height, width, _], len) = (self.header.shape, self.file_len);
        let possible = height * width <= len.saturating_mul(8 * 64).max(SMALL);
        ensure!(possible, Truncated, "{len} bytes of JPEG cannot hold {width} x {height} pixels");
        let mut pixels = self.header.allocate()?;
        if self.decoder.buffers_all_coefficients() == Some(true) {
            let components = self.decoder.info().map_or(4, |info| usize::from(info.components));
            budget::check((height * width).saturating_mul(components * size_of::<i16>()))?;
        }
        self.decoder.decode_into(&mut pixels).map_err(explain)?;
        Ok(pixels)
    }
}

fn explain(error: DecodeErrors) -> Error {
    if error.is_recoverable_eof() {
        fault!(Truncated, "the JPEG data ends early")
    } else {
        fault!(Malformed, "cannot decode the JPEG: {}", error.to_string().trim().trim_matches('"'))
    }
}
