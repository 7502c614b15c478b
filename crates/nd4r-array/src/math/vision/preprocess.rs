//! Turns a picture into a model's input.

use std::ops::Range;

use nd4r_indexing::{Dims, Layout, Shape, element_count};
use nd4r_ops::{
    ensure, invalid,
    vision::{Filter, Resample},
};
use nd4r_types::DType;

use super::Placement;
use crate::{
    Array, ArrayView, Result,
    math::{Operand, Tensor},
};

/// How a picture becomes a model's input: it is fitted to the input's size, and each level becomes
/// `(level * range - mean) / std`, with levels from 0 to 1.
///
/// Start from a [preset](Self::PRESETS), or [parse](#impl-FromStr-for-Preprocess) one with changes.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
///
/// let photo = Array::zeros(&[48, 64, 3], DType::U8)?;
/// let (input, _) = Preprocess::IMAGENET.apply(&photo, [1, 3, 32, 32])?;
/// assert_eq!((input.dtype(), input.shape()), (DType::F32, &[1, 3, 32, 32][..]));
///
/// let (_, placement) = "yolo,bgr".parse::<Preprocess>()?.apply(&photo, [1, 32, 32, 3])?;
/// assert_eq!((placement.resized, placement.corner), ([24, 32], [4, 0]));
/// # Ok::<(), nd4r_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preprocess {
    /// What happens when the proportions of the picture and the input differ.
    pub fit: Fit,
    /// How the picture is resized.
    pub filter: Filter,
    /// The value of white before `mean` and `std` apply: usually 1 or 255.
    pub range: f32,
    /// Subtracted from the input's channels, in the input's order. A grey input takes the first.
    pub mean: [f32; 3],
    /// What they are then divided by.
    pub std: [f32; 3],
    /// Whether blue comes first.
    pub bgr: bool,
    /// The height and width where the input leaves them open. `None` keeps the picture's.
    pub size: Option<[usize; 2]>,
    /// Where the channels are. `None` tells it from the input's shape.
    pub order: Option<ChannelOrder>,
}

/// What happens when the proportions of a picture and an input differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// Each axis is resized on its own.
    Stretch,
    /// The picture is resized to cover the input, and its centre is kept.
    Crop {
        /// The share of the tighter side that is kept: 224 / 256 for ImageNet.
        share: f64,
    },
    /// The picture is resized to fit inside the input, and centred.
    Letterbox {
        /// The grey around it, from 0 to 255.
        fill: u8,
    },
}

/// Where the channels of an input are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChannelOrder {
    /// Before the height and width.
    Nchw,
    /// After them.
    Nhwc,
}

impl Preprocess {
    /// Makes a row-major `float32` array for an input of this shape, in which `None` is an open size.
    ///
    /// The picture is `[height, width]` or `[height, width, channels]`, of `uint8`, `uint16` or floats
    /// from 0 to 1. The input has 1, 3 or 4 channels and may lack the batch axis, or that and the channel axis.
    /// Colour and grey are converted as needed, and alpha is dropped unless the input has a channel for it.
    pub fn apply(
        &self,
        picture: &ArrayView<'_>,
        input: impl IntoIterator<Item: Into<Option<usize>>>,
    ) -> Result<(Array, Placement)> {
        self.apply_for(picture, &input.into_iter().map(Into::into).collect::<Dims<_>>())
    }

    fn apply_for(&self, picture: &ArrayView<'_>, input: &[Option<usize>]) -> Result<(Array, Placement)> {
        let Pixels { layout, white } = Pixels::of(picture.layout(), picture.dtype())?;
        ensure!(!layout.is_empty(), "the picture is empty: its shape is {:?}", picture.shape());
        let original = [layout.shape()[0], layout.shape()[1]];
        let target = self.target(input, original)?;
        let placement = self.fit.place(original, target.size)?;
        let mut pixels = used_channels(picture.view().with_layout(layout)?, target.channels)?;
        for axis in [1, 0] {
            let (size, window) = (placement.resized[axis], visible(placement, axis, target.size[axis]));
            let filter = if size == original[axis] { Filter::Nearest } else { self.filter };
            pixels = Array::apply(Resample { axis: axis as isize, size, window, filter }, &[pixels.arg()])?;
        }
        let corner = placement.corner.map(|corner| corner.max(0) as usize);
        Ok((self.normalise(&pixels.to_dtype(DType::F32)?, white as f32, corner, &target)?, placement))
    }

