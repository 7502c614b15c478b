//! The one error type that every layer's error converts to.

/// The result of anything in nd4r.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from any layer.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// From arrays, shapes, types, memory or ops.
    #[error(transparent)]
    Array(#[from] nd4r_array::Error),
    /// From reading or writing a file of arrays or a picture.
    #[cfg(feature = "io")]
    #[error(transparent)]
    Io(#[from] nd4r_io::Error),
    /// From building a graph.
    #[cfg(feature = "exec")]
    #[error(transparent)]
    Graph(#[from] nd4r_graph::Error),
    /// From compiling or running a program.
    #[cfg(feature = "exec")]
    #[error(transparent)]
    Exec(#[from] nd4r_exec::Error),
    /// From reading or writing a program file.
    #[cfg(feature = "exec")]
    #[error(transparent)]
    ProgramFile(#[from] nd4r_exec::FileError),
    /// From reading a model.
    #[cfg(feature = "onnx")]
    #[error(transparent)]
    Onnx(#[from] nd4r_onnx::Error),
    /// From measuring, or from reading or writing the machine's profile.
    #[cfg(feature = "exec")]
    #[error(transparent)]
    Perf(#[from] nd4r_perf::Error),
    /// From asking for a number of threads that cannot be had.
    #[cfg(feature = "ops")]
    #[error(transparent)]
    Threads(#[from] nd4r_ops::ThreadError),
}

/// Prints the message, since this is what `unwrap` and a failing `main` show.
impl std::fmt::Debug for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

macro_rules! through_array_error {
    ($($(#[$gate:meta])? $source:ty),*) => {$(
        $(#[$gate])?
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Array(error.into())
            }
        }
    )*};
}

through_array_error!(
    nd4r_indexing::Error,
    nd4r_memory::Error,
    nd4r_types::Error,
    #[cfg(feature = "ops")]
    nd4r_ops::Error
);
