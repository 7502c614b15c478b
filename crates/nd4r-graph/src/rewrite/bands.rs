//! Joins packed convolutions whose values are likely to be too large for the cache, so that they run in bands.

use std::{slice, sync::Arc};

use nd4r_array::DType;
use nd4r_ops::window::{BandedConvs, PackedConv};

use crate::{Facts, Graph, Kind, Node};

pub(super) fn join(graph: &mut Graph, hints: &Facts) {
    graph.merge_nodes(|graph, earlier, node| {
        let (next, between) = (node.op::<PackedConv>()?, node.inputs[0]);
        let before = earlier.private(between).filter(|_| graph.type_of(between).dtype == DType::F32)?;
        let layers =
            before.op().map(slice::from_ref).or_else(|| Some(&before.op::<BandedConvs>()?.layers))?;
        let op = BandedConvs::joining(layers, next, hints.shape(graph, between)?)?;
        let mut joined =
            Node { kind: Kind::Op(Arc::new(op)), outputs: node.outputs.clone(), ..earlier.take(between) };
        joined.inputs.extend(&node.inputs[1..]);
        Some(joined)
    });
}
