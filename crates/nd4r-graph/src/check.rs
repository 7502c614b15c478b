//! Holds a graph that no builder made to the builder's rules, on which rewrites and lowering rely.
//!
//! Shapes are not among them: an op checks those whenever it is bound.

use std::collections::HashSet;

use nd4r_array::DType;
use nd4r_ops::Op;

use crate::{Error, Graph, Kind, ListOp, Loop, Node, Port, Region, Result, Type, ValueId, error::require};

impl Graph {
    /// Checks that each value is defined once, is used only where it is visible, and has the right type.
    pub(crate) fn check(&self) -> Result<()> {
        let first = |id| if self.constant(ValueId(id)).is_some() { State::Visible } else { State::Undefined };
        let states = (0..self.values.len()).map(first).collect();
        let (mut checker, mut names) = (Checker { graph: self, states, visible: Vec::new() }, HashSet::new());
        for port in &self.inputs {
            require!(names.insert(&port.name), "two inputs are named {:?}", port.name);
            checker.define(port.value, port.ty)?;
            let sizes = port.dims.iter().flatten().map(|dim| dim.size().unwrap_or(1));
            if port.ty.is_tensor() {
                nd4r_indexing::element_count(&sizes.collect::<Vec<_>>())?;
            }
        }
        checker.nodes(&self.nodes)?;
        self.outputs.iter().try_for_each(|&Port { value, ty, .. }| checker.expect(Some(value), ty))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    /// Its region has ended.
    Gone,
}

struct Checker<'a> {
    graph: &'a Graph,
    states: Vec<State>,
    /// What the open regions have defined, in order.
    visible: Vec<ValueId>,
}

impl Checker<'_> {
    fn nodes(&mut self, nodes: &[Node]) -> Result<()> {
        nodes.iter().try_for_each(|node| self.node(node))
    }

    /// Errors give an op's name and not its label, which may rely on attributes that are not checked yet.
    fn node(&mut self, node: &Node) -> Result<()> {
        let mut check = || {
            let inputs = self.types(&node.inputs)?;
            let types = match &node.kind {
                Kind::Op(op) => op_outputs(&**op, &inputs)?,
                Kind::List(op) => vec![self.list_output(*op, &inputs, &node.outputs)?],
                Kind::If(branches) => self.branches(branches, &inputs)?,
                Kind::Loop(it) => self.scoped(|this| this.cycle(it, &inputs))?,
            };
            self.define_all(&node.outputs, &types)
        };
        check().map_err(|error| match &node.kind {
            Kind::Op(op) => error.at(op.name(), &node.name),
            _ => error.at(&node.label(), &node.name),
        })
    }

    fn branches(&mut self, branches: &[Region; 2], inputs: &[Type]) -> Result<Vec<Type>> {
        require!(inputs == [DType::Bool.into()], "the one input must be a condition");
        let [then, otherwise] = branches.each_ref().map(|branch| self.scoped(|this| this.region(branch)));
        let types = then?;
        require!(types == otherwise?, "the branches give results of different types");
        Ok(types)
    }

    fn cycle(&mut self, it: &Loop, first: &[Type]) -> Result<Vec<Type>> {
        self.expect(it.count, DType::I64.into())?;
        self.expect(it.enter, DType::Bool.into())?;
        require!(self.region(&it.prologue)?.is_empty(), "a prologue gives no results");
        self.define(it.counter, DType::I64.into())?;
        self.define_all(&it.carried, first)?;
        let results = self.region(&it.body)?;
        self.expect(it.again, DType::Bool.into())?;
        let Some(rows) = results.strip_prefix(first) else {
            return Err(Error::Malformed("the body does not give the carried values their types".to_owned()));
        };
        require!(rows.iter().all(|row| row.is_tensor()), "only tensors can be stacked");
        require!(
            rows.len() == it.empty_rows.len(),
            "each stacked output needs a shape for when no cycle runs"
        );
        Ok(results)
    }

    /// Without inputs, only the output can tell the type.
    fn list_output(&self, op: ListOp, inputs: &[Type], outputs: &[ValueId]) -> Result<Type> {
        let declared =
            outputs.first().filter(|id| id.0 < self.states.len()).map(|&id| self.graph.type_of(id));
        let Some(first) = inputs.first().copied().or(declared) else {
            return Err(Error::Malformed("the output is missing".to_owned()));
        };
        let (tensor, list) = (Type::from(first.dtype), Type::list(first.dtype));
        let position = |ty: &Type| ty.is_tensor() && ty.dtype.is_integer();
        let output = match (op, inputs) {
            (ListOp::Make, all) if all.iter().all(|ty| *ty == tensor) => list,
            (ListOp::Insert, [_, new]) if first == list && *new == tensor => list,
            (ListOp::Insert, [_, new, at]) if first == list && *new == tensor && position(at) => list,
            (ListOp::Erase, [_, at]) if first == list && position(at) => list,
            (ListOp::At, [_, at]) if first == list && position(at) => tensor,
            (ListOp::Len, [_]) if first == list => DType::I64.into(),
            (ListOp::Join { .. }, [_]) if first == list => tensor,
            (ListOp::Wrap, [] | [Type { optional: false, .. }]) => Type { optional: true, ..first },
            (ListOp::IsPresent, [_]) if first.optional => DType::Bool.into(),
            (ListOp::Unwrap, [_]) if first.optional => Type { optional: false, ..first },
            _ => {
                let found: Vec<_> = inputs.iter().map(Type::to_string).collect();
                return Err(Error::Malformed(format!("the inputs cannot have the types {found:?}")));
            }
        };
        Ok(output)
    }

    fn region(&mut self, region: &Region) -> Result<Vec<Type>> {
        self.nodes(&region.nodes)?;
        self.types(&region.results)
    }

    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.visible.len();
        let checked = check(self);
        self.visible.drain(outer..).for_each(|value| self.states[value.0] = State::Gone);
        checked
    }

    fn define_all(&mut self, values: &[ValueId], types: &[Type]) -> Result<()> {
        require!(values.len() == types.len(), "expected {} values, found {}", types.len(), values.len());
        values.iter().zip(types).try_for_each(|(&value, &ty)| self.define(value, ty))
    }

    fn define(&mut self, value: ValueId, ty: Type) -> Result<()> {
        let fresh = self.states.get(value.0) == Some(&State::Undefined);
        require!(fresh, "value {value} does not exist, or is defined twice");
        self.states[value.0] = State::Visible;
        self.visible.push(value);
        self.expect(Some(value), ty)
    }

    fn expect(&self, value: Option<ValueId>, ty: Type) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let found = self.type_of(value)?;
        require!(found == ty, "value {value} must have type {ty}, but has type {found}");
        Ok(())
    }

    fn types(&self, values: &[ValueId]) -> Result<Vec<Type>> {
        values.iter().map(|&value| self.type_of(value)).collect()
    }

    fn type_of(&self, value: ValueId) -> Result<Type> {
        let visible = self.states.get(value.0) == Some(&State::Visible);
        require!(visible, "value {value} is used where it is not defined");
        Ok(self.graph.type_of(value))
    }
}

/// The types of an op's outputs, for inputs of these types.
fn op_outputs(op: &dyn Op, inputs: &[Type]) -> Result<Vec<Type>> {
    require!(inputs.iter().all(|ty| ty.is_tensor()), "an op takes only tensors");
    let types = op.checked_types(&inputs.iter().map(|ty| ty.dtype).collect::<Vec<_>>())?;
    require!(!types.is_empty(), "an op needs outputs");
    Ok(types.into_iter().map(Type::from).collect())
}
