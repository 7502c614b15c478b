//! Exact products and convolutions of 8-bit integers with zero points.
//!
//! The driver multiplies the bytes as they are, as [quads](super::quads). The zero points follow from
//! `Σ(x - a)(w - b) = Σxw - a Σ(w - b) - b Σx`, whose last two terms are addends of the epilogue.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bytemuck::{cast_slice, cast_slice_mut};
use nd4r_indexing::Layout;
use nd4r_types::DType;

use super::{
    Addend, Epilogue, LINE, Product, Right, Target, dots,
    list::List,
    packed_bytes,
    plan::Loops,
    quads::{self, Stretch},
};
use crate::{
    Chunks, Cpu,
    window::{Axis, Geometry, filter_matrix, windows},
};

const QUAD: usize = 4;
const LANES: usize = LINE / QUAD;

/// Turns a signed byte into the unsigned one that is 128 greater, and back.
const FLIP: u8 = 0x80;

/// The sizes of 8-bit weights `[filters, channels, kernel...]`. The columns of a matrix are filters of one tap.
#[derive(Clone, Copy, Debug)]
pub struct Filters {
    count: usize,
    groups: usize,
    /// Of one group.
    channels: usize,
    taps: usize,
}

impl Filters {
    /// The sizes of weights of this shape, whose filters divide into `groups`.
    pub fn new(shape: &[usize], groups: usize) -> Self {
        Self { count: shape[0], groups, channels: shape[1], taps: shape[2..].iter().product() }
    }

    /// The size of the packed weights: the panels, the sum of each of their columns, and a line that holds the
    /// largest magnitude. It saturates.
    pub fn packed_bytes(self) -> usize {
        packed_bytes(DType::I32, self.groups, self.quads() + 1, self.count / self.groups).saturating_add(LINE)
    }

    /// Packs weights of `dtype`, which is `U8` or `I8`. The result is the same for every instruction set.
    ///
    /// # Panics
    /// If the buffers do not fit the sizes.
    pub fn pack(self, cpu: &Cpu, dtype: DType, layout: &Layout, source: &[u8], target: &mut [u8]) {
        let (matrix, per_group) = (filter_matrix(layout, self.groups), self.count / self.groups);
        let (flip, step) = (if dtype == DType::U8 { FLIP } else { 0 }, layout.strides()[0]);
        let (target, last) = target.split_at_mut(self.packed_bytes() - LINE);
        let ((panels, sums), largest) = (target.split_at_mut(self.panel_bytes()), AtomicU8::new(0));
        cpu.for_each(
            (Chunks::new(panels, self.quads() * LINE), Chunks::new(sums, LINE)),
            |number, (panel, sums)| {
                let (group, first) =
                    (number / per_group.div_ceil(LANES), number % per_group.div_ceil(LANES) * LANES);
                let start = matrix.start as isize + (group * per_group + first) as isize * step;
                let (lines, mut totals) = (panel.as_chunks_mut::<LINE>().0, [0i32; LANES]);
                lines.fill([0; LINE]);
                for (tap, lines) in lines.chunks_mut(self.channels.div_ceil(QUAD).max(1)).enumerate() {
                    let start = start + matrix.depth.offset(tap * self.channels);
                    for channel in 0..self.channels {
                        let (line, start) =
                            (&mut lines[channel / QUAD], start + channel as isize * layout.strides()[1]);
                        for column in 0..LANES.min(per_group - first) {
                            let weight = source[(start + column as isize * step) as usize] ^ flip;
                            line[column * QUAD + channel % QUAD] = weight;
                            totals[column] = totals[column].wrapping_add((weight as i8).into());
                        }
                    }
                }
                sums.copy_from_slice(cast_slice(&totals));
                largest.fetch_max(
                    panel.iter().fold(0, |most, &byte| most.max((byte as i8).unsigned_abs())),
                    Relaxed,
                );
            },
        );
        last.fill(largest.into_inner());
    }

    /// The depth, with the channels of each tap padded to whole quads.
    fn quads(self) -> usize {
        self.channels.div_ceil(QUAD) * self.taps
    }

    fn panel_bytes(self) -> usize {
        packed_bytes(DType::I32, self.groups, self.quads(), self.count / self.groups)
    }
}

/// What the bytes of an [`IntegerProduct`] stand for.
#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    /// Whether the input is `i8` and not `u8`.
    pub signed_input: bool,
    /// The same for the weights, before they were packed.
    pub signed_weights: bool,
    /// Whether the weights' zero points are known to be 0 if they are signed, or else 128. That is faster.
    pub symmetric: bool,
    /// Whether the sums are scaled into `f32`. They are `i32` otherwise, and wrap.
    pub scaled: bool,
}

