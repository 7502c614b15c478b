//! Reads the two ways in which ONNX lists the nodes of trees.

use std::{
    collections::{HashMap, HashSet},
    slice,
};

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::select::Tally;

use super::{
    forest::{Branch, Next, Test, Trees},
    integers, samples,
    scores::{Transform, best, both_sides},
    vector,
};
use crate::{
    error::malformed,
    node::{Node, required, same_length},
    operators::one,
    proto::AttributeKind,
};

/// In the order of their numbers.
const TESTS: [(&str, Test); 7] = [
    ("BRANCH_LEQ", Test::LessEqual),
    ("BRANCH_LT", Test::Less),
    ("BRANCH_GTE", Test::GreaterEqual),
    ("BRANCH_GT", Test::Greater),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::NotEqual),
    ("BRANCH_MEMBER", Test::Member),
];

/// Each way to aggregate, and whether it divides by the number of trees. The first is the default.
const AGGREGATES: [(&str, (Tally, bool)); 4] = [
    ("SUM", (Tally::Sum, false)),
    ("AVERAGE", (Tally::Sum, true)),
    ("MIN", (Tally::Min, false)),
    ("MAX", (Tally::Max, false)),
];

pub(super) fn ensemble(node: &Node<'_>) -> Result<Vec<Value>> {
    node.ignore("nodes_hitrates");
    let tensor = |name| {
        Ok::<_, nd4r_graph::Error>(
            node.tensor(name)?.map(|it| it.cast(DType::F64)?.to_vec::<f64>()).transpose()?,
        )
    };
    let list = |name| required(tensor(name)?, name);
    let (modes, splits, weights) = (list("nodes_modes")?, list("nodes_splits")?, list("leaf_weights")?);
    let (members, count) = (tensor("membership_values")?.unwrap_or_default(), modes.len());
    same_length("nodes_splits", splits.len(), count)?;
    let next = |number: usize, is_leaf: usize| match is_leaf {
        0 if number < count => Ok(Next::Branch(number)),
        1.. if number < weights.len() => Ok(Next::Leaf(number)),
        _ => Err(malformed!("a tree leads to node or leaf {number}, which there is not")),
    };
    let column = |name: &str| column(node, &format!("nodes_{name}"), count);
    let (features, nans) = (column("featureids")?, nans(node, count)?);
    let [trues, true_leaves, falses, false_leaves] =
        [column("truenodeids")?, column("trueleafs")?, column("falsenodeids")?, column("falseleafs")?];
    let mut sets = members.split_inclusive(|member| member.is_nan());
    let branch = |at: usize| {
        let test = TESTS.iter().zip(0u8..).find(|row| f64::from(row.1) == modes[at]).map(|row| row.0.1);
        let test = test.ok_or_else(|| malformed!("there is no node mode {}", modes[at]))?;
        let numbers = if test == Test::Member { sets.next() } else { Some(slice::from_ref(&splits[at])) };
        Ok(Branch {
            feature: features[at],
            test,
            numbers: numbers.ok_or_else(|| malformed!("membership_values has too few sets"))?,
            nan_is_true: nans[at] != 0,
            if_true: next(trues[at], true_leaves[at])?,
            if_false: next(falses[at], false_leaves[at])?,
        })
    };
    let targets = self::column(node, "leaf_targetids", weights.len())?;
    let trees = Trees {
        roots: node
            .sizes::<Vec<_>>("tree_roots")?
            .into_iter()
            .map(|root| next(root, 0))
            .collect::<Result<_>>()?,
        branches: (0..count).map(branch).collect::<Result<_>>()?,
        leaves: targets.into_iter().zip(&weights).map(|(target, &weight)| vec![(target, weight)]).collect(),
    };
    if sets.next().is_some() {
        return Err(malformed!("membership_values has too many sets"));
    }
    let aggregate = match node.size("aggregate_function", 1)? {
        number @ 0..=3 => AGGREGATES[[1, 0, 2, 3][number]].1,
        number => return Err(malformed!("there is no aggregate_function {number}")),
    };
    let scores = scores(node, &trees, node.size("n_targets", 1)?, aggregate)?;
    one(Transform::numbered(node)?.apply(&scores)?.cast(node.input(0)?.dtype()))
}

pub(super) fn regressor(node: &Node<'_>) -> Result<Vec<Value>> {
    let (thresholds, targets) = (numbers(node, "nodes_values")?, node.size("n_targets", 1)?);
    let trees = by_ids(node, "target", &thresholds)?;
    let scores = scores(node, &trees, targets, node.choice("aggregate_function", &AGGREGATES)?)?;
    let scores = with_base(node, &scores, &numbers(node, "base_values")?, targets)?;
    Ok(vec![Transform::named(node)?.apply(&scores)?])
}

pub(super) fn classifier(node: &Node<'_>) -> Result<Vec<Value>> {
    let (labels, transform) = (integers(node, "classlabels_int64s")?, Transform::named(node)?);
    let (thresholds, base) = (numbers(node, "nodes_values")?, numbers(node, "base_values")?);
    let mut trees = by_ids(node, "class", &thresholds)?;
    let voted: HashSet<_> = trees.leaves.iter().flatten().map(|vote| vote.0).collect();
    let all = if labels.len() == 2 && voted.len() == 1 {
        // The leaves of a binary model score only its second class, under either's number.
        trees.leaves.iter_mut().flatten().for_each(|vote| vote.0 = vote.0.saturating_sub(1));
        let base = &base[usize::from(base.len() == 2)..];
        let second = with_base(node, &scores(node, &trees, 1, AGGREGATES[0].1)?, base, 1)?;
        let is_probability = trees.leaves.iter().flatten().all(|vote| vote.1 >= 0.0)
            && matches!(transform, Transform::None | Transform::Probit);
        if is_probability {
            concat([&second.try_neg()?.try_add(1)?, &second], 1)?
        } else {
            both_sides(&second)?
        }
    } else {
        with_base(node, &scores(node, &trees, labels.len(), AGGREGATES[0].1)?, &base, labels.len())?
    };
    Ok(vec![best(node, labels, &all)?, transform.apply(&all)?])
}

