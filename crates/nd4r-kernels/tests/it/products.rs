//! Products and windows against naive loops, on every instruction set and several thread counts.

use nd4r_indexing::Layout;
use nd4r_kernels::{
    Cpu, Isa,
    gemm::{self, Addend, Axes, Clamp, Epilogue, Matrix, Product, Right},
    window::{Axis, Convolution, Geometry, Packing, Pooling, Weights, pool},
};
use nd4r_types::{Complex64, DType, Scalar};

/// Elements of some type, and the same values as the naive loops take them.
struct Data {
    words: Vec<u64>,
    len: usize,
    dtype: DType,
}

impl Data {
    fn of(dtype: DType, values: impl ExactSizeIterator<Item = Scalar>) -> Self {
        let mut data = Self { words: vec![0; 2 * values.len()], len: values.len(), dtype };
        values.enumerate().for_each(|(at, value)| value.write(dtype, data.bytes_mut(), at));
        data
    }

    /// Floats lie in -1..1. Integers lie in -8..8, so that their sums are exact as floats and still wrap.
    fn random(dtype: DType, len: usize, seed: u64) -> Self {
        let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut next = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 40) as f64 / f64::from(1 << 23) - 1.0
        };
        let values = (0..len).map(|_| match dtype {
            DType::Bool => Scalar::Bool(next() > 0.6),
            _ if dtype.is_integer() => Scalar::Int((next() * 8.0) as i128),
            _ => Scalar::Complex(next(), next()),
        });
        Self::of(dtype, values)
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len * self.dtype.size()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len * self.dtype.size()]
    }

    fn values(&self) -> Vec<Complex64> {
        let read = |at| Scalar::read(self.dtype, self.bytes(), at);
        (0..self.len).map(read).map(|value| Complex64::new(value.real(), value.imaginary())).collect()
    }

    fn reals(&self) -> Vec<f64> {
        self.values().iter().map(|value| value.re).collect()
    }
}

/// Runs `kernel` everywhere. The result must be near `expected`, and the same for each thread count.
fn check(dtype: DType, expected: &[Complex64], what: &str, kernel: impl Fn(&Cpu, &mut [u8])) {
    let exact = |value: &Complex64| Scalar::Int(value.re as i128);
    let inexact = |value: &Complex64| Scalar::Complex(value.re, value.im);
    let rounded = dtype.is_float() || dtype.is_complex();
    let expected = Data::of(dtype, expected.iter().map(if rounded { inexact } else { exact })).values();
    let scale = expected.iter().map(|value| value.norm()).filter(|norm| norm.is_finite()).fold(1.0, f64::max);
    let tolerance = match dtype.real() {
        DType::F32 => 1e-5 * scale,
        DType::F64 => 1e-13 * scale,
        _ => 0.0,
    };
    for isa in Isa::available() {
        let [alone, shared] = [1, 3].map(|threads| {
            let mut out = Data::random(dtype, expected.len(), 9);
            kernel(&Cpu::new(threads).unwrap().with_isa(isa), out.bytes_mut());
            out
        });
        assert!(alone.bytes() == shared.bytes(), "{what} on {isa}: threads changed the result");
        for (at, (found, expected)) in alone.values().into_iter().zip(&expected).enumerate() {
            let near = found == *expected || (found - expected).norm() <= tolerance;
            assert!(
                near || found.is_nan() && expected.is_nan(),
                "{what} on {isa}: {found}, not {expected}, at {at}"
            );
        }
    }
}

/// A bias, a residual, a clamp and an activation, as far as the type has them.
struct Extras {
    bias: Data,
    residual: Data,
}

impl Extras {
    fn new(dtype: DType, columns: usize, len: usize) -> Self {
        Self { bias: Data::random(dtype, columns, 3), residual: Data::random(dtype, len, 4) }
    }

