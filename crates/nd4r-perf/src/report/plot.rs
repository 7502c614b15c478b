//! The report's plots, as inline SVG.

use std::fmt::{self, Display};

use nd4r_memory::ByteCount;

use super::text;
use crate::{
    Measure, Sample, Spacing,
    cost::three_digits,
    gate::{Fitted, run::duration},
};

/// Maps values to pixels.
struct Axis {
    ends: [f64; 2],
    pixels: [f64; 2],
    logarithmic: bool,
}

impl Axis {
    /// An axis that holds `values`. It is logarithmic if that is asked for and possible.
    fn over(values: impl IntoIterator<Item = f64>, pixels: [f64; 2], logarithmic: bool) -> Self {
        let [min, max] =
            values.into_iter().fold([f64::MAX, 0.0], |[min, max], it| [it.min(min), it.max(max)]);
        let ends = if min < max { [min, max] } else { [max * 0.5, max * 1.5 + 1.0] };
        Self { ends, pixels, logarithmic: logarithmic && ends[0] > 0.0 }
    }

    fn pixel(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.logarithmic { value.ln() } else { value };
        let share = (scaled(value) - scaled(self.ends[0])) / (scaled(self.ends[1]) - scaled(self.ends[0]));
        (10.0 * (self.pixels[0] + share.clamp(0.0, 1.0) * (self.pixels[1] - self.pixels[0]))).round() / 10.0
    }

    fn at(&self, share: f64) -> f64 {
        let [min, max] = self.ends;
        if self.logarithmic { min * (max / min).powf(share) } else { min + (max - min) * share }
    }

    /// Up to eight round values.
    fn ticks(&self) -> Vec<f64> {
        const MOST: usize = 8;
        let [min, max] = self.ends;
        let inside = |value: &f64| (min..=max).contains(value);
        let round = |power: i32| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power));
        if self.logarithmic && max >= 10.0 * min {
            let powers = min.log10().floor() as i32..=max.log10() as i32;
            let fine: Vec<_> = powers.clone().flat_map(round).filter(inside).collect();
            let coarse = powers.clone().step_by(powers.count() / MOST + 1).map(|power| round(power)[0]);
            return if fine.len() <= MOST { fine } else { coarse.filter(inside).collect() };
        }
        let least = (max - min) / (MOST - 1) as f64;
        let power = least.log10().floor() as i32;
        let step = round(power).into_iter().find(|&step| step >= least).unwrap_or(round(power + 1)[0]);
        (0..=MOST).map(|index| ((min / step).ceil() + index as f64) * step).filter(inside).collect()
    }
}

/// A line of dots for each side, between labels for the ends of the axis.
pub fn rounds(old: &[f64], new: &[f64]) -> impl Display {
    fmt::from_fn(move |out| {
        let all = Axis::over(old.iter().chain(new).copied(), [0.0; 2], true);
        // At least 20% wide, so that steady figures look steady.
        let middle = all.at(0.5);
        let axis = Axis::over([all.ends, [middle / 1.1, middle * 1.1]].concat(), [56.0, 204.0], true);
        let [min, max] = axis.ends.map(duration);
        write!(out, "<svg width=260 height=22 role=img aria-label='the time in each round'>")?;
        write!(out, "<text x=49 y=15 text-anchor=end>{min}</text><text x=211 y=15>{max}</text>")?;
        let lines = if old.is_empty() { [11, 11] } else { [6, 16] };
        for ((times, class), y) in [(old, "old"), (new, "new")].into_iter().zip(lines) {
            write!(out, "<g class={class}><line class=rule x1=56 x2=204 y1={y} y2={y} />")?;
            times
                .iter()
                .try_for_each(|&time| write!(out, "<circle cx={} cy={y} r=3 />", axis.pixel(time)))?;
            write!(out, "</g>")?;
        }
        write!(out, "</svg>")
    })
}

/// A bar from 1 to `ratio`, on a logarithmic axis.
pub fn ratio(ratio: f64) -> String {
    let axis = Axis::over([0.125, 32.0], [0.0, 200.0], true);
    let (one, end, class) =
        (axis.pixel(1.0), axis.pixel(ratio), if ratio < 1.0 { "slower" } else { "faster" });
    format!(
        "<svg width=260 height=18 class={class} role=img aria-label='{ratio:.2} times'>\
         <rect x={} width={:.1} y=3 height=12 /><line class=old x1={one} x2={one} y1=0 y2=18 />\
         <text x=258 y=13 text-anchor=end>{ratio:.2}x</text></svg>",
        one.min(end),
        (end - one).abs()
    )
}

