//! Fourier transforms against the defining sum.
#![cfg(feature = "fft")]

use std::f64::consts::TAU;

use nd4r_array::{
    Array, DType, Philox, Tolerance,
    prelude::{FftNorm::*, *},
};
use nd4r_types::Complex64;

const CLOSE: Tolerance = Tolerance::new(0.0, 1e-11);

fn noise(shape: &[usize]) -> Array {
    Philox::new(1).normal(0, 1, shape, DType::F64).unwrap()
}

fn complex_noise(shape: &[usize]) -> Array {
    noise(shape).try_mul(Complex64::I).unwrap().exp().unwrap()
}

/// The first `count` sums over `len` points along the rows of a matrix. `sign` is that of the exponent.
fn naive(x: &Array, len: usize, count: usize, sign: f64, scale: f64) -> Array {
    let (given, values) = (x.shape()[1], x.to_vec::<Complex64>().unwrap());
    let element = |index: &[usize]| {
        let turn = |point: usize| Complex64::cis(sign * TAU * (point * index[1] % len) as f64 / len as f64);
        (0..given.min(len)).map(|point| values[index[0] * given + point] * turn(point)).sum::<Complex64>()
            * scale
    };
    Array::from_fn(&[x.shape()[0], count], element).unwrap()
}

/// Holds each transform along axis 1 of `shape` to the defining sum.
fn check_transforms(shape: [usize; 3], lens: &[usize], complex: DType, close: Tolerance) {
    let (x, real) =
        (complex_noise(&shape).cast(complex).unwrap(), noise(&shape).cast(complex.real()).unwrap());
    for &len in lens {
        let sums = |x: &Array, count: usize, sign: f64| {
            let rows = x.swapaxes(1, 2).and_then(|x| x.flatten_at(2)?.cast(DType::C128)).unwrap();
            let sums = naive(&rows, len, count, sign, if sign > 0.0 { 1.0 / len as f64 } else { 1.0 });
            sums.reshape([shape[0], shape[2], count]).and_then(|it| it.swapaxes(1, 2)?.cast(complex)).unwrap()
        };
        // Every frequency stands for its mirror image too, unless it is its own.
        let weight = |k: &[usize]| match 2 * k[0] {
            twice if twice == 0 || twice == len => 1f32,
            twice => 2.0 * f32::from(twice < len),
        };
        let weighted = x.try_mul(Array::from_fn(&[shape[1], 1], weight).unwrap()).unwrap();
        let n = Some(len);
        let expected = [sums(&x, len, -1.0), sums(&x, len, 1.0), sums(&weighted, len, 1.0).real().unwrap()];
        check!([x] => Ok([x.fft(n, -2, Backward)?, x.ifft(n, 1, Backward)?, x.irfft(n, 1, Backward)?]), expected, close);
        let expected = [sums(&real, len, -1.0), sums(&real, len, 1.0), sums(&real, len / 2 + 1, -1.0)];
        check!([real] => Ok([real.fft(n, 1, Backward)?, real.ifft(n, 1, Backward)?, real.rfft(n, 1, Backward)?]), expected, close);
    }
}

#[test]
fn lanes_are_cut_or_padded_to_any_length() {
    check_transforms([3, 9, 1], &[1, 2, 3, 4, 6, 9, 16, 37, 50], DType::C128, CLOSE);
}

#[test]
fn short_lanes_that_lie_side_by_side() {
    let close = Tolerance::new(0.0, 2e-5);
    check_transforms([2, 9, 19], &[1, 2, 7, 10, 15, 16], DType::C64, close);
    check_transforms([1, 20, 83], &[18], DType::C64, close);
    check_transforms([110, 2, 11], &[20], DType::C64, close);
}

#[test]
fn norms_scale_either_direction() {
    let x = complex_noise(&[1, 4]);
    for (norm, forward, inverse) in [(Ortho, 0.5, 0.5), (Forward, 0.25, 1.0)] {
        let expected = [naive(&x, 4, 4, -1.0, forward), naive(&x, 4, 4, 1.0, inverse)];
        check!([x] => Ok([x.fft(None, 1, norm)?, x.ifft(None, 1, norm)?]), expected, CLOSE);
    }
}

#[test]
fn several_axes_are_transformed_in_turn() {
    let x = noise(&[75, 64]);
    let down = |rows: Array| naive(&rows.transpose().unwrap(), 75, 75, -1.0, 1.0).transpose().unwrap();
    check!([x] => x.fft2(), down(naive(&x, 64, 64, -1.0, 1.0)), CLOSE);
    check!([x] => x.rfft2(), down(naive(&x, 64, 33, -1.0, 1.0)), CLOSE);
    check!([x] => Ok([x.fft2()?.ifft2()?.real()?, x.rfft2()?.irfft2()?]), [x.clone(), x.clone()], CLOSE);
    let (x, lens) = (noise(&[5, 2, 3]), Some(&[3, 5][..]));
    check!([x] => x.rfftn(None, &[2, 0], Ortho)?.irfftn(lens, &[2, 0], Ortho), x, CLOSE);
}

#[test]
fn precision_follows_the_input() {
    let cases = [
        (DType::I8, DType::C128),
        (DType::F16, DType::C64),
        (DType::F32, DType::C64),
        (DType::C64, DType::C64),
    ];
    for (given, complex) in cases {
        let x = Array::from([1, 3]).to_dtype(given).unwrap();
        check!([x] => x.fft(None, 0, Backward), Array::from([4, -2]).to_dtype(complex).unwrap());
        check!([x] => x.irfft(None, 0, Backward), Array::from([2, -1]).to_dtype(complex.real()).unwrap());
    }
}

#[test]
fn empty_input_and_bad_arguments() {
    let (empty, x) = (noise(&[0, 4]), complex_noise(&[1]));
    check!([empty] => empty.rfft(None, 1, Backward), Array::zeros(&[0, 3], DType::C128).unwrap());
    check!([empty] => empty.fft(Some(2), 0, Backward), Array::zeros(&[2, 4], DType::C128).unwrap());
    refuse!([empty] => empty.fft(None, 0, Backward), "would have no points");
    refuse!([x] => x.irfft(None, 0, Backward), "would have no points");
    refuse!([x] => x.rfft(None, 0, Backward), "rfft is not defined for complex128");
    refuse!([x] => x.fft(Some(1 << 50), 0, Backward), "out of memory");
    refuse!([x] => x.fftn(Some(&[1, 1]), &[0], Backward), "do not pair up");
}

#[test]
fn frequencies() {
    let (x, centred) = (
        Array::from([[0, 1, 2, -2, -1], [5, 6, 7, 8, 9]]),
        Array::from([[8, 9, 5, 6, 7], [-2, -1, 0, 1, 2]]),
    );
    check!([x] => x.fftshift(&[0, -1]), centred);
    check!([centred] => centred.ifftshift(&[0, 1]), x);
    assert_eq!(Array::fftfreq(4, 0.5).unwrap(), Array::from([0.0, 0.5, -1.0, -0.5]));
    assert_eq!(Array::fftfreq(5, 0.2).unwrap(), Array::from([0.0, 1.0, 2.0, -2.0, -1.0]));
    assert_eq!(Array::rfftfreq(4, 0.5).unwrap(), Array::from([0.0, 0.5, 1.0]));
}
