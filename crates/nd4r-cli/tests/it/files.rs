//! `convert`, `compare` and `inspect` on files of arrays and pictures.

use std::fs;

use nd4r::{
    array::Csr,
    io::{Archive, load_all, npz, save_all},
    prelude::*,
};

use crate::folder::Folder;

/// A folder in which `x.npy` counts from 0 to 23, with shape `[2, 4, 3]`.
fn counting() -> Folder {
    Folder::holding(&Array::from_vec((0..24u8).collect(), &[2, 4, 3]).unwrap())
}

#[test]
fn an_array_survives_every_format() {
    let folder = counting();
    let chain = ["x.npy", "a.png", "b.ppm", "c.safetensors", "d.npz", "e.npy"];
    for pair in chain.windows(2) {
        folder.expect(&format!("convert {} {}", pair[0], pair[1]), 0, "uint8[2, 4, 3]");
    }
    assert_eq!(fs::read(folder.path("e.npy")).unwrap(), fs::read(folder.path("x.npy")).unwrap());
    folder.expect("convert x.npy w.bin --dtype i16 --big-endian", 0, "int16");
    folder.expect("compare w.bin a.png --raw >i2:2,4,3", 0, "0 of 24 elements differ (int16 against uint8)");
    folder.expect("inspect w.bin --raw uint8:48", 0, "raw weights, uint8[48]");
    folder.expect(
        "convert w.bin y.npy --raw uint8:47",
        2,
        "w.bin: uint8 [47] takes 47 bytes, but there are 48",
    );
    folder.expect("convert x.npy f.npy --order F --npy-version 2 --dtype f32 --big-endian", 0, "");
    folder.expect(
        "inspect f.npy",
        0,
        "NPY, float32[2, 4, 3], 96 B, version 2, big-endian, Fortran order  min 0",
    );
}

#[test]
fn a_file_is_indexed_onto_itself_and_appended_to() {
    let folder = counting();
    folder.expect("convert x.npy y.npy --layout nchw", 0, "uint8[3, 2, 4]");
    folder.expect("convert x.npy y.npy --preprocess yolo --shape 1,3,8,8", 0, "float32[1, 3, 8, 8]");
    folder.expect("convert x.npy x.npy --index -1,::-2,[True,False,True]", 0, "uint8[2, 2]");
    folder.expect("convert x.npy x.npy --index :1 --append", 0, "");
    assert_eq!(folder.load("x.npy"), Array::from([[21u8, 15], [23, 17], [21, 15]]));
}

#[test]
fn a_refused_conversion_leaves_the_output_alone() {
    let folder = counting();
    let before = fs::read(folder.path("x.npy")).unwrap();
    fs::write(folder.path("cut.npy"), &before[..140]).unwrap();
    let zeros = Array::zeros(&[2000, 2000], DType::U8).unwrap();
    npz::save(folder.path("bomb.npz"), &[("zeros", &zeros)], npz::Compression::Deflated).unwrap();
    fs::write(folder.path("bomb.pbm"), [&b"P4 2000 2000\n"[..], &[0; 500_000]].concat()).unwrap();
    for (arguments, words) in [
        ("cut.npy x.npy", "cut.npy: truncated"),
        ("absent.npy x.npy", "absent.npy: "),
        ("bomb.npz x.npy --memory-limit 2MB", "out of memory"),
        ("bomb.pbm x.npy --memory-limit 2MB", "out of memory"),
        ("x.npy x.npy --index 2", "axis 0"),
        ("x.npy x.npy --index [0,", "--index"),
        ("x.npy x.npy --compress", "is for NPZ"),
        ("x.npy x.txt", "the extension"),
        ("x.npy x.pgm", "cannot hold 3 channels"),
    ] {
        folder.expect(&format!("convert {arguments}"), 2, words);
    }
    assert_eq!(fs::read(folder.path("x.npy")).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 4);
}

