//! The Netpbm parser never panics, its header describes its pixels, and it reads back what is written.
#![no_main]

use libfuzzer_sys::fuzz_target;
use nd4r_io::Archive;

fuzz_target!(|data: &[u8]| {
    let file = [b"P", data].concat();
    let Ok(mut archive) = Archive::from_bytes(&file) else { return };
    let header = archive.describe("array");
    let Ok(picture) = archive.read("array") else { return };
    let header = header.unwrap();
    assert_eq!((header.dtype, &header.shape[..]), (picture.dtype(), picture.shape()));
    let rewritten = nd4r_io::encode(archive.format(), &[("array", &picture)]).unwrap();
    assert_eq!(nd4r_io::decode(&rewritten).unwrap(), picture);
});
