//! Operators that pick, place and count elements by their positions or values.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    order::{CountNgrams, Unique},
    select::{Address, Combine, Compress, Gather, NonZero, Pick, Scatter},
};

use super::{Rows, one};
use crate::{
    error::malformed,
    node::{Node, to_axis},
};

pub(super) const ROWS: Rows = &[
    ("Compress", compress),
    ("Gather", |node| node.forward(Gather { axis: node.axis("axis", 0)? })),
    ("GatherElements", |node| node.forward(Pick(elements(node)?))),
    ("GatherND", |node| node.forward(Pick(Address::Points { batch: node.size("batch_dims", 0)? }))),
    ("NonZero", |node| node.forward(NonZero)),
    ("OneHot", one_hot),
    ("Scatter", |node| scatter(node, elements(node)?)),
    ("ScatterElements", |node| scatter(node, elements(node)?)),
    ("ScatterND", |node| scatter(node, Address::Points { batch: 0 })),
    ("TfIdfVectorizer", tf_idf),
    ("Unique", unique),
];

fn compress(node: &Node<'_>) -> Result<Vec<Value>> {
    match node.int("axis")? {
        Some(axis) => node.forward(Compress { axis: to_axis(axis) }),
        None => node.apply(Compress { axis: 0 }, &[&node.input(0)?.ravel()?, node.input(1)?]),
    }
}

fn elements(node: &Node<'_>) -> Result<Address> {
    Ok(Address::Elements { axis: node.axis("axis", 0)?, broadcast: false })
}

fn scatter(node: &Node<'_>, at: Address) -> Result<Vec<Value>> {
    let choices = [
        ("none", Some(Combine::Replace)),
        ("add", Some(Combine::Add)),
        ("mul", Some(Combine::Mul)),
        ("min", Some(Combine::Min)),
        ("max", Some(Combine::Max)),
        ("mean", None),
    ];
    let (data, indices, updates) = (node.input(0)?, node.input(1)?, node.input(2)?);
    match node.choice("reduction", &choices)? {
        Some(combine) => node.apply(Scatter { at, combine, exact: true }, &[data, updates, indices]),
        None => one(scatter_mean(node, &at, [data, indices, updates])?.cast(data.dtype())),
    }
}

fn scatter_mean(node: &Node<'_>, at: &Address, [data, indices, updates]: [&Value; 3]) -> Result<Value> {
    let wide = match data.dtype() {
        DType::U64 => DType::U64,
        dtype if dtype.is_integer() => DType::I64,
        dtype if dtype.is_float() => DType::F64,
        dtype => return Err(malformed!("there is no mean of {dtype}")),
    };
    let sum = |data: Value, updates: Value| {
        node.builder().apply(
            Scatter { at: at.clone(), combine: Combine::Add, exact: true },
            &[&data, &updates, indices],
        )
    };
    let (data, updates) = (data.cast(wide)?, updates.cast(wide)?);
    let counts = sum(data.ones_like()?, updates.ones_like()?)?;
    if wide == DType::F64 {
        return Ok(sum(data, updates)?.try_div(counts)?);
    }
    // A sum of integers may overflow, so each term is divided first, and the remainders are summed apart.
    let divisors = node.builder().apply(Pick(at.clone()), &[&counts, indices])?;
    let quotients = sum(data.floor_divide(&counts)?, updates.floor_divide(&divisors)?)?;
    let remainders = sum(data.try_rem(&counts)?, updates.try_rem(&divisors)?)?;
    Ok(quotients.try_add(remainders.floor_divide(counts)?)?)
}

fn one_hot(node: &Node<'_>) -> Result<Vec<Value>> {
    let (mut indices, depth) = (node.input(0)?.cast(DType::I64)?, node.number(1, DType::I64)?);
    let depth = node.guard(&depth, &depth.less(0)?, "the depth must not be negative")?;
    if node.opset() >= 11 {
        indices = indices.less(0)?.if_else(indices.try_add(&depth)?, &indices)?;
    }
    let (values, hot) =
        (node.input(2)?.reshape(2)?, indices.expand_dims(-1)?.equal(node.count_to(&depth, DType::I64)?)?);
    one(hot.if_else(values.take(1, 0)?, values.take(0, 0)?)?.moveaxis(-1, node.axis("axis", -1)?))
}

fn unique(node: &Node<'_>) -> Result<Vec<Value>> {
    let [indices, inverse, counts] = [1, 2, 3].map(|output| node.output_count() > output);
    let (axis, sorted) = (node.int("axis")?.map(to_axis), node.flag("sorted", true)?);
    node.forward(Unique { axis, sorted, indices, inverse, counts })
}

fn tf_idf(node: &Node<'_>) -> Result<Vec<Value>> {
    node.require(&["mode", "max_skip_count", "min_gram_length", "max_gram_length", "pool_int64s"])?;
    let (caps, weighs) =
        node.choice("mode", &[("TF", (false, false)), ("IDF", (true, true)), ("TFIDF", (false, true))])?;
    let op = ngrams(node)?;
    let (columns, counts) = (op.columns, node.builder().apply(op, &[node.input(0)?])?);
    let counts = if caps { counts.minimum(1)? } else { counts };
    match node.floats("weights")?.filter(|weights| weighs && !weights.is_empty()) {
        // The weights go by column, as in the reference evaluator and ONNX Runtime.
        Some(weights) => one(counts.try_mul(Array::from_slice(weights, &[columns])?)),
        None => Ok(vec![counts]),
    }
}

fn ngrams(node: &Node<'_>) -> Result<CountNgrams> {
    let sizes = node.size("min_gram_length", 0)?..=node.size("max_gram_length", 0)?;
    if sizes.is_empty() || sizes.contains(&0) {
        return Err(malformed!(
            "min_gram_length and max_gram_length must be positive and in order, but are {sizes:?}"
        ));
    }
    let (starts, columns): (Vec<_>, Vec<_>) = (node.sizes("ngram_counts")?, node.sizes("ngram_indexes")?);
    let (pool, mut grams) = (node.ints("pool_int64s")?.unwrap_or_default(), Vec::new());
    for (size, &start) in (1..).zip(&starts) {
        let tokens = pool.get(start..starts.get(size).copied().unwrap_or(pool.len()));
        let tokens = tokens.filter(|tokens| tokens.len() % size == 0);
        let tokens =
            tokens.ok_or_else(|| malformed!("ngram_counts does not mark whole {size}-grams in the pool"))?;
        grams.extend(tokens.chunks(size).map(<[_]>::to_vec));
    }
    if grams.len() != columns.len() {
        return Err(malformed!(
            "the pool has {} n-grams, but ngram_indexes has {}",
            grams.len(),
            columns.len()
        ));
    }
    Ok(CountNgrams {
        columns: columns.iter().max().map_or(0, |last| last + 1),
        grams: grams.into_iter().zip(columns).filter(|gram| sizes.contains(&gram.0.len())).collect(),
        skips: node.size("max_skip_count", 0)?,
    })
}
