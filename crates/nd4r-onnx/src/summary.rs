//! Describes a model without importing it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use nd4r_graph::signature;
use nd4r_memory::ByteCount;

use crate::{
    Model, OPSETS,
    function::Functions,
    operators::{self, STANDARD},
    proto,
    tensor::{declared_type, element_type},
};

/// What a [`Model`] holds. It prints as a short report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The program that wrote it.
    pub producer: String,
    /// Each operator set, by domain.
    pub opsets: Vec<(String, i64)>,
    /// The name and the declared type of each input.
    pub inputs: Vec<(String, String)>,
    /// The inputs that have an initialiser, which [`Model::overriding`] can do away with.
    pub overridable: Vec<String>,
    /// The name and the declared type of each output.
    pub outputs: Vec<(String, String)>,
    /// How many nodes apply each operator, nested ones included. The body of a function counts once.
    pub operators: BTreeMap<String, usize>,
    /// The elements of all initialisers.
    pub parameters: usize,
    /// The bytes that they take.
    pub parameter_bytes: usize,
    /// Each operator, type and version that nd4r does not implement.
    pub unsupported: Vec<String>,
}

impl Summary {
    pub(crate) fn of(model: &Model) -> Self {
        let proto::Model { producer_name, producer_version, opset_import, .. } = &model.header;
        let domain = |opset: &proto::Opset| proto::canonical(&opset.domain).to_owned();
        let mut summary = Self {
            producer: String::from_utf8_lossy(&[&producer_name[..], producer_version].join(&b' '))
                .trim()
                .to_owned(),
            opsets: opset_import.iter().map(|opset| (domain(opset), opset.version)).collect(),
            inputs: model.inputs().map(port).collect(),
            overridable: model.overridable_inputs().into_iter().map(str::to_owned).collect(),
            outputs: model.graph.output.iter().map(port).collect(),
            ..Self::default()
        };
        let mut unsupported: BTreeSet<_> =
            model.inputs().filter_map(|it| declared_type(it.ty.as_ref()).err()).collect();
        let mut tensors: Vec<_> =
            model.weights.iter().map(|weight| &weight.0).chain(model.graph.tensors()).collect();
        let (functions, mut called) = (Functions::new(&model.header), BTreeSet::new());
        let mut bodies = vec![(&model.graph.node, &opset_import[..])];
        while let Some((nodes, opsets)) = bodies.pop() {
            for node in proto::with_nested(nodes) {
                tensors.extend(node.graphs().flat_map(proto::Graph::tensors));
                *summary.operators.entry(qualified(node)).or_default() += 1;
                match functions.called_by(node) {
                    Some((number, function)) if called.insert(number) => {
                        let defaults = function.defaults.iter().filter_map(|it| Some(&it.g.as_ref()?.node));
                        bodies.extend(
                            defaults.chain([&function.node]).map(|it| (it, functions.opsets(function))),
                        );
                    }
                    Some(_) => {}
                    None => unsupported.extend(gaps(node, opsets, model)),
                }
            }
        }
        for tensor in tensors {
            let count = tensor
                .dims
                .iter()
                .fold(1usize, |count, &size| count.saturating_mul(size.try_into().unwrap_or(0)));
            let size = element_type(tensor.data_type.into())
                .map_err(|name| unsupported.insert(name))
                .map_or(1, |it| it.size());
            summary.parameters = summary.parameters.saturating_add(count);
            summary.parameter_bytes = summary.parameter_bytes.saturating_add(count.saturating_mul(size));
        }
        Self { unsupported: unsupported.into_iter().collect(), ..summary }
    }
}

/// What is not supported about one node.
fn gaps(node: &proto::Node, opsets: &[proto::Opset], model: &Model) -> Vec<String> {
    let (domain, built_in) = (node.domain(), operators::find(node).is_some());
    let known = built_in || (domain != STANDARD && model.registry.contains(&node.op_type));
    let mut gaps = Vec::from_iter((!known).then(|| format!("operator {}", qualified(node).escape_debug())));
    let version = proto::version(opsets, domain);
    if let Some(versions) = operators::versions(node).filter(|_| built_in || domain == STANDARD) {
        let set = if domain == STANDARD { "opset".to_owned() } else { format!("{domain} opset") };
        match version {
            Some(version) if versions.contains(&version) => {}
            Some(version) => {
                let versions = if domain == STANDARD { OPSETS } else { versions };
                gaps.push(format!("{set} {version} (expected {} to {})", versions.start(), versions.end()));
            }
            None => gaps.push(format!("operators of {domain} with no version of their opset")),
        }
    }
    for attribute in node.attribute.iter().filter(|attribute| attribute.reference.is_empty()) {
        let cast = (node.op_type == "Cast" && attribute.name == "to").then_some(attribute.i);
        let code = cast.or(attribute.t.as_ref().map(|tensor| tensor.data_type.into()));
        gaps.extend(code.and_then(|code| element_type(code).err()));
    }
    gaps
}

fn qualified(node: &proto::Node) -> String {
    operators::qualified(node.domain(), &node.op_type)
}

fn port(info: &proto::ValueInfo) -> (String, String) {
    let declared = declared_type(info.ty.as_ref());
    (info.name.clone(), declared.map_or_else(|_| "?".to_owned(), |(ty, dims)| signature(ty, dims.as_deref())))
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opsets: Vec<_> = self
            .opsets
            .iter()
            .map(|(domain, version)| format!("{} {version}", domain.escape_debug()))
            .collect();
        writeln!(formatter, "ONNX model, opset {}", opsets.join(", "))?;
        if !self.producer.is_empty() {
            writeln!(formatter, "producer     {}", self.producer.escape_debug())?;
        }
        for (role, ports) in [("input ", &self.inputs), ("output", &self.outputs)] {
            for (name, signature) in ports {
                writeln!(formatter, "{role}       {}: {signature}", name.escape_debug())?;
            }
        }
        if let [first, others @ ..] = &self.overridable[..] {
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            writeln!(formatter, "overridable  {}{more}", first.escape_debug())?;
        }
        writeln!(formatter, "parameters   {} ({})", self.parameters, ByteCount(self.parameter_bytes))?;
        let mut operators: Vec<_> = self.operators.iter().collect();
        operators.sort_by_key(|operator| Reverse(operator.1));
        let counts: Vec<_> =
            operators.iter().map(|(name, count)| format!("{count} {}", name.escape_debug())).collect();
        writeln!(formatter, "nodes        {}", counts.join(", "))?;
        match &self.unsupported[..] {
            [] => Ok(()),
            all => writeln!(formatter, "unsupported  {}", all.join(", ")),
        }
    }
}
