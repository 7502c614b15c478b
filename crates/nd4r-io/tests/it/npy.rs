use std::{fs, io::Read};

use nd4r_array::{Array, ArrayView};
use nd4r_indexing::Layout;
use nd4r_io::{
    ByteOrder, Cause, decode, load,
    npy::{self, Header, Order, Reader},
    raw, save,
};
use nd4r_types::DType;

use crate::{assert_damage_is_survived, assert_refused, counting, npy_file, npy_of};

const CODES: [&str; 15] =
    ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "V2", "f4", "f8", "c8", "c16"];

fn permuted(array: &Array, order: &[usize]) -> Array {
    array.clone().with_layout(array.layout().permute(order).unwrap()).unwrap()
}

fn written(array: &ArrayView<'_>, header: &Header) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write_with(&mut bytes, array, header).unwrap();
    bytes
}

/// The elements as a file holds them, one at a time.
fn stored(array: &Array, header: &Header) -> Vec<u8> {
    let reversed: Vec<usize> = (0..array.rank()).rev().collect();
    let array = if header.order == Order::Fortran { permuted(array, &reversed) } else { array.clone() };
    let mut bytes = vec![0; array.len() * header.dtype.size()];
    array.scalars().enumerate().for_each(|(at, value)| value.write(header.dtype, &mut bytes, at));
    if header.byte_order != ByteOrder::NATIVE {
        bytes.chunks_mut(header.dtype.real().size()).for_each(<[u8]>::reverse);
    }
    bytes
}

#[test]
fn every_type_order_version_and_rank_goes_both_ways() {
    let shapes = [("()", &[][..]), ("(5,)", &[5]), ("(0, 3)", &[0, 3]), ("(2, 1, 3, 4)", &[2, 1, 3, 4])];
    for (dtype, code) in DType::ALL.into_iter().zip(CODES) {
        for ((tuple, shape), case) in
            shapes.into_iter().flat_map(|shape| (0..12).map(move |case| (shape, case)))
        {
            let (byte_order, mark) = [(ByteOrder::Little, '<'), (ByteOrder::Big, '>')][case % 2];
            let (order, flag) = [(Order::C, "False"), (Order::Fortran, "True")][case / 2 % 2];
            let (version, mark) = (case as u8 / 4 + 1, if dtype.size() == 1 { '|' } else { mark });
            let header = Header { dtype, byte_order, order, shape: shape.into(), version };
            let text = format!("{{'descr': '{mark}{code}', 'fortran_order': {flag}, 'shape': {tuple}, }}");
            let (array, width) = (counting(shape, dtype), if version == 1 { 2 } else { 4 });
            let text = format!("{text:0$}\n", 128 - 9 - width);
            let start =
                [b"\x93NUMPY", &[version, 0][..], &text.len().to_le_bytes()[..width], text.as_bytes()];
            let file = [start.concat(), stored(&array, &header)].concat();
            assert_eq!(decode(&file).unwrap(), array, "{text}");
            assert_eq!(written(&array, &header), file, "{text}");
        }
    }
}

#[test]
fn headers_from_other_writers_are_read() {
    let long = format!("{{'descr': '<i2', 'fortran_order': False, 'shape': (2, 1), }}{:20000}\n", "");
    for header in [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }\n",
        "{u'descr': u'<i2', u'fortran_order': False, u'shape': (2, 1)}",
        "{\"shape\":[2,1,],\"fortran_order\":False,\"descr\":\"<h\"}\0\0",
        " { 'fortran_order' : 0 ,\n\t'descr' : '<int16' , 'shape' : ( 2 , 1 ) } \r\n",
        &long,
    ] {
        let file = npy_file(header, &[7, 0, 0, 1]);
        assert_eq!(decode(&file).unwrap(), Array::from_vec(vec![7i16, 256], &[2, 1]).unwrap());
        assert_eq!(Header::parse(&file[..file.len() - 4]).unwrap().1, file.len() - 4);
    }
}

