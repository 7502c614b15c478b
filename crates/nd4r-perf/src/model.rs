//! The form of a cost function: its variables, and the terms that are made of them.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, error::require};

const MOST_TERMS: usize = 32;
const MOST_CLIFFS: usize = 4;

/// A sum of terms, each with a coefficient yet to be [fitted](Model::fit).
///
/// The variables need not be those of a sweep. They can be figures that the caller works out:
///
/// ```
/// let model = nd4r_perf::Model::new(&["flops", "bytes"], &["1", "flops", "bytes"])?;
/// let seen = [[1e3, 4e3], [1e6, 8e3], [1e4, 1e6], [1e7, 1e5], [1e8, 1e8], [2e3, 5e4]];
/// let cost = model.fit(seen.map(|[flops, bytes]| ([flops, bytes], 90.0 + flops / 50.0 + bytes / 10.0)))?;
/// assert_eq!(cost.to_string(), "90 + 0.02*flops + 0.1*bytes");
/// # Ok::<(), nd4r_perf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Model {
    written: Written,
    /// Each term's factors, in the order of their variables.
    products: Vec<Vec<Factor>>,
}

/// Room for the cost of a term to rise at sizes that the fit finds, as when data outgrows a cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cliffs {
    /// One of the model's terms, spelled the same way.
    pub term: String,
    /// The most cliffs, up to 4.
    pub most: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    variables: Vec<String>,
    terms: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cliffs: Option<Cliffs>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Factor {
    variable: usize,
    logarithm: bool,
    power: i8,
}

impl Model {
    /// A term is `1`, or variables joined by `*` and `/`. Each may be raised to a whole power or stand in
    /// `log()`, which is to base 2 and never negative: `m*n*k`, `n^2`, `n*log(n)`, `n/threads`.
    pub fn new(variables: &[impl AsRef<str>], terms: &[impl AsRef<str>]) -> Result<Self> {
        Self::try_from(Written {
            variables: variables.iter().map(|name| name.as_ref().into()).collect(),
            terms: terms.iter().map(|term| term.as_ref().into()).collect(),
            cliffs: None,
        })
    }

    /// The same model with room for up to `most` cliffs in `term`.
    pub fn with_cliffs(self, term: &str, most: usize) -> Result<Self> {
        Self::try_from(Written { cliffs: Some(Cliffs { term: term.into(), most }), ..self.written })
    }

    /// The variables' names, in the order in which points give their values.
    pub fn variables(&self) -> &[String] {
        &self.written.variables
    }

    /// The terms, as they were written.
    pub fn terms(&self) -> &[String] {
        &self.written.terms
    }

    #[inline]
    pub(crate) fn term(&self, index: usize, point: &[f64]) -> f64 {
        let value = |factor: &Factor| {
            let value = point[factor.variable];
            let base = if factor.logarithm { value.max(1.0).log2() } else { value };
            if factor.power == 1 { base } else { base.powi(factor.power.into()) }
        };
        self.products[index].iter().map(value).product()
    }

    /// The index of the term that may have cliffs, and their greatest number.
    pub(crate) fn cliff_room(&self) -> Option<(usize, usize)> {
        let cliffs = self.written.cliffs.as_ref()?;
        Some((self.terms().iter().position(|term| *term == cliffs.term)?, cliffs.most))
    }

    /// Terms that differ only in one variable can be told apart only at as many values of it.
    pub(crate) fn values_needed(&self, variable: usize) -> usize {
        let others = |product: &Vec<Factor>| {
            Vec::from_iter(product.iter().copied().filter(|it| it.variable != variable))
        };
        let rests: Vec<_> = self.products.iter().map(others).collect();
        rests.iter().map(|rest| rests.iter().filter(|&other| other == rest).count()).max().unwrap_or(1)
    }

    pub(crate) fn check_points(&self, points: &[&[f64]]) -> Result<()> {
        let arity = self.variables().len();
        for point in points {
            require!(point.len() == arity, "samples", "the point {point:?} should have {arity} values");
            let is_valid = point.iter().all(|value| (0.0..f64::INFINITY).contains(value));
            require!(is_valid, "samples", "the point {point:?} has a value that is negative or not finite");
            for (index, term) in self.terms().iter().enumerate() {
                let is_finite = self.term(index, point).is_finite();
                require!(is_finite, format!("terms[{index}]"), "{term} is not finite at {point:?}");
            }
        }
        let mut distinct = points.to_vec();
        distinct.sort_by(|a, b| a.partial_cmp(b).expect("the values are finite"));
        distinct.dedup();
        // A cliff has a place and a height, and one point must be left to hold out.
        let needed = self.terms().len() + self.cliff_room().map_or(0, |(_, most)| 2 * most) + 1;
        let found = distinct.len();
        require!(
            found >= needed,
            "samples",
            "too few for the model, which needs {needed} points and gets {found}"
        );
        Ok(())
    }
}

impl TryFrom<Written> for Model {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        let Written { variables, terms, cliffs } = &written;
        require!(variables.len() <= MOST_TERMS, "variables", "a model has at most {MOST_TERMS}");
        for (index, name) in variables.iter().enumerate() {
            let field = || format!("variables[{index}].name");
            let is_word = name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            require!(is_word, field(), "{name:?} is not a letter followed by letters, digits or underscores");
            require!(!variables[..index].contains(name), field(), "{name:?} is used twice");
        }
        require!((1..=MOST_TERMS).contains(&terms.len()), "terms", "a model has 1 to {MOST_TERMS}");
        let mut products = Vec::new();
        for (index, term) in terms.iter().enumerate() {
            let field = || format!("terms[{index}]");
            let product = parse(term, variables).map_err(|cause| Error::invalid(field(), cause))?;
            require!(!products.contains(&product), field(), "{term} repeats an earlier term");
            products.push(product);
        }
        if let Some(Cliffs { term, most }) = cliffs {
            require!(terms.contains(term), "cliffs.term", "{term:?} is not one of the terms {terms:?}");
            require!(*most <= MOST_CLIFFS, "cliffs.most", "{most} is more than {MOST_CLIFFS}");
        }
        Ok(Self { written, products })
    }
}

impl From<Model> for Written {
    fn from(model: Model) -> Self {
        model.written
    }
}

fn parse(term: &str, variables: &[String]) -> Result<Vec<Factor>, String> {
    let signed = term.split(['*', '·']).flat_map(|quotient| {
        quotient.split('/').enumerate().map(|(place, text)| (if place == 0 { 1 } else { -1 }, text.trim()))
    });
    let factor = |(sign, text): (i8, &str)| {
        let (base, power) = text.split_once('^').unwrap_or((text, "1"));
        let power = power.trim().parse::<i8>().ok().filter(|power| (1..=9).contains(power));
        let power = sign * power.ok_or_else(|| format!("the power in {text:?} is not from 1 to 9"))?;
        let inner = base.trim().strip_prefix("log(").and_then(|rest| rest.strip_suffix(')'));
        let name = inner.unwrap_or(base).trim();
        let variable = variables.iter().position(|variable| variable == name);
        let variable =
            variable.ok_or_else(|| format!("{name:?} is not one of the variables {variables:?}"))?;
        Ok(Factor { variable, logarithm: inner.is_some(), power })
    };
    let mut factors =
        signed.filter(|&(_, text)| text != "1").map(factor).collect::<Result<Vec<_>, String>>()?;
    factors.sort();
    Ok(factors)
}
