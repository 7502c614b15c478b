//! New samples as weighted sums of old ones: along whole axes by tables, or at scattered places.

mod blend;
mod separable;
mod table;

pub use blend::{Blend, Blender};
pub use separable::Resampler;
pub use table::{Filter, Table, cubic};