/// The cost over the logical variable, with a series for each combination of the other variables.
pub fn sweep(Fitted { sweep, cost }: &Fitted) -> impl Display {
    const MOST_LABELS: usize = 16;
    fmt::from_fn(move |out| {
        let (definition, variables) = (&sweep.definition, &sweep.definition.variables);
        let along = variables.iter().position(|variable| variable.kind == definition.logical).unwrap_or(0);
        let series = series(&sweep.samples, along);
        let is_logarithmic = variables[along].spacing == Spacing::Logarithmic;
        let right = if variables.len() > 1 { 410.0 } else { 530.0 };
        let x = Axis::over(sweep.samples.iter().map(|it| it.point[along]), [62.0, right], is_logarithmic);
        let costs = sweep.samples.iter().flat_map(|it| [it.cost.median, cost.eval(&it.point)]);
        let costs = costs.flat_map(|cost| [cost / 1.1, cost * 1.1]);
        let y = match Axis::over(costs, [262.0, 12.0], true) {
            wide if is_logarithmic || wide.ends[1] > 30.0 * wide.ends[0] => wide,
            narrow => Axis::over([0.0, narrow.ends[1]], narrow.pixels, false),
        };
        let cost_text = |cost: f64| match definition.measure {
            Measure::Time => duration(cost),
            Measure::Memory => ByteCount(cost as usize).to_string(),
        };

        write!(out, "<svg viewBox='0 0 550 300' role=img aria-label='the samples and the fitted curve'>")?;
        let are_whole = sweep.samples.iter().all(|it| it.point[along].fract() == 0.0);
        for tick in x.ticks().into_iter().filter(|tick| !are_whole || tick.fract() == 0.0) {
            let (at, label) = (x.pixel(tick), three_digits(tick));
            write!(out, "<line class=rule x1={at} x2={at} y1=12 y2=262 />")?;
            write!(out, "<text x={at} y=277 text-anchor=middle>{label}</text>")?;
        }
        for tick in y.ticks() {
            let (at, label) = (y.pixel(tick), cost_text(tick));
            write!(out, "<line class=rule x1=62 x2={right} y1={at} y2={at} />")?;
            write!(out, "<text x=54 y={at} dy=4 text-anchor=end>{label}</text>")?;
        }
        write!(
            out,
            "<text x={} y=294 text-anchor=middle>{}</text>",
            31.0 + right / 2.0,
            text(&variables[along].name)
        )?;

        let labelled = series.len().div_ceil(MOST_LABELS);
        for (index, samples) in series.iter().enumerate() {
            let hue = 255.0 - 230.0 * index as f64 / (series.len().max(2) - 1) as f64;
            write!(out, "<g style='color:oklch(0.62 0.15 {hue:.0})'><polyline points='")?;
            let mut point = samples[0].point.clone();
            for step in 0..=80 {
                point[along] = x.at(f64::from(step) / 80.0);
                write!(out, "{},{} ", x.pixel(point[along]), y.pixel(cost.eval(&point)))?;
            }
            write!(out, "' />")?;
            for Sample { point, cost } in samples {
                let [low, middle, high] =
                    [-1.0, 0.0, 1.0].map(|side| y.pixel(cost.median * (1.0 + side * cost.spread)));
                let (at, title) = (x.pixel(point[along]), cost_text(cost.median));
                write!(out, "<line x1={at} x2={at} y1={low} y2={high} />")?;
                write!(out, "<circle cx={at} cy={middle} r=3><title>{point:?}: {title}</title></circle>")?;
            }
            if variables.len() > 1 && index % labelled == 0 {
                let others = variables.iter().zip(&point).enumerate().filter(|it| it.0 != along);
                let names = others.map(|(_, (it, &value))| format!("{} = {}", text(&it.name), number(value)));
                let (label, line) = (Vec::from_iter(names).join(", "), 16 + 16 * (index / labelled));
                write!(out, "<circle cx=424 cy={line} r=3 /><text x=432 y={line} dy=4>{label}</text>")?;
            }
            write!(out, "</g>")?;
        }
        write!(out, "</svg>")
    })
}

fn number(value: f64) -> String {
    if value.fract() == 0.0 { value.to_string() } else { three_digits(value) }
}

/// Groups the samples that differ only in the variable `along`.
fn series(samples: &[Sample], along: usize) -> Vec<Vec<&Sample>> {
    let others = |sample: &Sample| [&sample.point[..along], &sample.point[along + 1..]].concat();
    let mut sorted = Vec::from_iter(samples);
    sorted.sort_by(|a, b| others(a).partial_cmp(&others(b)).unwrap_or(std::cmp::Ordering::Equal));
    sorted.chunk_by(|a, b| others(a) == others(b)).map(<[_]>::to_vec).collect()
}
