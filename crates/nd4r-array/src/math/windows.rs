//! Convolution and pooling.

pub use nd4r_ops::window::{Padding, Window};
use nd4r_ops::{
    ensure,
    movement::Flip,
    window::{Conv, ConvTranspose, Correlate, Pool, Pooling},
};

use super::{
    Arg, Math, Operand, Tensor,
    products::{Term, combine, conjugated, reshaped},
};
use crate::Result;

/// How much of a one-dimensional convolution or correlation is kept: NumPy's `mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Every place where the sequences meet.
    Full,
    /// The middle places, as many as the longer sequence has.
    Same,
    /// The places where the shorter sequence lies within the longer.
    Valid,
}

/// Sliding windows: NumPy's over sequences, and those of neural networks over `[batch, channels, spatial...]`.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let x = Array::from_vec(vec![1.0, 2.0, 3.0, 4.0], &[4])?;
/// let step = Array::from_vec(vec![1.0, -1.0], &[2])?;
/// assert_eq!(x.convolve(&step, Overlap::Full)?.to_vec::<f64>()?, [1.0, 1.0, 1.0, 1.0, -4.0]);
/// let pooled = x.reshape([1, 1, 4])?.max_pool(&[2], Window::new(&[2], &[0]))?;
/// assert_eq!(pooled.to_vec::<f64>()?, [2.0, 4.0]);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Windows: Math {
    /// The convolution of two sequences, which is the product of two polynomials.
    fn convolve(&self, other: impl Operand<Self::Tensor>, overlap: Overlap) -> Result<Self::Tensor> {
        let [first, second] = [sequence(self.arg())?, sequence(other.arg())?];
        let (long, short) = if second.1 > first.1 { (second, first) } else { (first, second) };
        slide(&long.0, &reversed(&short.0)?, overlap.overhang(short.1))
    }

    /// The sum of `self[n + k] * conj(other[n])` over `n`, for each shift `k`.
    fn correlate(&self, other: impl Operand<Self::Tensor>, overlap: Overlap) -> Result<Self::Tensor> {
        let [(first, first_len), (second, second_len)] = [sequence(self.arg())?, sequence(other.arg())?];
        let second = conjugated(second)?;
        if second_len <= first_len {
            return slide(&first, &second, overlap.overhang(second_len));
        }
        let [before, after] = overlap.overhang(first_len);
        slide(&reversed(&second)?, &reversed(&first)?, [after, before])
    }

    /// A network's convolution with `[filters, channels, kernel...]` weights, which are not flipped.
    fn conv(&self, weights: impl Operand<Self::Tensor>, window: Window) -> Result<Self::Tensor> {
        self.grouped_conv(weights, window, 1)
    }

    /// A convolution with `[filters, channels / groups, kernel...]` weights, each filter of which sees only the
    /// channels of its group.
    fn grouped_conv(
        &self,
        weights: impl Operand<Self::Tensor>,
        window: Window,
        groups: usize,
    ) -> Result<Self::Tensor> {
        combine(Conv { window, groups, ..Conv::default() }, self.arg(), weights.arg())
    }

    /// The transposed convolution with `[channels, filters, kernel...]` weights. The window moves over the
    /// output, and its padding is cut off.
    fn conv_transpose(&self, weights: impl Operand<Self::Tensor>, window: Window) -> Result<Self::Tensor> {
        combine(ConvTranspose { window, ..ConvTranspose::default() }, self.arg(), weights.arg())
    }

    /// The largest element of each window, or NaN if it holds one.
    fn max_pool(&self, kernel: &[usize], window: Window) -> Result<Self::Tensor> {
        pool(self.arg(), Pooling::Max, kernel, window)
    }

    /// The mean of each window, in which padding does not count.
    fn average_pool(&self, kernel: &[usize], window: Window) -> Result<Self::Tensor> {
        pool(self.arg(), Pooling::Average { count_padding: false }, kernel, window)
    }
}

impl<M: Math> Windows for M {}

impl Overlap {
    fn overhang(self, taps: usize) -> [usize; 2] {
        match self {
            Self::Full => [taps - 1; 2],
            Self::Same => [taps / 2, (taps - 1) / 2],
            Self::Valid => [0; 2],
        }
    }
}

/// A sequence as a vector, and its length.
fn sequence<T: Tensor>(arg: Arg<'_, T>) -> Result<(Term<'_, T>, usize)> {
    let shape = arg.dims()?;
    let len = shape.iter().product();
    ensure!(shape.len() <= 1 && len > 0, "expected a sequence that is not empty, found shape {shape:?}");
    Ok((reshaped(arg, &[-1])?, len))
}

fn reversed<'a, T: Tensor>(sequence: &Term<'a, T>) -> Result<Term<'a, T>> {
    sequence.then(Flip { axes: None })
}

fn slide<T: Tensor>(sequence: &Term<'_, T>, taps: &Term<'_, T>, overhang: [usize; 2]) -> Result<T> {
    combine(Correlate { overhang }, sequence.arg(), taps.arg())
}

fn pool<T: Tensor>(x: Arg<'_, T>, kind: Pooling, kernel: &[usize], window: Window) -> Result<T> {
    T::apply(Pool { kind, kernel: kernel.into(), window, ceil_mode: false }, &[x])
}
