//! Walks a model's graphs and builds their nodes.

use std::{collections::HashMap, path::Path};

use nd4r_graph::{Builder, Graph, Result, Value};
use nd4r_ops::Registry;

use crate::{
    Model,
    error::malformed,
    function::{self, Functions},
    node::Node,
    operators,
    order::sorted,
    proto,
    sparse::to_dense,
    tensor::{declared_type, to_array, unsupported},
};

pub(crate) fn import(mut model: Model) -> Result<Graph> {
    let (builder, inputs) = (Builder::new(), Vec::from_iter(model.inputs().cloned()));
    let (tensors, data): (Vec<_>, Vec<_>) = std::mem::take(&mut model.weights).into_iter().unzip();
    let (path, functions) = (model.path.as_deref(), Functions::new(&model.header));
    functions.check(&model.graph)?;
    let importer = Importer { builder: &builder, functions, path, registry: &model.registry };
    let mut names = importer.initialisers(&model.graph)?;
    for input in &inputs {
        let (ty, dims) = declared_type(input.ty.as_ref()).map_err(unsupported)?;
        names.insert(&input.name, Some(builder.declare(&input.name, ty, dims)?));
    }
    for (tensor, raw) in tensors.iter().zip(data) {
        if names.insert(&tensor.name, Some(builder.constant(to_array(tensor, raw, path)?))).is_some() {
            return Err(malformed!("two initialisers are named {:?}", tensor.name));
        }
    }
    let opsets = &model.header.opset_import;
    let results =
        Scope { importer: &importer, outer: None, opsets, caller: None, names }.build(&model.graph)?;
    drop(importer);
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
    functions: Functions<'a>,
    pub(crate) path: Option<&'a Path>,
    pub(crate) registry: &'a Registry,
}

/// An input of a function that its call leaves out has a name, but no value.
type Names<'a> = HashMap<&'a str, Option<Value>>;

impl Importer<'_> {
    fn initialisers<'a>(&self, graph: &'a proto::Graph) -> Result<Names<'a>> {
        let dense = graph.initializer.iter().map(|tensor| to_array(tensor, None, self.path));
        let arrays = dense.chain(graph.sparse_initializer.iter().map(|sparse| to_dense(sparse, self.path)));
        graph
            .initialised()
            .zip(arrays)
            .map(|(name, array)| Ok((name, Some(self.builder.constant(array?)))))
            .collect()
    }
}

/// The names that one graph defines. They shadow those of the graphs around it.
pub(crate) struct Scope<'a> {
    pub(crate) importer: &'a Importer<'a>,
    outer: Option<&'a Scope<'a>>,
    pub(crate) opsets: &'a [proto::Opset],
    /// Inside a function, the name of the outermost call.
    caller: Option<&'a str>,
    names: Names<'a>,
}

impl<'a> Scope<'a> {
    /// Builds a nested graph on these inputs, and returns its outputs.
    pub(crate) fn nested(&'a self, graph: &'a proto::Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let mut names = self.importer.initialisers(graph)?;
        let (given, declared) = (inputs.len(), graph.input.len());
        if given > declared
            || graph.input[given..].iter().any(|input| !names.contains_key(input.name.as_str()))
        {
            return Err(malformed!("its graph declares {declared} inputs, but is given {given}"));
        }
        names.extend(graph.input.iter().map(|input| input.name.as_str()).zip(inputs.into_iter().map(Some)));
        Scope { outer: Some(self), names, ..*self }.build(graph)
    }

    fn build(mut self, graph: &'a proto::Graph) -> Result<Vec<Value>> {
        for node in sorted(graph)? {
            let name = node.name_or_output();
            let within = self.caller.map(|caller| format!("{caller}/{name}"));
            let outputs = self.importer.builder.named(within.as_deref().unwrap_or(name), || self.node(node));
            let outputs = outputs.map_err(|error| error.at(&node.op_type, name))?;
            for (output, value) in node.output.iter().zip(outputs).filter(|(output, _)| !output.is_empty()) {
                if self.names.insert(output, Some(value)).is_some() {
                    return Err(malformed!("{output:?} is already an input or an initialiser")
                        .at(&node.op_type, name));
                }
            }
        }
        let given = |name: &str| self.value(name)?.ok_or_else(|| malformed!("output {name:?} has no value"));
        graph.output.iter().map(|output| given(&output.name)).collect()
    }

    fn node(&self, proto: &proto::Node) -> Result<Vec<Value>> {
        if let Some(attribute) = proto.attribute.iter().find(|attribute| !attribute.reference.is_empty()) {
            let proto::Attribute { name, reference, .. } = attribute;
            return Err(malformed!("attribute {name:?} refers to {reference:?}, which no function declares"));
        }
        let mut inputs: Vec<_> = proto.input.iter().map(|name| self.value(name)).collect::<Result<_>>()?;
        while inputs.pop_if(|input| input.is_none()).is_some() {}
        let outputs = match self.importer.functions.called_by(proto) {
            Some((_, function)) => self.call(function, proto, inputs)?,
            None => {
                let node = Node::new(self, proto, inputs);
                let outputs = operators::find(proto).unwrap_or(operators::custom)(&node)?;
                node.refuse_what_was_not_read().map(|()| outputs)?
            }
        };
        match proto.output_count() {
            wanted if wanted > outputs.len() => {
                Err(malformed!("it has {wanted} outputs, but only {} are supported", outputs.len()))
            }
            _ => Ok(outputs),
        }
    }

    /// A function sees none of its caller's names, and may have its own versions of the operator sets.
    fn call(
        &self,
        function: &proto::Function,
        call: &proto::Node,
        mut inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        if inputs.len() > function.input.len() {
            return Err(malformed!(
                "expected at most {} inputs, found {}",
                function.input.len(),
                inputs.len()
            ));
        }
        inputs.resize(function.input.len(), None);
        let (body, names) = (
            function::body(function, call)?,
            function.input.iter().map(String::as_str).zip(inputs).collect(),
        );
        let (opsets, caller) =
            (self.importer.functions.opsets(function), self.caller.or(Some(call.name_or_output())));
        Scope { importer: self.importer, outer: None, opsets, caller, names }.build(&body)
    }

    /// The empty name stands for no value.
    fn value(&self, name: &str) -> Result<Option<Value>> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let found =
            if name.is_empty() { Some(&None) } else { scopes.find_map(|scope| scope.names.get(name)) };
        found
            .cloned()
            .ok_or_else(|| malformed!("{name:?} is used, but no input, initialiser or node defines it"))
    }
}
