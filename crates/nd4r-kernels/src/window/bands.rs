//! Runs a chain of convolutions a few rows at a time, so that what passes between them stays in a core's own cache.
//!
//! A thread keeps the rows that its next band shares with the last one, so only its first band computes any twice.

use std::ops::Range;

use nd4r_types::DType;

use super::{Axis, Convolution, Geometry, Packing, Weights};
use crate::{
    Cpu,
    gemm::{Addend, Epilogue, LINE, Rows},
    team::Turn,
};

/// One of the convolutions in [`Bands`], of `f32` images with two axes.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    /// The sizes for the whole input.
    pub geometry: Geometry,
    /// The channels of the output.
    pub filters: usize,
    /// How many groups the channels form.
    pub groups: usize,
    /// The form of the weights.
    pub packing: Packing,
}

/// Lends the weights and the epilogue of the layer with some number to a function.
pub type Lender<'a> = &'a (dyn Fn(usize, &mut dyn FnMut(&[u8], &Epilogue<'_>)) + Sync);

/// A planned chain of convolutions. It gives the same bits as they do one after another.
pub struct Bands {
    cpu: Cpu,
    /// Each with the most rows that it holds of its output.
    layers: Vec<(Layer, usize)>,
    /// The bands in an image.
    count: usize,
}

/// About what a band adds between its layers: half of a second-level cache.
const BAND_BYTES: usize = 256 << 10;

/// The first and the end of the rows that a thread holds of each layer's output.
type Held = [[usize; 2]; Bands::MOST_LAYERS];

impl Bands {
    /// The longest chain.
    pub const MOST_LAYERS: usize = 8;

    /// Whether weights in this form can be part of a chain. Winograd's tiles span rows.
    pub fn takes(packing: Packing) -> bool {
        matches!(packing, Packing::Panels | Packing::Depthwise)
    }

    /// Plans the chain, unless its values are small, or a layer would not give the same bits for a band as for an image.
    pub fn new(cpu: &Cpu, layers: &[Layer]) -> Option<Self> {
        let (last, earlier) = layers.split_last()?;
        if layers.len() > Self::MOST_LAYERS || !layers.iter().all(Layer::divides) {
            return None;
        }
        let height = last.height().output;
        let between = earlier
            .iter()
            .fold(0usize, |bytes, it| bytes.saturating_add(it.row_bytes() * it.height().output));
        // Many threads have room for it all, and would compute too many rows twice.
        if between.saturating_mul(last.geometry.batch) / cpu.threads() < BAND_BYTES / 2 {
            return None;
        }
        let shared = if cpu.threads() == 1 { 1 } else { (4 * cpu.threads()).div_ceil(last.geometry.batch) };
        let count = between.div_ceil(BAND_BYTES).max(shared).min(height);
        let (mut rows, mut planned) = (height.div_ceil(count), Vec::new());
        for &layer in layers.iter().rev() {
            planned.insert(0, (layer, rows));
            rows = layer.reach(rows).min(layer.height().input);
        }
        Some(Self { cpu: cpu.clone(), layers: planned, count })
    }

    /// The scratch bytes that [`run`](Self::run) needs, if no activation needs more than `activation`.
    pub fn scratch(&self, activation: usize) -> usize {
        let own = |&(layer, rows): &(Layer, usize)| {
            let height = Axis { input: layer.reach(rows), output: rows, ..layer.height() };
            layer.plan(&self.cpu, height).scratch(activation)
        };
        let own = self.layers.iter().map(own).max().unwrap_or(0);
        let each = own.saturating_add(self.buffers_bytes()).saturating_add(size_of::<Held>());
        self.cpu.scratch_for(each.min(isize::MAX as usize >> 11))
    }

    fn buffers_bytes(&self) -> usize {
        (0..self.layers.len()).map(|layer| self.buffer_bytes(layer)).fold(0, usize::saturating_add)
    }

    /// The last layer writes straight to the output.
    fn buffer_bytes(&self, layer: usize) -> usize {
        let (own, rows) = self.layers[layer];
        if layer + 1 == self.layers.len() { 0 } else { (rows * own.row_bytes()).next_multiple_of(LINE) }
    }

    /// Takes `x` through all layers into `out`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes, or a layer's input is not the output before it.
    pub fn run(&self, x: &[u8], lend: Lender<'_>, out: &mut [u8], scratch: &mut [u8]) {
        struct Output(Rows);
        // SAFETY: it comes from an exclusive borrow, and each row belongs to one task.
        unsafe impl Sync for Output {}

        let last = self.layers[self.layers.len() - 1].0;
        let (batch, height) = (last.geometry.batch, last.height().output);
        assert!(out.len() / last.row_bytes() / height >= batch);
        let out = &Output(Rows::of(out, last.row_bytes()));
        self.cpu.take_turns(batch * self.count, scratch, |Turn { number, previous, .. }, scratch| {
            let (image, start) = (number / self.count, |band: usize| band * height / self.count);
            let rows = start(number % self.count)..start(number % self.count + 1);
            let (held, scratch) = scratch.split_at_mut(size_of::<Held>());
            let mut now: Held = match previous {
                Some(previous) if previous / self.count == image => bytemuck::pod_read_unaligned(held),
                _ => Held::default(),
            };
            // SAFETY: the rows lie within the output, and no other task has them.
            let own = unsafe {
                std::slice::from_raw_parts_mut(
                    out.0.at(image * height + rows.start, 0),
                    rows.len() * out.0.step,
                )
            };
            self.band((image, rows), x, lend, own, &mut now, scratch);
            held.copy_from_slice(bytemuck::bytes_of(&now));
        });
    }

    fn band(
        &self,
        (image, rows): (usize, Range<usize>),
        x: &[u8],
        lend: Lender<'_>,
        mut out: &mut [u8],
        held: &mut Held,
        scratch: &mut [u8],
    ) {
        // From the last layer back: the rows that are needed, and where those that are not yet held begin.
        let (mut spans, mut needed) = ([[0; 3]; Self::MOST_LAYERS], rows);
        for (number, (layer, _)) in self.layers.iter().enumerate().rev() {
            let [first, end] = held[number];
            let keeps = number + 1 < self.layers.len() && (first..end).contains(&needed.start);
            let fresh = if keeps { end.min(needed.end) } else { needed.start };
            spans[number] = [needed.start, fresh, needed.end];
            needed = layer.cut(fresh..needed.end).0;
        }
        // Later layers' buffers hold rows from the last band, so no layer's own scratch space may reach into them.
        let (mut buffers, scratch) = scratch.split_at_mut(self.buffers_bytes());
        let first = self.layers[0].0.geometry;
        let row = first.axes[2].input * first.channels * size_of::<f32>();
        let mut input = &x[(image * first.axes[1].input + needed.start) * row..][..needed.len() * row];
        for (number, (layer, _)) in self.layers.iter().enumerate() {
            let ([start, fresh, end], row) = (spans[number], layer.row_bytes());
            let buffer = match self.buffer_bytes(number) {
                0 => std::mem::take(&mut out),
                bytes => buffers.split_off_mut(..bytes).expect("the scratch has each buffer"),
            };
            if fresh > start {
                buffer.copy_within((start - held[number][0]) * row..(fresh - held[number][0]) * row, 0);
            }
            held[number] = [start, end];
            if fresh < end {
                let plan = layer.plan(&self.cpu, layer.cut(fresh..end).1);
                let (target, skipped) = (
                    &mut buffer[(fresh - start) * row..(end - start) * row],
                    (image * layer.height().output + fresh) * row,
                );
                lend(number, &mut |weights, epilogue| {
                    let mut addends = [Addend::Row(&[]); Epilogue::MOST_ADDENDS];
                    for (own, &addend) in addends.iter_mut().zip(epilogue.addends) {
                        *own = if let Addend::Full(all) = addend {
                            Addend::Full(&all[skipped..])
                        } else {
                            addend
                        };
                    }
                    let epilogue = Epilogue { addends: &addends[..epilogue.addends.len()], ..*epilogue };
                    plan.run(input, weights, target, &epilogue, scratch);
                });
            }
            input = &buffer[..(end - start) * row];
        }
    }
}

impl Layer {
    /// Whether any rows can be computed apart from the others. Products of very few rows or a very long depth are
    /// summed in another order, windows in many pieces take an allocation to plan, and none may lie on padding alone.
    fn divides(&self) -> bool {
        let Geometry { batch, channels, axes: [depth, height, width] } = self.geometry;
        Bands::takes(self.packing)
            && depth == Axis::UNIT
            && [batch, channels, self.filters, height.input, height.output].iter().all(|&size| size > 0)
            && width.output >= 8
            && (width.dilation == 1 && self.groups == 1 || self.packing == Packing::Depthwise)
            && channels * self.geometry.taps() < 1 << 14
            && height.padding.iter().all(|&padding| padding < self.reach(1))
    }

    fn height(&self) -> Axis {
        self.geometry.axes[1]
    }

    fn row_bytes(&self) -> usize {
        self.geometry.axes[2].output * self.filters * size_of::<f32>()
    }

    /// The rows of the padded input that so many rows of the output span.
    fn reach(&self, rows: usize) -> usize {
        let Axis { kernel, stride, dilation, .. } = self.height();
        (rows - 1) * stride + (kernel - 1) * dilation + 1
    }

    /// The rows of the input that these rows of the output read, and the axis that leads from those to these.
    fn cut(&self, rows: Range<usize>) -> (Range<usize>, Axis) {
        let height = self.height();
        if rows.is_empty() {
            return (0..0, height);
        }
        let (top, before) = (rows.start * height.stride, height.padding[0]);
        let bottom = top + self.reach(rows.len());
        let inside = top.saturating_sub(before)..(bottom - before).min(height.input);
        let padding = [before.saturating_sub(top), bottom - before - inside.end];
        (inside.clone(), Axis { input: inside.len(), output: rows.len(), padding, ..height })
    }

    fn plan(&self, cpu: &Cpu, height: Axis) -> Convolution {
        let [depth, _, width] = self.geometry.axes;
        let geometry = Geometry { batch: 1, axes: [depth, height, width], ..self.geometry };
        Convolution::new(
            &cpu.one_thread(),
            DType::F32,
            geometry,
            self.filters,
            self.groups,
            Weights::Packed(self.packing),
        )
    }
}
