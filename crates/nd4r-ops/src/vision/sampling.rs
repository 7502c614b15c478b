//! What the ops that read an image at computed places have in common.

use nd4r_indexing::Shape;
use nd4r_kernels::resample::{Blend, Blender};
use nd4r_types::DType;

use crate::{
    Binding, Chunks, Context, Error, Fact, Result, Staging, Step, View, cost::Work, ensure,
    window::channels_last,
};

/// Checks that there are so many inputs of one type of float, and gives it.
pub(super) fn float_type(inputs: &[DType], count: usize) -> Result<DType> {
    ensure!(inputs.len() == count, "expected {count} inputs, found {}", inputs.len());
    for (input, &dtype) in inputs.iter().enumerate() {
        ensure!(dtype == inputs[0], "input {input} must be {} to match input 0, but is {dtype}", inputs[0]);
    }
    if inputs[0].is_float() { Ok(inputs[0]) } else { Err(Error::unsupported_type("sampling", inputs[0])) }
}

/// How an op that samples input 0 fills its channels-last output.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub blend: Blend,
    /// How many parts of a pixel are sampled at places of their own.
    pub groups: usize,
    /// About how many pixels are read for each that is written.
    pub taps: usize,
}

impl Sampling {
    /// Binds a step that has `list` give the taps of each group of each pixel, by its number. The other inputs
    /// keep their layouts, but 16-bit floats are widened.
    pub fn bind(
        self,
        inputs: &[Fact<'_>],
        shapes: &[Shape],
        context: &Context,
        list: impl Fn(&[View<'_>], usize, &mut Pixel<'_, '_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Binding> {
        const TASK_BYTES: usize = 16 << 10;
        let (dtype, wide, order) =
            (inputs[0].dtype, inputs[0].dtype.computed_as(), channels_last(inputs[0].rank()));
        let (channels, outputs) = (shapes[0][1], shapes[0].iter().product::<usize>());
        let (stride, own) = (channels * wide.size(), channels / self.groups);
        let nanos = (outputs / own.max(1) * 8 + outputs / 16).saturating_mul(self.taps);
        let work = Work::compute(nanos, (inputs[0].layout.len() + outputs).saturating_mul(wide.size()));
        let cpu = context.cpu_for_work(&work).clone();
        let (len, staging) =
            (own * wide.size(), Staging::new(inputs, context).dense_in(0, order.iter().copied()));
        let staging =
            (0..inputs.len()).fold(staging, |all, input| all.cast(input, inputs[input].dtype.computed_as()));
        let per_task = TASK_BYTES.div_ceil(len.max(64));
        staging.narrow(0, wide, dtype).bind(|_| {
            let step = Step::new(shapes, move |call| {
                cpu.try_for_each(Chunks::new(call.outputs[0], per_task * len), |task, out| {
                    let mut blender = Blender::new(cpu.isa(), wide, self.blend, call.inputs[0].bytes);
                    for (number, out) in (task * per_task..).zip(out.chunks_exact_mut(len)) {
                        let start = if self.groups == 1 { 0 } else { number % self.groups * len };
                        list(call.inputs, number, &mut Pixel { blender: &mut blender, out, stride, start })?;
                        blender.finish(out);
                    }
                    Ok(())
                })
            });
            step?.with_work(work).in_order(0, &order)
        })
    }
}

/// A pixel that is being made.
pub(super) struct Pixel<'a, 'b> {
    blender: &'a mut Blender<'b>,
    out: &'a mut [u8],
    /// The bytes of a pixel of the input, and where the group starts within it.
    stride: usize,
    start: usize,
}

impl Pixel<'_, '_> {
    /// Adds the pixel of the input that has this number.
    #[inline]
    pub fn add(&mut self, pixel: usize, weight: f64) {
        self.blender.add(pixel * self.stride + self.start, weight, self.out);
    }

    /// Adds the pixels of `image` at which the taps of the axes cross. There are one to three axes.
    #[inline]
    pub fn add_crossings(&mut self, image: usize, axes: &[Taps], weight: f64) {
        let axis = |back: usize| axes.len().checked_sub(back).map_or(&Taps::UNIT, |axis| &axes[axis]);
        let (depth, height, width) = (axis(3), axis(2), axis(1));
        for &(z, z_weight) in depth.list() {
            for &(y, y_weight) in height.list() {
                let row = ((image * depth.size + z) * height.size + y) * width.size;
                let weight = weight * z_weight * y_weight;
                width.list().iter().for_each(|&(x, x_weight)| self.add(row + x, weight * x_weight));
            }
        }
    }
}

/// The samples along one axis that a place reads, and their weights.
#[derive(Clone, Copy)]
pub(super) struct Taps {
    size: usize,
    len: usize,
    items: [(usize, f64); 4],
}

impl Taps {
    /// An axis that the image does not have.
    pub const UNIT: Self = Self { size: 1, len: 1, items: [(0, 1.0); 4] };

    /// Weighs the samples from `first` on, along an axis of `size`. `place` may move each, and those that then
    /// lie outside are left out. If `first` is NaN, so is the result.
    #[inline]
    pub fn new(size: usize, first: f64, weights: &[f64], place: impl Fn(f64) -> f64) -> Self {
        let mut taps = Self { size, len: 0, items: [(0, f64::NAN); 4] };
        for (&weight, step) in weights.iter().zip([0.0, 1.0, 2.0, 3.0]) {
            let sample = place(first + step);
            if (0.0..size as i64 as f64).contains(&sample) {
                taps.items[taps.len] = (sample as i64 as usize, weight);
                taps.len += 1;
            }
        }
        taps.len = taps.len.max(usize::from(first.is_nan() && size > 0));
        taps
    }

    /// The two samples around `position`.
    #[inline]
    pub fn linear(size: usize, position: f64, place: impl Fn(f64) -> f64) -> Self {
        let below = floor(position);
        Self::new(size, below, &[1.0 - (position - below), position - below], place)
    }

    #[inline]
    fn list(&self) -> &[(usize, f64)] {
        &self.items[..self.len]
    }
}

/// The baseline of x86-64 has no instruction for this, and the library's call is slow.
#[inline]
pub(super) fn floor(value: f64) -> f64 {
    let cut = if value.abs() < 1e15 { value as i64 as f64 } else { value };
    if cut > value { cut - 1.0 } else { cut }
}

/// The element of a float input at this position in its span.
#[inline]
pub(super) fn real(view: &View<'_>, position: isize) -> f64 {
    let position = view.layout.offset().wrapping_add_signed(position);
    if view.dtype == DType::F32 { view.data::<f32>()[position].into() } else { view.data()[position] }
}

/// The element of a float input at these indices.
#[inline]
pub(super) fn real_at(view: &View<'_>, indices: &[usize]) -> f64 {
    real(
        view,
        indices.iter().zip(view.layout.strides()).map(|(&index, stride)| index as isize * stride).sum(),
    )
}

/// Rounds to the precision of `dtype`. Places are computed as the model's own framework computed them, so that
/// a position on the edge between two samples falls to the same side.
#[inline]
pub(super) fn rounded(dtype: DType, value: f64) -> f64 {
    if dtype == DType::F32 { (value as f32).into() } else { value }
}
