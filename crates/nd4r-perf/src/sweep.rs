//! Measures a closure at every point of a definition.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{
    CostFunction, Error, Format, Measure, Model, PerfTestDef, Result, Sampler, Summary,
    sampler::{peak_bytes, repeated},
};

/// A definition, and what was measured at its points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// What was swept.
    pub definition: PerfTestDef,
    /// One for each point.
    pub samples: Vec<Sample>,
}

/// What was measured at one point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The value of each physical variable.
    pub point: Vec<f64>,
    /// In nanoseconds or bytes.
    pub cost: Summary,
}

/// A point of a definition's grid, with its values by name.
#[derive(Clone, Copy, Debug)]
pub struct Point<'a> {
    definition: &'a PerfTestDef,
    values: &'a [f64],
}

impl PerfTestDef {
    /// Measures, at each point, the closure that `prepare` makes for it. Preparing is not measured, and
    /// happens once in each of the sampler's rounds.
    pub fn sweep<T, F: FnMut() -> T, E: Display>(
        &self,
        sampler: &Sampler,
        mut prepare: impl FnMut(Point<'_>) -> Result<F, E>,
    ) -> Result<Sweep> {
        let points = self.points()?;
        let mut costs = vec![Vec::new(); points.len()];
        for _ in 0..sampler.rounds.max(1) {
            for (values, costs) in points.iter().zip(&mut costs) {
                let point = Point { definition: self, values };
                let failed = |error| Error::Failed(format!("at {point}: {error}")).named(&self.name);
                let mut repeat = repeated(prepare(point).map_err(failed)?);
                match self.measure {
                    Measure::Time => costs.extend(sampler.samples(&mut repeat)),
                    Measure::Memory => costs.push(peak_bytes(&mut repeat)? as f64),
                }
            }
        }
        let samples =
            points.into_iter().zip(costs).map(|(point, costs)| Sample { point, cost: Summary::of(&costs) });
        Ok(Sweep { definition: self.clone(), samples: samples.collect() })
    }
}

impl Sweep {
    /// Fits the definition's own model to the medians.
    pub fn fit(&self) -> Result<CostFunction> {
        self.fit_on(&self.definition.model()?, |point| point.values.to_vec())
    }

    /// Fits another model, whose variables `derive` works out from each point.
    pub fn fit_on<V: AsRef<[f64]>>(
        &self,
        model: &Model,
        mut derive: impl FnMut(Point<'_>) -> V,
    ) -> Result<CostFunction> {
        let samples = self.medians().map(|(point, cost)| (derive(point), cost));
        model.fit(samples).map_err(|error| error.named(&self.definition.name))
    }

    /// Each point, and the median there.
    pub fn medians(&self) -> impl Iterator<Item = (Point<'_>, f64)> {
        let definition = &self.definition;
        self.samples.iter().map(move |it| (Point { definition, values: &it.point }, it.cost.median))
    }
}

impl Point<'_> {
    /// The value of a variable. Panics if the definition has none of that name.
    pub fn value(&self, name: &str) -> f64 {
        let index = self.definition.variables.iter().position(|variable| variable.name == name);
        self.values[index.unwrap_or_else(|| panic!("{} has no variable {name:?}", self.definition.name))]
    }

    /// The same, for a variable that takes whole numbers.
    pub fn count(&self, name: &str) -> usize {
        self.value(name) as usize
    }

    /// How the data should be held.
    pub fn format(&self) -> Format {
        self.definition.format
    }
}

impl Display for Point<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.definition.variables.iter().zip(self.values);
        formatter.pad(&Vec::from_iter(pairs.map(|(it, value)| format!("{} = {value}", it.name))).join(", "))
    }
}
