//! The crate's error type.

use std::path::{Path, PathBuf};

use crate::Machine;

/// The result of defining, measuring, fitting or storing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Bad input, or a measurement that could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A field has a value that it may not have.
    #[error("{field}: {cause}")]
    Invalid {
        /// The path to the field, such as `variables[0].min`.
        field: String,
        /// What is wrong with its value.
        cause: String,
    },
    /// A stored file is not as it was written.
    #[error("the {kind} is damaged: {cause}")]
    Damaged {
        /// What the file should hold: a profile or a baseline.
        kind: &'static str,
        /// What gave it away.
        cause: String,
    },
    /// A stored file has a format that this version does not read.
    #[error("the {kind} has format {found}, and this version reads format {supported}")]
    Format {
        /// What the file holds: a profile or a baseline.
        kind: &'static str,
        /// The file's format.
        found: u32,
        /// This version's format.
        supported: u32,
    },
    /// The figures were measured elsewhere.
    #[error("it was measured on another machine: {found}, and this one is {here}")]
    OtherMachine {
        /// Where they were measured.
        found: Box<Machine>,
        /// This machine.
        here: Box<Machine>,
    },
    /// What should be measured could not be set up, built or run.
    #[error("{0}")]
    Failed(String),
    /// The system refused to read or write.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Memory cannot be measured.
    #[error(transparent)]
    Memory(#[from] nd4r_memory::Error),
    /// An error that concerns a named definition or benchmark.
    #[error("{name}: {error}")]
    Named {
        /// Its name.
        name: String,
        /// What went wrong.
        error: Box<Error>,
    },
    /// An error that concerns a file.
    #[error("{}: {error}", path.display())]
    InFile {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        error: Box<Error>,
    },
}

impl Error {
    pub(crate) fn invalid(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), cause: cause.into() }
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self::Named { name: name.into(), error: Box::new(self) }
    }
}

pub(crate) fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| Error::InFile { path: path.into(), error: Box::new(error) })
}

/// Returns [`Error::Invalid`] for the field, with a formatted cause, unless the condition holds.
macro_rules! require {
    ($holds:expr, $field:expr, $($cause:tt)+) => {
        match $holds {
            true => {}
            false => return Err($crate::Error::invalid($field, format!($($cause)+))),
        }
    };
}
pub(crate) use require;
