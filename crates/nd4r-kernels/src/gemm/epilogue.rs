//! What is done to a result before it leaves the cache.

use std::{mem::MaybeUninit, slice};

use fearless_simd::{Simd, prelude::*};

use super::{Real, tile::Rows};

/// Changes finished elements in place. Its second argument is scratch space.
pub type Activation<'a> = &'a (dyn Fn(&mut [u8], &mut [u8]) + Sync);

/// The last steps of a product or a convolution, in the order that they are taken.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// Added in registers.
    pub addends: &'a [Addend<'a>],
    /// The lowest and highest result, applied in registers. NaN passes. Only for `f32` and `f64`.
    pub clamp: Option<[f64; 2]>,
    /// Applied to each finished stretch of the output.
    pub activation: Option<Activation<'a>>,
}

/// Elements to add to a result.
#[derive(Clone, Copy, Debug)]
pub enum Addend<'a> {
    /// One for each column or channel: a bias.
    Row(&'a [u8]),
    /// One for each element of the output, laid out as it is: a residual.
    Full(&'a [u8]),
}

impl Epilogue<'_> {
    /// The most addends that it may have.
    pub const MOST_ADDENDS: usize = 4;

    /// Applies all but the activation. `place` gives the byte of the output, and the byte of a row, at which
    /// each vector lies.
    #[inline(always)]
    pub(crate) fn apply<S: Simd, T: Real>(
        &self,
        simd: S,
        sums: &mut [T::Native<S>],
        place: impl Fn(usize) -> (usize, usize),
    ) {
        for addend in self.addends {
            let (Addend::Row(bytes) | Addend::Full(bytes)) = *addend;
            for (index, sum) in sums.iter_mut().enumerate() {
                let at = if matches!(addend, Addend::Row(_)) { place(index).1 } else { place(index).0 };
                *sum += load_part::<S, T::Native<S>>(simd, &bytes[at..]);
            }
        }
        if let Some(bounds) = self.clamp {
            clamp::<S, T>(simd, sums, bounds);
        }
    }
}

/// Applies `activation` to the first `width` bytes of some rows.
///
/// # Safety
/// Those bytes must be the caller's alone.
pub(super) unsafe fn activate(
    activation: Activation<'_>,
    out: Rows,
    rows: usize,
    width: usize,
    scratch: &mut [u8],
) {
    const BUFFER: usize = 8 << 10;
    #[repr(align(64))]
    struct Buffer(MaybeUninit<[u8; BUFFER]>);

    let (rows, width) = if width == out.step { (1, rows * width) } else { (rows, width) };
    // A call costs as much as a few hundred elements do, so short rows are gathered.
    if rows == 1 || width > BUFFER / 4 {
        return (0..rows).for_each(|row| {
            // SAFETY: the caller's promise.
            activation(unsafe { slice::from_raw_parts_mut(out.at(row, 0), width) }, scratch)
        });
    }
    let mut buffer = Buffer(MaybeUninit::uninit());
    let gathered = Rows { start: buffer.0.as_mut_ptr().cast(), step: width };
    for first in (0..rows).step_by(BUFFER / width) {
        let count = (rows - first).min(BUFFER / width);
        // SAFETY: the caller's promise. The rows fit the buffer, and only what they fill is read.
        unsafe {
            (0..count)
                .for_each(|row| gathered.at(row, 0).copy_from_nonoverlapping(out.at(first + row, 0), width));
            activation(slice::from_raw_parts_mut(gathered.start, count * width), scratch);
            (0..count)
                .for_each(|row| gathered.at(row, 0).copy_to_nonoverlapping(out.at(first + row, 0), width));
        }
    }
}

#[inline(always)]
pub(super) fn clamp<S: Simd, T: Real>(simd: S, sums: &mut [T::Native<S>], bounds: [f64; 2]) {
    let low = T::Native::<S>::splat(simd, T::nearest(bounds[0]));
    let high = T::Native::<S>::splat(simd, T::nearest(bounds[1]));
    for sum in sums {
        let raised = sum.simd_lt(low).select(low, *sum);
        *sum = raised.simd_gt(high).select(high, raised);
    }
}

/// The vector at the start of `bytes`, with zeros for what they lack.
#[inline(always)]
pub(crate) fn load_part<S: Simd, V: SimdBase<S>>(simd: S, bytes: &[u8]) -> V {
    let width = V::ByteVector::LEN;
    V::from_bytes(match bytes.get(..width) {
        Some(whole) => V::ByteVector::from_slice(simd, whole),
        None => V::ByteVector::from_slice(simd, &zero_padded(bytes)[..width]),
    })
}

#[cold]
#[inline(never)]
fn zero_padded(bytes: &[u8]) -> [u8; super::LINE] {
    let mut line = [0; super::LINE];
    line[..bytes.len()].copy_from_slice(bytes);
    line
}

/// Stores as much of `vector` as `bytes` can take.
#[inline(always)]
pub(crate) fn store_part<S: Simd, V: SimdBase<S>>(vector: V, bytes: &mut [u8]) {
    match bytes.get_mut(..V::ByteVector::LEN) {
        Some(whole) => vector.to_bytes().store_slice(whole),
        None => bytes.copy_from_slice(&vector.to_bytes().as_slice()[..bytes.len()]),
    }
}
