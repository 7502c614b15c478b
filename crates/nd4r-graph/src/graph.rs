//! The graph itself: nodes in running order, in regions that nest.

use std::{collections::BTreeMap, fmt, sync::Arc};

use nd4r_array::{Array, Shape};
use nd4r_ops::Op;
use serde::{Deserialize, Serialize};

use crate::{Dim, ListOp, Port, Type};

/// A computation from named inputs to named outputs. Made by a [`Builder`](crate::Builder).
///
/// Each value is defined once, before its uses. A nested region may use any value defined before it in the
/// regions around it.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) values: Values,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    /// The shapes that inputs are likely to have.
    pub(crate) likely: BTreeMap<ValueId, Shape>,
    /// Whether constants have been packed, which ties the graph to one engine.
    pub(crate) packed: bool,
}

impl Graph {
    /// What callers supply.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What callers get.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Describes the axes of an output for people, unless its shape is known.
    pub fn suggest_output_dims(&mut self, output: usize, dims: Vec<Dim>) {
        if self.outputs[output].fixed_shape().is_none() {
            self.outputs[output].dims = Some(dims);
        }
    }

    /// The outermost nodes, in running order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What a value holds.
    pub fn type_of(&self, value: ValueId) -> Type {
        self.values.ty(value)
    }

    /// The value's data, if it is a constant.
    pub fn constant(&self, value: ValueId) -> Option<&Array> {
        self.values.constant(value)
    }

    /// Every constant.
    pub fn constants(&self) -> impl Iterator<Item = &Array> {
        self.values.0.iter().filter_map(|value| value.constant.as_ref())
    }

    /// Calls `visit` on every node, nested ones included.
    pub fn for_each_node(&self, mut visit: impl FnMut(&Node)) {
        self.nodes.iter().for_each(|node| node.walk(&mut visit));
    }
}

/// Names a value within one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ValueId(pub(crate) usize);

impl fmt::Display for ValueId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "%{}", self.0)
    }
}

/// One operation on values.
#[derive(Clone, Debug)]
pub struct Node {
    /// What messages and profiles call it. It may be empty, and need not be unique.
    pub name: Arc<str>,
    /// What it does.
    pub kind: Kind,
    /// What it reads, apart from what its regions capture.
    pub inputs: Vec<ValueId>,
    /// What it defines.
    pub outputs: Vec<ValueId>,
}

/// What a [`Node`] does.
#[derive(Clone, Debug)]
pub enum Kind {
    /// Applies an op to tensors.
    Op(Arc<dyn Op>),
    /// Makes or reads a list or an optional.
    List(ListOp),
    /// Runs the first region if the one input is true, and the second otherwise. Its results are the outputs.
    If(Box<[Region; 2]>),
    /// Repeats a region. The inputs are the first carried values; the outputs are the last carried values
    /// and then the stacked ones.
    Loop(Box<Loop>),
}

/// Nodes that run together, and the values that they hand back.
#[derive(Clone, Debug, Default)]
pub struct Region {
    /// The nodes, in running order.
    pub nodes: Vec<Node>,
    /// The values handed back.
    pub results: Vec<ValueId>,
}

/// The one form of loop. Counted loops, while loops and scans are all written with it.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The most cycles to run.
    pub count: Option<ValueId>,
    /// Whether to run the first cycle.
    pub enter: Option<ValueId>,
    /// Runs once before the first cycle, if there is one. Invariant nodes are hoisted to here.
    pub prologue: Region,
    /// Inside the body: the number of this cycle, from 0.
    pub counter: ValueId,
    /// Inside the body: the carried values.
    pub carried: Vec<ValueId>,
    /// Its results are the next carried values, and then one row of each stacked output.
    pub body: Region,
    /// Computed by the body: whether to run another cycle.
    pub again: Option<ValueId>,
    /// The row shape of each stacked output, for when no cycle runs and it cannot be inferred.
    pub empty_rows: Vec<Shape>,
}

impl Node {
    /// The op, if the node applies one of type `T`.
    pub fn op<T: Op>(&self) -> Option<&T> {
        if let Kind::Op(op) = &self.kind { op.downcast() } else { None }
    }

    /// Whether its ops, nested ones included, give equal outputs for equal inputs.
    pub fn is_pure(&self) -> bool {
        let mut pure = true;
        self.walk(&mut |node| pure &= !matches!(&node.kind, Kind::Op(op) if !op.is_pure()));
        pure
    }

