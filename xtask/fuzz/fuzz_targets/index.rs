//! The index parser never panics, reads back what is printed, and what it accepts stays inside the array.
#![no_main]

use libfuzzer_sys::fuzz_target;
use nd4r_indexing::{Index, Interval, Layout};

fuzz_target!(|text: &str| {
    let Ok(index) = text.parse::<Index>() else { return };
    assert_eq!(index.to_string().parse::<Index>().as_ref(), Ok(&index));
    // Arrays that broadcast against each other can ask for any amount of memory.
    let mut sizes = index.arrays().flat_map(|array| array.shape());
    if sizes
        .try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))
        .is_none_or(|count| count > 1 << 16)
    {
        return;
    }
    let data: Vec<usize> = (0..24).collect();
    let block = Layout::contiguous(&[2, 3, 4]).unwrap();
    let twisted = block.clone().transposed().slice(1, Interval::REVERSED).unwrap();
    for layout in [block, twisted, Layout::scalar(), Layout::contiguous(&[2, 0]).unwrap()] {
        let Ok((picked, shape)) = index.select(&data, &layout) else { continue };
        assert_eq!(picked.len(), shape.iter().product());
        if let Ok(view) = index.view(&layout) {
            assert!(view.shape() == &shape[..] && view.offsets().eq(picked));
        }
    }
});
