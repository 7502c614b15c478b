//! Masks: one byte for each element in row-major order, which picks it unless zero.

use crate::Layout;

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
    const GROUP: usize = 32;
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
