//! Element-wise chains, and the copies that are chains of no function.

use std::fmt::Write;

use nd4r_indexing::resolve_axis;
use nd4r_ops::{
    Fact,
    elementwise::{Expr, Node},
    movement::{Pad, PadMode},
};

use crate::shader::{Indexed, Launch, Plan, Source, THREADS, Tensor, lanes, wgsl_type};

/// One launch for each shape among the outputs. Smaller values are computed again wherever they are used.
pub(super) fn chain(plan: &mut Plan, expr: &Expr, inputs: &[Tensor], outputs: &[Tensor]) -> Option<()> {
    let firsts = (0..outputs.len())
        .filter(|&it| outputs[..it].iter().all(|other| other.shape() != outputs[it].shape()));
    for first in firsts {
        let (shape, order) = (outputs[first].shape(), outputs[first].order());
        let flat = |tensor: &Tensor| tensor.broadcast(&shape).grouped(&[&order]);
        let alike = outputs.iter().zip(expr.outputs()).filter(|(output, _)| output.shape() == shape);
        let (targets, ids): (Vec<_>, Vec<_>) = alike.map(|(output, &id)| (flat(output), id)).unzip();
        let sources: Vec<_> = inputs.iter().map(flat).collect();
        map(plan, &expr.clone().returning(&ids).pruned(), &sources, &targets)?;
    }
    Some(())
}

/// The numbers of the inputs that a pruned expression reads.
pub(super) fn used_inputs(expr: &Expr) -> impl Iterator<Item = usize> + Clone {
    expr.nodes().iter().filter_map(|node| if let Node::Input(input) = node { Some(*input) } else { None })
}

/// Each tensor has one index, and all have equally many elements.
fn map(plan: &mut Plan, expr: &Expr, inputs: &[Indexed], outputs: &[Indexed]) -> Option<()> {
    let (mut launch, count) = (Launch::default(), outputs[0].last().count());
    let lanes = lanes(used_inputs(expr).map(|input| &inputs[input]).chain(outputs));
    let types: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
    let (mut body, results) = launch.expression(expr, &types, |input| format!("x{input}[lane]"))?;
    let (mut before, mut after) = (String::new(), String::new());
    for input in used_inputs(expr) {
        launch.reads(&format!("input{input}"), &inputs[input], lanes)?;
        _ = writeln!(before, "let x{input} = input{input}(at);");
    }
    for (number, (output, result)) in outputs.iter().zip(results).enumerate() {
        launch.writes(&format!("output{number}"), output, lanes)?;
        _ = writeln!(before, "var y{number}: vec4<{}>;", wgsl_type(output.dtype)?);
        _ = writeln!(body, "y{number}[lane] = {result};");
        _ = writeln!(after, "set_output{number}(at, y{number});");
    }
    launch.size("count", count).add(format!(
        "fn run(group: u32, thread: u32) {{
            let at = (group * THREADS + thread) * {lanes}u;
            if at >= p.count {{ return; }}
            {before} for (var lane = 0u; lane < {lanes}u; lane++) {{ {body} }} {after}
        }}"
    ));
    plan.push(launch, count.div_ceil(lanes * THREADS))
}

/// Copies bit for bit, whatever the type. Each side's elements are taken with its axes in the order given.
fn copy(plan: &mut Plan, sides: [(&Tensor, &[usize]); 2]) -> Option<()> {
    let [from, to] =
        sides.map(|(tensor, order)| tensor.words().grouped(&[&[order, &[tensor.rank()]].concat()]));
    let mut expr = Expr::default();
    let same = expr.input(0);
    map(plan, &expr.returning(&[same]), &[from], &[to])
}

fn copy_alike(plan: &mut Plan, from: &Tensor, to: &Tensor) -> Option<()> {
    copy(plan, [(from, &to.order()), (to, &to.order())])
}

/// Keeps the row-major order of the elements.
pub(super) fn pack(plan: &mut Plan, input: &Tensor, output: &Tensor) -> Option<()> {
    let [from, to] = [input, output].map(|tensor| Vec::from_iter(0..tensor.rank()));
    copy(plan, [(input, &from), (output, &to)])
}

pub(super) fn merge_heads(plan: &mut Plan, input: &Tensor, output: &Tensor) -> Option<()> {
    copy(plan, [(input, &[0, 2, 1, 3]), (output, &[0, 1, 2])])
}

pub(super) fn tile(plan: &mut Plan, input: &Tensor, output: &Tensor) -> Option<()> {
    let own = std::iter::repeat_n(&(1, 0), output.rank() - input.rank()).chain(&input.axes);
    let axes = own.zip(&output.axes).flat_map(|(&own, whole)| [(whole.0 / own.0, 0), own]).collect();
    pack(plan, &Tensor { axes, ..input.clone() }, output)
}

/// If it `appends`, the first input may already lie at the start of the output.
pub(super) fn concat(
    plan: &mut Plan,
    axis: isize,
    appends: bool,
    inputs: &[Tensor],
    output: &Tensor,
) -> Option<()> {
    let (axis, mut end) = (resolve_axis(axis, output.rank()).ok()?, 0);
    for input in inputs.iter().filter(|input| !input.is_empty()) {
        let start = end;
        end += input.axes[axis].0;
        copy_alike(plan, input, &output.narrow(axis, start..end))?;
        plan.launches.last_mut()?.unless_in_place = appends && input.source == Source::Input(0);
    }
    Some(())
}

/// Fills the output with the constant, and copies the input into it.
pub(super) fn pad(
    plan: &mut Plan,
    op: &Pad,
    facts: &[Fact<'_>],
    inputs: &[Tensor],
    output: &Tensor,
) -> Option<()> {
    let (cropped, before, _) = op.window(facts).ok().filter(|_| op.mode == PadMode::Constant)?;
    if op.has_value {
        copy_alike(plan, &inputs[1].broadcast(&output.shape()), output)?;
    } else {
        let (words, mut expr) = (output.words(), Expr::default());
        let zero = expr.constant(0, words.dtype);
        map(plan, &expr.returning(&[zero]), &[], &[words.grouped(&[&words.order()])])?;
    }
    if cropped.is_empty() {
        return Some(());
    }
    let ranges =
        before.iter().zip(cropped.shape()).map(|(&start, size)| start as usize..start as usize + size);
    let inside = ranges.enumerate().fold(output.clone(), |part, (axis, range)| part.narrow(axis, range));
    copy_alike(plan, &Tensor::new(Source::Input(0), output.dtype, &cropped), &inside)
}