    fn expect(&self, sums: &mut [Complex64]) {
        let (dtype, bias, residual) = (self.bias.dtype, self.bias.values(), self.residual.values());
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum += bias[at % bias.len()] + residual[at];
            sum.re = if dtype.is_float() { sum.re.clamp(-1.0, f64::INFINITY) } else { sum.re };
            sum.re *= if dtype == DType::F32 { 2.0 } else { 1.0 };
        }
    }

    fn with(&self, then: impl FnOnce(&Epilogue<'_>)) {
        let double = |bytes: &mut [u8], _: &mut [u8]| {
            bytemuck::cast_slice_mut(bytes).iter_mut().for_each(|x: &mut f32| *x *= 2.0);
        };
        then(&Epilogue {
            addends: &[Addend::Row(self.bias.bytes()), Addend::Full(self.residual.bytes())],
            clamp: self.bias.dtype.is_float().then_some(Clamp { bounds: [-1.0, f64::INFINITY], gate: None }),
            activation: if self.bias.dtype == DType::F32 { Some(&double) } else { None },
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    RowMajor,
    Transposed,
    /// Every other element, backwards.
    Scattered,
    Packed,
}

/// Batches of matrices whose element `[batch, outer, depth]` the layout locates.
fn operand(form: Form, shape: [usize; 3], order: [usize; 3]) -> (Layout, Matrix) {
    let order = if form == Form::Transposed { [0, order[2], order[1]] } else { order };
    let mut layout = Layout::dense(&shape, &order).unwrap();
    if form == Form::Scattered {
        let strides: Vec<isize> = layout.strides().iter().map(|stride| -2 * stride).collect();
        layout = Layout::new(&shape, &strides, 2 * layout.len()).unwrap();
    }
    let matrix = Matrix { batches: Axes::one(shape[0], layout.strides()[0]), ..Matrix::of(&layout, 1, 2) };
    (layout, matrix)
}

fn check_product(dtype: DType, [batches, m, k, n]: [usize; 4], forms: [Form; 2]) {
    let (left, right) =
        (operand(forms[0], [batches, m, k], [0, 1, 2]), operand(forms[1], [batches, n, k], [0, 2, 1]));
    let [(a, rows), (b, columns)] = [(&left.0, 1), (&right.0, 2)].map(|(layout, seed)| {
        let data = Data::random(dtype, layout.span().end, seed);
        let values = data.values();
        (data, layout.offsets().map(|at| values[at]).collect::<Vec<_>>())
    });
    let dot = |row: usize, column: usize| {
        rows[row * k..][..k].iter().zip(&columns[column * k..]).map(|(a, b)| a * b).sum()
    };
    let mut expected: Vec<Complex64> =
        (0..batches * m * n).map(|at| dot(at / n, at / n / m * n + at % n)).collect();
    let extras = Extras::new(dtype, n, expected.len());
    extras.expect(&mut expected);
    check(dtype, &expected, &format!("{batches} of {m}×{k}×{n} {dtype} {forms:?}"), |cpu, out| {
        let mut packed = vec![0xff; gemm::packed_bytes(dtype, batches, k, n)];
        let (right, b) = if forms[1] == Form::Packed {
            gemm::pack(cpu, dtype, &right.1, b.bytes(), &mut packed);
            (Right::Packed { columns: n }, &packed[..])
        } else {
            (Right::Strided(right.1.clone()), b.bytes())
        };
        let product = Product::new(cpu, dtype, left.1.clone(), right);
        let mut scratch = Data::random(DType::U8, product.scratch(0), 5);
        extras.with(|epilogue| product.run(a.bytes(), b, out, epilogue, scratch.bytes_mut()));
    });
}

#[test]
fn every_tile_shape_is_right() {
    for dtype in [DType::F32, DType::F64] {
        for (m, n) in (1..=13).zip([131, 67, 127, 1, 16, 125, 7, 64, 24, 3, 121, 119, 33]) {
            check_product(dtype, [1, m, 7, n], [Form::RowMajor, Form::Packed]);
        }
    }
}

#[test]
fn products_of_every_layout_are_right() {
    let shapes =
        [[3, 5, 21, 19], [1, 1, 300, 280], [1, 270, 18, 2], [1, 15, 801, 17], [2, 3, 0, 5], [1, 2, 16500, 2]];
    for shape in shapes {
        for right in [Form::RowMajor, Form::Transposed, Form::Scattered, Form::Packed] {
            check_product(DType::F32, shape, [Form::RowMajor, right]);
        }
        check_product(DType::F64, shape, [Form::Scattered, Form::Transposed]);
    }
    check_product(DType::F32, [1, 280, 3, 290], [Form::Transposed, Form::RowMajor]);
    check_product(DType::F64, [1, 3, 5000, 5], [Form::RowMajor, Form::Transposed]);
}

#[test]
fn products_of_every_type_are_right() {
    for dtype in [DType::Bool, DType::I8, DType::I16, DType::I32, DType::I64, DType::C64, DType::C128] {
        check_product(dtype, [2, 17, 18, 67], [Form::RowMajor; 2]);
        check_product(dtype, [1, 5, 600, 2], [Form::RowMajor, Form::Transposed]);
        check_product(dtype, [1, 3, 4, 5], [Form::Scattered; 2]);
    }
}

#[test]
#[should_panic]
fn a_short_operand_is_refused() {
    let square = Layout::contiguous(&[4, 4]).unwrap();
    let right = Right::Strided(Matrix::of(&square, 1, 0));
    let product = Product::new(&Cpu::serial(), DType::F32, Matrix::of(&square, 0, 1), right);
    product.run(&[0; 60], &[0; 64], &mut [0; 64], &Epilogue::default(), &mut vec![0; product.scratch(0)]);
}

fn axis(input: usize, kernel: usize, stride: usize, dilation: usize, padding: [usize; 2]) -> Axis {
    let output = (padding[0] + input + padding[1] - (kernel - 1) * dilation - 1) / stride + 1;
    Axis { input, output, kernel, stride, dilation, padding }
}

fn image(batch: usize, channels: usize, height: Axis, width: Axis) -> Geometry {
    Geometry { batch, channels, axes: [Axis::UNIT, height, width] }
}

/// For each place of the window, the pixel under each tap, unless that is padding.
fn windows(geometry: &Geometry) -> Vec<Vec<Option<usize>>> {
    let mut windows: Vec<_> = (0..geometry.batch).map(|image| vec![Some(image)]).collect();
    for axis in geometry.axes {
        let slide = |outer: &[Option<usize>], place: usize| -> Vec<_> {
            let index = |tap: usize| (place * axis.stride + tap * axis.dilation).checked_sub(axis.padding[0]);
            let pixel = |outer: Option<usize>, tap| {
                Some(outer? * axis.input + index(tap).filter(|&at| at < axis.input)?)
            };
            outer.iter().flat_map(|&outer| (0..axis.kernel).map(move |tap| pixel(outer, tap))).collect()
        };
        windows =
            windows.iter().flat_map(|outer| (0..axis.output).map(|place| slide(outer, place))).collect();
    }
    windows
}

fn input_for(dtype: DType, geometry: &Geometry) -> Data {
    Data::random(
        dtype,
        geometry.axes.iter().fold(geometry.batch * geometry.channels, |len, axis| len * axis.input),
        1,
    )
}

fn check_conv(x: &Data, geometry: Geometry, filters: usize, groups: usize, packing: Option<Packing>) {
    let (dtype, [depth, height, width], channels) = (x.dtype, geometry.axes, geometry.channels / groups);
    let layout = Layout::contiguous(&[filters, channels, depth.kernel, height.kernel, width.kernel]).unwrap();
    let mut weights = Data::random(dtype, layout.len(), 2);
    // A zero in the middle of a filter is the hardest tap to get back from Winograd's form.
    Scalar::Int(0).write(dtype, weights.bytes_mut(), geometry.taps() / 2);
    let (pixels, taps, mut expected) = (x.reals(), weights.reals(), Vec::new());
    for window in windows(&geometry) {
        expected.extend(taps.chunks(channels * window.len()).enumerate().map(|(filter, taps)| {
            let first = filter / (filters / groups) * channels;
            let under = (first..).flat_map(|channel| window.iter().map(move |pixel| (pixel, channel)));
            let values = under.map(|(pixel, channel)| {
                pixel.map_or(0.0, |pixel| pixels[pixel * geometry.channels + channel])
            });
            Complex64::from(values.zip(taps).map(|(x, tap)| x * tap).sum::<f64>())
        }));
    }
    let extras = Extras::new(dtype, filters, expected.len());
    extras.expect(&mut expected);
    check(dtype, &expected, &format!("{geometry:?} to {filters} in {groups} as {packing:?}"), |cpu, out| {
        let mut packed =
            vec![0xff; packing.map_or(0, |packing| packing.bytes(dtype, layout.shape(), groups))];
        assert!(packing.is_none_or(|packing| packing.pack(
            cpu,
            dtype,
            &layout,
            groups,
            weights.bytes(),
            &mut packed
        )));
        let (form, bytes) =
            packing.map_or((Weights::Strided(&layout), weights.bytes()), |p| (Weights::Packed(p), &packed));
        let plan = Convolution::new(cpu, dtype, geometry, filters, groups, form);
        extras.with(|epilogue| plan.run(x.bytes(), bytes, out, epilogue, &mut vec![0xff; plan.scratch(0)]));
    });
}

#[test]
fn direct_and_depthwise_convolutions_are_right() {
    let (same, odd) = (axis(5, 3, 1, 1, [1, 1]), axis(9, 2, 3, 2, [0, 3]));
    let cases = [
        (image(2, 3, axis(17, 7, 2, 1, [3, 3]), axis(12, 7, 2, 1, [3, 3])), 20, 1),
        (image(1, 140, same, odd), 5, 1),
        (image(1, 140, odd, same), 5, 1),
        (image(2, 6, odd, same), 9, 3),
        (image(1, 4, same, same), 8, 4),
        (image(2, 9, axis(7, 1, 2, 1, [0, 0]), axis(4, 1, 2, 1, [0, 0])), 17, 1),
        (Geometry { batch: 1, channels: 2, axes: [odd, same, odd] }, 3, 1),
        (image(2, 3, same, odd), 3, 3),
        (Geometry { batch: 1, channels: 123, axes: [odd, odd, same] }, 123, 123),
    ];
    for (geometry, filters, groups) in cases {
        for dtype in [DType::F32, DType::F64, DType::I32] {
            for packing in [None, Packing::choose(dtype, &geometry, filters, groups)] {
                check_conv(&input_for(dtype, &geometry), geometry, filters, groups, packing);
            }
        }
    }
}

#[test]
fn depthwise_windows_of_every_common_width_are_right() {
    for (kernel, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)] {
        // Rows of several blocks, windows that lie on the padding alone, and more channels than places.
        for (channels, width, padding) in
            [(19, 37, [1, 2]), (16, 2, [kernel + 1, 9]), (150, 7, [kernel / 2; 2])]
        {
            let height = axis(5, 3, stride, 1 + channels % 2, [padding[0], 1]);
            let geometry = image(2, channels, height, axis(width, kernel, stride, 1, padding));
            let mut x = input_for(DType::F32, &geometry);
            Scalar::Float(f64::NAN).write(DType::F32, x.bytes_mut(), 3 * channels + 1);
            check_conv(&x, geometry, channels, channels, Some(Packing::Depthwise));
        }
    }
}

#[test]
fn a_first_layer_is_right_and_keeps_infinities_in_their_windows() {
    for (channels, kernel, padding, filters) in
        [(3, 7, [3, 3], 64), (2, 6, [2, 0], 48), (8, 8, [0, 5], 32), (5, 7, [0, 0], 32)]
    {
        let geometry = image(2, channels, axis(21, kernel, 2, 1, padding), axis(38, kernel, 2, 1, padding));
        let packing = Packing::choose(DType::F32, &geometry, filters, 1);
        assert_eq!(packing, Some(Packing::WinogradStem));
        let mut x = input_for(DType::F32, &geometry);
        check_conv(&x, geometry, filters, 1, packing);
        Scalar::Float(f64::INFINITY).write(DType::F32, x.bytes_mut(), 300 * channels);
        check_conv(&x, geometry, filters, 1, packing);
    }
}

#[test]
fn winograd_is_right_and_keeps_infinities_in_their_windows() {
    let small = image(2, 32, axis(5, 3, 1, 1, [1, 1]), axis(7, 3, 1, 1, [0, 2]));
    let large = image(1, 32, axis(3, 3, 1, 1, [0, 0]), axis(250, 3, 1, 1, [1, 0]));
    let deep = image(1, 144, axis(7, 3, 1, 1, [1, 1]), axis(9, 3, 1, 1, [1, 1]));
    for (packing, filters) in [(Packing::Winograd4, 48), (Packing::Winograd4Taps, 144)] {
        for geometry in [large, deep] {
            check_conv(&input_for(DType::F32, &geometry), geometry, 32, 1, Some(packing));
        }
        let mut x = input_for(DType::F32, &small);
        check_conv(&x, small, filters, 1, Some(packing));
        Scalar::Float(f64::INFINITY).write(DType::F32, x.bytes_mut(), 10 * 32);
        Scalar::Float(f64::NAN).write(DType::F32, x.bytes_mut(), 60 * 32 + 5);
        check_conv(&x, small, filters, 1, Some(packing));
    }

    for planes in [axis(4, 3, 1, 1, [1, 1]), axis(7, 2, 2, 2, [3, 0])] {
        let volume = Geometry { batch: 2, channels: 16, axes: [planes, small.axes[1], small.axes[2]] };
        let mut x = input_for(DType::F32, &volume);
        check_conv(&x, volume, 16, 1, Some(Packing::Winograd4));
        Scalar::Float(f64::INFINITY).write(DType::F32, x.bytes_mut(), 50 * 16);
        check_conv(&x, volume, 16, 1, Some(Packing::Winograd4));
    }

    // Forms that were chosen for one plane serve several.
    let (planes, wide) = (axis(4, 1, 2, 1, [1, 0]), axis(13, 7, 2, 1, [3, 3]));
    for (packing, channels, side) in
        [(Packing::Winograd4Taps, 16, small.axes[1]), (Packing::WinogradStem, 3, wide)]
    {
        let volume = Geometry { batch: 2, channels, axes: [planes, side, side] };
        check_conv(&input_for(DType::F32, &volume), volume, 16, 1, Some(packing));
    }

    let (packing, layout) = (Packing::Winograd4, Layout::contiguous(&[32, 32, 3, 3]).unwrap());
    let mut weights = vec![1f32; layout.len()];
    weights[4000] = f32::INFINITY;
    let mut packed = vec![0; packing.bytes(DType::F32, layout.shape(), 1)];
    assert!(!packing.pack(
        &Cpu::serial(),
        DType::F32,
        &layout,
        1,
        bytemuck::cast_slice(&weights),
        &mut packed
    ));
}

#[test]
fn pooling_is_right() {
    let [inside, padded] = [false, true].map(|count_padding| Pooling::Average { count_padding });
    let kinds = [(Pooling::Max, DType::F32), (Pooling::Max, DType::U8), (Pooling::Max, DType::I8)];
    for (kind, dtype) in
        kinds.into_iter().chain([(inside, DType::F32), (Pooling::Sum, DType::F32), (padded, DType::F64)])
    {
        for channels in [1, 123] {
            let geometry = image(2, channels, axis(7, 3, 2, 1, [1, 1]), axis(6, 2, 1, 2, [1, 0]));
            let mut x = input_for(dtype, &geometry);
            Scalar::Float(f64::NAN).write(dtype, x.bytes_mut(), 8);
            let (pixels, mut expected) = (x.reals(), Vec::new());
            for window in windows(&geometry) {
                expected.extend((0..channels).map(|channel| {
                    let values = window.iter().flatten().map(|pixel| pixels[pixel * channels + channel]);
                    let count = if kind == padded { window.len() } else { values.clone().count() };
                    Complex64::from(match kind {
                        Pooling::Max => {
                            values.reduce(|a, b| if b > a || b.is_nan() { b } else { a }).unwrap()
                        }
                        Pooling::Average { .. } => values.sum::<f64>() / count as f64,
                        Pooling::Sum => values.sum(),
                    })
                }));
            }
            let what = format!("{kind:?} of {channels} {dtype}");
            check(dtype, &expected, &what, |cpu, out| pool(cpu, dtype, &geometry, kind, x.bytes(), out));
        }
    }
}
