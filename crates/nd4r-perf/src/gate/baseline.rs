//! A run's figures, kept in a file.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

use super::{Rounds, Run, Status};
use crate::{
    Machine, Result,
    error::require,
    store::{self, Stored},
};

/// Benchmarks' figures by name, and the machine that they were measured on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// Where they were measured.
    pub machine: Machine,
    /// Each benchmark's rounds.
    pub benchmarks: BTreeMap<String, Rounds>,
}

impl Stored for Baseline {
    const KIND: &'static str = "baseline";
    const FORMAT: u32 = 1;
}

impl Baseline {
    /// The figures of the benchmarks that ran to their end.
    pub fn of(run: &Run) -> Self {
        let ran =
            run.rows.iter().filter(|row| !matches!(row.status, Status::Crashed(_) | Status::Disappeared));
        Self {
            machine: run.machine.clone(),
            benchmarks: ran.map(|row| (row.name.clone(), row.new.clone())).collect(),
        }
    }

    /// Writes a new file and renames it to `path`, whose folder is made if need be.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        store::save(path.as_ref(), self)
    }

    /// Reads a baseline of this machine.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        store::load(path.as_ref(), |it: &Self| it.validate().and_then(|()| it.machine.check_is_current()))
    }

    /// Reads a baseline of any machine.
    pub fn load_any(path: impl AsRef<Path>) -> Result<Self> {
        store::load(path.as_ref(), Self::validate)
    }

    fn validate(&self) -> Result<()> {
        for (name, Rounds { nanos, bytes }) in &self.benchmarks {
            let field = |key| format!("content.benchmarks.{name}.{key}");
            require!(
                (1..=Rounds::MOST).contains(&nanos.len()),
                field("nanos"),
                "it has {} rounds",
                nanos.len()
            );
            require!(nanos.iter().all(|&time| time > 0.0), field("nanos"), "a time is not above 0");
            require!(bytes.len() == nanos.len(), field("bytes"), "it should have {} rounds", nanos.len());
        }
        Ok(())
    }
}
