//! Performance tests as data.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    Cliffs, Model, Result,
    error::{in_file, require},
    store,
};

/// More points than this would take days to measure.
const MOST_POINTS: usize = 100_000;

/// What to measure, over which grid of points, and the model to fit to it.
///
/// ```
/// use nd4r_perf::{Measure, PerfTestDef, Variable};
///
/// let sides = ["m", "n", "k"].map(|name| Variable::size(name, 16, 1024, 4).logarithmic());
/// let product = PerfTestDef::new("product", Measure::Time, sides).with_terms(["1", "m*n", "m*n*k"]);
/// assert_eq!(product.points()?.len(), 64);
/// # Ok::<(), nd4r_perf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PerfTestDef {
    /// The key of its cost function in a [`Profile`](crate::Profile).
    pub name: String,
    /// What is measured.
    pub measure: Measure,
    /// The logical variable: what the test studies. One of the physical variables must be of this kind.
    pub logical: Kind,
    /// How the data is held.
    #[serde(default)]
    pub format: Format,
    /// The physical variables. Every combination of their values is a point.
    pub variables: Vec<Variable>,
    /// The terms of the [`Model`]. Without any, they are 1, each variable, and the product of all.
    #[serde(default)]
    pub terms: Vec<String>,
    /// Where the fit may place cache cliffs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cliffs: Option<Cliffs>,
}

/// What a test measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The nanoseconds that a call takes.
    Time,
    /// The most bytes that a first call holds at once, beyond what was held before it. The program's global
    /// allocator must be a [`CountingAllocator`](crate::CountingAllocator).
    Memory,
}

/// What a variable stands for. All but sparsity take whole numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A number of elements, or one dimension.
    DataSize,
    /// The share of elements that are not zero, from 0 to 1.
    Sparsity,
    /// A number of threads or workers, from 1.
    Parallelism,
    /// The size of a working buffer, from 1.
    BufferSize,
}

/// How a test's data is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Every element is stored.
    #[default]
    Dense,
    /// Only the elements that are not zero are stored.
    Sparse,
}

/// A physical variable, and the values that it takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    /// What terms call it.
    pub name: String,
    /// What it stands for.
    pub kind: Kind,
    /// Its first value.
    pub min: f64,
    /// Its last value.
    pub max: f64,
    /// How many values it takes. Whole numbers that coincide after rounding count once.
    pub samples: usize,
    /// How they are spread.
    #[serde(default)]
    pub spacing: Spacing,
}

/// How a variable's values are spread between its minimum and maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spacing {
    /// At equal differences.
    #[default]
    Linear,
    /// At equal ratios.
    Logarithmic,
}

impl PerfTestDef {
    /// A test on dense data, whose logical variable is the kind of the first of `variables`.
    pub fn new(name: impl Into<String>, measure: Measure, variables: impl Into<Vec<Variable>>) -> Self {
        let variables = variables.into();
        let logical = variables.first().map_or(Kind::DataSize, |variable| variable.kind);
        let (name, format) = (name.into(), Format::Dense);
        Self { name, measure, logical, format, variables, terms: Vec::new(), cliffs: None }
    }

    /// The same test on data in `format`.
    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The same test with these terms, written as [`Model::new`] describes.
    pub fn with_terms(self, terms: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { terms: terms.into_iter().map(Into::into).collect(), ..self }
    }

    /// The same test with room for up to `most` cliffs in `term`.
    pub fn with_cliffs(self, term: impl Into<String>, most: usize) -> Self {
        Self { cliffs: Some(Cliffs { term: term.into(), most }), ..self }
    }

