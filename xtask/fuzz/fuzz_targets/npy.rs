//! The NPY header parser and readers never panic, agree with each other, and read back what is written.
#![no_main]

use libfuzzer_sys::fuzz_target;
use nd4r_io::npy::{self, Header, Reader};

fuzz_target!(|data: &[u8]| {
    check(data);
    // Random bytes seldom make a whole dictionary, so they also fill the slots of a sound one.
    if let [flags, rest @ ..] = data
        && let [descr, shape, elements] = rest.splitn(3, |&byte| byte == b';').collect::<Vec<_>>()[..]
    {
        let order: &[u8] = if flags & 1 == 0 { b"False" } else { b"True" };
        let text =
            [b"{'descr': '", descr, b"', 'fortran_order': ", order, b", 'shape': (", shape, b")}"].concat();
        check(&[b"\x93NUMPY\x02\x00", &(text.len() as u32).to_le_bytes()[..], &text, elements].concat());
    }
});

fn check(file: &[u8]) {
    let streamed = Reader::new(file).and_then(Reader::read);
    let Ok((header, start)) = Header::parse(file) else { return assert!(streamed.is_err()) };
    assert_eq!(Header::parse(&header.to_bytes().unwrap()).unwrap().0, header);
    let (whole, loaded) = (file.len() - start >= header.data_len().unwrap(), nd4r_io::decode(file));
    assert_eq!((loaded.is_ok(), streamed.is_ok()), (whole, whole));
    if let (Ok(loaded), Ok(streamed)) = (loaded, streamed) {
        assert_eq!(loaded.bytes(), streamed.bytes());
        let mut rewritten = Vec::new();
        npy::write_with(&mut rewritten, &loaded, &header).unwrap();
        let row_major = Reader::new(&rewritten[..]).unwrap().read_as(header.dtype).unwrap();
        assert_eq!(row_major.bytes(), loaded.to_contiguous().unwrap().bytes());
    }
}
