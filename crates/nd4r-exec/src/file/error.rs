//! Why a program file cannot be read or written.

use std::{fmt, io, path::PathBuf};

use super::format::VERSION;

/// Why a program file cannot be read or written.
#[derive(Debug)]
pub struct FileError {
    /// The file, unless it is in memory.
    pub path: Option<PathBuf>,
    /// What went wrong.
    pub cause: FileCause,
}

/// What went wrong with a program file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileCause {
    /// The system or the writer failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not start as a program file does.
    #[error("not a program file: it lacks the signature")]
    Foreign,
    /// It has this later version of the format.
    #[error("the file has format version {0}, but this release reads up to {VERSION}; use a newer release")]
    Newer(u32),
    /// It ends early.
    #[error("truncated: the file needs {needed} bytes, but has only {found}")]
    Truncated {
        /// The length that it should have.
        needed: u64,
        /// The length that it has.
        found: u64,
    },
    /// A checksum or a length is wrong.
    #[error("damaged: {0}")]
    Damaged(String),
    /// It has no portable part, and its prepared part has this key.
    #[error("the file holds no portable part, only a program that was prepared for {0}")]
    OnlyPrepared(String),
    /// Its graph cannot be stored, read or compiled.
    #[error(transparent)]
    Program(Box<crate::Error>),
}

impl<E: Into<crate::Error>> From<E> for FileCause {
    fn from(error: E) -> Self {
        Self::Program(Box::new(error.into()))
    }
}

impl From<FileCause> for FileError {
    fn from(cause: FileCause) -> Self {
        Self { path: None, cause }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(formatter, "{}: ", path.display())?;
        }
        self.cause.fmt(formatter)
    }
}

impl std::error::Error for FileError {}

pub(super) type Result<T, E = FileCause> = std::result::Result<T, E>;

/// Returns a [`FileCause::Damaged`] with the formatted message unless the condition holds.
macro_rules! intact {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::FileCause::Damaged(format!($($message)*)));
        }
    };
}
pub(super) use intact;
