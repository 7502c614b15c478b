//! What can be wrong with a shape, an axis or an index.

use crate::MAX_RANK;

/// The result of a shape or index computation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A shape, axis or index that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its fields")]
pub enum Error {
    #[error("rank {rank} is above the limit of {MAX_RANK}")]
    RankTooHigh { rank: usize },
    #[error("shape {shape:?} has more elements than can be addressed")]
    TooLarge { shape: Vec<usize> },
    #[error("axis {axis} is out of range for rank {rank}")]
    AxisOutOfRange { axis: isize, rank: usize },
    #[error("axis {axis} is given twice")]
    RepeatedAxis { axis: usize },
    #[error("{order:?} is not an order of the {rank} axes")]
    NotAPermutation { order: Vec<usize>, rank: usize },
    #[error("cannot broadcast {left:?} with {right:?}: sizes {} and {} differ on axis {axis}", sizes.0, sizes.1)]
    Broadcast { left: Vec<usize>, right: Vec<usize>, axis: isize, sizes: (usize, usize) },
    #[error("cannot broadcast {from:?} to {to:?}: {}", misfit(from, to))]
    BroadcastTo { from: Vec<usize>, to: Vec<usize> },
    #[error("cannot reshape {from:?} to {to:?}: the element counts differ")]
    Reshape { from: Vec<usize>, to: Vec<usize> },
    #[error("strides {strides:?} from offset {offset} do not describe a buffer of shape {shape:?}")]
    Strides { shape: Vec<usize>, strides: Vec<isize>, offset: usize },
    #[error("index {index} is out of range for axis {axis} of size {size}")]
    IndexOutOfRange { index: i64, axis: usize, size: usize },
    #[error("the step on axis {axis} is zero")]
    ZeroStep { axis: usize },
    #[error("the index covers {found} axes, but the rank is {rank}")]
    IndexRank { found: usize, rank: usize },
    #[error("an index may have only one ellipsis")]
    SecondEllipsis,
    #[error("the mask has size {found} where axis {axis} has size {size}")]
    MaskSize { axis: usize, size: usize, found: usize },
    #[error("an index with arrays or masks picks a copy, not a view")]
    NotAView,
    #[error("indices of shape {indices:?} do not fit shape {shape:?}: {why}")]
    Indices { indices: Vec<usize>, shape: Vec<usize>, why: &'static str },
    #[error("bad index at character {at}: expected {expected}")]
    Syntax { at: usize, expected: &'static str },
}

/// Why `from` does not broadcast to `to`.
fn misfit(from: &[usize], to: &[usize]) -> String {
    let mut pairs = (1..).zip(from.iter().rev().zip(to.iter().rev()));
    match pairs.find(|(_, (from, to))| from != to && **from != 1) {
        Some((back, (from, to))) => format!("sizes {from} and {to} differ on axis -{back}"),
        None => "it has more axes".to_owned(),
    }
}
