//! Indexing, gathers, scatters and segments.

use nd4r_array::{Array, DType, evaluate_into, prelude::*};
use nd4r_ops::{
    Context,
    select::{Address, Pick, Scatter},
};

use super::movement::{counting, tabulate};
use crate::harness::apply;

#[test]
fn take_replaces_an_axis() {
    let (x, picks, one) =
        (counting(&[30, 40, 50]), Array::from([[39u8, 0, 7], [7, 1, 2]]), Array::from(-1i64));
    let rows = [[39, 0, 7], [7, 1, 2]];
    check!([x, picks] => x.take(picks, 1), tabulate(&[30, 2, 3, 50], |i| (i[0] * 40 + rows[i[1]][i[2]]) * 50 + i[3]));
    check!([x, one] => x.take(one, -1), tabulate(&[30, 40], |i| (i[0] * 40 + i[1]) * 50 + 49));
    refuse!([x, picks] => x.transpose()?.take(picks, 2), "index 39 is out of range for axis 2 of size 30");
    refuse!([x] => x.take(0.5, 0), "must be integers");
}

#[test]
fn indices_hold_graph_values() {
    let (x, rows, mask) =
        (counting(&[2, 3, 4]), Array::from([[1], [0]]), Array::from([true, false, false, true]));
    check!([x] => x.index(idx![-1, None, ..;-2, 1..3]), Array::from([[[21, 22], [13, 14]]]));
    check!([x, rows, mask] => x.index(idx![rows, 1..2, mask]), Array::from([[[16], [19]], [[4], [7]]]));
    check!([x, mask] => x.index(idx![0, 1.., mask]), Array::from([[4, 8], [7, 11]]));
    check!([x, rows] => x.index(idx![rows, 0, [1, 2]]), Array::from([[13, 14], [1, 2]]));
    refuse!([x, mask] => x.index(idx![mask]), "the mask has size 4 where axis 0 has size 2");
}

#[test]
fn masks_pick_as_many_as_they_say() {
    let x = counting(&[150, 200]);
    let mask = Array::from_fn(&[150, 200], |i| (i[0] * 200 + i[1]) % 7 == 0).unwrap();
    let picked: Array = (0..30_000).step_by(7).collect();
    check!([x, mask] => x.index(idx![mask]), picked);
    let places: Array = (0..30_000i64).step_by(7).map(|at| [at / 200, at % 200]).collect();
    check!([mask] => Ok((mask.argwhere()?, mask.flatnonzero()?)), (places.clone(), picked.to_dtype(DType::I64).unwrap()));
    let (small, short, long) =
        (counting(&[2, 3]), Array::from([0.0, f32::NAN]), Array::from([false, true, true]));
    check!([small, short] => small.compress(short, 1), Array::from([[1], [4]]));
    refuse!([small, long] => small.compress(long, 0), "beyond the 2");
}

#[test]
fn an_index_that_is_repeated_along_the_last_axes_picks_a_block() {
    let (x, rows, shape) = (counting(&[3, 4, 5]), Array::from([[[2]], [[-3]]]), [2, 3, 5]);
    let at = || Address::Elements { axis: 0, broadcast: false };
    let picked = tabulate(&shape, |i| [2, 0][i[0]] * 20 + i[1] * 5 + i[2]);
    check!([x, rows] => apply(Pick(at()), &[x, &rows.broadcast_to(shape)?]), picked);
    let doubled =
        tabulate(&[3, 4, 5], |i| (i[0] * 20 + i[1] * 5 + i[2]) * if i[0] != 1 && i[1] < 3 { 2 } else { 1 });
    let add = || Scatter { at: at(), combine: Combine::Add, exact: true };
    check!([x, picked, rows] => apply(add(), &[x, picked, &rows.broadcast_to(shape)?]), doubled);
    check!([x, rows] => apply(Pick(at()), &[x, &rows.broadcast_to([2, 0, 5])?]), counting(&[2, 0, 5]));
    refuse!([x, rows] => apply(Pick(at()), &[x, &rows.try_add(1)?.broadcast_to(shape)?]), "index 3 is out of range");
    refuse!([x, rows] => apply(add(), &[x, &x.narrow(0, 0, 1)?, rows]), "the updates must have shape [2, 1, 1]");
}

