//! Resizing, warping and regions. Linear interpolation reproduces a plane, which gives most of the answers.

use nd4r_array::{Array, DType, Tolerance, prelude::*};
use nd4r_ops::vision::{AffineGrid, Aspect, Blocks, DeformedWindows, Resize};

use crate::harness::apply;

const CLOSE: Tolerance = Tolerance::new(1e-5, 1e-5);
const NAN: f32 = f32::NAN;

fn floats(values: &[f32], shape: &[usize]) -> Array {
    Array::from_slice(values, shape).unwrap()
}

/// A plane for each channel, read at the row and column that `place` gives for an index.
fn planes(shape: &[usize], place: impl Fn(&[usize]) -> [f32; 2]) -> Array {
    Array::from_fn(shape, |at| at[1] as f32 + 10.0 * place(at)[0] + 3.0 * place(at)[1]).unwrap()
}

fn image(channels: usize, [height, width]: [usize; 2]) -> Array {
    planes(&[1, channels, height, width], |at| [at[2] as f32, at[3] as f32])
}

#[test]
fn resizing_reproduces_planes_at_any_number_of_channels() {
    for channels in [0, 1, 2, 3, 7, 17, 70] {
        let x = image(channels, [3, 9]).moveaxis(1, -1).unwrap();
        let expected = planes(&[1, channels, 21, 5], |at| [at[2] as f32 / 10.0, at[3] as f32 * 2.0]);
        let sizes = [(1, 21), (-2, 5)];
        check!([x] => x.interpolate(&sizes, ResizeMode::Linear, Coordinates::AlignCorners)?.moveaxis(-1, 1), expected, CLOSE);
    }
}

#[test]
fn coordinates_and_rounding_place_the_samples() {
    let x = floats(&[0., 10., 20.], &[3]);
    let cases: [(_, _, &[f32]); 7] = [
        (ResizeMode::Linear, Coordinates::HalfPixel, &[0., 2.5, 7.5, 12.5, 17.5, 20.]),
        (ResizeMode::Linear, Coordinates::Asymmetric, &[0., 5., 10., 15., 20., 20.]),
        (ResizeMode::Linear, Coordinates::HalfPixel, &[10.]),
        (ResizeMode::Linear, Coordinates::PytorchHalfPixel, &[0.]),
        (ResizeMode::Nearest(Rounding::HalfDown), Coordinates::AlignCorners, &[0., 0., 10., 10., 20.]),
        (ResizeMode::Nearest(Rounding::HalfUp), Coordinates::AlignCorners, &[0., 10., 10., 20., 20.]),
        // At a half, the weights are -1/16, 9/16, 9/16 and -1/16.
        (ResizeMode::Cubic(-0.5), Coordinates::AlignCorners, &[0., 4.375, 10., 15.625, 20.]),
    ];
    for (mode, coordinates, expected) in cases {
        let len = expected.len();
        check!([x] => x.interpolate(&[(0, len)], mode, coordinates), floats(expected, &[len]), CLOSE);
    }
    for dtype in [DType::I8, DType::BF16, DType::I64, DType::C128] {
        let [x, expected] = [&x, &floats(&[0., 0., 10., 20.], &[4])].map(|it| it.to_dtype(dtype).unwrap());
        check!([x] => x.interpolate(&[(0, 4)], ResizeMode::Nearest(Rounding::Down), Coordinates::Asymmetric), expected);
    }
}

