//! Walks a model's graphs and builds their nodes.

use std::{collections::HashMap, path::Path};

use nd4r_graph::{Builder, Graph, Result, Value};
use nd4r_ops::Registry;

use crate::{
    Model,
    error::malformed,
    node::Node,
    operators,
    order::sorted,
    proto,
    tensor::{declared_type, to_array, unsupported},
};

pub(crate) fn import(mut model: Model) -> Result<Graph> {
    let builder = Builder::new();
    let inputs: Vec<_> = model.inputs().cloned().collect();
    let mut names = HashMap::new();
    for input in &inputs {
        let (ty, dims) = declared_type(input.ty.as_ref()).map_err(unsupported)?;
        names.insert(input.name.as_str(), builder.declare(&input.name, ty, dims)?);
    }
    let (tensors, data): (Vec<_>, Vec<_>) = std::mem::take(&mut model.weights).into_iter().unzip();
    for (tensor, raw) in tensors.iter().zip(data) {
        names.insert(tensor.name.as_str(), builder.constant(to_array(tensor, raw, model.path.as_deref())?));
    }
    let opsets = &model.header.opset_import;
    let importer =
        Importer { builder: &builder, opsets, path: model.path.as_deref(), registry: &model.registry };
    let results = Scope { importer: &importer, outer: None, names }.build(&model.graph)?;
    let mut graph =
        builder.finish(model.graph.output.iter().map(|output| output.name.as_str()).zip(results))?;
    for (position, output) in model.graph.output.iter().enumerate() {
        if let Ok((_, Some(dims))) = declared_type(output.ty.as_ref()) {
            graph.suggest_output_dims(position, dims);
        }
    }
    Ok(graph)
}

/// What holds for the whole model.
pub(crate) struct Importer<'a> {
    pub(crate) builder: &'a Builder,
    pub(crate) opsets: &'a [proto::Opset],
    pub(crate) path: Option<&'a Path>,
    pub(crate) registry: &'a Registry,
}

/// The names that one graph defines. They shadow those of the graphs around it.
pub(crate) struct Scope<'a> {
    pub(crate) importer: &'a Importer<'a>,
    outer: Option<&'a Scope<'a>>,
    names: HashMap<&'a str, Value>,
}

impl<'a> Scope<'a> {
    /// Builds a nested graph on these inputs, and returns its outputs.
    pub(crate) fn nested(&'a self, graph: &'a proto::Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let mut names = HashMap::new();
        for tensor in &graph.initializer {
            names.insert(
                tensor.name.as_str(),
                self.importer.builder.constant(to_array(tensor, None, self.importer.path)?),
            );
        }
        let (given, declared) = (inputs.len(), graph.input.len());
        if given > declared
            || graph.input[given..].iter().any(|input| !names.contains_key(input.name.as_str()))
        {
            return Err(malformed!("its graph declares {declared} inputs, but is given {given}"));
        }
        names.extend(graph.input.iter().map(|input| input.name.as_str()).zip(inputs));
        Scope { importer: self.importer, outer: Some(self), names }.build(graph)
    }

    fn build(mut self, graph: &'a proto::Graph) -> Result<Vec<Value>> {
        for node in sorted(graph)? {
            let name = node.name_or_output();
            let outputs = self.importer.builder.named(name, || self.node(node));
            let outputs = outputs.map_err(|error| error.at(&node.op_type, name))?;
            for (output, value) in node.output.iter().zip(outputs).filter(|(output, _)| !output.is_empty()) {
                if self.names.insert(output, value).is_some() {
                    return Err(malformed!("{output:?} is already an input or an initialiser")
                        .at(&node.op_type, name));
                }
            }
        }
        graph.output.iter().map(|output| self.value(&output.name)).collect()
    }

    fn node(&self, proto: &proto::Node) -> Result<Vec<Value>> {
        let input = |name: &String| (!name.is_empty()).then(|| self.value(name)).transpose();
        let node = Node::new(self, proto, proto.input.iter().map(input).collect::<Result<_>>()?);
        let outputs = match operators::find(proto) {
            Some(import) => import(&node)?,
            None => operators::custom(&node)?,
        };
        node.refuse_what_was_not_read()?;
        match node.output_count() {
            wanted if wanted > outputs.len() => {
                Err(malformed!("it has {wanted} outputs, but only {} are supported", outputs.len()))
            }
            _ => Ok(outputs),
        }
    }

    fn value(&self, name: &str) -> Result<Value> {
        let found =
            std::iter::successors(Some(self), |scope| scope.outer).find_map(|scope| scope.names.get(name));
        found
            .cloned()
            .ok_or_else(|| malformed!("{name:?} is used, but no input, initialiser or node defines it"))
    }
}
