//! Products with constant weights that are mostly zero.

use std::sync::Arc;

use bytemuck::Pod;
use nd4r_indexing::{Layout, Shape, element_count};
use nd4r_kernels::{
    Chunks,
    copy::pack,
    sparse::{Pattern, multiply},
};
use nd4r_memory::{ALIGNMENT, Buffer};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::{Epilogue, matmul_shape};
use crate::{
    Binding, Context, Cpu, Fact, Inferred, Op, Packed, PerOutput, Prepared, Result, Staging, Step, View,
    cost::Work, elements, elements_mut, ensure, invalid,
};

/// What [`MatMul`](super::MatMul) is prepared into when one operand is a constant matrix of `float32` or
/// `float64`, at least half of it is zero, and the sparse kernel is predicted to be faster.
///
/// The zeros still count: they turn an infinity or NaN in the other operand into NaN, as in the dense product.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrunedMatMul {
    /// Whether the weights are input 0, and not input 1. They are compressed by rows there, and else by columns.
    pub left: bool,
    /// The shape of the weights before they were compressed.
    pub shape: [usize; 2],
    /// How many of them are not zero.
    pub entries: usize,
    /// What is done to the product.
    pub epilogue: Epilogue,
}

/// Weights on the right meet this many rows at once, transposed, which then stay in the cache.
const BLOCK: usize = 64;

/// How many weights are looked at before all are counted, which would slow the loading of dense models.
const SAMPLE: usize = 256;

impl PrunedMatMul {
    /// Compresses input 0 or input 1, if that pays for an other operand of the shape `likely`.
    pub(super) fn prepare_if_faster(
        left: bool,
        weights: View<'_>,
        likely: Option<&[usize]>,
        epilogue: &Epilogue,
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let prepare = match (weights.dtype, weights.shape()) {
            (DType::F32, [1..=0x7fff_ffff, 1..=0x7fff_ffff]) => Self::prepare_as::<f32>,
            (DType::F64, [1..=0x7fff_ffff, 1..=0x7fff_ffff]) => Self::prepare_as::<f64>,
            _ => return Ok(None),
        };
        let shape = [weights.shape()[0], weights.shape()[1]];
        prepare(Self { left, shape, entries: 0, epilogue: epilogue.clone() }, weights, likely, context)
    }

    fn prepare_as<T: Pod + PartialEq>(
        mut self,
        weights: View<'_>,
        likely: Option<&[usize]>,
        context: &Context,
    ) -> Result<Option<Prepared>> {
        let (data, dtype, len) = (elements::<T>(weights.bytes), weights.dtype, weights.layout.len());
        // A large prime step does not fall in with the rows, or with a pattern of pruning.
        let zeros = (0..SAMPLE).filter(|at| data[at * 1_000_003 % data.len()] == T::zeroed()).count();
        if zeros < SAMPLE / 4 {
            return Ok(None);
        }
        self.entries = weights.layout.offsets().filter(|&at| data[at] != T::zeroed()).count();
        if self.entries > len / 2 || !self.is_faster(dtype, likely.unwrap_or(&[BLOCK; 2]), context) {
            return Ok(None);
        }
        let [offsets, values, columns] =
            self.sizes(dtype).ok_or_else(|| invalid!("the weights are too large"))?;
        let mut buffer = Buffer::zeroed(offsets + values + columns)?;
        let (offsets, rest) = buffer.split_at_mut(offsets);
        let (values, columns) = rest.split_at_mut(values);
        let lines = if self.left { weights.layout.clone() } else { weights.layout.clone().transposed() };
        compress(data, &lines, elements_mut(offsets), elements_mut(values), elements_mut(columns));
        let packed = vec![Packed { input: self.weights(), dtype: DType::I64, buffer }];
        Ok(Some(Prepared { op: Arc::new(self), packed }))
    }

    fn is_faster(&self, dtype: DType, other: &[usize], context: &Context) -> bool {
        let ([lines, depth], [batches, width]) = (self.lines(), self.widths(other));
        let sizes = if self.left { [batches, lines, depth, width] } else { [1, width, depth, lines] };
        let mut sparse = vec![self.work(dtype, [batches, width])];
        if self.epilogue != Epilogue::default() {
            // The dense kernel takes an epilogue in its stride.
            let results = batches.saturating_mul(width).saturating_mul(lines);
            sparse.push(Work::compute(results / 4, results.saturating_mul(2 * dtype.size())));
        }
        width > 0
            && context.costs().price(&sparse)
                < context.costs().price(&[Work::product(dtype, sizes, !self.left)])
    }

    /// Which input the weights are.
    fn weights(&self) -> usize {
        usize::from(!self.left)
    }