#[test]
fn resizing_reads_its_lists() {
    let (x, none, no_sizes) =
        (image(1, [1, 10]).ravel().unwrap(), floats(&[], &[0]), Array::zeros(&[0], DType::I64).unwrap());
    let run = |op: &Resize, scales: &Array, sizes: &Array, region: &Array, expected: Result<&[f32], &str>| {
        let case = case!([x, scales, sizes, region] => apply(op.clone(), &[x, scales, sizes, region]));
        match expected {
            Ok(values) => case.check(&[floats(values, &[values.len()])], CLOSE),
            Err(words) => case.refuse(words),
        }
    };
    let list = |values: &[f32]| floats(values, &[values.len()]);
    let nearest = Resize {
        mode: ResizeMode::Nearest(Rounding::Down),
        coordinates: Coordinates::Asymmetric,
        ..Resize::default()
    };
    // In `f32` the first is a little less than was meant, and the second a little more.
    run(&nearest, &list(&[0.7]), &no_sizes, &none, Ok(&[0., 3., 6., 12., 15., 21., 24.]));
    run(&nearest, &list(&[0.6]), &no_sizes, &none, Ok(&[0., 3., 9., 15., 18., 24.]));
    let (crop, three) = (
        Resize { coordinates: Coordinates::Crop { outside: -1.0 }, ..Resize::default() },
        Array::from([3i64]),
    );
    run(&crop, &none, &three, &list(&[0.5, 1.5]), Ok(&[13.5, 27., -1.]));
    let smooth = Resize { antialias: true, aspect: Aspect::NotLarger, ..Resize::default() };
    run(&smooth, &none, &Array::from([5i64]), &none, Ok(&[1.875, 7.5, 13.5, 19.5, 25.125]));

    run(&crop, &none, &three, &none, Err("cropping needs a region"));
    run(&nearest, &list(&[2.0]), &three, &none, Err("either scales or sizes"));
    run(&nearest, &list(&[1.0, 2.0]), &no_sizes, &none, Err("expected 1 scales"));
    run(&nearest, &list(&[NAN]), &no_sizes, &none, Err("must be positive"));
    run(&nearest, &none, &Array::from([-3i64]), &none, Err("must not be negative"));
    run(&nearest, &list(&[1e14]), &no_sizes, &none, Err("out of memory"));
}

#[test]
fn grids_warp_planes() {
    // This map halves the picture around its centre, and swaps its axes.
    let maps = floats(&[0., 0.5, 0., 0.5, 0., 0.], &[1, 2, 3]);
    let op = AffineGrid { shape: [1, 1, 3, 5].into(), align_corners: true };
    let how = GridSample { align_corners: true, ..GridSample::default() };
    for channels in [1, 19, 83] {
        let x = image(channels, [5, 9]);
        let expected =
            planes(&[1, channels, 3, 5], |at| [1.0 + at[3] as f32 / 2.0, 2.0 + 2.0 * at[2] as f32]);
        check!([x, maps] => x.grid_sample(&apply(op.clone(), &[maps])?[0], how), expected, CLOSE);
    }
    let x = image(1, [2, 2]);
    refuse!([x, maps] => x.grid_sample(maps, how), "expected a grid of shape [1, spatial..., 2]");
    refuse!([x] => apply(op.clone(), &[x]), "expected maps of shape [1, 2, 3]");
}

#[test]
fn grids_may_leave_the_image() {
    let x = floats(&[1., 2., 4., 8.], &[1, 1, 4]);
    // These lie at -2, -0.5, 1.5 and 4.
    let grid = floats(&[-1.75, -1., 0., 1.25, NAN], &[1, 5, 1]);
    for (filter, outside, expected) in [
        (GridFilter::Linear, Outside::Zeros, [0., 0.5, 3., 0., NAN]),
        (GridFilter::Linear, Outside::Border, [1., 1., 3., 8., NAN]),
        (GridFilter::Linear, Outside::Reflection, [2., 1., 3., 8., NAN]),
        (GridFilter::Nearest, Outside::Zeros, [0., 1., 4., 0., NAN]),
        (GridFilter::Cubic, Outside::Zeros, [0., 0.40625, 2.71875, 0., NAN]),
    ] {
        let how = GridSample { filter, outside, align_corners: false };
        check!([x, grid] => x.grid_sample(grid, how), floats(&expected, &[1, 1, 5]), CLOSE);
    }
    let (far, how) = (
        floats(&[f32::INFINITY, -1e30], &[1, 2, 1]),
        GridSample { outside: Outside::Border, ..GridSample::default() },
    );
    check!([x, far] => x.grid_sample(far, how), floats(&[8., 1.], &[1, 1, 2]));
}

