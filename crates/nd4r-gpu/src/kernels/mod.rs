//! Chooses the shaders for a step. Throughout, `None` leaves the step to the CPU.

mod attention;
mod gather;
mod map;
mod product;
mod reduce;
mod rows;
mod team;
mod window;

use nd4r_array::DType;
use nd4r_exec::Result;
use nd4r_indexing::Dims;
use nd4r_memory::ByteCount;
use nd4r_ops::{
    Fact, Op, View,
    contraction::{Attention, MatMul},
    elementwise::Map,
    fused::{Chain, MapReduce},
    movement::{Append, Concat, Contiguous, Flatten, MergeHeads, Pad, Reshape, Tile},
    reduction::{ArgReduce, LayerNorm, Reduce, Softmax},
    select::{Address, Gather, Pick},
    window::{Conv, Pool},
};

use crate::{
    context::Context,
    shader::{Plan, Source, Tensor, is_float},
};

/// The most turns of a loop in one thread. More would risk the system's watchdog, and Mesa's software driver
/// silently ends all loops after 65,535.
const MOST_TURNS: usize = 1 << 14;

/// Weights lie with their filters or columns innermost, so that neighbouring threads read neighbouring vectors.
pub(crate) fn arrange(op: &dyn Op, input: usize, constant: View<'_>) -> Option<Dims<usize>> {
    let rank = constant.layout.rank();
    match input {
        _ if !is_float(constant.dtype) => None,
        1 if op.downcast::<Conv>().is_some() && rank > 2 => Some((2..rank).chain([1, 0]).collect()),
        0 | 1 if op.downcast::<MatMul>().is_some() => Some((0..rank).collect()),
        _ => None,
    }
}

pub(crate) fn bind(
    context: &Context,
    op: &dyn Op,
    inputs: &[Fact<'_>],
    outputs: &[Fact<'_>],
) -> Result<Option<Plan>> {
    let is_bookkeeping = |fact: &Fact<'_>| {
        matches!(fact.dtype, DType::I64 | DType::Bool) && fact.layout.len() <= context.options.small_integers
    };
    let all = || inputs.iter().chain(outputs);
    // A plain copy is also what stacks the rows of a loop, wherever they are.
    if all().all(is_bookkeeping)
        && all().any(|fact| fact.dtype == DType::I64)
        && op.downcast::<Contiguous>().is_none()
    {
        return Ok(None);
    }
    let mut plan = Plan::new(context);
    if lower(&mut plan, op, inputs, outputs).is_none() {
        return Ok(None);
    }
    let most = context.max_tensor_bytes();
    for operand in plan.launches.iter().flat_map(|launch| &launch.operands) {
        let (what, bytes) = match &operand.source {
            &Source::Input(input) => {
                ("an input", inputs[input].layout.span().len() * inputs[input].dtype.size())
            }
            &Source::Output(output) => {
                ("an output", outputs[output].layout.len() * outputs[output].dtype.size())
            }
            Source::Scratch(range) => ("a temporary", range.len()),
            Source::Faults => continue,
        };
        if bytes > most {
            let [bytes, most] = [bytes, most].map(ByteCount);
            return Err(context
                .error(format_args!("cannot take {what} of {bytes}: its limit for one tensor is {most}")));
        }
    }
    Ok(Some(plan))
}

fn lower(plan: &mut Plan, op: &dyn Op, facts: &[Fact<'_>], outputs: &[Fact<'_>]) -> Option<()> {
    let tensors = |facts: &[Fact<'_>], source: fn(usize) -> Source| -> Vec<_> {
        facts
            .iter()
            .enumerate()
            .map(|(number, fact)| Tensor::new(source(number), fact.dtype, fact.layout))
            .collect()
    };
    let (inputs, outputs) = (&tensors(facts, Source::Input)[..], &tensors(outputs, Source::Output)[..]);
    let output = &outputs[0];
    macro_rules! by_op {
        ($($type:ty: $op:pat => $lowered:expr,)*) => {$(
            if let Some($op) = op.downcast::<$type>() {
                return $lowered;
            }
        )*};
    }
    by_op! {
        Concat: it => map::concat(plan, it.axis, false, inputs, output),
        Append: it => map::concat(plan, it.axis, true, inputs, output),
    }
    if inputs.iter().chain(outputs).any(Tensor::is_empty) {
        return None;
    }
    by_op! {
        Map: it => map::chain(plan, &it.expr, inputs, outputs),
        Chain: it => map::chain(plan, &it.expr, inputs, outputs),
        MatMul: it => product::matmul(plan, it, inputs, output),
        Conv: it => window::conv(plan, it, inputs, output),
        Pool: it => window::pool(plan, it, &inputs[0], output),
        Attention: it => attention::attention(plan, it, inputs, output),
        Softmax: it => rows::softmax(plan, it, &inputs[0], output),
        LayerNorm: it => rows::layer_norm(plan, it, inputs, outputs),
        Reduce: it => reduce::reduce(plan, it, facts, None, &inputs[..1], output),
        MapReduce: it => reduce::reduce(plan, &it.reduce, facts, Some(&it.chain.expr), inputs, output),
        ArgReduce: it => reduce::search(plan, it, &inputs[0], output),
        Gather: it => gather::along(plan, it.axis, inputs, output),
        Pick: Pick(Address::Axis(axis)) => gather::along(plan, *axis, inputs, output),
        Pick: Pick(Address::Elements { axis, .. }) => gather::elements(plan, *axis, inputs, output),
        Reshape: _ => map::pack(plan, &inputs[0], output),
        Flatten: _ => map::pack(plan, &inputs[0], output),
        Contiguous: _ => map::pack(plan, &inputs[0], output),
        MergeHeads: _ => map::merge_heads(plan, &inputs[0], output),
        Tile: _ => map::tile(plan, &inputs[0], output),
        Pad: it => map::pad(plan, it, facts, inputs, output),
    }
    None
}
