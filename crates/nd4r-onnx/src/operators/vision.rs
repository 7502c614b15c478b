//! Resizing, warping, cropping and boxes.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    movement::{Pad, Widths},
    vision::{AffineGrid, Aspect, Blocks, NonMaxSuppression, Resize, RoiMethod, RoiPool},
};

use super::{Rows, custom, movement::Parameters, one};
use crate::{
    error::malformed,
    node::{Node, to_axis},
};

pub(super) const ROWS: Rows = &[
    ("AffineGrid", affine_grid),
    ("CenterCropPad", center_crop_pad),
    ("DepthToSpace", |node| blocks(node, true)),
    ("GridSample", grid_sample),
    ("ImageDecoder", image_decoder),
    ("MaxRoiPool", max_roi_pool),
    ("NonMaxSuppression", non_max_suppression),
    ("Resize", |node| if node.opset() < 11 { upsample(node) } else { resize(node) }),
    ("RoiAlign", roi_align),
    ("SpaceToDepth", |node| blocks(node, false)),
    ("Upsample", upsample),
];

fn resize(node: &Node<'_>) -> Result<Vec<Value>> {
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let modes = [
        ("nearest", ResizeMode::Nearest(node.choice("nearest_mode", &roundings)?)),
        ("linear", ResizeMode::Linear),
        ("cubic", ResizeMode::Cubic(node.float("cubic_coeff_a", -0.75)?)),
    ];
    let transforms = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
        ("align_corners", Coordinates::AlignCorners),
        ("asymmetric", Coordinates::Asymmetric),
        ("tf_half_pixel_for_nn", Coordinates::Shifted),
        ("tf_crop_and_resize", Coordinates::Crop { outside: node.float("extrapolation_value", 0.0)? }),
    ];
    let aspects = [
        ("stretch", Aspect::Stretch),
        ("not_larger", Aspect::NotLarger),
        ("not_smaller", Aspect::NotSmaller),
    ];
    let op = Resize {
        axes: node.ints("axes")?.map(|axes| axes.iter().copied().map(to_axis).collect()),
        mode: node.choice("mode", &modes)?,
        coordinates: node.choice("coordinate_transformation_mode", &transforms)?,
        aspect: node.choice("keep_aspect_ratio_policy", &aspects)?,
        antialias: node.flag("antialias", false)?,
        exclude_outside: node.flag("exclude_outside", false)?,
    };
    let region = node.optional(1).filter(|_| matches!(op.coordinates, Coordinates::Crop { .. }));
    apply_resize(node, op, [node.optional(2), node.optional(3), region])
}

/// Also the first version of `Resize`.
fn upsample(node: &Node<'_>) -> Result<Vec<Value>> {
    let modes = [("nearest", ResizeMode::Nearest(Rounding::ByScale)), ("linear", ResizeMode::Linear)];
    let scales = if node.opset() < 9 {
        let scales = node.floats("scales")?.unwrap_or_default();
        node.builder().constant(Array::from_slice(scales, &[scales.len()])?)
    } else {
        node.input(1)?.clone()
    };
    let mode = node.choice("mode", &modes)?;
    let op = Resize { mode, coordinates: Coordinates::Asymmetric, ..Resize::default() };
    apply_resize(node, op, [Some(&scales), None, None])
}

/// Integers are interpolated as floats, rounded, and clamped to their range.
fn apply_resize(node: &Node<'_>, op: Resize, lists: [Option<&Value>; 3]) -> Result<Vec<Value>> {
    let (x, picks) = (node.input(0)?, matches!(op.mode, ResizeMode::Nearest(_)));
    let range = x.dtype().integer_range().filter(|_| !picks);
    let mut inputs = vec![if range.is_some() { as_floats(x)? } else { x.clone() }];
    for (list, dtype) in lists.into_iter().zip([DType::F32, DType::I64, DType::F32]) {
        // Exporters fill the place of a missing list with an empty one, of any type.
        let list = list.filter(|list| list.constant().is_none_or(|list| !list.is_empty()));
        inputs.push(list.cloned().unwrap_or(node.builder().constant(Array::zeros(&[0], dtype)?)));
    }
    let y = node.builder().apply(op, &inputs.iter().collect::<Vec<_>>())?;
    let Some(range) = range else { return Ok(vec![y]) };
    one(y.rint()?.clip(*range.start() as f64, *range.end() as f64)?.cast(x.dtype()))
}

