//! Conversions against NumPy's `astype` and the definition of rounding.

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_types::{Bool, Complex32, Complex64, DType, Error, Scalar, Stored, bf16, converter, f16};
use proptest::prelude::*;

fn cast<A: Stored, B: Stored>(source: &[A]) -> Vec<B> {
    let mut target = vec![B::default(); source.len()];
    converter(A::DTYPE, B::DTYPE)(cast_slice(source), cast_slice_mut(&mut target));
    target
}

#[test]
fn integers_wrap() {
    assert_eq!(cast::<i64, u8>(&[-1, 256, 300]), [255, 0, 44]);
    assert_eq!(cast::<u64, i16>(&[u64::MAX, 1 << 15]), [-1, i16::MIN]);
    assert_eq!(cast::<i8, u64>(&[-2]), [u64::MAX - 1]);
}

#[test]
fn floats_are_cut_toward_zero_and_then_wrap() {
    assert_eq!(cast::<f64, u8>(&[-1.9, 255.9, 256.0, -129.0]), [255, 255, 0, 127]);
    assert_eq!(cast::<f64, i8>(&[-1.9, 200.5]), [-1, -56]);
    assert_eq!(cast::<f64, u32>(&[-1.0, 3e9]), [u32::MAX, 3_000_000_000]);
    assert_eq!(cast::<f64, u64>(&[-1.0, 1e19]), [u64::MAX, 10u64.pow(19)]);
}

#[test]
fn what_numpy_leaves_undefined_saturates() {
    assert_eq!(cast::<f32, i32>(&[f32::NAN, f32::INFINITY, -1e30]), [0, i32::MAX, i32::MIN]);
}

#[test]
fn anything_but_zero_is_true() {
    assert_eq!(cast::<f32, Bool>(&[0.0, -0.0, 0.1, f32::NAN]), [0, 0, 1, 1].map(Bool));
    assert_eq!(cast::<i32, Bool>(&[256]), [Bool(1)]);
    assert_eq!(cast::<Complex32, Bool>(&[Complex32::I]), [Bool(1)]);
    assert_eq!(cast::<Bool, f32>(&[Bool(0), Bool(7)]), [0.0, 1.0]);
}

#[test]
fn an_imaginary_part_is_dropped_or_zero() {
    assert_eq!(cast::<Complex64, i32>(&[Complex64::new(2.5, 9.0)]), [2]);
    assert_eq!(cast::<i8, Complex32>(&[-3]), [Complex32::new(-3.0, 0.0)]);
}

#[test]
fn large_integers_round_once() {
    assert_eq!(cast::<i64, f32>(&[(1 << 60) + (1 << 36) + 1]), [((1u64 << 60) + (1 << 37)) as f32]);
    assert_eq!(cast::<i32, f16>(&[65_519, 65_520]), [f16::MAX, f16::INFINITY]);
}

/// Going through `f32` would turn a near tie into a tie, and round half of these the wrong way.
#[test]
fn half_floats_round_once() {
    fn check<T: Stored>(finite: u16) {
        let value = |bits: u16| Scalar::read(T::DTYPE, &bits.to_ne_bytes(), 0).real();
        for below in 0..finite {
            let tie = value(below).midpoint(value(below + 1));
            let found = cast::<f64, T>(&[tie.next_down(), tie, tie.next_up(), -tie.next_up()]);
            let expected = [below, below.next_multiple_of(2), below + 1, (below + 1) | 0x8000];
            assert_eq!(cast_slice::<T, u16>(&found), expected, "{} around {tie}", T::DTYPE);
        }
    }
    check::<f16>(f16::MAX.to_bits());
    check::<bf16>(bf16::MAX.to_bits());
    assert_eq!(cast::<f64, f16>(&[1e300, 1e-300]), [f16::INFINITY, f16::ZERO]);
    assert!(cast::<f64, bf16>(&[f64::NAN])[0].is_nan());
}

#[test]
fn an_integer_must_fit() {
    assert_eq!(Scalar::Int(256).check_fits(DType::U8), Err(Error::OutOfRange(256, DType::U8)));
    assert_eq!(Scalar::Int(-128).check_fits(DType::I8), Ok(()));
    assert_eq!(Scalar::from(u64::MAX).dtype(), DType::U64);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn slices_convert_as_single_elements_do(words: [u64; 38]) {
        const LEN: usize = 19;
        for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
            let (source, mut target) = (&cast_slice(&words)[..LEN * from.size()], [0u64; 2 * LEN]);
            let target = &mut cast_slice_mut(&mut target)[..LEN * to.size()];
            converter(from, to)(source, target);
            for position in 0..LEN {
                let mut cell = [0; 16];
                Scalar::read(from, source, position).write(to, &mut cell, 0);
                let (found, expected) = (Scalar::read(to, target, position), Scalar::read(to, &cell, 0));
                prop_assert!(found == expected || found.to_string() == expected.to_string(), "{from} to {to}");
            }
        }
    }
}
