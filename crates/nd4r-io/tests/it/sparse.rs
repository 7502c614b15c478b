use std::io::Cursor;

use nd4r_array::{Array, Csr};
use nd4r_io::{Archive, decode, npz};
use zip::write::SimpleFileOptions;

use crate::{archives::zip_of, assert_refused, npy_of};

type Part<'a> = (&'a str, &'a str, &'a [i8]);

fn file(format: &str, parts: &[Part<'_>]) -> Vec<u8> {
    let member =
        |shape, values: &[i8]| npy_of("'|i1'", shape, &values.iter().map(|&v| v as u8).collect::<Vec<_>>());
    let mut members = vec![
        ("format.npy", npy_of("'|S3'", "()", format.as_bytes())),
        ("shape.npy", member("(2,)", &[2, 4])),
    ];
    members.extend(parts.iter().map(|&(name, shape, values)| (name, member(shape, values))));
    zip_of(&members, SimpleFileOptions::default())
}

#[test]
fn every_scipy_format_gives_the_same_matrix() {
    let dense = Array::from_vec(vec![0i8, 1, 0, 2, 3, 0, 0, 0], &[2, 4]).unwrap();
    let matrix = Csr::from_dense(&dense).unwrap();
    let mut own = Cursor::new(Vec::new());
    npz::write_sparse(&mut own, &matrix, npz::Compression::Stored).unwrap();
    for file in [
        file(
            "csr",
            &[("indptr", "(3,)", &[0, 2, 3]), ("indices", "(3,)", &[3, 1, 0]), ("data", "(3,)", &[2, 1, 3])],
        ),
        file(
            "csc",
            &[
                ("indptr", "(5,)", &[0, 1, 2, 2, 3]),
                ("indices", "(3,)", &[1, 0, 0]),
                ("data", "(3,)", &[3, 1, 2]),
            ],
        ),
        file(
            "coo",
            &[
                ("row", "(4,)", &[1, 0, 0, 1]),
                ("col", "(4,)", &[0, 3, 1, 0]),
                ("data", "(4,)", &[1, 2, 1, 2]),
            ],
        ),
        file("coo", &[("coords", "(2, 3)", &[1, 0, 0, 0, 3, 1]), ("data", "(3,)", &[3, 2, 1])]),
        file(
            "dia",
            &[("offsets", "(3,)", &[-1, 1, 3]), ("data", "(3, 4)", &[3, 9, 9, 9, 9, 1, 0, 9, 9, 9, 9, 2])],
        ),
        file(
            "bsr",
            &[
                ("indptr", "(3,)", &[0, 2, 3]),
                ("indices", "(3,)", &[0, 1, 0]),
                ("data", "(3, 1, 2)", &[0, 1, 0, 2, 3, 0]),
            ],
        ),
        own.into_inner(),
    ] {
        let mut archive = Archive::from_bytes(&file).unwrap();
        assert_eq!(archive.describe("array").unwrap().shape[..], [2, 4]);
        assert_eq!(archive.read_sparse().unwrap().unwrap(), matrix);
        assert_eq!(decode(&file).unwrap(), dense);
    }
}

#[test]
fn broken_matrices_are_refused() {
    let data = ("data", "(1,)", &[1][..]);
    assert_refused(decode(&file("csr", &[data])), "the csr matrix lacks \"indptr\"");
    assert_refused(decode(&file("coo", &[data, ("row", "(1,)", &[0]), ("col", "(1,)", &[4])])), "column");
    assert_refused(decode(&file("dia", &[data, ("offsets", "(1,)", &[0])])), "shape [1]");
    let blocks = [("data", "(1, 1, 1)", &[1][..]), ("indptr", "(3,)", &[0, 2, 1]), ("indices", "(1,)", &[0])];
    assert_refused(decode(&file("bsr", &blocks)), "in order");
}

#[test]
fn other_archives_with_those_names_are_not_sparse() {
    let file = file("rgb", &[("data", "(1,)", &[1])]);
    let mut archive = Archive::from_bytes(&file).unwrap();
    assert_eq!(archive.read_sparse().unwrap(), None);
    assert_eq!(archive.names(), ["format", "shape", "data"]);
}
