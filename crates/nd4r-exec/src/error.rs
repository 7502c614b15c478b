//! Why a program cannot be compiled, or a run fails.

use std::time::Duration;

use crate::FrameState;

/// The result of compiling or running.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a program cannot be compiled, or a run fails.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The graph cannot be built or prepared.
    #[error(transparent)]
    Graph(#[from] nd4r_graph::Error),
    /// An op refuses its inputs, or memory cannot be had.
    #[error(transparent)]
    Array(#[from] nd4r_array::Error),
    /// The inputs are not those that the program declares.
    #[error("{0}")]
    Input(String),
    /// [`Cancel::cancel`](crate::Cancel::cancel) was called.
    #[error("the run was cancelled")]
    Cancelled,
    /// The run took longer than this.
    #[error("the run was stopped at its time limit of {0:?}")]
    TimedOut(Duration),
    /// Under [`Options::check_finite`](crate::Options::check_finite): a node made this out of better numbers.
    #[error("the result holds {0}, which no input did")]
    NotFinite(&'static str),
    /// A task of a [`Parfor`](crate::Parfor) panicked with this message.
    #[error("the task panicked: {0}")]
    Panicked(String),
    /// A [device](crate::device) cannot be had, cannot hold a value, or is lost.
    #[error("{0}")]
    Device(String),
    /// Where another error happened.
    #[error("{cause}\n  in {node}{}", frames.iter().map(|(name, cycle)| format!(", loop {name:?}, cycle {cycle}")).collect::<String>())]
    In {
        /// The node, as in `MatMul "head/proj"`.
        node: String,
        /// The name and the cycle, from 0, of each loop around the node, innermost first.
        frames: Vec<(String, u64)>,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The error without its place.
    pub fn cause(&self) -> &Self {
        if let Self::In { cause, .. } = self { cause } else { self }
    }

    /// The error at a node, inside those of `frames` that are active, unless it has a place or needs none.
    #[cold]
    pub(crate) fn at(self, site: &str, frames: &[FrameState]) -> Self {
        if matches!(self, Self::Cancelled | Self::TimedOut(_) | Self::In { .. }) {
            return self;
        }
        let active = frames.iter().rev().filter(|frame| frame.active);
        let frames = active.map(|frame| (frame.name().to_owned(), frame.cycles)).collect();
        Self::In { node: site.to_owned(), frames, cause: Box::new(self) }
    }

    /// The memory that could not be had, if that is the cause.
    pub fn memory(&self) -> Option<&nd4r_memory::Error> {
        if let Self::Array(nd4r_array::Error::Memory(error)) = self.cause() { Some(error) } else { None }
    }
}

macro_rules! through_array_error {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            #[cold]
            fn from(error: $source) -> Self {
                Self::Array(error.into())
            }
        }
    )*};
}

through_array_error!(nd4r_ops::Error, nd4r_indexing::Error, nd4r_memory::Error);
