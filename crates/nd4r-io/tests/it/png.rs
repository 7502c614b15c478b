use std::fs;

use nd4r_io::{Format, decode, encode, load};
use nd4r_types::DType;
use png::{BitDepth, ColorType, Encoder, Info};

use crate::{assert_damage_is_survived, assert_picture, assert_refused, counting, exif};

fn file(
    size: [u32; 2],
    colour: ColorType,
    depth: BitDepth,
    rows: &[u8],
    more: impl Fn(&mut Info<'_>),
) -> Vec<u8> {
    let (mut info, mut bytes) = (Info::with_size(size[1], size[0]), Vec::new());
    (info.color_type, info.bit_depth) = (colour, depth);
    more(&mut info);
    Encoder::with_info(&mut bytes, info).unwrap().write_header().unwrap().write_image_data(rows).unwrap();
    bytes
}

#[test]
fn palettes_and_small_depths_are_expanded() {
    let palette = |info: &mut Info<'_>| info.palette = Some(vec![1, 2, 3, 4, 5, 6].into());
    assert_picture(
        &file([1, 2], ColorType::Indexed, BitDepth::One, &[0x80], palette),
        [1, 2, 3],
        &[4u8, 5, 6, 1, 2, 3],
    );
    let transparent = file([1, 2], ColorType::Indexed, BitDepth::Eight, &[1, 0], |info| {
        palette(info);
        info.trns = Some(vec![9].into());
    });
    assert_picture(&transparent, [1, 2, 4], &[4u8, 5, 6, 255, 1, 2, 3, 9]);
    assert_picture(
        &file([1, 3], ColorType::Grayscale, BitDepth::Two, &[0b0001_1100], |_| {}),
        [1, 3, 1],
        &[0u8, 85, 255],
    );
    let deep = file([1, 1], ColorType::GrayscaleAlpha, BitDepth::Sixteen, &[1, 2, 3, 4], |_| {});
    assert_picture(&deep, [1, 1, 2], &[0x102u16, 0x304]);
}

#[test]
fn all_eight_orientations_are_turned_upright() {
    // What Pillow's `exif_transpose` makes of 1 2 3 over 4 5 6. The last value is not an orientation.
    let upright: [[u8; 6]; 9] = [
        [1, 2, 3, 4, 5, 6],
        [3, 2, 1, 6, 5, 4],
        [6, 5, 4, 3, 2, 1],
        [4, 5, 6, 1, 2, 3],
        [1, 4, 2, 5, 3, 6],
        [4, 1, 5, 2, 6, 3],
        [6, 3, 5, 2, 4, 1],
        [3, 6, 2, 5, 1, 4],
        [1, 2, 3, 4, 5, 6],
    ];
    for (orientation, pixels) in (1..).zip(upright) {
        let tag =
            |info: &mut Info<'_>| info.exif_metadata = Some(exif(orientation, orientation % 2 == 0).into());
        let shape = if (5..=8).contains(&orientation) { [3, 2, 1] } else { [2, 3, 1] };
        assert_picture(
            &file([2, 3], ColorType::Grayscale, BitDepth::Eight, &upright[0], tag),
            shape,
            &pixels,
        );
    }
}

#[test]
fn every_kind_is_saved_and_the_content_beats_the_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("photo.jpg");
    for (channels, dtype) in (1..=4).flat_map(|channels| [(channels, DType::U8), (channels, DType::U16)]) {
        let picture = counting(&[7, 31, channels], dtype);
        fs::write(&path, encode(Format::Png, &[("", &picture)]).unwrap()).unwrap();
        assert_eq!(load(&path).unwrap(), picture);
    }
}

#[test]
fn bad_pictures_are_refused() {
    let good = file([2, 3], ColorType::Grayscale, BitDepth::Eight, &[1, 2, 3, 4, 5, 6], |_| {});
    // Every pixel is there before the last checksums and the end marker.
    assert_damage_is_survived(&good, good.len() - 20);
    let mut hollow = Vec::new();
    Encoder::new(&mut hollow, 100_000, 100_000)
        .write_header()
        .unwrap()
        .write_chunk(png::chunk::IDAT, &[0x78, 1])
        .unwrap();
    assert_refused(decode(&hollow), "cannot hold 100000 x 100000 pixels");
}
