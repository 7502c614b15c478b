//! Recurrent layers, as scans.
//!
//! The inputs of all steps are projected by one product. A step is then a product with packed weights, and
//! one fused pass over its gates.

use nd4r_array::prelude::*;
use nd4r_graph::{Cycle, Result, Value};

use super::{
    Rows,
    activation::Activation,
    expansion::{Any, Is, Like, conform, parts, plus, positions, size, wide, within, zeros},
    one,
    quantize::dynamic_product,
};
use crate::{error::malformed, node::Node, proto::AttributeKind};

pub(super) const ROWS: Rows = &[
    ("GRU", |node| {
        recurrent(node, Cell::Gru { reset_last: node.flag("linear_before_reset", false)? }, false)
    }),
    ("LSTM", |node| lstm(node, false)),
    ("RNN", |node| recurrent(node, Cell::Plain, false)),
    ("ReverseSequence", reverse_sequence),
];

pub(super) const MICROSOFT: Rows = &[("DynamicQuantizeLSTM", |node| lstm(node, true))];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru { reset_last: bool },
    Lstm { coupled: bool },
}

impl Cell {
    /// The number of gates, the names of the first states, and the default activations.
    fn outline(self) -> (usize, &'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Plain => (1, &["initial_h"], &["Tanh"]),
            Self::Gru { .. } => (3, &["initial_h"], &["Sigmoid", "Tanh"]),
            Self::Lstm { .. } => (4, &["initial_h", "initial_c"], &["Sigmoid", "Tanh", "Tanh"]),
        }
    }
}

fn lstm(node: &Node<'_>, coded: bool) -> Result<Vec<Value>> {
    recurrent(node, Cell::Lstm { coupled: node.flag("input_forget", false)? }, coded)
}

/// Weights that are `coded` are bytes and lie transposed. Inputs 8 to 11 are their scales and zero points.
fn recurrent(node: &Node<'_>, cell: Cell, coded: bool) -> Result<Vec<Value>> {
    let ways: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (ways, (gates, states, _)) = (node.choice("direction", &ways)?, cell.outline());
    let batch_first = node.opset() >= 14 && node.flag("layout", false)?;
    let time_first = |x: &Value| wide(&if batch_first { x.swapaxes(0, 1)? } else { x.clone() });
    let (x, dtype) = (conform(&time_first(node.input(0)?)?, "X", &[Any; 3])?, node.input(0)?.dtype());
    let stated = node.size("hidden_size", 0)?;
    let hidden = |times: usize| if stated == 0 { Any } else { Is(stated.saturating_mul(times)) };
    let matrices =
        |position| if coded { Ok(node.input(position)?.swapaxes(1, 2)?) } else { node.wide(position) };
    let input = conform(&matrices(1)?, "W", &[Is(ways.len()), hidden(gates), Any])?;
    let own = conform(&matrices(2)?, "R", &[Is(ways.len()), Like(&input, 1), hidden(1)])?;
    let vectors = |position, name, times| {
        node.optional(position)
            .map(|it| conform(&wide(it)?, name, &[Is(ways.len()), hidden(times)]))
            .transpose()
    };
    let bias = vectors(3, "B", 2 * gates)?;
    let peepholes = if matches!(cell, Cell::Lstm { .. }) { vectors(7, "P", 3)? } else { None };
    let first = states.iter().enumerate().map(|(which, name)| match node.optional(5 + which) {
        Some(state) => conform(&time_first(state)?, name, &[Is(ways.len()), Like(&x, 1), Like(&own, 2)]),
        None => zeros(x.dtype(), &[(&own, 0), (&x, 1), (&own, 2)]),
    });
    let first = first.collect::<Result<Vec<_>>>()?;
    let running = node.optional(4).map(|lengths| -> Result<Value> {
        Ok(positions(&x, 0)?.expand_dims(1)?.less(checked_lengths(lengths, &x)?)?.expand_dims(2)?)
    });
    let (running, activations) = (running.transpose()?, activations(node, cell, ways.len())?);
    let clip = node.attribute("clip", AttributeKind::Float)?.map(|it| it.f);
    if let Some(clip) = clip.filter(|clip| !(0.0..).contains(clip)) {
        return Err(malformed!("attribute clip must not be negative, found {clip}"));
    }
    let mut results = vec![Vec::new(); states.len() + 1];
    for (way, (&backwards, activations)) in
        ways.iter().zip(activations.chunks(activations.len() / ways.len())).enumerate()
    {
        let of = |all: &Value| all.narrow(0, way as i64, way as i64 + 1)?.squeeze(0);
        let [bias, peepholes] = [&bias, &peepholes].map(|all| all.as_ref().map(of).transpose());
        let weights = |all: &Value, scale: usize| -> Result<Weights> {
            let coding = coded
                .then(|| Ok::<_, nd4r_graph::Error>([of(node.input(scale)?)?, of(node.input(scale + 1)?)?]));
            Ok(Weights { matrix: of(all)?.transpose()?, coding: coding.transpose()? })
        };
        let layer = Layer {
            cell,
            activations,
            clip,
            input: weights(&input, 8)?,
            own: weights(&own, 10)?,
            bias: bias?.as_ref().map(parts).transpose()?,
            peepholes: peepholes?.as_ref().map(parts).transpose()?,
        };
        let first = first.iter().map(|state| of(state)?.contiguous()).collect::<Result<Vec<_>, _>>()?;
        let outputs = layer.scan(node, &x, &first, running.as_ref(), backwards)?;
        results.iter_mut().zip(outputs).for_each(|(ways, output)| ways.push(output));
    }
    // Exporters go on to merge the directions with the last axis, which is a view if they lie next to it.
    let sequence = stack(&results[states.len()], 2)?;
    let mut outputs =
        vec![if batch_first { sequence.swapaxes(0, 1)? } else { sequence.swapaxes(1, 2)? }.cast(dtype)?];
    for ways in &results[..states.len()] {
        outputs.push(stack(ways, batch_first.into())?.cast(dtype)?);
    }
    Ok(outputs)
}

