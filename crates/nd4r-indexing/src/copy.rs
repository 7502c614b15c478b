//! Strided copies of raw bytes, dispatched on element size: 1, 2, 4, 8 or 16.
//!
//! These panic if a layout reaches outside its buffer, or on any other element size.

use crate::Layout;

macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            16 => $function::<16>($($argument),*),
            size => panic!("no element has {size} bytes"),
        }
    };
}
pub(crate) use by_size;

/// Fills `target` with the elements of `layout` in row-major order, starting from element `first`.
/// It is fastest on a [coalesced](Layout::coalesced) layout.
pub fn read(size: usize, source: &[u8], layout: &Layout, first: usize, target: &mut [u8]) {
    by_size!(size, read_sized(source, layout, first, target));
}

/// Copies each element of `from` to the same index of `to`. The shapes must be equal.
pub fn strided(size: usize, source: &[u8], from: &Layout, target: &mut [u8], to: &Layout) {
    assert_eq!(from.shape(), to.shape());
    by_size!(size, strided_sized(source, from, target, to));
}

fn read_sized<const N: usize>(source: &[u8], layout: &Layout, first: usize, target: &mut [u8]) {
    let (source, mut target) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
    let step = layout.strides().last().copied().unwrap_or(0);
    for (start, len) in layout.runs(first..first + target.len()) {
        let run = target.split_off_mut(..len).expect("runs cover the target exactly");
        match step {
            0 => run.fill(source[start]),
            1 => run.copy_from_slice(&source[start..start + len]),
            _ => (0..).zip(run).for_each(|(i, slot)| *slot = source[start.wrapping_add_signed(i * step)]),
        }
    }
}

fn strided_sized<const N: usize>(source: &[u8], from: &Layout, target: &mut [u8], to: &Layout) {
    let (source, target) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
    for (from, to) in from.offsets().zip(to.offsets()) {
        target[to] = source[from];
    }
}
