//! Operators that make tensors, or rearrange their elements.

use nd4r_array::{Array, DType, prelude::*};
use nd4r_graph::{Result, Value};
use nd4r_ops::{
    Integers,
    generate::{Fill, Range},
    movement::{
        Concat, Expand, Flatten, Pad, PadMode, Parts, Reshape, ShapeOf, Size, Slice, Split, Squeeze, Tile,
        Transpose, Triangle, Unsqueeze, Widths,
    },
};

use super::{
    Rows,
    expansion::{Like, conform},
    one,
};
use crate::{
    error::malformed,
    node::{Node, required, to_axis},
    proto::AttributeKind,
    sparse::to_dense,
};

pub(super) const ROWS: Rows = &[
    ("Concat", |node| node.forward(Concat { axis: to_axis(required(node.int("axis")?, "axis")?) })),
    ("Constant", constant),
    ("ConstantOfShape", constant_of_shape),
    ("Expand", |node| node.forward(Expand { shape: Integers::Input(1) })),
    ("EyeLike", eye_like),
    ("Flatten", |node| node.forward(Flatten { axis: node.axis("axis", 1)? })),
    ("Pad", pad),
    ("Range", range),
    ("Reshape", |node| {
        node.forward(Reshape { shape: Integers::Input(1), zero_copies: !node.flag("allowzero", false)? })
    }),
    ("Shape", |node| node.forward(ShapeOf { start: node.int("start")?.unwrap_or(0), end: node.int("end")? })),
    ("Size", |node| node.forward(Size)),
    ("Slice", slice),
    ("Split", split),
    ("Squeeze", squeeze),
    ("Tile", tile),
    ("Transpose", transpose),
    ("Trilu", triangle),
    ("Unsqueeze", unsqueeze),
];

/// Gathers the inputs of an op whose integer parameters were attributes in early opsets, and inputs later.
pub(super) struct Parameters<'a> {
    node: &'a Node<'a>,
    pub(super) inputs: Vec<&'a Value>,
}

impl<'a> Parameters<'a> {
    pub(super) fn new(node: &'a Node<'a>) -> Result<Self> {
        Ok(Self { node, inputs: vec![node.input(0)?] })
    }

    /// The attribute `name`, or else the input at `position`.
    pub(super) fn get(&mut self, name: &str, position: usize) -> Result<Option<Integers>> {
        self.node.ints(name)?.map_or_else(|| self.input(position), |list| Ok(Some(list.into())))
    }

    /// A constant input becomes an attribute.
    pub(super) fn input(&mut self, position: usize) -> Result<Option<Integers>> {
        let Some(input) = self.node.optional(position) else { return Ok(None) };
        if let Some(array) = input.constant().filter(|it| it.rank() <= 1 && it.dtype().is_integer()) {
            return Ok(Some(Integers::Fixed(array.to_vec()?.into())));
        }
        self.inputs.push(input);
        Ok(Some(Integers::Input(self.inputs.len() - 1)))
    }

    pub(super) fn require(&mut self, name: &str, position: usize) -> Result<Integers> {
        self.get(name, position)?.ok_or_else(|| malformed!("{name} is missing"))
    }
}

fn constant(node: &Node<'_>) -> Result<Vec<Value>> {
    if node.proto.attribute.len() > 1 {
        return Err(malformed!("it must have one attribute, but has {}", node.proto.attribute.len()));
    }
    if let Some(sparse) =
        node.attribute("sparse_value", AttributeKind::Sparse)?.and_then(|it| it.sparse.as_ref())
    {
        return Ok(vec![node.builder().constant(to_dense(sparse, node.scope.importer.path)?)]);
    }
    let floats = node.floats("value_floats")?;
    let float = node.attribute("value_float", AttributeKind::Float)?.map(|it| it.f);
    let array = match (node.tensor("value")?, node.int("value_int")?, node.ints("value_ints")?, float, floats)
    {
        (Some(array), ..) => array,
        (_, Some(number), ..) => Array::scalar(number, DType::I64)?,
        (_, _, Some(list), ..) => Array::from_slice(list, &[list.len()])?,
        (.., Some(number), _) => Array::scalar(number, DType::F32)?,
        (.., Some(list)) => Array::from_slice(list, &[list.len()])?,
        _ => return node.refuse_what_was_not_read().and(Err(malformed!("it has no value"))),
    };
    Ok(vec![node.builder().constant(array)])
}

fn constant_of_shape(node: &Node<'_>) -> Result<Vec<Value>> {
    let value = node.tensor("value")?.map_or_else(|| Array::scalar(0, DType::F32), Ok)?;
    node.apply(Fill, &[&node.builder().constant(value), node.input(0)?])
}

