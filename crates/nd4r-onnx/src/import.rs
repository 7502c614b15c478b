//! Walks a model's graphs and builds their nodes.

use std::{collections::HashMap, path::Path};

use nd4r_array::Array;
use nd4r_graph::{Builder, Error, Graph, Result, Steady, Value};
use nd4r_ops::Registry;

use crate::{
    Model,
    error::malformed,
    function::{self, Functions},
    node::Node,
    operators,
    order::sorted,
    proto::{self, AttributeKind},
    sparse::to_dense,
    tensor::{declared_type, to_array, unsupported},
};

pub(crate) fn import(mut model: Model) -> Result<Graph> {
    let inputs = Vec::from_iter(model.inputs().cloned());
    let (tensors, data): (Vec<_>, Vec<_>) = std::mem::take(&mut model.weights).into_iter().unzip();
    let weight = |(tensor, raw)| to_array(tensor, raw, model.path.as_deref());
    let arrays = tensors.iter().zip(data).map(weight).collect::<Result<Vec<_>>>()?;
    let weights: Vec<_> = tensors.iter().map(|tensor| tensor.name.as_str()).zip(arrays).collect();
    // Most operators can do without shapes and ranks, but give plainer nodes if they are told.
    let attempt = |steady| build(&model, Builder::assuming(steady), &inputs, &weights);
    let is_final =
        |outcome: &Result<_>| !outcome.as_ref().is_err_and(|it| matches!(it.cause(), Error::Unsteady(_)));
    let outcome = [Steady::Shapes, Steady::Ranks].into_iter().map(attempt).find(is_final);
    let mut graph = outcome.unwrap_or_else(|| attempt(Steady::Types))?;
    for (position, output) in model.graph.output.iter().enumerate() {
        if let Ok((_, Some(dims))) = declared_type(output.ty.as_ref()) {
            graph.suggest_output_dims(position, dims);
        }
    }
    Ok(graph)
}

fn build(
    model: &Model,
    builder: Builder,
    inputs: &[proto::ValueInfo],
    weights: &[(&str, Array)],
) -> Result<Graph> {
    let (path, functions) = (model.path.as_deref(), Functions::new(&model.header));
    functions.check(&model.graph)?;
    let importer = Importer { builder: &builder, functions, path, registry: &model.registry };
    let mut names = importer.initialisers(&model.graph)?;
    for input in inputs {
        let (ty, dims) = declared_type(input.ty.as_ref()).map_err(unsupported)?;
        names.insert(&input.name, Some(builder.declare(&input.name, ty, dims)?));
    }
    for (name, array) in weights {
        if names.insert(name, Some(builder.constant(array.clone()))).is_some() {
            return Err(malformed!("two initialisers are named {name:?}"));
        }
    }
    let opsets = &model.header.opset_import;
    let scope =
        Scope { importer: &importer, outer: None, opsets, caller: None, calls: 0, graphs: &[], names };
    let results = scope.build(&model.graph)?;
    drop(importer);
    builder.finish(model.graph.output.iter().map(|output| output.name.as_str()).zip(results))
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
    /// How many calls are under way.
    calls: usize,
    /// Inside a function, its attributes that are graphs.
    graphs: &'a [(&'a str, Body<'a>)],
    names: Names<'a>,
}

/// A graph that an attribute holds.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) graph: &'a proto::Graph,
    /// Where it is written. It sees those names even if it is passed to a function.
    home: &'a Scope<'a>,
}

impl<'a> Scope<'a> {
    /// The graph that an attribute holds or refers to.
    pub(crate) fn body(&'a self, attribute: &'a proto::Attribute) -> Option<Body<'a>> {
        match attribute.reference.as_str() {
            "" => attribute.g.as_deref().map(|graph| Body { graph, home: self }),
            _ if attribute.kind != AttributeKind::Graph as i32 => None,
            name => self.graphs.iter().find(|graph| graph.0 == name).map(|graph| graph.1),
        }
    }

    /// Builds a nested graph on these inputs, and returns its outputs.
    pub(crate) fn nested(&self, Body { graph, home }: Body<'_>, inputs: Vec<Value>) -> Result<Vec<Value>> {
        if home.calls != self.calls {
            self.importer.functions.count_copy(graph)?;
        }
        let mut names = self.importer.initialisers(graph)?;
        let (given, declared) = (inputs.len(), graph.input.len());
        if given > declared
            || graph.input[given..].iter().any(|input| !names.contains_key(input.name.as_str()))
        {
            return Err(malformed!("its graph declares {declared} inputs, but is given {given}"));
        }
        names.extend(graph.input.iter().map(|input| input.name.as_str()).zip(inputs.into_iter().map(Some)));
        Scope { outer: Some(home), calls: self.calls, names, ..*home }.build(graph)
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
        let dangles = |it: &&proto::Attribute| !it.reference.is_empty() && self.body(it).is_none();
        if let Some(attribute) = proto.attribute.iter().find(dangles) {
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
        // A graph that is an attribute's default sees no names at all.
        let bare = Scope { outer: None, opsets, caller, graphs: &[], names: Names::new(), ..*self };
        let given = call.attribute.iter().map(|attribute| (attribute, self));
        let all = given.chain(function.defaults.iter().map(|attribute| (attribute, &bare)));
        let graphs: Vec<_> =
            all.filter_map(|(it, scope)| Some((it.name.as_str(), scope.body(it)?))).collect();
        Scope { calls: function::deeper(self.calls, 1, function)?, graphs: &graphs, names, ..bare }
            .build(&body)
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
