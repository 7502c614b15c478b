//! The radix sort and the searches against the standard library's comparison sort.

use std::cmp::Ordering;

use nd4r_kernels::{
    Cpu, Isa,
    sort::{Order, Sorter, search_sorted},
};
use nd4r_types::{DType, Scalar};

use crate::reduce::{Aligned, noise};

const CARRIERS: [DType; 7] =
    [DType::U32, DType::I32, DType::F32, DType::U64, DType::I64, DType::F64, DType::C128];

/// NumPy's order.
fn compare(a: Scalar, b: Scalar) -> Ordering {
    let key = |x: Scalar| {
        let parts = [x.real(), x.imaginary()];
        (parts.map(f64::is_nan), parts.map(|part| if part.is_nan() { 0.0 } else { part }))
    };
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a.cmp(&b),
        _ => key(a).partial_cmp(&key(b)).unwrap(),
    }
}

/// Random bits, a few special values over and over, a tight cluster with outliers, or a ramp with a rare dip.
fn sample(dtype: DType, len: usize, style: usize) -> Aligned {
    let special = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    let special = |seed: usize| special[noise(seed) as usize % special.len()];
    let mut data = Aligned::of(dtype, len, |at| match style {
        1 => Scalar::Complex(special(at), special(at + len)),
        3 => (if at % 2500 == 128 { 0 } else { at as i64 / 3 }).into(),
        _ if at % 100 == 7 => (noise(at) as i64).into(),
        _ => (noise(at) % 5000).into(),
    });
    if style == 0 {
        for (at, bytes) in data.bytes_mut().chunks_mut(4).enumerate() {
            bytes.copy_from_slice(&noise(at).to_ne_bytes()[..4]);
        }
    }
    data
}

fn scalars(dtype: DType, data: &Aligned) -> Vec<Scalar> {
    (0..data.bytes().len() / dtype.size()).map(|at| Scalar::read(dtype, data.bytes(), at)).collect()
}

fn check(cpu: &Cpu, dtype: DType, [rows, len]: [usize; 2], style: usize, descending: bool) {
    let input = sample(dtype, rows * len, style);
    let x = scalars(dtype, &input);
    let mut expected: Vec<usize> = (0..x.len()).collect();
    for row in expected.chunks_mut(len) {
        row.sort_by(|&a, &b| if descending { compare(x[b], x[a]) } else { compare(x[a], x[b]) });
    }
    for (keep, with_indices) in [(len, false), (len, true), (len / 2, true), (len / 40, true)] {
        let sorter = Sorter::new(cpu, dtype, [rows, len], Order { descending, keep, indices: with_indices });
        let mut values = Aligned::new(rows * keep * dtype.size());
        let mut indices = vec![0; if with_indices { rows * keep } else { 0 }];
        sorter.run(
            input.bytes(),
            values.bytes_mut(),
            &mut indices,
            Aligned::new(sorter.scratch()).bytes_mut(),
        );
        let kept = || expected.chunks(len).flat_map(|row| &row[..keep]);
        let what = format!("{cpu:?} {dtype} {rows} x {len}, style {style}, {keep} kept");
        assert!(kept().zip(&indices).all(|(at, &index)| (at % len) as i64 == index), "{what}");
        assert!(
            kept().zip(scalars(dtype, &values)).all(|(&at, found)| compare(x[at], found).is_eq()),
            "{what}"
        );
        if keep == len {
            let checksum = |data: &Aligned| data.bytes().iter().map(|&byte| u64::from(byte)).sum::<u64>();
            assert_eq!(checksum(&values), checksum(&input), "bits were lost: {what}");
        }
    }
}

#[test]
fn short_rows_sort_stably() {
    for (turn, isa) in Isa::available().into_iter().enumerate() {
        let cpu = Cpu::shared().clone().with_isa(isa);
        for (dtype, style) in CARRIERS.into_iter().flat_map(|dtype| [0, 1, 2, 3].map(|style| (dtype, style)))
        {
            for shape in [[17, 1], [27, 13], [2, 231], [1, 2500]] {
                check(&cpu, dtype, shape, style, (turn + style) % 2 == 1);
            }
        }
    }
}

#[test]
fn long_rows_sort_stably_on_any_threads() {
    let cpus = [Cpu::serial(), Cpu::new(3).unwrap()];
    let cases = [
        (DType::F32, 0),
        (DType::F32, 1),
        (DType::I32, 2),
        (DType::F64, 0),
        (DType::I64, 2),
        (DType::U64, 1),
    ];
    for (turn, (dtype, style)) in cases.into_iter().enumerate() {
        check(&cpus[usize::from(turn % 3 != 1)], dtype, [1, 280_001 / dtype.size()], style, turn == 3);
    }
    check(&cpus[1], DType::F32, [70, 300], 0, false);
}

#[test]
fn searches_find_both_ends_of_equal_runs() {
    for (dtype, len) in CARRIERS.into_iter().flat_map(|dtype| [0, 1, 2, 7, 64].map(|len| (dtype, len))) {
        let values = sample(dtype, 37, 1);
        let mut sorted = scalars(dtype, &sample(dtype, len, 1));
        sorted.sort_by(|&a, &b| compare(a, b));
        for right in [false, true] {
            let (haystack, mut places) = (Aligned::of(dtype, len, |at| sorted[at]), [-1; 37]);
            search_sorted(&Cpu::serial(), dtype, haystack.bytes(), values.bytes(), right, &mut places);
            for (value, place) in scalars(dtype, &values).into_iter().zip(places) {
                let before =
                    |x: &&Scalar| compare(**x, value).is_lt() || right && compare(**x, value).is_eq();
                assert_eq!(place as usize, sorted.iter().filter(before).count());
            }
        }
    }
}