    /// The number of compressed rows or columns, and the length of each.
    fn lines(&self) -> [usize; 2] {
        if self.left { self.shape } else { [self.shape[1], self.shape[0]] }
    }

    /// How many matrices the other operand is, and how many vectors of each meet the weights.
    fn widths(&self, other: &[usize]) -> [usize; 2] {
        let product = |sizes: &[usize]| sizes.iter().copied().fold(1, usize::saturating_mul);
        match (self.left, other) {
            (true, [batch @ .., _, width]) => [product(batch), *width],
            (false, [rows @ .., _]) => [1, product(rows)],
            _ => [1, 1],
        }
    }

    /// The bytes of the offsets, the values and the positions, each padded to whole words.
    fn sizes(&self, dtype: DType) -> Option<[usize; 3]> {
        let bytes =
            |count: usize, size: usize| (count < usize::MAX / 64).then(|| (count * size).next_multiple_of(8));
        Some([bytes(self.lines()[0], 8)? + 8, bytes(self.entries, dtype.size())?, bytes(self.entries, 4)?])
    }

    fn work(&self, dtype: DType, [batches, width]: [usize; 2]) -> Work {
        let ([lines, depth], size) = (self.lines(), dtype.size());
        let product = |width: usize| {
            let work = Work::sparse(dtype, [lines, depth], self.entries, width);
            // The search for values that are not finite.
            work.nanos(depth.saturating_mul(width) / 8)
        };
        if self.left || width == 1 {
            return product(width).repeated(batches);
        }
        // A thread takes a block through the product and the transposes around it, all in its cache.
        let (block, turned) = (product(width.min(BLOCK)), (lines + depth).saturating_mul(width));
        let nanos = block.nanos * width as f32 / width.clamp(1, BLOCK) as f32;
        Work { nanos, ..product(width) }.nanos(turned.saturating_mul(size) / 16)
    }

    fn product_shape(&self, inputs: &[Fact<'_>]) -> Result<Shape> {
        match self.left {
            true => matmul_shape(&self.shape, inputs[1].shape()),
            false => matmul_shape(inputs[0].shape(), &self.shape),
        }
    }

    fn step(&self, inputs: &[Fact<'_>], context: &Context) -> Result<Step> {
        let (other, shape) = (1 - self.weights(), self.product_shape(inputs)?);
        let (dtype, [batches, width]) = (inputs[other].dtype, self.widths(inputs[other].shape()));
        let ([lines, depth], work) = (self.lines(), self.work(dtype, [batches, width]));
        let cpu = context.cpu_for_work(&work).clone();
        let (sizes, entries) = (self.sizes(dtype).expect("`infer` has checked"), self.entries);
        // Threads share the blocks if each gets a few vectors of rows, and else the lines of one block.
        let blocks = width.div_ceil(BLOCK).next_multiple_of(cpu.threads()).max(1);
        let block = width.div_ceil(blocks).next_multiple_of(16).min(width);
        let block = if self.left || width == 1 { 0 } else { block };
        let (outer, cpu) = if (1..width).contains(&block) {
            (cpu.clone(), cpu.one_thread())
        } else {
            (cpu.one_thread(), cpu)
        };
        let [depth_bytes, line_bytes] = [depth, lines].map(|count| count * dtype.size());
        let room = block.saturating_mul(depth_bytes).next_multiple_of(ALIGNMENT);
        let scratch = outer.scratch_for(room.saturating_add(block * line_bytes));
        let step = Step::new(&[shape], move |call| {
            let (x, output) = (call.inputs[other].bytes, &mut *call.outputs[0]);
            let weights = Compressed::of(call.inputs[1 - other].bytes, sizes, entries, dtype);
            if block == 0 {
                let mut matrices = x.chunks(width * depth_bytes).zip(output.chunks_mut(width * line_bytes));
                return matrices.try_for_each(|(x, output)| weights.multiply(&cpu, x, width, output));
            }
            let parts = Chunks::new(output, block * line_bytes);
            outer.try_for_each_with(parts, call.scratch, |number, output, scratch| {
                let (width, (turned, results)) = (output.len() / line_bytes, scratch.split_at_mut(room));
                let x = &x[number * block * depth_bytes..][..width * depth_bytes];
                let (turned, results) = (&mut turned[..x.len()], &mut results[..output.len()]);
                let transpose = |from: &[u8], shape: [usize; 2], to: &mut [u8]| {
                    let layout = Layout::contiguous(&shape)?.transposed();
                    pack(&cpu.one_thread(), from, dtype, &layout, to, dtype);
                    Ok(())
                };
                transpose(x, [width, depth], turned)?;
                weights.multiply(&cpu, turned, width, results)?;
                transpose(results, [lines, width], output)
            })
        })?;
        Ok(step.with_scratch(scratch).with_work(work))
    }
}

impl Op for PrunedMatMul {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let (mut types, weights) = (inputs.to_vec(), self.weights());
        ensure!(
            types.len() >= 2
                && types[weights] == DType::I64
                && matches!(types[1 - weights], DType::F32 | DType::F64),
            "expected compressed weights and an operand of float32 or float64, found {inputs:?}"
        );
        types[weights] = types[1 - weights];
        self.epilogue.types(&types, 2, false)
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (weights, other) = (inputs[self.weights()], inputs[1 - self.weights()]);
        let words = self.sizes(other.dtype).map(|sizes| sizes.iter().sum::<usize>() / 8);
        ensure!(
            element_count(&self.shape)? > 0 && words.is_some_and(|words| weights.shape() == [words]),
            "{:?} is not the shape of {} compressed weights of {:?}",
            weights.shape(),
            self.entries,
            self.shape
        );
        self.epilogue.infer(self.product_shape(inputs)?, inputs)
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let staging = Staging::new(inputs, context).contiguous(0).contiguous(1);
        let product = staging.bind(|inputs| self.step(inputs, context))?;
        if self.epilogue == Epilogue::default() {
            return Ok(product);
        }
        self.epilogue.bind_after(product, inputs[1 - self.weights()].dtype, inputs, shapes, context)
    }

    fn label(&self) -> String {
        self.epilogue.label("PrunedMatMul")
    }
}

/// Sorts what is not zero into the rows of `lines` by counting, in two passes in the order of memory.
fn compress<T: Pod + PartialEq>(
    data: &[T],
    lines: &Layout,
    offsets: &mut [i64],
    values: &mut [T],
    columns: &mut [i32],
) {
    let by_rows = lines.order()[0] == 0;
    let walk = if by_rows { lines.clone() } else { lines.clone().transposed() };
    let entries = || {
        let kept = walk.offsets().enumerate().filter(|&(_, at)| data[at] != T::zeroed());
        kept.map(|(number, at)| {
            let (outer, inner) = (number / walk.shape()[1], number % walk.shape()[1]);
            if by_rows { (outer, inner, data[at]) } else { (inner, outer, data[at]) }
        })
    };
    entries().for_each(|(row, ..)| offsets[row + 1] += 1);
    // Each row's start goes where its end belongs, and filling the row moves it there.
    let mut start = 0;
    offsets.iter_mut().for_each(|offset| start += std::mem::replace(offset, start));
    for (row, column, value) in entries() {
        let entry = offsets[row + 1] as usize;
        (values[entry], columns[entry]) = (value, column as i32);
        offsets[row + 1] += 1;
    }
}

/// The weights as the kernel takes them.
struct Compressed<'a> {
    dtype: DType,
    pattern: Pattern<'a>,
    values: &'a [u8],
}

