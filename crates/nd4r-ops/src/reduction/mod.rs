//! Ops that combine the elements along some axes.

mod cumulative;
mod distance;
mod guard;
mod layer_norm;
mod reduce;
mod softmax;

use nd4r_indexing::{Dims, Layout};

pub use cumulative::Cumulative;
pub use distance::Distance;
pub use guard::Guard;
pub use layer_norm::LayerNorm;
pub use nd4r_kernels::reduce::{Metric, ReduceKind, Reducer, ScanKind};
pub(crate) use reduce::reduced_shape;
pub use reduce::{ArgReduce, Axes, Reduce};
pub use softmax::Softmax;

use nd4r_types::DType;

use crate::cost::{Kernel, Work};

pub(crate) fn register(registry: &mut crate::Registry) {
    registry.register::<Cumulative>().register::<Distance>().register::<Guard>();
    registry.register::<ArgReduce>().register::<LayerNorm>().register::<Reduce>().register::<Softmax>();
}

/// The order of the layout's axes, with `axis` moved to the end.
pub(crate) fn order_with_innermost(layout: &Layout, axis: usize) -> Dims<usize> {
    let mut order = layout.order();
    order.retain(|other| *other != axis);
    order.push(axis);
    order
}

/// The work of a kernel that makes a few passes over each row of `len`, among so many elements.
#[inline]
fn row_work(kernel: Kernel, elements: usize, len: usize, dtype: DType) -> Work {
    let bytes = elements.saturating_mul(dtype.size());
    let work = Work::new(kernel, bytes.saturating_mul(2)).counts([bytes / 4, 0, elements / len.max(1)]);
    work.flops(elements.saturating_mul(5))
}
