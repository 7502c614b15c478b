//! Sparse matrices against dense ones.

use nd4r_array::{Array, Csr, DType, Result};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn triplets_add_up_to_the_dense_matrix(
        entries in vec((0..5u8, 0..7i64, 1..4i32), 0..40),
        dtype in prop::sample::select(&DType::ALL[1..]),
    ) {
        let mut sums = [[0; 7]; 5];
        entries.iter().for_each(|&(row, column, value)| sums[row as usize][column as usize] += value);
        let typed = |array: Array| array.to_dtype(dtype).unwrap();
        let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = entries.into_iter().collect();
        let matrix = Csr::from_triplets([5, 7], &Array::from(rows), &Array::from(columns), &typed(values.into()))?;

        prop_assert_eq!(matrix.to_dense()?, typed(sums.into()));
        prop_assert_eq!(&matrix, &Csr::from_dense(&typed(sums.into()))?);
        let transposed = Array::from_fn(&[7, 5], |index| sums[index[1]][index[0]])?;
        prop_assert_eq!(matrix.transpose()?, Csr::from_dense(&typed(transposed))?);
        prop_assert_eq!(matrix.row_sums()?.to_vec::<i32>()?, sums.map(|row| row.iter().sum::<i32>()));
    }
}

fn from_parts(shape: [usize; 2], offsets: &[i64], columns: &[i64], values: &[i32]) -> Result<Csr> {
    Csr::from_parts(shape, &Array::from(offsets), &Array::from(columns), &Array::from(values))
}

#[test]
fn parts_are_sorted_and_merged_and_keep_their_zeros() {
    let matrix = from_parts([2, 3], &[0, 3, 4], &[2, 0, 2, 1], &[1, 2, -1, 4]).unwrap();
    assert_eq!(matrix.offsets(), &Array::from([0i64, 2, 3]));
    assert_eq!([matrix.columns(), matrix.values()], [&Array::from([0, 2, 1]), &Array::from([2, 0, 4])]);
}

#[test]
fn small_types_are_summed_in_wide_ones() {
    let sums = |dense: Array| Csr::from_dense(&dense).unwrap().row_sums().unwrap();
    assert_eq!(sums([[true, true, false]].into()), Array::from([2i64]));
    assert_eq!(sums([[200u8, 200]].into()), Array::from([400u64]));
    assert_eq!(sums([[f32::INFINITY, -0.0]].into()), Array::from([f32::INFINITY]));
}

#[test]
fn a_side_may_be_empty() {
    for shape in [[0, 3], [3, 0]] {
        let dense = Array::zeros(&shape, DType::F32).unwrap();
        let matrix = Csr::from_dense(&dense).unwrap();
        assert_eq!(matrix.transpose().unwrap().transpose().unwrap().to_dense().unwrap(), dense);
    }
}

#[test]
fn bad_parts_are_refused() {
    let one = Array::from([1]);
    let cases = [
        (from_parts([2, 2], &[0, 1], &[0], &[1]), "expected 3 integer row offsets, found int64 of shape [2]"),
        (from_parts([3, 2], &[0, 1, 0, 1], &[0], &[1]), "row 1 starts at entry 1 but ends at 0"),
        (from_parts([1, 2], &[1, 1], &[0], &[1]), "cover entries 1..1, not 0..1"),
        (from_parts([1, 2], &[0, 2], &[0], &[1]), "row offset 2, at place 1, is outside 0..2"),
        (from_parts([1, 2], &[0, 1], &[-1], &[1]), "column -1, at place 0, is outside 0..2"),
        (from_parts([1, 2], &[0, 1], &[1 << 32], &[1]), "column 4294967296"),
        (from_parts([1, 1 << 31], &[0, 0], &[], &[]), "above the limit"),
        (Csr::from_triplets([1, 2], &one, &one, &one), "row 1, at place 0, is outside 0..1"),
        (Csr::from_triplets([2, 2], &Array::from([1.0]), &one, &one), "found float64"),
        (Csr::from_triplets([usize::MAX, 2], &one, &one, &one), "more elements than can be addressed"),
        (Csr::from_dense(&one), "expected a matrix"),
    ];
    for (outcome, words) in cases {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