    /// Reads and validates a file that holds a JSON list of definitions.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        in_file(path.as_ref(), || Self::parse(&store::read_text(path.as_ref())?))
    }

    /// Parses and validates a JSON list of definitions.
    pub fn parse(json: &str) -> Result<Vec<Self>> {
        let all: Vec<Self> = store::parse(json)?;
        for (index, definition) in all.iter().enumerate() {
            definition.validate()?;
            let name = &definition.name;
            let is_new = all[..index].iter().all(|earlier| earlier.name != *name);
            require!(is_new, format!("[{index}].name"), "{name:?} is defined twice");
        }
        Ok(all)
    }

    /// Fails with the name of the first field that is wrong.
    pub fn validate(&self) -> Result<()> {
        self.points().map(drop)
    }

    /// Validates the test and gives the variables' values at each point. The last variable changes fastest.
    pub fn points(&self) -> Result<Vec<Vec<f64>>> {
        require!(!self.name.is_empty(), "name", "a definition needs one");
        self.grid().map_err(|error| error.named(&self.name))
    }

    /// The model that [`Sweep::fit`](crate::Sweep::fit) fits.
    pub fn model(&self) -> Result<Model> {
        let names: Vec<_> = self.variables.iter().map(|variable| variable.name.as_str()).collect();
        let product = (names.len() > 1).then(|| names.join("*"));
        let model = match self.terms.is_empty() {
            true => Model::new(&names, &[&["1"], &names[..], product.as_deref().as_slice()].concat())?,
            false => Model::new(&names, &self.terms)?,
        };
        self.cliffs.iter().try_fold(model, |model, cliffs| model.with_cliffs(&cliffs.term, cliffs.most))
    }

    fn grid(&self) -> Result<Vec<Vec<f64>>> {
        require!(!self.variables.is_empty(), "variables", "a definition needs at least one");
        let logical = self.logical;
        let is_swept = self.variables.iter().any(|variable| variable.kind == logical);
        require!(is_swept, "logical", "no physical variable is of the kind {logical:?}");
        let model = self.model()?;
        let mut points = vec![Vec::new()];
        for (index, variable) in self.variables.iter().enumerate() {
            let field = |name| format!("variables[{index}].{name}");
            variable.check(field)?;
            let fits = points.len().saturating_mul(variable.samples) <= MOST_POINTS;
            require!(fits, field("samples"), "the grid would have more than {MOST_POINTS} points");
            let (values, needed) = (variable.values(), model.values_needed(index));
            require!(
                values.len() >= needed,
                field("samples"),
                "too few for the model, whose terms need {needed} distinct values of {} and get {}",
                variable.name,
                values.len()
            );
            let extend =
                |point: &Vec<f64>| Vec::from_iter(values.iter().map(|&it| [&point[..], &[it]].concat()));
            points = points.iter().flat_map(extend).collect();
        }
        model.check_points(&Vec::from_iter(points.iter().map(Vec::as_slice)))?;
        Ok(points)
    }
}

impl Measure {
    /// The unit of its samples and cost functions.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Time => "ns",
            Self::Memory => "bytes",
        }
    }
}

impl Variable {
    /// A number of elements or a dimension, spaced linearly.
    pub fn size(name: &str, min: usize, max: usize, samples: usize) -> Self {
        Self::new(name, Kind::DataSize, min as f64, max as f64, samples)
    }

    /// A variable of any kind, spaced linearly.
    pub fn new(name: &str, kind: Kind, min: f64, max: f64, samples: usize) -> Self {
        Self { name: name.into(), kind, min, max, samples, spacing: Spacing::Linear }
    }

    /// The same variable, spaced logarithmically.
    pub fn logarithmic(self) -> Self {
        Self { spacing: Spacing::Logarithmic, ..self }
    }

    fn check(&self, field: impl Fn(&'static str) -> String) -> Result<()> {
        let Self { name, min, max, samples, .. } = self;
        for (key, value) in [("min", min), ("max", max)] {
            let whole_from = |least| (least..=2f64.powi(53)).contains(value) && value.fract() == 0.0;
            let (holds, rule) = match self.kind {
                Kind::Sparsity => ((0.0..=1.0).contains(value), "a sparsity lies between 0 and 1"),
                Kind::DataSize => (whole_from(0.0), "a size is a whole number from 0 to 2^53"),
                Kind::Parallelism | Kind::BufferSize => {
                    (whole_from(1.0), "it is a whole number from 1 to 2^53")
                }
            };
            require!(holds, field(key), "{name} cannot be {value}: {rule}");
        }
        require!(min <= max, field("min"), "the minimum of {name}, {min}, is above its maximum, {max}");
        let is_spaced = *min > 0.0 || self.spacing == Spacing::Linear;
        require!(is_spaced, field("min"), "logarithmic spacing needs {name} to start above 0");
        let reaches = *samples > usize::from(min < max);
        require!(reaches, field("samples"), "{samples} is too few to take {name} from {min} to {max}");
        Ok(())
    }

    fn values(&self) -> Vec<f64> {
        let Self { min, max, samples, .. } = *self;
        let between = (0..samples - 1).map(|step| {
            let share = step as f64 / (samples - 1) as f64;
            let value = match self.spacing {
                Spacing::Linear => min + (max - min) * share,
                Spacing::Logarithmic => min * (max / min).powf(share),
            };
            if self.kind == Kind::Sparsity { value } else { value.round() }
        });
        let mut values: Vec<_> = between.chain([max]).collect();
        values.dedup();
        values
    }
}
