//! Shows the best classes of a classifier's output, with their labels.

use std::{fs, io::Write, path::Path};

use nd4r::prelude::*;

use crate::Result;

/// One label on each line. The text is UTF-8, or UTF-16 with a byte order mark.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged || text.contains('\0') {
        return Err(format!("{}: the labels are not UTF-8 text", path.display()).into());
    }
    let text = text.replace("\r\n", "\n");
    Ok(text.trim_end().split(['\n', '\r']).map(|line| line.trim().to_owned()).collect())
}

/// The output as `[batch, classes]`, if it is a vector of floats or a batch of them.
pub fn as_scores(output: &ArrayView<'_>) -> Option<Array> {
    let (batch, classes) = match *output.shape() {
        [classes] => (1, classes),
        [batch, classes, ref rest @ ..] if rest.iter().all(|&size| size == 1) => (batch, classes),
        _ => return None,
    };
    (output.dtype().is_float() && classes > 1)
        .then(|| output.cast(DType::F64).ok()?.reshape([batch, classes]).ok())?
}

/// The label of each class. Blank lines count as labels only if the numbers then agree.
pub fn for_classes(labels: &[String], classes: usize) -> Option<Vec<&str>> {
    let kept = labels.iter().filter(|label| labels.len() == classes || !label.is_empty());
    Some(kept.map(String::as_str).collect()).filter(|kept: &Vec<_>| kept.len() == classes)
}

/// Scores that are not probabilities yet go through a softmax.
pub fn print_best(out: &mut dyn Write, scores: &Array, count: usize, labels: Option<&[&str]>) -> Result<()> {
    let (batch, classes) = (scores.shape()[0], scores.shape()[1]);
    let (given, softened) = (scores.to_vec::<f64>()?, scores.softmax(-1)?.to_vec::<f64>()?);
    for (row, best) in top_n(scores, count)?.into_iter().enumerate() {
        let given = &given[row * classes..][..classes];
        let is_probability =
            given.iter().all(|&score| score >= 0.0) && (given.iter().sum::<f64>() - 1.0).abs() < 1e-2;
        if batch > 1 {
            writeln!(out, "  row {row}")?;
        }
        for (rank, (class, score)) in (1..).zip(best) {
            let percent = 100.0 * if is_probability { score } else { softened[row * classes + class] };
            let label = labels.map_or(String::new(), |labels| {
                format!("  {}", labels[class].replace(char::is_control, " "))
            });
            writeln!(out, "  {rank}. {percent:5.1}%  class {class}{label}")?;
        }
    }
    Ok(())
}
