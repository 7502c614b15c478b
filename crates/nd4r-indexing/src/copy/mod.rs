//! Strided copies of raw bytes. `size` is the number of bytes in an element.
//!
//! These panic if a layout reaches outside its buffer.

mod plan;
mod plane;

pub use plan::Plan;
pub use plane::{Axis, Plane};
pub(crate) use plane::{by_width, copy_item};

use crate::Layout;

/// Copies each element of `from` to the same index of `to`. The shapes must be equal.
///
/// ```
/// use nd4r_indexing::{Layout, copy};
///
/// let (rows, columns) = (Layout::contiguous(&[2, 3])?, Layout::dense(&[2, 3], &[1, 0])?);
/// let mut target = [0; 6];
/// copy::strided(1, b"abcdef", &rows, &mut target, &columns);
/// assert_eq!(&target, b"adbecf");
/// # Ok::<(), nd4r_indexing::Error>(())
/// ```
pub fn strided(size: usize, source: &[u8], from: &Layout, target: &mut [u8], to: &Layout) {
    Plan::new(size, from, to).run(source, target);
}

/// Fills `target` with the elements of `layout` in row-major order, starting from element `first`.
/// It is fastest on a [coalesced](Layout::coalesced) layout.
pub fn read(size: usize, source: &[u8], layout: &Layout, first: usize, mut target: &mut [u8]) {
    const ROWS_WORTH_A_PLAN: usize = 8;
    let (mut next, end) = (first, first + target.len() / size);
    if end - first < ROWS_WORTH_A_PLAN.saturating_mul(layout.shape().last().map_or(1, |&len| len)) {
        for (start, len) in layout.runs(first..end) {
            let run = target.split_off_mut(..len * size).expect("runs cover the target exactly");
            Axis { len, from: layout.step() * size as isize, to: size }.copy(size, source, start * size, run);
        }
        return;
    }
    while next < end {
        let part = largest_box(layout, next, end - next);
        let run = target.split_off_mut(..part.len() * size).expect("the boxes cover the target exactly");
        Plan::packing(size, &part).run(source, run);
        next += part.len();
    }
}

/// Calls `visit(first, bytes)` with the elements of `layout` in row-major order, a block at a time. The
/// blocks are aligned as `source` is, up to 16 bytes.
pub fn in_blocks(size: usize, source: &[u8], layout: &Layout, visit: &mut dyn FnMut(usize, &[u8])) {
    #[repr(align(16))]
    struct Block([u8; 4096]);

    if layout.is_contiguous() {
        let span = layout.span();
        return visit(0, &source[span.start * size..span.end * size]);
    }
    let (layout, mut block) = (layout.coalesced(), Block([0; _]));
    let (len, most) = (layout.len(), block.0.len() / size);
    for first in (0..len).step_by(most) {
        let block = &mut block.0[..most.min(len - first) * size];
        if first == 0 || layout.strides() != [0] {
            read(size, source, &layout, first, block);
        }
        visit(first, block);
    }
}

/// The longest stretch of at most `most` elements from element `first` that is itself a layout.
fn largest_box(layout: &Layout, first: usize, most: usize) -> Layout {
    let (mut part, mut rest, mut inside, mut whole) = (layout.clone(), first, 1, true);
    for (axis, (size, stride)) in layout.axes().enumerate().rev() {
        let index = rest % size;
        part.shape[axis] = if whole { (size - index).min(most / inside) } else { 1 };
        part.offset = part.offset.wrapping_add_signed(index as isize * stride);
        (rest, inside, whole) = (rest / size, inside * size, whole && part.shape[axis] == size);
    }
    part
}
