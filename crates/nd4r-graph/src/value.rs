//! The handle through which the math vocabulary adds nodes.

use std::{fmt, sync::Arc};

use nd4r_array::{
    Array, DType, Shape,
    math::{Arg, Math, Operand, Tensor},
};
use nd4r_ops::{Op, PerOutput, invalid};

use crate::{Builder, Type, ValueId};

/// A tensor, list or optional in a graph that is being built.
#[derive(Clone)]
pub struct Value {
    pub(crate) builder: Builder,
    pub(crate) id: ValueId,
}

impl Value {
    /// The builder of its graph.
    pub fn builder(&self) -> &Builder {
        &self.builder
    }

    /// What it holds.
    pub fn ty(&self) -> Type {
        self.builder.0.borrow().graph.type_of(self.id)
    }

    /// Its number of axes, if that follows from the inputs' declarations. Inside a loop, asking for it commits
    /// the carried values to keeping their ranks.
    pub fn rank(&self) -> Option<usize> {
        let state = self.builder.0.borrow();
        state.ranks_read.update(|count| count + 1);
        state.facts.rank(&state.graph, self.id)
    }

    /// Its shape, if that follows from the inputs' declarations. Inside a loop, asking for it commits the
    /// loop to keeping that shape from cycle to cycle.
    pub fn shape(&self) -> Option<Shape> {
        let state = &mut *self.builder.0.borrow_mut();
        let shape = Shape::from_slice(state.facts.shape(&state.graph, self.id)?);
        state.shapes_read.push(self.id);
        Some(shape)
    }

    /// Its data, if it is a constant.
    pub fn constant(&self) -> Option<Array> {
        self.builder.0.borrow().graph.constant(self.id).cloned()
    }
}

impl Tensor for Value {
    fn dtype(&self) -> DType {
        self.ty().dtype
    }

    fn dims(&self) -> nd4r_array::Result<Shape> {
        self.shape().ok_or(nd4r_array::Error::UnknownShape)
    }

    fn lift(&self, arg: Arg<'_, Self>) -> nd4r_array::Result<Self> {
        Ok(self.builder.value(self.builder.lift(arg)?))
    }

    fn ndim(&self) -> nd4r_array::Result<usize> {
        self.rank().ok_or(nd4r_array::Error::UnknownShape)
    }

    fn apply_all(op: impl Op, inputs: &[Arg<'_, Self>]) -> nd4r_array::Result<PerOutput<Self>> {
        builder_of(inputs, &op)?.add_op(Arc::new(op), inputs)
    }
}

fn builder_of<'a>(inputs: &[Arg<'a, Value>], op: &dyn Op) -> nd4r_ops::Result<&'a Builder> {
    let builder =
        inputs.iter().find_map(|arg| if let Arg::Tensor(value) = arg { Some(&value.builder) } else { None });
    builder.ok_or_else(|| invalid!("no input of {} is a graph value, so it belongs to no graph", op.label()))
}

impl Math for Value {
    type Tensor = Self;
}

impl Operand<Self> for Value {
    fn arg(&self) -> Arg<'_, Self> {
        Arg::Tensor(self)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.id, self.ty())
    }
}