/// Those of each direction in turn. Each takes the next of the parameters that it needs.
fn activations(node: &Node<'_>, cell: Cell, ways: usize) -> Result<Vec<Activation>> {
    let (defaults, given) =
        (cell.outline().2.repeat(ways), node.attribute("activations", AttributeKind::Strings)?);
    let mut names: Vec<&[u8]> = match given {
        Some(given) => given.strings.iter().map(|name| &name[..]).collect(),
        None => defaults.iter().map(|name| name.as_bytes()).collect(),
    };
    // The standard's own default for `RNN` lists two, whatever the direction.
    if cell == Cell::Plain && names.len() == 2 {
        names.truncate(ways);
    }
    if names.len() != defaults.len() {
        return Err(malformed!("expected {} activations, found {}", defaults.len(), names.len()));
    }
    let [mut alphas, mut betas] = [node.floats("activation_alpha")?, node.floats("activation_beta")?]
        .map(|list| list.unwrap_or_default().iter().copied());
    let mut parameter = |name: &str| Ok(if name == "alpha" { alphas.next() } else { betas.next() });
    names.into_iter().map(|name| Activation::named(name, &mut parameter)).collect()
}

struct Weights {
    matrix: Value,
    /// The scales and the zero points, if the matrix holds codes.
    coding: Option<[Value; 2]>,
}

impl Weights {
    /// Multiplies `x` from the right.
    fn apply(&self, x: &Value) -> Result<Value> {
        match &self.coding {
            Some([scale, zero]) => dynamic_product(x, &self.matrix, scale, Some(zero)),
            None => Ok(x.matmul(&self.matrix)?),
        }
    }
}

/// One direction of a layer.
struct Layer<'a> {
    cell: Cell,
    activations: &'a [Activation],
    clip: Option<f32>,
    input: Weights,
    own: Weights,
    /// That of the input's product, and that of the state's.
    bias: Option<[Value; 2]>,
    peepholes: Option<[Value; 3]>,
}

