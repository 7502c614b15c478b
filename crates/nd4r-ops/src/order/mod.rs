//! Ops that rest on the order of the elements.
//!
//! The order is NumPy's: NaN comes last, the two zeros are equal, and complex numbers compare by real part
//! first.

mod bins;
mod ngrams;
mod quantile;
mod sort;
mod unique;

pub use bins::{BinCount, BinEdges, Histogram, SearchSorted};
pub use ngrams::CountNgrams;
pub use quantile::{Interpolation, Quantile};
pub use sort::{Sort, TopK};
pub use unique::Unique;

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<CountNgrams>();
    registry.register::<BinCount>().register::<BinEdges>().register::<Histogram>().register::<Quantile>();
    registry.register::<SearchSorted>().register::<Sort>().register::<TopK>().register::<Unique>();
}

/// The work of sorting the elements of `x`.
fn sorting(x: &crate::Fact<'_>) -> crate::cost::Work {
    let elements = x.layout.len();
    crate::cost::Work::compute(elements.saturating_mul(4), elements.saturating_mul(2 * x.dtype.size()))
}
