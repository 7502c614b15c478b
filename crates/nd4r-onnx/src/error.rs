//! Why a model cannot be read or imported.

use std::path::{Path, PathBuf};

/// The result of reading or importing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model cannot be read or imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system cannot read a file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The bytes are not what ONNX specifies.
    #[error("{0}")]
    Format(String),
    /// The model uses these operators, types or versions, which nd4r does not implement.
    #[error("the model uses what nd4r does not support: {}", .0.join(", "))]
    Unsupported(Vec<String>),
    /// A node cannot be built.
    #[error(transparent)]
    Graph(#[from] nd4r_graph::Error),
    /// The file that another error is about.
    #[error("{}: {cause}", path.display())]
    In {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<Error>,
    },
}

impl Error {
    /// The error without its file.
    pub fn cause(&self) -> &Self {
        if let Self::In { cause, .. } = self { cause.cause() } else { self }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::In { path: path.to_owned(), cause: Box::new(self) }
    }
}

impl From<nd4r_memory::Error> for Error {
    fn from(error: nd4r_memory::Error) -> Self {
        Self::Graph(nd4r_array::Error::from(error).into())
    }
}

/// Formats the error for a model that breaks ONNX's rules or uses an attribute that is not implemented.
macro_rules! malformed {
    ($($message:tt)*) => {
        nd4r_graph::Error::Malformed(format!($($message)*))
    };
}
pub(crate) use malformed;
