use nd4r_array::{Array, ArrayView, DType, Element, Philox, Tolerance, prelude::*};
use nd4r_ops::vision::Resample;

use crate::harness::{agree, apply};

fn array<T: Element>(values: &[T], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

/// The picture that Pillow was given, with its levels times `scale`.
fn pattern(scale: i64, dtype: DType) -> Array {
    array(&(0..35).map(|at| at * at * 37 % 256 * scale).collect::<Vec<_>>(), &[5, 7]).to_dtype(dtype).unwrap()
}

#[test]
fn resizing_gives_pillows_values() {
    let (picture, row) = (pattern(1, DType::U8), array(&[0u8, 185, 228], &[3]));
    for (filter, shrunk, grown) in [
        (Filter::Nearest, [64u8, 116, 208, 244, 64, 180], [0u8, 0, 185, 185, 185, 228, 228]),
        (Filter::Bilinear, [74, 123, 134, 133, 115, 107], [0, 26, 106, 185, 203, 222, 228]),
        (Filter::Bicubic, [68, 127, 136, 138, 111, 107], [0, 17, 101, 185, 216, 225, 232]),
        (Filter::Lanczos, [67, 130, 137, 138, 112, 108], [0, 17, 90, 185, 231, 230, 227]),
    ] {
        check!([picture] => picture.resize(&[(0, 2), (1, 3)], filter), array(&shrunk, &[2, 3]));
        check!([row] => apply(Resample { axis: -1, size: 7, window: 1..6, filter }, &[row]), array(&grown[1..6], &[5]));
    }
    let deep = pattern(257, DType::U16);
    let expected = array(&[19025u16, 31604, 34324, 34298, 29499, 27569], &[2, 3]);
    check!([deep] => deep.resize(&[(0, 2), (1, 3)], Filter::Bilinear), expected);
    for (dtype, relative) in [(DType::F32, 1e-6), (DType::F64, 1e-6), (DType::F16, 1e-3)] {
        let (floats, expected) =
            (pattern(1, dtype), [67.459045, 127.1103, 135.68376, 137.76323, 111.09896, 106.756226]);
        let expected = array(&expected, &[2, 3]).to_dtype(dtype).unwrap();
        check!([floats] => floats.resize(&[(0, 2), (1, 3)], Filter::Bicubic), expected, Tolerance::new(relative, 0.0));
    }
}

#[test]
fn resizing_takes_any_number_of_columns() {
    for columns in [0, 2, 3, 4, 31, 33, 4100] {
        let level = |row: usize, column: usize| (row * 80 + column % 16) as u8;
        let rows = array(
            &(0..4 * columns).map(|at| level(at / columns, at % columns)).collect::<Vec<_>>(),
            &[4, columns],
        );
        // Each new row weighs the three old ones from its own edge by 3/7, 3/7 and 1/7.
        let halved: Vec<u8> =
            [57, 183].into_iter().flat_map(|base| (0..columns).map(move |at| base + level(0, at))).collect();
        check!([rows] => rows.resize(&[(0, 2)], Filter::Bilinear), array(&halved, &[2, columns]));
    }
}

#[test]
fn resizing_refuses_nonsense() {
    let (integers, empty, bytes) = (pattern(1, DType::I32), array::<u8>(&[], &[0]), pattern(1, DType::U8));
    refuse!([integers] => integers.resize(&[(0, 2)], Filter::Bilinear), "not defined for int32");
    refuse!([empty] => empty.resize(&[(0, 2)], Filter::Bilinear), "which is empty");
    refuse!([bytes] => bytes.resize(&[(0, 1 << 50)], Filter::Bilinear), "out of memory");
    let outside = Resample { axis: 0, size: 2, window: 1..3, filter: Filter::Nearest };
    refuse!([bytes] => apply(outside.clone(), &[bytes]), "1..3 is not a part of 2");
}

#[test]
fn suppression_ranks_many_boxes() {
    // Each of 40 places has five equal boxes, and the scores rise with the number of the box.
    let boxes = Array::from_fn(&[1, 200, 4], |at| (at[1] / 5 * 2 + at[2] / 2) as f32).unwrap();
    let scores = Array::from_fn(&[1, 3, 200], |at| at[2] as f32 - 100.0).unwrap();
    for most in [3, 37, 1000] {
        let kept = most.min(40);
        let row = |at: &[usize]| [0, at[0] / kept, 199 - at[0] % kept * 5][at[1]] as i64;
        let rules = Suppression { most_per_class: most, ..Suppression::default() };
        check!([boxes, scores] => boxes.non_max_suppression(scores, rules), Array::from_fn(&[3 * kept, 3], row).unwrap());
    }
}

#[test]
fn suppression_follows_onnx() {
    let corners = [
        [0.0, 0.0, 1.0, 1.0],
        [1.0, 1.1, 0.0, 0.1],
        [0.0, 10.0, 1.0, 11.0],
        [0.0, 10.0, 1.0, 10.5],
        [5.0; 4],
    ];
    let centres =
        corners.map(|[a, b, c, d]: [f32; 4]| [(a + c) / 2.0, (b + d) / 2.0, (c - a).abs(), (d - b).abs()]);
    let scores = array(&[0.8, 0.9, 0.5, 0.5, 0.1, 0.7, f32::NAN, 0.0, 0.6, 0.2], &[1, 2, 5]);
    for (format, boxes) in [(BoxFormat::Corners, corners), (BoxFormat::Centre, centres)] {
        let (boxes, any) =
            (array(boxes.as_flattened(), &[1, 5, 4]), Suppression { format, ..Suppression::default() });
        // Boxes 2 and 3 overlap by exactly a half, which is allowed.
        for (rules, kept) in [
            (any, &[[0, 1], [0, 2], [0, 3], [0, 4], [1, 0], [1, 3], [1, 4], [1, 2]][..]),
            (
                Suppression { most_overlap: 0.4, score_above: Some(0.1), ..any },
                &[[0, 1], [0, 2], [1, 0], [1, 3], [1, 4]],
            ),
            (Suppression { most_per_class: 1, ..any }, &[[0, 1], [1, 0]]),
            (Suppression { most_per_class: 0, ..any }, &[]),
        ] {
            let rows: Vec<i64> = kept.iter().flat_map(|&[class, index]| [0, class, index]).collect();
            check!([boxes, scores] => boxes.non_max_suppression(scores, rules), array(&rows, &[kept.len(), 3]));
        }
        refuse!([boxes, scores] => scores.non_max_suppression(boxes, any), "expected boxes [batches, boxes, 4]");
        let rules = Suppression { most_overlap: 1.5, ..any };
        refuse!([boxes, scores] => boxes.non_max_suppression(scores, rules), "from 0 to 1");
    }
    let boxes = array(&[0, 0, 2, 2, 0, 0, 2, 2, 0, 0, 2, 2, 3, 3, 4, 4], &[2, 2, 4]);
    let (scores, kept) = (array(&[1, 2, 1, 2], &[2, 1, 2]), array(&[0i64, 0, 1, 1, 0, 1, 1, 0, 0], &[3, 3]));
    check!([boxes, scores] => boxes.non_max_suppression(scores, Suppression::default()), kept);
}

fn prepared(settings: &str, picture: &ArrayView<'_>, input: &[usize]) -> Array {
    settings.parse::<Preprocess>().unwrap().apply(picture, input.iter().copied()).unwrap().0
}

#[track_caller]
fn assert_floats(found: Array, values: &[f32], shape: &[usize]) {
    agree(&[found], &[array(values, shape)], Tolerance::new(1e-6, 1e-6)).unwrap();
}

#[test]
fn channels_are_converted_ordered_and_normalised() {
    let rgba = array(&[255u8, 0, 51, 102, 0, 255, 0, 255], &[1, 2, 4]);
    let deep =
        array(&rgba.to_vec::<u16>().unwrap().iter().map(|level| level * 257).collect::<Vec<_>>(), &[1, 2, 4]);
    for picture in [&rgba, &deep] {
        assert_floats(
            prepared("unit", picture, &[1, 3, 1, 2]),
            &[1.0, 0.0, 0.0, 1.0, 0.2, 0.0],
            &[1, 3, 1, 2],
        );
        assert_floats(prepared("raw,nhwc", picture, &[1, 2, 4]), &rgba.to_vec().unwrap(), &[1, 2, 4]);
        let found = prepared("bgr,nhwc,range=10,mean=1:2:3,std=2", picture, &[2, 1, 2, 3]);
        assert_floats(found, &[0.5, -1.0, 3.5, -0.5, 4.0, -1.5].repeat(2), &[2, 1, 2, 3]);
    }
    assert_floats(prepared("raw", &rgba, &[1, 2]), &[82.0, 150.0], &[1, 2]);
    assert_floats(
        prepared("signed", &array(&[0.25f32], &[1, 1]), &[4, 1, 1]),
        &[-0.5, -0.5, -0.5, 1.0],
        &[4, 1, 1],
    );
    let white = [(1.0 - 0.485) / 0.229, (1.0 - 0.456) / 0.224, (1.0 - 0.406) / 0.225];
    assert_floats(
        prepared("imagenet", &array(&[255u8, 0], &[1, 1, 2]), &[1, 3, 1, 1]),
        &white,
        &[1, 3, 1, 1],
    );
}

#[test]
fn pictures_are_cropped_padded_and_mapped_back() {
    let row = array(&[10u8, 20, 30, 40], &[1, 4]);
    assert_floats(prepared("raw,crop", &row, &[1, 2]), &[20.0, 30.0], &[1, 2]);
    assert_floats(
        prepared("raw,letterbox=7,nearest", &row, &[4, 2]),
        &[7.0, 7.0, 20.0, 40.0, 7.0, 7.0, 7.0, 7.0],
        &[4, 2],
    );

    let (photo, open) = (Array::zeros(&[300, 451], DType::U8).unwrap(), [None, Some(3), None, None]);
    let (input, cropped) = Preprocess::IMAGENET.apply(&photo, open).unwrap();
    assert_eq!(
        (input.shape(), cropped.resized, cropped.corner),
        (&[1, 3, 224, 224][..], [256, 384], [-16, -80])
    );
    assert_eq!(Preprocess::UNIT.apply(&row, open).unwrap().0.shape(), [1, 3, 1, 4]);
    let padded = Placement { original: [100, 200], resized: [10, 20], corner: [5, 0] };
    let found = padded.to_original(Rect { left: 5.0, top: 0.0, right: 25.0, bottom: 10.0 });
    assert_eq!(found, Rect { left: 50.0, top: 0.0, right: 200.0, bottom: 50.0 });
}

#[test]
fn preprocessing_refuses_nonsense() {
    for text in ["imagnet", "imagenet,std=0", "mean=1:2", "size=0", "letterbox=256", "bgr=1", "bgr,yolo", ""]
    {
        assert!(
            text.parse::<Preprocess>().unwrap_err().to_string().contains("expected a preset (imagenet, "),
            "{text}"
        );
    }
    let message = |picture: Array, input: &[usize]| {
        Preprocess::UNIT.apply(&picture, input.iter().copied()).unwrap_err().to_string()
    };
    assert!(message(pattern(1, DType::U8), &[1, 5, 8, 8]).contains("1, 3 or 4 channels"));
    assert!(message(pattern(1, DType::U8), &[784]).contains("[784]: the rank"));
    assert!(message(pattern(1, DType::I64), &[8, 8]).contains("not int64"));
    assert!(message(array::<u8>(&[], &[0, 3]), &[8, 8]).contains("empty"));
    assert!(message(array(&[0u8; 5], &[1, 1, 5]), &[8, 8]).contains("not [1, 1, 5]"));
}

#[test]
fn boxes_are_outlined_and_clipped() {
    let edges = [-1e30, -1.0, 0.0, 2.0, 3.0, 6.0, 7.0, f32::INFINITY];
    let spans: Vec<_> = edges
        .iter()
        .flat_map(|&low| edges.iter().filter(move |&&high| high > low).map(move |&high| (low, high)))
        .collect();
    for (&(left, right), &(top, bottom)) in
        spans.iter().flat_map(|across| spans.iter().map(move |down| (across, down)))
    {
        for thickness in [0, 1, 2, 50] {
            let mut picture = Array::zeros(&[5, 6], DType::U8).unwrap();
            Rect { left, top, right, bottom }
                .draw(&mut picture.view_mut().unwrap(), [1; 3], thickness)
                .unwrap();
            let inked = |at: usize| {
                let (x, y) = ((at % 6) as f32 + 0.5, (at / 6) as f32 + 0.5);
                u8::from(
                    (0.0..thickness as f32).contains(&(x - left).min(right - x).min(y - top).min(bottom - y)),
                )
            };
            assert_eq!(
                picture.bytes(),
                (0..30).map(inked).collect::<Vec<_>>(),
                "{left} {top} {right} {bottom}"
            );
        }
    }
    let mut deep = Array::zeros(&[1, 1, 4], DType::U16).unwrap();
    Rect { left: 1.0, top: 1.0, right: 0.0, bottom: 0.0 }
        .draw(&mut deep.view_mut().unwrap(), [255, 1, 0], 1)
        .unwrap();
    assert_eq!(deep.to_vec::<u16>().unwrap(), [65535, 257, 0, 65535]);
}

#[test]
fn a_uniform_fill_keeps_away_from_zero() {
    let draw = |gap| Philox::new(1).uniform_away_from_zero(-1.0, 1.0, gap, &[4000], DType::F16);
    let values = draw(0.5).unwrap().to_vec::<f32>().unwrap();
    assert!(values.iter().all(|value| value.abs() > 0.5 && (-1.0..1.0).contains(value)));
    assert!((1850..2150).contains(&values.iter().filter(|value| value.abs() > 0.75).count()));
    assert!((1850..2150).contains(&values.iter().filter(|&&value| value > 0.0).count()));
    assert_eq!(draw(0.5).unwrap(), draw(0.5).unwrap());
    assert!(draw(1.0).is_err());
}

#[test]
fn top_n_reads_every_row_of_a_batch() {
    let scores = [1u8, 3, 2, 6, 5, 4];
    for shape in [&[2, 3][..], &[2, 3, 1, 1], &[1, 2, 3]] {
        let expected = [[(1, 3.0), (2, 2.0), (0, 1.0)], [(0, 6.0), (1, 5.0), (2, 4.0)]];
        assert_eq!(top_n(&array(&scores, shape), 5).unwrap(), expected);
    }
    assert_eq!(top_n(&array(&scores, &[6]), 1).unwrap(), [[(3, 6.0)]]);
    assert_eq!(top_n(&array(&scores[..2], &[2, 1]), 5).unwrap(), [[(0, 1.0)], [(0, 3.0)]]);
    assert!(top_n(&array(&[1u8], &[]), 1).is_err());
}