/// The operands of an [`IntegerProduct`]. Each list has one entry for all filters, or one for each.
#[derive(Clone, Copy, Debug)]
pub struct Codes<'a> {
    /// Dense, with its channels last.
    pub input: &'a [u8],
    /// What [`Filters::pack`] has made.
    pub weights: &'a [u8],
    /// The zero point of the input.
    pub input_zero: u8,
    /// The zero points of the weights.
    pub weight_zeros: &'a [u8],
    /// The scale of the input, if the sums are scaled.
    pub input_scale: f32,
    /// The scales of the weights, likewise.
    pub weight_scales: &'a [f32],
}

/// A planned convolution of 8-bit integers into a channels-last output. A matrix product is one whose images
/// have a single pixel.
pub struct IntegerProduct {
    geometry: Geometry,
    filters: Filters,
    meaning: Meaning,
    product: Product,
    /// Sums each window of the input, unless the weights are symmetric.
    window_sums: Option<Product>,
}

impl IntegerProduct {
    /// Plans it on `cpu`.
    pub fn new(cpu: &Cpu, geometry: Geometry, filters: Filters, meaning: Meaning) -> Self {
        let channels = filters.groups * filters.channels.div_ceil(QUAD);
        let plan = |columns, factor| {
            let (left, right) =
                (windows(&Geometry { channels, ..geometry }, filters.groups), Right::Packed { columns });
            let product = Product::with_target(cpu, DType::F32, left, right, Target::SideBySide);
            let depth_block = product.depth.div_ceil(product.depth.div_ceil(quads::MOST_QUADS).max(1)).max(1);
            // Packed weights are never multiplied as dots.
            let loops = &Loops { strip: quads::multiply, dots: dots::multiply::<f32> };
            Product { loops, depth_block, splits: 1, factor, ..product }
        };
        let factor = meaning.scaled.then_some(1 + usize::from(!meaning.symmetric));
        let window_sums = (!meaning.symmetric).then(|| plan(1, None));
        Self {
            geometry,
            filters,
            meaning,
            product: plan(filters.count / filters.groups, factor),
            window_sums,
        }
    }

    /// The scratch bytes that [`run`](Self::run) needs, if the activation needs `activation`. It saturates.
    pub fn scratch(&self, activation: usize) -> usize {
        let lines = self
            .pieces()
            .into_iter()
            .fold(0, |lines: usize, bytes| lines.saturating_add(bytes.div_ceil(LINE)));
        lines.saturating_mul(LINE).saturating_add(self.product.scratch(activation))
    }

    /// Writes the product to `out`, through `epilogue`, whose addends have the type of the output.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes, or `scratch` is not aligned for `i32`.
    pub fn run(&self, operands: Codes<'_>, out: &mut [u8], epilogue: &Epilogue<'_>, mut scratch: &mut [u8]) {
        let Self { filters, meaning, product: Product { ref cpu, .. }, .. } = *self;
        if out.is_empty() {
            return;
        }
        let [copy, offsets, factors, ones, sums, cross] = self.pieces().map(|bytes| {
            &mut scratch
                .split_off_mut(..bytes.next_multiple_of(LINE))
                .expect("the scratch space is too short")[..bytes]
        });
        let zero = operands.input_zero ^ self.flip();
        let x = if copy.is_empty() { operands.input } else { self.spread(operands.input, zero, copy) };
        let flip = if meaning.signed_weights { 0 } else { FLIP };
        let weight_zero = |filter| i32::from((entry(operands.weight_zeros, filter) ^ flip) as i8);
        let (panels, totals) = operands.weights.split_at(filters.panel_bytes());
        let (per_group, depth) = (filters.count / filters.groups, (filters.channels * filters.taps) as i32);
        let stretch = Stretch::may_pay(cpu, self.geometry.places(), per_group * filters.taps).then(|| {
            let largest = operands.weights[filters.packed_bytes() - 1];
            Stretch::find(cpu, x, zero, filters.channels.div_ceil(QUAD), largest)
        });
        let product = Product { stretch: stretch.flatten(), ..self.product.clone() };
        let zero = if quads::takes_signed(cpu.isa()) { i32::from(zero as i8) } else { i32::from(zero) };
        let totals = totals.chunks(per_group.next_multiple_of(LANES) * QUAD).map(|group| group.as_chunks().0);
        for (group, (offsets, totals)) in
            cast_slice_mut::<_, i32>(offsets).chunks_mut(per_group).zip(totals).enumerate()
        {
            for (filter, (offset, &total)) in (group * per_group..).zip(offsets.iter_mut().zip(totals)) {
                // Stretches take the zero point off the bytes as they sum them.
                let total = if product.stretch.is_some() { 0 } else { i32::from_ne_bytes(total) };
                *offset = total.wrapping_sub(depth.wrapping_mul(weight_zero(filter))).wrapping_mul(-zero);
            }
        }
        let mut addends = List::<Addend<'_>, { 3 + Epilogue::MOST_ADDENDS }>::new();
        addends.push(Addend::Row(offsets));
        if let Some(window_sums) = &self.window_sums {
            ones.fill(1);
            window_sums.run(x, ones, sums, &Epilogue::default(), scratch);
            let rows = (8 << 10) / filters.count + 1;
            cpu.for_each(
                Chunks::new(cast_slice_mut::<_, i32>(cross), rows * filters.count),
                |task, cross| {
                    let sums = &cast_slice::<_, i32>(sums)[task * rows * filters.groups..];
                    for (place, (terms, sum)) in cross.chunks_mut(per_group).zip(sums).enumerate() {
                        let terms = (place % filters.groups * per_group..).zip(terms);
                        terms.for_each(|(filter, term)| *term = sum.wrapping_mul(-weight_zero(filter)));
                    }
                },
            );
            addends.push(Addend::Full(cross));
        }
        if meaning.scaled {
            for (filter, factor) in cast_slice_mut::<_, f32>(factors).iter_mut().enumerate() {
                *factor = operands.input_scale * entry(operands.weight_scales, filter);
            }
            addends.push(Addend::Row(factors));
        }
        epilogue.addends.iter().for_each(|&addend| addends.push(addend));
        product.run(x, panels, out, &Epilogue { addends: &addends, ..*epilogue }, scratch);
    }

