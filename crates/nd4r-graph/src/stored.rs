//! A graph as bytes that every later release can read.
//!
//! The encoding is MessagePack, with each field and variant under its name. So a field may be added here or to
//! an op, if it has `#[serde(default)]`, and a variant anywhere. Nothing may be renamed or removed.

use std::{any::Any, borrow::Cow, collections::HashMap};

use nd4r_array::{Array, Shape};
use nd4r_ops::{Op, Registry};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Graph, Kind, ListOp, Loop, MAX_NESTING, Node, Port, Region, Result, Type, ValueId, error::require,
};

/// How deep maps and arrays may nest. Regions lie in a table, so their nesting does not count.
const DEEPEST: usize = 32;

impl Graph {
    /// The structure as bytes, and the constants that it refers to by position.
    pub fn encode(&self) -> Result<(Vec<u8>, Vec<&Array>)> {
        let mut encoder = Encoder::default();
        let nodes = encoder.nodes(&self.nodes)?;
        let values = || (0..self.values.len()).map(ValueId);
        let (constants, arrays) = values().filter_map(|id| Some((id, self.constant(id)?))).unzip();
        let hint = |port: &Port| Some((port.name.clone(), self.likely.get(&port.value)?.clone()));
        let stored = StoredGraph {
            types: values().map(|id| self.type_of(id)).collect(),
            constants,
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            hints: self.inputs.iter().filter_map(hint).collect(),
            packed: self.packed,
            nodes,
            regions: encoder.regions,
        };
        Ok((to_bytes(&stored)?, arrays))
    }

    /// Undoes [`encode`](Self::encode). The bytes may come from anywhere: a graph that breaks a rule of the
    /// [`Builder`](crate::Builder) is refused, and so is a field or an attribute that this release does not know.
    pub fn decode(bytes: &[u8], constants: Vec<Array>, registry: &Registry) -> Result<Self> {
        let StoredGraph { types, constants: ids, inputs, outputs, hints, packed, nodes, regions } =
            strictly(bytes, |reader| StoredGraph::deserialize(reader).map_err(malformed))?;
        let nodes = Decoder { regions: regions.into_iter().map(Some).collect(), registry }.nodes(nodes, 0)?;
        let mut graph = Self { nodes, inputs, outputs, packed, ..Self::default() };
        types.into_iter().for_each(|ty| _ = graph.values.add(ty));
        require!(ids.len() == constants.len(), "expected {} constants, found {}", ids.len(), constants.len());
        for (id, array) in ids.into_iter().zip(constants) {
            let fits = id.0 < graph.values.len() && graph.type_of(id) == array.dtype().into();
            require!(fits, "value {id} cannot be a constant of type {}", array.dtype());
            graph.values.set_constant(id, Some(array));
        }
        graph.check()?;
        hints.iter().try_for_each(|(input, shape)| graph.hint_shape(input, shape))?;
        Ok(graph)
    }
}

#[derive(Serialize, Deserialize)]
struct StoredGraph<'a> {
    /// Of each value.
    types: Vec<Type>,
    constants: Vec<ValueId>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    hints: Vec<(String, Shape)>,
    packed: bool,
    #[serde(borrow)]
    nodes: Vec<StoredNode<'a>>,
    /// What the nodes refer to by position.
    regions: Vec<StoredRegion<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredRegion<'a> {
    #[serde(borrow)]
    nodes: Vec<StoredNode<'a>>,
    results: Vec<ValueId>,
}

#[derive(Serialize, Deserialize)]
struct StoredNode<'a> {
    name: &'a str,
    kind: StoredKind<'a>,
    inputs: Vec<ValueId>,
    outputs: Vec<ValueId>,
}

#[derive(Serialize, Deserialize)]
enum StoredKind<'a> {
    Op {
        name: &'a str,
        /// MessagePack of their own, since only the registry knows their type.
        #[serde(borrow, with = "serde_bytes")]
        attributes: Cow<'a, [u8]>,
    },
    List(ListOp),
    If([usize; 2]),
    Loop(Box<StoredLoop>),
}

#[derive(Serialize, Deserialize)]
struct StoredLoop {
    count: Option<ValueId>,
    enter: Option<ValueId>,
    prologue: usize,
    counter: ValueId,
    carried: Vec<ValueId>,
    body: usize,
    again: Option<ValueId>,
    empty_rows: Vec<Shape>,
}

#[derive(Default)]
struct Encoder<'a> {
    regions: Vec<StoredRegion<'a>>,
    /// The first op of each name.
    named: HashMap<&'static str, &'a dyn Any>,
}

impl<'a> Encoder<'a> {
    fn nodes(&mut self, nodes: &'a [Node]) -> Result<Vec<StoredNode<'a>>> {
        let encode = |node: &'a Node| {
            let kind = self.kind(&node.kind).map_err(|error| error.at(&node.label(), &node.name))?;
            Ok(StoredNode {
                name: &node.name,
                kind,
                inputs: node.inputs.clone(),
                outputs: node.outputs.clone(),
            })
        };
        nodes.iter().map(encode).collect()
    }

