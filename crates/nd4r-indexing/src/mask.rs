//! Masks: one byte for each element in row-major order, which picks it unless zero.

use crate::{
    Layout,
    copy::{by_width, copy_item},
};

/// The flags that are tested together.
const GROUP: usize = 32;

/// The number of elements that `mask` picks.
#[inline]
pub fn count(mask: &[u8]) -> usize {
    // Counting in bytes lets the compiler use every lane of a vector.
    let in_bytes =
        |flags: &[u8]| flags.iter().fold(0u8, |count, &flag| count.wrapping_add(u8::from(flag != 0)));
    mask.chunks(128).map(|flags| usize::from(in_bytes(flags))).sum()
}

/// Calls `visit` with the positions of the picked elements of `layout`, a block at a time. `mask` starts at
/// element `first`. It is fastest on a [coalesced](Layout::coalesced) layout.
///
/// ```
/// use nd4r_indexing::{Layout, mask};
///
/// let (mut found, columns) = (Vec::<isize>::new(), Layout::contiguous(&[2, 2])?.transposed());
/// mask::positions(&[0, 1, 0, 1], &columns, 0, &mut |block| found.extend(block));
/// assert_eq!(found, [2, 3]);
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
pub fn positions(mut mask: &[u8], layout: &Layout, first: usize, visit: &mut dyn FnMut(&[isize])) {
    let (mut block, mut found, step) = ([0; 256], 0, layout.step());
    for (start, len) in layout.runs(first..first + mask.len()) {
        let mut position = start as isize;
        for flags in mask.split_off(..len).expect("runs cover the mask exactly").chunks(GROUP) {
            if flags == [0; GROUP] {
                position = position.wrapping_add(step.wrapping_mul(GROUP as isize));
                continue;
            }
            // Every position is written and only the picked ones are kept, so no branch depends on the mask.
            for &flag in flags {
                block[found % block.len()] = position;
                (found, position) = (found.wrapping_add(usize::from(flag != 0)), position.wrapping_add(step));
            }
            if found + GROUP > block.len() {
                visit(&block[..std::mem::take(&mut found)]);
            }
        }
    }
    visit(&block[..found]);
}

/// Overwrites the picked elements of a contiguous `target`, each of `size` bytes, with `values`: one for each
/// of them, or one for all.
///
/// ```
/// let mut letters = *b"abcd";
/// nd4r_indexing::mask::assign(&[0, 1, 0, 1], 1, b"XY", &mut letters);
/// assert_eq!(&letters, b"aXcY");
/// ```
pub fn assign(mask: &[u8], size: usize, values: &[u8], target: &mut [u8]) {
    by_width!(size, assign_items(mask, size, values, target));
}

fn assign_items<const N: usize, const EXACT: bool>(
    mask: &[u8],
    size: usize,
    mut values: &[u8],
    target: &mut [u8],
) {
    let (size, same) = (if EXACT { N } else { size }, values.len() == size);
    for (flags, slots) in mask.chunks(GROUP).zip(target.chunks_mut(GROUP * size)) {
        if flags == [0; GROUP] {
            continue;
        } else if flags == [1; GROUP] && same {
            let value = &values[..size];
            slots.chunks_exact_mut(size).for_each(|slot| copy_item::<N, EXACT>(size, value, slot));
        } else if flags == [1; GROUP] {
            slots.copy_from_slice(values.split_off(..GROUP * size).expect("each pick has a value"));
        } else {
            let mut picked = flags.iter().rev().fold(0u32, |bits, &flag| bits << 1 | u32::from(flag != 0));
            while picked != 0 {
                copy_item::<N, EXACT>(size, values, &mut slots[picked.trailing_zeros() as usize * size..]);
                (picked, values) = (picked & (picked - 1), &values[if same { 0 } else { size }..]);
            }
        }
    }
}
