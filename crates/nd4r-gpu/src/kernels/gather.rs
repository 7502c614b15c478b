//! Elements picked by an array of indices. The data is moved as bits, and 64-bit indices are read as two words.

use nd4r_array::DType;
use nd4r_indexing::resolve_axis;

use crate::shader::{Axes, Launch, Plan, THREADS, Tensor, lanes};

/// The axes of the indices replace one axis of the data.
pub(super) fn along(plan: &mut Plan, axis: isize, inputs: &[Tensor], output: &Tensor) -> Option<()> {
    let [data, indices] = inputs else { return None };
    let axis = resolve_axis(axis, data.rank()).ok()?;
    let still = |axes: &[(usize, isize)]| axes.iter().map(|axis| (axis.0, 0)).collect::<Vec<_>>();
    let (before, after) = (&data.axes[..axis], &data.axes[axis + 1..]);
    let rest = Tensor { axes: [before, &still(&indices.axes), after].concat(), ..data.clone() };
    let indices =
        Tensor { axes: [&still(before)[..], &indices.axes, &still(after)].concat(), ..indices.clone() };
    gather(plan, (axis, data.axes[axis]), &rest, &indices, output)
}

/// Each index stands in for its own position on one axis.
pub(super) fn elements(plan: &mut Plan, axis: isize, inputs: &[Tensor], output: &Tensor) -> Option<()> {
    let [data, indices] = inputs else { return None };
    let (axis, shape) = (resolve_axis(axis, data.rank()).ok()?, output.shape());
    let rest = data.narrow(axis, 0..1).broadcast(&shape);
    gather(plan, (axis, data.axes[axis]), &rest, &indices.broadcast(&shape), output)
}

/// `rest` is the data at index 0. It and the indices have the output's shape.
fn gather(
    plan: &mut Plan,
    (axis, (size, stride)): (usize, (usize, isize)),
    rest: &Tensor,
    indices: &Tensor,
    output: &Tensor,
) -> Option<()> {
    let order = [output.order(), vec![output.rank()]].concat();
    let (data, target) = (rest.words(), output.words().grouped(&[&order]));
    let words = data.axes[rest.rank()].0;
    let data = data
        .indexed([Axes::one(size, stride.wrapping_mul(words as isize)), data.pick(order.iter().copied())]);
    let (index, high) = match indices.dtype {
        DType::I64 | DType::U64 => (indices.words(), "indices(1u, at)"),
        DType::I8 | DType::I16 | DType::I32 => {
            (indices.inserting(indices.rank()), "indices(0u, at) >> vec4u(31u)")
        }
        _ => (indices.inserting(indices.rank()), "0u"),
    };
    let positions = order[..output.rank()].iter().map(|&axis| index.axes[axis]).chain([(words, 0)]);
    let index = index.indexed([Axes::one(2, 1), positions.collect()]);
    let lanes = if index.last().innermost().1 == 0 { lanes([&data, &index, &target]) } else { 1 };
    let (mut launch, count) = (Launch::with(include_str!("gather.wgsl")), target.last().count());
    launch.reads("data", &data, lanes)?.reads("indices", &index, 1)?.writes("output", &target, lanes)?;
    launch.reports_faults()?.constant("LANES", lanes).size("count", count).size("size", size);
    launch.add(format!("fn high_word(at: u32) -> u32 {{ return vec4u({high}).x; }}"));
    plan.indexed = Some([axis, size]);
    plan.push(launch, count.div_ceil(lanes * THREADS))
}
