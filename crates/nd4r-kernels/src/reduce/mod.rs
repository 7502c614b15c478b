//! Reductions over any axes, and the normalisations and running totals that are built like them.
//!
//! Sums are pairwise along every axis, so their error grows with the logarithm of the count.

mod distance;
mod fold;
mod normalize;
mod number;
mod reducer;
mod scan;
mod search;
mod walk;

pub use distance::{Metric, distances};
pub use normalize::{Normalization, Rows, Weights, layer_norm, softmax};
pub use reducer::{ReduceKind, Reducer};
pub use scan::{Scan, ScanKind};
