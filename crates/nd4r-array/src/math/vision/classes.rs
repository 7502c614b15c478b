//! The best classes in a classifier's output.

use nd4r_indexing::resolve_axis;

use crate::{ArrayView, Result, math::Sorting};

/// For each row of a batch, the `n` highest scores with their classes, best first.
///
/// The classes are the last axis, leaving aside axes of size 1 that a convolution puts after them:
/// `[batch, classes, 1, 1]` is read as `[batch, classes]`. If there are fewer than `n`, all are given.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let scores = Array::from_vec(vec![0.25, 0.0, 0.75, 0.5, 0.5, 0.0], &[2, 3])?;
/// assert_eq!(top_n(&scores, 2)?, [[(2, 0.75), (0, 0.25)], [(0, 0.5), (1, 0.5)]]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub fn top_n(scores: &ArrayView<'_>, n: usize) -> Result<Vec<Vec<(usize, f64)>>> {
    let (shape, mut axis) = (scores.shape(), resolve_axis(-1, scores.rank())?);
    while axis > 1 && shape[axis] == 1 {
        axis -= 1;
    }
    let (n, rows) = (n.min(shape[axis]), shape[..axis].iter().product::<usize>());
    nd4r_memory::budget::check(rows.saturating_mul(size_of::<Vec<()>>() + n * size_of::<(usize, f64)>()))?;
    let (best, classes) = scores.top_k(n, axis as isize)?;
    let mut pairs =
        classes.scalars().zip(best.scalars()).map(|(class, score)| (class.real() as usize, score.real()));
    Ok((0..rows).map(|_| pairs.by_ref().take(n).collect()).collect())
}