fn as_floats(x: &Value) -> Result<Value> {
    Ok(x.cast(x.dtype().promote(DType::F32))?)
}

fn grid_sample(node: &Node<'_>) -> Result<Vec<Value>> {
    let [linear, cubic] = if node.opset() < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let filters =
        [(linear, GridFilter::Linear), ("nearest", GridFilter::Nearest), (cubic, GridFilter::Cubic)];
    let outsides =
        [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)];
    let (filter, outside) = (node.choice("mode", &filters)?, node.choice("padding_mode", &outsides)?);
    let (x, how) =
        (node.input(0)?, GridSample { filter, outside, align_corners: node.flag("align_corners", false)? });
    let floats = if x.dtype().is_float() { x.clone() } else { as_floats(x)? };
    one(floats.grid_sample(node.input(1)?, how)?.cast(x.dtype()))
}

fn affine_grid(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    let op =
        AffineGrid { shape: given.require("size", 1)?, align_corners: node.flag("align_corners", false)? };
    node.apply(op, &given.inputs)
}

fn roi_align(node: &Node<'_>) -> Result<Vec<Value>> {
    let transforms = [("half_pixel", true), ("output_half_pixel", false)];
    let method = RoiMethod::Aligned {
        max: node.choice("mode", &[("avg", false), ("max", true)])?,
        samples: node.size("sampling_ratio", 0)?,
        half_pixel: node.opset() >= 16 && node.choice("coordinate_transformation_mode", &transforms)?,
    };
    let bins = [node.size("output_height", 1)?, node.size("output_width", 1)?];
    node.forward(RoiPool { bins, scale: node.float("spatial_scale", 1.0)?, method })
}

fn max_roi_pool(node: &Node<'_>) -> Result<Vec<Value>> {
    let bins = node.sizes::<Vec<_>>("pooled_shape")?.try_into();
    let bins =
        bins.map_err(|bins| malformed!("pooled_shape must be a height and a width, but is {bins:?}"))?;
    let op = RoiPool { bins, scale: node.float("spatial_scale", 1.0)?, method: RoiMethod::Whole };
    let (images, boxes) =
        (node.input(1)?.take(0, 1)?.cast(DType::I64)?, node.input(1)?.narrow(1, 1, i64::MAX)?);
    node.apply(op, &[node.input(0)?, &boxes, &images])
}

fn non_max_suppression(node: &Node<'_>) -> Result<Vec<Value>> {
    let format = match node.int("center_point_box")? {
        None | Some(0) => BoxFormat::Corners,
        Some(1) => BoxFormat::Centre,
        Some(other) => return Err(malformed!("attribute center_point_box must be 0 or 1, but is {other}")),
    };
    let (zero, least) = (node.scalar(0, DType::I64)?, node.optional(4));
    let [most, overlap] = [2, 3].map(|position| node.optional(position).unwrap_or(&zero));
    let inputs: Vec<_> = [node.input(0)?, node.input(1)?, most, overlap].into_iter().chain(least).collect();
    node.apply(NonMaxSuppression { format, has_score_threshold: least.is_some() }, &inputs)
}

fn blocks(node: &Node<'_>, to_space: bool) -> Result<Vec<Value>> {
    let interleaved = node.choice("mode", &[("DCR", false), ("CRD", true)])?;
    node.forward(Blocks { size: node.size("blocksize", 0)?, to_space, interleaved })
}

/// Padding by a negative width crops.
fn center_crop_pad(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axes) = (node.input(0)?, node.ints("axes")?);
    let sizes = match axes {
        Some(axes) => x.shape_of()?.take(Array::from_slice(axes, &[axes.len()])?, 0)?,
        None => x.shape_of()?,
    };
    let growth = node.input(1)?.reshape_like(&sizes)?.try_sub(&sizes)?;
    let before = growth.trunc_divide(2)?;
    let (widths, axes) = (Widths::Halves(Integers::Input(1)), axes.map(Integers::from));
    let op = Pad { widths, axes, mode: PadMode::Constant, has_value: false };
    node.apply(op, &[x, &concat([&before, &growth.try_sub(&before)?], 0)?])
}

/// This crate knows no picture formats, so the op comes from whoever does.
fn image_decoder(node: &Node<'_>) -> Result<Vec<Value>> {
    if node.scope.importer.registry.contains("ImageDecoder") {
        custom(node)
    } else {
        Err(malformed!(
            "no ImageDecoder is registered: load the model through the nd4r crate, with its io feature"
        ))
    }
}
