//! Sorting, and the searches and counts that rest on an order.
//!
//! Every type is mapped to unsigned integers that compare as NumPy orders its values, and one radix sort
//! serves them all. NaN comes last, the two zeros are equal, and complex numbers compare by real part first.

mod bins;
mod keys;
mod network;
mod radix;
mod sorter;
mod unique;

pub use bins::{bin_count, bins_needed, histogram, search_sorted};
pub use keys::carrier;
pub use sorter::{Order, Sorter};
pub use unique::{Distinct, Groups};

/// Takes `len` elements off the front of scratch space, which stays aligned for any type.
fn carve<'a, T: bytemuck::Pod>(scratch: &mut &'a mut [u8], len: usize) -> &'a mut [T] {
    let bytes = scratch.split_off_mut(..room::<T>(len)).expect("the kernel asked for this much scratch");
    if len == 0 { &mut [] } else { bytemuck::cast_slice_mut(&mut bytes[..len * size_of::<T>()]) }
}

/// The bytes that [`carve`] takes. The limit is more than can be allocated, and keeps sums from overflowing.
fn room<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>()).min(usize::MAX >> 16).next_multiple_of(64)
}