    /// What the node does, in a word or two.
    pub fn label(&self) -> String {
        match &self.kind {
            Kind::Op(op) => op.label(),
            Kind::List(op) => op.label().to_owned(),
            Kind::If(_) => "If".to_owned(),
            Kind::Loop(_) => "Loop".to_owned(),
        }
    }

    /// The label and the name, as in `MatMul "head/proj"`.
    pub fn describe(&self) -> String {
        describe(&self.label(), &self.name)
    }

    /// The regions directly inside the node.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        match &self.kind {
            Kind::If(branches) => Some(branches.each_ref()),
            Kind::Loop(it) => Some([&it.prologue, &it.body]),
            Kind::Op(_) | Kind::List(_) => None,
        }
        .into_iter()
        .flatten()
    }

    pub(crate) fn regions_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Region> {
        match &mut self.kind {
            Kind::If(branches) => Some(branches.each_mut()),
            Kind::Loop(it) => Some([&mut it.prologue, &mut it.body]),
            Kind::Op(_) | Kind::List(_) => None,
        }
        .into_iter()
        .flatten()
    }

    /// Calls `visit` on this node and then on every node nested in it.
    pub fn walk(&self, visit: &mut dyn FnMut(&Node)) {
        visit(self);
        self.regions().flat_map(|region| &region.nodes).for_each(|node| node.walk(visit));
    }

    /// Calls `visit` on each use of a value by this node or anything nested in it.
    pub fn for_each_use(&self, visit: &mut dyn FnMut(ValueId)) {
        self.walk(&mut |node| node.own_uses().for_each(&mut *visit));
    }

    /// The values that the node reads itself, or takes back from its regions.
    pub(crate) fn own_uses(&self) -> impl Iterator<Item = ValueId> {
        let controls =
            if let Kind::Loop(it) = &self.kind { [it.count, it.enter, it.again] } else { [None; 3] };
        let results = self.regions().flat_map(|region| &region.results);
        self.inputs.iter().chain(results).copied().chain(controls.into_iter().flatten())
    }

    /// Replaces each of the node's [own uses](Self::own_uses).
    pub(crate) fn rename_own_uses(&mut self, rename: impl Fn(ValueId) -> ValueId) {
        let apply = |value: &mut ValueId| *value = rename(*value);
        self.inputs.iter_mut().for_each(apply);
        self.regions_mut().flat_map(|region| &mut region.results).for_each(apply);
        if let Kind::Loop(it) = &mut self.kind {
            [&mut it.count, &mut it.enter, &mut it.again].into_iter().flatten().for_each(apply);
        }
    }

    /// Calls `visit` on each value that this node or anything nested in it defines.
    pub fn for_each_definition(&self, visit: &mut dyn FnMut(ValueId)) {
        self.walk(&mut |node| {
            if let Kind::Loop(it) = &node.kind {
                it.carried.iter().chain([&it.counter]).copied().for_each(&mut *visit);
            }
            node.outputs.iter().copied().for_each(&mut *visit);
        });
    }
}

pub(crate) fn describe(label: &str, name: &str) -> String {
    if name.is_empty() { label.to_owned() } else { format!("{label} {name:?}") }
}

/// The table that [`ValueId`]s index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    ty: Type,
    constant: Option<Array>,
}

impl Values {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn add(&mut self, ty: impl Into<Type>) -> ValueId {
        self.0.push(Entry { ty: ty.into(), constant: None });
        ValueId(self.0.len() - 1)
    }

    pub(crate) fn add_constant(&mut self, array: Array) -> ValueId {
        let value = self.add(array.dtype());
        self.set_constant(value, Some(array));
        value
    }

    pub(crate) fn set_constant(&mut self, value: ValueId, array: Option<Array>) {
        self.0[value.0].constant = array;
    }

    pub(crate) fn without_constants(&self) -> Self {
        Self(self.0.iter().map(|entry| Entry { ty: entry.ty, constant: None }).collect())
    }

    pub(crate) fn ty(&self, value: ValueId) -> Type {
        self.0[value.0].ty
    }

    pub(crate) fn constant(&self, value: ValueId) -> Option<&Array> {
        self.0[value.0].constant.as_ref()
    }
}
