//! Convolution and pooling. A convolution is a product whose left operand is read through the window, so the
//! windows are never written out.

use nd4r_ops::window::{Conv, Geometry, Pool, Pooling};

use super::{
    MOST_TURNS,
    product::{Finish, multiply, product},
};
use crate::shader::{Axes, Indexed, Launch, Plan, THREADS, Tensor, is_float, lanes};

pub(super) fn conv(plan: &mut Plan, op: &Conv, inputs: &[Tensor], output: &Tensor) -> Option<()> {
    let [image, weights, rest @ ..] = inputs else { return None };
    let (kernel, shape) = (weights.shape(), output.shape());
    let geometry = op.window.geometry(&image.shape(), &kernel[2..], false).ok()?;
    let places = geometry.axes[5 - image.rank()..].iter().map(|axis| axis.output);
    if !is_float(image.dtype)
        || !shape.iter().copied().eq([geometry.batch, kernel[0]].into_iter().chain(places))
    {
        return None;
    }
    let is_depthwise = op.groups == kernel[0] && kernel[1] == 1 && taps(&geometry) <= MOST_TURNS;
    let groups = if is_depthwise { 1 } else { op.groups };
    let mut addends = rest.to_vec();
    if op.bias {
        addends[0].axes.resize(image.rank() - 1, (1, 0));
    }
    let finish = Finish {
        dtype: image.dtype,
        addends: addends.iter().map(|addend| by_place(&addend.broadcast(&shape), groups)).collect(),
        activation: op.epilogue.activation.as_ref(),
        output: by_place(output, groups),
    };
    let [batch, filters] = cut(weights.axes[0], groups);
    let right = weights.indexed([batch, weights.pick((2..weights.rank()).chain([1])), filters]);
    if is_depthwise {
        let lanes = finish.lanes();
        let mut launch = windows(&geometry, image, 1, lanes)?;
        launch.reads("weights", &right, lanes)?.add(
            "fn fold(sums: vec4f, x: vec4f, tap: u32, channel: u32) -> vec4f {
                return fma(x, weights(0u, tap, channel), sums);
            }",
        );
        return slide(plan, launch, &geometry, Pooling::Sum, &finish);
    }
    if geometry.axes.iter().all(|axis| (axis.kernel, axis.stride, axis.padding) == (1, 1, [0; 2])) {
        return multiply(plan, &by_place(image, groups), &right, &finish);
    }
    let lanes = if kernel[1].is_multiple_of(4) { 4 } else { 1 };
    let mut launch = windows(&geometry, image, groups, lanes)?;
    launch.constant("LEFT_LANES", lanes).add(
        "fn left(group: u32, origin: vec4u, depth: u32) -> vec4f {
            let tap = depth / p.channels;
            let row = tap / p.kernel_x;
            let taps = select(vec3u(0u, row, 0u), vec3u(row / p.kernel_y, row % p.kernel_y, 0u), IS_DEEP);
            return pixel(group, moved(origin, vec3u(taps.xy, tap % p.kernel_x)), depth % p.channels, 0.0);
        }",
    );
    product(plan, launch, &right, &finish)
}

pub(super) fn pool(plan: &mut Plan, op: &Pool, image: &Tensor, output: &Tensor) -> Option<()> {
    let geometry = op.window.geometry(&image.shape(), &op.kernel, op.ceil_mode).ok()?;
    if !is_float(image.dtype) || taps(&geometry) > MOST_TURNS {
        return None;
    }
    let finish = Finish::into(by_place(output, 1));
    let mut launch = windows(&geometry, image, 1, lanes([&finish.output]))?;
    let folded = match op.kind {
        Pooling::Max => {
            "vec4f(greatest(a.x, b.x), greatest(a.y, b.y), greatest(a.z, b.z), greatest(a.w, b.w))"
        }
        Pooling::Average { .. } | Pooling::Sum => "a + b",
    };
    launch
        .add(format!("fn fold(a: vec4f, b: vec4f, tap: u32, channel: u32) -> vec4f {{ return {folded}; }}"));
    slide(plan, launch, &geometry, op.kind, &finish)
}

/// A thread for each place and vector of channels. `launch` must define `fold`.
fn slide(
    plan: &mut Plan,
    mut launch: Launch,
    geometry: &Geometry,
    kind: Pooling,
    finish: &Finish<'_>,
) -> Option<()> {
    let (lanes, count) = (finish.lanes(), finish.output.indices[1].count() * geometry.channels);
    let identity = if kind == Pooling::Max { f32::NEG_INFINITY } else { 0.0 };
    launch
        .add(include_str!("slide.wgsl"))
        .constant("LANES", lanes)
        .size("count", count)
        .bits("identity", identity.to_bits());
    launch.constant("AVERAGES", matches!(kind, Pooling::Average { .. }));
    launch.constant("COUNTS_PADDING", kind == Pooling::Average { count_padding: true });
    finish.define(&mut launch, lanes)?;
    plan.push(launch, count.div_ceil(lanes * THREADS))
}

/// Defines what `window.wgsl` needs.
fn windows(geometry: &Geometry, image: &Tensor, groups: usize, lanes: usize) -> Option<Launch> {
    let mut launch = Launch::with(include_str!("window.wgsl"));
    let [group, channel] = cut(image.axes[1], groups);
    let deep = (image.rank()..5).fold(image.clone(), |image, _| image.inserting(2));
    let spatial = [0, 2, 3, 4].map(|axis| deep.pick([axis]));
    launch.size("channels", channel.count()).constant("IS_DEEP", image.rank() == 5);
    launch.reads("image", &deep.indexed([group].into_iter().chain(spatial).chain([channel])), lanes)?;
    for (name, axis) in ["z", "y", "x"].into_iter().zip(&geometry.axes) {
        let sizes = [
            axis.input,
            axis.output,
            axis.kernel,
            axis.stride,
            axis.dilation,
            axis.padding[0],
            axis.padded(),
        ];
        for (field, size) in
            ["input", "output", "kernel", "stride", "dilation", "before", "padded"].into_iter().zip(sizes)
        {
            launch.size(format!("{field}_{name}"), size);
        }
    }
    Some(launch)
}

/// The indices are the group, the image and place, and the channel within the group.
fn by_place(image: &Tensor, groups: usize) -> Indexed {
    let [group, channel] = cut(image.axes[1], groups);
    image.indexed([group, image.pick([0].into_iter().chain(2..image.rank())), channel])
}

/// An axis as the number of a group and the position within that.
fn cut((size, stride): (usize, isize), groups: usize) -> [Axes; 2] {
    [Axes::one(groups, stride.wrapping_mul((size / groups) as isize)), Axes::one(size / groups, stride)]
}

fn taps(geometry: &Geometry) -> usize {
    geometry.axes.iter().map(|axis| axis.kernel).product()
}
