//! The block formats of GGUF files.

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::Chunks;
use nd4r_types::{DType, Scalar};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work, ensure,
    invalid,
};

/// ONNX's `DequantizePacked`: expands a vector of bytes into `float32` numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DequantizePacked {
    /// The name of the format, such as `gguf:q4_0`.
    pub format: String,
    /// The shape of the output.
    pub shape: Shape,
}

impl Op for DequantizePacked {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let ([bytes], &(_, len, ..), shape) = (arity(inputs)?, self.format()?, &self.shape);
        ensure!(bytes == DType::U8, "the packed data must be uint8, but are {bytes}");
        ensure!(
            shape.last().is_some_and(|size| size.is_multiple_of(len)),
            "the last axis of {shape:?} must hold whole blocks of {len}"
        );
        Ok([DType::F32].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (Self { format, shape }, &(_, len, bytes, _)) = (self, self.format()?);
        let (expected, found) = ([element_count(shape)? / len * bytes], inputs[0].shape());
        ensure!(
            found == expected,
            "{shape:?} in {format} takes bytes of shape {expected:?}, found {found:?}"
        );
        Ok(Inferred::one(shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        const TASK: usize = 16 << 10;
        let (&(_, len, bytes, decode), count) = (self.format()?, element_count(&self.shape)?);
        let work = Work::compute(count.saturating_mul(8), count * size_of::<f32>());
        let cpu = context.cpu_for_work(&work).clone();
        Staging::new(inputs, context).contiguous(0).bind(|_| {
            let step = Step::new(shapes, move |mut call| {
                let data = call.inputs[0].bytes;
                cpu.for_each(Chunks::new(call.output::<f32>(0), TASK), |task, out| {
                    for (numbers, block) in
                        out.chunks_mut(len).zip(data[task * TASK / len * bytes..].chunks(bytes))
                    {
                        numbers
                            .iter_mut()
                            .enumerate()
                            .for_each(|(index, number)| *number = decode(Block(block), index));
                    }
                });
                Ok(())
            });
            Ok(step?.with_work(work))
        })
    }
}

impl DequantizePacked {
    fn format(&self) -> Result<&'static Format> {
        let name = self.format.strip_prefix("gguf:");
        FORMATS
            .iter()
            .find(|format| Some(format.0) == name)
            .ok_or_else(|| invalid!("the format {:?} is not supported", self.format))
    }
}

/// A name, the numbers and the bytes in a block, and how to read the number with some index.
type Format = (&'static str, usize, usize, fn(Block<'_>, usize) -> f32);

