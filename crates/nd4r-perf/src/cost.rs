//! Fitted cost functions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Model, Result, error::require};

/// A value is far outside the sampled range when it passes one end by this factor.
const FAR: f64 = 2.0;

/// A [`Model`] with its coefficients, none of which is negative. Evaluating it allocates nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fitted")]
pub struct CostFunction(pub(crate) Fitted);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fitted {
    pub model: Model,
    pub coefficients: Vec<f64>,
    pub cliffs: Vec<Cliff>,
    pub ranges: Vec<[f64; 2]>,
    pub held_out_error: f64,
    pub worst_held_out_error: f64,
}

/// An extra cost once a term passes a size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cliff {
    /// The index of the term.
    pub term: usize,
    /// The term's value at the cliff.
    pub at: f64,
    /// What passing it costs at once.
    pub step: f64,
    /// What each unit beyond it costs.
    pub slope: f64,
}

/// A predicted cost, and whether the samples support it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The cost, in the unit of the samples.
    pub value: f64,
    /// A variable is over twice its greatest sampled value, or under half its least.
    pub extrapolated: bool,
}

impl CostFunction {
    /// The cost at `point`, which has a value for each of the model's variables. Panics if it has not.
    #[inline]
    pub fn eval(&self, point: &[f64]) -> f64 {
        let Fitted { model, coefficients, cliffs, ranges, .. } = &self.0;
        assert_eq!(point.len(), ranges.len(), "a point has a value for each of {:?}", model.variables());
        let terms = coefficients.iter().enumerate().map(|(index, factor)| factor * model.term(index, point));
        terms.sum::<f64>() + cliffs.iter().map(|cliff| cliff.eval(model.term(cliff.term, point))).sum::<f64>()
    }

    /// The same, marked when `point` is far outside the sampled range.
    #[inline]
    pub fn predict(&self, point: &[f64]) -> Prediction {
        let near = |(value, [min, max]): (&f64, &[f64; 2])| (min / FAR..=max * FAR).contains(value);
        Prediction { value: self.eval(point), extrapolated: !point.iter().zip(self.ranges()).all(near) }
    }

    /// Its variables and terms.
    pub fn model(&self) -> &Model {
        &self.0.model
    }

    /// The coefficient of each term.
    pub fn coefficients(&self) -> &[f64] {
        &self.0.coefficients
    }

    /// The cliffs that the fit found, from the lowest.
    pub fn cliffs(&self) -> &[Cliff] {
        &self.0.cliffs
    }

    /// The least and the greatest sampled value of each variable.
    pub fn ranges(&self) -> &[[f64; 2]] {
        &self.0.ranges
    }

    /// The median relative error at the samples, each predicted by a fit that did not see it.
    pub fn held_out_error(&self) -> f64 {
        self.0.held_out_error
    }

    /// The greatest of those errors.
    pub fn worst_held_out_error(&self) -> f64 {
        self.0.worst_held_out_error
    }
}

impl Cliff {
    /// The extra cost where its term has this value.
    #[inline]
    pub fn eval(&self, term: f64) -> f64 {
        if term > self.at { self.step + self.slope * (term - self.at) } else { 0.0 }
    }
}

impl TryFrom<Fitted> for CostFunction {
    type Error = crate::Error;

    fn try_from(fitted: Fitted) -> Result<Self> {
        let Fitted { model, coefficients, cliffs, ranges, .. } = &fitted;
        let (terms, variables) = (model.terms().len(), model.variables().len());
        require!(coefficients.len() == terms, "coefficients", "{terms} terms need as many");
        require!(coefficients.iter().all(|&it| it >= 0.0), "coefficients", "one is negative");
        require!(ranges.len() == variables, "ranges", "{variables} variables need as many");
        require!(ranges.iter().all(|[min, max]| min <= max), "ranges", "a minimum is above its maximum");
        require!(cliffs.iter().all(|it| it.term < terms), "cliffs", "one names a term that is not there");
        require!(cliffs.iter().all(|it| it.step >= 0.0 && it.slope >= 0.0), "cliffs", "one is negative");
        Ok(Self(fitted))
    }
}

/// The formula, to three digits and without the terms that the fit left out.
impl fmt::Display for CostFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.model().terms();
        let used = terms.iter().zip(self.coefficients()).filter(|&(_, &factor)| factor > 0.0);
        let plain = used.map(|(term, &factor)| match term == "1" || term.starts_with("1/") {
            true => format!("{}{}", three_digits(factor), &term[1..]),
            false => format!("{}*{term}", three_digits(factor)),
        });
        let cliffs = self.cliffs().iter().map(|cliff| {
            let (term, at, slope) = (&terms[cliff.term], three_digits(cliff.at), three_digits(cliff.slope));
            match cliff.step > 0.0 {
                true => format!("{slope}*{term}*[{term} > {at}]"),
                false => format!("{slope}*max(0, {term} - {at})"),
            }
        });
        let parts: Vec<_> = plain.chain(cliffs).collect();
        formatter.pad(&if parts.is_empty() { "0".into() } else { parts.join(" + ") })
    }
}

pub(crate) fn three_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
