//! Einstein summation, as diagonals, sums and products of two operands at a time.

use nd4r_indexing::Dims;
use nd4r_ops::{
    contraction::Contract,
    elementwise::{Func, Map},
    ensure, invalid,
    movement::Unsqueeze,
    reduction::{Axes, Guard, Reduce, ReduceKind},
};
use nd4r_types::DType;

use super::combine;
use crate::{
    Result,
    math::{Arg, Elementwise, Math, Movement, Selection, Tensor},
};

/// A letter, or for an axis under an ellipsis how far it lies from the last such axis.
type Label = u8;

/// NumPy's `einsum`: multiplies the operands along axes with the same letter, and sums over the letters that
/// the output lacks.
///
/// Without `->`, the output has the letters that appear once, in alphabetical order. A letter repeated within
/// an operand takes a diagonal, `...` stands for any number of axes, and axes of size 1 broadcast. Of three or
/// more operands, the two with the smallest product are multiplied first.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let a = Array::from_vec(vec![1, 2, 3, 4], &[2, 2])?;
/// assert_eq!(einsum("ii", [&a])?.item::<i32>()?, 5);
/// assert_eq!(einsum("ij,kj->ik", [&a, &a])?.to_vec::<i32>()?, [5, 11, 11, 25]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub fn einsum<'a, M: Math + 'a>(
    subscripts: &str,
    operands: impl IntoIterator<Item = &'a M>,
) -> Result<M::Tensor> {
    let operands: Vec<&M> = operands.into_iter().collect();
    let ranks: Vec<_> = operands.iter().map(|operand| operand.arg().ndim().ok()).collect();
    let (inputs, output) = parse(subscripts, &ranks)?;
    let dtype = operands.iter().map(|operand| operand.arg().dtype()).fold(DType::Bool, DType::promote);
    let factor =
        |(operand, labels): (&M, _)| Factor { tensor: operand.cast(dtype)?, labels }.with_diagonals();
    contract_all(operands.into_iter().zip(inputs).map(factor).collect::<Result<_>>()?, &output)
}

fn contract_all<T: Tensor>(mut factors: Vec<Factor<T>>, output: &[Label]) -> Result<T> {
    while factors.len() > 1 {
        let (first, second) = cheapest_pair(&factors, output);
        let (right, left) = (factors.remove(second), factors.remove(first));
        let product = left.times(right, &|label| is_needed(label, factors.iter(), output))?;
        factors.insert(first, product);
    }
    factors.remove(0).keeping(&|label| output.contains(&label))?.arranged(output)
}

fn is_needed<'a, T: 'a>(
    label: Label,
    mut others: impl Iterator<Item = &'a Factor<T>>,
    output: &[Label],
) -> bool {
    output.contains(&label) || others.any(|other| other.labels.contains(&label))
}

