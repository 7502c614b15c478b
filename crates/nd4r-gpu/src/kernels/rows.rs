//! Softmax and layer normalisation: a team of threads makes a few passes over each row.

use nd4r_indexing::resolve_axis;
use nd4r_ops::reduction::{LayerNorm, Softmax};

use super::{MOST_TURNS, team::Teams};
use crate::shader::{Indexed, Launch, Plan, Tensor, is_float, lanes};

pub(super) fn softmax(plan: &mut Plan, op: &Softmax, input: &Tensor, output: &Tensor) -> Option<()> {
    let axis = resolve_axis(op.axis, input.rank()).ok()?;
    let others: Vec<_> = output.order().into_iter().filter(|&other| other != axis).collect();
    let [input, output] = [input, output].map(|tensor| tensor.grouped(&[&others, &[axis]]));
    let (mut launch, groups, _) = start_softmax(&input, &output)?;
    launch.constant("LOGARITHM", op.log).constant("ZERO_FOR_NAN", false).add(
        "fn score(row: u32, at: u32) -> vec4f { return input(row, at); }
        fn sees(row: u32, at: u32) -> bool { return true; }",
    );
    plan.push(launch, groups)
}

/// The shader must go on to define what `softmax.wgsl` lacks. Also returns its workgroups and its lanes.
pub(super) fn start_softmax(input: &Indexed, output: &Indexed) -> Option<(Launch, usize, usize)> {
    start(include_str!("softmax.wgsl"), input, output, 4)
}

pub(super) fn layer_norm(
    plan: &mut Plan,
    op: &LayerNorm,
    inputs: &[Tensor],
    outputs: &[Tensor],
) -> Option<()> {
    let (shape, axis) = (inputs[0].shape(), resolve_axis(op.axis, inputs[0].rank()).ok()?);
    let by_row = |it: &Tensor| it.indexed([it.pick(0..axis), it.pick(axis..shape.len())]);
    let inputs: Vec<_> = inputs.iter().map(|input| by_row(&input.broadcast(&shape))).collect();
    let body = include_str!("layer_norm.wgsl");
    let (mut launch, groups, lanes) = start(body, &inputs[0], &by_row(&outputs[0]), lanes(&inputs))?;
    launch.constant("IS_CENTRED", !op.rms).bits("epsilon", (op.epsilon as f32).to_bits());
    let mut weights = inputs[1..].iter();
    for (name, is_given, neutral) in [("scale", op.scale, "1.0"), ("bias", op.bias, "0.0")] {
        match is_given {
            true => launch.reads(name, weights.next()?, lanes)?,
            false => {
                launch.add(format!("fn {name}(row: u32, at: u32) -> vec4f {{ return vec4f({neutral}); }}"))
            }
        };
    }
    for (number, name) in [(1, "mean"), (2, "inverse")] {
        match outputs.get(number) {
            Some(output) => launch.writes(name, &output.indexed([output.pick(0..axis)]), 1)?,
            None => launch.add(format!("fn set_{name}(row: u32, value: vec4f) {{}}")),
        };
    }
    plan.push(launch, groups)
}

/// The indices of both tensors are the row and the position in it.
fn start(body: &str, input: &Indexed, output: &Indexed, most_lanes: usize) -> Option<(Launch, usize, usize)> {
    let teams = Teams::new(input, lanes([input, output]).min(most_lanes));
    let [rows, len] = [0, 1].map(|index| input.indices[index].count());
    let (mut launch, groups) = teams.launch(body, rows, len);
    launch.reads("input", input, teams.lanes)?.writes("output", output, teams.lanes)?;
    (is_float(input.dtype) && len <= teams.reach(MOST_TURNS / 4)).then_some((launch, groups, teams.lanes))
}
