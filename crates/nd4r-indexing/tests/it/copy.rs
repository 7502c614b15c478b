use nd4r_indexing::{Layout, copy};
use proptest::{prelude::*, sample::select};

use crate::{ANY_STEPS, layouts, layouts_of, positions, seeded, shapes};

const SIZES: &[usize] = &[1, 2, 4, 8, 16];

fn bytes_under(layout: &Layout, size: usize) -> Vec<u8> {
    (0..layout.span().end * size).map(|at| (at * 31 + at / 256) as u8).collect()
}

fn pairs() -> impl Strategy<Value = (Layout, Layout)> {
    shapes()
        .prop_flat_map(|shape| (layouts_of(shape.clone(), ANY_STEPS), layouts_of(shape, &[1, 1, 1, -1, 2])))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_stretch_reads_in_row_major_order(layout in layouts(), size in select(SIZES), cuts in (0..50usize, 0..50usize)) {
        let source = bytes_under(&layout, size);
        let all: Vec<u8> = positions(&layout).iter().flat_map(|at| &source[at * size..][..size]).copied().collect();
        let first = cuts.0.min(layout.len());
        let expected = &all[first * size..layout.len().saturating_sub(cuts.1).max(first) * size];
        let mut read = vec![0; expected.len()];
        copy::read(size, &source, &layout, first, &mut read);
        prop_assert_eq!(read, expected);
        let mut joined = Vec::<u8>::new();
        copy::in_blocks(size, &source, &layout, &mut |_, block| joined.extend(block));
        prop_assert_eq!(joined, all);
    }

    #[test]
    fn copies_write_their_elements_and_nothing_else((from, to) in pairs(), size in select(SIZES), bytes in 1..300usize) {
        let (source, blank) = (bytes_under(&from, size), vec![7; to.span().end * size]);
        let (mut expected, mut whole, mut in_parts) = (blank.clone(), blank.clone(), blank);
        for (from, to) in positions(&from).into_iter().zip(positions(&to)) {
            expected[to * size..][..size].copy_from_slice(&source[from * size..][..size]);
        }
        copy::strided(size, &source, &from, &mut whole, &to);
        prop_assert_eq!(&whole, &expected);
        if let Some((range, len, part)) = copy::Plan::new(size, &from, &to).divide(bytes) {
            in_parts[range].chunks_mut(len).enumerate().for_each(|(number, target)| part(number).run(&source, target));
            prop_assert_eq!(in_parts, expected);
        }
    }
}

#[test]
fn long_stepped_and_broadcast_lines_are_copied() {
    let shape = [67, 41];
    let stepped = |step: isize| [43 * step, step];
    let sources = [stepped(1), stepped(2), stepped(3), stepped(4), [0, 1], [0, 2], [1, 0], [3, 0], [0, 0]];
    for from in sources.map(|strides| Layout::new(&shape, &strides, 1).unwrap()) {
        for strides in [[41, 1], stepped(2), stepped(3)] {
            let to = Layout::new(&shape, &strides, 0).unwrap();
            for &size in SIZES {
                let (source, mut copied) = (bytes_under(&from, size), vec![7; to.span().end * size]);
                let mut expected = copied.clone();
                for (from, to) in positions(&from).into_iter().zip(positions(&to)) {
                    expected[to * size..][..size].copy_from_slice(&source[from * size..][..size]);
                }
                copy::strided(size, &source, &from, &mut copied, &to);
                assert!(copied == expected, "{from:?} to {to:?}, in items of {size} bytes");
            }
        }
    }
}