#[test]
fn archives_go_member_by_member() {
    let (folder, one, two) = (counting(), Array::from([1, 2]), Array::from([1, 3]));
    save_all(folder.path("a.npz"), &[("z", &one), ("y", &two)]).unwrap();
    save_all(folder.path("b.npz"), &[("y", &one), ("z", &one), ("more", &one)]).unwrap();
    folder.expect("convert a.npz a.safetensors", 0, "2 arrays");
    assert_eq!(
        load_all(folder.path("a.safetensors")).unwrap(),
        [("z".into(), one), ("y".into(), two.clone())]
    );
    folder.expect("convert a.npz y.npy", 2, "--member");
    folder.expect("convert a.npz y.npy --member y", 0, "");
    assert_eq!(folder.load("y.npy"), two);
    folder.expect("compare a.npz a.safetensors", 0, "y: 0 of 2");
    folder.expect("compare a.npz b.npz", 1, "y: 1 of 2 elements differ; the worst is at [1]: 3 against 2");
    folder.expect("compare a.npz b.npz --atol 1", 1, "more: only in b.npz");
    folder.expect("compare a.npz b.npz --member z", 0, "");
    folder.expect("inspect a.npz", 0, "NPZ, 2 arrays\n  z: int32[2], 8 B  [1 2]\n  y: ");
    folder.expect("inspect a.npz --member p --member q", 2, "no member \"q\"");
}

#[test]
fn a_sparse_matrix_stays_sparse_in_an_npz() {
    let (folder, places) = (counting(), Array::from([0, 999_999]));
    let matrix = Csr::from_triplets([1_000_000; 2], &places, &places, &Array::from([1.0, 2.0])).unwrap();
    npz::save_sparse(folder.path("m.npz"), &matrix, npz::Compression::Stored).unwrap();
    folder.expect("inspect m.npz", 0, "float64[1000000, 1000000], 8.0 TB, sparse (csr) with 2 stored");
    folder.expect("convert m.npz m.npz", 0, "sparse");
    assert_eq!(
        Archive::open(folder.path("m.npz")).unwrap().read_sparse().unwrap().unwrap().values(),
        matrix.values()
    );
    folder.expect("convert m.npz m.npy", 2, "out of memory");
}

#[test]
fn a_comparison_ends_with_its_verdict() {
    let folder = counting();
    folder.save("a.npy", &Array::from([100.5, f64::NAN]));
    folder.save("b.npy", &Array::from([100.0, f64::NAN]));
    folder.expect("compare a.npy b.npy", 1, "1 of 2 elements differ; the worst is at [0]: 100.5 against 100");
    folder.expect("compare a.npy b.npy --rtol 0.01", 0, "0 of 2");
    folder.expect("compare a.npy b.npy --atol 0.5 --nan-differs", 1, "at [1]: NaN against NaN");
    folder.expect("compare a.npy x.npy", 1, "the shapes differ: [2] against [2, 4, 3]");
    folder.expect("compare a.npy b.npy --atol nan", 2, "--atol");
    folder.expect("compare a.npy absent.npy", 2, "absent.npy");
}

#[test]
fn converting_in_place_loses_no_further_array() {
    let folder = counting();
    let twice = fs::read(folder.path("x.npy")).unwrap().repeat(2);
    folder.write("two.npy", &twice);
    folder.expect("convert two.npy two.npy --dtype int8", 2, "follow its first array");
    assert_eq!(fs::read(folder.path("two.npy")).unwrap(), twice);
}

#[test]
fn a_scipy_matrix_keeps_its_class_and_stays_sparse_in_another_type() {
    let (folder, matrix) = (counting(), Csr::from_dense(&Array::from([[1, 0], [0, 3]])).unwrap());
    npz::save_spmatrix(folder.path("m.npz"), &matrix, npz::Compression::Stored).unwrap();
    folder.expect("convert m.npz m.npz --dtype float32", 0, "sparse float32[2, 2]");
    folder.expect("inspect m.npz", 0, "spmatrix");
}

#[test]
fn members_are_compared_by_name_and_checked_whole() {
    let folder = counting();
    for name in ["a", "b"] {
        save_all(folder.path(&format!("{name}.npz")), &[(name, &folder.load("x.npy"))]).unwrap();
    }
    folder.expect("compare a.npz b.npz", 1, "a: only in a.npz");
    let mut bytes = fs::read(folder.path("a.npz")).unwrap();
    let size = bytes.windows(5).position(|window| window == b"(2, 4").unwrap() + 1;
    bytes[size] = b'1';
    folder.write("a.npz", bytes);
    folder.expect("convert a.npz a.npy", 2, "checksum");
}
