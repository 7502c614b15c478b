//! Finds a template in a picture, and saves the picture with a box around each match.
//!
//! `cargo run --release --example detect -- OUT [PICTURE TEMPLATE]`
//!
//! With no picture, it draws some shapes and looks for the rings among them.

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use nd4r::{
    example::{Example, Outcome},
    prelude::*,
};

/// The search runs on a square of this side, as a detection network's would.
const SIDE: usize = 256;
const YELLOW: [u8; 3] = [255, 220, 0];

struct Detect {
    picture: Array,
    template: Array,
    out: PathBuf,
}

impl Example for Detect {
    fn set_up(arguments: &[OsString]) -> Outcome<Self> {
        let (out, picture, template) = match arguments {
            [out] => (out, paint([200, 480], &SCENE)?, paint([48, 48], &[(ring, [24, 24], [255; 3])])?),
            [out, picture, template] => (out, nd4r::load(picture)?, nd4r::load(template)?),
            _ => return Err("usage: detect OUT [PICTURE TEMPLATE]".into()),
        };
        Ok(Self { picture, template, out: out.into() })
    }

    fn run(&mut self) -> Outcome {
        let letterbox = Preprocess { fit: Fit::Letterbox { fill: 114 }, ..Preprocess::UNIT };
        let (input, placement) = letterbox.apply(&self.picture, [1, 1, SIDE, SIDE])?;
        let &[height, width, ..] = self.template.shape() else {
            return Err("the template is no picture".into());
        };
        let [height, width] =
            [height, width].map(|size| (size * placement.resized[0]).div_ceil(placement.original[0]));
        let (template, _) = Preprocess::UNIT.apply(&self.template, [1, 1, height, width])?;

        // Each place of the template is a candidate box.
        let scores = correlation(&input, &template)?;
        let (count, columns) = (scores.len(), scores.shape()[3]);
        let corners = |place: usize| {
            let (left, top) = (place % columns, place / columns);
            [left, top, left + width, top + height].map(|edge| edge as f32)
        };
        let boxes = Array::from_vec((0..count).flat_map(corners).collect(), &[1, count, 4])?;
        let rules = Suppression { most_overlap: 0.2, score_above: Some(0.8), ..Suppression::default() };
        let kept = boxes.non_max_suppression(scores.reshape([1, 1, count])?, rules)?;

        let scores = scores.to_vec::<f32>()?;
        for place in kept.get(":, 2")?.to_vec::<i64>()?.into_iter().map(|place| place as usize) {
            let [left, top, right, bottom] = corners(place);
            let found = placement.to_original(Rect { left, top, right, bottom });
            println!("score {:.2} at x {:.0}, y {:.0}", scores[place], found.left, found.top);
            found.draw(&mut self.picture.view_mut()?, YELLOW, 2)?;
        }
        Ok(nd4r::save(&self.out, &self.picture)?)
    }
}

/// Normalised cross-correlation: 1 where the picture is the template, at any brightness and contrast.
fn correlation(picture: &Array, template: &Array) -> nd4r::Result<Array> {
    let local_mean = |values: &Array| values.average_pool(&template.shape()[2..], Window::default());
    let variance = local_mean(&picture.square()?)? - local_mean(picture)?.square()?;
    let weights = (template - template.mean(..)?) / (template.std(.., 0)? * template.len());
    Ok(picture.conv(&weights, Window::default())? / variance.maximum(1e-4)?.sqrt()?)
}

/// The distance of a point from a shape's edge, negative inside; the shape's centre; and its colour.
type Shape = (fn(f32, f32) -> f32, [usize; 2], [u8; 3]);

const SCENE: [Shape; 10] = [
    (ring, [60, 52], [240, 120, 110]),
    (disc, [150, 44], [120, 200, 240]),
    (cross, [236, 62], [160, 230, 140]),
    (ring, [330, 46], [250, 250, 250]),
    (disc, [424, 66], [240, 170, 220]),
    (cross, [48, 146], [240, 200, 130]),
    (ring, [140, 134], [90, 130, 200]),
    (ring, [250, 156], [120, 220, 190]),
    (disc, [338, 138], [240, 120, 110]),
    (ring, [430, 152], [200, 160, 250]),
];

fn disc(x: f32, y: f32) -> f32 {
    x.hypot(y) - 20.0
}

fn ring(x: f32, y: f32) -> f32 {
    (x.hypot(y) - 16.0).abs() - 4.0
}

fn cross(x: f32, y: f32) -> f32 {
    (x.abs().max(y.abs()) - 20.0).max(x.abs().min(y.abs()) - 5.0)
}

fn paint([height, width]: [usize; 2], shapes: &[Shape]) -> nd4r::Result<Array> {
    let pixel = |at: usize| {
        let (x, y) = ((at % width) as f32 + 0.5, (at / width) as f32 + 0.5);
        let background = [25.0, 30.0, 45.0].map(|level| level + y / 8.0);
        shapes.iter().fold(background, |below, &(distance, [centre_x, centre_y], colour)| {
            let cover = (0.5 - distance(x - centre_x as f32, y - centre_y as f32)).clamp(0.0, 1.0);
            [0, 1, 2].map(|channel| below[channel] + cover * (f32::from(colour[channel]) - below[channel]))
        })
    };
    let levels = (0..height * width).flat_map(pixel).map(|level| level as u8);
    Ok(Array::from_vec(levels.collect(), &[height, width, 3])?)
}

fn main() -> ExitCode {
    Detect::main()
}