impl<'a> Compressed<'a> {
    fn of(bytes: &'a [u8], [offsets, values, _]: [usize; 3], entries: usize, dtype: DType) -> Self {
        let (offsets, rest) = bytes.split_at(offsets);
        let (values, columns) = rest.split_at(values);
        let pattern = Pattern { offsets: elements(offsets), columns: elements(&columns[..4 * entries]) };
        Self { dtype, pattern, values: &values[..entries * dtype.size()] }
    }

    fn multiply(&self, cpu: &Cpu, x: &[u8], width: usize, output: &mut [u8]) -> Result<()> {
        multiply(cpu, self.dtype, self.pattern, self.values, x, width, output)
            .map_err(|error| invalid!("{error}"))?;
        match self.dtype {
            DType::F32 => self.spread(elements(x), width, elements_mut(output), f32::is_finite, f32::NAN),
            _ => self.spread(elements(x), width, elements_mut(output), f64::is_finite, f64::NAN),
        }
        Ok(())
    }

    /// Writes NaN wherever a weight that is not stored would have met a value that is not finite.
    fn spread<T: Copy>(
        &self,
        x: &[T],
        width: usize,
        output: &mut [T],
        is_finite: impl Fn(T) -> bool,
        nan: T,
    ) {
        if x.iter().fold(true, |all, &value| all & is_finite(value)) {
            return;
        }
        for lane in 0..width {
            let is_wild = |position: usize| {
                x.get(position.saturating_mul(width).saturating_add(lane)).is_some_and(|&it| !is_finite(it))
            };
            let wild = (0..x.len() / width).filter(|&position| is_wild(position)).count();
            for (row, bounds) in self.pattern.offsets.windows(2).enumerate().filter(|_| wild > 0) {
                let stored = self.pattern.columns.get(bounds[0] as usize..bounds[1] as usize).unwrap_or(&[]);
                if stored.iter().filter(|&&position| is_wild(position as usize)).count() < wild {
                    output[row * width + lane] = nan;
                }
            }
        }
    }
}