    /// The sizes of what [`run`](Self::run) keeps in scratch space, in the order that it names them.
    fn pieces(&self) -> [usize; 6] {
        let (Geometry { batch, axes, .. }, Filters { count, groups, channels, .. }) =
            (self.geometry, self.filters);
        let in_place = self.flip() == 0
            && channels.is_multiple_of(QUAD)
            && axes.iter().all(|axis| axis.padding == [0; 2]);
        let sizes = axes.iter().map(Axis::padded).chain([batch, groups, channels.next_multiple_of(QUAD)]);
        let copy = sizes.fold(usize::from(!in_place), usize::saturating_mul);
        let [ones, sums, cross] = match self.window_sums {
            Some(_) => [
                self.filters.quads().saturating_mul(groups).saturating_mul(LANES),
                self.geometry.places() * groups,
                self.geometry.places() * count,
            ],
            None => [0; 3],
        };
        [copy, count * QUAD, count * QUAD, ones.saturating_mul(QUAD), sums * QUAD, cross * QUAD]
    }

    /// What turns the input's bytes into those that the inner loop takes.
    fn flip(&self) -> u8 {
        if self.meaning.signed_input == quads::takes_signed(self.product.cpu.isa()) { 0 } else { FLIP }
    }

    /// Copies the input, flipped, with `zero` around each image, and 0 up to a quad after each group.
    fn spread<'a>(&self, x: &[u8], zero: u8, copy: &'a mut [u8]) -> &'a [u8] {
        let ([depth, height, width], Filters { groups, channels, .. }) = (self.geometry.axes, self.filters);
        let (wide, flip) = (channels.next_multiple_of(QUAD), self.flip());
        let (pixel, len) = (groups * wide, width.input * groups * channels);
        let (row, inside) = (width.padded() * pixel, |axis: Axis, at: usize| {
            at.checked_sub(axis.padding[0]).filter(|&at| at < axis.input)
        });
        let per_task = (32usize << 10).div_ceil(row);
        self.product.cpu.for_each(Chunks::new(copy, per_task * row), |task, rows| {
            rows.fill(zero);
            if wide != channels {
                let kept =
                    u32::from_ne_bytes(std::array::from_fn(
                        |byte| if byte < channels % QUAD { zero } else { 0 },
                    ));
                rows.chunks_exact_mut(wide)
                    .for_each(|group| group[wide - QUAD..].copy_from_slice(&kept.to_ne_bytes()));
            }
            for (number, row) in (task * per_task..).zip(rows.chunks_exact_mut(row)) {
                let plane = number / height.padded();
                let (Some(z), Some(y)) =
                    (inside(depth, plane % depth.padded()), inside(height, number % height.padded()))
                else {
                    continue;
                };
                let source =
                    &x[((plane / depth.padded() * depth.input + z) * height.input + y) * len..][..len];
                let (from, to) = if wide == channels { (len.max(1), len.max(1)) } else { (channels, wide) };
                for (source, target) in
                    source.chunks(from).zip(row[width.padding[0] * pixel..].chunks_mut(to))
                {
                    target.iter_mut().zip(source).for_each(|(target, byte)| *target = byte ^ flip);
                }
            }
        });
        copy
    }
}

#[inline(always)]
fn entry<T: Copy>(list: &[T], filter: usize) -> T {
    if let [all] = list { *all } else { list[filter] }
}
