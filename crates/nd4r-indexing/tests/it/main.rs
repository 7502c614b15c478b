//! Checks layouts, copies and indices against loops over explicit coordinates.

mod copy;
mod index;
mod layout;
mod text;

use nd4r_indexing::{Interval, Layout};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Every index of `shape`, in row-major order.
fn coordinates(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |starts, &size| {
        starts.iter().flat_map(|start| (0..size).map(move |index| [&start[..], &[index]].concat())).collect()
    })
}

fn position(layout: &Layout, index: &[usize]) -> usize {
    let steps = index.iter().zip(layout.strides()).map(|(&index, stride)| index as isize * stride);
    (layout.offset() as isize + steps.sum::<isize>()) as usize
}

fn positions(layout: &Layout) -> Vec<usize> {
    coordinates(layout.shape()).iter().map(|index| position(layout, index)).collect()
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let size = prop_oneof![1 => Just(0), 20 => 1..6usize];
    prop_oneof![
        vec(size.clone(), 0..5),
        (vec(size, 0..3), 10..80usize).prop_map(|(a, b)| [a, vec![b]].concat()).prop_shuffle()
    ]
}

/// Layouts of `shape` in any axis order, with these steps. A step of 0 broadcasts.
fn layouts_of(shape: Vec<usize>, steps: &'static [i64]) -> impl Strategy<Value = Layout> {
    let order = Just((0..shape.len()).collect::<Vec<_>>());
    let order = prop_oneof![order.clone(), order.prop_shuffle()];
    (order, vec(proptest::sample::select(steps), shape.len())).prop_map(move |(order, steps)| {
        let room =
            |(&size, &step): (&usize, &i64)| if step == 0 { 1 } else { size * step.unsigned_abs() as usize };
        let mut layout =
            Layout::dense(&shape.iter().zip(&steps).map(room).collect::<Vec<_>>(), &order).unwrap();
        for (axis, &step) in steps.iter().enumerate().filter(|(_, step)| **step != 0) {
            layout = layout.slice(axis, Interval { step, ..Interval::ALL }).unwrap();
        }
        layout.broadcast_to(&shape).unwrap()
    })
}

const ANY_STEPS: &[i64] = &[1, 1, 1, 1, -1, 2, -3, 0];

fn layouts() -> impl Strategy<Value = Layout> {
    shapes().prop_flat_map(|shape| layouts_of(shape, ANY_STEPS))
}
