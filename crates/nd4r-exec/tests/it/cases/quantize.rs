//! Coded types, quantisation, and products of codes.

use nd4r_array::{Array, DType, Result, Tolerance, prelude::*};
use nd4r_ops::{
    contraction::{Attention, Epilogue},
    elementwise::{Expr, Func},
    quantize::{
        BitCast, BlockMatMul, DequantizePacked, Digits, DynamicQuantize, Granularity, IntegerProduct, Layer,
        Pack, Spread, Unpack, centre, dequantize,
    },
    window::{Conv, Window},
};

use crate::harness::apply;

fn array(dtype: DType, shape: &[usize], values: &[f64]) -> Array {
    Array::from_slice(values, shape).unwrap().cast(dtype).unwrap()
}

/// Bytes of every value, as `dtype`.
fn noise(dtype: DType, shape: &[usize]) -> Array {
    let len = shape.iter().product::<usize>() as u32;
    let bytes = (len..2 * len).map(|at| (at.wrapping_pow(3).wrapping_mul(0x9E37_79B9) >> 24) as u8);
    Array::from_vec(bytes.collect(), shape).unwrap().cast(dtype).unwrap()
}

fn scales(shape: &[usize]) -> Array {
    noise(DType::F32, shape).try_add(9).unwrap().try_div(4096).unwrap()
}

fn one<T: Tensor>(op: impl nd4r_ops::Op, inputs: &[&T]) -> Result<T> {
    Ok(apply(op, inputs)?.remove(0))
}

#[test]
fn coded_types_move_and_convert_but_are_refused_by_other_ops() {
    let x = array(DType::F8E4M3, &[2, 2], &[0.3, -448.0, 17.0, 500.0]);
    check!([x] => x.transpose()?.cast(DType::F32), array(DType::F32, &[2, 2], &[0.3125, 16.0, -448.0, f64::NAN]));
    assert_eq!(x.ravel().unwrap().narrow(0, 1, 3).unwrap().to_string(), "[-448.   16.]");
    refuse!([x] => x.matmul(x), "MatMul is not defined for float8_e4m3fn");
    let x = array(DType::I4, &[3], &[-8.0, 3.0, 7.0]);
    check!([x] => concat([x, &x.try_add(x)?], 0), array(DType::I4, &[6], &[-8.0, 3.0, 7.0, 0.0, 6.0, -2.0]));
    check!([x] => apply(BitCast { dtype: DType::F4E2M1 }, &[x]), array(DType::F4E2M1, &[3], &[-0.0, 1.5, 6.0]));
    refuse!([x] => apply(BitCast { dtype: DType::I8 }, &[x]), "cannot read the 4 bits of int4 as the 8 of int8");
}

