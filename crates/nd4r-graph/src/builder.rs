//! Builds a graph node by node, checking each.

use std::{
    cell::{Cell, RefCell},
    fmt, mem,
    rc::Rc,
    sync::Arc,
};

use nd4r_array::{Array, DType, math::Arg};
use nd4r_ops::{Op, PerOutput, ensure};

use crate::{
    Dim, Facts, Graph, Kind, Known, Node, Port, Result, Steady, Type, Value, ValueId, error::require,
};

/// Makes a [`Graph`]. Its [`Value`]s add nodes to it through the math vocabulary.
#[derive(Clone)]
pub struct Builder(pub(crate) Rc<RefCell<State>>);

pub(crate) struct State {
    pub(crate) graph: Graph,
    pub(crate) facts: Facts,
    /// The regions being built, outermost first. Empty once the graph is finished.
    pub(crate) open: Vec<Scope>,
    /// For each value, the number of the scope that defines it.
    pub(crate) homes: Vec<usize>,
    pub(crate) scopes_made: usize,
    /// The values whose shapes were read, and so may have been built into nodes.
    pub(crate) shapes_read: Vec<ValueId>,
    /// How often a rank was read.
    pub(crate) ranks_read: Cell<usize>,
    pub(crate) steady: Steady,
    pub(crate) name: Arc<str>,
}

#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) number: usize,
    pub(crate) nodes: Vec<Node>,
    /// The number of the cycle, if the scope is a loop's body.
    pub(crate) counter: Option<ValueId>,
}

impl Builder {
    /// An empty graph.
    pub fn new() -> Self {
        Self::assuming(Steady::Shapes)
    }

    /// An empty graph, in whose loops only so much is known of the carried values. What fails with
    /// [`Error::Unsteady`](crate::Error::Unsteady) may be built again on less.
    pub fn assuming(steady: Steady) -> Self {
        Self(Rc::new(RefCell::new(State {
            graph: Graph::default(),
            facts: Facts::default(),
            open: vec![Scope::default()],
            homes: Vec::new(),
            scopes_made: 1,
            shapes_read: Vec::new(),
            ranks_read: Cell::new(0),
            steady,
            name: Arc::default(),
        })))
    }

    /// Declares a tensor input. Callers must match its rank and its fixed sizes.
    pub fn input(&self, name: &str, dtype: DType, dims: impl IntoIterator<Item: Into<Dim>>) -> Result<Value> {
        self.declare(name, dtype.into(), Some(dims.into_iter().map(Into::into).collect()))
    }

    /// Declares an input of any type. Without `dims` it may have any shape.
    pub fn declare(&self, name: &str, ty: Type, dims: Option<Vec<Dim>>) -> Result<Value> {
        let state = &mut *self.0.borrow_mut();
        require!(state.open.len() == 1, "input {name:?} is not declared at the top of an unfinished graph");
        require!(state.graph.inputs.iter().all(|port| port.name != name), "two inputs are named {name:?}");
        let port = Port { name: name.to_owned(), ty, dims, value: state.define(ty) };
        if let Some(dims) = port.dims.as_ref().filter(|_| ty.is_tensor()) {
            nd4r_indexing::element_count(
                &dims.iter().map(|dim| dim.size().unwrap_or(1)).collect::<Vec<_>>(),
            )?;
            state
                .facts
                .set(port.value, Some(port.fixed_shape().map_or(Known::Rank(dims.len()), Known::Shape)));
        }
        let value = self.value(port.value);
        state.graph.inputs.push(port);
        Ok(value)
    }

    /// Adds a constant, which any region may use.
    pub fn constant(&self, array: Array) -> Value {
        self.value(self.0.borrow_mut().constant(array))
    }

    /// Adds a node that applies an op with one output.
    pub fn apply(&self, op: impl Op, inputs: &[&Value]) -> Result<Value> {
        Ok(self.apply_all(Arc::new(op), inputs)?.swap_remove(0))
    }

    /// Adds a node that applies any op.
    pub fn apply_all(&self, op: Arc<dyn Op>, inputs: &[&Value]) -> Result<Vec<Value>> {
        let args: Vec<_> = inputs.iter().map(|&value| Arg::Tensor(value)).collect();
        Ok(self.add_op(op, &args)?.into_vec())
    }

    /// Gives `name` to the nodes that `build` adds. Errors and profiles then show it.
    pub fn named<T>(&self, name: &str, build: impl FnOnce() -> T) -> T {
        let outer = mem::replace(&mut self.0.borrow_mut().name, name.into());
        let built = build();
        self.0.borrow_mut().name = outer;
        built
    }