#[test]
fn regions_pool_their_bins() {
    let (x, boxes, images) = (image(21, [9, 9]), floats(&[2., 4., 14., 12.], &[1, 4]), Array::from([0i64]));
    let how = |method| RoiPool { bins: [2, 3], scale: 0.5, method };
    let mean = |samples| how(RoiMethod::Aligned { max: false, samples, half_pixel: true });
    // The mean of a plane is its value at the centre. Five samples a side make more taps than are listed at once.
    let centres = planes(&[1, 21, 2, 3], |at| [2.5 + 2.0 * at[2] as f32, 1.5 + 2.0 * at[3] as f32]);
    for samples in [0, 1, 5] {
        check!([x, boxes, images] => x.roi_pool(boxes, images, mean(samples)), centres, CLOSE);
    }
    let corners = planes(&[1, 21, 2, 3], |at| [[4., 6.][at[2]], [3., 5., 7.][at[3]]]);
    check!([x, boxes, images] => x.roi_pool(boxes, images, how(RoiMethod::Whole)), corners);

    let wild = floats(&[-1e30, -1e30, 1e30, 1e30, 0., 0., NAN, 1.], &[2, 4]);
    let (both, second) = (Array::from([0i64; 2]), Array::from([1i64]));
    let expected = Array::from_fn(&[2, 21, 2, 3], |at| [0.0, NAN][at[0]]).unwrap();
    check!([x, wild, both] => x.roi_pool(wild, both, mean(0)), expected, CLOSE);
    refuse!([x, boxes, second] => x.roi_pool(boxes, second, mean(0)), "box 0 is in image 1, but the batch has 1");
    refuse!([x, boxes, both] => x.roi_pool(boxes, both, mean(0)), "an image for each box");
    refuse!([x, boxes, images] => x.roi_pool(boxes, images, mean(1 << 40)), "the limit is 1024");
}

#[test]
fn offsets_move_the_taps_of_their_group() {
    // Every tap of the second group moves down by a half, and the mask doubles all.
    let offsets = Array::from_fn(&[1, 8, 1, 2], |at| f32::from(at[1] >= 4 && at[1] % 2 == 0) / 2.0).unwrap();
    let (x, mask) = (image(6, [2, 3]), floats(&[2.; 8], &[1, 4, 1, 2]));
    let op = DeformedWindows {
        kernel: [1, 2][..].into(),
        window: Window::new(&[2, 1], &[]),
        groups: 2,
        mask: true,
    };
    let expected = planes(&[1, 6, 1, 4], |at| [(at[1] / 3) as f32 / 2.0, at[3].div_ceil(2) as f32]);
    check!([x, offsets, mask] => apply(op.clone(), &[x, offsets, mask]), expected.try_mul(2).unwrap(), CLOSE);
    refuse!([x, mask] => apply(op.clone(), &[x, mask, mask]), "expected offsets of shape [1, 8, 1, 2]");
}

#[test]
fn blocks_follow_their_transposes() {
    let deep = Array::from_vec((0..144).collect(), &[2, 12, 2, 3]).unwrap();
    for (interleaved, split, order) in
        [(false, [2, 2, 2, 3, 2, 3], [0, 3, 4, 1, 5, 2]), (true, [2, 3, 2, 2, 2, 3], [0, 1, 4, 2, 5, 3])]
    {
        let wide = deep.reshape(split).unwrap().permute(order).unwrap().reshape([2, 3, 4, 6]).unwrap();
        check!([deep] => apply(Blocks { size: 2, to_space: true, interleaved }, &[deep]), wide);
        check!([wide] => apply(Blocks { size: 2, to_space: false, interleaved }, &[wide]), deep);
    }
    refuse!([deep] => deep.pixel_shuffle(3), "cannot divide 12 channels");
    refuse!([deep] => deep.pixel_unshuffle(2), "cannot divide 2 × 3 pixels");
}

#[test]
fn channels_last_images_stay_so() {
    let last = |x: Array| x.moveaxis(1, -1).unwrap().layout().is_contiguous();
    let x = image(8, [4, 6]).moveaxis(1, -1).unwrap().contiguous().unwrap().moveaxis(-1, 1).unwrap();
    let grow =
        |x: &Array| x.interpolate(&[(2, 9), (3, 7)], ResizeMode::Linear, Coordinates::HalfPixel).unwrap();
    assert!(last(grow(&x)) && last(grow(&image(8, [1, 1]))) && !last(grow(&image(8, [4, 6]))));
    assert!(last(x.pixel_shuffle(2).unwrap()) && last(x.pixel_unshuffle(2).unwrap()));
}
