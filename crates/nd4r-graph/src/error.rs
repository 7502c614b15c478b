//! Why a graph cannot be built.

/// The result of building or rewriting a graph.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a graph cannot be built.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An op refuses its inputs.
    #[error(transparent)]
    Array(#[from] nd4r_array::Error),
    /// The structure is wrong.
    #[error("{0}")]
    Malformed(String),
    /// A loop's body was built for a shape or a rank that later cycles may not have.
    #[error("the body uses a function that needs a fixed {0}")]
    Unsteady(String),
    /// Where another error happened.
    #[error("{cause}\n  in {place}")]
    In {
        /// The node, as in `MatMul "head/proj"`.
        place: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The error without the nodes that it happened in.
    pub fn cause(&self) -> &Self {
        if let Self::In { cause, .. } = self { cause.cause() } else { self }
    }

    /// Adds the node that the error happened in, unless it already names that one.
    pub fn at(self, label: &str, name: &str) -> Self {
        let place = crate::graph::describe(label, name);
        match &self {
            Self::In { place: known, .. } if *known == place => self,
            _ => Self::In { place, cause: Box::new(self) },
        }
    }
}

impl From<nd4r_ops::Error> for Error {
    fn from(error: nd4r_ops::Error) -> Self {
        Self::Array(error.into())
    }
}

impl From<nd4r_indexing::Error> for Error {
    fn from(error: nd4r_indexing::Error) -> Self {
        Self::Array(error.into())
    }
}

/// Returns an [`Error::Malformed`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::Error::Malformed(format!($($message)*)));
        }
    };
}
pub(crate) use require;