#[test]
fn parameters_spread_along_an_axis_or_over_blocks() {
    let (x, list) = (noise(DType::U8, &[2, 3]), array(DType::I4, &[2], &[1.0, -2.0]));
    let along = |axis| Spread { axis, granularity: Granularity::Axis };
    check!([list, x] => apply(along(-2), &[list, x]), list.reshape([2, 1]).unwrap());
    refuse!([list, x] => apply(along(1), &[list, x]), "axis 1 of [2, 3] needs 1 or 3 scales and zero points, found 2");
    let grid = array(DType::F32, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    let blocks = |size| Spread { axis: 1, granularity: Granularity::Blocks(size) };
    check!([grid, x] => apply(blocks(2), &[grid, x]), array(DType::F32, &[2, 3], &[1.0, 1.0, 2.0, 3.0, 3.0, 4.0]));
    refuse!([grid, x] => apply(blocks(3), &[grid, x]), "of shape [2, 1], found [2, 2]");
    refuse!([grid, x] => apply(along(1), &[grid, x]), "without a block size");
}

#[test]
fn a_range_is_found_from_the_data() {
    let found =
        |codes, scale, zero| (codes, array(DType::F32, &[], &[scale]), array(DType::U8, &[], &[zero]));
    let x = array(DType::F32, &[2, 2], &[-10.0, 3.0, 5.0, 500.0]);
    check!([x] => apply(DynamicQuantize, &[x]), found(array(DType::U8, &[2, 2], &[0.0, 7.0, 7.0, 255.0]), 2.0, 5.0));
    let x = noise(DType::F32, &[300, 301]).try_mul(-4).unwrap();
    let codes = noise(DType::U8, &[300, 301]).try_mul(255).unwrap().try_add(255).unwrap();
    check!([x] => apply(DynamicQuantize, &[x]), found(codes.clone(), 4.0, 255.0));
    for (values, scale) in [(&[][..], 1.0), (&[0.0, -0.0], 1.0), (&[1.0, f64::NAN], f64::NAN)] {
        let (x, zeros) =
            (array(DType::F32, &[values.len()], values), Array::zeros(&[values.len()], DType::U8).unwrap());
        check!([x] => apply(DynamicQuantize, &[x]), found(zeros.clone(), scale, 0.0));
    }
}

#[test]
fn integer_layers_equal_those_on_wide_integers() -> Result<()> {
    let window = Window { dilations: [1, 2][..].into(), ..Window::new(&[2, 1], &[1, 2]) };
    for [left, right] in [[DType::U8, DType::I8], [DType::I8, DType::U8]] {
        for (x, w, zeros, groups) in [
            (&[2, 7, 40][..], &[40, 19][..], &[19][..], 0),
            (&[1031], &[1031, 3], &[], 0),
            (&[2, 8, 6, 5], &[18, 8, 3, 3], &[18, 1, 1, 1], 1),
            (&[1, 9, 5, 5], &[6, 3, 2, 3], &[], 3),
        ] {
            let (x, w, x_zero) = (noise(left, x), noise(right, w), noise(left, &[]));
            let middle = Array::scalar(if right == DType::U8 { 128 } else { 0 }, right)?;
            for w_zero in [noise(right, zeros), middle] {
                let (wide, weights) = (one(centre(), &[&x, &x_zero])?, one(centre(), &[&w, &w_zero])?);
                let (layer, expected) = match groups {
                    0 => (Layer::MatMul, wide.matmul(&weights)?),
                    _ => (
                        Layer::Conv { window: window.clone(), groups, bias: false },
                        one(Conv { window: window.clone(), groups, ..Conv::default() }, &[&wide, &weights])?,
                    ),
                };
                let op = IntegerProduct { layer, scaled: false, epilogue: Epilogue::default(), packed: None };
                check!([x, w, x_zero, w_zero] => apply(op.clone(), &[x, w, x_zero, w_zero]), expected);
                let epilogue = Epilogue { addends: 1, activation: Some(Expr::func(Func::Relu)) };
                let (op, scale) =
                    (IntegerProduct { scaled: true, epilogue, ..op }, array(DType::F32, &[], &[0.25]));
                let addend = noise(DType::F32, expected.shape());
                let expected = expected.cast(DType::F32)?.try_div(16)?.try_add(&addend)?.relu()?;
                check!([x, w, x_zero, w_zero, scale, addend] => apply(op.clone(), &[x, w, x_zero, w_zero, scale, scale, addend]), expected);
            }
        }
    }
    let (x, zeros) = (noise(DType::U8, &[3, 3]), noise(DType::U8, &[2]));
    let op =
        IntegerProduct { layer: Layer::MatMul, scaled: false, epilogue: Epilogue::default(), packed: None };
    refuse!([x, zeros] => apply(op.clone(), &[x, x, zeros, zeros]), "scales and zero points, found 2");
    Ok(())
}

/// On AVX2 these are summed in 16 bits, in stretches that the taps and groups must not put out of step.
#[test]
fn convolutions_of_codes_near_their_zero_point_are_exact() -> Result<()> {
    let (window, zero) = (Window::new(&[1, 1], &[1, 1]), Array::scalar(-20, DType::I8)?);
    for (channels, groups, distance) in [(16, 2, 60), (48, 1, 50), (160, 1, 30), (125, 2, 7)] {
        let x = noise(DType::U8, &[1, channels * groups, 3, 5]).less(200)?.if_else(distance, -distance)?;
        let x = x.cast(DType::I8)?.try_add(&zero)?;
        let w = noise(DType::U8, &[18, channels, 3, 3]).less(230)?.if_else(64, -9)?.cast(DType::I8)?;
        let w_zero = noise(DType::I8, &[18, 1, 1, 1]);
        let (wide, weights) = (one(centre(), &[&x, &zero])?, one(centre(), &[&w, &w_zero])?);
        let expected = one(Conv { window: window.clone(), groups, ..Conv::default() }, &[&wide, &weights])?;
        let layer = Layer::Conv { window: window.clone(), groups, bias: false };
        let op = IntegerProduct { layer, scaled: false, epilogue: Epilogue::default(), packed: None };
        check!([x, w, zero, w_zero] => apply(op.clone(), &[x, w, zero, w_zero]), expected);
    }
    Ok(())
}

#[test]
fn products_of_decoded_bytes_are_rewritten() {
    let close = Tolerance::new(1e-5, 1e-3);
    let (x, w, zero, scale) =
        (scales(&[13, 9]), noise(DType::I8, &[9, 9]), noise(DType::I8, &[]), scales(&[9]));
    rewrites_to!([x, w, zero, scale] => {
        let found = apply(DynamicQuantize, &[x])?;
        let sums = one(centre(), &[&found[0], &found[2]])?.matmul(one(centre(), &[w, zero])?)?;
        sums.cast(DType::F32)?.try_mul(found[1].try_mul(scale)?)?.try_add(scale)?.try_add(x)?.tanh()
    }, ["DynamicQuantize", "IntegerMatMul+Add+Add+Tanh"], close);
    let (k, v, zeros, small) = (
        noise(DType::I8, &[9, 9]).flip(0).unwrap(),
        noise(DType::I8, &[9, 5]),
        noise(DType::I8, &[9]),
        scales(&[]),
    );
    rewrites_to!([x, w, k, v, zero, zeros, scale, small] => {
        let found = apply(DynamicQuantize, &[x])?;
        let mut projected = Vec::new();
        for (w, zero, scale) in [(w, zero, scale), (k, zeros, small), (v, zero, small)] {
            let sums = one(centre(), &[&found[0], &found[2]])?.matmul(one(centre(), &[w, zero])?)?;
            projected.push(sums.cast(DType::F32)?.try_mul(found[1].try_mul(scale)?)?);
        }
        apply(Attention::default(), &[&projected[0], &projected[1].transpose()?, &projected[2]])
    }, ["DynamicQuantize", "IntegerMatMul", "Split", "Split", "Split", "Transpose", "Attention"], close);
    let (x, number, down) = (noise(DType::I8, &[13, 9]), scales(&[]), scales(&[9, 1]));
    rewrites_to!([x, w, zero, number, down] => {
        one(dequantize(), &[x, zero, number])?.matmul(one(dequantize(), &[w, zero, down])?.transpose()?)
    }, ["IntegerMatMul"], close);
    // Scales that differ along the depth cannot be taken out of the sum.
    rewrites_to!([x, w, zero, number, down] => {
        one(dequantize(), &[x, zero, number])?.matmul(one(dequantize(), &[w, zero, down])?)
    }, ["Sub+Mul", "MatMul"], close);
    let (x, w, each) =
        (noise(DType::I8, &[1, 9, 4, 4]), noise(DType::I8, &[9, 9, 2, 2]), scales(&[9, 1, 1, 1]));
    rewrites_to!([x, w, zero, number, each, scale] => {
        let (x, w) = (one(dequantize(), &[x, zero, number])?, one(dequantize(), &[w, zero, each])?);
        apply(Conv { bias: true, ..Conv::default() }, &[&x, &w, scale])
    }, ["IntegerConv"], close);
}

#[test]
fn weights_of_a_few_bits_equal_their_expansion() -> Result<()> {
    for (rows, depth, columns, block, bits) in [(1, 300, 70, 32, 4), (9, 17, 1, 16, 2), (8, 290, 18, 128, 8)]
    {
        let blocks = usize::div_ceil(depth, block);
        let unpack = |bytes: &Array, count: usize| {
            let count = Array::scalar(count, DType::I64)?;
            one(Unpack { digits: Digits { radix: 1 << bits, group: 1, axis: 1 } }, &[bytes, &count])?
                .cast(DType::F32)
        };
        let (x, scales) = (scales(&[rows, depth]), scales(&[columns, blocks, 1]));
        let codes = noise(DType::U8, &[columns, blocks * block * bits / 8]);
        let packed_zeros = noise(DType::U8, &[columns, (blocks * bits).div_ceil(8)]);
        let float_zeros = unpack(&packed_zeros, blocks)?.expand_dims(-1)?;
        let weights = unpack(&codes, blocks * block)?
            .reshape([columns, blocks, block])?
            .try_sub(&float_zeros)?
            .try_mul(&scales)?;
        let expected =
            x.matmul(weights.reshape([columns, blocks * block])?.narrow(1, 0, depth as i64)?.transpose()?)?;
        let op = BlockMatMul {
            shape: [depth, columns],
            block,
            bits,
            epilogue: Epilogue::default(),
            packed: false,
        };
        for zeros in [packed_zeros, float_zeros] {
            check!([x, codes, scales, zeros] => apply(op.clone(), &[x, codes, scales, zeros]), expected, Tolerance::new(1e-5, 1e-4));
        }
        refuse!([x, codes, scales] => apply(op.clone(), &[x, codes, scales, codes]), "zero points, found");
    }
    Ok(())
}

#[test]
fn codes_pack_as_in_the_standards_examples() {
    let digits = |radix, group| Digits { radix, group, axis: -1 };
    let rows = array(DType::U8, &[2, 3], &[1.0, 2.0, 3.0, 31.0, 0.0, 16.0]);
    let ternary = array(DType::U8, &[7], &[0.0, 1.0, 2.0, 0.0, 1.0, 1.0, 2.0]);
    for (digits, codes, words) in [
        (digits(32, 1), &rows, array(DType::U8, &[2, 2], &[65.0, 12.0, 31.0, 64.0])),
        (digits(32, 1), &rows, array(DType::U32, &[2, 1], &[3137.0, 16415.0])),
        (digits(3, 5), &ternary, array(DType::U8, &[2], &[102.0, 7.0])),
    ] {
        let (word, count) =
            (words.dtype(), Array::scalar(codes.shape()[codes.rank() - 1], DType::I64).unwrap());
        check!([codes] => apply(Pack { digits, word }, &[codes]), words);
        check!([words, count] => apply(Unpack { digits }, &[words, count]), codes);
    }
    refuse!([rows] => apply(Pack { digits: digits(8, 1), word: DType::U8 }, &[rows]), "the code 31 is out of range");
    refuse!([rows] => apply(Pack { digits: digits(256, 8), word: DType::U8 }, &[rows]), "from 1 to 63 bits");
    let count = array(DType::I64, &[], &[1e18]);
    refuse!([rows, count] => apply(Unpack { digits: digits(3, 5) }, &[rows, count]), "words, but axis -1 has 3");
}

#[test]
fn a_gguf_block_holds_its_low_nibbles_first() {
    let bytes: Vec<u8> = [0x00, 0x40].into_iter().chain((0..16).map(|low| 0xF0 | low)).collect();
    let block = Array::from_vec(bytes, &[18]).unwrap();
    let op = |format: &str, len: usize| DequantizePacked { format: format.into(), shape: [len][..].into() };
    let expected: Vec<f64> = (0..32).map(|at| 2.0 * f64::from(at.min(15) - 8)).collect();
    check!([block] => apply(op("gguf:q4_0", 32), &[block]), array(DType::F32, &[32], &expected));
    refuse!([block] => apply(op("gguf:q4_0", 64), &[block]), "takes bytes of shape [36], found [18]");
    refuse!([block] => apply(op("gguf:iq1_s", 256), &[block]), "\"gguf:iq1_s\" is not supported");
}
