//! Branches, loops and scans.

use nd4r_array::{DType, Shape, prelude::*};
use nd4r_graph::{Cycle, Limits, Result, Value};
use nd4r_ops::{
    Integers,
    movement::{CommonLength, Pad, PadMode, Slice, Widths},
};

use super::Rows;
use crate::{
    error::malformed,
    node::{Node, required, same_length},
    proto,
    tensor::declared_type,
};

pub(super) const ROWS: Rows = &[("If", branch), ("Loop", repeat), ("Scan", scan)];

fn branch(node: &Node<'_>) -> Result<Vec<Value>> {
    let build = |name| move || node.scope.nested(node.graph(name)?, Vec::new());
    node.builder().branch_many(node.input(0)?, build("then_branch"), build("else_branch"))
}

fn repeat(node: &Node<'_>) -> Result<Vec<Value>> {
    let (body, first) = (node.graph("body")?, owned(node.inputs_from(2)?));
    let limits = Limits { count: node.optional(0).cloned(), enter: node.optional(1).cloned() };
    let mut present = Vec::new();
    let mut outputs =
        node.builder().general_loop(node.proto.name_or_output(), limits, &first, |counter, carried| {
            // A cycle runs only while the condition is true.
            let inputs = [counter, node.scalar(true, DType::Bool)?].into_iter().chain(carried).collect();
            let mut results = node.scope.nested(body, inputs)?;
            if results.is_empty() {
                return Err(malformed!("its body has no outputs"));
            }
            let again = Some(results.remove(0));
            present = results.iter().map(|result| !result.ty().optional).collect();
            Ok(Cycle { again, ..cycle(results, &first, &body.graph.output[1..])? })
        })?;
    // A carried value may start as an optional, but the output has the type that the body gives it.
    for (output, _) in outputs.iter_mut().zip(present).filter(|(_, present)| *present) {
        *output = output.unwrap_optional()?;
    }
    Ok(outputs)
}

fn scan(node: &Node<'_>) -> Result<Vec<Value>> {
    let batched = node.opset() < 9;
    let (inputs, count) = (
        owned(node.inputs_from(batched.into())?),
        required(node.int("num_scan_inputs")?, "num_scan_inputs")?,
    );
    let states = usize::try_from(count).ok().and_then(|count| inputs.len().checked_sub(count));
    let states =
        states.ok_or_else(|| malformed!("num_scan_inputs is {count}, but it has {} inputs", inputs.len()))?;
    if !batched {
        return scan_once(node, &inputs, states, "scan_input_directions");
    }
    let lengths = node.optional(0);
    let batches: Vec<_> = inputs.iter().chain(lengths).cloned().collect();
    node.builder().general_scan(node.proto.name_or_output(), &[], &batches, |_, mut rows| {
        let stacked = match lengths.and_then(|_| rows.pop()) {
            Some(len) => scan_part(node, rows, states, &len)?,
            None => scan_once(node, &rows, states, "directions")?,
        };
        Ok(Cycle { stacked, ..Cycle::default() })
    })
}

/// Scans only the first `len` rows, and pads the stacked outputs with zeros to the length of them all.
fn scan_part(node: &Node<'_>, mut inputs: Vec<Value>, states: usize, len: &Value) -> Result<Vec<Value>> {
    let (builder, sequences) = (node.builder(), &mut inputs[states..]);
    let unread = builder.apply(CommonLength, &sequences.iter().collect::<Vec<_>>())?.try_sub(len)?;
    let outside = len.minimum(&unread)?.less(0)?;
    let unread =
        node.guard(&unread, &outside, "sequence_lens must lie between 0 and the length of the sequences")?;
    for sequence in sequences {
        let op = Slice { starts: [0].into(), ends: Integers::Input(1), axes: None, steps: None };
        *sequence = builder.apply(op, &[sequence, len])?;
    }
    let mut outputs = scan_once(node, &inputs, states, "directions")?;
    let widths = stack([&unread.zeros_like()?, &unread], 0)?;
    for stacked in &mut outputs[states..] {
        let op = Pad {
            widths: Widths::Halves(Integers::Input(1)),
            axes: Some([0].into()),
            mode: PadMode::Constant,
            has_value: false,
        };
        *stacked = builder.apply(op, &[stacked, &widths])?;
    }
    Ok(outputs)
}

/// The first `states` inputs are carried, and the others are scanned.
fn scan_once(node: &Node<'_>, inputs: &[Value], states: usize, directions: &str) -> Result<Vec<Value>> {
    let (body, (first, sequences)) = (node.graph("body")?, inputs.split_at(states));
    let (mut sequences, count) = (sequences.to_vec(), sequences.len());
    for (sequence, (axis, backwards)) in
        sequences.iter_mut().zip(ways(node, "scan_input_axes", directions, count)?)
    {
        if axis != 0 {
            *sequence = sequence.moveaxis(axis, 0)?;
        }
        if backwards {
            *sequence = sequence.flip(0)?;
        }
    }
    let mut outputs =
        node.builder().general_scan(node.proto.name_or_output(), first, &sequences, |carried, rows| {
            cycle(node.scope.nested(body, [carried, rows].concat())?, first, &body.graph.output)
        })?;
    let ways = ways(node, "scan_output_axes", "scan_output_directions", outputs.len() - states)?;
    for (stack, (axis, backwards)) in outputs[states..].iter_mut().zip(ways) {
        if backwards {
            *stack = stack.flip(0)?;
        }
        if axis != 0 {
            *stack = stack.moveaxis(0, axis)?;
        }
    }
    Ok(outputs)
}

/// The axis of each of `count` scanned tensors, and whether it runs backwards, from the attributes of these names.
fn ways(node: &Node<'_>, axes: &str, directions: &str, count: usize) -> Result<Vec<(i64, bool)>> {
    let list = |name| match node.ints(name)? {
        Some(list) => same_length(name, list.len(), count).map(|()| list.to_vec()),
        None => Ok(vec![0; count]),
    };
    let way = |(axis, direction)| match direction {
        0 | 1 => Ok((axis, direction == 1)),
        _ => Err(malformed!("attribute {directions} must hold 0 or 1, found {direction}")),
    };
    list(axes)?.into_iter().zip(list(directions)?).map(way).collect()
}

/// Divides a body's results into carried and stacked ones.
fn cycle(mut carried: Vec<Value>, first: &[Value], declared: &[proto::ValueInfo]) -> Result<Cycle> {
    if carried.len() < first.len() {
        return Err(malformed!(
            "its body is given {} carried values, but gives only {}",
            first.len(),
            carried.len()
        ));
    }
    let stacked = carried.split_off(first.len());
    for (next, _) in carried.iter_mut().zip(first).filter(|(_, first)| first.ty().optional) {
        *next = next.to_optional()?;
    }
    let shape = |info: &proto::ValueInfo| -> Shape {
        let dims = declared_type(info.ty.as_ref()).ok().and_then(|declared| declared.1).unwrap_or_default();
        dims.iter().map(|dim| dim.size().unwrap_or(0)).collect()
    };
    Ok(Cycle {
        carried,
        stacked,
        again: None,
        empty_rows: declared[first.len()..].iter().map(shape).collect(),
    })
}

pub(super) fn owned(values: Vec<&Value>) -> Vec<Value> {
    values.into_iter().cloned().collect()
}
