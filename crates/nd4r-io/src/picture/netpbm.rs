//! PBM, PGM and PPM, in their plain (text) and raw forms.

use std::io::Write;

use nd4r_array::ArrayView;
use nd4r_indexing::element_count;
use nd4r_memory::Buffer;
use nd4r_types::{DType, Element};

use super::{Decoder, Header, Orientation};
use crate::{
    ByteOrder, Format, Result,
    elements::Encoding,
    error::{ensure, fault},
    source::truncated,
};

pub(super) struct Netpbm<'a> {
    header: Header,
    /// The value of white, or `None` in PBM, where 1 is black.
    maximum: Option<u16>,
    plain: bool,
    raster: Text<'a>,
}

impl<'a> Netpbm<'a> {
    /// `bytes` start with one of the six signatures.
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let (kind, mut text) = (bytes[1], Text(&bytes[2..]));
        let (width, height) = (text.header_field("the width")?, text.header_field("the height")?);
        let maximum =
            if matches!(kind, b'1' | b'4') { None } else { Some(text.header_field("the maximum")?) };
        if let Some(maximum) = maximum {
            ensure!(
                (1..=65535).contains(&maximum),
                Malformed,
                "the maximum must be from 1 to 65535, but is {maximum}"
            );
        }
        ensure!(width > 0 && height > 0, Malformed, "the picture is {width} x {height} pixels");
        let (maximum, plain) = (maximum.map(|maximum| maximum as u16), kind <= b'3');
        let rescaled = maximum.filter(|maximum| !matches!(maximum, 255 | 65535));
        let notes = [
            plain.then(|| "plain".to_owned()),
            rescaled.map(|maximum| format!("rescaled from 0 to {maximum}")),
        ];
        let header = Header {
            shape: [height, width, if matches!(kind, b'3' | b'6') { 3 } else { 1 }],
            dtype: if maximum > Some(255) { DType::U16 } else { DType::U8 },
            orientation: Orientation::UPRIGHT,
            notes: notes.into_iter().flatten().collect(),
        };
        Ok(Self { header, maximum, plain, raster: text })
    }

    fn read_bits(&mut self, pixels: &mut [u8]) -> Result<()> {
        let width = self.header.shape[1];
        if self.plain {
            return pixels
                .iter_mut()
                .try_for_each(|pixel| self.raster.bit().map(|black| *pixel = white_unless(black)));
        }
        for (row, bytes) in pixels.chunks_mut(width).zip(self.raster.0.chunks(width.div_ceil(8))) {
            for (column, pixel) in row.iter_mut().enumerate() {
                *pixel = white_unless(bytes[column / 8] << (column % 8) >= 0x80);
            }
        }
        Ok(())
    }

    fn read_samples<T: Element + Into<usize>>(&mut self, samples: &mut [T], maximum: u16) -> Result<()> {
        let (maximum, white) = (usize::from(maximum), (1 << (8 * size_of::<T>())) - 1);
        if self.plain {
            for sample in &mut *samples {
                let value = self.raster.number("a sample")?;
                ensure!(value <= maximum, Malformed, "a sample is {value}, above the maximum of {maximum}");
                *sample = T::from_scalar(value.into());
            }
        }
        if maximum != white {
            // Pillow's rounding, and its tolerance of raw samples above the maximum.
            let rescale = |value| (value as f64 / maximum as f64 * white as f64).round_ties_even();
            let table: Vec<T> = (0..=maximum).map(|value| T::from_scalar(rescale(value).into())).collect();
            samples.iter_mut().for_each(|sample| *sample = table[maximum.min((*sample).into())]);
        }
        Ok(())
    }
}