    fn kind(&mut self, kind: &'a Kind) -> Result<StoredKind<'a>> {
        Ok(match kind {
            Kind::Op(op) => self.op(&**op)?,
            Kind::List(op) => StoredKind::List(*op),
            Kind::If(branches) => StoredKind::If([self.region(&branches[0])?, self.region(&branches[1])?]),
            Kind::Loop(it) => {
                let Loop {
                    count,
                    enter,
                    ref prologue,
                    counter,
                    ref carried,
                    ref body,
                    again,
                    ref empty_rows,
                } = **it;
                let (prologue, body) = (self.region(prologue)?, self.region(body)?);
                let (carried, empty_rows) = (carried.clone(), empty_rows.clone());
                let it = StoredLoop { count, enter, prologue, counter, carried, body, again, empty_rows };
                StoredKind::Loop(Box::new(it))
            }
        })
    }

    fn op(&mut self, op: &'a dyn Op) -> Result<StoredKind<'a>> {
        let (name, this) = (op.name(), op as &dyn Any);
        let first = *self.named.entry(name).or_insert(this);
        require!(first.type_id() == this.type_id(), "two kinds of op are named {name}; rename one of them");
        Ok(StoredKind::Op { name, attributes: to_bytes(op)?.into() })
    }

    fn region(&mut self, region: &'a Region) -> Result<usize> {
        let nodes = self.nodes(&region.nodes)?;
        self.regions.push(StoredRegion { nodes, results: region.results.clone() });
        Ok(self.regions.len() - 1)
    }
}

struct Decoder<'a> {
    /// Each is taken once, so that no region can hold itself or multiply.
    regions: Vec<Option<StoredRegion<'a>>>,
    registry: &'a Registry,
}

impl<'a> Decoder<'a> {
    fn nodes(&mut self, nodes: Vec<StoredNode<'a>>, depth: usize) -> Result<Vec<Node>> {
        let decode = |StoredNode { name, kind, inputs, outputs }| {
            let kind = match kind {
                StoredKind::Op { name: op, attributes } => {
                    let built = strictly(&attributes, |reader| Ok(self.registry.build(op, reader)?));
                    Kind::Op(built.map_err(|error| error.at(&op.escape_debug().to_string(), name))?)
                }
                StoredKind::List(op) => Kind::List(op),
                StoredKind::If([then, otherwise]) => {
                    Kind::If(Box::new([self.region(then, depth)?, self.region(otherwise, depth)?]))
                }
                StoredKind::Loop(it) => {
                    let StoredLoop { count, enter, prologue, counter, carried, body, again, empty_rows } =
                        *it;
                    let (prologue, body) = (self.region(prologue, depth)?, self.region(body, depth)?);
                    let it = Loop { count, enter, prologue, counter, carried, body, again, empty_rows };
                    Kind::Loop(Box::new(it))
                }
            };
            Ok(Node { name: name.into(), kind, inputs, outputs })
        };
        nodes.into_iter().map(decode).collect()
    }

    fn region(&mut self, position: usize, depth: usize) -> Result<Region> {
        require!(depth < MAX_NESTING, "loops and branches nest deeper than the limit of {MAX_NESTING}");
        let stored = self.regions.get_mut(position).and_then(Option::take);
        let StoredRegion { nodes, results } = stored
            .ok_or_else(|| malformed(format_args!("region {position} is missing, or is used twice")))?;
        Ok(Region { nodes: self.nodes(nodes, depth + 1)?, results })
    }
}

fn to_bytes(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(malformed)
}

type Reader<'a, 'b, 'de> = serde_ignored::Deserializer<
    'a,
    'b,
    &'b mut rmp_serde::Deserializer<rmp_serde::decode::ReadRefReader<'de, [u8]>>,
    &'b mut dyn FnMut(serde_ignored::Path<'_>),
>;

/// Serde passes over a field that it does not know, but one from a later release may change the answer.
fn strictly<'de, T>(bytes: &'de [u8], read: impl FnOnce(Reader<'_, '_, 'de>) -> Result<T>) -> Result<T> {
    let (mut reader, mut unknown) = (rmp_serde::Deserializer::from_read_ref(bytes), None);
    reader.set_max_depth(DEEPEST);
    let mut note: &mut dyn FnMut(serde_ignored::Path<'_>) =
        &mut |path| _ = unknown.get_or_insert_with(|| path.to_string());
    let value = read(serde_ignored::Deserializer::new(&mut reader, &mut note))?;
    unknown.map_or(Ok(value), |path| {
        Err(malformed(format_args!("this release does not know the field {path:?}")))
    })
}

fn malformed(cause: impl ToString) -> Error {
    Error::Malformed(cause.to_string())
}