/// The pair whose product adds the least to the size of all factors. An unknown size counts as a middling one.
fn cheapest_pair<T: Tensor>(factors: &[Factor<T>], output: &[Label]) -> (usize, usize) {
    if factors.len() == 2 {
        return (0, 1);
    }
    let mut sizes = [1f64; 128];
    for factor in factors {
        let dims = factor.tensor.dims().ok();
        for (axis, &label) in factor.labels.iter().enumerate() {
            let size = dims.as_ref().map_or(64.0, |dims| dims[axis] as f64);
            sizes[usize::from(label)] = size.max(sizes[usize::from(label)]);
        }
    }
    let size = |label: &Label| sizes[usize::from(*label)];
    let growth = |&(first, second): &(usize, usize)| {
        let (left, right) = (&factors[first].labels, &factors[second].labels);
        let others = factors.iter().enumerate().filter(|other| ![first, second].contains(&other.0));
        let labels = left.iter().chain(right.iter().filter(|label| !left.contains(label)));
        let kept = labels.filter(|&&label| is_needed(label, others.clone().map(|other| other.1), output));
        kept.map(size).product::<f64>()
            - left.iter().map(size).product::<f64>()
            - right.iter().map(size).product::<f64>()
    };
    let pairs = (1..factors.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    pairs.min_by(|a, b| growth(a).total_cmp(&growth(b))).expect("there are several factors")
}

/// A tensor with a label for each axis.
struct Factor<T> {
    tensor: T,
    labels: Dims<Label>,
}

impl<T: Tensor> Factor<T> {
    fn axis(&self, label: Label) -> Option<isize> {
        self.labels.iter().position(|&own| own == label).map(|axis| axis as isize)
    }

    fn with_diagonals(mut self) -> Result<Self> {
        let repeats = |factor: &Self, axis: usize| factor.labels[..axis].contains(&factor.labels[axis]);
        while let Some(second) = (0..self.labels.len()).find(|&axis| repeats(&self, axis)) {
            let label = self.labels.remove(second);
            let first = self.axis(label).expect("the label repeats");
            if let Ok(dims) = self.tensor.dims() {
                let (letter, sizes) = (char::from(label), (dims[first as usize], dims[second]));
                ensure!(
                    sizes.0 == sizes.1,
                    "the axes labelled '{letter}' have the sizes {} and {}",
                    sizes.0,
                    sizes.1
                );
            } else {
                let size = |axis: usize| self.tensor.shape_of()?.take(axis, 0);
                let unequal = size(first as usize)?.not_equal(size(second)?)?;
                let message = format!("the axes labelled '{}' have different sizes", char::from(label));
                self.tensor = T::apply(Guard { message }, &[self.tensor.arg(), unequal.arg()])?;
            }
            self.tensor = self.tensor.diagonal(0, first, second as isize)?;
            self.labels[first as usize..].rotate_left(1);
        }
        Ok(self)
    }

    /// Sums over the other axes, in the type that it has.
    fn keeping(mut self, keep: &dyn Fn(Label) -> bool) -> Result<Self> {
        let axes: Dims<isize> =
            (0..).zip(&self.labels).filter(|axis| !keep(*axis.1)).map(|axis| axis.0).collect();
        if !axes.is_empty() {
            let kind = if self.tensor.dtype() == DType::Bool { ReduceKind::Any } else { ReduceKind::Sum };
            let sum =
                Reduce { kind, axes: Axes::List(axes), keep_dims: false, dtype: None, refuse_empty: false };
            self.tensor = T::apply(sum, &[Arg::Tensor(&self.tensor)])?;
            self.labels.retain(|label| keep(*label));
        }
        Ok(self)
    }

    /// The tensor with its axes in the order of `labels`, and one of size 1 for each that it lacks.
    fn arranged(&self, labels: &[Label]) -> Result<T> {
        let order: Dims<isize> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        let lacking: Dims<i64> =
            (0..).zip(labels).filter(|axis| self.axis(*axis.1).is_none()).map(|axis| axis.0).collect();
        let permuted = self.tensor.permute(order)?;
        if lacking.is_empty() {
            Ok(permuted)
        } else {
            T::apply(Unsqueeze { axes: lacking[..].into() }, &[Arg::Tensor(&permuted)])
        }
    }

    /// The product, summed over the labels that are not `needed` afterwards.
    fn times(self, other: Self, needed: &dyn Fn(Label) -> bool) -> Result<Self> {
        let left = self.keeping(&|label| needed(label) || other.labels.contains(&label))?;
        let right = other.keeping(&|label| needed(label) || left.labels.contains(&label))?;
        let (shared, left_only): (Dims<Label>, Dims<Label>) =
            left.labels.iter().copied().partition(|label| right.labels.contains(label));
        let right_only: Dims<Label> =
            right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let (batch, summed): (Dims<Label>, Dims<Label>) =
            shared.into_iter().partition(|&label| needed(label));
        // Batches of products that have no rows, columns or depth to speak of are faster element by element.
        if summed.is_empty() || !batch.is_empty() && left_only.is_empty() && right_only.is_empty() {
            let labels: Dims<Label> = left.labels.iter().copied().chain(right_only).collect();
            let tensor =
                combine(Map::func(Func::Mul), left.arranged(&labels)?.arg(), right.arranged(&labels)?.arg())?;
            return Self { tensor, labels }.keeping(needed);
        }
        let pairs = |labels: &[Label]| {
            labels.iter().filter_map(|&label| Some([left.axis(label)?, right.axis(label)?])).collect()
        };
        let op = Contract { batch: pairs(&batch), summed: pairs(&summed), broadcast: true };
        let tensor = T::apply(op, &[Arg::Tensor(&left.tensor), Arg::Tensor(&right.tensor)])?;
        Ok(Self { tensor, labels: batch.into_iter().chain(left_only).chain(right_only).collect() })
    }
}

/// The labels of each operand and of the output. A rank may be unknown if its operand has no ellipsis.
fn parse(subscripts: &str, ranks: &[Option<usize>]) -> Result<(Vec<Dims<Label>>, Dims<Label>)> {
    let text = subscripts.replace(' ', "");
    let (inputs, output) =
        text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    let terms: Vec<&str> = inputs.split(',').collect();
    ensure!(
        terms.len() == ranks.len(),
        "{subscripts:?} describes {} operands, but {} were given",
        terms.len(),
        ranks.len()
    );
    let mut inputs = Vec::new();
    for (number, (term, &rank)) in terms.into_iter().zip(ranks).enumerate() {
        let letters = term.bytes().filter(u8::is_ascii_alphabetic).count();
        let rank = if term.contains("...") {
            rank.ok_or(crate::Error::UnknownShape)?
        } else {
            rank.unwrap_or(letters)
        };
        let labels = labels(term, rank.saturating_sub(letters))?;
        ensure!(labels.len() == rank, "{term:?} does not fit operand {number}, which has {rank} axes");
        inputs.push(labels);
    }
    let count = |label: Label| inputs.iter().flatten().filter(|&&own| own == label).count();
    let unnamed = (0..b'A').filter(|&label| count(label) > 0).count();
    let Some(term) = output else {
        let once = (b'A'..=b'z').filter(|&label| count(label) == 1);
        let output = labels("...", unnamed)?.into_iter().chain(once).collect();
        return Ok((inputs, output));
    };
    ensure!(
        unnamed == 0 || term.contains("..."),
        "the output of {subscripts:?} needs \"...\" for {unnamed} axes"
    );
    let output = labels(term, unnamed)?;
    for (axis, &label) in output.iter().enumerate() {
        ensure!(
            count(label) > 0,
            "the output of {subscripts:?} has '{}', which no operand has",
            char::from(label)
        );
        ensure!(
            !output[..axis].contains(&label),
            "the output of {subscripts:?} repeats '{}'",
            char::from(label)
        );
    }
    Ok((inputs, output))
}

/// The labels of one term, whose ellipsis stands for so many axes.
fn labels(term: &str, unnamed: usize) -> Result<Dims<Label>> {
    let (before, unnamed, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, unnamed, after));
    match before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        Some(other) => {
            Err(invalid!("expected letters and at most one \"...\" in {term:?}, found {other:?}").into())
        }
        None => Ok(before.bytes().chain((0..unnamed as Label).rev()).chain(after.bytes()).collect()),
    }
}
