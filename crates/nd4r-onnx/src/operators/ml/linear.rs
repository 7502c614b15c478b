//! Linear models, and support vector machines, which are linear in their kernels.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};

use super::{
    floats, integers, samples,
    scores::{Transform, best, both_sides},
    vector,
};
use crate::{
    error::malformed,
    node::{Node, required, same_length},
    operators::expansion::plus,
};

pub(super) fn regressor(node: &Node<'_>) -> Result<Vec<Value>> {
    Ok(vec![Transform::named(node)?.apply(&affine(node, node.size("targets", 1)?)?)?])
}

pub(super) fn classifier(node: &Node<'_>) -> Result<Vec<Value>> {
    // It tells how the model was fitted. The transform does what follows from that.
    node.ignore("multi_class");
    let labels = integers(node, "classlabels_ints")?;
    let rows = node.floats("intercepts")?.filter(|list| !list.is_empty()).map_or(labels.len(), <[_]>::len);
    let mut scores = affine(node, rows)?;
    if (rows, labels.len()) == (1, 2) {
        scores = both_sides(&scores)?;
    }
    Ok(vec![best(node, labels, &scores)?, Transform::named(node)?.apply(&scores)?])
}

fn affine(node: &Node<'_>, rows: usize) -> Result<Value> {
    let intercepts = floats(node, "intercepts")?.map(|_| counted(node, "intercepts", rows)).transpose()?;
    plus(
        &samples(node, DType::F32)?.matmul(matrix(node, "coefficients", rows)?.transpose()?)?,
        intercepts.as_ref(),
    )
}

fn matrix(node: &Node<'_>, name: &str, rows: usize) -> Result<Value> {
    let list = required(node.floats(name)?, name)?;
    if list.is_empty() || !list.len().is_multiple_of(rows) {
        return Err(malformed!("the {} numbers of {name} do not make {rows} rows", list.len()));
    }
    Ok(node.builder().constant(Array::from_slice(list, &[rows, list.len() / rows])?))
}

fn counted(node: &Node<'_>, name: &str, count: usize) -> Result<Value> {
    let list = required(node.floats(name)?, name)?;
    same_length(name, list.len(), count)?;
    vector(node, list)
}

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

/// The kernel of each sample with each support vector. With none of those, the features take their place.
fn kernels(node: &Node<'_>, count: usize) -> Result<Value> {
    let kinds = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let (x, kind) = (samples(node, DType::F32)?, node.choice("kernel_type", &kinds)?);
    let [gamma, shift, degree] = match node.floats("kernel_params")?.unwrap_or_default() {
        [] => [0.0; 3],
        list => {
            list.try_into().map_err(|_| malformed!("kernel_params must be three numbers, but is {list:?}"))?
        }
    };
    if count == 0 && floats(node, "support_vectors")?.is_none() {
        return Ok(x);
    }
    let vectors = matrix(node, "support_vectors", count)?;
    let products = x.matmul(vectors.transpose()?)?;
    Ok(match kind {
        Kernel::Linear => products,
        Kernel::Polynomial => products.try_mul(gamma)?.try_add(shift)?.pow(degree)?,
        Kernel::Sigmoid => products.try_mul(gamma)?.try_add(shift)?.tanh()?,
        Kernel::Radial => {
            // The three terms of a squared distance nearly cancel, so they need the wider type.
            let [x, vectors] = [x.cast(DType::F64)?, vectors.cast(DType::F64)?];
            let lengths = x.square()?.sum(Keep(1))?.try_add(vectors.square()?.sum(1)?)?;
            let distances = x.matmul(vectors.transpose()?.try_mul(-2)?)?.try_add(lengths)?;
            distances.cast(DType::F32)?.try_mul(-gamma)?.exp()?
        }
    })
}

pub(super) fn svm_regressor(node: &Node<'_>) -> Result<Vec<Value>> {
    let kernels = kernels(node, node.size("n_supports", 0)?)?;
    let mut y =
        kernels.matmul(matrix(node, "coefficients", 1)?.transpose()?)?.try_add(counted(node, "rho", 1)?)?;
    if node.flag("one_class", false)? {
        y = y.greater(0)?.if_else(node.scalar(1, DType::F32)?, -1)?;
    }
    Ok(vec![Transform::named(node)?.apply(&y)?])
}