fn eye_like(node: &Node<'_>) -> Result<Vec<Value>> {
    // The order changes nothing, and refuses all but a matrix.
    let (matrix, offset) = (node.input(0)?.permute([0, 1])?, node.int("k")?.unwrap_or(0));
    let ones = node.scalar(1, node.dtype("dtype")?.unwrap_or(matrix.dtype()))?.broadcast_with(matrix)?;
    one(ones.triu(offset)?.tril(offset))
}

fn range(node: &Node<'_>) -> Result<Vec<Value>> {
    let dtype = node.input(0)?.dtype();
    let wide =
        node.dtype("stash_type")?.filter(|_| dtype != dtype.computed_as()).unwrap_or(dtype.computed_as());
    one(node.forward(Range { dtype: wide })?[0].cast(dtype))
}

fn slice(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    let (starts, ends) = (given.require("starts", 1)?, given.require("ends", 2)?);
    node.apply(
        Slice { starts, ends, axes: given.get("axes", 3)?, steps: given.get("steps", 4)? },
        &given.inputs,
    )
}

fn split(node: &Node<'_>) -> Result<Vec<Value>> {
    let (mut given, axis, count) = (Parameters::new(node)?, node.axis("axis", 0)?, node.proto.output.len());
    let parts = match (given.get("split", 1)?, node.int("num_outputs")?) {
        (Some(sizes), None) => Parts::Sizes(sizes),
        (None, None) => Parts::Equal(count),
        (None, Some(stated)) if stated == count as i64 => Parts::ShortLast(count),
        (_, Some(stated)) => {
            return Err(malformed!("num_outputs is {stated}, beside {count} outputs or a list of sizes"));
        }
    };
    // With fixed sizes, each part needs only its own and the sums before and after it.
    let sizes = if let Parts::Sizes(Integers::Fixed(sizes)) = &parts { Some(sizes) } else { None };
    if let Some(sizes) = sizes.filter(|sizes| sizes.len() != count || sizes.iter().any(|&size| size < 0)) {
        return Err(malformed!("split must be {count} sizes, one for each output, but is {sizes:?}"));
    }
    let (mut before, total) =
        (0i64, sizes.map_or(0, |sizes| sizes.iter().copied().fold(0, i64::saturating_add)));
    let part = |part: usize| match sizes {
        Some(sizes) => {
            let three = [before, sizes[part], (total - before).saturating_sub(sizes[part])];
            before = before.saturating_add(sizes[part]);
            Split { axis, parts: Parts::Sizes(Integers::Fixed(three[..].into())), part: 1 }
        }
        None => Split { axis, parts: parts.clone(), part },
    };
    (0..count).map(part).map(|op| node.builder().apply(op, &given.inputs)).collect()
}

fn squeeze(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    // An empty attribute is as good as none, but an empty input names no axis.
    let all = node.ints("axes")?.is_some_and(<[_]>::is_empty);
    node.apply(Squeeze { axes: given.get("axes", 1)?.filter(|_| !all) }, &given.inputs)
}

fn unsqueeze(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    node.apply(Unsqueeze { axes: given.require("axes", 1)? }, &given.inputs)
}

fn tile(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, counts) = (node.input(0)?, node.input(1)?);
    node.apply(
        Tile { counts: Integers::Input(1) },
        &[x, &conform(counts, "repeats", &[Like(&x.shape_of()?, 0)])?],
    )
}

fn transpose(node: &Node<'_>) -> Result<Vec<Value>> {
    let order = |order: &[i64]| Transpose::Order(order.iter().copied().map(to_axis).collect());
    node.forward(node.ints("perm")?.map_or(Transpose::Reversed, order))
}

fn pad(node: &Node<'_>) -> Result<Vec<Value>> {
    let modes = [
        ("constant", PadMode::Constant),
        ("edge", PadMode::Edge),
        ("reflect", PadMode::Reflect),
        ("wrap", PadMode::Wrap),
    ];
    let default = if node.opset() < 11 { node.float("value", 0.0)? } else { 0.0 };
    let attribute = node.scalar(default, node.input(0)?.dtype())?;
    let mut given = Parameters::new(node)?;
    given.inputs.push(node.optional(2).unwrap_or(&attribute));
    let (widths, axes) = (Widths::Halves(given.require("pads", 1)?), given.get("axes", 3)?);
    node.apply(Pad { widths, axes, mode: node.choice("mode", &modes)?, has_value: true }, &given.inputs)
}

fn triangle(node: &Node<'_>) -> Result<Vec<Value>> {
    let mut given = Parameters::new(node)?;
    let offset = given.get("k", 1)?.unwrap_or(Integers::Fixed([0][..].into()));
    node.apply(Triangle { upper: node.flag("upper", true)?, offset }, &given.inputs)
}
