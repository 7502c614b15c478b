//! Discrete Fourier transforms.

use nd4r_indexing::{Dims, resolve_axis};
pub use nd4r_ops::numeric::FftNorm;
use nd4r_ops::{
    ensure,
    numeric::{Fft, Transform},
};

use crate::{
    Array, Result,
    math::{Arg, Math, Movement, Tensor},
};

/// `numpy.fft`. `n` is the length of the signal along an axis, to which it is cut or padded with zeros, and
/// `s` has such a length for each of the `axes`.
///
/// ```
/// use nd4r_array::{Array, prelude::*};
///
/// let signal = Array::from([1.0, 2.0, 3.0, 4.0]);
/// let spectrum = signal.rfft(None, -1, FftNorm::Backward)?;
/// assert_eq!(spectrum.to_string(), "[10.+0.j -2.+2.j -2.+0.j]");
/// assert_eq!(spectrum.irfft(None, -1, FftNorm::Backward)?, signal);
/// # Ok::<(), nd4r_array::Error>(())
/// ```
pub trait Fourier: Math + Sized {
    /// The transform along one axis.
    fn fft(&self, n: Option<usize>, axis: isize, norm: FftNorm) -> Result<Self::Tensor> {
        Self::Tensor::apply(Fft { transform: Transform::Forward, len: n, axis, norm }, &[self.arg()])
    }

    /// The inverse of [`fft`](Self::fft).
    fn ifft(&self, n: Option<usize>, axis: isize, norm: FftNorm) -> Result<Self::Tensor> {
        Self::Tensor::apply(Fft { transform: Transform::Inverse, len: n, axis, norm }, &[self.arg()])
    }

    /// The `n / 2 + 1` frequencies from zero up of a real signal.
    fn rfft(&self, n: Option<usize>, axis: isize, norm: FftNorm) -> Result<Self::Tensor> {
        Self::Tensor::apply(Fft { transform: Transform::RealForward, len: n, axis, norm }, &[self.arg()])
    }

    /// The inverse of [`rfft`](Self::rfft). Without `n`, the signal is taken to have an even length.
    fn irfft(&self, n: Option<usize>, axis: isize, norm: FftNorm) -> Result<Self::Tensor> {
        Self::Tensor::apply(Fft { transform: Transform::RealInverse, len: n, axis, norm }, &[self.arg()])
    }

    /// The transform along several axes.
    fn fftn(&self, s: Option<&[usize]>, axes: &[isize], norm: FftNorm) -> Result<Self::Tensor> {
        along_each(self.arg(), Transform::Forward, s, axes, norm)
    }

    /// The inverse of [`fftn`](Self::fftn).
    fn ifftn(&self, s: Option<&[usize]>, axes: &[isize], norm: FftNorm) -> Result<Self::Tensor> {
        along_each(self.arg(), Transform::Inverse, s, axes, norm)
    }

    /// The transform of a real signal along several axes, of which the last keeps half of its frequencies.
    fn rfftn(&self, s: Option<&[usize]>, axes: &[isize], norm: FftNorm) -> Result<Self::Tensor> {
        along_each(self.arg(), Transform::RealForward, s, axes, norm)
    }

    /// The inverse of [`rfftn`](Self::rfftn).
    fn irfftn(&self, s: Option<&[usize]>, axes: &[isize], norm: FftNorm) -> Result<Self::Tensor> {
        along_each(self.arg(), Transform::RealInverse, s, axes, norm)
    }

    /// [`fftn`](Self::fftn) along the last two axes, with its defaults.
    fn fft2(&self) -> Result<Self::Tensor> {
        self.fftn(None, &[-2, -1], FftNorm::Backward)
    }

    /// The inverse of [`fft2`](Self::fft2).
    fn ifft2(&self) -> Result<Self::Tensor> {
        self.ifftn(None, &[-2, -1], FftNorm::Backward)
    }

    /// [`rfftn`](Self::rfftn) along the last two axes, with its defaults.
    fn rfft2(&self) -> Result<Self::Tensor> {
        self.rfftn(None, &[-2, -1], FftNorm::Backward)
    }

    /// The inverse of [`rfft2`](Self::rfft2), if the rows had an even length.
    fn irfft2(&self) -> Result<Self::Tensor> {
        self.irfftn(None, &[-2, -1], FftNorm::Backward)
    }

    /// Moves the zero frequency to the middle of each of these axes.
    fn fftshift(&self, axes: &[isize]) -> Result<Self::Tensor> {
        self.roll(&half_sizes(self.arg(), axes, 1)?[..], axes)
    }

    /// The inverse of [`fftshift`](Self::fftshift), which differs from it for odd sizes.
    fn ifftshift(&self, axes: &[isize]) -> Result<Self::Tensor> {
        self.roll(&half_sizes(self.arg(), axes, -1)?[..], axes)
    }
}

impl<M: Math> Fourier for M {}

/// `last` is the transform along the last of the axes. The others are complex, in the same direction.
fn along_each<T: Tensor>(
    x: Arg<'_, T>,
    last: Transform,
    lens: Option<&[usize]>,
    axes: &[isize],
    norm: FftNorm,
) -> Result<T> {
    ensure!(!axes.is_empty(), "a Fourier transform needs at least one axis");
    if let Some(lens) = lens {
        ensure!(lens.len() == axes.len(), "the lengths {lens:?} do not pair up with the axes {axes:?}");
    }
    let others = if last.is_inverse() { Transform::Inverse } else { Transform::Forward };
    let op = |turn: usize| {
        // Real data exists only before the first forward transform and after the last inverse one.
        let place = if last == Transform::RealInverse { turn } else { axes.len() - 1 - turn };
        let transform = if place == axes.len() - 1 { last } else { others };
        Fft { transform, len: lens.map(|lens| lens[place]), axis: axes[place], norm }
    };
    (1..axes.len()).try_fold(T::apply(op(0), &[x])?, |x, turn| T::apply(op(turn), &[x.arg()]))
}

fn half_sizes<T: Tensor>(x: Arg<'_, T>, axes: &[isize], sign: i64) -> Result<Dims<i64>> {
    let shape = x.dims()?;
    axes.iter().map(|&axis| Ok(sign * (shape[resolve_axis(axis, shape.len())?] / 2) as i64)).collect()
}

impl Array {
    /// The frequency of each element of an [`fft`](Fourier::fft) of `n` samples that lie `spacing` apart.
    pub fn fftfreq(n: usize, spacing: f64) -> Result<Self> {
        frequencies(n, n, spacing, n.div_ceil(2))
    }

    /// The frequency of each element of an [`rfft`](Fourier::rfft) of `n` samples that lie `spacing` apart.
    pub fn rfftfreq(n: usize, spacing: f64) -> Result<Self> {
        frequencies(n / 2 + 1, n, spacing, n)
    }
}

fn frequencies(count: usize, n: usize, spacing: f64, first_negative: usize) -> Result<Array> {
    ensure!(n > 0, "a signal of no samples has no frequencies");
    let step = 1.0 / (n as f64 * spacing);
    Array::from_fn(&[count], |index| {
        (index[0] as f64 - if index[0] < first_negative { 0.0 } else { n as f64 }) * step
    })
}
