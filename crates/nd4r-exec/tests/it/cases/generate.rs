//! Ranges, fills and random numbers.

use nd4r_array::{Array, DType, Philox, Tolerance, prelude::*};
use nd4r_ops::{
    generate::{Fill, Range},
    random::{Distribution, Random},
};

use crate::harness::apply;

#[test]
fn ranges_have_numpys_values() {
    let check = |[start, limit, step]: [Array; 3], expected: Array| {
        let op = Range { dtype: expected.dtype() };
        check!([start, limit, step] => apply(op, &[start, limit, step]), expected);
    };
    check([10, 4, -2].map(Array::from), [10, 8, 6].into());
    check([3, 3, 1].map(Array::from), [0i16; 0].into());
    check([3, 9, -1].map(Array::from), [0i16; 0].into());
    check([i64::MIN, i64::MAX, i64::MAX].map(Array::from), [i64::MIN, -1, i64::MAX - 1].into());
    check([0, 40_000, 1].map(Array::from), (0..40_000u16).collect());
    check([1.0, 1.3, 0.1].map(Array::from), [1.0, 1.1, 1.2000000000000002, 1.3000000000000003].into());
    check([0.5, 5.0, 1.5].map(Array::from), [0, 2, 4].into());
    check([0.0, 1.0, f64::INFINITY].map(Array::from), [0f32].into());
    check([1, 4, 1].map(Array::from), Array::from([1, 2, 3]).to_dtype(DType::F16).unwrap());
}

#[test]
fn endless_ranges_are_refused() {
    let cases = [
        ([0.0, 1.0, 0.0], "must not be zero"),
        ([0.0, f64::NAN, 1.0], "cannot count"),
        ([0.0, 1e30, 1.0], "cannot count"),
    ];
    for (bounds, words) in cases {
        let [start, limit, step] = bounds.map(Array::from);
        refuse!([start, limit, step] => apply(Range { dtype: DType::F32 }, &[start, limit, step]), words);
    }
    assert!(Array::arange(-1, 3, 1, DType::U8).is_err() && Array::arange(-1.5, 3, 1, DType::U8).is_err());
}

#[test]
fn fills_take_a_shape_or_a_model() {
    let (value, shape, no_axes) = (Array::from([7u8]), Array::from([2i64, 1]), Array::from([0i64; 0]));
    check!([value, shape] => apply(Fill, &[value, shape]), Array::from([[7u8], [7]]));
    check!([value, no_axes] => apply(Fill, &[value, no_axes]), Array::from(7u8));
    let negative = Array::from([2i64, -1]);
    refuse!([value, negative] => apply(Fill, &[value, negative]), "negative size");

    let model = Array::from([[f32::NAN; 3]; 2]);
    let expected = [0f32, 1.0, 2.5].map(|value| Array::from([[value; 3]; 2]));
    check!([model] => Ok([model.zeros_like()?, model.ones_like()?, model.full_like(2.5)?]), expected);
    refuse!([value] => value.full_like(-1), "out of range for uint8");
}

fn draws<T: Tensor>(
    random: &mut Philox<impl nd4r_array::Seed<Tensor = T>>,
    means: &T,
) -> nd4r_array::Result<Vec<T>> {
    Ok(vec![
        random.uniform(0, 1, &[3000], DType::F32)?,
        random.uniform(0, 1, &[3000], DType::F32)?,
        random.normal(means, 2.0, &[600, 2, 3], DType::F16)?,
        random.poisson(means, &[2, 3])?,
        random.integers(-5, 5, &[], DType::I8)?,
        random.bernoulli(0.5, &[0, 2])?,
        random.subset(100, 7)?,
        random.categorical(means, 4)?,
    ])
}

/// The kernels' tests hold the numbers to their distributions. Here they must only be the same everywhere.
#[test]
fn a_seed_gives_the_same_numbers_in_a_program() {
    let (seed, means) = (Array::from(9u64), Array::from([[1, 20, 3], [400, 5, 60]]));
    let expected = draws(&mut Philox::new(9), &means).unwrap();
    check!([seed, means] => draws(&mut Philox::seeded_by(seed.clone()), means), expected);
    assert_ne!(expected[0], expected[1]);
    assert_ne!(expected[0], draws(&mut Philox::new(10), &means).unwrap()[0]);
}

#[test]
fn parameters_broadcast() {
    let (seed, means) = (Array::from(1), Array::from([[1.0], [-5.0]]));
    let expected = Array::from([[1.0; 3], [-5.0; 3]]);
    let near = Tolerance::new(0.0, 1e-6);
    check!([seed, means] => Philox::seeded_by(seed.clone()).normal(means, 1e-9, &[2, 3], DType::F64), expected, near);

    let chances = Array::from([[0f32, 1.0], [1.0, 0.0]]);
    let op = Random { distribution: Distribution::Bernoulli, dtype: DType::F32, draw: 0, like: true };
    check!([seed, chances] => apply(op, &[seed, chances, chances]), chances);
}

#[test]
fn shuffles_and_choices_keep_rows_whole() {
    let (mut random, rows) = (Philox::new(3), (0..50).map(|row| [row, -row]).collect::<Array>());
    let sorted_heads = |picked: Array| {
        let pairs = picked.to_vec::<i32>().unwrap();
        assert!(pairs.chunks(2).all(|pair| pair[0] == -pair[1]));
        pairs.into_iter().step_by(2).collect::<std::collections::BTreeSet<_>>()
    };
    let shuffled = random.shuffle(&rows).unwrap();
    assert_ne!(shuffled, rows);
    assert_eq!(sorted_heads(shuffled).len(), 50);
    assert_eq!(sorted_heads(random.choice(&rows, 30, false).unwrap()).len(), 30);
    assert_eq!(sorted_heads(random.choice(&rows, 2000, true).unwrap()).len(), 50);
}

#[test]
fn bad_draws_are_refused() {
    let (seed, scales) = (Array::from(1), Array::from([1.0, -2.0, -3.0]));
    macro_rules! refused {
        ($scales:ident => $method:ident($($argument:expr),*), $words:expr) => {
            refuse!([seed, $scales] => { let _ = $scales; Philox::seeded_by(seed.clone()).$method($($argument),*) }, $words)
        };
    }
    refused!(scales => exponential(scales, &[2000, 3], DType::F32), "scale of at least 0, but found [-2.0]");
    refused!(scales => exponential(scales, &[2], DType::F32), "cannot broadcast [3] to [2]");
    refused!(scales => normal(0, 1, &[2], DType::I32), "RandomNormal is not defined for int32");
    refused!(scales => integers(0, 257, &[2], DType::U8), "256 is out of range for uint8");
    refused!(scales => integers(4, 4, &[2], DType::U8), "no integer from 4 up to 4");
    refused!(scales => subset(3, 4), "cannot choose 4 distinct positions from 3");
    refused!(scales => categorical(scales, 4), "a weight must be at least 0");
}
