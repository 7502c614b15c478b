//! Sequences and optionals.

use nd4r_array::{DType, prelude::*};
use nd4r_graph::{Cycle, Limits, Result, Value};
use nd4r_ops::{Integers, generate::Fill, movement::Slice};

use super::{Rows, control::owned};
use crate::{
    error::malformed,
    node::{Node, required, to_axis},
    tensor::{declared_type, unsupported},
};

pub(super) const ROWS: Rows = &[
    ("ConcatFromSequence", join),
    ("Optional", optional),
    ("OptionalGetElement", |node| Ok(vec![node.input(0)?.unwrap_optional()?])),
    ("OptionalHasElement", |node| {
        Ok(vec![node.optional(0).map_or_else(|| node.scalar(false, DType::Bool), Value::is_present)?])
    }),
    ("SequenceAt", |node| Ok(vec![node.input(0)?.list_at(node.input(1)?)?])),
    ("SequenceConstruct", |node| {
        Ok(vec![node.builder().list(node.input(0)?.dtype(), &owned(node.inputs_from(0)?))?])
    }),
    ("SequenceEmpty", |node| Ok(vec![node.builder().list(node.dtype("dtype")?.unwrap_or(DType::F32), &[])?])),
    ("SequenceErase", |node| {
        Ok(vec![node.input(0)?.list_erase(node.optional(1).map_or(Arg::Number((-1).into()), Arg::Tensor))?])
    }),
    ("SequenceInsert", insert),
    ("SequenceLength", |node| Ok(vec![node.input(0)?.list_len()?])),
    ("SequenceMap", map),
    ("SplitToSequence", split),
];

fn optional(node: &Node<'_>) -> Result<Vec<Value>> {
    Ok(vec![match (node.optional(0), node.declared("type")?) {
        (Some(value), Some(ty)) if ty != value.ty() => {
            return Err(malformed!("attribute type is {ty}, but the input has type {}", value.ty()));
        }
        (Some(value), _) => value.to_optional()?,
        (None, ty) => node.builder().absent(required(ty, "type")?)?,
    }])
}

fn insert(node: &Node<'_>) -> Result<Vec<Value>> {
    let (list, tensor) = (node.input(0)?, node.input(1)?);
    Ok(vec![node.optional(2).map_or_else(|| list.list_append(tensor), |at| list.list_insert(at, tensor))?])
}

fn join(node: &Node<'_>) -> Result<Vec<Value>> {
    let (list, axis) = (node.input(0)?, to_axis(required(node.int("axis")?, "axis")?));
    Ok(vec![if node.flag("new_axis", false)? { list.list_stack(axis)? } else { list.list_concat(axis)? }])
}

fn map(node: &Node<'_>) -> Result<Vec<Value>> {
    let (body, inputs, builder) = (node.graph("body")?, node.inputs_from(0)?, node.builder());
    let empty = body
        .graph
        .output
        .iter()
        .map(|it| builder.list(declared_type(it.ty.as_ref()).map_err(unsupported)?.0.dtype, &[]));
    let mut count = node.input(0)?.list_len()?;
    for list in inputs[1..].iter().filter(|input| input.ty().list) {
        count = node.guard(&count, &count.not_equal(list.list_len()?)?, "the sequences differ in length")?;
    }
    let limits = Limits { count: Some(count), enter: None };
    builder.general_loop(
        node.proto.name_or_output(),
        limits,
        &empty.collect::<Result<Vec<_>>>()?,
        |position, lists| {
            let element =
                |&input: &&Value| if input.ty().list { input.list_at(&position) } else { Ok(input.clone()) };
            let results = node.scope.nested(body, inputs.iter().map(element).collect::<Result<_>>()?)?;
            let carried = lists.iter().zip(&results).map(|(list, result)| list.list_append(result));
            Ok(Cycle { carried: carried.collect::<Result<_>>()?, ..Cycle::default() })
        },
    )
}

fn split(node: &Node<'_>) -> Result<Vec<Value>> {
    let (x, axis, builder) = (node.input(0)?, node.int("axis")?.unwrap_or(0), node.builder());
    let squeeze = !node.flag("keepdims", true)? && node.optional(1).is_none();
    let split = node.optional(1).map_or_else(|| node.scalar(1, DType::I64), |it| Ok(it.cast(DType::I64)?))?;
    let len = x.shape_of()?.take(axis, 0)?;
    let sizes = match split.rank() {
        Some(0) => {
            let split = node.guard(&split, &split.less(1)?, "split must be positive")?;
            let count = len.try_add(&split)?.try_sub(1)?.floor_divide(&split)?;
            builder.apply(Fill, &[&split, &count.reshape(1)?])?
        }
        Some(1) => {
            let wrong = split
                .less(0)?
                .logical_or(split.greater(&len)?)?
                .any(..)?
                .logical_or(split.sum(..)?.not_equal(&len)?)?;
            node.guard(&split, &wrong, "split must be sizes that add up to that of the axis")?
        }
        _ => return Err(malformed!("split must be declared as one number or as a list")),
    };
    let first = [builder.list(x.dtype(), &[])?, node.scalar(0, DType::I64)?];
    let ([parts, _], []) =
        builder.scan(node.proto.name_or_output(), first, [sizes], |[parts, start], [size]| {
            let end = start.try_add(size)?;
            let axes = Some(Integers::Fixed([axis][..].into()));
            let part = builder.apply(
                Slice { starts: Integers::Input(1), ends: Integers::Input(2), axes, steps: None },
                &[x, &start, &end],
            )?;
            Ok(([parts.list_append(&if squeeze { part.squeeze(axis)? } else { part })?, end], []))
        })?;
    Ok(vec![parts])
}
