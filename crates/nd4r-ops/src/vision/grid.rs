//! Warping: grids of places, and an image read at them.

use nd4r_indexing::{Dims, Shape, element_count};
use nd4r_kernels::resample::{Blend, cubic};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::sampling::{Sampling, Taps, float_type, floor, real, real_at, rounded};
use crate::{
    Binding, Context, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Staging, Step, arity, ensure,
};

/// ONNX's `GridSample`, for floats.
///
/// The inputs are the image `[batch, channels, spatial...]` and the grid `[batch, spatial..., axes]`, whose
/// coordinates go from -1 to 1 and start with the last axis. A coordinate of NaN gives NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GridSample {
    /// How a sample between others is made.
    pub filter: GridFilter,
    /// What lies beyond the image.
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outermost pixels. Otherwise they are their outer edges.
    pub align_corners: bool,
}

/// How a [`GridSample`] makes a sample between others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GridFilter {
    /// From the closest, or the even one of two.
    Nearest,
    /// From two on each axis.
    #[default]
    Linear,
    /// From four on each axis, by Keys's cubic with a coefficient of -0.75.
    Cubic,
}

/// What lies beyond the image of a [`GridSample`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outside {
    /// Zeros.
    #[default]
    Zeros,
    /// The outermost pixels.
    Border,
    /// The image, mirrored at -1 and 1 again and again.
    Reflection,
}

impl Op for GridSample {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, grid] = arity(inputs)?;
        ensure!(grid.is_float(), "the grid must be floats, but has type {grid}");
        Ok([float_type(&[x], 1)?].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (x, grid, rank) = (inputs[0].shape(), inputs[1].shape(), inputs[0].rank());
        ensure!((3..=5).contains(&rank), "expected an image of 1 to 3 spatial axes, found shape {x:?}");
        ensure!(
            grid.len() == rank && [grid[0], grid[rank - 1]] == [x[0], rank - 2],
            "expected a grid of shape [{}, spatial..., {}] for the image {x:?}, found {grid:?}",
            x[0],
            rank - 2
        );
        let shape: Shape = x[..2].iter().chain(&grid[1..rank - 1]).copied().collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (op, rank) = (*self, inputs[0].rank() - 2);
        let sampling = Sampling { blend: Blend::Sum, groups: 1, taps: 1 << rank };
        sampling.bind(inputs, shapes, context, move |inputs, mut number, pixel| {
            let (sizes, grid, mut at) = (&inputs[0].shape()[2..], &inputs[1], 0);
            let (places, strides) = (&grid.shape()[1..=rank], grid.layout.strides());
            for (size, stride) in places.iter().zip(&strides[1..=rank]).rev() {
                (at, number) = (at + (number % size) as isize * stride, number / size);
            }
            let (at, mut taps) = (at + number as isize * strides[0], [Taps::UNIT; 3]);
            for (axis, taps) in taps[..rank].iter_mut().enumerate() {
                let coordinate = real(grid, at + (rank - 1 - axis) as isize * strides[rank + 1]);
                *taps = op.taps(grid.dtype, coordinate, sizes[axis]);
            }
            pixel.add_crossings(number, &taps[..rank], 1.0);
            Ok(())
        })
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }
}

impl GridSample {
    #[inline]
    fn taps(self, dtype: DType, coordinate: f64, size: usize) -> Taps {
        let (len, round) = (size as i64 as f64, |value| rounded(dtype, value));
        let position = if self.align_corners {
            round(round(coordinate + 1.0) / 2.0 * (len - 1.0))
        } else {
            round(round(round(coordinate + 1.0) * len) - 1.0) / 2.0
        };
        // An infinite position has no fraction to weigh by.
        let position = position.clamp(-1e15, 1e15);
        let place = |sample: f64| match self.outside {
            Outside::Zeros => sample,
            _ if (0.0..len).contains(&sample) => sample,
            Outside::Border => sample.min(len - 1.0).max(0.0),
            Outside::Reflection => {
                let edge = if self.align_corners { 0.0 } else { 0.5 };
                let period = (2.0 * (len - 1.0) + 4.0 * edge).max(1.0);
                let along = (sample + edge).rem_euclid(period);
                along.min(period - along) - edge
            }
        };
        let place = |sample: f64| if sample.is_nan() { sample } else { place(sample) };
        match self.filter {
            GridFilter::Nearest => Taps::new(size, position.round_ties_even(), &[1.0], place),
            GridFilter::Linear => Taps::linear(size, position, place),
            GridFilter::Cubic => {
                let first = floor(position) - 1.0;
                Taps::new(
                    size,
                    first,
                    &[0.0, 1.0, 2.0, 3.0].map(|tap| cubic(-0.75, first + tap - position)),
                    place,
                )
            }
        }
    }
}

/// ONNX's `AffineGrid`: the grid with which a [`GridSample`] applies affine maps.
///
/// Input 0 holds the maps, `[batch, 2, 3]` or `[batch, 3, 4]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AffineGrid {
    /// The shape of the image to make: `[batch, channels, spatial...]`.
    pub shape: Integers,
    /// As in [`GridSample`].
    pub align_corners: bool,
}

impl Op for AffineGrid {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.shape)], 1, inputs)?;
        Ok([float_type(&inputs[..1], 1)?].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (maps, image) = (inputs[0].shape(), self.shape.sizes(inputs, "the size")?);
        let rank = image.len().saturating_sub(2);
        ensure!((2..=3).contains(&rank), "expected a size of 4 or 5 numbers, found {image:?}");
        let expected = [image[0], rank, rank + 1];
        ensure!(
            maps == expected,
            "expected maps of shape {expected:?} for the size {image:?}, found {maps:?}"
        );
        let shape: Shape = [image[0]].iter().chain(&image[2..]).chain(&[rank]).copied().collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (dtype, wide, align_corners) =
            (inputs[0].dtype, inputs[0].dtype.computed_as(), self.align_corners);
        let sizes: Dims<usize> = shapes[0][1..shapes[0].len() - 1].iter().rev().copied().collect();
        let centre = move |index: usize, size: usize| match (index as f64, size as f64) {
            (index, size) if align_corners => index * (2.0 / (size - 1.0).max(1.0)) - 1.0,
            (index, size) => (2.0 * index + 1.0) * size.recip() - 1.0,
        };
        Staging::new(inputs, context).cast(0, wide).narrow(0, wide, dtype).bind(|_| {
            Step::new(shapes, move |mut call| {
                let (maps, rank, width) = (call.inputs[0], sizes.len(), sizes[0]);
                for row in 0..call.outputs[0].len() / (width * rank * wide.size()) {
                    let (mut point, mut image) = ([1.0; 4], row);
                    for (coordinate, &size) in point.iter_mut().zip(&sizes).skip(1) {
                        (*coordinate, image) = (centre(image % size, size), image / size);
                    }
                    for axis in 0..rank {
                        let factor = |column: usize| real_at(&maps, &[image, axis, column]);
                        let (slope, start) =
                            (factor(0), (1..=rank).map(|it| factor(it) * point[it]).sum::<f64>());
                        let values = (0..width)
                            .map(|x| ((row * width + x) * rank + axis, start + slope * centre(x, width)));
                        if wide == DType::F32 {
                            let out = call.output::<f32>(0);
                            values.for_each(|(at, value)| out[at] = value as f32);
                        } else {
                            let out = call.output::<f64>(0);
                            values.for_each(|(at, value)| out[at] = value);
                        }
                    }
                }
                Ok(())
            })
        })
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.shape)], input)
    }
}
