//! How a window moves over an image.

use nd4r_indexing::{Dims, Shape, element_count};
use nd4r_kernels::window::{Axis, Geometry};
use serde::{Deserialize, Serialize};

use crate::{Result, ensure};

/// How a window moves, with an entry for each spatial axis. An empty list means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The distance between places of the window. The default is 1.
    pub strides: Dims<usize>,
    /// The distance between its taps. The default is 1.
    pub dilations: Dims<usize>,
    /// What is added around the input. The default is nothing.
    pub padding: Padding,
}

/// What is added around the input of a [`Window`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Padding {
    /// So much before and after each axis.
    Explicit(Dims<(usize, usize)>),
    /// Enough for the output to have the input's size over the stride, rounded up. An odd one goes at the end.
    SameUpper,
    /// The same, but an odd one goes at the start.
    SameLower,
}

impl Default for Padding {
    fn default() -> Self {
        Self::Explicit(Dims::new())
    }
}

impl Window {
    /// A window with these strides, and so much padding at both ends of each axis.
    pub fn new(strides: &[usize], padding: &[usize]) -> Self {
        let padding = Padding::Explicit(padding.iter().map(|&size| (size, size)).collect());
        Self { strides: strides.into(), padding, ..Self::default() }
    }

    /// The sizes for an input of shape `input`. With `ceil_mode`, a last window may hang over the padded end.
    pub(super) fn geometry(&self, input: &[usize], kernel: &[usize], ceil_mode: bool) -> Result<Geometry> {
        ensure!(
            (3..=5).contains(&input.len()),
            "expected an input of shape [batch, channels] and 1 to 3 spatial axes, found {input:?}"
        );
        let rank = input.len() - 2;
        ensure!(
            kernel.len() == rank,
            "the kernel {kernel:?} does not have the {rank} spatial axes of the input {input:?}"
        );
        let paddings = if let Padding::Explicit(list) = &self.padding { list.len() } else { 0 };
        for (what, len) in
            [("strides", self.strides.len()), ("dilations", self.dilations.len()), ("paddings", paddings)]
        {
            ensure!(len == 0 || len == rank, "expected {rank} {what} for the input {input:?}, found {len}");
        }
        let mut geometry = Geometry { batch: input[0], channels: input[1], axes: [Axis::UNIT; 3] };
        for (index, axis) in geometry.axes[3 - rank..].iter_mut().enumerate() {
            *axis = self.axis(index, input[2 + index], kernel[index], ceil_mode)?;
        }
        let padded = geometry.axes[3 - rank..].iter().map(Axis::padded);
        element_count(&input[..2].iter().copied().chain(padded).collect::<Shape>())?;
        element_count(kernel)?;
        Ok(geometry)
    }

    fn axis(&self, index: usize, input: usize, kernel: usize, ceil_mode: bool) -> Result<Axis> {
        // Sums of a few such sizes cannot overflow.
        const MOST: usize = usize::MAX / 16;
        let [stride, dilation] =
            [&self.strides, &self.dilations].map(|list| list.get(index).copied().unwrap_or(1));
        let number = index + 2;
        for (what, value) in [("kernel size", kernel), ("stride", stride), ("dilation", dilation)] {
            ensure!(value > 0, "the {what} along axis {number} must be positive, but is 0");
        }
        let span = (kernel - 1).saturating_mul(dilation).saturating_add(1);
        ensure!(span.max(stride) <= MOST, "the window along axis {number} is too large");
        let same = || (input.saturating_sub(1) / stride * stride + span).saturating_sub(input);
        let padding = match &self.padding {
            Padding::Explicit(list) => list.get(index).map_or([0; 2], |&pair| pair.into()),
            Padding::SameUpper => [same() / 2, same().div_ceil(2)],
            Padding::SameLower => [same().div_ceil(2), same() / 2],
        };
        ensure!(
            padding[0].max(padding[1]) <= MOST,
            "the padding {padding:?} along axis {number} is too large"
        );
        let mut axis = Axis { input, output: input.div_ceil(stride), kernel, stride, dilation, padding };
        if let Padding::Explicit(_) = self.padding {
            let padded = axis.padded();
            let reach = if ceil_mode { padded + stride - 1 } else { padded };
            ensure!(
                span <= reach,
                "the window spans {span} along axis {number}, but the padded input has only {padded}"
            );
            axis.output = (reach - span) / stride + 1;
            // A window that rounding up has added must start before the end of the input.
            if ceil_mode && (axis.output - 1) * stride >= input + padding[0] {
                axis.output -= 1;
            }
        }
        Ok(axis)
    }
}

/// The shape of an output with so many channels and axes.
pub(super) fn output_shape(geometry: &Geometry, channels: usize, rank: usize) -> Result<Shape> {
    let spatial = geometry.axes[5 - rank..].iter().map(|axis| axis.output);
    let shape: Shape = [geometry.batch, channels].into_iter().chain(spatial).collect();
    element_count(&shape)?;
    Ok(shape)
}

/// The order in which the axes of a channels-last image nest.
pub(super) fn channels_last(rank: usize) -> Dims<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}
