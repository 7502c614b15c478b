//! Sums up an array's values in a few words.

use nd4r::prelude::*;

use crate::Result;

/// The values themselves if they are few, and otherwise their range and mean.
pub fn statistics(array: &ArrayView<'_>) -> Result<String> {
    const FEW: usize = 6;
    if array.len() <= FEW || array.dtype().is_complex() {
        let first = array.ravel()?.narrow(0, 0, FEW as i64)?;
        let shown = if array.rank() == 0 { array.to_string() } else { first.to_string().replace('\n', "") };
        return Ok(shown + if array.len() > FEW { " ..." } else { "" });
    }
    if array.dtype().is_coded() {
        return statistics(&array.cast(array.dtype().computed_as())?.view());
    }
    let (low, high) = (array.min(..)?, array.max(..)?);
    let mean = array.mean(..)?;
    Ok(format!("min {low}, max {high}, mean {mean}"))
}
