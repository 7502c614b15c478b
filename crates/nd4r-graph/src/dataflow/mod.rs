//! Control flow written with the dataflow primitives of libnd4j and TensorFlow 1.
//!
//! `scopes` works out which frame and branch each node lies in, and `regions` builds the same loops and
//! branches that the [`Builder`] does. There is no second executor.

mod regions;
mod scopes;

use std::{collections::HashMap, fmt};

use crate::{Builder, Error, Result, Value};

/// Named nodes, in any order, that route values with Enter, Merge, Switch, LoopCond, NextIteration and Exit.
///
/// An input is a node's name, or `name:1` for its second output.
///
/// ```
/// use nd4r_array::{Array, DType, prelude::*};
/// use nd4r_graph::{Builder, Dataflow};
///
/// // x = start; while x < 100 { x *= 2 }
/// let builder = Builder::new();
/// let mut flow = Dataflow::new(&builder);
/// flow.value("start", builder.input("start", DType::I64, [0usize; 0])?)
///     .enter("entered", "start", "doubling")
///     .merge("x", ["entered", "next"])
///     .compute("small", ["x"], |[x]| x.less(100))
///     .loop_cond("go", "small")
///     .switch("routed", "x", "go")
///     .compute("doubled", ["routed:1"], |[x]| x.try_mul(2))
///     .next_iteration("next", "doubled")
///     .exit("result", "routed:0");
/// let [result] = flow.finish(["result"])?;
/// assert!(builder.finish([("result", result)])?.to_string().contains("Loop"));
/// # Ok::<(), nd4r_graph::Error>(())
/// ```
pub struct Dataflow<'a> {
    builder: Builder,
    nodes: Vec<Flow<'a>>,
}

struct Flow<'a> {
    name: String,
    role: Role<'a>,
    inputs: Vec<String>,
}

type Function<'a> = Box<dyn Fn(&[Value]) -> Result<Vec<Value>> + 'a>;

enum Role<'a> {
    Value(Value),
    Compute(Function<'a>),
    Enter { frame: String },
    Merge,
    Switch,
    LoopCond,
    NextIteration,
    Exit,
}

/// One output of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Wire {
    node: usize,
    output: usize,
}

impl<'a> Dataflow<'a> {
    /// An empty network, which will add its nodes to `builder`.
    pub fn new(builder: &Builder) -> Self {
        Self { builder: builder.clone(), nodes: Vec::new() }
    }

    /// Names a value of the graph. A constant may be used anywhere; other values must enter each frame.
    pub fn value(&mut self, name: &str, value: Value) -> &mut Self {
        self.add(name, Role::Value(value), &[])
    }

    /// A node that computes one value with the math vocabulary. It is dead if any of its inputs is.
    pub fn compute<const N: usize, E: Into<Error>>(
        &mut self,
        name: &str,
        inputs: [&str; N],
        function: impl Fn(&[Value; N]) -> Result<Value, E> + 'a,
    ) -> &mut Self {
        self.compute_many(name, &inputs, move |values| {
            Ok(vec![function(values.try_into().expect("one for each input")).map_err(E::into)?])
        })
    }

    /// [`compute`](Self::compute) with any number of inputs and outputs.
    pub fn compute_many(
        &mut self,
        name: &str,
        inputs: &[&str],
        function: impl Fn(&[Value]) -> Result<Vec<Value>> + 'a,
    ) -> &mut Self {
        self.add(name, Role::Compute(Box::new(function)), inputs)
    }

    /// Takes a value into the frame of this name: as the first value of a Merge, or as an invariant.
    pub fn enter(&mut self, name: &str, input: &str, frame: &str) -> &mut Self {
        self.add(name, Role::Enter { frame: frame.to_owned() }, &[input])
    }

    /// Gives whichever input is live: an Enter or a NextIteration in a loop, or one side of a branch.
    pub fn merge(&mut self, name: &str, inputs: [&str; 2]) -> &mut Self {
        self.add(name, Role::Merge, &inputs)
    }

    /// Sends `input` to output 1 if `condition` is true, and to output 0 if not. The other output is dead.
    pub fn switch(&mut self, name: &str, input: &str, condition: &str) -> &mut Self {
        self.add(name, Role::Switch, &[input, condition])
    }

    /// Marks the condition on which its frame runs another cycle.
    pub fn loop_cond(&mut self, name: &str, condition: &str) -> &mut Self {
        self.add(name, Role::LoopCond, &[condition])
    }

    /// Hands a value to a Merge in the next cycle.
    pub fn next_iteration(&mut self, name: &str, input: &str) -> &mut Self {
        self.add(name, Role::NextIteration, &[input])
    }

    /// Takes a value out of its frame, from output 0 of a Switch on the LoopCond.
    pub fn exit(&mut self, name: &str, input: &str) -> &mut Self {
        self.add(name, Role::Exit, &[input])
    }

    /// Checks the network, adds it to the graph as loops and branches, and gives the named results.
    pub fn finish<const N: usize>(&self, results: [&str; N]) -> Result<[Value; N]> {
        let mut numbers = HashMap::new();
        for (number, node) in self.nodes.iter().enumerate() {
            if numbers.insert(node.name.as_str(), number).is_some() {
                return Err(node.refuse("another node has this name"));
            }
        }
        let find = |text: &str| {
            let numbered = || {
                text.rsplit_once(':').and_then(|(name, output)| {
                    Some(Wire { node: *numbers.get(name)?, output: output.parse().ok()? })
                })
            };
            let wire = numbers.get(text).map(|&node| Wire { node, output: 0 }).or_else(numbered);
            let exists = |wire: &Wire| match self.nodes[wire.node].role {
                Role::Compute(_) => true,
                Role::Switch => wire.output < 2,
                _ => wire.output == 0,
            };
            wire.filter(exists).ok_or_else(|| Error::Malformed(format!("no node gives {text:?}")))
        };
        let inputs = |node: &Flow<'_>| {
            node.inputs.iter().map(|input| find(input).map_err(|error| node.blame(error))).collect()
        };
        let network =
            scopes::Network::new(&self.nodes, self.nodes.iter().map(inputs).collect::<Result<_>>()?)?;
        let results = results.into_iter().map(find).collect::<Result<Vec<_>>>()?;
        results.iter().try_for_each(|&result| network.check_result(result))?;
        network.build(&self.builder, &results).map(crate::control::fixed)
    }

    fn add(&mut self, name: &str, role: Role<'a>, inputs: &[&str]) -> &mut Self {
        self.nodes.push(Flow {
            name: name.to_owned(),
            role,
            inputs: inputs.iter().map(|&input| input.to_owned()).collect(),
        });
        self
    }
}

impl Flow<'_> {
    fn refuse(&self, why: impl fmt::Display) -> Error {
        self.blame(Error::Malformed(why.to_string()))
    }

    fn blame(&self, error: Error) -> Error {
        let label = match self.role {
            Role::Value(_) | Role::Compute(_) => "node",
            Role::Enter { .. } => "Enter",
            Role::Merge => "Merge",
            Role::Switch => "Switch",
            Role::LoopCond => "LoopCond",
            Role::NextIteration => "NextIteration",
            Role::Exit => "Exit",
        };
        error.at(label, &self.name)
    }
}

impl fmt::Debug for Dataflow<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.nodes.iter().map(|node| (&node.name, &node.inputs))).finish()
    }
}
