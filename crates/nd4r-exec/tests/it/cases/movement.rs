//! Views, joins and the other rearrangements.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_ops::{
    Integers::Input,
    movement::{Expand, Pad, Parts, Reshape, ShapeOf, Slice, Split, Triangle, Widths},
};

use crate::harness::apply;

pub fn counting(shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product::<usize>() as i32).collect(), shape).unwrap()
}

pub fn tabulate(shape: &[usize], element: impl Fn(&[usize]) -> usize) -> Array {
    Array::from_fn(shape, |index| element(index) as i32).unwrap()
}

#[test]
fn reshapes() {
    let (x, empty, shape) = (counting(&[2, 3, 4]), counting(&[0, 3]), Array::from([0, -1]));
    check!([x] => Ok([x.reshape([-1, 8])?, x.ravel()?, x.flatten_at(-1)?, x.flatten_at(3)?, x.copy()?]),
        [&[3, 8][..], &[24], &[6, 4], &[24, 1], &[2, 3, 4]].map(counting));
    check!([x, shape] => apply(Reshape { shape: Input(1), zero_copies: true }, &[x, shape]), counting(&[2, 12]));
    check!([x] => x.expand_dims([0, -1, 2])?.squeeze(0), counting(&[2, 1, 3, 4, 1]));
    check!([empty] => empty.reshape([3, 1, -1])?.squeeze_all(), counting(&[3, 0]));
    refuse!([x] => x.reshape([5, -1]), "cannot reshape [2, 3, 4] to [5, -1]");
    refuse!([x] => x.reshape([-1, -1]), "only one size");
    refuse!([empty] => empty.reshape([0, -1]), "any size");
    refuse!([x] => x.squeeze(1), "axis 1 of [2, 3, 4]");
}

#[test]
fn transposes_flips_and_broadcasts() {
    let (x, column, shape) = (counting(&[2, 3, 4]), counting(&[2, 1]), Array::from([1, 3]));
    let rotated = tabulate(&[3, 4, 2], |i| 12 * i[2] + 4 * i[0] + i[1]);
    check!([x] => Ok([x.permute([1, -1, 0])?, x.moveaxis(0, -1)?, x.transpose()?.swapaxes(0, 1)?.contiguous()?]), vec![rotated; 3]);
    check!([x] => x.flip([0, -1]), tabulate(&[2, 3, 4], |i| 12 * (1 - i[0]) + 4 * i[1] + 3 - i[2]));
    check!([column, shape] => apply(Expand { shape: Input(1) }, &[column, shape]), tabulate(&[2, 3], |i| i[0]));
    refuse!([column] => column.broadcast_to([1, 3]), "[2, 1] to [1, 3]: sizes 2 and 1 differ on axis -2");
    refuse!([x] => x.permute([0, 1, 1]), "axis 1 is given twice");
}

#[test]
fn slices_clamp_as_onnx_says() {
    let x = counting(&[5]);
    let slice = Slice { starts: Input(1), ends: Input(2), axes: None, steps: Some(Input(3)) };
    for (bounds, expected) in [
        ([1, i64::MAX, 2], vec![1, 3]),
        ([9, i64::MIN, -2], vec![4, 2, 0]),
        ([-9, -9, -1], vec![0]),
        ([7, 9, 1], vec![]),
    ] {
        let [start, end, step] = bounds.map(|bound| Array::from([bound]));
        check!([x, start, end, step] => apply(slice.clone(), &[x, start, end, step]), Array::from(expected.clone()));
    }
}

#[test]
fn splits() {
    let x = counting(&[7]);
    let parts = |cuts: &[i32]| cuts.windows(2).map(|cut| (cut[0]..cut[1]).collect()).collect::<Vec<Array>>();
    check!([x] => x.array_split(3, 0), parts(&[0, 3, 5, 7]));
    check!([x] => x.split_sizes([2, 0, 5], -1), parts(&[0, 2, 2, 7]));
    check!([x] => x.split_at([1, -2, 9], 0), parts(&[0, 1, 5, 7, 7]));
    check!([x] => apply(Split { axis: 0, parts: Parts::ShortLast(3), part: 2 }, &[x]), parts(&[6, 7]));
    refuse!([x] => x.split(2, 0), "axis 0 of size 7 into 2 equal parts");
    refuse!([x] => x.array_split(0, 0), "no part 0");
}

#[test]
fn shapes_as_data() {
    let x = counting(&[2, 3, 4]);
    check!([x] => Ok((x.shape_of()?, x.size_of()?)), (Array::from([2i64, 3, 4]), Array::from(24i64)));
    check!([x] => apply(ShapeOf { start: -2, end: Some(9) }, &[x]), Array::from([3i64, 4]));
}