pub(super) fn svm_classifier(node: &Node<'_>) -> Result<Vec<Value>> {
    let (labels, transform) = (integers(node, "classlabels_ints")?, Transform::named(node)?);
    let (classes, counts): (_, Vec<usize>) = (labels.len(), node.sizes("vectors_per_class")?);
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    let (kernels, slopes, shifts) = (kernels(node, total)?, floats(node, "prob_a")?, floats(node, "prob_b")?);
    if total == 0 {
        let scores = kernels
            .matmul(matrix(node, "coefficients", classes)?.transpose()?)?
            .try_add(counted(node, "rho", 1)?)?;
        return Ok(vec![best(node, labels, &scores)?, transform.apply(&scores)?]);
    }
    if counts.len() != classes {
        return Err(malformed!("it has {classes} labels, but vectors_per_class is {counts:?}"));
    }
    let pairs = classes * (classes - 1) / 2;
    let rho = counted(node, "rho", pairs)?;
    let (coefficients, duels) = (matrix(node, "coefficients", classes - 1)?, Duels::new(node, classes)?);
    // What the vectors of each class add to its duel with each of the others.
    let pieces = kernels.split_sizes(&counts, 1)?.into_iter().zip(coefficients.split_sizes(&counts, 1)?);
    let shares = pieces.map(|(kernels, coefficients)| kernels.matmul(coefficients.transpose()?));
    let shares = concat(&shares.collect::<Result<Vec<_>, _>>()?, 1)?;
    let margins = shares.take(&duels.sides, 1)?.sum(2)?.try_add(&rho)?;
    let wins = margins.greater(0)?.take(&duels.numbers, 1)?.equal(&duels.is_first)?;
    let votes = wins.logical_and(&duels.is_real)?.count_nonzero(2)?;
    let scores = match (slopes, shifts) {
        (Some(_), Some(_)) => {
            let [slopes, shifts] = ["prob_a", "prob_b"].map(|name| counted(node, name, pairs));
            let firsts =
                margins.try_mul(slopes?)?.try_add(shifts?)?.try_neg()?.sigmoid()?.clip(1e-7, 1.0 - 1e-7)?;
            let firsts = firsts.take(&duels.numbers, 1)?;
            let odds = duels.is_first.if_else(&firsts, firsts.try_neg()?.try_add(1)?)?;
            couple(node, &duels.is_real.if_else(odds, 0)?, classes)?
        }
        (None, None) if classes == 2 => both_sides(&margins)?,
        (None, None) => margins,
        _ => return Err(malformed!("prob_a and prob_b must be given together")),
    };
    Ok(vec![best(node, labels, &votes)?, transform.apply(&scores)?])
}

/// Each class meets each later one.
struct Duels {
    /// For each duel, the places of its two shares.
    sides: Value,
    /// For each two classes, the number of their duel, whether the one is the earlier, and whether they differ.
    numbers: Value,
    is_first: Value,
    is_real: Value,
}

impl Duels {
    fn new(node: &Node<'_>, classes: usize) -> Result<Self> {
        let pairs = (0..classes).flat_map(|first| (first + 1..classes).map(move |second| (first, second)));
        let (mut sides, mut numbers) = (Vec::new(), vec![0; classes * classes]);
        for (number, (first, second)) in (0i64..).zip(pairs) {
            sides.extend(
                [first * (classes - 1) + second - 1, second * (classes - 1) + first].map(|it| it as i64),
            );
            (numbers[first * classes + second], numbers[second * classes + first]) = (number, number);
        }
        let all = vector(node, &(0..classes as i64).collect::<Vec<_>>())?;
        Ok(Self {
            sides: vector(node, &sides)?.reshape([-1, 2])?,
            numbers: vector(node, &numbers)?.reshape([classes; 2])?,
            is_first: all.expand_dims(1)?.less(&all)?,
            is_real: all.expand_dims(1)?.not_equal(&all)?,
        })
    }
}

/// The probability of each class, from the probability `odds[n, i, j]` that class `i` beats class `j`.
///
/// It is the second method of Wu, Lin and Weng, stopped where LIBSVM stops it, since that shows in the results.
fn couple(node: &Node<'_>, odds: &Value, classes: usize) -> Result<Value> {
    let (builder, name) = (node.builder(), node.proto.name_or_output());
    let identity = builder.constant(Array::identity(classes, DType::F32)?);
    let diagonal = odds.square()?.sum(1)?;
    let form = identity.try_mul(diagonal.expand_dims(2)?)?.try_sub(odds.try_mul(odds.swapaxes(1, 2)?)?)?;
    let residuals = |p: &Value| -> Result<Value> {
        let image = form.matmul(p.expand_dims(2)?)?.squeeze(2)?;
        Ok(image.try_mul(p)?.sum(Keep(1))?.try_sub(image)?)
    };
    let unsettled = |p: &Value| -> Result<Value> {
        Ok(residuals(p)?.abs()?.greater_equal(0.005 / classes as f64)?.any(Keep(1))?)
    };
    let uniform = node.scalar(1.0 / classes as f64, DType::F32)?.broadcast_with(&diagonal)?.contiguous()?;
    let go_on =
        |[sweeps, p]: &[Value; 2]| Ok(sweeps.less(classes.max(100))?.logical_and(unsettled(p)?.any(..)?)?);
    let [_, p] =
        builder.while_loop(name, [node.scalar(0, DType::I64)?, uniform], go_on, |[sweeps, old]| {
            let ([new], []) = builder.scan(name, [old.clone()], [identity], |[p], [unit]| {
                let change = residuals(&p)?.try_div(&diagonal)?.try_mul(unit)?;
                Ok(([p.try_add(&change)?.try_div(change.sum(Keep(1))?.try_add(1)?)?], []))
            })?;
            Ok([sweeps.try_add(1)?, unsettled(&old)?.if_else(new, old)?])
        })?;
    Ok(p)
}
