//! Windows that slide over channels-last images: convolution and pooling.

mod argmax;
mod bands;
mod conv;
mod depthwise;
mod fold;
mod pad;
mod sequence;
mod slide;
mod winograd;

use std::ops::Range;

pub use argmax::pool_with_indices;
pub use bands::{Bands, Layer, Lender};
pub use conv::{Convolution, Packing, Weights};
pub(crate) use conv::{filter_matrix, windows};
pub use fold::{TransposedConvolution, fold};
pub use sequence::Correlation;
pub use slide::{Pooling, pool};

/// The sizes of a dense `[batch, depth, height, width, channels]` input, and of a window over it.
///
/// Kernels panic on sizes that do not fit their buffers, or whose products overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The number of images.
    pub batch: usize,
    /// The channels of the input.
    pub channels: usize,
    /// Depth, height and width. Images of a lower rank start with [`Axis::UNIT`].
    pub axes: [Axis; 3],
}

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The size of the input.
    pub input: usize,
    /// The number of places of the window.
    pub output: usize,
    /// The number of taps.
    pub kernel: usize,
    /// The distance between places.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before and after the input.
    pub padding: [usize; 2],
}

impl Axis {
    /// An axis that an image does not have.
    pub const UNIT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, padding: [0; 2] };

    /// The size of the input with its padding.
    pub fn padded(&self) -> usize {
        self.padding[0] + self.input + self.padding[1]
    }

    /// The taps of the window at `place` that fall on the input.
    #[inline]
    fn taps_inside(&self, place: usize) -> Range<usize> {
        self.taps_before(place, self.padding[0])..self.taps_before(place, self.padding[0] + self.input)
    }

    /// The indices in the input of those taps.
    #[inline]
    fn indices(self, place: usize) -> impl Iterator<Item = usize> {
        self.taps_inside(place).map(move |tap| self.index(place, tap))
    }

    /// The places at which all taps fall on the input.
    fn whole_windows(&self) -> Range<usize> {
        let last_start = (self.padding[0] + self.input).checked_sub((self.kernel - 1) * self.dilation + 1);
        self.padding[0].div_ceil(self.stride)..last_start.map_or(0, |start| start / self.stride + 1)
    }

    /// How many taps of the window at `place` fall before `end`, which counts from the start of the padding.
    #[inline]
    fn taps_before(&self, place: usize, end: usize) -> usize {
        let distance = end.saturating_sub(place * self.stride);
        self.kernel.min(if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) })
    }

    /// The index in the input of a tap that falls on it.
    #[inline]
    fn index(&self, place: usize, tap: usize) -> usize {
        place * self.stride + tap * self.dilation - self.padding[0]
    }
}

impl Geometry {
    /// The number of taps in a window.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// The number of places of the window, over all images.
    pub fn places(&self) -> usize {
        self.axes.iter().fold(self.batch, |places, axis| places * axis.output)
    }
}
