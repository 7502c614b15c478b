//! Attention as two products around a softmax that scales and masks, on as many queries at a time as have room.

use nd4r_array::DType;
use nd4r_ops::contraction::{Attention, Blank};

use super::{
    product::{Finish, multiply},
    rows::start_softmax,
};
use crate::shader::{Axes, Indexed, Plan, Tensor};

/// The scores that exist at once, unless those of one query of each head are more.
const MOST_SCORES: usize = 16 << 20;

pub(super) fn attention(plan: &mut Plan, op: &Attention, inputs: &[Tensor], output: &Tensor) -> Option<()> {
    let ([queries, keys, values, masks @ ..], shape) = (inputs, output.shape()) else { return None };
    let (batch, &[rows, width]) = shape.split_last_chunk()?;
    let (depth, count) = (queries.axes[queries.rank() - 1].0, values.axes[values.rank() - 2].0);
    let (heads, row_axis) = (batch.iter().product::<usize>(), batch.len());
    let at_once = (MOST_SCORES / heads.checked_mul(count)?).clamp(1, rows);
    let [scores, weights] = [(); 2].map(|()| plan.temporary(DType::F32, &[heads, at_once, count]));
    let (scores, weights) = (scores?, weights?);
    let scale = op.scale.unwrap_or((depth as f64).sqrt().recip() as f32);
    for start in (0..rows).step_by(at_once) {
        let range = start..rows.min(start + at_once);
        let part = |it: &Tensor, last| {
            it.broadcast(&[batch, &[rows, last]].concat()).narrow(row_axis, range.clone())
        };
        let by_query = |it: &Tensor| it.indexed([it.pick(0..it.rank() - 1), it.pick([it.rank() - 1])]);
        let [scores, weights] = [&scores, &weights].map(|it| it.narrow(1, 0..range.len()));
        let right = shared(keys, batch, [depth, count]);
        multiply(plan, &part(queries, depth).matrices(), &right, &Finish::into(scores.matrices()))?;

        let (mut launch, groups, lanes) = start_softmax(&by_query(&scores), &by_query(&weights))?;
        launch
            .add(include_str!("attention.wgsl"))
            .bits("scale", scale.to_bits())
            .constant("LOGARITHM", false);
        launch
            .constant("ZERO_FOR_NAN", op.blank == Blank::Undefined)
            .constant("BIAS_HIDES", op.blank == Blank::Masked);
        match op.bias {
            true => launch.reads("bias", &by_query(&part(&masks[0], count)), lanes)?,
            false => launch.add("fn bias(row: u32, at: u32) -> vec4f { return vec4f(); }"),
        };
        launch.constant("HAS_SPANS", op.spans);
        for (side, name) in ["span_start", "span_end"].into_iter().enumerate() {
            match masks.get(usize::from(op.bias) + side).map(|span| part(span, 1).words()) {
                Some(words) => launch.reads(name, &by_query(&words), 1)?,
                None => launch.add(format!("fn {name}(row: u32, word: u32) -> vec4u {{ return vec4u(); }}")),
            };
        }
        plan.push(launch, groups)?;

        let right = shared(values, batch, [count, width]);
        multiply(plan, &weights.matrices(), &right, &Finish::into(part(output, width).matrices()))?;
    }
    Some(())
}

/// The keys or the values as matrices for each head of the queries. An axis that is too short repeats each position.
fn shared(tensor: &Tensor, batch: &[usize], sizes: [usize; 2]) -> Indexed {
    let stretched = |back: usize, size: usize| {
        let own = tensor.axes.iter().nth_back(back).copied().unwrap_or((1, 0));
        [own, (size / own.0, 0)]
    };
    let batches =
        batch.iter().enumerate().flat_map(|(place, &size)| stretched(batch.len() + 1 - place, size));
    let [rows, columns] = [0, 1].map(|place| Axes::from_iter(stretched(1 - place, sizes[place])));
    tensor.indexed([batches.collect(), rows, columns])
}
