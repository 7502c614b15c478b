//! Turns the gathers of one constant position into views.

use std::{iter, sync::Arc};

use nd4r_array::DType;
use nd4r_indexing::{MAX_RANK, NDIndex};
use nd4r_ops::select::{Address, Gather, Pick};

use crate::{Graph, Kind, Node};

/// Loops are left alone: there a view would keep a carried value from being updated in place.
pub(super) fn replace_gathers(graph: &mut Graph) {
    for at in 0..graph.nodes.len() {
        if let Some(view) = as_view(graph, &graph.nodes[at]) {
            graph.nodes[at].kind = Kind::Op(Arc::new(view));
            graph.nodes[at].inputs.truncate(1);
        }
    }
}

fn as_view(graph: &Graph, node: &Node) -> Option<Pick> {
    let axis = node.op::<Gather>().filter(|op| op.axis.unsigned_abs() <= MAX_RANK)?.axis;
    let index = graph.constant(node.inputs[1]).filter(|it| it.rank() == 0 && it.dtype() != DType::U64)?;
    let (point, whole) =
        ([NDIndex::Point(index.item().ok()?)], |axes| iter::repeat_n(NDIndex::All, axes as usize));
    Some(Pick(Address::Index(match axis {
        0.. => whole(axis).chain(point).collect(),
        _ => iter::once(NDIndex::Ellipsis).chain(point).chain(whole(-axis - 1)).collect(),
    })))
}