fn scores(
    node: &Node<'_>,
    trees: &Trees<'_>,
    targets: usize,
    (tally, average): (Tally, bool),
) -> Result<Value> {
    let x = samples(node, node.input(0)?.dtype().promote(DType::F32))?;
    let scores = trees.scores(&x, targets, tally)?;
    Ok(if average { scores.try_div(trees.roots.len())? } else { scores })
}

/// The scores plus their base values, in `float32`.
fn with_base(node: &Node<'_>, scores: &Value, base: &[f64], targets: usize) -> Result<Value> {
    if base.is_empty() {
        return Ok(scores.cast(DType::F32)?);
    }
    same_length("base_values", base.len(), targets)?;
    Ok(scores.try_add(vector(node, base)?)?.cast(DType::F32)?)
}

/// Reads nodes that are named by their tree and a number within it. `prefix` begins the attributes of the votes.
fn by_ids<'a>(node: &Node<'_>, prefix: &str, thresholds: &'a [f64]) -> Result<Trees<'a>> {
    node.ignore("nodes_hitrates");
    node.ignore("nodes_hitrates_as_tensor");
    let modes = &required(node.attribute("nodes_modes", AttributeKind::Strings)?, "nodes_modes")?.strings;
    let ints = |name: &str, count: usize| {
        let list = node.ints(name)?.unwrap_or_default();
        same_length(name, list.len(), count).map(|()| list)
    };
    same_length("nodes_values", thresholds.len(), modes.len())?;
    let nodes = |name: &str| ints(&format!("nodes_{name}"), modes.len());
    let (tree_ids, ids, features, nans) =
        (nodes("treeids")?, nodes("nodeids")?, nodes("featureids")?, nans(node, modes.len())?);
    let mut trees = Trees { roots: Vec::new(), branches: Vec::new(), leaves: Vec::new() };
    let (mut places, mut seen, mut inner) = (HashMap::new(), HashSet::new(), Vec::new());
    for (at, mode) in modes.iter().enumerate() {
        let place = if mode == b"LEAF" { Next::Leaf(trees.leaves.len()) } else { Next::Branch(inner.len()) };
        if mode == b"LEAF" {
            trees.leaves.push(Vec::new())
        } else {
            inner.push(at)
        }
        if places.insert((tree_ids[at], ids[at]), place).is_some() {
            return Err(malformed!("tree {} has node {} twice", tree_ids[at], ids[at]));
        }
        trees.roots.extend(seen.insert(tree_ids[at]).then_some(place));
    }
    let find = |tree: i64, id: i64| {
        places.get(&(tree, id)).copied().ok_or_else(|| malformed!("tree {tree} has no node {id}"))
    };
    let (trues, falses) = (nodes("truenodeids")?, nodes("falsenodeids")?);
    for at in inner {
        let test = TESTS.iter().find(|row| row.0.as_bytes() == modes[at]).map(|row| row.1);
        trees.branches.push(Branch {
            feature: features[at]
                .try_into()
                .map_err(|_| malformed!("there is no feature {}", features[at]))?,
            test: test.ok_or_else(|| {
                malformed!("there is no node mode {:?}", String::from_utf8_lossy(&modes[at]))
            })?,
            numbers: slice::from_ref(&thresholds[at]),
            nan_is_true: nans[at] != 0,
            if_true: find(tree_ids[at], trues[at])?,
            if_false: find(tree_ids[at], falses[at])?,
        });
    }
    let weights = numbers(node, &format!("{prefix}_weights"))?;
    let votes = |name: &str| ints(&format!("{prefix}_{name}"), weights.len());
    let (targets, voters) = (
        column(node, &format!("{prefix}_ids"), weights.len())?,
        votes("treeids")?.iter().zip(votes("nodeids")?),
    );
    for ((&tree, &id), vote) in voters.zip(targets.into_iter().zip(weights.iter().copied())) {
        // No walk ends at a branch, and some converters list votes there.
        if let Next::Leaf(leaf) = find(tree, id)? {
            trees.leaves[leaf].push(vote);
        }
    }
    Ok(trees)
}

/// A list of floats, or the tensor that may take its place.
fn numbers(node: &Node<'_>, name: &str) -> Result<Vec<f64>> {
    match node.tensor(&format!("{name}_as_tensor"))? {
        Some(tensor) => Ok(tensor.cast(DType::F64)?.to_vec()?),
        None => Ok(node.floats(name)?.unwrap_or_default().iter().copied().map(f64::from).collect()),
    }
}

fn nans(node: &Node<'_>, count: usize) -> Result<Vec<usize>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    if node.ints(NAME)?.is_none_or(<[_]>::is_empty) { Ok(vec![0; count]) } else { column(node, NAME, count) }
}

fn column(node: &Node<'_>, name: &str, count: usize) -> Result<Vec<usize>> {
    let list: Vec<_> = node.sizes(name)?;
    same_length(name, list.len(), count).map(|()| list)
}
