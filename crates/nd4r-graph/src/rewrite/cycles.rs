//! Rewrites of loop bodies that spare each cycle a new binding or a copy.

use std::{collections::HashMap, sync::Arc};

use nd4r_array::{Array, DType};
use nd4r_ops::{
    Integers,
    elementwise::{Func, Map},
    generate::Range,
    movement::{Append, Concat, Reshape, Slice, Unsqueeze},
};

use crate::{Facts, Graph, Kind, Loop, Node, ValueId};

/// The node that defines each value of a body.
type Producers = HashMap<ValueId, Node>;

pub(super) fn steady(graph: &mut Graph) {
    let facts = Facts::of(graph);
    graph.for_each_region(|graph, nodes| {
        for node in nodes {
            let Kind::Loop(it) = &mut node.kind else { continue };
            append_in_place(it);
            let mut producers = Producers::new();
            for mut node in std::mem::take(&mut it.body.nodes) {
                slice_by_scalars(graph, &facts, &producers, &mut node);
                it.body.nodes.extend(shift_range(graph, &facts, &producers, &mut node));
                if let (Kind::Op(_), &[output]) = (&node.kind, &node.outputs[..]) {
                    producers.insert(output, node.clone());
                }
                it.body.nodes.push(node);
            }
        }
    });
}

/// A carried value that is concatenated with more, and carried on, can grow where it lies.
fn append_in_place(Loop { carried, body, .. }: &mut Loop) {
    let next: HashMap<_, _> = carried.iter().zip(&body.results).collect();
    for node in &mut body.nodes {
        if let Some(&Concat { axis }) = node.op()
            && next.get(&node.inputs[0]) == Some(&&node.outputs[0])
        {
            node.kind = Kind::Op(Arc::new(Append { axis }));
        }
    }
}

/// ONNX wants the bounds of a slice in vectors. As scalars they stay in registers.
fn slice_by_scalars(graph: &Graph, facts: &Facts, producers: &Producers, node: &mut Node) {
    let Some(Slice { starts, ends, .. }) = node.op::<Slice>().cloned() else { return };
    for bound in [starts, ends] {
        if let Integers::Input(input) = bound
            && let Some(wrapper) = producers.get(&node.inputs[input])
            && (wrapper.op::<Unsqueeze>().is_some() || wrapper.op::<Reshape>().is_some())
            && facts.rank(graph, wrapper.inputs[0]) == Some(0)
            && facts.rank(graph, wrapper.outputs[0]) == Some(1)
        {
            node.inputs[input] = wrapper.inputs[0];
        }
    }
}

/// Turns `range(start, start + length)` into `start + range(0, length)`, whose shape does not depend on
/// `start`. Returns the new range, which can be hoisted.
fn shift_range(graph: &mut Graph, facts: &Facts, producers: &Producers, node: &mut Node) -> Option<Node> {
    let (Range { dtype: DType::I64 }, &[start, limit, step]) = (node.op()?, &node.inputs[..]) else {
        return None;
    };
    let (_, length) = producers.get(&limit)?.operand_pairs(Func::Add).find(|pair| pair.0 == start)?;
    let whole = [start, step].iter().all(|&value| graph.type_of(value).dtype == DType::I64);
    if !whole || facts.rank(graph, start) != Some(0) {
        return None;
    }
    let zero = graph.values.add_constant(Array::scalar(0, DType::I64).ok()?);
    let offsets = graph.values.add(DType::I64);
    let range = Node { inputs: vec![zero, length, step], outputs: vec![offsets], ..node.clone() };
    (node.kind, node.inputs) = (Kind::Op(Arc::new(Map::func(Func::Add))), vec![start, offsets]);
    Some(range)
}
