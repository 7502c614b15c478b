//! Pictures on their way into a model, and classes and boxes on their way out.

mod boxes;
mod classes;
mod preprocess;
mod presets;

pub use boxes::{Placement, Rect};
pub use classes::top_n;
use nd4r_ops::vision::{Blocks, NonMaxSuppression, Resample, Resize};
pub use nd4r_ops::vision::{
    BoxFormat, Coordinates, Filter, GridFilter, GridSample, Outside, ResizeMode, RoiMethod, RoiPool, Rounding,
};
pub use preprocess::{ChannelOrder, Fit, Preprocess, luma};

use super::{Arg, Math, Operand, Tensor};
use crate::{ArrayView, Result};

/// Resizing, warping, and the pooling and selection of boxes.
pub trait Vision: Math {
    /// Resizes each `(axis, size)` with antialiasing, from the last pair to the first. For a `uint8` picture
    /// and `[(0, height), (1, width)]`, that gives the bytes of Pillow's `resize`.
    ///
    /// ```
    /// use nd4r_array::{Array, prelude::*};
    ///
    /// let stripes = Array::from_vec(vec![0u8, 200, 0, 200, 0, 200], &[1, 6])?;
    /// assert_eq!(stripes.resize(&[(1, 3)], Filter::Bilinear)?.to_vec::<u8>()?, [86, 100, 114]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    fn resize(&self, sizes: &[(isize, usize)], filter: Filter) -> Result<Self::Tensor> {
        let mut passes =
            sizes.iter().rev().map(|&(axis, size)| Resample { axis, size, window: 0..size, filter });
        let first = passes.next().ok_or_else(|| nd4r_ops::invalid!("no axis is given to resize"))?;
        passes.try_fold(Self::Tensor::apply(first, &[self.arg()])?, |tensor, pass| {
            Self::Tensor::apply(pass, &[tensor.arg()])
        })
    }

    /// Resizes each `(axis, size)` as networks do, without antialiasing.
    ///
    /// ```
    /// use nd4r_array::{Array, prelude::*};
    ///
    /// let ramp = Array::from([0.0, 4.0]).interpolate(&[(0, 4)], ResizeMode::Linear, Coordinates::HalfPixel)?;
    /// assert_eq!(ramp.to_vec::<f64>()?, [0.0, 1.0, 3.0, 4.0]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    fn interpolate(
        &self,
        sizes: &[(isize, usize)],
        mode: ResizeMode,
        coordinates: Coordinates,
    ) -> Result<Self::Tensor> {
        let (axes, sizes): (_, Vec<u64>) = sizes.iter().map(|&(axis, size)| (axis, size as u64)).unzip();
        let (sizes, none) =
            (ArrayView::from_slice(&sizes, &[sizes.len()])?, ArrayView::from_slice::<f32>(&[], &[0])?);
        let op = Resize { axes: Some(axes), mode, coordinates, ..Resize::default() };
        Self::Tensor::apply(op, &[self.arg(), none.arg(), sizes.arg(), none.arg()])
    }

    /// Reads `[batch, channels, spatial...]` at the places of a grid, as PyTorch's `grid_sample` does.
    fn grid_sample(&self, grid: impl Operand<Self::Tensor>, how: GridSample) -> Result<Self::Tensor> {
        Self::Tensor::apply(how, &[self.arg(), grid.arg()])
    }

    /// Turns channels of `[batch, channels, height, width]` into blocks of `size` × `size` pixels, as PyTorch's
    /// `pixel_shuffle` does.
    fn pixel_shuffle(&self, size: usize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Blocks { size, to_space: true, interleaved: true }, &[self.arg()])
    }

    /// The reverse of [`pixel_shuffle`](Self::pixel_shuffle).
    fn pixel_unshuffle(&self, size: usize) -> Result<Self::Tensor> {
        Self::Tensor::apply(Blocks { size, to_space: false, interleaved: true }, &[self.arg()])
    }

    /// Pools boxes of `[batch, channels, height, width]` into patches. `images` has the `int64` number of each
    /// box's image.
    fn roi_pool(
        &self,
        boxes: impl Operand<Self::Tensor>,
        images: impl Operand<Self::Tensor>,
        how: RoiPool,
    ) -> Result<Self::Tensor> {
        Self::Tensor::apply(how, &[self.arg(), boxes.arg(), images.arg()])
    }

    /// Of these boxes, `[batches, boxes, 4]`, keeps for each class those that no box with a higher score
    /// overlaps too much. `scores` is `[batches, classes, boxes]`. Each row of the result is a batch, a class
    /// and a box, as in ONNX's NonMaxSuppression.
    ///
    /// ```
    /// use nd4r_array::{Array, prelude::*};
    ///
    /// let boxes = Array::from_vec(vec![0, 0, 10, 10, 1, 1, 10, 10, 20, 20, 30, 30], &[1, 3, 4])?;
    /// let scores = Array::from_vec(vec![0.8, 0.9, 0.7], &[1, 1, 3])?;
    /// let kept = boxes.non_max_suppression(&scores, Suppression::default())?;
    /// assert_eq!(kept.to_vec::<i64>()?, [0, 0, 1, 0, 0, 2]);
    /// # Ok::<(), nd4r_array::Error>(())
    /// ```
    fn non_max_suppression(
        &self,
        scores: impl Operand<Self::Tensor>,
        rules: Suppression,
    ) -> Result<Self::Tensor> {
        let Suppression { format, most_per_class, most_overlap, score_above } = rules;
        let op = NonMaxSuppression { format, has_score_threshold: score_above.is_some() };
        let numbers = [most_per_class.into(), most_overlap.into(), score_above.unwrap_or_default().into()];
        let [most, overlap, score] = numbers.map(Arg::Number);
        let inputs = [self.arg(), scores.arg(), most, overlap, score];
        Self::Tensor::apply(op, &inputs[..4 + usize::from(op.has_score_threshold)])
    }
}

impl<M: Math> Vision for M {}

/// Which boxes [`Vision::non_max_suppression`] keeps. By default: boxes by their corners, any number, any
/// score, and an overlap of at most a half.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suppression {
    /// What the four numbers of a box are.
    pub format: BoxFormat,
    /// The most boxes to keep for each batch and class.
    pub most_per_class: usize,
    /// The most that two kept boxes may overlap, as intersection over union.
    pub most_overlap: f32,
    /// What a score must exceed.
    pub score_above: Option<f32>,
}

impl Default for Suppression {
    fn default() -> Self {
        Self { format: BoxFormat::Corners, most_per_class: usize::MAX, most_overlap: 0.5, score_above: None }
    }
}
