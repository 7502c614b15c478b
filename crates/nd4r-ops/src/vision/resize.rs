//! Resizing as ONNX defines it, which covers the conventions of PyTorch and TensorFlow.

use nd4r_indexing::{Dims, Shape, element_count, resolve_axes};
use nd4r_kernels::resample::{Table, cubic};
use nd4r_memory::budget;
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::resample::bind_tables;
use crate::{Binding, Context, Error, Fact, Inferred, Need, Op, PerOutput, Result, arity, ensure};

/// ONNX's `Resize`. The output's axes nest as the input's do.
///
/// The inputs are the data and three lists, of which the unused ones are empty: the scales, the sizes, and
/// for [`Coordinates::Crop`] the start of the region on each axis followed by its ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resize {
    /// The axes that the lists are for. `None` is all of them.
    pub axes: Option<Dims<isize>>,
    /// How a new sample is made. Only [`ResizeMode::Nearest`] takes integers.
    pub mode: ResizeMode,
    /// Where it lies among the old ones.
    pub coordinates: Coordinates,
    /// How the sizes are read.
    pub aspect: Aspect,
    /// Whether the filter widens as an axis shrinks.
    pub antialias: bool,
    /// Whether taps beyond the edges are left out. Otherwise they read the edge.
    pub exclude_outside: bool,
}

/// How a sample between others is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ResizeMode {
    /// From the one that its position rounds to.
    Nearest(Rounding),
    /// From two on each axis.
    #[default]
    Linear,
    /// From four on each axis, by Keys's cubic with this coefficient: -0.75 in PyTorch, -0.5 in TensorFlow.
    Cubic(f32),
}

/// How a position is rounded to a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounding {
    /// To the closest, and a half down.
    HalfDown,
    /// To the closest, and a half up.
    HalfUp,
    /// Down.
    Down,
    /// Up.
    Up,
    /// Down on an axis that grows, and up on one that shrinks.
    ByScale,
}

/// Where new sample `x` lies among the old ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Coordinates {
    /// `(x + 0.5) / scale - 0.5`: the outer edges meet.
    #[default]
    HalfPixel,
    /// The same, but centred where the scale gives no whole size.
    HalfPixelSymmetric,
    /// The same, but a lone sample lies at 0.
    PytorchHalfPixel,
    /// `(x + 0.5) / scale`
    Shifted,
    /// `x / scale`
    Asymmetric,
    /// The first samples meet, and so do the last.
    AlignCorners,
    /// The first and last samples lie at the ends of a region, where 0 and 1 are those of the input.
    Crop {
        /// The value of samples that lie outside the input.
        outside: f32,
    },
}

/// How the sizes of a [`Resize`] are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aspect {
    /// As they are.
    #[default]
    Stretch,
    /// All axes take the largest scale at which none exceeds its size.
    NotLarger,
    /// All axes take the smallest scale at which each reaches its size.
    NotSmaller,
}

/// What happens to one axis.
struct Change {
    axis: usize,
    from: usize,
    to: usize,
    scale: Scale,
    region: [f64; 2],
}

/// A scale, and the relative error that it may have.
#[derive(Clone, Copy)]
struct Scale {
    value: f64,
    slack: f64,
}

impl Scale {
    /// A result that is whole or half but for the scale's error is taken to be so: in `f32`, 0.7 is a little
    /// less than was meant, yet ten samples must become seven.
    fn snap(self, result: f64) -> f64 {
        let near = (2.0 * result).round() / 2.0;
        if (result - near).abs() <= self.slack * result.abs() { near } else { result }
    }
}

impl Op for Resize {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [x, scales, sizes, region] = arity(inputs)?;
        ensure!(scales.is_float(), "the scales must be floats, but have type {scales}");
        ensure!(sizes.is_integer(), "the sizes must be integers, but have type {sizes}");
        ensure!(region.is_float(), "the region must be floats, but has type {region}");
        match self.mode {
            ResizeMode::Nearest(_) => Ok([x].into()),
            _ if x.is_float() || x.is_complex() => Ok([x].into()),
            _ => Err(Error::unsupported_type("interpolation", x)),
        }
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let mut shape = Shape::from_slice(inputs[0].shape());
        self.changes(inputs)?.iter().for_each(|change| shape[change.axis] = change.to);
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let changes = self.changes(inputs)?;
        if changes.is_empty() {
            return Ok(Binding::View(inputs[0].layout.clone()));
        }
        let table = |change: &Change| {
            Ok((
                change.axis,
                if shapes[0].contains(&0) { Table::new(change.from) } else { self.table(change)? },
            ))
        };
        let (dtype, tables) = (inputs[0].dtype, changes.iter().map(table).collect::<Result<_>>()?);
        let picks = matches!(self.mode, ResizeMode::Nearest(_));
        let outside = if let Coordinates::Crop { outside } = self.coordinates { outside } else { 0.0 };
        bind_tables(inputs, shapes, context, if picks { dtype } else { dtype.computed_as() }, tables, outside)
    }

    fn rank(&self, inputs: &[usize]) -> Option<usize> {
        Some(inputs[0])
    }

    fn needs(&self, input: usize) -> Need {
        if input == 0 { Need::Data } else { Need::Value }
    }
}

