use nd4r_array::{Array, Comparison, Element, Layout, Tolerance, compare};
use nd4r_types::Complex32;

fn judge<A: Element, E: Element>(actual: &[A], expected: &[E], tolerance: Tolerance) -> Comparison {
    let (actual, expected) =
        (Array::from_slice(actual, &[actual.len()]), Array::from_slice(expected, &[expected.len()]));
    compare(&actual.unwrap(), &expected.unwrap(), tolerance).unwrap()
}

#[test]
fn nan_and_infinity_match_only_themselves() {
    let (values, loose) = ([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1.0], Tolerance::new(1e30, 1e30));
    for (row, actual) in values.into_iter().enumerate() {
        for (column, expected) in values.into_iter().enumerate() {
            assert_eq!(judge(&[actual], &[f64::from(expected)], loose).matches(), row == column);
        }
    }
    assert_eq!(judge(&values, &values, Tolerance { nan_equals_nan: false, ..loose }).mismatches, 1);
    assert_eq!(judge(&[-0.0], &[0.0], Tolerance::EXACT).worst, None);
}

#[test]
fn large_integers_are_not_rounded() {
    assert_eq!(judge(&[u64::MAX], &[u64::MAX - 1], Tolerance::EXACT).worst.unwrap().error, 1.0);
    assert!(!judge(&[(1i64 << 53) + 1], &[2f64.powi(53)], Tolerance::EXACT).matches());
    assert!(!judge(&[-1i64], &[u64::MAX], Tolerance::EXACT).matches());
    assert!(judge(&[true, false], &[1u8, 0], Tolerance::EXACT).matches());
}

#[test]
fn the_worst_is_a_mismatch_if_there_is_one() {
    let relative = Tolerance::new(0.1, 0.0);
    let found = judge(&[1050.0, 3.0, 1.5], &[1000.0, 1.0, 1.0], relative);
    assert_eq!(found.to_string(), "2 of 3 elements differ; the worst is at [1]: 3 against 1, off by 2.0");
    assert_eq!(judge(&[1.0, 1050.0], &[1.0, 1000.0], relative).worst.unwrap().index[..], [1]);
    assert_eq!(judge(&[Complex32::new(4.0, 4.0)], &[1.0], relative).worst.unwrap().error, 5.0);
}

#[test]
fn elements_are_paired_by_index_and_not_by_place() {
    let rows = Array::from_vec((0..600).collect(), &[20, 30]).unwrap();
    let columns = rows.clone().with_layout(Layout::dense(&[30, 20], &[1, 0]).unwrap()).unwrap();
    let mut copy = columns.to_contiguous().unwrap();
    copy.as_slice_mut::<i32>().unwrap()[29 * 20 + 3] += 1;
    let found = compare(&columns, &copy, Tolerance::EXACT).unwrap();
    assert_eq!((found.mismatches, &found.worst.unwrap().index[..]), (1, &[29, 3][..]));
    assert!(compare(&rows, &columns, Tolerance::EXACT).is_err());
}
