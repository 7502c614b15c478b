//! Why an array cannot be made, read or computed on.

use nd4r_types::DType;

/// The result of an array function.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an array cannot be made, read or computed on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its fields")]
pub enum Error {
    #[error(transparent)]
    Shape(#[from] nd4r_indexing::Error),
    #[error(transparent)]
    Type(#[from] nd4r_types::Error),
    #[error(transparent)]
    Memory(#[from] nd4r_memory::Error),
    #[cfg(feature = "ops")]
    #[error(transparent)]
    Op(nd4r_ops::Error),
    #[error("shape {shape:?} needs {needed} elements, but {found} were given")]
    Length { shape: Vec<usize>, needed: usize, found: usize },
    #[error("the data is not aligned for {0}")]
    Misaligned(DType),
    #[error("expected elements of type {expected}, found {found}")]
    WrongType { expected: DType, found: DType },
    #[error("expected shape {expected:?}, found {found:?}")]
    WrongShape { expected: Vec<usize>, found: Vec<usize> },
    #[error("expected one element, found shape {0:?}")]
    NotOneElement(Vec<usize>),
    #[error("the elements are not contiguous in row-major order")]
    NotContiguous,
    #[error("the view has gaps between its elements, so it can be copied but not borrowed")]
    Gaps,
    #[error("the elements may overlap, so they cannot be lent for writing")]
    Overlapping,
    #[error("an index must hold integers or booleans, not {0}")]
    IndexType(DType),
    #[error("a bool array holds a byte other than 0 and 1")]
    InvalidBool,
    #[error("the shape of this graph value is not known until the program runs")]
    UnknownShape,
    #[error("invalid sparse matrix: {0}")]
    Sparse(String),
}

/// A cause has one variant, whichever layer met it.
#[cfg(feature = "ops")]
impl From<nd4r_ops::Error> for Error {
    fn from(error: nd4r_ops::Error) -> Self {
        match error {
            nd4r_ops::Error::Shape(error) => Self::Shape(error),
            nd4r_ops::Error::Type(error) => Self::Type(error),
            nd4r_ops::Error::Memory(error) => Self::Memory(error),
            error => Self::Op(error),
        }
    }
}
