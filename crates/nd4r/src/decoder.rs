//! The op that decodes a picture inside a model. It lives here because only this crate knows both ops and files.

use nd4r_array::{Array, DType, Shape, math::luma};
use nd4r_io::{Cause, Format, picture};
use nd4r_ops::{
    Binding, Call, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure, invalid,
};
use serde::{Deserialize, Serialize};

/// ONNX's `ImageDecoder`: the bytes of a JPEG, PNG or Netpbm file as `uint8` `[height, width, channels]`.
///
/// The standard's other formats are errors that name them. Damaged data gives a picture with no pixels, as the
/// standard asks. [`load_program`](crate::load_program) knows this op; a model or a program file that is
/// opened through its own crate needs it in its registry.
///
/// ```
/// use nd4r::{ImageDecoder, PixelFormat, prelude::*};
///
/// let decode = |file: &[u8]| {
///     let bytes = Array::from_slice(file, &[file.len()])?;
///     Array::apply(ImageDecoder { pixel_format: PixelFormat::Bgr }, &[bytes.arg()])
/// };
/// assert_eq!(decode(b"P3 1 1 255  10 20 30")?.to_vec::<u8>()?, [30, 20, 10]);
/// assert_eq!(decode(b"P3 1 1 255  10")?.shape(), [0, 0, 3]);
/// assert!(decode(b"BM").unwrap_err().to_string().contains("BMP is not supported"));
/// # Ok::<(), nd4r::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImageDecoder {
    /// The channels of the output.
    pub pixel_format: PixelFormat,
}

/// The channels that an [`ImageDecoder`] gives. Alpha is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PixelFormat {
    /// Red, green and blue.
    #[default]
    #[serde(rename = "RGB")]
    Rgb,
    /// Blue, green and red.
    #[serde(rename = "BGR")]
    Bgr,
    /// The luma alone.
    Grayscale,
}

impl Op for ImageDecoder {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [bytes] = arity(inputs)?;
        ensure!(bytes == DType::U8, "expected the uint8 bytes of a file, found {bytes}");
        Ok([bytes].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        ensure!(inputs[0].rank() == 1, "expected a list of bytes, found shape {:?}", inputs[0].shape());
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let format = self.pixel_format;
        Staging::new(inputs, context).contiguous(0).bind(|_| Ok(Step::late(move |call| format.write(call))))
    }

    fn rank(&self, _: &[usize]) -> Option<usize> {
        Some(3)
    }
}

impl PixelFormat {
    fn write(self, call: Call<'_, '_>) -> Result<()> {
        let channels = if self == Self::Grayscale { 1 } else { 3 };
        let Some(picture) = decode(call.inputs[0].bytes)? else {
            return call.late.allocate(0, &[0, 0, channels]).map(drop);
        };
        let (shape, size) = (picture.shape(), picture.dtype().size());
        let out = call.late.allocate(0, &[shape[0], shape[1], channels])?;
        let high_byte = if cfg!(target_endian = "little") { size - 1 } else { 0 };
        for (out, pixel) in out.chunks_exact_mut(channels).zip(picture.bytes().chunks_exact(shape[2] * size))
        {
            let colours = if shape[2] < 3 { [0; 3] } else { [0, 1, 2] };
            let [red, green, blue] = colours.map(|channel| pixel[channel * size + high_byte]);
            match self {
                Self::Rgb => out.copy_from_slice(&[red, green, blue]),
                Self::Bgr => out.copy_from_slice(&[blue, green, red]),
                Self::Grayscale => out[0] = (luma([red, green, blue].map(f64::from)) + 0.5) as u8,
            }
        }
        Ok(())
    }
}

/// `None` if the data is damaged, or is no picture.
fn decode(bytes: &[u8]) -> Result<Option<Array>> {
    let other = match bytes {
        [b'B', b'M', ..] => "BMP",
        [0xff, 0x4f, 0xff, 0x51, ..] | [0, 0, 0, 12, b'j', b'P', ..] => "JPEG 2000",
        [b'I', b'I', b'*' | b'+', 0, ..] | [b'M', b'M', 0, b'*' | b'+', ..] => "TIFF",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "WebP",
        _ if !Format::detect(bytes).is_some_and(Format::is_picture) => return Ok(None),
        _ => {
            return picture::decode_as_stored(bytes).map(Some).or_else(|error| match error.cause() {
                Cause::Malformed(_) | Cause::Truncated(_) => Ok(None),
                _ => Err(invalid!("{error}")),
            });
        }
    };
    Err(invalid!("{other} is not supported: pictures must be JPEG, PNG or Netpbm"))
}