impl Resize {
    /// The axes that do not stay as they are.
    fn changes(&self, inputs: &[Fact<'_>]) -> Result<Vec<Change>> {
        let (shape, rank) = (inputs[0].shape(), inputs[0].rank());
        let axes = self.axes.as_ref().map_or(Ok((0..rank).collect()), |axes| resolve_axes(axes, rank))?;
        let list = |input: usize, what: &str, len: usize| -> Result<Dims<f64>> {
            let found = inputs[input].shape();
            ensure!(
                found == [len] || found == [0],
                "expected {len} {what} for the shape {shape:?}, found shape {found:?}"
            );
            Ok(inputs[input].known()?.scalars().map(|number| number.real()).collect())
        };
        let (scales, sizes) = (list(1, "scales", axes.len())?, list(2, "sizes", axes.len())?);
        ensure!(scales.is_empty() != sizes.is_empty() || axes.is_empty(), "expected either scales or sizes");
        ensure!(scales.iter().all(|&scale| scale > 0.0), "the scales must be positive, but are {scales:?}");
        ensure!(sizes.iter().all(|&size| size >= 0.0), "the sizes must not be negative, but are {sizes:?}");
        let crops = matches!(self.coordinates, Coordinates::Crop { .. });
        let region = if crops { list(3, "ends of a region", 2 * axes.len())? } else { Dims::new() };
        ensure!(!crops || region.len() == 2 * axes.len(), "cropping needs a region");

        let ratios = sizes.iter().zip(&axes).map(|(size, &axis)| size / shape[axis] as f64);
        let common = match self.aspect {
            Aspect::Stretch => None,
            Aspect::NotLarger => ratios.reduce(f64::min),
            Aspect::NotSmaller => ratios.reduce(f64::max),
        };
        let mut changes = Vec::new();
        for (index, &axis) in axes.iter().enumerate() {
            let (from, exact) = (shape[axis], |value| Scale { value, slack: 4.0 * f64::EPSILON });
            let scaled = |scale: Scale, half: f64| (scale, scale.snap(scale.value * from as f64) + half);
            let (scale, to) = match (scales.get(index), common) {
                (Some(&value), _) => scaled(Scale { value, slack: f64::from(f32::EPSILON) / 2.0 }, 0.0),
                (None, Some(common)) => scaled(exact(common), 0.5),
                (None, None) => (exact(sizes[index] / from as f64), sizes[index]),
            };
            let region = if crops { [region[index], region[axes.len() + index]] } else { [0.0, 1.0] };
            let to = to as usize;
            ensure!(from > 0 || to == 0, "cannot resize axis {axis} of {shape:?}, which is empty");
            if to != from || from > 0 && (scale.value != 1.0 || region != [0.0, 1.0]) {
                changes.push(Change { axis, from, to, scale, region });
            }
        }
        Ok(changes)
    }

    fn table(&self, change: &Change) -> Result<Table> {
        let &Change { from, to, scale, .. } = change;
        let (last, stretch) = ((from - 1) as f64, if self.antialias { scale.value.min(1.0) } else { 1.0 });
        let reach = match self.mode {
            ResizeMode::Nearest(_) => 0.0,
            ResizeMode::Linear => 1.0 / stretch,
            ResizeMode::Cubic(_) => 2.0 / stretch,
        };
        budget::check(Table::footprint(reach, to))?;
        let mut table = Table::new(from);
        for output in 0..to {
            let Some(position) = self.coordinates.position(change, output as f64) else {
                table.push(0, []);
                continue;
            };
            let weight = |tap: f64| match self.mode {
                ResizeMode::Cubic(a) => cubic(a.into(), (tap - position) * stretch),
                _ => 1.0 - ((tap - position) * stretch).abs(),
            };
            let [low, high] = match self.mode {
                ResizeMode::Nearest(rounding) => [rounding.apply(position, scale.value); 2],
                _ => [(position - reach).floor() + 1.0, (position + reach).ceil() - 1.0],
            };
            let [first, end] = [low, high].map(|tap| tap.clamp(0.0, last) as i64);
            if first == end {
                table.push(first as usize, [1.0]);
                continue;
            }
            let [low, high] = if self.exclude_outside { [first, end] } else { [low as i64, high as i64] };
            // The samples at the edges also stand for the taps beyond them.
            let total = |sample: i64| {
                let taps =
                    if sample == first { low } else { sample }..=if sample == end { high } else { sample };
                taps.map(|tap| weight(tap as f64)).sum()
            };
            table.push(first as usize, (first..=end).map(total));
        }
        Ok(table)
    }
}

impl Coordinates {
    /// `None` is outside the input.
    fn position(self, &Change { from, to, scale, region: [start, end], .. }: &Change, x: f64) -> Option<f64> {
        let (from, to) = (from as f64, to as f64);
        let centre = scale.snap((x + 0.5) / scale.value);
        Some(match self {
            Self::PytorchHalfPixel | Self::AlignCorners if to == 1.0 => 0.0,
            Self::HalfPixel | Self::PytorchHalfPixel => centre - 0.5,
            Self::HalfPixelSymmetric => from / 2.0 + scale.snap((x + 0.5 - to / 2.0) / scale.value) - 0.5,
            Self::Shifted => centre,
            Self::Asymmetric => scale.snap(x / scale.value),
            Self::AlignCorners => x * (from - 1.0) / (to - 1.0),
            Self::Crop { .. } => {
                let (steps, x) = if to == 1.0 { (2.0, 1.0) } else { (to - 1.0, x) };
                let position = (start * (steps - x) + end * x) * (from - 1.0) / steps;
                return (0.0..=from - 1.0).contains(&position).then_some(position);
            }
        })
    }
}

impl Rounding {
    fn apply(self, position: f64, scale: f64) -> f64 {
        match self {
            Self::HalfDown => (position - 0.5).ceil(),
            Self::HalfUp => (position + 0.5).floor(),
            Self::Up => position.ceil(),
            Self::ByScale if scale < 1.0 => position.ceil(),
            Self::Down | Self::ByScale => position.floor(),
        }
    }
}
