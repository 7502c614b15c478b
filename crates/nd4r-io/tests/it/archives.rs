use std::io::{Cursor, Write};

use nd4r_array::ArrayView;
use nd4r_io::{Archive, Format, decode, encode, load_all, npz, safetensors, save, save_all};
use nd4r_types::DType;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use crate::{assert_damage_is_survived, assert_refused, counting, npy_of};

pub fn zip_of(members: &[(&str, Vec<u8>)], options: SimpleFileOptions) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn safetensors_of(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn any_names_keep_their_order() {
    let names = ["z", "a/../b", "", "Z", "/", "x.npy", "名前 \"q\"\n", "c:\\d", "file"];
    let arrays: Vec<_> = DType::ALL[..names.len()].iter().map(|&dtype| counting(&[3], dtype)).collect();
    let members: Vec<(&str, &ArrayView<'_>)> =
        names.into_iter().zip(arrays.iter().map(|array| &**array)).collect();
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.npz", "a.SafeTensors", "deflated.npz"].map(|name| folder.path().join(name));
    paths[..2].iter().for_each(|path| save_all(path, &members).unwrap());
    npz::save(&paths[2], &members, npz::Compression::Deflated).unwrap();
    for path in &paths {
        let (found_names, found): (Vec<_>, Vec<_>) = load_all(path).unwrap().into_iter().unzip();
        assert_eq!((&found_names[..], &found), (&names.map(String::from)[..], &arrays));
        assert_refused(save_all(path, &[members[0], members[0]]), "given twice");
        assert_refused(nd4r_io::load(path), "expected one array, found 9");
        save_all(path, &[]).unwrap();
        assert_eq!(load_all(path).unwrap(), []);
    }
    assert_refused(save_all(folder.path().join("a.npy"), &members), "holds one array");
    assert_refused(save(folder.path().join("a.txt"), &arrays[0]), "a.txt: the extension");
}

#[test]
fn an_unreadable_member_does_not_block_the_rest() {
    let members = [
        ("objects.npy", npy_of("'|O'", "(1,)", b"\x80\x04")),
        ("folder/", vec![]),
        ("notes.txt", b"hello, world".to_vec()),
        ("short.npy", npy_of("'<f8'", "(1000000000000,)", &[0; 8])),
        ("good.npy", npy_of("'|u1'", "(3,)", &[0, 1, 2])),
    ];
    for (method, zip64) in
        [CompressionMethod::Stored, CompressionMethod::Deflated].map(|m| [(m, false), (m, true)]).concat()
    {
        let file =
            zip_of(&members, SimpleFileOptions::default().compression_method(method).large_file(zip64));
        let mut archive = Archive::from_bytes(&file).unwrap();
        assert_eq!(archive.names(), ["objects", "notes.txt", "short", "good"]);
        assert_refused(archive.read("objects"), "member \"objects\": object arrays");
        assert_refused(archive.read("notes.txt"), "expected NPY");
        assert_refused(archive.describe("short"), "truncated");
        assert_refused(archive.read("absent"), "no member \"absent\" among [\"objects\"");
        assert_eq!(archive.read("good").unwrap(), counting(&[3], DType::U8));
    }
}

#[test]
fn damaged_archives_are_refused() {
    let member = [("x.npy", npy_of("'|u1'", "(4,)", b"data"))];
    let mut file =
        zip_of(&member, SimpleFileOptions::default().compression_method(CompressionMethod::Stored));
    assert_damage_is_survived(&file, file.len());
    let data = file.windows(4).position(|window| window == b"data").unwrap();
    file[data] ^= 1;
    assert_refused(decode(&file), "checksum");
    let file = zip_of(&member, SimpleFileOptions::default().large_file(true));
    assert_damage_is_survived(&file, file.len());
}

#[test]
fn safetensors_are_written_aligned_and_read_lazily() {
    let (bytes, floats) = (counting(&[3], DType::U8), counting(&[], DType::F32));
    let mut file = Vec::new();
    safetensors::write(&mut file, &[("b", &bytes), ("f", &floats)], &[("format", "pt")]).unwrap();
    let len = u64::from_le_bytes(file[..8].try_into().unwrap()) as usize;
    let expected = serde_json::json!({
        "__metadata__": {"format": "pt"},
        "b": {"dtype": "U8", "shape": [3], "data_offsets": [4, 7]},
        "f": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]},
    });
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&file[8..][..len]).unwrap(), expected);
    assert_eq!((len % 8, &file[8 + len..]), (0, &[0, 0, 0, 0, 0, 1, 2][..]));
    assert_eq!(Archive::from_bytes(&file).unwrap().metadata(), [("format".into(), "pt".into())]);
    assert_damage_is_survived(&file, file.len());

    let header = r#"{"tiny": {"dtype": "F4", "shape": [1], "data_offsets": [0, 1]},
        "odd": {"dtype": "BF16", "shape": [2], "data_offsets": [1, 5]},
        "wrong": {"dtype": "F32", "shape": [2], "data_offsets": [5, 1]},
        "far": {"dtype": "U8", "shape": [1000000000000], "data_offsets": [9, 1000000000009]}}"#;
    let file = safetensors_of(header, &[0, 0, 0, 0x80, 0x3f]);
    let mut archive = Archive::from_bytes(&file).unwrap();
    assert_eq!(archive.read("odd").unwrap(), counting(&[2], DType::BF16));
    assert_refused(archive.read("tiny"), "\"F4\" is not supported");
    assert_refused(archive.read("wrong"), "takes 8 bytes");
    assert_refused(archive.read("far"), "truncated");
    assert_refused(encode(Format::Safetensors, &[("z", &counting(&[1], DType::C128))]), "complex128");
    assert_refused(encode(Format::Safetensors, &[("__metadata__", &bytes)]), "reserves");
}

