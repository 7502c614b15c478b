//! Decision trees, against the conditions that their tables were written from.

use nd4r_array::Array;
use nd4r_ops::select::{Forest, Tally};

use crate::harness::apply;

const TOP: u32 = 1 << 31;

/// Places 0 and 1 are splits. The leaves are at 2, which has two votes, 4, which abstains, and 5.
fn tables(second_feature: u32, second_way: u32) -> [Array; 2] {
    let splits = [0.5f32.to_bits(), 0, 1, 2, 0f32.to_bits(), second_feature | TOP, 4, second_way];
    let votes = [1f32.to_bits(), TOP, 2f32.to_bits(), 1, 0, 2, (-4f32).to_bits(), 1];
    [Array::from_slice(&splits, &[2, 4]).unwrap(), Array::from_slice(&votes, &[4, 2]).unwrap()]
}

#[test]
fn each_row_meets_each_tree() {
    let [splits, votes] = tables(1, 5);
    let feature = |row: usize, column: usize| [0.5, f32::NAN, -1.0, 0.7, 0.0][(row + row / 5 * column) % 5];
    for (rows, trees) in [(1, 300), (25, 11), (600, 3), (0, 1), (3, 0)] {
        let x = Array::from_fn(&[rows, 2], |at| feature(at[0], at[1])).unwrap();
        let roots = Array::from_fn(&[trees], |at| [0u32, 1, 2][at[0] % 3]).unwrap();
        for (tally, combine) in [
            (Tally::Sum, (|a, b| a + b) as fn(f64, f64) -> f64),
            (Tally::Min, f64::min),
            (Tally::Max, f64::max),
        ] {
            let vote = |row, target: usize, root| match root {
                0 if feature(row, 0) > 0.5 => Some([1.0, 2.0][target]),
                2 => Some([1.0, 2.0][target]),
                _ => (feature(row, 1) < 0.0 && target == 1).then_some(-4.0),
            };
            let score = |at: &[usize]| {
                (0..trees).filter_map(|tree| vote(at[0], at[1], tree % 3)).reduce(combine).unwrap_or(0.0)
            };
            let expected = Array::from_fn(&[rows, 2], score).unwrap();
            check!([x, roots, splits, votes] => apply(Forest { targets: 2, tally }, &[x, roots, splits, votes]), expected);
        }
    }
}

#[test]
fn broken_tables_are_refused() {
    let (x, roots) =
        (Array::from_slice(&[0f32, -1.0], &[1, 2]).unwrap(), Array::from_slice(&[0u32], &[1]).unwrap());
    for ([splits, votes], words) in [
        (tables(2, 5), "feature 2, but a row has only 2"),
        (tables(1, 0), "no leaf"),
        (tables(1, 6), "no leaf"),
    ] {
        refuse!([x, roots, splits, votes] => apply(Forest { targets: 2, tally: Tally::Sum }, &[x, roots, splits, votes]), words);
    }
}
