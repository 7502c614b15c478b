//! Fuses connected element-wise nodes into one pass, with any number of outputs and a closing reduction.

use std::{collections::HashMap, sync::Arc};

use nd4r_ops::{
    elementwise::{Constant, Expr, Id, Map},
    fused::{Chain, MapReduce},
    reduction::{Axes, Reduce},
};

use super::Uses;
use crate::{Facts, Graph, Kind, Node, ValueId};

/// The most nodes in one chain. Longer ones would crowd their blocks out of the first-level cache.
const LONGEST: usize = 32;

pub(super) fn fuse(graph: &mut Graph) {
    let (facts, uses) = (Facts::of(graph), graph.use_counts());
    graph.for_each_region(|graph, nodes| {
        // Values of rank 0 are left to the scalar registers.
        let fusable =
            |node: &Node| node.op::<Map>().is_some() && facts.rank(graph, node.outputs[0]) != Some(0);
        let groups = group(std::mem::take(nodes), fusable);
        nodes.extend(
            groups.into_iter().filter(|group| !group.is_empty()).map(|mut group| {
                if fusable(&group[0]) { chain(graph, &uses, &group) } else { group.remove(0) }
            }),
        );
    });
}

/// A chain runs where its last node did. It can therefore grow only until some other node reads from it.
fn group(nodes: Vec<Node>, fusable: impl Fn(&Node) -> bool) -> Vec<Vec<Node>> {
    let (mut groups, mut open) = (Vec::<Vec<Node>>::new(), HashMap::<ValueId, usize>::new());
    for node in nodes {
        let (mut members, mut sources, fuses) = (Vec::new(), Vec::new(), fusable(&node));
        node.for_each_use(&mut |value| sources.extend(open.get(&value).copied()));
        sources.sort_unstable();
        sources.dedup();
        for source in sources {
            groups[source].iter().flat_map(|member| &member.outputs).for_each(|value| _ = open.remove(value));
            if fuses && members.len() + groups[source].len() < LONGEST {
                members.append(&mut groups[source]);
            }
        }
        members.push(node);
        if fuses {
            open.extend(
                members.iter().flat_map(|member| &member.outputs).map(|&value| (value, groups.len())),
            );
        }
        groups.push(members);
    }
    groups
}

fn chain(graph: &Graph, uses: &Uses, members: &[Node]) -> Node {
    let (mut expr, mut inputs, mut ids) = (Expr::default(), Vec::new(), HashMap::<ValueId, Id>::new());
    for member in members {
        let mut part = member.op::<Map>().expect("only maps are grouped").expr.clone();
        let mut arguments = Vec::new();
        for &value in &member.inputs {
            match graph
                .constant(value)
                .filter(|it| it.rank() == 0)
                .and_then(|it| Some((it.scalars().next()?, it.dtype())))
            {
                Some((number, dtype)) => {
                    part = part.with_constant(arguments.len(), Constant::new(number, dtype))
                }
                None => arguments.push(*ids.entry(value).or_insert_with(|| {
                    inputs.push(value);
                    expr.input(inputs.len() - 1)
                })),
            }
        }
        ids.extend(member.outputs.iter().copied().zip(expr.splice(&part, &arguments)));
    }
    let inner_uses =
        |value| members.iter().flat_map(|member| &member.inputs).filter(|&&input| input == value).count();
    let outputs = members.iter().flat_map(|member| &member.outputs).copied();
    let outputs: Vec<_> = outputs.filter(|&value| uses.of(value) > inner_uses(value)).collect();
    let expr = expr.returning(&outputs.iter().map(|value| ids[value]).collect::<Vec<_>>());
    let kind = if members.len() == 1 || inputs.len() == 1 {
        Kind::Op(Arc::new(Map { expr }))
    } else {
        Kind::Op(Arc::new(Chain { expr }))
    };
    Node { name: members[members.len() - 1].name.clone(), kind, inputs, outputs }
}

pub(super) fn fuse_reductions(graph: &mut Graph) {
    graph.merge_nodes(|_, earlier, node| {
        let reduce = node.op::<Reduce>().filter(|it| !matches!(it.axes, Axes::Input { .. }))?.clone();
        let source = earlier.private(node.inputs[0])?;
        let expr = source
            .op::<Map>()
            .map(|it| &it.expr)
            .or_else(|| source.op::<Chain>().map(|it| &it.expr))?
            .clone();
        let kind = Kind::Op(Arc::new(MapReduce { chain: Chain { expr }, reduce }));
        Some(Node { kind, inputs: earlier.take(node.inputs[0]).inputs, ..node.clone() })
    });
}