#[test]
fn codes_count_bytes_and_not_bits() {
    for (text, dtype) in
        [("b", DType::I8), ("b1", DType::Bool), ("u8", DType::U64), ("=i8", DType::I64), ("?", DType::Bool)]
    {
        assert_eq!(npy::parse_type_string(text).unwrap(), (dtype, ByteOrder::NATIVE));
    }
    assert_refused(npy::parse_type_string("<f16"), "long doubles");
    assert_refused(npy::parse_type_string("é"), "unknown");
}

#[test]
fn any_byte_but_zero_is_true() {
    let flags = decode(&npy_of("'|b1'", "(3,)", &[0, 1, 255])).unwrap();
    assert_eq!(flags.as_slice::<bool>().unwrap(), [false, true, true]);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let rank_33 = format!("({})", "1, ".repeat(33));
    for (descr, shape, cause) in [
        ("'|O'", "(1,)", "pickle is never run"),
        ("'<U3'", "(1,)", "string arrays"),
        ("[('x', '<f4'), ('y', '<f4')]", "(1,)", "record arrays"),
        ("'<M8[ns]'", "(1,)", "dates"),
        ("'<f4'", "(-1,)", "expected the size of an axis"),
        ("'<f4'", "(99999999999999999999999,)", "expected the size of an axis"),
        ("'<f4'", "(4294967296, 4294967296)", "more elements than can be addressed"),
        ("'<f4'", "(1000000000000,)", "needs 4000000000000 bytes, but only 8 follow"),
        ("'<f4'", &rank_33, "rank"),
        ("'<f4'", "(1,), 'x': 1", "unknown key"),
    ] {
        assert_refused(decode(&npy_of(descr, shape, &[0; 8])), cause);
    }
    assert_refused(decode(&npy_file("{'descr': '<f4'}", &[])), "lacks the key");
    assert_refused(decode(b"\x93NUMPY\x04\x00\0\0\0\0"), "found 4.0");
    assert_refused(decode(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"), "truncated: the header");
    assert_refused(decode(b"\x80\x04\x95 pickled"), "pickle");
    assert_refused(decode(b""), "found no data");
    assert_refused(load("missing/x.npy"), "missing/x.npy: ");
    let file = npy_of("'>f4'", "(2, 3)", &[1; 24]);
    assert_damage_is_survived(&file, file.len());
}

#[test]
fn a_stream_is_not_trusted_either() {
    let read = |shape| Reader::new(&npy_of("'|u1'", shape, &[0; 100_000])[..])?.read();
    assert_refused(read("(30000000,)"), "only 100000 follow");
    assert!(matches!(read("(1000000000000000,)").unwrap_err().cause(), Cause::Memory(_)));
}

#[test]
fn arrays_follow_one_another_in_a_stream() {
    let (arrays, mut bytes) = ([counting(&[700, 500], DType::I32), counting(&[], DType::F64)], Vec::new());
    arrays.iter().for_each(|array| npy::write(&mut bytes, array).unwrap());
    let mut stream = bytes[..5].chain(&bytes[5..]);
    for array in arrays {
        assert_eq!(Reader::new(&mut stream).unwrap().read().unwrap().bytes(), array.bytes());
    }
}

#[test]
fn channels_move_and_types_convert_while_loading() {
    for (shape, order) in [[2, 4, 5, 3], [1, 4, 1, 3]]
        .into_iter()
        .flat_map(|shape| [(shape, Order::C), (shape, Order::Fortran)])
    {
        let array = counting(&shape, DType::U16);
        let file = written(&array, &Header { order, byte_order: ByteOrder::Big, ..Header::of(&array) });
        let open = || Reader::new(&file[..]).unwrap();
        let nchw = open().nhwc_to_nchw().unwrap().read().unwrap();
        assert!(nchw.layout().is_contiguous());
        assert_eq!(nchw, permuted(&array, &[0, 3, 1, 2]));
        let nhwc = open().nchw_to_nhwc().unwrap().read_as(DType::F32).unwrap();
        assert_eq!(nhwc, permuted(&counting(&shape, DType::F32), &[0, 2, 3, 1]));
        assert_refused(
            open().read_into(&mut counting(&[3], DType::U16).view_mut().unwrap()),
            "expected shape [3]",
        );
    }
    assert_refused(
        Reader::new(&npy_of("'|u1'", "(1,)", &[0])[..]).unwrap().nhwc_to_nchw(),
        "found shape [1]",
    );
}

#[test]
fn strided_arrays_larger_than_a_block_are_written_and_filled() {
    const ROW: usize = 70_001;
    let gappy = Layout::new(&[2, ROW], &[2 * ROW as isize, -2], 2 * ROW - 1).unwrap();
    let array = counting(&[4 * ROW], DType::I32).with_layout(gappy.clone()).unwrap();
    let header = Header { dtype: DType::C128, ..Header::of(&array) };
    let file = written(&array, &header);
    assert!(file[128..] == stored(&array, &header));

    let mut target = Array::zeros(&[4 * ROW], DType::I32).unwrap();
    Reader::new(&file[..])
        .unwrap()
        .read_into(&mut target.view_mut().unwrap().with_layout(gappy).unwrap())
        .unwrap();
    assert!(target.as_slice::<i32>().unwrap().iter().zip(0..).all(|(&value, at)| value == at * (at % 2)));
}

#[test]
fn a_large_file_is_read_in_pieces_and_then_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.npy");
    let bytes = (0..=250).collect::<Vec<u8>>().repeat(70_001);
    save(&path, &ArrayView::from_slice(&bytes, &[bytes.len()]).unwrap()).unwrap();
    let loaded = load(&path).unwrap();
    fs::write(&path, "").unwrap();
    assert!(loaded.bytes() == bytes);
}

#[test]
#[expect(unsafe_code, reason = "nothing else knows of these files")]
fn mapped_files_are_read_and_written_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let (path, array) = (folder.path().join("x.npy"), permuted(&counting(&[2, 3], DType::F32), &[1, 0]));
    // SAFETY: only this test uses the file, and it replaces it only by renaming while it is mapped.
    let map = || unsafe { npy::map(&path) };
    save(&path, &array).unwrap();
    let mut mapped = map().unwrap();
    mapped.as_slice_mut::<f32>().unwrap().fill(9.0);
    let mapped = map().unwrap();
    save(&path, &counting(&[3], DType::I64)).unwrap();
    assert_eq!(mapped, array);

    // SAFETY: as above, and the new file is not mapped yet.
    let mut writable = unsafe { npy::map_mut(&path) }.unwrap();
    writable.view_mut().into_slice::<i64>().unwrap()[1] = -5;
    writable.unmap().unwrap();
    assert_eq!(load(&path).unwrap().as_slice::<i64>().unwrap(), [0, -5, 2]);

    for (descr, shape, cause) in
        [("'>f4'", "(1,)", "swapping"), ("'<f4'", "(3,)", "truncated"), ("'<f8'", "(1,)", "start at byte")]
    {
        fs::write(&path, npy_of(descr, shape, &[0; 8])).unwrap();
        assert_refused(map(), cause);
    }
}

#[test]
fn raw_weights_must_have_the_exact_length() {
    let folder = tempfile::tempdir().unwrap();
    let (path, array) = (folder.path().join("w.bin"), permuted(&counting(&[2, 2], DType::U16), &[1, 0]));
    raw::save(&path, &array, ByteOrder::Big).unwrap();
    assert_eq!(fs::read(&path).unwrap(), [0, 0, 0, 2, 0, 1, 0, 3]);
    assert_eq!(raw::load(&path, &[2, 2], DType::U16, ByteOrder::Big).unwrap(), array);
    assert_refused(
        raw::load(&path, &[3], DType::U16, ByteOrder::Big),
        "uint16 [3] takes 6 bytes, but there are 8",
    );
    assert_refused(raw::load(&path, &[5], DType::U16, ByteOrder::Big), "takes 10 bytes");
}
