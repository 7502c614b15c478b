//! Files are built here byte by byte from their specifications, and never by the code under test.

mod append;
mod archives;
mod jpeg;
mod netpbm;
mod npy;
mod png;
#[cfg(unix)]
mod replace;
mod sparse;

use std::fmt::Debug;

use nd4r_array::Array;
use nd4r_types::DType;

/// The numbers 0, 1, 2 and so on, in row-major order.
fn counting(shape: &[usize], dtype: DType) -> Array {
    let len = shape.iter().product::<usize>() as i64;
    Array::from_vec((0..len).collect(), shape).unwrap().to_dtype(dtype).unwrap()
}

/// An NPY file of version 1 with this header text, unpadded.
fn npy_file(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn npy_of(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_file(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n"), data)
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: nd4r_io::Result<T>, cause: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}

#[track_caller]
fn assert_picture<T: nd4r_types::Element>(file: &[u8], shape: [usize; 3], pixels: &[T]) {
    let picture = nd4r_io::decode(file).unwrap();
    assert_eq!((picture.shape(), picture.as_slice::<T>().unwrap()), (&shape[..], pixels));
    let header = nd4r_io::Archive::from_bytes(file).unwrap().describe("array").unwrap();
    assert_eq!((header.dtype, &header.shape[..]), (T::DTYPE, &shape[..]));
}

/// No start of the file that is shorter than `len` may pass for it, and no changed byte may cause a panic.
#[track_caller]
fn assert_damage_is_survived(file: &[u8], len: usize) {
    let read = |bytes: &[u8]| nd4r_io::Archive::from_bytes(bytes)?.read_all();
    for cut in 0..len {
        assert!(read(&file[..cut]).is_err(), "{cut} of {} bytes passed", file.len());
    }
    for (at, change) in (0..file.len()).flat_map(|at| [(at, 1), (at, 0x0c)]) {
        let mut damaged = file.to_vec();
        damaged[at] ^= change;
        let _ = read(&damaged);
    }
}

/// EXIF data that holds an orientation, after another tag.
fn exif(orientation: u16, little: bool) -> Vec<u8> {
    let short = |value: u16| if little { value.to_le_bytes() } else { value.to_be_bytes() };
    let long = |value: u32| if little { value.to_le_bytes() } else { value.to_be_bytes() };
    let entry = |tag, value| [&short(tag)[..], &short(3), &long(1), &short(value), &[0, 0]].concat();
    let mark = if little { b"II" } else { b"MM" };
    [&mark[..], &short(42), &long(8), &short(2), &entry(0x100, 9), &entry(0x112, orientation), &long(0)]
        .concat()
}
