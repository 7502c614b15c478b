//! Attention, as an op and as the nodes that exporters write, against a loop over its definition.

use nd4r_array::{Array, DType, Result, Tolerance, prelude::*};
use nd4r_graph::{Builder, Dim};
use nd4r_ops::{
    Context, Integers,
    contraction::{Attention, Blank},
    movement::{Conform, Extent, MergeHeads, Reshape, SplitHeads},
};

use crate::harness::apply;

fn close() -> Tolerance {
    Tolerance::new(1e-4, 1e-5)
}

fn waves(shape: &[usize], frequency: f32) -> Array {
    let values = (0..shape.iter().product::<usize>()).map(|at| (at as f32 * frequency).sin());
    Array::from_vec(values.collect(), shape).unwrap()
}

/// Queries, transposed keys and values for two sequences.
fn operands([heads, shared, rows, count, depth, width]: [usize; 6]) -> [Array; 3] {
    [
        waves(&[2, heads, rows, depth], 0.7),
        waves(&[2, shared, depth, count], 1.3),
        waves(&[2, shared, count, width], 0.4),
    ]
}

/// `bias` takes a query and a key. A query whose every key has negative infinity gives zeros.
fn naive([q, k, v]: [&Array; 3], scale: f64, bias: impl Fn(usize, usize) -> f64) -> Array {
    let (&[batch, heads, rows, depth], &[_, shared, count, width]) = (q.shape(), v.shape()) else { panic!() };
    let [q, k, v] = [q, k, v].map(|it| it.to_vec::<f32>().unwrap());
    let mut results = Vec::new();
    for row in 0..batch * heads * rows {
        let head = row / rows / (heads / shared);
        let score = |key| {
            (0..depth)
                .map(|at| f64::from(q[row * depth + at] * k[(head * depth + at) * count + key]))
                .sum::<f64>()
        };
        let powers: Vec<_> =
            (0..count).map(|key| (score(key) * scale + bias(row % rows, key)).exp()).collect();
        let total = powers.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let term = |key: usize, at| powers[key] / total * f64::from(v[(head * count + key) * width + at]);
        results.extend((0..width).map(|at| (0..count).map(|key| term(key, at)).sum::<f64>() as f32));
    }
    Array::from_vec(results, &[batch, heads, rows, width]).unwrap()
}

#[test]
fn groups_of_heads_follow_the_definition() {
    let sizes = [
        [4, 2, 1, 37, 16, 5],
        [1, 1, 101, 70, 3, 17],
        [3, 1, 5, 1, 2, 2],
        [2, 2, 6, 0, 2, 3],
        [2, 1, 0, 4, 2, 3],
        [1, 1, 2, 20_000, 1, 2],
    ];
    for sizes in sizes {
        let ([q, k, v], op) = (operands(sizes), Attention { grouped: true, ..Attention::default() });
        let expected = naive([&q, &k, &v], (sizes[4] as f64).powf(-0.5), |_, _| 0.0);
        check!([q, k, v] => apply(op, &[q, k, v]), expected, close());
    }
}

#[test]
fn spans_and_a_bias_hide_keys() {
    let op = Attention { scale: Some(0.5), grouped: false, bias: true, spans: true, blank: Blank::Masked };
    for rows in [3, 120] {
        let [q, k, v] = operands([2, 2, rows, 90, 4, 3]);
        let [first, end] =
            [-20, -1].map(|shift| Array::from_fn(&[rows, 1], |at| at[0] as i64 + shift).unwrap());
        let added = |row: usize, key: usize| if row % 7 == 5 { f64::NEG_INFINITY } else { (key % 3) as f64 };
        let bias = Array::from_fn(&[rows, 90], |at| added(at[0], at[1]) as f32).unwrap();
        let seen =
            |row, key| if key + 20 >= row && key + 1 < row { added(row, key) } else { f64::NEG_INFINITY };
        check!([q, k, v, bias, first, end] => apply(op, &[q, k, v, bias, first, end]), naive([&q, &k, &v], 0.5, seen), close());
    }
}

