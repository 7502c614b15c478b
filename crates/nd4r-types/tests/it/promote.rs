//! Promotion against tables printed by NumPy 2.4.

use nd4r_types::{DType, Scalar};

/// `np.promote_types`. The first row and the first column, those of `bool`, are also the headings.
const PAIRS: &str = "
    bool u8   u16  u32  u64  i8   i16  i32  i64  f16  f32  f64  c64  c128
    u8   u8   u16  u32  u64  i16  i16  i32  i64  f16  f32  f64  c64  c128
    u16  u16  u16  u32  u64  i32  i32  i32  i64  f32  f32  f64  c64  c128
    u32  u32  u32  u32  u64  i64  i64  i64  i64  f64  f64  f64  c128 c128
    u64  u64  u64  u64  u64  f64  f64  f64  f64  f64  f64  f64  c128 c128
    i8   i16  i32  i64  f64  i8   i16  i32  i64  f16  f32  f64  c64  c128
    i16  i16  i32  i64  f64  i16  i16  i32  i64  f32  f32  f64  c64  c128
    i32  i32  i32  i64  f64  i32  i32  i32  i64  f64  f64  f64  c128 c128
    i64  i64  i64  i64  f64  i64  i64  i64  i64  f64  f64  f64  c128 c128
    f16  f16  f32  f64  f64  f16  f32  f64  f64  f16  f32  f64  c64  c128
    f32  f32  f32  f64  f64  f32  f32  f64  f64  f32  f32  f64  c64  c128
    f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
    c64  c64  c64  c128 c128 c64  c64  c128 c128 c64  c64  c128 c64  c128
    c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128 c128";

/// `np.result_type` of each type with `True`, `1`, `1.0` and `1j`.
const WITH_NUMBERS: &str = "
    bool u8   u16  u32  u64  i8   i16  i32  i64  f16  f32  f64  c64  c128
    i64  u8   u16  u32  u64  i8   i16  i32  i64  f16  f32  f64  c64  c128
    f64  f64  f64  f64  f64  f64  f64  f64  f64  f16  f32  f64  c64  c128
    c128 c128 c128 c128 c128 c128 c128 c128 c128 c64  c64  c128 c64  c128";

/// The type of `np.sqrt` of each type.
const ROOTS: &str = "
    f16  f16  f32  f64  f64  f16  f32  f64  f64  f16  f32  f64  c64  c128";

fn table(text: &str) -> Vec<Vec<DType>> {
    text.trim()
        .lines()
        .map(|row| row.split_whitespace().map(|name| name.parse().unwrap()).collect())
        .collect()
}

fn of_each_type(function: impl Fn(DType) -> DType) -> Vec<DType> {
    table(PAIRS)[0].iter().copied().map(function).collect()
}

#[test]
fn pairs_promote_as_in_numpy() {
    for row in table(PAIRS) {
        assert_eq!(of_each_type(|other| row[0].promote(other)), row);
    }
}

#[test]
fn numbers_count_only_by_their_kind() {
    let numbers = [Scalar::Bool(true), Scalar::Int(1 << 40), Scalar::Float(1e300), Scalar::Complex(0.0, 1.0)];
    for (number, row) in numbers.into_iter().zip(table(WITH_NUMBERS)) {
        assert_eq!(of_each_type(|dtype| dtype.promote_weak(number)), row);
    }
}

#[test]
fn integers_become_the_smallest_float_that_holds_them() {
    assert_eq!(of_each_type(DType::to_float), table(ROOTS)[0]);
}

#[test]
fn bfloat16_promotes_like_float16() {
    assert_eq!(DType::BF16.promote(DType::F16), DType::F32);
    for other in DType::ALL.into_iter().filter(|other| !matches!(other, DType::F16 | DType::BF16)) {
        let like = other.promote(DType::F16);
        let expected = if like == DType::F16 { DType::BF16 } else { like };
        assert_eq!([other.promote(DType::BF16), DType::BF16.promote(other)], [expected; 2]);
    }
}

#[test]
fn names_read_back() {
    for dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse(), Ok(dtype));
    }
    assert!("float".parse::<DType>().unwrap_err().to_string().contains("float32"));
}
