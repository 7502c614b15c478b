//! Walks a layout one stretch of its last axis at a time.

use std::ops::Range;

use smallvec::smallvec;

use crate::{Dims, Layout};

/// Yields the first position and the length of each stretch. Made by [`Layout::runs`].
#[derive(Clone, Debug)]
pub struct Runs<'a> {
    shape: &'a [usize],
    strides: &'a [isize],
    index: Dims<usize>,
    position: usize,
    left: usize,
}

impl<'a> Runs<'a> {
    #[inline]
    pub(crate) fn new(layout: &'a Layout, elements: Range<usize>) -> Self {
        let (shape, strides) = match layout.rank() {
            0 => (&[1][..], &[0][..]),
            _ => (layout.shape(), layout.strides()),
        };
        let left = elements.end.min(layout.len()).saturating_sub(elements.start);
        let index = match Dims::<usize>::new().inline_size() {
            room if shape.len() <= room => Dims::from_buf_and_len(Default::default(), shape.len()),
            _ => smallvec![0; shape.len()],
        };
        let mut runs = Self { shape, strides, index, position: layout.offset(), left };
        let mut rest = if left == 0 { 0 } else { elements.start };
        for axis in (0..shape.len()).rev() {
            if rest == 0 {
                break;
            }
            (runs.index[axis], rest) = (rest % shape[axis], rest / shape[axis]);
            runs.position = runs.position.wrapping_add_signed(runs.index[axis] as isize * strides[axis]);
        }
        runs
    }
}

impl Iterator for Runs<'_> {
    type Item = (usize, usize);

    #[inline]
    fn next(&mut self) -> Option<(usize, usize)> {
        if self.left == 0 {
            return None;
        }
        let (last, index) = (self.shape.len() - 1, &mut self.index[..]);
        let run = (self.position, self.left.min(self.shape[last] - index[last]));
        self.left -= run.1;
        for axis in (0..=last).rev() {
            if axis < last && index[axis] + 1 < self.shape[axis] {
                index[axis] += 1;
                self.position = self.position.wrapping_add_signed(self.strides[axis]);
                break;
            }
            self.position = self.position.wrapping_add_signed(-(index[axis] as isize) * self.strides[axis]);
            index[axis] = 0;
        }
        Some(run)
    }
}
