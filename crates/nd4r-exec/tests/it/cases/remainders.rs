//! Element-wise loops that step by less than a chunk must still see every element of the last one.

use nd4r_array::{Array, DType, prelude::*};

#[test]
fn every_element_of_a_short_array_counts() {
    for len in 1..=33 {
        let whole: Array = (0..len).map(f64::from).collect();
        let (complex, halves) = (whole.to_dtype(DType::C128).unwrap(), &whole + 0.5);
        check!([complex, halves] => Ok([complex.abs()?, halves.floor()?]), [whole.clone(), whole.clone()]);
    }
}
