//! Constructors, against NumPy's values.

use nd4r_array::{Array, DType};

#[test]
fn fills_convert_their_value() {
    assert_eq!(Array::ones(&[2, 1], DType::Bool).unwrap(), Array::from([[true], [true]]));
    assert_eq!(Array::full(&[3], 2.9, DType::I8).unwrap(), Array::from([2i8; 3]));
    assert_eq!(Array::full(&[], 2, DType::F32).unwrap(), Array::from(2f32));
    assert_eq!(Array::full(&[0, 2], 2, DType::F32).unwrap().shape(), [0, 2]);
    assert_eq!(Array::full(&[1], 300, DType::U8).unwrap_err().to_string(), "300 is out of range for uint8");
    assert!(Array::ones(&[usize::MAX, 2], DType::U8).is_err());
}

#[test]
fn eye_takes_any_diagonal() {
    assert_eq!(Array::identity(2, DType::I32).unwrap(), Array::from([[1, 0], [0, 1]]));
    assert_eq!(Array::eye(2, 3, 1, DType::I32).unwrap(), Array::from([[0, 1, 0], [0, 0, 1]]));
    assert_eq!(Array::eye(2, 3, -1, DType::I32).unwrap(), Array::from([[0, 0, 0], [1, 0, 0]]));
    for far in [isize::MIN, isize::MAX] {
        assert_eq!(Array::eye(1, 1, far, DType::I32).unwrap(), Array::from([[0]]));
    }
}

#[test]
fn linspace_ends_exactly() {
    let points = Array::linspace(0.0, 1.0, 50, DType::F64).unwrap().to_vec::<f64>().unwrap();
    assert_eq!([points[1], points[49]], [0.02040816326530612, 1.0]);
    assert_eq!(Array::linspace(3.0, 9.0, 1, DType::F64).unwrap(), Array::from([3.0]));
    assert!(Array::linspace(3.0, 9.0, 0, DType::F64).unwrap().is_empty());
    assert_eq!(Array::linspace(-1.0, 1.0, 5, DType::I32).unwrap(), Array::from([-1, -1, 0, 0, 1]));
    assert_eq!(Array::linspace(0.0, 1e-323, 5, DType::F64).unwrap().to_vec::<f64>().unwrap()[2], 5e-324);
    assert_eq!(Array::logspace(0.0, 3.0, 4, 2.0, DType::F32).unwrap(), Array::from([1f32, 2.0, 4.0, 8.0]));
}

#[test]
fn rust_collections_keep_their_shape() {
    assert_eq!(Array::from([[[true; 4]; 3]; 2]).shape(), [2, 3, 4]);
    assert_eq!(Array::from(Vec::<[f32; 3]>::new()).shape(), [0, 3]);
    assert_eq!(Array::from(&[1u8, 2][..]), Array::from_fn(&[2], |index| index[0] as u8 + 1).unwrap());
    let points = vec![[1.0, 2.0]; 5];
    let address = points.as_ptr().addr();
    assert_eq!(Array::from(points).bytes().as_ptr().addr(), address);
}