/// What PyTorch exports for `scaled_dot_product_attention`, if `cleaned`.
fn written_out<T: Tensor>([q, k, v, bias]: [&T; 4], cleaned: bool) -> Result<T> {
    // A file has its numbers as constants.
    let [zero, half, two] = [0.0, 0.5, 2.0].map(|number| q.lift(Arg::Typed(number.into(), DType::F32)));
    let weights = q.try_mul(half?)?.matmul(k)?.try_div(two?)?.try_add(bias)?.softmax(-1)?;
    if cleaned { weights.isnan()?.if_else(zero?, &weights)? } else { weights }.matmul(v)
}

#[test]
fn a_query_that_sees_nothing_gives_what_the_nodes_would() {
    let [q, k, v] = operands([2, 2, 6, 5, 4, 3]);
    let added = |row: usize| if row == 2 { f64::NEG_INFINITY } else { 0.0 };
    let bias = Array::from_fn(&[6, 1], |at| added(at[0]) as f32).unwrap();
    let expected = naive([&q, &k, &v], 0.25, |row, _| added(row));
    check!([q, k, v, bias] => written_out([q, k, v, bias], true), expected, close());
    let expected = bias.isinf().unwrap().if_else(f32::NAN, expected).unwrap();
    check!([q, k, v, bias] => written_out([q, k, v, bias], false), expected, close());
}

#[test]
fn a_bias_may_enlarge_the_scores() {
    let ([q, k, v], bias) = (operands([1, 1, 1, 5, 4, 3]), waves(&[7, 5], 0.9));
    let added = bias.to_vec::<f32>().unwrap();
    let expected = naive([&q.repeat(7, 2).unwrap(), &k, &v], 0.25, |row, key| added[row * 5 + key].into());
    check!([q, k, v, bias] => written_out([q, k, v, bias], false), expected, close());
}

#[test]
fn it_is_recognised_behind_computed_shapes() -> nd4r_graph::Result<()> {
    let builder = Builder::new();
    let x = builder.input("x", DType::F32, ["batch", "length", "width"].map(Dim::named))?;
    let x =
        builder.apply(Reshape { shape: Integers::Input(1), zero_copies: false }, &[&x, &x.shape_of()?])?;
    let y = written_out([&x, &x.swapaxes(1, 2)?, &x, &x.narrow(2, 0, 1)?], true)?;
    let mut graph = builder.finish([("y", y)])?;
    graph.optimize(Context::shared());
    let text = graph.to_string();
    assert!(text.contains("Attention") && !text.contains("Softmax"), "{text}");
    Ok(())
}

#[test]
fn heads_split_and_merge() {
    let x = waves(&[2, 3, 8], 0.3);
    let heads =
        Array::from_fn(&[2, 4, 3, 2], |at| ((at[0] * 24 + at[2] * 8 + at[1] * 2 + at[3]) as f32 * 0.3).sin())
            .unwrap();
    check!([x] => apply(SplitHeads { count: [4].into() }, &[x]), heads);
    check!([heads, x] => apply(MergeHeads, &[heads, x]), x);
    refuse!([x] => apply(SplitHeads { count: [3].into() }, &[x]), "[2, 3, 8] into 3 heads");
}

#[test]
fn wrong_shapes_are_refused() {
    let ([q, k, v], op) = (operands([3, 2, 2, 5, 4, 3]), Attention { grouped: true, ..Attention::default() });
    refuse!([q, k, v] => apply(op, &[q, k, v]), "3 heads of queries cannot share 2");
    refuse!([k, v] => apply(op, &[k, k, v]), "inner sizes");
    refuse!([k, v] => apply(Attention { bias: true, ..op }, &[k, v, k, k]), "does not fit");
    let conform = || Conform {
        name: "k".to_owned(),
        extents: vec![Extent::Is(2), Extent::Like(1, 1), Extent::Any, Extent::Any],
    };
    check!([k, v] => apply(conform(), &[k, v]), k);
    refuse!([k, q] => apply(conform(), &[k, q]), "k must have shape [2, 3, _, _], but has [2, 2, 4, 5]");
}
