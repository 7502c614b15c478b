//! Moves what follows a product or a convolution into it: scales, bias, residual and activation.

use std::sync::Arc;

use nd4r_array::prelude::*;
use nd4r_ops::{
    contraction::{Epilogue, MatMul},
    elementwise::{Func, Map},
    quantize::{BlockMatMul, IntegerProduct},
    window::Conv,
};

use crate::{Graph, Kind, Node};

pub(super) fn fuse_addends(graph: &mut Graph) {
    graph.merge_nodes(|_, earlier, node| {
        let open = |&(product, _): &_| {
            earlier.private(product).and_then(epilogue).is_some_and(|it| it.activation.is_none())
        };
        let (product, addend) =
            node.operand_pairs(Func::Add).filter(open).max_by_key(|pair| earlier.position(pair.0))?;
        let mut fused = extended(earlier.take(product), node, |epilogue| epilogue.addends += 1);
        fused.inputs.push(addend);
        Some(fused)
    });
}

/// Runs after chains are fused, so that an activation may be any function of one value.
pub(super) fn fuse_activations(graph: &mut Graph) {
    graph.merge_nodes(|graph, earlier, node| {
        let (Map { expr }, &[product], &[output]) = (node.op()?, &node.inputs[..], &node.outputs[..]) else {
            return None;
        };
        let open = epilogue(earlier.private(product)?)?.activation.is_none();
        (open && graph.type_of(product) == graph.type_of(output)).then(|| {
            extended(earlier.take(product), node, |epilogue| epilogue.activation = Some(expr.clone()))
        })
    });
}

/// Multiplies a constant for each channel, as batch normalisation leaves one, into a convolution's weights.
pub(super) fn fold_scales(graph: &mut Graph) {
    let mut uses = graph.use_counts();
    graph.merge_nodes(|graph, earlier, node| {
        let (product, scaled) = node.operand_pairs(Func::Mul).find_map(|(product, scale)| {
            let (conv, scale) = (earlier.private(product)?, graph.constant(scale)?);
            let weights = graph.constant(*conv.inputs.get(1)?)?;
            let plain = conv.op::<Conv>()?.epilogue == Epilogue::default()
                && weights.dtype() == weights.dtype().computed_as();
            let mut per_channel = vec![1; weights.rank().checked_sub(1)?];
            *per_channel.first_mut()? = weights.shape()[0];
            // A zero or an infinity would change where NaN appears.
            if !plain
                || scale.shape() != per_channel && scale.shape().split_first() != Some((&1, &per_channel))
                || !scale.scalars().all(|it| (it.real() as f32).is_normal())
            {
                return None;
            }
            let weights =
                weights.try_mul(scale.reshape(&per_channel[..]).ok()?.expand_dims(-1).ok()?).ok()?;
            let bias = conv.inputs.get(2).map(|&bias| {
                graph
                    .constant(bias)
                    .filter(|it| it.shape() == &per_channel[..1])?
                    .try_mul(scale.ravel().ok()?)
                    .ok()
            });
            Some((product, [Some(weights)].into_iter().chain(bias).collect::<Option<Vec<_>>>()?))
        })?;
        let mut fused = Node { outputs: node.outputs.clone(), ..earlier.take(product) };
        for (input, array) in fused.inputs[1..].iter_mut().zip(scaled) {
            let original = std::mem::replace(input, graph.values.add_constant(array));
            uses.release(graph, original);
        }
        Some(fused)
    });
}

fn epilogue(node: &Node) -> Option<&Epilogue> {
    (node.op::<MatMul>().map(|it| &it.epilogue))
        .or_else(|| node.op::<Conv>().map(|it| &it.epilogue))
        .or_else(|| node.op::<IntegerProduct>().map(|it| &it.epilogue))
        .or_else(|| node.op::<BlockMatMul>().map(|it| &it.epilogue))
}

/// `product` with a longer epilogue, giving the outputs of `user`.
fn extended(product: Node, user: &Node, extend: impl FnOnce(&mut Epilogue)) -> Node {
    let mut epilogue = epilogue(&product).expect("it was checked").clone();
    extend(&mut epilogue);
    let kind = Kind::Op(if let Some(conv) = product.op::<Conv>() {
        Arc::new(Conv { epilogue, ..conv.clone() })
    } else if let Some(integers) = product.op::<IntegerProduct>() {
        Arc::new(IntegerProduct { epilogue, ..integers.clone() })
    } else if let Some(blocks) = product.op::<BlockMatMul>() {
        Arc::new(BlockMatMul { epilogue, ..blocks.clone() })
    } else {
        Arc::new(MatMul { epilogue })
    });
    Node { kind, outputs: user.outputs.clone(), ..product }
}
