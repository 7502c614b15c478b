//! The preprocessing that well-known families of models expect, and its spelling as text.

use std::str::FromStr;

use nd4r_ops::invalid;

use super::{ChannelOrder, Filter, Fit, Preprocess};
use crate::{Error, Result};

impl Preprocess {
    /// Stretched to the input, with levels from 0 to 1.
    pub const UNIT: Self = Self {
        fit: Fit::Stretch,
        filter: Filter::Bilinear,
        range: 1.0,
        mean: [0.0; 3],
        std: [1.0; 3],
        bgr: false,
        size: None,
        order: None,
    };

    /// What torchvision's first ImageNet weights expect: the central 224 of 256, normalised.
    pub const IMAGENET: Self = Self {
        fit: Fit::Crop { share: 224.0 / 256.0 },
        mean: [0.485, 0.456, 0.406],
        std: [0.229, 0.224, 0.225],
        size: Some([224, 224]),
        ..Self::UNIT
    };

    /// Every preset, by name.
    pub const PRESETS: [(&str, Self); 8] = [
        ("imagenet", Self::IMAGENET),
        ("imagenet-v2", Self { fit: Fit::Crop { share: 224.0 / 232.0 }, ..Self::IMAGENET }),
        (
            "clip",
            Self {
                fit: Fit::Crop { share: 1.0 },
                filter: Filter::Bicubic,
                mean: [0.481_454_66, 0.457_827_5, 0.408_210_73],
                std: [0.268_629_54, 0.261_302_6, 0.275_777_1],
                ..Self::IMAGENET
            },
        ),
        (
            "caffe",
            Self {
                range: 255.0,
                mean: [103.939, 116.779, 123.68],
                std: [1.0; 3],
                bgr: true,
                ..Self::IMAGENET
            },
        ),
        ("yolo", Self { fit: Fit::Letterbox { fill: 114 }, size: Some([640, 640]), ..Self::UNIT }),
        ("signed", Self { mean: [0.5; 3], std: [0.5; 3], ..Self::UNIT }),
        ("unit", Self::UNIT),
        ("raw", Self { range: 255.0, ..Self::UNIT }),
    ];

    /// `None` if there is no such setting, or the value does not suit it.
    fn set(&mut self, key: &str, value: Option<&str>) -> Option<()> {
        match (key, value) {
            ("stretch", None) => self.fit = Fit::Stretch,
            ("crop", _) => self.fit = Fit::Crop { share: value.map_or(Ok(1.0), str::parse).ok()? },
            ("letterbox", _) => self.fit = Fit::Letterbox { fill: value.map_or(Ok(0), str::parse).ok()? },
            ("nearest", None) => self.filter = Filter::Nearest,
            ("bilinear", None) => self.filter = Filter::Bilinear,
            ("bicubic", None) => self.filter = Filter::Bicubic,
            ("lanczos", None) => self.filter = Filter::Lanczos,
            ("range", Some(value)) => {
                self.range = value.parse().ok().filter(|range: &f32| range.is_finite())?
            }
            ("mean", Some(value)) => self.mean = each(value, ':', |mean: &f32| mean.is_finite())?,
            ("std", Some(value)) => self.std = each(value, ':', |std: &f32| std.is_normal())?,
            ("size", Some(value)) => self.size = Some(each(value, 'x', |size| *size > 0)?),
            ("rgb" | "bgr", None) => self.bgr = key == "bgr",
            ("nchw", None) => self.order = Some(ChannelOrder::Nchw),
            ("nhwc", None) => self.order = Some(ChannelOrder::Nhwc),
            _ => return None,
        }
        Some(())
    }
}

/// Reads a preset, or settings, or a preset and then settings, between commas: `imagenet,bicubic,crop=0.9`.
///
/// The settings are `stretch`, `crop[=SHARE]`, `letterbox[=GREY]`, `nearest`, `bilinear`, `bicubic`, `lanczos`,
/// `range=255`, `mean=A[:B:C]`, `std=A[:B:C]`, `size=H[xW]`, `rgb`, `bgr`, `nchw` and `nhwc`. Without a preset
/// they change [`UNIT`](Self::UNIT).
impl FromStr for Preprocess {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split(',').map(str::trim).peekable();
        let preset = Self::PRESETS.iter().find(|preset| words.next_if_eq(&preset.0).is_some());
        let mut preprocess = preset.map_or(Self::UNIT, |preset| preset.1);
        for word in words {
            let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
            preprocess.set(key, value).ok_or_else(|| {
                invalid!(
                    "cannot read {word:?}: expected a preset ({}), then any of stretch, crop[=SHARE], \
                     letterbox[=GREY], nearest, bilinear, bicubic, lanczos, range=WHITE, mean=A[:B:C], std=A[:B:C], \
                     size=H[xW], rgb, bgr, nchw and nhwc",
                    Self::PRESETS.map(|preset| preset.0).join(", ")
                )
            })?;
        }
        Ok(preprocess)
    }
}

/// `N` values, or one that stands for all.
fn each<T: FromStr + Copy, const N: usize>(
    text: &str,
    separator: char,
    valid: fn(&T) -> bool,
) -> Option<[T; N]> {
    let values: Vec<T> =
        text.split(separator).map(|value| value.parse().ok().filter(valid)).collect::<Option<_>>()?;
    if let [value] = values[..] { Some([value; N]) } else { values.try_into().ok() }
}
