use nd4r_array::{Array, ArrayView};
use nd4r_io::{Format, decode, encode};
use nd4r_types::DType;

use crate::{assert_damage_is_survived, assert_picture, assert_refused, counting};

#[test]
fn bitmaps_have_white_zeros_and_padded_rows() {
    let pixels = [0u8, 255, 0, 255, 255, 0];
    assert_picture(b"P1 3 2\n101001", [2, 3, 1], &pixels);
    assert_picture(b"P1 3 2\n1 0 1 # first\n0\t0\r\n1\n", [2, 3, 1], &pixels);
    assert_picture(b"P4 3 2\n\xbf\x21", [2, 3, 1], &pixels);
    assert_picture(b"P4 9 1\n\x00\x80", [1, 9, 1], &[255u8, 255, 255, 255, 255, 255, 255, 255, 0]);
}

#[test]
fn comments_go_anywhere_before_the_raster() {
    assert_picture(b"P2# a\n 2 # b\r1\n#\n2#split\n55\n7 # c\n8", [1, 2, 1], &[7u8, 8]);
    assert_picture(format!("P2 1 1 #{:40000}\n255 9", "").as_bytes(), [1, 1, 1], &[9u8]);
}

#[test]
fn raw_pixels_may_look_like_spaces_or_comments() {
    assert_picture(b"P5 4 1 255\n\n #\t and another picture", [1, 4, 1], b"\n #\t");
}

#[test]
fn any_maximum_becomes_white() {
    assert_picture(b"P3 1 1 15 15 0 4", [1, 1, 3], &[255u8, 0, 68]);
    assert_picture(b"P5 3 1 1 \x00\x01\x09", [1, 3, 1], &[0u8, 255, 255]);
    assert_picture(b"P5 2 1 1023 \x03\xff\x00\x01", [1, 2, 1], &[65535u16, 64]);
    assert_picture(b"P6 1 1 65535 \x01\x02\x03\x04\x05\x06", [1, 1, 3], &[0x102u16, 0x304, 0x506]);
    assert_picture(b"P2 1 1 256 128", [1, 1, 1], &[32768u16]);
}

#[test]
fn bad_pictures_are_refused() {
    for (file, cause) in [
        ("P6 100000 100000 255\nabc", "needs 30000000000 bytes"),
        ("P3 100000 100000 255\n1 2 3", "truncated"),
        ("P5 99999999999 99999999999 255\nabc", "more elements"),
        ("P5 99999999999999999999999 1 255\nabc", "the width is too large"),
        ("P5 0 1 255\nabc", "0 x 1"),
        ("P5 1 1 0\nabc", "from 1 to 65535"),
        ("P5 1 1 65536\nabc", "from 1 to 65535"),
        ("P5 1 -1 255\nabc", "expected the height, found '-'"),
        ("P2 1 1 9 10", "above the maximum"),
        ("P1 1 1 2", "expected 0 or 1"),
    ] {
        assert_refused(decode(file.as_bytes()), cause);
    }
    for file in [&b"P6 2 1 300\n123456789012"[..], b"P2 2 1 9 # x\n1 2", b"P4 9 2\nabcd"] {
        assert_damage_is_survived(file, file.len());
    }
}

#[test]
fn pictures_are_written_without_loss() {
    let write = |format, picture: &ArrayView<'_>| encode(format, &[("", picture)]);
    assert_eq!(
        write(Format::Ppm, &counting(&[1, 2, 3], DType::U8)).unwrap(),
        b"P6\n2 1\n255\n\0\x01\x02\x03\x04\x05"
    );
    assert_eq!(write(Format::Pgm, &counting(&[2, 1], DType::U16)).unwrap(), b"P5\n1 2\n65535\n\0\0\0\x01");
    let mask = Array::from_slice(&[true, false, false, true], &[2, 2]).unwrap();
    assert_eq!(write(Format::Pbm, &mask).unwrap(), b"P4\n2 2\n\x40\x80");
    for (format, shape, dtype, cause) in [
        (Format::Ppm, &[1, 1, 4][..], DType::U8, "PPM cannot hold 4 channels"),
        (Format::Pgm, &[1, 1, 3], DType::U8, "PGM cannot hold 3 channels"),
        (Format::Pbm, &[1, 2], DType::U8, "only black and white"),
        (Format::Png, &[1, 1, 3], DType::F32, "convert this float32"),
        (Format::Png, &[3, 8, 8], DType::U8, "the shape is [3, 8, 8]"),
        (Format::Png, &[0, 8], DType::U8, "cannot be empty"),
        (Format::Jpeg, &[1, 1], DType::U8, "not as JPEG"),
    ] {
        assert_refused(write(format, &counting(shape, dtype)), cause);
    }
}
