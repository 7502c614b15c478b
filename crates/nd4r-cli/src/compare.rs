//! `nd4r compare`.

use std::{collections::HashSet, io::Write, path::PathBuf};

use clap::Args;
use nd4r::{
    Array,
    array::{Tolerance, compare},
};

use crate::{Result, Status, files::Reading};

#[derive(Args)]
pub struct Compare {
    /// An array, an archive or a picture
    actual: PathBuf,
    /// What it should be. Archives are compared member by member, by name
    expected: PathBuf,
    /// The difference allowed, as a share of the expected magnitude
    #[arg(long, value_name = "R", default_value_t = 0.0, value_parser = parse_tolerance)]
    rtol: f64,
    /// The difference allowed on top of that
    #[arg(long, value_name = "A", default_value_t = 0.0, value_parser = parse_tolerance)]
    atol: f64,
    /// Count NaN against NaN as a mismatch. NaN against a number always is one
    #[arg(long)]
    nan_differs: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Compare {
    pub fn execute(self, out: &mut dyn Write) -> Result<Status> {
        let (mut actual, mut expected) =
            (self.reading.open(&self.actual)?, self.reading.open(&self.expected)?);
        if let ([left], [right]) = (&actual.names[..], &expected.names[..])
            && (left == right || !actual.source.has_names() || !expected.source.has_names())
        {
            let (matches, verdict) = self.judge(&actual.source.read(left)?, &expected.source.read(right)?)?;
            writeln!(out, "{verdict}")?;
            return Ok(if matches { Status::Success } else { Status::Difference });
        }
        let [ours, theirs] = [&actual.names, &expected.names].map(HashSet::<_>::from_iter);
        let (mut status, mut errors) = (Status::Success, Vec::new());
        for name in actual.names.iter().chain(expected.names.iter().filter(|name| !ours.contains(name))) {
            let outcome = match (ours.contains(name), theirs.contains(name)) {
                (true, true) => {
                    actual.source.read(name).and_then(|left| self.judge(&left, &expected.source.read(name)?))
                }
                (true, false) => Ok((false, format!("only in {}", self.actual.display()))),
                (false, _) => Ok((false, format!("only in {}", self.expected.display()))),
            };
            match outcome {
                Ok((matches, verdict)) => {
                    writeln!(out, "{}: {verdict}", name.escape_debug())?;
                    status = if matches { status } else { Status::Difference };
                }
                Err(error) => errors.push(error.to_string()),
            }
        }
        if errors.is_empty() { Ok(status) } else { Err(errors.join("\nerror: ").into()) }
    }

    /// Equal values of different types match.
    fn judge(&self, actual: &Array, expected: &Array) -> Result<(bool, String)> {
        if actual.shape() != expected.shape() {
            return Ok((
                false,
                format!("the shapes differ: {:?} against {:?}", actual.shape(), expected.shape()),
            ));
        }
        let tolerance =
            Tolerance { relative: self.rtol, absolute: self.atol, nan_equals_nan: !self.nan_differs };
        let comparison = compare(actual, expected, tolerance)?;
        let types = match (actual.dtype(), expected.dtype()) {
            (left, right) if left != right => format!(" ({left} against {right})"),
            _ => String::new(),
        };
        Ok((comparison.matches(), format!("{comparison}{types}")))
    }
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("expected a finite number that is not negative")
}
