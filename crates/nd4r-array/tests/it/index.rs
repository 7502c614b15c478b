//! Reading and writing through indices. These hold with and without the `ops` feature.

use nd4r_array::{Array, ArrayView, DType, Error, Index, Layout, idx};

fn counting(shape: &[usize]) -> Array {
    Array::from_vec((0..shape.iter().product::<usize>() as i32).collect(), shape).unwrap()
}

#[test]
fn get_and_set_touch_the_elements_that_the_index_picks() {
    let layouts =
        [counting(&[2, 3, 4]), counting(&[4, 3, 2]).t().get(idx![..;-1]).unwrap().into_array().unwrap()];
    for text in [
        "()",
        "1, ::-2",
        "None, ..., 1:3",
        "[1, 0, 1]",
        "0, :, [[3], [-4]]",
        ":, [True, False, True], 1::2",
        "[[0], [1]], [0, 2], None",
        "True, 1",
        "False",
        "[], 1",
    ] {
        let index: Index = text.parse().unwrap();
        let (numbers, shape) =
            index.select(&(0..24).collect::<Vec<usize>>(), &Layout::contiguous(&[2, 3, 4]).unwrap()).unwrap();
        for (array, dtype) in
            layouts.iter().flat_map(|array| [DType::U8, DType::I32, DType::C128].map(|dtype| (array, dtype)))
        {
            let mut array = array
                .to_dtype(dtype)
                .unwrap()
                .with_layout(Layout::dense(&[2, 3, 4], &array.layout().order()).unwrap())
                .unwrap();
            let mut expected = array.to_vec::<i32>().unwrap();
            let picked =
                Array::from_vec(numbers.iter().map(|&number| expected[number]).collect(), &shape).unwrap();
            assert_eq!(array.get(&index).unwrap(), *picked.to_dtype(dtype).unwrap(), "{text}");

            (100..).zip(&numbers).for_each(|(value, &number)| expected[number] = value);
            array
                .set(
                    text,
                    &Array::from_vec((100..).take(numbers.len()).collect::<Vec<i64>>(), &shape).unwrap(),
                )
                .unwrap();
            assert_eq!(array.to_vec::<i32>().unwrap(), expected, "{text}");
        }
    }
}

#[test]
fn basic_indexing_borrows() {
    let data = [1u8, 2, 3, 4, 5, 6];
    let view = ArrayView::from_slice(&data, &[2, 3]).unwrap();
    let part = view.t().get(idx![1.., ..;-1]).unwrap().reshaped(&[2, 1, 2]).unwrap();
    assert_eq!((part.bytes().as_ptr(), part.to_vec::<u8>().unwrap()), (data[1..].as_ptr(), vec![5, 2, 6, 3]));
    assert_eq!(view.t().reshaped(&[6]).unwrap().to_vec::<u8>().unwrap(), [1, 4, 2, 5, 3, 6]);
}

#[test]
fn arrays_of_any_integer_type_and_layout_are_indices() {
    let (mut a, mask) = (counting(&[2, 2]), Array::from([[true, true], [false, true]]));
    assert_eq!(a.get(&mask.t()).unwrap(), *Array::from([0, 2, 3]));
    a.set(
        idx![&Array::from([1i8, 0]).get(idx![..;-1]).unwrap(), &Array::from(-1i64)],
        &Array::from([[[7, 8]]]),
    )
    .unwrap();
    assert_eq!(a, Array::from([[0, 7], [2, 8]]));
    assert!(a.get(&Array::from([0.0])).is_err() && a.set(&Array::from([0.0]), 0).is_err());
}

#[test]
fn overlapping_parts_are_read_before_they_are_written() {
    let mut a = counting(&[5]);
    a.copy_within(idx![..;-1], idx![..]).unwrap();
    a.copy_within(idx![..3], idx![[1, 2, 3]]).unwrap();
    assert_eq!(a, Array::from([4, 4, 3, 2, 0]));
    a.set(idx![1..], &a.get(idx![..-1]).unwrap().into_array().unwrap()).unwrap();
    assert_eq!(a, Array::from([4, 4, 4, 3, 2]));
}

#[test]
fn a_refused_write_changes_nothing() {
    let mut a = Array::from([1u8, 2, 3]);
    assert!(a.set(idx![[0, 3]], 9).is_err() && a.set(idx![[0, 1]], &counting(&[3])).is_err());
    assert!(a.fill(256).is_err() && a.set_at([0], -1).is_err() && a.set_at([0, 0], 1).is_err());
    assert_eq!(a.get_mut(idx![[0]]).unwrap_err(), Error::Shape(nd4r_indexing::Error::NotAView));
    assert_eq!(a, Array::from([1u8, 2, 3]));
}

#[test]
fn writes_reach_the_parent_and_not_its_clones() {
    let mut a = counting(&[2, 3]);
    let before = a.clone();
    let mut columns = a.get_mut(idx![.., 1..]).unwrap().into_permuted(&[1, 0]).unwrap();
    columns.get_mut(0).unwrap().fill(&Array::from([8, 9])).unwrap();
    columns.set_at([-1, 0], 7.9).unwrap();
    assert_eq!(columns.into_reshaped(&[4]).unwrap_err(), Error::NotContiguous);
    assert_eq!((a.at::<f64>([0, 2]), a.at::<i32>([1, 1])), (Ok(7.0), Ok(9)));
    assert_eq!((a, before), (Array::from([[0, 8, 7], [3, 9, 5]]), counting(&[2, 3])));
}

#[test]
fn whole_masks_assign_in_row_major_order() {
    let (mut a, mask) = (counting(&[2, 2]), Array::from([[false, true], [true, true]]));
    a.set(&mask, &Array::from([7, 8, 9])).unwrap();
    let mut columns = a.view_mut().unwrap().into_permuted(&[1, 0]).unwrap();
    columns.set(&Array::from([[true, false], [false, false]]).t(), 5).unwrap();
    assert_eq!(a, Array::from([[5, 7], [8, 9]]));
    a.view_mut().unwrap().into_permuted(&[1, 0]).unwrap().set(&mask.t(), &Array::from([1, 2, 3])).unwrap();
    assert_eq!(a, Array::from([[5, 2], [1, 3]]));
    assert!(a.set(&mask, &Array::from([1, 2])).is_err());
}

#[test]
fn indices_are_checked_even_if_nothing_is_picked() {
    for len in [1, 5000] {
        assert!(counting(&[2, 0]).get(&Array::from(vec![2; len])).is_err());
    }
}
