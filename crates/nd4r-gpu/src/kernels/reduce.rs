//! Reductions of a tensor or of an expression, and searches for the largest or smallest element.

use std::cmp::Reverse;

use nd4r_array::{DType, Layout, Scalar};
use nd4r_indexing::{Shape, broadcast_shapes, resolve_axis};
use nd4r_ops::{
    Fact,
    elementwise::{Constant, Expr, Func},
    reduction::{ArgReduce, Reduce, ReduceKind},
};

use super::{MOST_TURNS, map::used_inputs, team::Teams};
use crate::shader::{Indexed, Plan, Tensor, apply, is_float, lanes, wgsl_type};

/// A longer run is cut into parts, whose totals are reduced in turn. That keeps sums nearly pairwise.
const TURNS: usize = 32;

/// One pass. The indices of each input are the task and the element, and that of the output is the task.
struct Fold {
    /// What is merged, as a function of the inputs.
    term: Expr,
    inputs: Vec<Indexed>,
    merge: Func,
    identity: Constant,
    /// The result as a function of the total.
    conclusion: Expr,
    output: Indexed,
}

/// `chain` is what is reduced, if that is not the one input itself.
pub(super) fn reduce(
    plan: &mut Plan,
    op: &Reduce,
    facts: &[Fact<'_>],
    chain: Option<&Expr>,
    inputs: &[Tensor],
    output: &Tensor,
) -> Option<()> {
    let mut term = chain.map_or_else(|| then(&Expr::default(), &[]), Expr::pruned);
    let widest = |shape: Shape, input: usize| broadcast_shapes(&shape, &inputs[input].shape()).ok();
    let shape = used_inputs(&term).try_fold(Shape::new(), widest)?;
    let layout = Layout::scalar().broadcast_to(&shape).ok()?;
    let mask = op.axes.mask(&[&[Fact { layout: &layout, ..facts[0] }], &facts[1..]].concat()).ok()?;
    let (mut inputs, output) =
        index(&inputs.iter().map(|it| it.broadcast(&shape)).collect::<Vec<_>>(), mask, output);

    let (dtype, len) = (output.dtype.computed_as(), inputs[0].last().count() as f64);
    let total = term.cast(term.outputs()[0], dtype);
    term = term.returning(&[total]);
    let over = |count: f64| {
        let mut expr = Expr::default();
        let operands = [expr.input(0), expr.constant(count, dtype)];
        let quotient = expr.apply(Func::Div, &operands);
        is_float(dtype).then(|| expr.returning(&[quotient]))
    };
    let (same, zero) = (then(&Expr::default(), &[]), Constant::new(0, dtype));
    let (term, merge, conclusion) = match op.kind {
        ReduceKind::Sum => (term, Func::Add, same),
        ReduceKind::Product => (term, Func::Mul, same),
        ReduceKind::Mean => (term, Func::Add, over(len)?),
        ReduceKind::Max | ReduceKind::Any => (term, Func::Max, same),
        ReduceKind::Min | ReduceKind::All => (term, Func::Min, same),
        ReduceKind::NanMax => (term, Func::Fmax, same),
        ReduceKind::NanMin => (term, Func::Fmin, same),
        ReduceKind::SumSquare => (then(&term, &[Func::Square]), Func::Add, same),
        ReduceKind::L1 => (then(&term, &[Func::Abs]), Func::Add, same),
        ReduceKind::L2 if is_float(dtype) => {
            (then(&term, &[Func::Square]), Func::Add, Expr::func(Func::Sqrt))
        }
        ReduceKind::Variance { ddof } | ReduceKind::Deviation { ddof } => {
            let means = plan.temporary(dtype, &[output.last().count()])?;
            let (conclusion, output) = (over(len)?, means.grouped(&[&[0]]));
            fold(
                plan,
                Fold {
                    term: term.clone(),
                    inputs: inputs.clone(),
                    merge: Func::Add,
                    identity: zero,
                    conclusion,
                    output,
                },
            )?;
            let mean = term.input(inputs.len());
            let distance = term.apply(Func::Sub, &[total, mean]);
            inputs
                .push(means.inserting(1).broadcast(&[means.axes[0].0, len as usize]).grouped(&[&[0], &[1]]));
            let root = matches!(op.kind, ReduceKind::Deviation { .. }).then_some(Func::Sqrt);
            let conclusion = then(&over((len - ddof).max(0.0))?, root.as_slice());
            (then(&term.returning(&[distance]), &[Func::Square]), Func::Add, conclusion)
        }
        ReduceKind::L2 | ReduceKind::LogSumExp => return None,
    };
    if matches!(op.kind, ReduceKind::Any | ReduceKind::All) && dtype != DType::Bool {
        return None;
    }
    let identity = Constant::new(identity(merge, dtype), dtype);
    fold(plan, Fold { term, inputs, merge, identity, conclusion, output })
}

pub(super) fn search(plan: &mut Plan, op: &ArgReduce, input: &Tensor, output: &Tensor) -> Option<()> {
    let mask = op.axis.map_or(Some(!0), |axis| Some(1 << resolve_axis(axis, input.rank()).ok()?))?;
    let (kept, output) = kept_axes(input.rank(), mask, output);
    let reduced: Vec<_> = (0..input.rank()).filter(|axis| mask >> axis & 1 == 1).collect();
    let (input, words) =
        (input.grouped(&[&kept, &reduced]), output.words().grouped(&[&kept, &[output.rank()]]));
    let (teams, len) = (Teams::new(&input, 1), input.last().count());
    let (mut launch, groups) = teams.launch(include_str!("reduce.wgsl"), input.indices[0].count(), len);
    let beats = apply(if op.largest { Func::Greater } else { Func::Less }, input.dtype, &["a", "b"])?;
    let beats = if is_float(input.dtype) { format!("!is_nan(b) && (is_nan(a) || {beats})") } else { beats };
    launch.add(include_str!("search.wgsl")).add(format!("alias Element = {};", wgsl_type(input.dtype)?));
    launch
        .add(format!("fn beats(a: Element, b: Element) -> bool {{ return {beats}; }}"))
        .constant("LAST_WINS", op.last);
    launch.reads("input", &input, 1)?.writes("output", &words, 1)?.size("parts", 1).size("share", len);
    plan.push(launch, groups).filter(|()| len <= teams.reach(MOST_TURNS))
}

fn fold(plan: &mut Plan, Fold { term, inputs, merge, identity, conclusion, output }: Fold) -> Option<()> {
    let (dtype, used) = (identity.dtype(), used_inputs(&term).map(|input| &inputs[input]));
    let teams = Teams::new(used.clone().min_by_key(|input| input.last().innermost().1 == 0)?, lanes(used));
    let (tasks, len, share) = (output.last().count(), inputs[0].last().count(), teams.reach(TURNS));
    let (parts, same) = (len.div_ceil(share), then(&Expr::default(), &[]));
    let partial =
        if parts > 1 { Some(plan.temporary(dtype, &[tasks, parts])?.grouped(&[&[0], &[1]])) } else { None };
    let (mut launch, groups) = teams.launch(include_str!("reduce.wgsl"), tasks, len);
    launch.size("parts", parts).size("share", share);

    let types: Vec<_> = inputs.iter().map(|input| input.dtype).collect();
    let (statements, terms) = launch.expression(&term, &types, |input| format!("x{input}[lane]"))?;
    let mut loads = String::new();
    for input in used_inputs(&term) {
        launch.reads(&format!("input{input}"), &inputs[input], teams.lanes)?;
        loads += &format!("let x{input} = input{input}(task, at);");
    }
    let (closing, results) =
        launch.expression(partial.as_ref().map_or(&conclusion, |_| &same), &[dtype], |_| "total".into())?;
    let mut whole = output.clone();
    whole.indices.push([].into_iter().collect());
    let (ty, none, merged) = (wgsl_type(dtype)?, launch.number(identity)?, apply(merge, dtype, &["a", "b"])?);
    let (term, result) = (&terms[0], &results[0]);
    launch.writes("output", partial.as_ref().unwrap_or(&whole), 1)?.add(format!(
        "alias Total = {ty};
        fn nothing() -> Total {{ return {none}; }}
        fn merge(a: Total, b: Total) -> Total {{ return {merged}; }}
        fn term(task: u32, at: u32) -> Total {{
            {loads} var total = nothing();
            for (var lane = 0u; lane < LANES; lane++) {{ {statements} total = merge(total, {term}); }}
            return total;
        }}
        fn conclude(task: u32, part: u32, total: Total) {{ {closing} set_output(task, part, vec4({result})); }}"
    ));
    plan.push(launch, groups.checked_mul(parts)?)?;
    partial.map_or(Some(()), |it| {
        fold(plan, Fold { term: same, inputs: vec![it], merge, identity, conclusion, output })
    })
}

/// Gives tensors of one shape an index for the kept axes and one for the reduced, and the output the first of those.
fn index(inputs: &[Tensor], mask: u64, output: &Tensor) -> (Vec<Indexed>, Indexed) {
    let (kept, output) = kept_axes(inputs[0].rank(), mask, output);
    let mut reduced: Vec<_> = (0..output.rank()).filter(|axis| mask >> axis & 1 == 1).collect();
    reduced.sort_by_key(|&axis| Reverse(inputs.iter().map(|input| input.axes[axis].1.unsigned_abs()).max()));
    (inputs.iter().map(|input| input.grouped(&[&kept, &reduced])).collect(), output.grouped(&[&kept]))
}

/// The axes that are not reduced, as the output nests them, and the output with the input's rank.
fn kept_axes(rank: usize, mask: u64, output: &Tensor) -> (Vec<usize>, Tensor) {
    let dropped = (0..rank).filter(|axis| mask >> axis & 1 == 1 && output.rank() < rank);
    let output = dropped.fold(output.clone(), |output, axis| output.inserting(axis));
    (output.order().into_iter().filter(|axis| mask >> axis & 1 == 0).collect(), output)
}

/// These functions of the output of `expr`, or of one input if that is empty.
fn then(expr: &Expr, funcs: &[Func]) -> Expr {
    let mut longer = expr.clone();
    let start = expr.outputs().first().copied().unwrap_or_else(|| longer.input(0));
    let end = funcs.iter().fold(start, |value, &func| longer.apply(func, &[value]));
    longer.returning(&[end])
}

fn identity(merge: Func, dtype: DType) -> Scalar {
    let range = dtype.integer_range().or((dtype == DType::Bool).then_some(0..=1));
    match (merge, range) {
        (Func::Add, _) => 0.into(),
        (Func::Mul, _) => 1.into(),
        (Func::Max | Func::Fmax, Some(range)) => Scalar::Int(*range.start()),
        (_, Some(range)) => Scalar::Int(*range.end()),
        (Func::Max, None) => f64::NEG_INFINITY.into(),
        (Func::Min, None) => f64::INFINITY.into(),
        (_, None) => f64::NAN.into(),
    }
}
