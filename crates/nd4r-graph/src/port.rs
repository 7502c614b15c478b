//! What a graph declares about its inputs and outputs.

use std::fmt;

use nd4r_array::{Array, DType, Shape};
use serde::{Deserialize, Serialize};

use crate::ValueId;

/// A named input or output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// The name that callers use.
    pub name: String,
    /// What it holds.
    pub ty: Type,
    /// Its axes, if the rank is known. An input must match the fixed ones; an output's are only a guide.
    pub dims: Option<Vec<Dim>>,
    /// The value inside the graph.
    pub value: ValueId,
}

impl Port {
    /// The shape, if every axis is fixed.
    pub fn fixed_shape(&self) -> Option<Shape> {
        self.dims.as_ref()?.iter().map(Dim::size).collect()
    }

    /// Whether a tensor of this shape has the declared rank and fixed sizes.
    #[inline]
    pub fn admits(&self, shape: &[usize]) -> bool {
        let fits = |(dim, size): (&Dim, &usize)| dim.size().is_none_or(|fixed| fixed == *size);
        self.dims.as_ref().is_none_or(|dims| dims.len() == shape.len() && dims.iter().zip(shape).all(fits))
    }

    /// The type and axes, as in `float32[batch, 3]`.
    pub fn signature(&self) -> String {
        signature(self.ty, self.dims.as_deref())
    }
}

/// A type with its axes, as in `float32[batch, 3]`.
pub fn signature(ty: Type, dims: Option<&[Dim]>) -> String {
    let sizes = dims.map(|dims| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "));
    sizes.map_or_else(|| ty.to_string(), |sizes| format!("{ty}[{sizes}]"))
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.name.escape_debug(), self.signature())
    }
}

/// The declared size of an axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dim {
    /// Exactly this size.
    Fixed(usize),
    /// Any size. The name, which may be empty, is for people: axes of one name need not agree.
    Free(String),
}

impl Dim {
    /// An axis of any size.
    pub fn named(name: impl Into<String>) -> Self {
        Self::Free(name.into())
    }

    /// The size, if it is fixed.
    #[inline]
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Fixed(size) => Some(*size),
            Self::Free(_) => None,
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&usize> for Dim {
    fn from(size: &usize) -> Self {
        Self::Fixed(*size)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(formatter),
            Self::Free(name) if name.is_empty() => formatter.write_str("?"),
            Self::Free(name) => name.escape_debug().fmt(formatter),
        }
    }
}

/// What a value holds: a tensor or a list of tensors, either of which may be optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    /// The type of the elements.
    pub dtype: DType,
    /// Whether it is a list of tensors.
    pub list: bool,
    /// Whether it may be absent.
    pub optional: bool,
}

impl Type {
    /// A list of tensors of `dtype`.
    pub fn list(dtype: DType) -> Self {
        Self { dtype, list: true, optional: false }
    }

    /// Whether it is one tensor that is always there.
    #[inline]
    pub fn is_tensor(self) -> bool {
        !self.list && !self.optional
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self { dtype, list: false, optional: false }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let optional = if self.optional { "optional " } else { "" };
        write!(formatter, "{optional}{}{}", if self.list { "list of " } else { "" }, self.dtype)
    }
}

/// What a value of any [`Type`] holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum {
    /// A tensor.
    Tensor(Array),
    /// A list of tensors.
    List(Vec<Array>),
    /// Nothing, in an optional.
    #[default]
    Absent,
}

impl Datum {
    /// The tensors in it: one, several or none.
    pub fn arrays(&self) -> &[Array] {
        match self {
            Self::Tensor(array) => std::slice::from_ref(array),
            Self::List(arrays) => arrays,
            Self::Absent => &[],
        }
    }
}
