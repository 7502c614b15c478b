//! One node as its operator's importer sees it.
//!
//! It notes which inputs and attributes are read, so that none can be ignored by mistake.

use std::cell::Cell;

use nd4r_array::{Array, DType, Scalar, prelude::*};
use nd4r_graph::{Builder, Result, Type, Value};
use nd4r_ops::{Op, generate::Range, reduction::Guard};

use crate::{
    error::malformed,
    import::{Body, Scope},
    proto::{self, AttributeKind},
    tensor::{declared_type, element_type, to_array, unsupported},
};

pub(crate) struct Node<'a> {
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) proto: &'a proto::Node,
    inputs: Vec<Option<Value>>,
    inputs_read: Vec<Cell<bool>>,
    attributes_read: Vec<Cell<bool>>,
}

impl<'a> Node<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>, proto: &'a proto::Node, inputs: Vec<Option<Value>>) -> Self {
        let [inputs_read, attributes_read] =
            [inputs.len(), proto.attribute.len()].map(|count| vec![Cell::new(false); count]);
        Self { scope, proto, inputs, inputs_read, attributes_read }
    }

    pub(crate) fn builder(&self) -> &'a Builder {
        self.scope.importer.builder
    }

    /// The version of the node's own domain.
    pub(crate) fn opset(&self) -> i64 {
        proto::version(self.scope.opsets, self.proto.domain()).unwrap_or(i64::MAX)
    }

    pub(crate) fn output_count(&self) -> usize {
        self.proto.output_count()
    }

    pub(crate) fn input(&self, position: usize) -> Result<&Value> {
        self.optional(position).ok_or_else(|| malformed!("input {position} is missing"))
    }

    pub(crate) fn optional(&self, position: usize) -> Option<&Value> {
        self.inputs_read.get(position)?.set(true);
        self.inputs[position].as_ref()
    }

    /// The inputs from `first` on, none of which may be missing.
    pub(crate) fn inputs_from(&self, first: usize) -> Result<Vec<&Value>> {
        (first..self.inputs.len()).map(|position| self.input(position)).collect()
    }

    /// Applies an op.
    pub(crate) fn apply(&self, op: impl Op, inputs: &[&Value]) -> Result<Vec<Value>> {
        self.builder().apply_all(std::sync::Arc::new(op), inputs)
    }

    /// Applies an op to the node's own inputs.
    pub(crate) fn forward(&self, op: impl Op) -> Result<Vec<Value>> {
        self.apply(op, &self.inputs_from(0)?)
    }

    pub(crate) fn scalar(&self, value: impl Into<Scalar>, dtype: DType) -> Result<Value> {
        Ok(self.builder().constant(Array::scalar(value, dtype)?))
    }

    /// The integers from 0 up to `count`.
    pub(crate) fn count_to(&self, count: &Value, dtype: DType) -> Result<Value> {
        self.builder()
            .apply(Range { dtype }, &[&self.scalar(0, DType::I64)?, count, &self.scalar(1, DType::I64)?])
    }

    /// Passes `value` on, but makes a run fail with `message` if any of `faults` is true.
    pub(crate) fn guard(&self, value: &Value, faults: &Value, message: &str) -> Result<Value> {
        self.builder().apply(Guard { message: message.to_owned() }, &[value, faults])
    }

    /// An input in the type that it is computed in, which is `float32` for the 16-bit floats.
    pub(crate) fn wide(&self, position: usize) -> Result<Value> {
        let input = self.input(position)?;
        Ok(input.cast(input.dtype().computed_as())?)
    }

    /// An input with one element, at rank 0.
    pub(crate) fn number(&self, position: usize, dtype: DType) -> Result<Value> {
        Ok(self.input(position)?.reshape([0; 0])?.cast(dtype)?)
    }

    /// The one type of all the inputs.
    pub(crate) fn common_type(&self) -> Result<DType> {
        let dtype = self.input(0)?.dtype();
        match self.inputs.iter().flatten().find(|input| input.dtype() != dtype) {
            Some(other) => Err(malformed!("the operands have the types {dtype} and {}", other.dtype())),
            None => Ok(dtype),
        }
    }

    /// Refuses a node that lacks one of these attributes.
    pub(crate) fn require(&self, names: &[&str]) -> Result<()> {
        let has = |name: &str| self.proto.attribute.iter().find(|attribute| attribute.name == name);
        names.iter().try_for_each(|name| required(has(name), name).map(drop))
    }

    pub(crate) fn int(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.attribute(name, AttributeKind::Int)?.map(|it| it.i))
    }

    pub(crate) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name)?.map_or(default, |value| value != 0))
    }

    pub(crate) fn axis(&self, name: &str, default: isize) -> Result<isize> {
        Ok(self.int(name)?.map_or(default, to_axis))
    }

    /// A number that is not negative.
    pub(crate) fn size(&self, name: &str, default: usize) -> Result<usize> {
        let size = |value: i64| {
            value.try_into().map_err(|_| malformed!("attribute {name} must not be negative, but is {value}"))
        };
        self.int(name)?.map_or(Ok(default), size)
    }

    pub(crate) fn float(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.attribute(name, AttributeKind::Float)?.map_or(default, |it| it.f))
    }

    pub(crate) fn ints(&self, name: &str) -> Result<Option<&'a [i64]>> {
        Ok(self.attribute(name, AttributeKind::Ints)?.map(|it| &it.ints[..]))
    }

    pub(crate) fn floats(&self, name: &str) -> Result<Option<&'a [f32]>> {
        Ok(self.attribute(name, AttributeKind::Floats)?.map(|it| &it.floats[..]))
    }

    /// A list of numbers that are not negative. It is empty if the attribute is missing.
    pub(crate) fn sizes<C: FromIterator<usize>>(&self, name: &str) -> Result<C> {
        let list = self.ints(name)?.unwrap_or_default();
        let sizes: Result<C, _> = list.iter().map(|&size| usize::try_from(size)).collect();
        sizes.map_err(|_| malformed!("attribute {name} must not be negative, but is {list:?}"))
    }

    /// The value that goes with a string attribute. The first of `choices` is the default.
    pub(crate) fn choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.attribute(name, AttributeKind::String)?.map_or(choices[0].0.as_bytes(), |it| &it.s);
        choices.iter().find(|choice| choice.0.as_bytes() == given).map(|choice| choice.1.clone()).ok_or_else(
            || {
                let (given, known) = (String::from_utf8_lossy(given), choices.iter().map(|choice| choice.0));
                malformed!("attribute {name} is {given:?}; expected one of {:?}", known.collect::<Vec<_>>())
            },
        )
    }

    pub(crate) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.map(|code| element_type(code).map_err(unsupported)).transpose()
    }

    pub(crate) fn declared(&self, name: &str) -> Result<Option<Type>> {
        let declared = self.attribute(name, AttributeKind::Type)?.map(|it| declared_type(it.tp.as_ref()));
        Ok(declared.transpose().map_err(unsupported)?.map(|declared| declared.0))
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<Option<Array>> {
        let tensor = self.attribute(name, AttributeKind::Tensor)?.and_then(|it| it.t.as_deref());
        tensor.map(|tensor| to_array(tensor, None, self.scope.importer.path)).transpose()
    }

    pub(crate) fn graph(&self, name: &str) -> Result<Body<'a>> {
        required(self.attribute(name, AttributeKind::Graph)?.and_then(|it| self.scope.body(it)), name)
    }

    /// Accepts an attribute that cannot change the result.
    pub(crate) fn ignore(&self, name: &str) {
        self.find(name);
    }

    pub(crate) fn attribute(&self, name: &str, kind: AttributeKind) -> Result<Option<&'a proto::Attribute>> {
        match self.find(name) {
            Some(attribute) if attribute.kind != kind as i32 => {
                Err(malformed!("attribute {name} must be of type {kind:?}"))
            }
            found => Ok(found),
        }
    }

    fn find(&self, name: &str) -> Option<&'a proto::Attribute> {
        let position = self.proto.attribute.iter().position(|attribute| attribute.name == name)?;
        self.attributes_read[position].set(true);
        Some(&self.proto.attribute[position])
    }

    pub(crate) fn refuse_what_was_not_read(&self) -> Result<()> {
        if let Some(unread) = self.attributes_read.iter().position(|read| !read.get()) {
            return Err(malformed!("attribute {:?} is not supported", self.proto.attribute[unread].name));
        }
        match self
            .inputs
            .iter()
            .zip(&self.inputs_read)
            .position(|(input, read)| input.is_some() && !read.get())
        {
            Some(unread) => {
                Err(malformed!("input {unread} is one too many, or an attribute takes its place"))
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| malformed!("attribute {name} is missing"))
}

pub(crate) fn same_length(name: &str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        Ok(())
    } else {
        Err(malformed!("attribute {name} must have {expected} entries, but has {found}"))
    }
}

/// A number beyond `isize` is out of range for any rank, as `isize::MAX` is.
pub(crate) fn to_axis(axis: i64) -> isize {
    axis.try_into().unwrap_or(isize::MAX)
}