static FORMATS: [Format; 20] = [
    ("q1_0", 128, 18, |b, i| b.half(0) * (2.0 * b.field(2, [1, 1], i) - 1.0)),
    ("q2_0", 64, 18, |b, i| b.half(0) * (b.field(2, [2, 1], i) - 1.0)),
    ("q4_0", 32, 18, |b, i| b.half(0) * (b.field(2, [4, 16], i) - 8.0)),
    ("q4_1", 32, 20, |b, i| b.half(0) * b.field(4, [4, 16], i) + b.half(2)),
    ("q5_0", 32, 22, |b, i| b.half(0) * (b.field(6, [4, 16], i) + 16.0 * b.field(2, [1, 1], i) - 16.0)),
    ("q5_1", 32, 24, |b, i| b.half(0) * (b.field(8, [4, 16], i) + 16.0 * b.field(4, [1, 1], i)) + b.half(2)),
    ("q8_0", 32, 34, |b, i| b.half(0) * b.number(DType::I8, 2 + i)),
    ("q8_1", 32, 36, |b, i| b.half(0) * b.number(DType::I8, 4 + i)),
    ("q2_k", 256, 84, |b, i| {
        let [scale, least] = [0, 1].map(|part| b.half(80 + 2 * part) * b.field(i / 16, [4, 1], part));
        scale * b.field(16, [2, 32], i) - least
    }),
    ("q3_k", 256, 110, |b, i| {
        let scale = b.field(96, [4, 8], i / 16) + 16.0 * b.field(104, [2, 4], i / 16) - 32.0;
        b.half(108) * scale * (b.field(32, [2, 32], i) + 4.0 * b.field(0, [1, 32], i) - 4.0)
    }),
    ("q4_k", 256, 144, |b, i| b.with_six_bit_scales(i, b.field(16, [4, 32], i))),
    ("q5_k", 256, 176, |b, i| {
        b.with_six_bit_scales(i, b.field(48, [4, 32], i) + 16.0 * b.field(16, [1, 32], i))
    }),
    ("q6_k", 256, 210, |b, i| {
        let code = b.field(0, [4, 64], i) + 16.0 * b.field(128, [2, 32], i);
        b.half(208) * b.number(DType::I8, 192 + i / 16) * (code - 32.0)
    }),
    ("q8_k", 256, 292, |b, i| b.number(DType::F32, 0) * b.number(DType::I8, 4 + i)),
    ("iq4_nl", 32, 18, |b, i| b.half(0) * b.level(2, i)),
    ("iq4_xs", 256, 136, |b, i| {
        b.half(0) * (b.field(4, [4, 1], i / 32) + 16.0 * b.field(2, [2, 1], i / 32) - 32.0) * b.level(8, i)
    }),
    ("tq1_0", 256, 54, |b, i| {
        // Each byte is a fraction whose digits in base 3 are the codes.
        let (first, start, bytes) = match i {
            ..160 => (0, 0, 32),
            160..240 => (160, 32, 16),
            _ => (240, 48, 4),
        };
        let fraction = b.0[start + (i - first) % bytes].wrapping_mul(3u8.pow(((i - first) / bytes) as u32));
        b.half(52) * (f32::from((u16::from(fraction) * 3) >> 8) - 1.0)
    }),
    ("tq2_0", 256, 66, |b, i| b.half(64) * (b.field(0, [2, 32], i) - 1.0)),
    ("mxfp4", 32, 17, |b, i| (2f64.powi(i32::from(b.0[0]) - 127) * f64::from(b.float4(1, 16, i))) as f32),
    ("nvfp4", 64, 36, |b, i| {
        let scale = match b.0[i / 16] {
            0x7F => 0.0,
            0xFF => 480.0,
            _ => b.number(DType::F8E4M3, i / 16).abs(),
        };
        scale * b.float4(4, 8, i)
    }),
];

#[derive(Clone, Copy)]
struct Block<'a>(&'a [u8]);

impl Block<'_> {
    fn number(self, dtype: DType, at: usize) -> f32 {
        Scalar::read(dtype, &self.0[at..], 0).real() as f32
    }

    fn half(self, at: usize) -> f32 {
        self.number(DType::F16, at)
    }

    /// A field of so many `bits`. Each `run` of bytes holds fields in its lowest bits first, then in its next.
    fn field(self, start: usize, [bits, run]: [usize; 2], index: usize) -> f32 {
        let (runs, within) = (index / (8 / bits * run), index % (8 / bits * run));
        f32::from(self.0[start + runs * run + within % run] >> (within / run * bits) & ((1 << bits) - 1))
    }

    /// One of sixteen unevenly spaced numbers.
    fn level(self, start: usize, index: usize) -> f32 {
        const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
        LEVELS[self.field(start, [4, 16], index) as usize].into()
    }

    /// The sum turns negative zero, which these formats lack, into zero.
    fn float4(self, start: usize, run: usize, index: usize) -> f32 {
        Block(&[self.field(start, [4, run], index) as u8]).number(DType::F4E2M1, 0) + 0.0
    }

    /// Each 32 numbers have a scale and a least value. The last four of each are pieced together from spare bits.
    fn with_six_bit_scales(self, index: usize, code: f32) -> f32 {
        let [scale, least] = [0, 1].map(|part| {
            let byte = self.0[4 + 4 * part + index / 32 % 4];
            let high = || self.field(8 + index / 32, [4, 1], part) + f32::from(byte >> 6 << 4);
            self.half(2 * part) * if index < 128 { f32::from(byte & 63) } else { high() }
        });
        scale * code - least
    }
}
