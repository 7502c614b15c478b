use nd4r_io::{Archive, decode};

use crate::{assert_damage_is_survived, assert_picture, assert_refused, exif};

const BASELINE: u8 = 0xc0;
const PROGRESSIVE: u8 = 0xc2;

fn segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff, marker][..], &(body.len() as u16 + 2).to_be_bytes(), body].concat()
}

/// A JPEG whose blocks of 8 x 8 pixels are flat, each given by the value of every component.
fn file<const N: usize>(frame: u8, [height, width]: [u16; 2], blocks: &[[u8; N]], more: &[u8]) -> Vec<u8> {
    // With a quantiser of 8 the first coefficient is the value less 128. Its size in bits is coded in four
    // bits, and the only other code is a single 0 for "end of block".
    let (mut bits, mut previous) = (String::new(), [128; N]);
    for (value, component) in
        blocks.iter().flat_map(|block| block.iter().map(|&value| i32::from(value)).zip(0..))
    {
        let step = value - std::mem::replace(&mut previous[component], value);
        let size = (32 - step.abs().leading_zeros()) as usize;
        let coded = format!("{:032b}", if step < 0 { step - 1 } else { step });
        bits += &format!("{size:04b}{}{}", &coded[32 - size..], if frame == BASELINE { "0" } else { "" });
    }
    let bytes = bits
        .as_bytes()
        .chunks(8)
        .map(|bits| (0..8).fold(0, |byte, at| byte << 1 | bits.get(at).map_or(1, |bit| bit & 1)));
    let scan: Vec<u8> =
        bytes.flat_map(|byte| if byte == 0xff { vec![0xff, 0] } else { vec![byte] }).collect();
    let components = |rest: &[u8]| (1..=N as u8).flat_map(|id| [&[id], rest].concat()).collect::<Vec<u8>>();
    let no_detail = |id| [segment(0xda, &[1, id, 0, 1, 63, 0]), vec![0; blocks.len().div_ceil(8)]].concat();
    [
        &[0xff, 0xd8],
        more,
        &segment(0xdb, &[&[0][..], &[8; 64]].concat()),
        &segment(
            frame,
            &[&[8][..], &height.to_be_bytes(), &width.to_be_bytes(), &[N as u8], &components(&[0x11, 0])]
                .concat(),
        ),
        &segment(0xc4, &[&[0, 0, 0, 0, 9][..], &[0; 12], &[0, 1, 2, 3, 4, 5, 6, 7, 8]].concat()),
        &segment(0xc4, &[&[0x10, 1][..], &[0; 15], &[0]].concat()),
        &segment(
            0xda,
            &[&[N as u8][..], &components(&[0]), &[0, if frame == BASELINE { 63 } else { 0 }, 0]].concat(),
        ),
        &scan,
        &(1..=N as u8).filter(|_| frame == PROGRESSIVE).flat_map(no_detail).collect::<Vec<u8>>(),
        &[0xff, 0xd9],
    ]
    .concat()
}

fn adobe(transform: u8) -> Vec<u8> {
    segment(0xee, &[&b"Adobe\0\x64\0\0\0\0"[..], &[transform]].concat())
}

#[test]
fn baseline_and_progressive_pictures_are_read() {
    for frame in [BASELINE, PROGRESSIVE] {
        assert_picture(
            &file(frame, [1, 9], &[[30], [220]], &[]),
            [1, 9, 1],
            &[30u8, 30, 30, 30, 30, 30, 30, 30, 220],
        );
        // Red is Y + 1.402 (Cr - 128), and green is Y - 0.714 (Cr - 128).
        assert_picture(&file(frame, [1, 1], &[[100, 128, 138]], &[]), [1, 1, 3], &[114u8, 93, 100]);
        assert_picture(&file(frame, [1, 1], &[[10, 20, 30]], &adobe(0)), [1, 1, 3], &[10u8, 20, 30]);
    }
}

#[test]
fn inverted_cmyk_becomes_rgb() {
    let cmyk = file(BASELINE, [1, 1], &[[255, 100, 0, 204]], &adobe(0));
    assert_picture(&cmyk, [1, 1, 3], &[204u8, 80, 0]);
    assert_eq!(Archive::from_bytes(&cmyk).unwrap().describe("array").unwrap().notes, ["CMYK"]);
    assert_picture(&file(BASELINE, [1, 1], &[[155, 128, 128, 204]], &adobe(2)), [1, 1, 3], &[80u8; 3]);
}

#[test]
fn the_orientation_is_applied_however_far_in_it_lies() {
    let tag = segment(0xe1, &[&b"Exif\0\0"[..], &exif(8, true)].concat());
    let stray_bytes = vec![0; 5];
    let turned =
        file(BASELINE, [1, 9], &[[30], [220]], &[segment(0xfe, &[b' '; 60_000]), stray_bytes, tag].concat());
    assert_picture(&turned, [9, 1, 1], &[220u8, 30, 30, 30, 30, 30, 30, 30, 30]);
    let damaged = segment(0xe1, b"Exif\0\0II*\0\xff\xff\xff\xff");
    assert_picture(&file(BASELINE, [1, 2], &[[30]], &damaged), [1, 2, 1], &[30u8, 30]);
}

#[test]
fn bad_pictures_are_refused() {
    let blocks: Vec<[u8; 1]> = (0..16).map(|block| [block * 13]).collect();
    for frame in [BASELINE, PROGRESSIVE] {
        let good = file(frame, [8, 128], &blocks, &[]);
        assert_damage_is_survived(&good, good.len() - 2);
        assert_refused(decode(&good[..good.len() - 8]), "truncated");
        assert_refused(
            decode(&file(frame, [65000, 65000], &blocks, &[])),
            "cannot hold 65000 x 65000 pixels",
        );
    }
}
