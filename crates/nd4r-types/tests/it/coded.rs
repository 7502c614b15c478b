//! The coded types, against the figures of their specifications and a search for the nearest code.

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_types::{DType, DType::*, Scalar, converter};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

/// Each signed float's bits, finite codes, smallest and largest number, and what is beyond that.
const FLOATS: [(DType, usize, usize, f64, f64, f64); 7] = [
    (F4E2M1, 4, 16, 0.5, 6.0, 6.0),
    (F6E2M3, 6, 64, 0.125, 7.5, 7.5),
    (F6E3M2, 6, 64, 0.0625, 28.0, 28.0),
    (F8E4M3, 8, 254, 1.0 / 512.0, 448.0, NAN),
    (F8E4M3Fnuz, 8, 255, 1.0 / 1024.0, 240.0, NAN),
    (F8E5M2, 8, 248, 1.0 / 65536.0, 57344.0, INF),
    (F8E5M2Fnuz, 8, 255, 1.0 / 131072.0, 57344.0, NAN),
];

fn code(value: impl Into<Scalar>, dtype: DType) -> u8 {
    let mut byte = [0];
    value.into().write(dtype, &mut byte, 0);
    byte[0]
}

fn value(code: u8, dtype: DType) -> f64 {
    Scalar::read(dtype, &[code], 0).real()
}

#[test]
fn floats_have_the_ranges_of_their_specifications() {
    for (dtype, bits, finite, least, most, beyond) in FLOATS {
        assert_eq!((dtype.bits(), dtype.largest_coded_float()), (bits, Some(most)));
        assert_eq!((0..1 << bits).filter(|&code| value(code as u8, dtype).is_finite()).count(), finite);
        assert_eq!(value(1, dtype), least);
        for large in [2.0 * most, 1e300, INF] {
            let [up, down] = [large, -large].map(|large| value(code(large, dtype), dtype));
            assert!(up == beyond && down == -beyond || [up, down, beyond].iter().all(|it| it.is_nan()));
        }
        assert_eq!(value(code(NAN, dtype), dtype).is_nan(), beyond != most);
        assert_eq!(dtype.name().parse(), Ok(dtype));
    }
}

#[test]
fn floats_round_to_the_nearest_code_and_ties_to_the_even_one() {
    for (dtype, .., most, _) in FLOATS {
        for low in (0..).take_while(|&code| value(code, dtype) < most) {
            let middle = f64::midpoint(value(low, dtype), value(low + 1, dtype));
            let cases = [(middle.next_down(), low), (middle, low + low % 2), (middle.next_up(), low + 1)];
            for (given, expected) in cases {
                assert_eq!(code(given, dtype), expected, "{given} as {dtype}");
                assert_eq!(value(code(-given, dtype), dtype), -value(expected, dtype), "{given} as {dtype}");
            }
        }
    }
}

#[test]
fn scales_are_powers_of_two() {
    assert!((0..255).all(|code| value(code, F8E8M0) == 2f64.powi(i32::from(code) - 127)));
    let given = [1.0, 1.49, 1.5, 3.0, 1e-300, 0.0, -1.0, INF, NAN];
    assert_eq!(given.map(|it| code(it, F8E8M0)), [127, 127, 128, 129, 0, 255, 255, 255, 255]);
}

#[test]
fn integers_wrap_and_ignore_the_high_bits() {
    assert_eq!([-9, 17, -1].map(|it| value(code(it, I4), I4)), [7.0, 1.0, -1.0]);
    assert_eq!([-2.9, 1.9, 2.0, NAN].map(|it| value(code(it, I2), I2)), [-2.0, 1.0, 0.0, 0.0]);
    assert_eq!([U2, U4, I2, I4].map(|dtype| value(0xAE, dtype)), [2.0, 14.0, -2.0, -2.0]);
    assert_eq!((I4.integer_range(), I4.promote(I8), U2.promote(I4)), (Some(-8..=7), I8, I16));
}

#[test]
fn slices_convert_as_their_elements_do() {
    let codes: Vec<u8> = (0..=255).cycle().take(700).collect();
    for from in DType::CODED {
        for to in DType::ALL.into_iter().chain(DType::CODED).filter(|&to| to != from) {
            let mut words = vec![0u64; 2 * codes.len()];
            let there = &mut cast_slice_mut(&mut words)[..codes.len() * to.size()];
            converter(from, to)(&codes, there);
            let mut expected = [0u64; 2];
            for place in 0..codes.len() {
                Scalar::read(from, &codes, place).write(to, cast_slice_mut(&mut expected), 0);
                let (found, expected) =
                    (Scalar::read(to, there, place), Scalar::read(to, cast_slice(&expected), 0));
                assert!(
                    found == expected || found.real().is_nan() && expected.real().is_nan(),
                    "{from} to {to}"
                );
            }
        }
    }
}
