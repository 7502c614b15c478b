use nd4r_indexing::{Error, Interval, Layout, broadcast_shapes, element_count};
use proptest::{option, prelude::*};

use crate::{coordinates, layouts, position, positions, seeded};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn walks_visit_the_positions_in_order(layout in layouts(), skipped in 0..40usize, taken in 0..200usize) {
        let all = positions(&layout);
        prop_assert_eq!(&layout.offsets().collect::<Vec<_>>(), &all);
        prop_assert_eq!(&positions(&layout.coalesced()), &all);
        let step = layout.step();
        let along = |(start, len): (usize, usize)| (0..len as isize).map(move |i| start.wrapping_add_signed(i * step));
        prop_assert!(layout.runs(skipped..skipped + taken).flat_map(along).eq(all.into_iter().skip(skipped).take(taken)));
    }

    #[test]
    fn span_and_density_describe_the_positions(layout in layouts()) {
        let mut all = positions(&layout);
        let span = all.iter().min().zip(all.iter().max()).map_or(0..0, |(&low, &high)| low..high + 1);
        prop_assert_eq!(layout.span(), span.clone());
        prop_assert_eq!(layout.is_contiguous(), span.clone().eq(all.iter().copied()));
        prop_assert!(layout.clone().rebased().offsets().eq(all.iter().map(|position| position - span.start)));
        all.sort_unstable();
        prop_assert_eq!(layout.is_dense(), span.eq(all) && layout.axes().all(|(size, stride)| size == 1 || stride > 0) || layout.is_empty());
    }

    #[test]
    fn reshape_is_a_view_exactly_when_strides_can_say_it(layout in layouts(), rows in 1..7usize) {
        let all = positions(&layout);
        if !all.is_empty() && all.len().is_multiple_of(rows) {
            let shape = [rows, 1, all.len() / rows];
            let stride = |steps: usize| all.get(steps).map_or(0, |&next| next as isize - all[0] as isize);
            let guess = Layout::new(&shape, &[stride(shape[2]), 0, stride(1)], all[0]);
            let possible = guess.is_ok_and(|guess| positions(&guess) == all);
            prop_assert_eq!(layout.reshape(&shape)?.map(|view| positions(&view)), possible.then_some(all));
        }
    }

    #[test]
    fn intervals_follow_python(start in option::of(-9..9i64), end in option::of(-9..9i64), step in -4..5i64, size in 0..7i64) {
        let listed = Interval { start, end, step }.positions(size as usize);
        prop_assert_eq!(listed.is_none(), step == 0);
        let Some(listed) = listed else { return Ok(()) };
        let from_end = |bound: i64| if bound < 0 { bound + size } else { bound };
        let reached = |at: i64, bound: i64| (at - from_end(bound)) * step >= 0;
        let mut expected: Vec<i64> = if step < 0 { (0..size).rev().collect() } else { (0..size).collect() };
        expected.retain(|&at| start.is_none_or(|start| reached(at, start)) && end.is_none_or(|end| !reached(at, end)));
        let expected = expected.iter().step_by(step.unsigned_abs() as usize).map(|&at| at as usize);
        prop_assert!(listed.clone().eq(expected.clone()) && listed.rev().eq(expected.rev()));
    }

    #[test]
    fn diagonals_hold_the_elements_with_equal_indices(layout in layouts(), offset in -4..5i64) {
        if let rank @ 2.. = layout.rank() {
            let on_it = |index: &Vec<usize>| index[rank - 1] as i64 - index[rank - 2] as i64 == offset;
            let expected = coordinates(layout.shape()).into_iter().filter(on_it).map(|index| position(&layout, &index));
            prop_assert!(layout.clone().diagonal(rank - 2, rank - 1, offset)?.offsets().eq(expected));
        }
    }

    #[test]
    fn subarrays_walk_the_other_axes_first(layout in layouts(), spanned in 0..16usize) {
        let (inner, outer): (Vec<usize>, Vec<usize>) = (0..layout.rank()).partition(|axis| spanned >> axis & 1 == 1);
        let parts = layout.subarrays(&inner.iter().map(|&axis| axis as isize).collect::<Vec<_>>())?;
        prop_assert_eq!(parts.len(), outer.iter().map(|&axis| layout.shape()[axis]).product::<usize>());
        prop_assert!(parts.flat_map(|part| positions(&part)).eq(positions(&layout.permute(&[outer, inner].concat())?)));
    }
}

#[test]
fn extreme_intervals_neither_overflow_nor_list_anything_early() {
    let line = Layout::contiguous(&[3, 5]).unwrap();
    for step in [i64::MIN, i64::MAX] {
        let interval = Interval { start: Some(!step), end: Some(step), step };
        assert_eq!(line.clone().slice(0, interval).unwrap().shape(), [1, 5]);
    }
    assert_eq!(Interval::ALL.positions(1 << 40).unwrap().nth(1 << 39), Some(1 << 39));
    assert!(line.diagonal(0, 1, i64::MIN).unwrap().is_empty());
}

#[test]
fn nonsense_is_refused() {
    assert!(matches!(element_count(&[0, usize::MAX, 2]), Err(Error::TooLarge { .. })));
    assert_eq!(element_count(&[1; 33]), Err(Error::RankTooHigh { rank: 33 }));
    assert!(Layout::new(&[3], &[-1], 1).is_err() && Layout::new(&[3], &[isize::MAX], 0).is_err());
    assert!(Layout::dense(&[2, 3], &[0, 0]).is_err());
    assert!(Layout::contiguous(&[2]).unwrap().broadcast_to(&[3]).is_err());
    let message = broadcast_shapes(&[2, 3], &[4]).unwrap_err().to_string();
    assert_eq!(message, "cannot broadcast [2, 3] with [4]: sizes 3 and 4 differ on axis -1");
}