impl Layer<'_> {
    /// The last states, and then the output of each step. A sequence that is not `running` keeps its state.
    fn scan(
        &self,
        node: &Node<'_>,
        x: &Value,
        first: &[Value],
        running: Option<&Value>,
        backwards: bool,
    ) -> Result<Vec<Value>> {
        let bias = match &self.bias {
            Some([input, _]) if self.cell == (Cell::Gru { reset_last: true }) => Some(input.clone()),
            Some([input, own]) => Some(input.try_add(own)?),
            None => None,
        };
        let in_order = |x: &Value| if backwards { x.flip(0) } else { Ok(x.clone()) };
        let mut scanned = vec![in_order(&plus(&self.input.apply(x)?, bias.as_ref())?)?];
        scanned.extend(running.map(in_order).transpose()?);
        let mut results =
            node.builder().general_scan(node.proto.name_or_output(), first, &scanned, |old, row| {
                let mut carried = self.step(&row[0], &old)?;
                let mut output = carried[0].clone();
                if let Some(running) = row.get(1) {
                    output = running.if_else(output, 0)?;
                    for (new, old) in carried.iter_mut().zip(old) {
                        *new = running.if_else(&*new, old)?;
                    }
                }
                Ok::<_, nd4r_graph::Error>(Cycle { carried, stacked: vec![output], ..Cycle::default() })
            })?;
        results[first.len()] = in_order(&results[first.len()])?;
        Ok(results)
    }

    fn step(&self, x: &Value, states: &[Value]) -> Result<Vec<Value>> {
        match self.cell {
            Cell::Plain => Ok(vec![self.gate(0, &self.own.apply(&states[0])?.try_add(x)?)?]),
            Cell::Gru { reset_last } => Ok(vec![self.gru(x, &states[0], reset_last)?]),
            Cell::Lstm { coupled } => self.lstm(x, &states[0], &states[1], coupled),
        }
    }

    fn gru(&self, x: &Value, state: &Value, reset_last: bool) -> Result<Value> {
        let [update, reset, candidate] = parts(x)?;
        let (own_update, own_candidate) = if reset_last {
            let bias = self.bias.as_ref().map(|bias| &bias[1]);
            let [own_update, own_reset, own_candidate] = parts(&plus(&self.own.apply(state)?, bias)?)?;
            (own_update, self.gate(0, &reset.try_add(own_reset)?)?.try_mul(own_candidate)?)
        } else {
            let [for_update, for_reset, for_candidate] = parts(&self.own.matrix)?;
            let [own_update, own_reset] = parts(&state.matmul(concat([&for_update, &for_reset], 1)?)?)?;
            (own_update, self.gate(0, &reset.try_add(own_reset)?)?.try_mul(state)?.matmul(for_candidate)?)
        };
        let (update, candidate) =
            (self.gate(0, &update.try_add(own_update)?)?, self.gate(1, &own_candidate.try_add(candidate)?)?);
        Ok(candidate.try_add(state.try_sub(&candidate)?.try_mul(update)?)?)
    }

    fn lstm(&self, x: &Value, state: &Value, memory: &Value, coupled: bool) -> Result<Vec<Value>> {
        let [input, output, forget, candidate] = parts(&self.own.apply(state)?.try_add(x)?)?;
        let peeping = |gate: &Value, which: usize, memory: &Value| {
            let seen = self.peepholes.as_ref().map(|weights| memory.try_mul(&weights[which])).transpose()?;
            self.gate(0, &plus(gate, seen.as_ref())?)
        };
        let input = peeping(&input, 0, memory)?;
        let forget = if coupled { input.try_neg()?.try_add(1)? } else { peeping(&forget, 2, memory)? };
        let memory = forget.try_mul(memory)?.try_add(input.try_mul(self.gate(1, &candidate)?)?)?;
        Ok(vec![peeping(&output, 1, &memory)?.try_mul(self.activations[2].apply(&memory)?)?, memory])
    }

    fn gate(&self, activation: usize, x: &Value) -> Result<Value> {
        self.activations[activation]
            .apply(&self.clip.map_or_else(|| Ok(x.clone()), |bound| x.clip(-bound, bound))?)
    }
}

/// The length of each sequence of `x`, which is `[time, batch, ..]`.
fn checked_lengths(lengths: &Value, x: &Value) -> Result<Value> {
    within(
        &conform(lengths, "sequence_lens", &[Like(x, 1)])?,
        "sequence_lens",
        &size(x, 0)?,
        "the number of steps",
    )
}

fn reverse_sequence(node: &Node<'_>) -> Result<Vec<Value>> {
    let (time, batch) = (node.axis("time_axis", 0)?, node.axis("batch_axis", 1)?);
    if ![[0, 1], [1, 0]].contains(&[time, batch]) {
        return Err(malformed!(
            "time_axis and batch_axis must be 0 and 1 in some order, but are {time} and {batch}"
        ));
    }
    let x = node.input(0)?.swapaxes(0, time)?;
    let (lengths, steps) = (checked_lengths(node.input(1)?, &x)?.expand_dims(1)?, positions(&x, 0)?);
    let sources = steps.less(&lengths)?.if_else(lengths.try_sub(1)?.try_sub(&steps)?, &steps)?;
    one(x.swapaxes(0, 1)?.gather_nd(sources.expand_dims(2)?, 1)?.swapaxes(0, batch))
}
