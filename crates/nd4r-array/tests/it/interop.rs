//! Views to and from `ndarray`.

use nd4r_array::{Array, ArrayView, ArrayViewMut, DType, Error, Layout};
use ndarray::{Array3, ArrayD, ArrayView3, Axis, array, s};

fn cube() -> Array3<i32> {
    Array3::from_shape_fn([2, 3, 4], |(i, j, k)| (100 * i + 10 * j + k) as i32)
}

fn elements(view: &ArrayView3<'_, i32>) -> Array {
    Array::from_vec(view.iter().copied().collect(), view.shape()).unwrap()
}

#[test]
fn dense_views_are_borrowed_both_ways() {
    let cube = cube();
    let row = cube.slice(s![1, 1..2, ..;-1]);
    let views = [
        cube.view(),
        cube.slice(s![..;-1, .., ..;-1]).permuted_axes([2, 0, 1]),
        cube.slice(s![1.., 1.., ..]),
        row.broadcast([5, 2, 4]).unwrap(),
    ];
    for theirs in views {
        let ours = ArrayView::try_from(theirs).unwrap();
        assert_eq!(ours, *elements(&theirs));
        let back = ours.as_ndarray::<i32>().unwrap();
        assert_eq!((back.as_ptr(), back), (theirs.as_ptr(), theirs.into_dyn()));
    }
}

#[test]
fn views_with_gaps_are_only_copied() {
    let mut cube = cube();
    let gapped = cube.slice(s![.., ..;-2, 1..]);
    assert_eq!(ArrayView::try_from(gapped), Err(Error::Gaps));
    assert_eq!(Array::copy_of_ndarray(&gapped).unwrap(), elements(&gapped));
    assert_eq!(ArrayViewMut::try_from(cube.slice_mut(s![.., .., 0])).unwrap_err(), Error::Gaps);
}

#[test]
fn an_owned_array_is_adopted_with_its_gaps() {
    let theirs = cube().slice_move(s![..;-1, 1.., ..;-3]);
    let (address, expected) = (theirs.as_ptr(), elements(&theirs.view()));
    let ours = Array::try_from(theirs).unwrap();
    assert_eq!((ours.as_ndarray::<i32>().unwrap().as_ptr(), &ours), (address, &expected));
    assert_eq!(Array::try_from(array![true, false]).unwrap(), Array::from([true, false]));
    assert_eq!(ours.to_ndarray::<f32>().unwrap()[[0, 0, 0]], 113.0);
}

#[test]
fn writes_reach_the_owner_and_nobody_else() {
    let mut theirs = array![[0, 0], [0, 0]];
    let mut reversed = ArrayViewMut::try_from(theirs.slice_mut(s![.., ..;-1])).unwrap();
    reversed.assign(&Array::from([1, 2])).unwrap();
    reversed.into_ndarray::<i32>().unwrap()[[1, 0]] = 9;
    assert_eq!(theirs, array![[2, 1], [2, 9]]);

    let shared = Array::from([[1, 2], [3, 4]]);
    let mut ours = shared.clone();
    ours.as_ndarray_mut::<i32>().unwrap().index_axis_mut(Axis(1), 0).fill(0);
    assert_eq!([ours, shared], [[[0, 2], [0, 4]], [[1, 2], [3, 4]]].map(Array::from));
}

#[test]
fn empty_arrays_and_rank_zero_cross_over() {
    let mut cube = cube();
    let empty = ArrayView::try_from(cube.slice(s![..;-1, 0..0, ..])).unwrap();
    assert_eq!(empty.as_ndarray::<i32>().unwrap().shape(), [2, 0, 4]);
    let empty = ArrayViewMut::try_from(cube.slice_mut(s![.., 0..0, ..;2])).unwrap();
    assert_eq!(empty.into_ndarray::<i32>().unwrap().shape(), [2, 0, 2]);
    assert_eq!(Array::try_from(cube.slice_move(s![..;-1, 0..0, ..])).unwrap().shape(), [2, 0, 4]);
    assert!(Array::from(true).as_ndarray::<bool>().unwrap()[[]]);
}

#[test]
fn what_cannot_be_lent_is_an_error() {
    let wrong = Error::WrongType { expected: DType::F32, found: DType::I32 };
    assert_eq!(Array::from([1]).as_ndarray::<f32>(), Err(wrong));
    let flags = ArrayView::from_bytes(&[2], DType::Bool, Layout::scalar()).unwrap();
    assert_eq!(flags.as_ndarray::<bool>(), Err(Error::InvalidBool));
    let (mut byte, repeated) = ([0], Layout::scalar().broadcast_to(&[2]).unwrap());
    let overlapping = ArrayViewMut::from_bytes(&mut byte, DType::U8, repeated).unwrap();
    assert_eq!(overlapping.into_ndarray::<u8>(), Err(Error::Overlapping));
    assert!(Array::try_from(ArrayD::<u8>::zeros(vec![1; 33])).is_err());
}
