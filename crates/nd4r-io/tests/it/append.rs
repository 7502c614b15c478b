use std::{fs, thread};

use nd4r_array::ArrayView;
use nd4r_io::{load, npy::append, save};
use nd4r_types::DType;

use crate::{assert_refused, counting, npy_file, npy_of};

fn column(values: &[i16]) -> ArrayView<'_> {
    ArrayView::from_slice(values, &[values.len(), 1]).unwrap()
}

#[test]
fn a_header_without_room_is_rewritten_and_the_byte_order_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    fs::write(&path, npy_of("'>i2'", "(1,1)", &[1, 0])).unwrap();
    append(&path, &column(&[2; 10])).unwrap();
    append(&path, &column(&[3])).unwrap();
    assert_eq!(load(&path).unwrap().to_vec::<i16>().unwrap(), [&[256][..], &[2; 10], &[3]].concat());
    assert!(fs::read(&path).unwrap().ends_with(&[0, 2, 0, 3]));
}

#[test]
fn what_an_interrupted_append_left_is_ignored_and_then_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    append(&path, &column(&[1, 2])).unwrap();
    fs::write(&path, [fs::read(&path).unwrap(), vec![9; 7]].concat()).unwrap();
    assert_eq!(load(&path).unwrap().view(), column(&[1, 2]));
    append(&path, &column(&[3])).unwrap();
    assert_eq!(load(&path).unwrap().view(), column(&[1, 2, 3]));
    assert_eq!(fs::metadata(&path).unwrap().len(), 128 + 6);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_larger_than_memory_grows() {
    const ROWS: u64 = 1 << 39;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let header = format!("{{'descr': '<i2', 'fortran_order': False, 'shape': ({ROWS}, 1), }}");
    fs::write(&path, npy_file(&format!("{header:117}\n"), &[])).unwrap();
    // A hole, which takes no space.
    fs::OpenOptions::new().write(true).open(&path).unwrap().set_len(128 + 2 * ROWS).unwrap();
    append(&path, &column(&[1, 2])).unwrap();
    assert_eq!(
        nd4r_io::Archive::open(&path).unwrap().describe("x").unwrap().shape[..],
        [ROWS as usize + 2, 1]
    );
    assert_refused(load(&path), "out of memory");
}

#[test]
fn threads_take_turns() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("x.npy");
    thread::scope(|scope| {
        for value in 0..4 {
            scope.spawn(move || append(path, &column(&[value; 2])).unwrap());
        }
    });
    let mut values = load(path).unwrap().to_vec::<i16>().unwrap();
    values.sort_unstable();
    assert_eq!(values, [0, 0, 1, 1, 2, 2, 3, 3]);
}

#[test]
fn rows_that_do_not_fit_leave_the_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    save(&path, &column(&[1])).unwrap();
    let good = fs::read(&path).unwrap();
    for (file, cause) in [
        (npy_of("'<i2'", "(0, 2)", &[]), "cannot append int16 [1, 1] to int16 [0, 2]"),
        (npy_of("'<f2'", "(0, 1)", &[]), "to float16"),
        (npy_of("'<i2'", "()", &[0, 0]), "to int16 []"),
        (npy_of("'<i2'", "(9, 1)", &[0, 0]), "truncated"),
        (npy_file("{'descr': '<i2', 'fortran_order': True, 'shape': (0, 1)}", &[]), "Fortran"),
        (good.repeat(2), "another array follows"),
        (b"some notes".to_vec(), "expected NPY"),
    ] {
        fs::write(&path, &file).unwrap();
        assert_refused(append(&path, &column(&[1])), cause);
        assert_eq!(fs::read(&path).unwrap(), file);
    }
    assert_refused(append(&path, &counting(&[], DType::I16)), "rank 0");
}
