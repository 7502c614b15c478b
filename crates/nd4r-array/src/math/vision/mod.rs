//! Pictures on their way into a model, and classes and boxes on their way out.

mod boxes;
mod classes;
mod preprocess;
mod presets;

pub use boxes::{Placement, Rect};
pub use classes::top_n;
pub use nd4r_ops::vision::{BoxFormat, Filter};
use nd4r_ops::vision::{NonMaxSuppression, Resample};
pub use preprocess::{ChannelOrder, Fit, Preprocess};

use super::{Arg, Math, Operand, Tensor};
use crate::Result;

/// Resizing and the selection of boxes.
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
