//! Pools regions of interest into patches of one size, for the second stage of a detector.

use std::ops::Range;

use nd4r_indexing::{Shape, element_count};
use nd4r_kernels::resample::Blend;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::sampling::{Pixel, Sampling, Taps, float_type, real_at, rounded};
use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, View, arity, ensure, invalid};

/// ONNX's `RoiAlign` and `MaxRoiPool`: divides each box into bins, and pools each bin.
///
/// The inputs are the images `[batch, channels, height, width]`, the boxes `[boxes, 4]` as left, top, right and
/// bottom, and the number of each box's image. The output is `[boxes, channels, bins...]`. A box that is not
/// finite gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoiPool {
    /// The rows and columns of bins.
    pub bins: [usize; 2],
    /// What the boxes are multiplied by to give pixels.
    pub scale: f32,
    /// What is taken of each bin.
    pub method: RoiMethod,
}

/// What a [`RoiPool`] takes of each bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RoiMethod {
    /// The largest of the whole pixels that it touches, after the box has been rounded to pixels.
    Whole,
    /// Bilinear samples at even distances.
    Aligned {
        /// Whether to take the largest weighted pixel of any sample. Otherwise it is the mean of the samples.
        max: bool,
        /// The samples along each side of a bin, at most 1024. With 0, they lie at most a pixel apart.
        samples: usize,
        /// Whether the centres of pixels lie at halves. Otherwise a box is at least a pixel wide.
        half_pixel: bool,
    },
}

const MOST_SAMPLES: usize = 1024;

impl Op for RoiPool {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, boxes, images] = arity(inputs)?;
        ensure!(images == DType::I64, "the numbers of the images must be int64, but have type {images}");
        ensure!(!self.bins.contains(&0), "there must be bins on each axis, but they are {:?}", self.bins);
        if let RoiMethod::Aligned { samples, .. } = self.method {
            ensure!(
                samples <= MOST_SAMPLES,
                "cannot take {samples} samples along a bin: the limit is {MOST_SAMPLES}"
            );
        }
        Ok([float_type(&[x, boxes], 2)?].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let shapes = [0, 1, 2].map(|input| inputs[input].shape());
        let shape = match shapes {
            [&[_, channels, height, width], &[boxes, 4], &[count]]
                if boxes == count && height * width > 0 =>
            {
                [boxes, channels, self.bins[0], self.bins[1]]
            }
            _ => {
                return Err(invalid!(
                    "expected images [batch, channels, height, width] with pixels, boxes [boxes, 4] and an image for each box, found {shapes:?}"
                ));
            }
        };
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (op, [rows, columns]) = (*self, self.bins);
        let mean = matches!(self.method, RoiMethod::Aligned { max: false, .. });
        let sampling = Sampling { blend: if mean { Blend::Sum } else { Blend::Max }, groups: 1, taps: 16 };
        sampling.bind(inputs, shapes, context, move |inputs, number, pixel| {
            op.list(inputs, number / columns / rows, [number / columns % rows, number % columns], pixel)
        })
    }

    fn rank(&self, _: &[usize]) -> Option<usize> {
        Some(4)
    }

    fn label(&self) -> String {
        if self.method == RoiMethod::Whole { "MaxRoiPool" } else { "RoiAlign" }.to_owned()
    }
}

/// One axis of a box, in pixels.
#[derive(Clone, Copy)]
struct Side {
    dtype: DType,
    ends: [f64; 2],
    size: usize,
    bins: f64,
    bin: f64,
}

impl RoiPool {
    fn list(self, inputs: &[View<'_>], roi: usize, bin: [usize; 2], pixel: &mut Pixel<'_, '_>) -> Result<()> {
        let (shape, boxes) = (inputs[0].shape(), &inputs[1]);
        let image = inputs[2].data::<i64>()[inputs[2].layout.position(&[roi])?];
        let image = usize::try_from(image)
            .ok()
            .filter(|&image| image < shape[0])
            .ok_or_else(|| invalid!("box {roi} is in image {image}, but the batch has {}", shape[0]))?;
        let sides = [0, 1].map(|axis| {
            let end = |column| rounded(boxes.dtype, real_at(boxes, &[roi, column]) * f64::from(self.scale));
            let (ends, bins) = ([end(1 - axis), end(3 - axis)], self.bins[axis] as f64);
            Side { dtype: boxes.dtype, ends, size: shape[2 + axis], bins, bin: bin[axis] as f64 }
        });
        if !sides.iter().all(|side| (side.ends[1] - side.ends[0]).is_finite()) {
            pixel.add(0, f64::NAN);
            return Ok(());
        }
        let RoiMethod::Aligned { max, samples, half_pixel } = self.method else {
            let [rows, columns] = sides.map(Side::pixels);
            for row in rows {
                columns
                    .clone()
                    .for_each(|column| pixel.add((image * shape[2] + row) * shape[3] + column, 1.0));
            }
            return Ok(());
        };
        let [(down, rows), (across, columns)] = sides.map(|side| side.samples(samples, half_pixel));
        let (weight, mut inside) = (if max { 1.0 } else { (down * across).recip() }, 0.0);
        for row in rows {
            for column in columns.clone() {
                pixel.add_crossings(image, &[row, column], weight);
                inside += 1.0;
            }
        }
        // Samples outside the image are zeros, which may be the largest.
        if max && 0.0 < inside && inside < down * across {
            pixel.add(image * shape[2] * shape[3], 0.0);
        }
        Ok(())
    }
}

impl Side {
    /// The whole pixels that the bin touches.
    fn pixels(self) -> Range<usize> {
        let ([start, end], round) = (self.ends.map(f64::round), |value| rounded(self.dtype, value));
        let step = round((end - start + 1.0).max(1.0) / self.bins);
        let [first, end] = [round(self.bin * step).floor(), round((self.bin + 1.0) * step).ceil()];
        (start + first) as usize..self.size.min((start + end) as usize)
    }

    /// How many samples the bin has, and the taps of those that lie within a pixel of the image.
    #[inline]
    fn samples(self, count: usize, half_pixel: bool) -> (f64, impl Iterator<Item = Taps> + Clone) {
        let (size, round) = (self.size as f64, move |value| rounded(self.dtype, value));
        let [start, end] = self.ends.map(|end| if half_pixel { round(end - 0.5) } else { end });
        let len = round(round(end - start).max(if half_pixel { f64::MIN } else { 1.0 }) / self.bins);
        let (start, fixed) = (round(start + round(self.bin * len)), count > 0);
        let (count, first, visited) = if fixed {
            (count as f64, 0.0, count)
        } else {
            // A box may be far larger than the image. Its samples lie at least half a pixel apart.
            let count = len.ceil().max(0.0);
            let first = ((-2.0 - start) * (count / len)).floor().max(0.0);
            (count, first, (2 * self.size + 8).min((count - first) as usize))
        };
        let positions =
            (0..visited).map(move |index| round(start + round((first + index as f64 + 0.5) * len / count)));
        let inside = positions.filter(move |position| (-1.0..=size).contains(position));
        let taps =
            move |at: f64| Taps::linear(self.size, at.clamp(0.0, size - 1.0), |tap| tap.min(size - 1.0));
        (count, inside.map(taps))
    }
}
