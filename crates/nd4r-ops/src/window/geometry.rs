//! How a window moves over an image.

use nd4r_indexing::{Dims, Layout, Shape, element_count};
use nd4r_kernels::window::{Axis, Geometry};
use serde::{Deserialize, Serialize};

use super::Margin;
use crate::{Result, ensure};

/// Sums of a few such sizes cannot overflow.
const MOST: usize = usize::MAX / 16;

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
    pub fn geometry(&self, input: &[usize], kernel: &[usize], ceil_mode: bool) -> Result<Geometry> {
        self.assemble(input, kernel, &Margin::default(), |index| {
            self.axis(index, input[2 + index], kernel[index], ceil_mode)
        })
    }

    /// The sizes for an input in which the window has the places of `output`, with its batch and channels.
    pub(super) fn reversed(&self, output: &[usize], kernel: &[usize], margin: &Margin) -> Result<Geometry> {
        self.assemble(output, kernel, margin, |index| {
            self.reversed_axis(index, output[2 + index], kernel[index], margin)
        })
    }

    fn assemble(
        &self,
        input: &[usize],
        kernel: &[usize],
        margin: &Margin,
        make: impl Fn(usize) -> Result<Axis>,
    ) -> Result<Geometry> {
        ensure!(
            (3..=5).contains(&input.len()),
            "expected an input of shape [batch, channels] and 1 to 3 spatial axes, found {input:?}"
        );
        let rank = input.len() - 2;
        self.check_lists(input, kernel, margin)?;
        let mut geometry = Geometry { batch: input[0], channels: input[1], axes: [Axis::UNIT; 3] };
        for (index, axis) in geometry.axes[3 - rank..].iter_mut().enumerate() {
            *axis = make(index)?;
        }
        let padded = geometry.axes[3 - rank..].iter().map(Axis::padded);
        element_count(&input[..2].iter().copied().chain(padded).collect::<Shape>())?;
        element_count(kernel)?;
        Ok(geometry)
    }

    /// The smallest shape in which the window has the places of `output`, for any number of spatial axes.
    pub(super) fn smallest_input(&self, output: &[usize], kernel: &[usize]) -> Result<Shape> {
        let margin = Margin::default();
        self.check_lists(output, kernel, &margin)?;
        let size = |(axis, &size): (usize, &usize)| match axis.checked_sub(2) {
            Some(index) => Ok(self.reversed_axis(index, size, kernel[index], &margin)?.input),
            None => Ok(size),
        };
        output.iter().enumerate().map(size).collect()
    }

    fn check_lists(&self, input: &[usize], kernel: &[usize], margin: &Margin) -> Result<()> {
        let rank = input.len().saturating_sub(2);
        ensure!(
            kernel.len() == rank,
            "the kernel {kernel:?} does not have the {rank} spatial axes of the input {input:?}"
        );
        let paddings = if let Padding::Explicit(list) = &self.padding { list.len() } else { 0 };
        for (what, len) in [
            ("strides", self.strides.len()),
            ("dilations", self.dilations.len()),
            ("paddings", paddings),
            ("output paddings", margin.extra.len()),
            ("output sizes", margin.sizes.len()),
        ] {
            ensure!(len == 0 || len == rank, "expected {rank} {what} for the input {input:?}, found {len}");
        }
        Ok(())
    }

    /// The stride, the dilation, and the distance that a window spans.
    fn steps(&self, index: usize, kernel: usize) -> Result<[usize; 3]> {
        let [stride, dilation] =
            [&self.strides, &self.dilations].map(|list| list.get(index).copied().unwrap_or(1));
        let number = index + 2;
        for (what, value) in [("kernel size", kernel), ("stride", stride), ("dilation", dilation)] {
            ensure!(value > 0, "the {what} along axis {number} must be positive, but is 0");
        }
        let span = (kernel - 1).saturating_mul(dilation).saturating_add(1);
        ensure!(span.max(stride) <= MOST, "the window along axis {number} is too large");
        Ok([stride, dilation, span])
    }

    fn axis(&self, index: usize, input: usize, kernel: usize, ceil_mode: bool) -> Result<Axis> {
        let ([stride, dilation, span], number) = (self.steps(index, kernel)?, index + 2);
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

    fn reversed_axis(&self, index: usize, output: usize, kernel: usize, margin: &Margin) -> Result<Axis> {
        let ([stride, dilation, span], number) = (self.steps(index, kernel)?, index + 2);
        ensure!(output > 0, "axis {number} is empty");
        let extra = margin.extra.get(index).copied().unwrap_or(0);
        ensure!(
            extra < stride.max(dilation),
            "the output padding {extra} along axis {number} must be less than the stride or the dilation"
        );
        let whole = (output - 1).saturating_mul(stride).saturating_add(span + extra);
        let (input, before) = match (&self.padding, margin.sizes.get(index)) {
            (Padding::Explicit(list), None) => {
                let (before, after) = list.get(index).copied().unwrap_or_default();
                ensure!(
                    before.saturating_add(after) <= whole,
                    "cannot cut paddings of {before} and {after} from the {whole} elements along axis {number}"
                );
                (whole - before - after, before)
            }
            (padding, size) => {
                let size = size.copied().unwrap_or(output.saturating_mul(stride));
                let cut = whole.saturating_sub(size);
                (size, if *padding == Padding::SameUpper { cut / 2 } else { cut.div_ceil(2) })
            }
        };
        ensure!(whole.max(input) <= MOST, "the output is too large along axis {number}");
        Ok(Axis {
            input,
            output,
            kernel,
            stride,
            dilation,
            padding: [before, (whole - before).saturating_sub(input)],
        })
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
pub(crate) fn channels_last(rank: usize) -> Dims<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The order in which the axes of `layout` nest. Where axes of size 1 leave that open, it is channels last.
pub(crate) fn kept_order(layout: &Layout) -> Dims<usize> {
    let last = (layout.rank() > 2).then(|| channels_last(layout.rank()));
    last.filter(|order| layout.is_dense_in(order.iter().copied())).unwrap_or_else(|| layout.order())
}