#[test]
fn small_types_are_saved_where_the_format_has_them() {
    for (dtype, name) in [(DType::F8E4M3, "\"F8_E4M3\""), (DType::F8E5M2Fnuz, "\"F8_E5M2FNUZ\"")] {
        let array = counting(&[3], dtype);
        let file = encode(Format::Safetensors, &[("x", &array)]).unwrap();
        assert!(String::from_utf8_lossy(&file).contains(name));
        assert_eq!(Archive::from_bytes(&file).unwrap().read("x").unwrap(), array);
        assert_refused(encode(Format::Npz, &[("x", &array)]), "NPY has no type for float8");
    }
    assert_refused(encode(Format::Safetensors, &[("x", &counting(&[2], DType::I4))]), "which is int4");
}

#[test]
fn a_header_length_may_spell_another_signature() {
    let start = safetensors_of(&format!("{{}}{}", " ".repeat(0x0a_3550 - 2)), &[]);
    assert!(start.starts_with(b"P5\n"));
    assert_eq!(Format::detect(&start), Some(Format::Safetensors));
}

#[test]
fn running_out_of_room_anywhere_is_an_error() {
    type Writer = fn(Cursor<&mut [u8]>, &ArrayView<'_>) -> nd4r_io::Result<()>;
    let writers: [Writer; 4] = [
        |room, array| npz::write(room, &[("a", array), ("b", array)], npz::Compression::Stored),
        |room, array| npz::write(room, &[("a", array), ("b", array)], npz::Compression::Deflated),
        |room, array| safetensors::write(room, &[("a", array)], &[]),
        |room, array| nd4r_io::picture::write(room, Format::Png, array),
    ];
    let array = counting(&[2, 3], DType::U8);
    for write in writers {
        let mut room = [0; 600];
        let len = (0..room.len()).find(|&len| write(Cursor::new(&mut room[..len]), &array).is_ok()).unwrap();
        let read = Archive::from_bytes(&room[..len]).unwrap().read_all().unwrap();
        assert_eq!(read[0].1.bytes(), array.bytes());
    }
}