    fn target(&self, input: &[Option<usize>], original: [usize; 2]) -> Result<Target> {
        let refuse = |why: &str| {
            let sizes: Vec<_> =
                input.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).collect();
            invalid!("a picture cannot fill an input of shape [{}]: {why}", sizes.join(", "))
        };
        let holds_channels = |size| matches!(size, Some(1 | 3 | 4));
        let (order, channels, size) = match *input {
            [height, width] => (ChannelOrder::Nchw, Some(1), [height, width]),
            [a, b, c] | [_, a, b, c] => match self.order {
                Some(ChannelOrder::Nhwc) => (ChannelOrder::Nhwc, c, [a, b]),
                None if !holds_channels(a) && holds_channels(c) => (ChannelOrder::Nhwc, c, [a, b]),
                _ => (ChannelOrder::Nchw, a, [b, c]),
            },
            _ => return Err(refuse("the rank must be from 2 to 4").into()),
        };
        // Of three axes, an open first one is more likely a batch of grey pictures.
        let channels = channels.unwrap_or(if input.len() == 3 { 1 } else { 3 });
        let [height, width] = [0, 1].map(|axis| size[axis].unwrap_or(self.size.unwrap_or(original)[axis]));
        let batch = if input.len() == 4 { input[0].unwrap_or(1) } else { 1 };
        if !holds_channels(Some(channels)) || [batch, height, width].contains(&0) {
            return Err(refuse("it must have 1, 3 or 4 channels, and no empty axis").into());
        }
        let shape = match order {
            ChannelOrder::Nchw => [batch, channels, height, width],
            ChannelOrder::Nhwc => [batch, height, width, channels],
        };
        element_count(&shape)?;
        Ok(Target { shape: shape[4 - input.len()..].into(), order, channels, size: [height, width] })
    }

    /// Lays `pixels`, which are row-major, at `corner` of each picture in the batch.
    fn normalise(
        &self,
        pixels: &Array,
        white: f32,
        [top, left]: [usize; 2],
        target: &Target,
    ) -> Result<Array> {
        let (&Target { channels, size: [height, width], .. }, given) = (target, pixels.shape()[2]);
        let (channel_step, pixel_step) =
            if target.order == ChannelOrder::Nchw { (height * width, 1) } else { (1, channels) };
        let mut input = Array::zeros(&target.shape, DType::F32)?;
        let (first, rest) = input.as_slice_mut::<f32>()?.split_at_mut(channels * height * width);
        for channel in 0..channels {
            let (mean, std) =
                (*self.mean.get(channel).unwrap_or(&0.0), *self.std.get(channel).unwrap_or(&1.0));
            let value = |level: f32| (level * self.range - mean) / std;
            let source = match channel {
                3 => given.is_multiple_of(2).then_some(given - 1),
                _ if given < 3 => Some(0),
                _ => Some(if self.bgr { 2 - channel } else { channel }),
            };
            let plane = &mut first[channel * channel_step..];
            let background = match self.fit {
                _ if channel == 3 => Some(1.0),
                Fit::Letterbox { fill } => Some(f32::from(fill) / 255.0),
                _ => None,
            };
            if let Some(background) = background.map(value) {
                plane.iter_mut().step_by(pixel_step).take(height * width).for_each(|slot| *slot = background);
            }
            let Some(source) = source else { continue };
            for (row, pixels) in (top..).zip(pixels.as_slice::<f32>()?.chunks(pixels.shape()[1] * given)) {
                let slots = plane[(row * width + left) * pixel_step..].iter_mut().step_by(pixel_step);
                slots
                    .zip(pixels.chunks(given))
                    .for_each(|(slot, pixel)| *slot = value(pixel[source] / white));
            }
        }
        rest.chunks_mut(first.len()).for_each(|copy| copy.copy_from_slice(first));
        Ok(input)
    }
}

