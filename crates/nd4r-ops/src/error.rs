//! Why an op refuses its inputs.

use nd4r_types::DType;

/// The result of a stage of an op.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an op refuses its inputs. The caller adds which node it was.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A shape, axis or index is wrong.
    #[error(transparent)]
    Shape(#[from] nd4r_indexing::Error),
    /// A number does not fit its type.
    #[error(transparent)]
    Type(#[from] nd4r_types::Error),
    /// Memory cannot be had.
    #[error(transparent)]
    Memory(#[from] nd4r_memory::Error),
    /// The op is not defined for this element type.
    #[error("{op} is not defined for {dtype}")]
    UnsupportedType {
        /// What was to be computed.
        op: String,
        /// The type that it was given.
        dtype: DType,
    },
    /// Anything else, in words that give what was expected and what was found.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Says that `op` is not defined for `dtype`.
    #[cold]
    pub fn unsupported_type(op: impl ToString, dtype: DType) -> Self {
        Self::UnsupportedType { op: op.to_string(), dtype }
    }
}

/// Formats an [`Error::Invalid`].
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::Error::Invalid(::std::format!($($message)*))
    };
}

/// Returns an [`Error::Invalid`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if $condition {
        } else {
            return ::std::result::Result::Err($crate::invalid!($($message)*).into());
        }
    };
}