impl Decoder for Netpbm<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn decode(mut self: Box<Self>) -> Result<Buffer> {
        let (Header { shape, dtype, .. }, raster) = (&self.header, self.raster.0);
        let (samples, dtype) = (element_count(shape)?, *dtype);
        let least = match (self.plain, self.maximum) {
            (true, None) => samples,
            (true, Some(_)) => 2 * samples - 1,
            (false, None) => shape[0] * shape[1].div_ceil(8),
            (false, Some(_)) => samples * dtype.size(),
        };
        if raster.len() < least {
            return Err(truncated("the picture", least, raster.len() as u64));
        }
        let mut pixels = self.header.allocate()?;
        if !self.plain && self.maximum.is_some() {
            pixels.copy_from_slice(&raster[..least]);
            Encoding(dtype, ByteOrder::Big).decode(&mut pixels);
        }
        match self.maximum {
            None => self.read_bits(&mut pixels),
            Some(maximum @ ..=255) => self.read_samples(&mut pixels, maximum),
            Some(maximum) => {
                self.read_samples(u16::from_bytes_mut(&mut pixels).expect("it is aligned"), maximum)
            }
        }?;
        Ok(pixels)
    }
}

fn white_unless(black: bool) -> u8 {
    if black { 0 } else { u8::MAX }
}

/// The bytes that are left.
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    /// The next byte outside a comment. A comment takes its line end with it, and may split a number.
    fn next(&mut self) -> Option<u8> {
        loop {
            match *self.0.split_off_first()? {
                b'#' => while !matches!(self.0.split_off_first()?, b'\n' | b'\r') {},
                byte => return Some(byte),
            }
        }
    }

    fn after_spaces(&mut self, what: &str) -> Result<u8> {
        let found = std::iter::from_fn(|| self.next()).find(|&byte| !is_space(byte));
        found.ok_or_else(|| fault!(Truncated, "the data ends where {what} should be"))
    }

    /// Also takes the one space after the number, and no more: raw pixels may look like spaces.
    fn number(&mut self, what: &str) -> Result<usize> {
        let (mut next, mut value) = (Some(self.after_spaces(what)?), 0usize);
        while let Some(byte) = next.filter(|&byte| !is_space(byte)) {
            ensure!(byte.is_ascii_digit(), Malformed, "expected {what}, found '{}'", byte.escape_ascii());
            let longer = value.checked_mul(10).and_then(|value| value.checked_add(usize::from(byte - b'0')));
            (next, value) = (self.next(), longer.ok_or_else(|| fault!(Malformed, "{what} is too large"))?);
        }
        Ok(value)
    }

    /// A number that something must follow, so that it is certainly whole.
    fn header_field(&mut self, what: &str) -> Result<usize> {
        let value = self.number(what)?;
        ensure!(!self.0.is_empty(), Truncated, "the data ends after {what}");
        Ok(value)
    }

    fn bit(&mut self) -> Result<bool> {
        match self.after_spaces("a pixel")? {
            byte @ (b'0' | b'1') => Ok(byte == b'1'),
            byte => Err(fault!(Malformed, "expected 0 or 1, found '{}'", byte.escape_ascii())),
        }
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

pub(super) fn write(
    writer: &mut dyn Write,
    format: Format,
    [height, width, channels]: [usize; 3],
    picture: &ArrayView<'_>,
) -> Result<()> {
    let fits = channels == 1 || channels == 3 && format == Format::Ppm;
    ensure!(fits, Unsupported, "{format} cannot hold {channels} channels, but PNG can");
    let white = if picture.dtype() == DType::U16 { u16::MAX } else { u8::MAX.into() };
    if format != Format::Pbm {
        write!(writer, "P{}\n{width} {height}\n{white}\n", if channels == 1 { 5 } else { 6 })?;
        return Encoding(picture.dtype(), ByteOrder::Big).write(writer, picture);
    }
    write!(writer, "P4\n{width} {height}\n")?;
    let (mut pixels, mut row) = (picture.scalars().map(u16::from_scalar), vec![0; width.div_ceil(8)]);
    for _ in 0..height {
        row.fill(0);
        for (column, pixel) in pixels.by_ref().take(width).enumerate() {
            ensure!(pixel == 0 || pixel == white, Unsupported, "PBM holds only black and white, not {pixel}");
            row[column / 8] |= u8::from(pixel == 0) << (7 - column % 8);
        }
        writer.write_all(&row)?;
    }
    Ok(())
}
