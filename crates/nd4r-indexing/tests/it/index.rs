use nd4r_indexing::{Index, IndexKind, Layout, NDIndex, Picks, idx};
use proptest::{collection::vec, prelude::*};

use crate::{ANY_STEPS, coordinates, layouts, layouts_of, position, positions, seeded};

/// What NumPy gives for `np.arange(24).reshape(2, 3, 4)[...]`.
const FROM_NUMPY: &[(&str, &[usize], &[usize])] = &[
    ("1", &[3, 4], &[12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]),
    ("-1, 1:, ::-2", &[2, 2], &[19, 17, 23, 21]),
    ("..., 5:0:-2, None", &[2, 3, 2, 1], &[3, 1, 7, 5, 11, 9, 15, 13, 19, 17, 23, 21]),
    ("0, None, :, -1", &[1, 3], &[3, 7, 11]),
    ("0, 1:2, 1", &[1], &[5]),
    ("0, 5:, :", &[0, 4], &[]),
    ("0, -9::-1", &[0, 4], &[]),
    ("[1, 0], 2", &[2, 4], &[20, 21, 22, 23, 8, 9, 10, 11]),
    ("[0, 1], :, [3, -4]", &[2, 3], &[3, 7, 11, 12, 16, 20]),
    (":, [0, 2], [1, 3]", &[2, 2], &[1, 11, 13, 23]),
    ("0, :, [1, 2]", &[2, 3], &[1, 5, 9, 2, 6, 10]),
    (":, 0, [1, 2]", &[2, 2], &[1, 2, 13, 14]),
    (":, [0], ..., [1]", &[1, 2], &[1, 13]),
    (":, [0], None, [1]", &[1, 2, 1], &[1, 13]),
    ("1, [[0], [2]], [1, 3]", &[2, 2], &[13, 15, 21, 23]),
    ("[True, False], 1", &[1, 4], &[4, 5, 6, 7]),
    (":, [True, False, True], 0", &[2, 2], &[0, 8, 12, 20]),
    ("[[True, False, True], [False, False, True]], :2", &[3, 2], &[0, 1, 8, 9, 20, 21]),
    ("[[0], [1]], [True, False, True], 1", &[2, 2], &[1, 9, 13, 21]),
    ("[False, True], [0, 1, 2], 0", &[3], &[12, 16, 20]),
    ("0, 0, True", &[1, 4], &[0, 1, 2, 3]),
    ("0, False, 0", &[0, 4], &[]),
    (":, True, 0, [1, 2]", &[2, 2], &[1, 2, 13, 14]),
    ("True, :, 0, 0, True", &[1, 2], &[0, 12]),
    ("[], 1", &[0, 4], &[]),
    (":, [[], []]", &[2, 2, 0, 4], &[]),
    ("(1, 2)", &[4], &[20, 21, 22, 23]),
    ("(1, 0), 2, 3", &[2], &[23, 11]),
    ("[True, 0], 0, 0", &[2], &[12, 0]),
    ("[], [7]", &[0, 4], &[]),
];

fn identity(layout: &Layout) -> Vec<usize> {
    (0..layout.span().end).collect()
}

fn picked(picks: &Picks, indices: &[i64]) -> Vec<usize> {
    let (mut table, mut found) = (vec![0; picks.table_len()], Vec::new());
    picks.resolve(&[indices], 0, &mut table).unwrap();
    picks.for_each_position(&table, 0..picks.shape().iter().product(), |position| found.push(position));
    found
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn indices_pick_what_numpy_does(layout in layouts_of(vec![2, 3, 4], ANY_STEPS)) {
        let all = positions(&layout);
        for &(text, shape, numbers) in FROM_NUMPY {
            let (index, expected): (Index, Vec<usize>) = (text.parse()?, numbers.iter().map(|&number| all[number]).collect());
            prop_assert_eq!(index.select(&identity(&layout), &layout)?, (expected.clone(), shape.into()), "{}", text);
            if index.arrays().count() == 0 {
                prop_assert_eq!(positions(&index.view(&layout)?), expected, "{}", text);
            }
        }
    }

    #[test]
    fn any_stretch_of_picks_is_read_and_all_are_written(layout in layouts(), axis in 0..4usize, raw in vec(0..99usize, 0..9), cut in 0..30usize) {
        let Some(&size @ 1..) = layout.shape().get(axis) else { return Ok(()) };
        let indices: Vec<i64> = raw.iter().map(|raw| (raw % (2 * size)) as i64 - size as i64).collect();
        let picks = Picks::along(&layout, axis, &Layout::contiguous(&[indices.len()])?)?;
        let mut places = coordinates(picks.shape());
        places.iter_mut().for_each(|index| index[axis] = raw[index[axis]] % size);
        let expected: Vec<usize> = places.iter().map(|index| position(&layout, index)).collect();
        prop_assert_eq!(&picked(&picks, &indices), &expected);

        let mut table = vec![0; indices.len()];
        picks.resolve(&[&indices], 0, &mut table)?;
        let pair = |number: usize| (number as u16).to_le_bytes();
        let mut data: Vec<[u8; 2]> = identity(&layout).into_iter().map(pair).collect();
        let stretch = expected.get(cut..expected.len().saturating_sub(cut)).unwrap_or_default();
        let mut read = vec![[0; 2]; stretch.len()];
        picks.read(2, data.as_flattened(), &table, cut, read.as_flattened_mut());
        prop_assert!(read.into_iter().eq(stretch.iter().map(|&at| pair(at))));

        let (values, mut written): (Vec<[u8; 2]>, _) = ((0..expected.len()).map(|number| pair(!number)).collect(), data.clone());
        expected.iter().zip(&values).for_each(|(&at, &value)| data[at] = value);
        picks.write(2, values.as_flattened(), &Layout::contiguous(picks.shape())?, &table, written.as_flattened_mut());
        prop_assert_eq!(written, data);
    }

    #[test]
    fn masks_pick_in_row_major_order(layout in layouts(), period in 1..70usize) {
        let flags = (0..layout.len()).map(|number| u8::from(number % period == 0)).collect();
        let index: Index = idx![nd4r_indexing::Literal::new(layout.shape(), nd4r_indexing::Values::Mask(flags))?];
        prop_assert!(index.select(&identity(&layout), &layout)?.0.iter().eq(positions(&layout).iter().step_by(period)));
    }
}

