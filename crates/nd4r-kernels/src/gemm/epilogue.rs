//! What is done to a result before it leaves the cache.

use std::{mem::MaybeUninit, slice};

use fearless_simd::{Simd, prelude::*};

use super::{Real, tile::Rows};
use crate::elementwise::math::{lowered, raised};

/// Changes finished elements in place. Its second argument is scratch space.
pub type Activation<'a> = &'a (dyn Fn(&mut [u8], &mut [u8]) + Sync);

/// The last steps of a product or a convolution, in the order that they are taken.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// Added in registers.
    pub addends: &'a [Addend<'a>],
    /// Applied in registers. Only for `f32` and `f64`.
    pub clamp: Option<Clamp>,
    /// Applied to each finished stretch of the output.
    pub activation: Option<Activation<'a>>,
}

/// An activation that is cheap enough for registers: ReLU and its bounded forms, or hard swish. NaN passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamp {
    /// The lowest and the highest value.
    pub bounds: [f64; 2],
    /// With a slope and an offset, it is `slope * x + offset` that is bounded, and `x` is multiplied by that.
    pub gate: Option<[f64; 2]>,
}

impl Clamp {
    /// What it makes of one element.
    pub(super) fn of<T: Real>(self, x: T) -> T {
        let [low, high] = self.bounds.map(T::nearest);
        let bound = |x| {
            if x < low {
                low
            } else if x > high {
                high
            } else {
                x
            }
        };
        self.gate.map_or(bound(x), |[slope, offset]| x * bound(x * T::nearest(slope) + T::nearest(offset)))
    }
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
    /// each vector lies. Unless they are `WHOLE`, vectors may reach past the end.
    #[inline(always)]
    pub(crate) fn apply<S: Simd, T: Real, const WHOLE: bool, const R: usize, const V: usize>(
        &self,
        simd: S,
        sums: &mut [[T::Native<S>; V]; R],
        place: impl Fn(usize, usize) -> (usize, usize),
    ) {
        for addend in self.addends {
            macro_rules! add {
                ($bytes:ident, $position:tt) => {
                    for row in 0..R {
                        for index in 0..V {
                            let bytes = &$bytes[place(row, index).$position..];
                            sums[row][index] += match WHOLE {
                                true => T::Native::<S>::from_bytes(SimdBase::from_slice(
                                    simd,
                                    &bytes[..S::u8s::LEN],
                                )),
                                false => load_part::<S, T::Native<S>>(simd, bytes),
                            };
                        }
                    }
                };
            }
            match *addend {
                Addend::Full(bytes) => add!(bytes, 0),
                Addend::Row(bytes) => add!(bytes, 1),
            }
        }
        if let Some(bounds) = self.clamp {
            clamp::<S, T, R, V>(simd, sums, bounds);
        }
    }

    /// Applies the activation to the first `width` bytes of some rows.
    ///
    /// # Safety
    /// Those bytes must be the caller's alone.
    #[inline(always)]
    pub(crate) unsafe fn activate(&self, out: Rows, rows: usize, width: usize, scratch: &mut [u8]) {
        if let Some(activation) = self.activation {
            // SAFETY: the caller's promise.
            unsafe { activate(activation, out, rows, width, scratch) };
        }
    }
}

unsafe fn activate(activation: Activation<'_>, out: Rows, rows: usize, width: usize, scratch: &mut [u8]) {
    const BUFFER: usize = 8 << 10;
    #[repr(align(64))]
    struct Buffer(MaybeUninit<[u8; BUFFER]>);

    let (rows, width) = if width == out.step { (1, rows * width) } else { (rows, width) };
    // A call costs as much as a few hundred elements do, so short rows are gathered.
    if rows == 1 || width > BUFFER / 32 {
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
pub(super) fn clamp<S: Simd, T: Real, const R: usize, const V: usize>(
    simd: S,
    sums: &mut [[T::Native<S>; V]; R],
    Clamp { bounds, gate }: Clamp,
) {
    let low = T::Native::<S>::splat(simd, T::nearest(bounds[0]));
    let high = T::Native::<S>::splat(simd, T::nearest(bounds[1]));
    // Counted loops over arrays are unrolled in time for the sums to stay in registers. Those over slices are not.
    macro_rules! each {
        (|$x:ident| $new:expr) => {
            for row in 0..R {
                for index in 0..V {
                    let $x = sums[row][index];
                    sums[row][index] = $new;
                }
            }
        };
    }
    if let Some([slope, offset]) = gate {
        let (slope, offset) =
            (T::Native::<S>::splat(simd, T::nearest(slope)), T::Native::<S>::splat(simd, T::nearest(offset)));
        each!(|x| x * lowered(raised(x.mul_add(slope, offset), low), high));
    } else {
        each!(|x| raised(x, low));
        if bounds[1] != f64::INFINITY {
            each!(|x| lowered(x, high));
        }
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