    /// The cycle's number in each loop that is being built, outermost first.
    pub fn counters(&self) -> Vec<Value> {
        self.0.borrow().open.iter().filter_map(|scope| scope.counter).map(|id| self.value(id)).collect()
    }

    /// Names the outputs and ends the graph.
    pub fn finish(self, outputs: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Result<Graph> {
        let mut ports = Vec::new();
        for (name, value) in outputs {
            let dims = value.shape().map(|shape| shape.iter().map(Dim::from).collect());
            let dims = dims.or_else(|| value.rank().map(|rank| vec![Dim::named(""); rank]));
            ports.push(Port { name: name.into(), ty: value.ty(), dims, value: self.id(&value)? });
        }
        let state = &mut *self.0.borrow_mut();
        require!(state.open.len() == 1, "a graph is finished once, outside all loops and branches");
        let nodes = state.open.swap_remove(0).nodes;
        // Values that outlive the builder can still tell their types, but must not keep the weights alive.
        let types = state.graph.values.without_constants();
        let graph = mem::replace(&mut state.graph, Graph { values: types, ..Graph::default() });
        Ok(Graph { nodes, outputs: ports, ..graph })
    }

    pub(crate) fn value(&self, id: ValueId) -> Value {
        Value { builder: self.clone(), id }
    }

    /// The id of a value that may be used here.
    pub(crate) fn id(&self, value: &Value) -> nd4r_ops::Result<ValueId> {
        ensure!(Rc::ptr_eq(&self.0, &value.builder.0), "a value belongs to another graph");
        let state = self.0.borrow();
        ensure!(!state.open.is_empty(), "a value is used after its graph was finished");
        let visible = state.open.iter().any(|scope| scope.number == state.homes[value.id.0]);
        ensure!(visible, "a value is used outside the loop or branch that computes it");
        Ok(value.id)
    }

    pub(crate) fn ids(&self, values: &[Value]) -> nd4r_ops::Result<Vec<ValueId>> {
        values.iter().map(|value| self.id(value)).collect()
    }

    /// The id of an argument, which becomes a constant unless it is a value already.
    pub(crate) fn lift(&self, arg: Arg<'_, Value>) -> nd4r_array::Result<ValueId> {
        let array = match arg {
            Arg::Tensor(value) => return Ok(self.id(value)?),
            Arg::View(view) => view.view().into_array()?,
            Arg::Number(number) | Arg::Typed(number, _) => Array::scalar(number, arg.dtype())?,
        };
        Ok(self.0.borrow_mut().constant(array))
    }

    pub(crate) fn add_op(
        &self,
        op: Arc<dyn Op>,
        args: &[Arg<'_, Value>],
    ) -> nd4r_array::Result<PerOutput<Value>> {
        let inputs = args.iter().map(|&arg| self.lift(arg)).collect::<Result<Vec<_>, _>>()?;
        let mut dtypes = Vec::with_capacity(inputs.len());
        for &input in &inputs {
            let ty = self.0.borrow().graph.type_of(input);
            ensure!(ty.is_tensor(), "{} takes tensors, but was given a value of type {ty}", op.label());
            dtypes.push(ty.dtype);
        }
        let types = op.checked_types(&dtypes)?;
        ensure!(!types.is_empty(), "{} has no outputs", op.label());
        Ok(self.add_node(Kind::Op(op), inputs, types.into_iter().map(Type::from))?.into())
    }

    pub(crate) fn add_node(
        &self,
        kind: Kind,
        inputs: Vec<ValueId>,
        types: impl IntoIterator<Item = Type>,
    ) -> nd4r_ops::Result<Vec<Value>> {
        let state = &mut *self.0.borrow_mut();
        ensure!(!state.open.is_empty(), "a node is added after its graph was finished");
        let outputs: Vec<_> = types.into_iter().map(|ty| state.define(ty)).collect();
        let node = Node { name: state.name.clone(), kind, inputs, outputs };
        let verdict = state.facts.visit(&state.graph, &node);
        // A nested node may never run, and so wrong shapes there are only an error once it does.
        if state.open.len() == 1 {
            verdict?;
        }
        let values = node.outputs.iter().map(|&id| self.value(id)).collect();
        state.open.last_mut().expect("checked above").nodes.push(node);
        Ok(values)
    }
}

impl State {
    pub(crate) fn define(&mut self, ty: Type) -> ValueId {
        self.homes.push(self.open.last().map_or(0, |scope| scope.number));
        self.graph.values.add(ty)
    }

    fn constant(&mut self, array: Array) -> ValueId {
        self.homes.push(0);
        self.graph.values.add_constant(array)
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").finish_non_exhaustive()
    }
}