#[test]
fn elements_and_points_follow_the_onnx_examples() {
    let layout = |shape: &[usize]| Layout::contiguous(shape).unwrap();
    let elements = Picks::elements(&layout(&[3, 3]), 0, &layout(&[2, 3]), false).unwrap();
    assert_eq!(picked(&elements, &[1, 2, 0, 2, 0, 0]), [3, 7, 2, 6, 1, 2]);
    let points = Picks::points(&layout(&[2, 2, 2]), &layout(&[2, 2]), 0).unwrap();
    assert_eq!(picked(&points, &[0, 1, 1, 0]), [2, 3, 4, 5]);
    let batched = Picks::points(&layout(&[2, 2, 2]), &layout(&[2, 1]), 1).unwrap();
    assert_eq!(picked(&batched, &[1, 0]), [2, 3, 4, 5]);
    assert!(Picks::points(&layout(&[2]), &layout(&[2]), 0).is_err());
    assert!(Picks::points(&layout(&[2]), &layout(&[]), 0).is_err());
    assert!(Picks::elements(&layout(&[3, 3]), 0, &layout(&[1, 4]), false).is_err());
}

#[test]
fn errors_name_the_axis_and_the_sizes() {
    let layout = Layout::contiguous(&[2, 3]).unwrap();
    for (text, message) in [
        ("None, :, 3", "index 3 is out of range for axis 1 of size 3"),
        ("0, [1, -4]", "index -4 is out of range for axis 1 of size 3"),
        ("..., ::0", "the step on axis 1 is zero"),
        ("0, 0, 0", "the index covers 3 axes, but the rank is 2"),
        ("..., 0, ...", "an index may have only one ellipsis"),
        (":, [True, False]", "the mask has size 2 where axis 1 has size 3"),
        ("[0, 1], [0, 1, 2]", "cannot broadcast [2] with [3]: sizes 2 and 3 differ on axis -1"),
        (&"None,".repeat(31), "rank 33 is above the limit of 32"),
    ] {
        assert_eq!(text.parse::<Index>().unwrap().select(&[0; 6], &layout).unwrap_err().to_string(), message);
    }
}

#[test]
fn kinds_are_never_confused() {
    let [last, all, one]: [NDIndex; 3] = [NDIndex::point(-1), NDIndex::all(), NDIndex::interval(2, 3, 1)];
    assert_eq!(
        [&last, &all, &one].map(NDIndex::kind),
        [IndexKind::Point, IndexKind::All, IndexKind::Interval]
    );
    assert!(last.indices(0, 4).unwrap().eq([3]) && all.indices(0, 2).unwrap().eq([0, 1]));
    assert!(NDIndex::<()>::interval(0, 4, 0).indices(0, 4).is_err());
}

#[test]
fn few_columns_of_many_rows_from_any_element() {
    let (layout, data) = (
        Layout::new(&[3, 700, 5], &[4000, 5, 1], 0).unwrap(),
        Vec::from_iter((0..12_000).map(|at| (at % 251) as u8)),
    );
    let picks = Picks::along(&layout, 2, &Layout::contiguous(&[3]).unwrap()).unwrap();
    let expected: Vec<u8> =
        coordinates(&[3, 700, 3]).iter().map(|i| data[4000 * i[0] + 5 * i[1] + [4, 0, 1][i[2]]]).collect();
    for range in [0..6300, 1..6298, 2099..4000] {
        let mut read = vec![0; range.len()];
        picks.read(1, &data, &[4, 0, 1], range.start, &mut read);
        assert_eq!(read, expected[range]);
    }
}

#[test]
fn a_mask_assigns_one_value_or_one_each() {
    let flags: Vec<u8> = (0..203).map(|at| u8::from(if at < 128 { at >= 50 } else { at % 3 == 0 })).collect();
    let values: Vec<[u8; 2]> =
        (1..=nd4r_indexing::mask::count(&flags) as u8).map(|number| [number; 2]).collect();
    for values in [&values[..], &values[..1]] {
        let (mut target, mut next) = (vec![[0; 2]; flags.len()], values.iter().cycle());
        nd4r_indexing::mask::assign(&flags, 2, values.as_flattened(), target.as_flattened_mut());
        assert!(target.into_iter().eq(flags.iter().map(|&flag| if flag == 0 {
            [0; 2]
        } else {
            *next.next().unwrap()
        })));
    }
}
