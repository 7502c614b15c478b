//! The functions that a model defines for itself. Each call is imported as a copy of the body.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use nd4r_graph::Result;
use prost::Message;

use crate::{
    error::malformed,
    proto::{self, Function},
};

/// How deep calls may nest.
const DEEPEST: usize = 64;
/// The most bytes of nodes that all calls together may copy.
const LARGEST: usize = 256 << 20;
/// What a node counts as at least, since it takes more memory in a graph than in a file.
const LEAST_PER_NODE: usize = 256;

/// A function's domain, name and overload.
type Key<'a> = (&'a str, &'a str, &'a str);

pub(crate) struct Functions<'a> {
    all: &'a [Function],
    opsets: &'a [proto::Opset],
    numbers: HashMap<Key<'a>, usize>,
    /// That of each function, once it is measured.
    known: RefCell<Vec<Option<Extent>>>,
    /// The bytes of the copies that are accounted for.
    copied: Cell<usize>,
}

/// What some nodes come to once their calls are replaced.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl<'a> Functions<'a> {
    pub(crate) fn new(model: &'a proto::Model) -> Self {
        let all = &model.functions;
        let (numbers, known) = (all.iter().map(key).zip(0..).collect(), vec![None; all.len()].into());
        Self { all, opsets: &model.opset_import, numbers, known, copied: Cell::new(0) }
    }

    /// The operator sets of a function's body. One that names none has the model's.
    pub(crate) fn opsets<'b>(&'b self, function: &'b Function) -> &'b [proto::Opset] {
        if function.opset_import.is_empty() { self.opsets } else { &function.opset_import }
    }

    /// The function that a node calls, and its number. It takes the place of a built-in operator of that name.
    pub(crate) fn called_by(&self, node: &proto::Node) -> Option<(usize, &'a Function)> {
        let number = *self.numbers.get(&(node.domain(), &node.op_type, &node.overload))?;
        Some((number, &self.all[number]))
    }

    /// Refuses calls that would not end, or not soon, before any is made.
    pub(crate) fn check(&self, graph: &proto::Graph) -> Result<()> {
        if let Some((twice, _)) =
            self.all.iter().zip(0..).find(|(it, number)| self.numbers[&key(it)] != *number)
        {
            return Err(malformed!("two functions are named {:?}", twice.name));
        }
        self.count(&graph.node, 0)
    }

    /// Accounts for one use of a graph that was passed to a function, which [`check`](Self::check) cannot foresee.
    pub(crate) fn count_copy(&self, graph: &proto::Graph) -> Result<()> {
        self.count(&graph.node, own_bytes(graph, &graph.node))
    }

    fn count(&self, nodes: &[proto::Node], own: usize) -> Result<()> {
        let calls = self.extent_of_calls(nodes, &mut Vec::new(), &mut self.known.borrow_mut())?;
        self.copied.update(|bytes| bytes.saturating_add(own).saturating_add(calls.bytes));
        match self.copied.get() {
            0..=LARGEST => Ok(()),
            _ => Err(malformed!(
                "the model's functions expand beyond the limit of {} nodes or {} MiB",
                LARGEST / LEAST_PER_NODE,
                LARGEST >> 20
            )),
        }
    }

    /// `callers` are the functions that `nodes` lie in. Each function is measured once, into `known`.
    fn extent_of_calls(
        &self,
        nodes: &[proto::Node],
        callers: &mut Vec<usize>,
        known: &mut [Option<Extent>],
    ) -> Result<Extent> {
        let mut total = Extent::default();
        for (number, function) in
            proto::with_nested(nodes).into_iter().filter_map(|node| self.called_by(node))
        {
            if callers.contains(&number) {
                return Err(malformed!("function {:?} calls itself, which ONNX forbids", function.name));
            }
            deeper(callers.len(), known[number].map_or(1, |extent| extent.depth), function)?;
            let extent = match known[number] {
                Some(extent) => extent,
                None => {
                    callers.push(number);
                    let inner = self.extent_of_calls(&function.node, callers, known)?;
                    callers.pop();
                    let own = own_bytes(function, &function.node);
                    *known[number]
                        .insert(Extent { bytes: inner.bytes.saturating_add(own), depth: inner.depth + 1 })
                }
            };
            total = Extent {
                bytes: total.bytes.saturating_add(extent.bytes),
                depth: total.depth.max(extent.depth),
            };
        }
        Ok(total)
    }
}

fn own_bytes(whole: &impl Message, nodes: &[proto::Node]) -> usize {
    whole.encoded_len().max(LEAST_PER_NODE * proto::with_nested(nodes).len())
}

/// The depth of `more` calls within `calls` others, unless that is too deep.
pub(crate) fn deeper(calls: usize, more: usize, at: &Function) -> Result<usize> {
    match calls + more {
        depth @ ..=DEEPEST => Ok(depth),
        _ => Err(malformed!("functions nest deeper than the limit of {DEEPEST}, at {:?}", at.name)),
    }
}

fn key(function: &Function) -> Key<'_> {
    (proto::canonical(&function.domain), &function.name, &function.overload)
}

/// The function's body, with the attributes of this call in place of its references to them.
pub(crate) fn body(function: &Function, call: &proto::Node) -> Result<proto::Graph> {
    let mut given: HashMap<&str, _> = function.attribute.iter().map(|name| (name.as_str(), None)).collect();
    given.extend(function.defaults.iter().map(|default| (default.name.as_str(), Some(default))));
    for attribute in &call.attribute {
        let place = given.get_mut(attribute.name.as_str());
        *place.ok_or_else(|| malformed!("the function has no attribute {:?}", attribute.name))? =
            Some(attribute);
    }
    // A graph must keep seeing the names around it, so references to one stay. No others are left in a call.
    given.retain(|_, value| value.is_none_or(|it| it.g.is_none() && it.reference.is_empty()));
    let output =
        function.output.iter().map(|name| proto::ValueInfo { name: name.clone(), ty: None }).collect();
    let mut body = proto::Graph { node: function.node.clone(), output, ..Default::default() };
    substitute(&mut body, &given);
    Ok(body)
}

/// A reference to an attribute that has no value goes away. One to an unknown name stays, and is refused later.
fn substitute(graph: &mut proto::Graph, given: &HashMap<&str, Option<&proto::Attribute>>) {
    for node in &mut graph.node {
        node.attribute.retain_mut(|attribute| {
            attribute.g.iter_mut().for_each(|graph| substitute(graph, given));
            let value = given.get(attribute.reference.as_str()).filter(|_| !attribute.reference.is_empty());
            if let Some(&Some(value)) = value {
                *attribute = proto::Attribute { name: std::mem::take(&mut attribute.name), ..value.clone() };
            }
            value.is_none_or(Option::is_some)
        });
    }
}