#[test]
fn elements_and_points() {
    let (x, order, points) =
        (counting(&[2, 3]), Array::from([[2, -3]]), Array::from([[1, 2], [0, 0], [1, -1]]));
    check!([x, order] => x.take_along_axis(order, 1), Array::from([[2, 0], [5, 3]]));
    check!([x, order] => x.put_along_axis(order, 9, 1, Combine::Replace), Array::from([[9, 1, 9], [9, 4, 9]]));
    check!([x, points] => x.gather_nd(points, 0), Array::from([5, 0, 5]));
    let values = Array::from([7, -2, 3]);
    for (combine, first, last) in [
        (Combine::Replace, -2, 3),
        (Combine::Add, -2, 15),
        (Combine::Mul, 0, 105),
        (Combine::Min, -2, 3),
        (Combine::Max, 0, 7),
    ] {
        for dtype in [DType::I8, DType::F16, DType::F64] {
            let [x, expected] =
                [x.clone(), Array::from([[first, 1, 2], [3, 4, last]])].map(|it| it.to_dtype(dtype).unwrap());
            check!([x, points, values] => x.scatter_nd(points, values, combine), expected);
        }
    }
}

#[test]
fn updates_broadcast_and_keep_nan() {
    let (x, mask, row) = (counting(&[2, 3]), Array::from([true, false, true]), Array::from([8, 9]));
    check!([x, mask, row] => x.updated(idx![.., mask], row), Array::from([[8, 1, 9], [8, 4, 9]]));
    check!([x, row] => x.updated(idx![..;-1, 1], row), Array::from([[0, 9, 2], [3, 8, 5]]));
    check!([x] => Ok((x.copy()?.scatter(idx![1], 1, Combine::Add)?, x.clone())), (Array::from([[0, 1, 2], [4, 5, 6]]), x.clone()));
    refuse!([x, row] => x.updated(idx![0], row), "cannot broadcast [2] to [3]");
    let (y, values) = (Array::from([f32::NAN, 1.0]), Array::from([5.0, f32::NAN, 7.0]));
    check!([y, values] => y.scatter(idx![[0, 1, 1]], values, Combine::Max), Array::from([f32::NAN; 2]));
}

#[test]
fn a_scatter_in_place_is_all_or_nothing() {
    let (mut x, op, one) = (
        counting(&[3]),
        Scatter { at: Address::Axis(0), combine: Combine::Add, exact: false },
        Array::from(1),
    );
    let mut add_at = |at: [i32; 2]| {
        evaluate_into(&op, &[None, Some(&one), Some(&Array::from(at))], &mut x.view_mut()?, Context::shared())
    };
    assert!(add_at([2, 2]).is_ok() && add_at([0, 3]).is_err());
    assert_eq!(x, Array::from([0, 1, 4]));
}

#[test]
fn segments_may_be_unsorted_or_empty() {
    let (x, at) = (Array::from([[1i8, 2], [100, 4], [101, -6]]), Array::from([2, 0, 0]));
    check!([x, at] => Ok([x.segment_sum(at, 3)?, x.segment_prod(at, 3)?, x.segment_mean(at, 3)?, x.segment_min(at, 3)?, x.segment_max(at, 3)?]), [
        Array::from([[201i64, -2], [0, 0], [1, 2]]),
        Array::from([[10_100i64, -24], [1, 1], [1, 2]]),
        Array::from([[100.5, -1.0], [f64::NAN; 2], [1.0, 2.0]]),
        Array::from([[100i8, -6], [127, 127], [1, 2]]),
        Array::from([[101i8, 4], [-128, -128], [1, 2]]),
    ]);
    let lopsided = Array::from([16_777_216f32, 1.0, 1.0]);
    check!([lopsided] => lopsided.segment_sum(Array::from([0; 3]), 1), Array::from([16_777_218f32]));
    refuse!([x, at] => x.segment_sum(at, 2), "index 2 is out of range for axis 0 of size 2");
}

#[test]
fn many_indices_of_short_rows() {
    let (x, picks) = (counting(&[7, 2]), (0..9001).map(|at| at * at % 7 - 7).collect::<Array>());
    check!([x, picks] => x.take(picks, 0), tabulate(&[9001, 2], |i| i[0] * i[0] % 7 * 2 + i[1]));
    refuse!([x, picks] => x.take(picks, 1), "index -7 is out of range for axis 1 of size 2");
}

#[test]
fn a_short_condition_counts_from_the_first_slice() {
    let (x, first) = (counting(&[3]), Array::from([true]));
    check!([x, first] => x.compress(first, 0), Array::from([0]));
}