struct Target {
    shape: Shape,
    order: ChannelOrder,
    channels: usize,
    size: [usize; 2],
}

impl Fit {
    /// Sizes are rounded as torchvision rounds them for a crop, and as Ultralytics does for a letterbox.
    fn place(self, original: [usize; 2], size: [usize; 2]) -> Result<Placement> {
        let (from, to) = (original.map(|size| size as f64), size.map(|size| size as f64));
        let resized = match self {
            Self::Stretch => to,
            Self::Crop { share } => {
                ensure!((0.01..=1.0).contains(&share), "a crop keeps a share from 0.01 to 1, not {share}");
                let cover = to.map(|size| (size / share).round());
                [0, 1].map(|axis| (cover[1 - axis] * from[axis] / from[1 - axis]).floor().max(cover[axis]))
            }
            Self::Letterbox { .. } => {
                let scale = (to[0] / from[0]).min(to[1] / from[1]);
                from.map(|size| (size * scale).round_ties_even().max(1.0))
            }
        };
        let corner = [0, 1].map(|axis| match (to[axis] - resized[axis]) / 2.0 {
            margin if margin < 0.0 => margin.round_ties_even() as isize,
            margin => margin as isize,
        });
        Ok(Placement { original, resized: resized.map(|size| size as usize), corner })
    }
}

/// The part of a resized axis that lies inside an input of this size.
fn visible(placement: Placement, axis: usize, size: usize) -> Range<usize> {
    let start = placement.corner[axis].min(0).unsigned_abs();
    start..placement.resized[axis].min(start + size)
}

/// Drops alpha and turns colour to grey, where the input has no use for them.
fn used_channels(picture: ArrayView<'_>, wanted: usize) -> Result<Array> {
    let &[height, width, given] = picture.shape() else { unreachable!("`Pixels` has three axes") };
    let kept = if wanted < 4 && given.is_multiple_of(2) { given - 1 } else { given };
    let layout = Layout::new(&[height, width, kept], picture.strides(), picture.layout().offset())?;
    let picture = picture.with_layout(layout)?;
    if wanted > 1 || kept == 1 {
        return picture.into_array();
    }
    let half = if picture.dtype().is_float() { 0.0 } else { 0.5 };
    let (colour, mut grey) = (picture.to_dtype(DType::F32)?, Array::zeros(&[height, width, 1], DType::F64)?);
    for (slot, pixel) in grey.as_slice_mut::<f64>()?.iter_mut().zip(colour.as_slice::<f32>()?.as_chunks().0) {
        *slot = luma(pixel.map(f64::from)) + half;
    }
    grey.to_dtype(picture.dtype())
}

/// The grey level of a colour by ITU-R 601, with Pillow's 16-bit weights.
pub fn luma([red, green, blue]: [f64; 3]) -> f64 {
    (19595.0 * red + 38470.0 * green + 7471.0 * blue) / 65536.0
}

/// An array that has been accepted as a picture.
pub(super) struct Pixels {
    /// `[height, width, channels]`.
    pub layout: Layout,
    pub white: f64,
}

impl Pixels {
    pub(super) fn of(layout: &Layout, dtype: DType) -> Result<Self> {
        let white = match dtype {
            DType::U8 => 255.0,
            DType::U16 => 65535.0,
            _ if dtype.is_float() => 1.0,
            _ => return Err(invalid!("a picture holds uint8, uint16 or floats, not {dtype}").into()),
        };
        let layout = match (layout.shape(), layout.strides()) {
            (&[height, width], &[down, across]) => {
                Layout::new(&[height, width, 1], &[down, across, 1], layout.offset())?
            }
            ([_, _, 1..=4], _) => layout.clone(),
            (shape, _) => {
                return Err(invalid!("a picture is [height, width, 1 to 4 channels], not {shape:?}").into());
            }
        };
        Ok(Self { layout, white })
    }
}