#[test]
fn joins() {
    let (a, b, none) = (counting(&[2, 70, 90]), counting(&[2, 3, 90]), counting(&[2, 0, 90]));
    let joined = |i: &[usize]| {
        if i[1] < 70 { (i[0] * 70 + i[1]) * 90 + i[2] } else { (i[0] * 3 + i[1] - 70) * 90 + i[2] }
    };
    check!([a, none, b] => concat([a, none, b], -2), tabulate(&[2, 73, 90], joined));
    refuse!([a, b] => concat([a, b], 0), "sizes 70 and 3 differ on axis 1");
    let (u, v) = (Array::from([1u8, 2]), Array::from([-1i8, -2]));
    check!([u, v] => Ok((stack([u, v], -1)?, vstack([u, v])?, hstack([u, v])?)),
        (Array::from([[1i16, -1], [2, -2]]), Array::from([[1i16, 2], [-1, -2]]), Array::from([1i16, 2, -1, -2])));
    check!([u, v] => meshgrid([u, v], Grid::Cartesian), [Array::from([[1u8, 2], [1, 2]]), Array::from([[-1i8, -1], [-2, -2]])]);
}

#[test]
fn pads_wider_than_the_input() {
    let x = counting(&[3, 3]);
    for (mode, line) in [
        (PadMode::Edge, [0, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2]),
        (PadMode::Reflect, [1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2]),
        (PadMode::Symmetric, [1, 2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0]),
        (PadMode::Wrap, [1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0]),
    ] {
        check!([x] => x.pad([5, 4], mode), tabulate(&[12, 12], |i| 3 * line[i[0]] + line[i[1]]));
    }
    let (row, empty, widths) = (Array::from([[1, 2, 3]]), counting(&[0]), Array::from([-1, 2]));
    check!([row] => row.pad_with([[1, 0], [0, 1]], 9), Array::from([[9, 9, 9, 9], [1, 2, 3, 9]]));
    check!([empty] => empty.pad(1, PadMode::Constant), Array::from([0, 0]));
    let cropping = Pad {
        widths: Widths::Halves(Input(1)),
        axes: Some([-1].into()),
        mode: PadMode::Wrap,
        has_value: false,
    };
    check!([row, widths] => apply(cropping.clone(), &[row, widths]), Array::from([[2, 3, 2, 3]]));
    refuse!([empty] => empty.pad(1, PadMode::Edge), "empty axis 0");
    refuse!([row] => row.pad(i64::MAX, PadMode::Edge), "cannot pad axis 1 of size 3");
}

#[test]
fn tiles_repeats_and_rolls() {
    let (x, counts) = (counting(&[2, 3]), Array::from([0, 6, 1]));
    check!([x] => x.tile([2, 1, 2]), tabulate(&[2, 2, 6], |i| 3 * i[1] + i[2] % 3));
    check!([x] => Ok((x.repeat(2, 0)?, x.tile(0)?)), (tabulate(&[4, 3], |i| 3 * (i[0] / 2) + i[1]), counting(&[2, 0])));
    check!([x, counts] => x.repeat_by(counts, 1), tabulate(&[2, 7], |i| 3 * i[0] + 1 + i[1] / 6));
    check!([x] => Ok((x.roll([1, -3, -1], [0, 1, -1])?, x.roll_flat(1)?)), (Array::from([[4, 5, 3], [1, 2, 0]]), Array::from([[5, 0, 1], [2, 3, 4]])));
    refuse!([x] => x.repeat([1, 2], 1), "2 counts for axis 1 of size 3");
    refuse!([x] => x.tile([i64::MAX, 2]), "more elements than can be addressed");
}

#[test]
fn triangles_and_diagonals() {
    let (x, v, far) = (counting(&[2, 3, 4]), Array::from([1, 2]), Array::from(i64::MAX));
    let keeping = |keep: fn(usize, usize) -> bool| {
        tabulate(&[2, 3, 4], |i| (12 * i[0] + 4 * i[1] + i[2]) * usize::from(keep(i[1], i[2])))
    };
    check!([x] => Ok((x.triu(1)?, x.tril(-1)?)), (keeping(|row, column| column > row), keeping(|row, column| column < row)));
    check!([x, far] => apply(Triangle { upper: false, offset: Input(1) }, &[x, far]), x);
    check!([v] => Ok((v.diag(-1)?, v.tril(0)?, v.diag(1)?.diag(1)?)), (Array::from([[0, 0, 0], [1, 0, 0], [0, 2, 0]]), Array::from([[1, 0], [1, 2]]), v.clone()));
    check!([x] => x.trace(2, 1, 2), Array::from([9, 33]).to_dtype(DType::I64).unwrap());
}

#[test]
fn pads_of_many_periods() {
    let x = counting(&[3, 3]);
    for (mode, period) in [
        (PadMode::Wrap, &[0, 1, 2][..]),
        (PadMode::Reflect, &[0, 1, 2, 1]),
        (PadMode::Symmetric, &[0, 1, 2, 2, 1, 0]),
    ] {
        let seen = |at: usize| period[(at + 11) % period.len()];
        check!([x] => x.pad(13, mode), tabulate(&[29, 29], |i| 3 * seen(i[0]) + seen(i[1])));
    }
}
