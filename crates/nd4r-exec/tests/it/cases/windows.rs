//! Convolution and pooling. The listed answers are NumPy's and those of the ONNX specification's examples.

use nd4r_array::{Array, DType, Tolerance, prelude::*};
use nd4r_ops::{
    contraction::Epilogue,
    elementwise::{Expr, Func},
    window::{ArgMaxPool, Conv, ConvTranspose, Fold, Margin, Pool, Pooling, Unpool},
};

use super::products::small;
use crate::harness::apply;

fn floats(values: &[f32], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

/// A two-dimensional convolution by its definition.
fn naive(x: &Array, weights: &Array, stride: usize, padding: usize) -> Array {
    let (&[batch, channels, height, width], &[filters, own, rows, columns]) = (x.shape(), weights.shape())
    else {
        panic!("expected images");
    };
    let [pixels, taps] = [x, weights].map(|it| it.to_dtype(DType::F64).unwrap().to_vec::<f64>().unwrap());
    let size = |input: usize, kernel: usize| (input + 2 * padding - kernel) / stride + 1;
    let sum = |index: &[usize]| {
        let (first, len) = (index[1] / (filters * own / channels) * own, own * rows * columns);
        let product = |tap: usize| {
            let y =
                (index[2] * stride + tap / columns % rows).checked_sub(padding).filter(|&y| y < height)?;
            let x = (index[3] * stride + tap % columns).checked_sub(padding).filter(|&x| x < width)?;
            let plane = index[0] * channels + first + tap / columns / rows;
            Some(pixels[(plane * height + y) * width + x] * taps[index[1] * len + tap])
        };
        (0..len).filter_map(product).sum::<f64>()
    };
    let shape = [batch, filters, size(height, rows), size(width, columns)];
    Array::from_fn(&shape, sum).unwrap().to_dtype(x.dtype()).unwrap()
}

#[test]
fn convolutions_follow_their_definition() {
    let cases = [
        ([2, 3, 9, 8], [5, 3, 3, 2], 2, 1),
        ([1, 6, 5, 5], [4, 3, 1, 1], 1, 0),
        ([1, 10, 6, 7], [10, 1, 3, 3], 1, 2),
        ([2, 1, 6, 21], [1, 1, 2, 3], 1, 1),
        ([0, 2, 4, 4], [3, 2, 3, 3], 1, 1),
    ];
    for (input, kernel, stride, padding) in cases {
        for dtype in [DType::F32, DType::F16, DType::I32] {
            let (x, weights) = (small(&input, dtype), small(&kernel, dtype));
            let (window, groups) = (Window::new(&[stride; 2], &[padding; 2]), input[1] / kernel[1]);
            check!([x, weights] => x.grouped_conv(weights, window.clone(), groups), naive(&x, &weights, stride, padding));
        }
    }
}

#[test]
fn every_algorithm_takes_a_bias_and_an_epilogue() {
    let cases = [
        ([1, 32, 9, 10], [32, 32, 3, 3], &[1, 32, 9, 10][..], Func::Relu),
        ([1, 32, 5, 6], [32, 32, 3, 3], &[32, 1, 1], Func::Abs),
        ([2, 5, 4, 3], [5, 1, 3, 3], &[2, 5, 4, 3], Func::Abs),
        ([1, 2, 4, 3], [3, 2, 3, 3], &[2, 1, 1, 3], Func::Relu),
        ([1, 1, 4, 3], [1, 1, 3, 3], &[1], Func::Abs),
    ];
    for (input, kernel, addend, func) in cases {
        let [x, weights, bias, addend] =
            [&input, &kernel, &kernel[..1], addend].map(|shape| small(shape, DType::F32));
        let sum = naive(&x, &weights, 1, 1)
            .try_add(bias.reshape([-1, 1, 1]).unwrap())
            .unwrap()
            .try_add(&addend)
            .unwrap();
        let expected = if func == Func::Relu { sum.relu() } else { sum.abs() }.unwrap();
        let epilogue = Epilogue { addends: 1, activation: Some(Expr::func(func)) };
        let window = Window { padding: Padding::SameUpper, ..Window::default() };
        let op = Conv { window, groups: input[1] / kernel[1], bias: true, epilogue };
        // Winograd rounds, by about 1e-5 of sums that reach 200.
        let tolerance = Tolerance::new(0.0, 2e-3);
        check!([x, weights, bias, addend] => apply(op.clone(), &[x, weights, bias, addend]), expected, tolerance);
    }
}

#[test]
fn padding_and_dilation_place_the_window() {
    let (x, weights) = (floats(&[1., 2., 3., 4., 5.], &[1, 1, 5]), floats(&[1., 10.], &[1, 1, 2]));
    let cases: [(Padding, usize, usize, &[f32]); 4] = [
        (Padding::SameUpper, 2, 1, &[21., 43., 5.]),
        (Padding::SameLower, 2, 1, &[10., 32., 54.]),
        (Padding::SameUpper, 1, 2, &[20., 31., 42., 53., 4.]),
        (Padding::Explicit([(3, 0)][..].into()), 3, 1, &[0., 21., 54.]),
    ];
    for (padding, stride, dilation, expected) in cases {
        let window = Window { strides: [stride][..].into(), dilations: [dilation][..].into(), padding };
        check!([x, weights] => x.conv(weights, window.clone()), floats(expected, &[1, 1, expected.len()]));
    }
}

#[test]
fn pools_follow_onnx() {
    let x = Array::from_vec((1..=16).map(|it| it as f32).collect(), &[1, 1, 4, 4]).unwrap();
    let [inside, padded] = [false, true].map(|count_padding| Pooling::Average { count_padding });
    let cases = [
        (Pooling::Max, 0, true, [11., 12., 15., 16.]),
        (inside, 0, true, [6., 7.5, 12., 13.5]),
        (padded, 0, true, [6., 7.5, 12., 13.5]),
        (inside, 1, false, [3.5, 5., 9.5, 11.]),
        (padded, 1, false, [14. / 9., 30. / 9., 57. / 9., 11.]),
    ];
    for (kind, padding, ceil_mode, expected) in cases {
        let op =
            Pool { kind, kernel: [3, 3][..].into(), window: Window::new(&[2; 2], &[padding; 2]), ceil_mode };
        check!([x] => apply(op.clone(), &[x]), floats(&expected, &[1, 1, 2, 2]));
    }
    for dtype in [DType::I8, DType::BF16] {
        let [x, expected] = [&[-5., -3., -4., -9., -7., -8.][..], &[-5., -3., -9., -7.]]
            .map(|values| floats(values, &[1, 2, values.len() / 2]).to_dtype(dtype).unwrap());
        check!([x] => x.max_pool(&[2], Window::new(&[2], &[1])), expected);
    }
}

/// A two-dimensional transposed convolution by its definition.
fn spread(x: &Array, weights: &Array, groups: usize, [stride, dilation, cut]: [usize; 3]) -> Array {
    let (&[batch, channels, height, width], &[_, own, rows, columns]) = (x.shape(), weights.shape()) else {
        panic!("expected images");
    };
    let [pixels, taps] = [x, weights].map(|it| it.to_vec::<f64>().unwrap());
    let size = |input: usize, kernel: usize| (input - 1) * stride + (kernel - 1) * dilation + 1 - 2 * cut;
    let source = |at: usize, tap: usize, len: usize| {
        let distance = (at + cut).checked_sub(tap * dilation)?;
        (distance % stride == 0 && distance / stride < len).then_some(distance / stride)
    };
    let sum = |index: &[usize]| {
        let product = |term: usize| {
            let (channel, tap) =
                (index[1] / own * (channels / groups) + term / (rows * columns), term % (rows * columns));
            let (y, x) = (source(index[2], tap / columns, height)?, source(index[3], tap % columns, width)?);
            let weight = taps[(channel * own + index[1] % own) * rows * columns + tap];
            Some(pixels[((index[0] * channels + channel) * height + y) * width + x] * weight)
        };
        (0..channels / groups * rows * columns).filter_map(product).sum::<f64>()
    };
    let shape = [batch, own * groups, size(height, rows), size(width, columns)];
    Array::from_fn(&shape, sum).unwrap().to_dtype(x.dtype()).unwrap()
}

#[test]
fn transposed_convolutions_follow_their_definition() {
    let cases = [
        ([2, 3, 4, 5], [3, 5, 2, 2], 1, [2, 1, 0]),
        ([1, 2, 9, 11], [2, 19, 4, 3], 1, [2, 1, 1]),
        ([1, 4, 3, 4], [4, 3, 3, 2], 2, [3, 2, 1]),
        ([1, 7, 3, 3], [7, 1, 4, 4], 7, [2, 1, 1]),
        ([1, 3, 4, 4], [3, 2, 3, 2], 1, [1, 2, 1]),
        ([1, 2, 2, 3], [2, 1, 1, 1], 1, [3, 1, 0]),
        ([0, 2, 2, 2], [2, 3, 2, 2], 1, [2, 1, 0]),
    ];
    for (input, kernel, groups, steps @ [stride, dilation, cut]) in cases {
        for dtype in [DType::F32, DType::F16, DType::F64] {
            let [x, weights, bias] =
                [&input, &kernel, &[kernel[1] * groups][..]].map(|shape| small(shape, dtype));
            let window =
                Window { dilations: [dilation; 2][..].into(), ..Window::new(&[stride; 2], &[cut; 2]) };
            let op = ConvTranspose { window, groups, bias: true, ..ConvTranspose::default() };
            let expected =
                spread(&x, &weights, groups, steps).try_add(bias.reshape([-1, 1, 1]).unwrap()).unwrap();
            check!([x, weights, bias] => apply(op.clone(), &[x, weights, bias]), expected);
        }
    }
}

#[test]
fn margins_choose_the_size_of_a_transposed_convolution() {
    let (x, weights) = (floats(&[1., 2.], &[1, 1, 2]), floats(&[1., 10., 100.], &[1, 1, 3]));
    let op = |padding, extra: &[usize], sizes: &[usize]| {
        let (window, margin) = (
            Window { padding, ..Window::new(&[2], &[]) },
            Margin { extra: extra.into(), sizes: sizes.into() },
        );
        ConvTranspose { window, margin, ..ConvTranspose::default() }
    };
    let cases: [(_, &[f32]); 5] = [
        (op(Padding::default(), &[1], &[]), &[1., 10., 102., 20., 200., 0.]),
        (op(Padding::default(), &[], &[6]), &[1., 10., 102., 20., 200., 0.]),
        (op(Padding::default(), &[], &[2]), &[102., 20.]),
        (op(Padding::SameUpper, &[], &[]), &[1., 10., 102., 20.]),
        (op(Padding::SameLower, &[], &[]), &[10., 102., 20., 200.]),
    ];
    for (op, expected) in cases {
        check!([x, weights] => apply(op.clone(), &[x, weights]), floats(expected, &[1, 1, expected.len()]));
    }
    refuse!([x, weights] => apply(op(Padding::default(), &[2], &[]), &[x, weights]), "output padding 2 along axis 2");
    refuse!([x, weights] => x.conv_transpose(weights, Window::new(&[2], &[3])), "cannot cut paddings of 3 and 3");
    refuse!([x, weights] => x.conv_transpose(weights, Window::new(&[usize::MAX], &[])), "too large");
    refuse!([x] => x.conv_transpose(x.reshape([2, 1, 1])?, Window::default()), "it has 1 channels, not 2");
}

#[test]
fn folding_sums_what_overlaps() {
    for dtype in [DType::F32, DType::I8] {
        let columns = floats(&[1., 2., 3., 10., 20., 30.], &[1, 2, 3]).to_dtype(dtype).unwrap();
        let op = |width| Fold { image: [1, width].into(), kernel: [1, 2].into(), window: Window::default() };
        let expected = floats(&[1., 12., 23., 30.], &[1, 1, 1, 4]).to_dtype(dtype).unwrap();
        check!([columns] => apply(op(4), &[columns]), expected);
        refuse!([columns] => apply(op(5), &[columns]), "has 4 places");
    }
}

#[test]
fn maxima_return_to_their_indices() {
    const NAN: f32 = f32::NAN;
    let x = floats(&[1., 5., 5., 2., 0., 3., 9., 9., 9., NAN, 9., 1.], &[1, 2, 2, 3]);
    let (kernel, window) = (|| [2, 2][..].into(), Window::default);
    let pool = Pool { kind: Pooling::Max, kernel: kernel(), window: window(), ceil_mode: false };
    let maxima = floats(&[5., 5., NAN, 9.], &[1, 2, 1, 2]);
    let list = |values: [i64; 4]| Array::from_slice(&values, &[1, 2, 1, 2]).unwrap();
    for (column_major, indices) in [(false, [1, 1, 9, 7]), (true, [2, 2, 7, 8])] {
        let op = ArgMaxPool { pool: pool.clone(), column_major };
        check!([x] => apply(op.clone(), &[x]), [maxima.clone(), list(indices)]);
    }
    let (op, indices, outside) =
        (Unpool { kernel: kernel(), window: window(), shape: None }, list([1, 1, 9, 7]), list([0, 1, 2, 12]));
    let expected = floats(&[0., 5., 0., 0., 0., 0., 0., 9., 0., NAN, 0., 0.], x.shape());
    check!([maxima, indices] => apply(op.clone(), &[maxima, indices]), expected);
    refuse!([maxima, outside] => apply(op.clone(), &[maxima, outside]), "index 12 is out of range for 12");
}

#[test]
fn sequences_convolve_and_correlate_as_in_numpy() {
    let list = |values: &[i64]| Array::from_slice(values, &[values.len()]).unwrap();
    let (long, short) = (list(&[1, 2, 3, 4, 5]), list(&[1, 10]));
    let cases: [(Overlap, [&[i64]; 3]); 3] = [
        (Overlap::Full, [&[1, 12, 23, 34, 45, 50], &[10, 21, 32, 43, 54, 5], &[5, 54, 43, 32, 21, 10]]),
        (Overlap::Same, [&[1, 12, 23, 34, 45], &[10, 21, 32, 43, 54], &[54, 43, 32, 21, 10]]),
        (Overlap::Valid, [&[12, 23, 34, 45], &[21, 32, 43, 54], &[54, 43, 32, 21]]),
    ];
    for (overlap, [convolved, correlated, mirrored]) in cases {
        check!([long, short] => long.convolve(short, overlap), list(convolved));
        check!([long, short] => short.convolve(long, overlap), list(convolved));
        check!([long, short] => long.correlate(short, overlap), list(correlated));
        check!([long, short] => short.correlate(long, overlap), list(mirrored));
    }
}

#[test]
fn taps_beyond_the_ends_are_left_out() {
    const INF: f32 = f32::INFINITY;
    let (long, short) = (Array::from([1f32, 2.0, 3.0, 4.0]), Array::from([INF, 1.0, 2.0]));
    check!([long, short] => long.convolve(short, Overlap::Full), Array::from([INF, INF, INF, INF, 10.0, 8.0]));
    check!([long, short] => long.correlate(short, Overlap::Same), Array::from([5.0, INF, INF, INF]));
    check!([long, short] => short.correlate(long, Overlap::Full), Array::from([INF, INF, INF, INF, 5.0, 2.0]));
}

#[test]
fn bad_windows_are_refused() {
    let [x, weights, wide] =
        [[1, 4, 5, 5], [6, 4, 3, 3], [6, 4, 3, 7]].map(|shape| small(&shape, DType::F32));
    refuse!([x, wide] => x.conv(wide, Window::default()), "spans 7 along axis 3");
    refuse!([x, weights] => x.grouped_conv(weights, Window::default(), 2), "it has 4 channels");
    refuse!([x, weights] => x.grouped_conv(weights, Window::default(), 0), "into 0 groups");
    refuse!([x, weights] => x.conv(weights, Window::new(&[1], &[])), "expected 2 strides");
    refuse!([x, weights] => x.conv(weights, Window::new(&[1, 0], &[])), "stride along axis 3");
    refuse!([x, weights] => x.conv(weights, Window::new(&[], &[usize::MAX, 0])), "too large");
    refuse!([x] => x.max_pool(&[2], Window::default()), "2 spatial axes");
    refuse!([x] => x.convolve(x, Overlap::Full), "expected a sequence");
}
