//! Arrays through a readable format and a binary one.

use bincode::{
    config::standard,
    serde::{decode_from_slice, encode_to_vec},
};
use nd4r_array::{Array, Csr, DType, Layout, Tolerance, compare};
use nd4r_types::Complex64;
use serde::{Serialize, de::DeserializeOwned};

fn both_ways<T: Serialize + DeserializeOwned>(value: &T) -> [T; 2] {
    let (text, bytes) = (serde_json::to_string(value).unwrap(), encode_to_vec(value, standard()).unwrap());
    [serde_json::from_str(&text).unwrap(), decode_from_slice(&bytes, standard()).unwrap().0]
}

#[test]
fn every_type_and_layout_survives() {
    let parts = [0.0, -0.1, 1e-7, 200.0, f64::NAN, f64::INFINITY, -f64::INFINITY, 1e19];
    let values: Array =
        parts.iter().zip(parts.iter().rev()).map(|(&re, &im)| Complex64::new(re, im)).collect();
    let layouts = [
        Layout::contiguous(&[2, 4]),
        Layout::new(&[3, 2], &[-1, 4], 2),
        Layout::contiguous(&[]),
        Layout::contiguous(&[0, 3]),
    ];
    for dtype in DType::ALL {
        for layout in layouts.clone() {
            let array = values.to_dtype(dtype).unwrap().with_layout(layout.unwrap()).unwrap();
            for copy in both_ways(&array) {
                assert_eq!(copy.dtype(), dtype);
                assert!(compare(&copy, &array, Tolerance::EXACT).unwrap().matches(), "{copy:?} {array:?}");
            }
        }
    }
}

/// The shortest digits of the second number, read as `f64` and then narrowed, give its neighbour.
#[test]
fn single_precision_keeps_every_bit() {
    let array = Array::from([-0.0, 7.038531e-26, f32::MAX, f32::from_bits(1)]);
    assert!(both_ways(&array).iter().all(|copy| copy.bytes() == array.bytes()));
}

#[test]
fn binary_elements_are_little_endian_bytes() {
    let bytes = encode_to_vec(Array::from([0x0102u16, 0x0304]), standard()).unwrap();
    assert_eq!(bytes, b"\x06uint16\x01\x02\x04\x02\x01\x04\x03");
}

#[test]
fn bad_text_is_refused() {
    let cases = [
        ("float", "[1]", "[1]", "not an element type"),
        ("int8", "[2]", "[1]", "needs 2 elements"),
        ("int8", "[1000000000000]", "[]", "needs 1000000000000 elements"),
        ("int8", "[4294967296, 4294967296]", "[]", "more elements than can be addressed"),
        ("int8", "[2]", "[1, 128]", "element 1 is 128"),
        ("int8", "[1]", "[1.5]", "element 0 is 1.5"),
        ("bool", "[1]", "[1]", "element 0 is 1"),
        ("float32", "[1]", "[[1, 2]]", "float32 cannot hold"),
        ("float32", "[1]", r#"["1"]"#, "expected a boolean, a number"),
        ("complex64", "[1]", "[[1]]", "pair of real numbers"),
    ];
    for (dtype, shape, data, words) in cases {
        let text = format!(r#"{{"data": {data}, "shape": {shape}, "dtype": "{dtype}"}}"#);
        let error = serde_json::from_str::<Array>(&text).unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn bad_bytes_are_refused() {
    let cases: [(&[u8], &str); 3] = [
        (b"\x04bool\x01\x01\x01\x02", "other than 0 and 1"),
        (b"\x05int16\x01\x01\x03abc", "3 bytes are not"),
        (b"\x05int16\x01\x02\x02ab", "needs 2 elements"),
    ];
    for (bytes, words) in cases {
        let error = decode_from_slice::<Array, _>(bytes, standard()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_sparse_matrix_survives_and_is_checked() {
    let matrix = Csr::from_dense(&Array::from([[0.0, 1.5], [2.0, 0.0]])).unwrap();
    assert_eq!(both_ways(&matrix), [matrix.clone(), matrix.clone()]);
    let narrowed = serde_json::to_string(&matrix).unwrap().replace("[2,2]", "[2,1]");
    assert!(serde_json::from_str::<Csr>(&narrowed).unwrap_err().to_string().contains("outside 0..1"));
}

#[test]
#[cfg(feature = "ops")]
fn a_saved_generator_goes_on_where_it_was() {
    let mut random = nd4r_array::Philox::new(u64::MAX);
    let first = random.permutation(20).unwrap();
    let (copies, second) = (both_ways(&random), random.permutation(20).unwrap());
    assert_ne!(first, second);
    assert_eq!(copies.map(|mut copy| copy.permutation(20).unwrap()), [second.clone(), second]);
}
