//! Why a file cannot be read or written.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

/// The result of reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [`Cause`], with the file and the member that it was met in.
#[derive(Debug)]
pub struct Error(Box<Located>);

#[derive(Debug)]
struct Located {
    path: Option<PathBuf>,
    member: Option<String>,
    cause: Cause,
}

/// What went wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system, reader or writer failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The data would not fit in the memory budget.
    #[error(transparent)]
    Memory(#[from] nd4r_memory::Error),
    /// A shape is impossible, or is not the one wanted.
    #[error(transparent)]
    Array(nd4r_array::Error),
    /// The data ends early.
    #[error("truncated: {0}")]
    Truncated(String),
    /// The data breaks the rules of its format.
    #[error("{0}")]
    Malformed(String),
    /// The data or the request is sound, but cannot be served.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The file, unless the data came from memory or a stream.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The member, if the fault lies in one member of an archive.
    pub fn member(&self) -> Option<&str> {
        self.0.member.as_deref()
    }

    pub(crate) fn in_member(mut self, name: &str) -> Self {
        self.0.member = Some(name.to_owned());
        self
    }
}

/// Names the file, if there is one, in whatever error `work` meets.
pub(crate) fn in_file<'a, T>(
    path: impl Into<Option<&'a Path>>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    work().map_err(|mut error| {
        error.0.path = error.0.path.take().or(path.into().map(Path::to_owned));
        error
    })
}

impl From<nd4r_array::Error> for Cause {
    fn from(error: nd4r_array::Error) -> Self {
        match error {
            nd4r_array::Error::Memory(error) => Self::Memory(error),
            error => Self::Array(error),
        }
    }
}

impl From<nd4r_indexing::Error> for Cause {
    fn from(error: nd4r_indexing::Error) -> Self {
        Self::Array(error.into())
    }
}

impl<C: Into<Cause>> From<C> for Error {
    fn from(cause: C) -> Self {
        Self(Box::new(Located { path: None, member: None, cause: cause.into() }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(formatter, "{}: ", path.display())?;
        }
        if let Some(member) = self.member() {
            write!(formatter, "member {member:?}: ")?;
        }
        self.cause().fmt(formatter)
    }
}

impl std::error::Error for Error {}

/// Formats an [`Error`] with the named [`Cause`].
macro_rules! fault {
    ($cause:ident, $($message:tt)*) => {
        $crate::Error::from($crate::Cause::$cause(format!($($message)*)))
    };
}

/// Returns such an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        if !$condition {
            return Err($crate::error::fault!($($error)*));
        }
    };
}

pub(crate) use {ensure, fault};
