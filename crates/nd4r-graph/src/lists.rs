//! Lists of tensors and optional values.

use nd4r_array::{DType, math::Operand};
use serde::{Deserialize, Serialize};

use crate::{Builder, Kind, Result, Type, Value, error::require};

/// What a node does to a list or an optional. A position counts from the end if it is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ListOp {
    /// A list of the inputs.
    Make,
    /// `(list, tensor)` appends; `(list, tensor, position)` inserts.
    Insert,
    /// `(list, position)` drops that tensor.
    Erase,
    /// `(list, position)` gives that tensor.
    At,
    /// The number of tensors.
    Len,
    /// The tensors joined along an axis.
    Join {
        /// The axis of the result.
        axis: isize,
        /// Whether the axis is a new one.
        stack: bool,
    },
    /// An optional that holds the input, or nothing if there is no input.
    Wrap,
    /// Whether an optional holds something.
    IsPresent,
    /// What an optional holds. It is an error if that is nothing.
    Unwrap,
}

impl ListOp {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Make => "List",
            Self::Insert => "ListInsert",
            Self::Erase => "ListErase",
            Self::At => "ListAt",
            Self::Len => "ListLen",
            Self::Join { .. } => "ListJoin",
            Self::Wrap => "Optional",
            Self::IsPresent => "IsPresent",
            Self::Unwrap => "Unwrap",
        }
    }

    pub(crate) fn gives_scalar(self) -> bool {
        matches!(self, Self::Len | Self::IsPresent)
    }
}

impl Builder {
    /// A list of these tensors, which must be of type `dtype`.
    ///
    /// ```
    /// use nd4r_array::DType;
    ///
    /// let builder = nd4r_graph::Builder::new();
    /// let empty = builder.list(DType::I64, &[])?;
    /// let [squares] = builder.repeat("fill", 5, [empty], |n, [list]| Ok([list.list_append(&(&n * &n))?]))?;
    /// builder.finish([("squares", squares.list_stack(0)?)])?;
    /// # Ok::<(), nd4r_graph::Error>(())
    /// ```
    pub fn list(&self, dtype: DType, tensors: &[Value]) -> Result<Value> {
        tensors.iter().try_for_each(|tensor| tensor.expect(dtype.into(), "a list's element"))?;
        self.add_list_op(ListOp::Make, tensors, Type::list(dtype))
    }

    /// An optional of this type that holds nothing.
    pub fn absent(&self, ty: Type) -> Result<Value> {
        self.add_list_op(ListOp::Wrap, &[], Type { optional: true, ..ty })
    }

    fn add_list_op(&self, op: ListOp, inputs: &[Value], ty: Type) -> Result<Value> {
        Ok(self.add_node(Kind::List(op), self.ids(inputs)?, [ty])?.swap_remove(0))
    }
}

/// Methods of lists. Like all others they leave the value itself as it is.
impl Value {
    /// The list with `tensor` at its end. This takes amortised constant time unless the old list is used again.
    pub fn list_append(&self, tensor: &Self) -> Result<Self> {
        tensor.expect(self.element_type()?, "a list's element")?;
        self.builder.add_list_op(ListOp::Insert, &[self.clone(), tensor.clone()], self.ty())
    }

    /// The list with `tensor` inserted before `position`.
    pub fn list_insert(&self, position: impl Operand<Self>, tensor: &Self) -> Result<Self> {
        tensor.expect(self.element_type()?, "a list's element")?;
        self.builder.add_list_op(
            ListOp::Insert,
            &[self.clone(), tensor.clone(), self.position(position)?],
            self.ty(),
        )
    }

    /// The list without the tensor at `position`.
    pub fn list_erase(&self, position: impl Operand<Self>) -> Result<Self> {
        self.element_type()?;
        self.builder.add_list_op(ListOp::Erase, &[self.clone(), self.position(position)?], self.ty())
    }

    /// The tensor at `position`.
    pub fn list_at(&self, position: impl Operand<Self>) -> Result<Self> {
        self.builder.add_list_op(ListOp::At, &[self.clone(), self.position(position)?], self.element_type()?)
    }

    /// The number of tensors, as `int64`.
    pub fn list_len(&self) -> Result<Self> {
        self.element_type()?;
        self.unary(ListOp::Len, DType::I64.into())
    }

    /// The tensors joined along one of their axes.
    pub fn list_concat(&self, axis: isize) -> Result<Self> {
        self.unary(ListOp::Join { axis, stack: false }, self.element_type()?)
    }

    /// The tensors joined along a new axis.
    pub fn list_stack(&self, axis: isize) -> Result<Self> {
        self.unary(ListOp::Join { axis, stack: true }, self.element_type()?)
    }

    fn element_type(&self) -> Result<Type> {
        let dtype = self.ty().dtype;
        self.expect(Type::list(dtype), "the list").map(|()| dtype.into())
    }

    fn position(&self, position: impl Operand<Self>) -> Result<Self> {
        let position = self.builder.value(self.builder.lift(position.arg())?);
        let ty = position.ty();
        require!(
            ty.is_tensor() && ty.dtype.is_integer(),
            "a position in a list must be an integer, found {ty}"
        );
        Ok(position)
    }
}

/// Methods of optionals. A value that is not optional counts as present.
impl Value {
    /// The value as an optional.
    pub fn to_optional(&self) -> Result<Self> {
        match self.ty() {
            Type { optional: true, .. } => Ok(self.clone()),
            ty => self.unary(ListOp::Wrap, Type { optional: true, ..ty }),
        }
    }

    /// Whether the optional holds something.
    pub fn is_present(&self) -> Result<Self> {
        self.to_optional()?.unary(ListOp::IsPresent, DType::Bool.into())
    }

    /// What the optional holds. A run in which it holds nothing fails.
    pub fn unwrap_optional(&self) -> Result<Self> {
        match self.ty() {
            Type { optional: false, .. } => Ok(self.clone()),
            ty => self.unary(ListOp::Unwrap, Type { optional: false, ..ty }),
        }
    }

    fn unary(&self, op: ListOp, ty: Type) -> Result<Self> {
        self.builder.add_list_op(op, std::slice::from_ref(self), ty)
    }

    pub(crate) fn expect(&self, ty: Type, what: &str) -> Result<()> {
        require!(self.ty() == ty, "{what} must have type {ty}, but has type {}", self.ty());
        Ok(())
    }
}
