//! Sparse products against a naive loop.

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_kernels::{
    Cpu, Isa,
    sparse::{Malformed, Pattern, multiply},
};
use nd4r_types::{Complex32, Complex64, Scalar, Stored};

fn product<T: Stored>(
    cpu: &Cpu,
    pattern: Pattern<'_>,
    values: &[T],
    dense: &[T],
    width: usize,
) -> Result<Vec<T>, Malformed> {
    let mut output = vec![T::from_scalar(Scalar::Int(-1)); (pattern.offsets.len() - 1) * width];
    multiply(
        cpu,
        T::DTYPE,
        pattern,
        cast_slice(values),
        cast_slice(dense),
        width,
        cast_slice_mut(&mut output),
    )?;
    Ok(output)
}

/// Small whole numbers make every sum exact.
fn check<T: Stored>(lengths: &[usize], width: usize) {
    const COLUMNS: usize = 23;
    let mut offsets = vec![0];
    lengths.iter().for_each(|&length| offsets.push(offsets[offsets.len() - 1] + length as i64));
    let columns: Vec<_> =
        (0..offsets[lengths.len()]).map(|entry| (entry * 7 % COLUMNS as i64) as i32).collect();
    let number = |seed: usize| Scalar::Complex((seed % 7) as f64 - 3.0, (seed % 3) as f64);
    let values: Vec<_> = (0..columns.len()).map(|entry| T::from_scalar(number(entry))).collect();
    let dense: Vec<_> = (0..COLUMNS * width).map(|place| T::from_scalar(number(place * 5 + 1))).collect();

    let wide = |value: T| Complex64::new(value.into().real(), value.into().imaginary());
    let element = |place: usize| {
        let entries = offsets[place / width] as usize..offsets[place / width + 1] as usize;
        let term =
            |entry: usize| wide(values[entry]) * wide(dense[columns[entry] as usize * width + place % width]);
        T::from_scalar(entries.map(term).sum::<Complex64>().into())
    };
    let expected: Vec<_> = (0..lengths.len() * width).map(element).collect();
    for isa in Isa::available() {
        for cpu in [Cpu::serial(), Cpu::shared().clone()] {
            let found = product(
                &cpu.with_isa(isa),
                Pattern { offsets: &offsets, columns: &columns },
                &values,
                &dense,
                width,
            );
            assert_eq!(found.as_ref(), Ok(&expected), "{} of width {width} on {isa}", T::DTYPE);
        }
    }
}

#[test]
fn products_match_the_naive_loop() {
    let skewed: Vec<_> = (0..90).map(|row| if row == 40 { 5000 } else { row % 5 }).collect();
    for lengths in [&skewed[..], &[64, 0, 65], &[0, 0], &[]] {
        for width in [1, 2, 7, 32, 43] {
            for check in [check::<f32>, check::<f64>, check::<i64>, check::<Complex32>, check::<Complex64>] {
                check(lengths, width);
            }
        }
    }
}

/// One running sum would be off by 1 %.
#[test]
fn a_long_row_stays_accurate() {
    const LEN: usize = 1 << 20;
    let pattern = Pattern { offsets: &[0, LEN as i64], columns: &vec![0; LEN] };
    let sum = product(Cpu::shared(), pattern, &vec![0.1f32; LEN], &[1.0], 1).unwrap()[0];
    assert!((sum / LEN as f32 - 0.1).abs() < 1e-5, "{sum}");
}

#[test]
fn a_malformed_pattern_is_an_error() {
    let patterns: [(&[i64], &[i32]); 5] = [
        (&[0, 2], &[0, 2]),
        (&[0, 2], &[-1, 0]),
        (&[0, 3], &[0, 1]),
        (&[0, 2, 1], &[0, 1]),
        (&[i64::MIN, 2], &[0, 1]),
    ];
    for (offsets, columns) in patterns {
        for width in [1, 3] {
            let found = product(
                Cpu::shared(),
                Pattern { offsets, columns },
                &[1.0f32; 2],
                &vec![1.0; 2 * width],
                width,
            );
            assert_eq!(found, Err(Malformed));
        }
    }
}
