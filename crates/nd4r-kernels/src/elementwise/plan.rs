//! Compiles a chain of functions into a list of loops over registers that fit in the L1 cache.

use nd4r_indexing::Layout;
use nd4r_types::DType;
use smallvec::SmallVec;

use super::{
    Func, casts,
    loops::{CHUNK, Kernel, pattern},
    table,
};

/// The size of a register: long enough to hide the cost of a call, and short enough for a dozen to fit in L1.
const REGISTER: usize = 2048;

/// A chain of functions, ready to run block by block. A [`Planner`] makes it.
///
/// ```
/// use bytemuck::{cast_slice, cast_slice_mut};
/// use nd4r_kernels::{Cpu, elementwise::{Access, Func, Planner}};
/// use nd4r_types::DType;
///
/// let mut planner = Planner::default();
/// let x = planner.input(DType::F32, Access::Dense);
/// let one = planner.constant(DType::F32, &1f32.to_ne_bytes());
/// let sum = planner.apply(Func::Add, &[x, one]).expect("floats can be added");
/// let plan = planner.finish(&[sum], 2);
///
/// let (cpu, mut y) = (Cpu::serial(), [0f32; 2]);
/// let mut scratch = vec![0u64; plan.scratch(&cpu) / 8];
/// let inputs = [cast_slice(&[1f32, 2.0])].into_iter();
/// plan.run(&cpu, 2, inputs, &mut [cast_slice_mut(&mut y)], &[], cast_slice_mut(&mut scratch));
/// assert_eq!(y, [2.0, 3.0]);
/// ```
#[derive(Debug)]
pub struct Plan {
    /// In the order of evaluation, which starts with the inputs.
    pub(super) values: Values,
    pub(super) inputs: usize,
    /// The value that is written to each output.
    pub(super) outputs: SmallVec<[Slot; 4]>,
    /// The elements in a register, a multiple of the chunk.
    pub(super) block: usize,
    /// The bytes of all registers, a multiple of 64.
    pub(super) registers: usize,
    /// Whether whole chunks pass through no register, so that a block may have any length.
    pub(super) streams: bool,
    picos: usize,
}

impl Plan {
    /// The type of each output.
    #[inline]
    pub fn output_types(&self) -> impl Iterator<Item = DType> {
        self.outputs.iter().map(|slot| self.values[slot.0 as usize].dtype)
    }

    /// Roughly how long one core takes over `len` elements, in nanoseconds.
    #[inline]
    pub fn nanos(&self, len: usize) -> usize {
        self.picos.saturating_mul(len) / 1000
    }
}

/// How an input's elements are found, in the order in which the outputs are written.
#[derive(Debug)]
pub enum Access {
    /// They follow each other.
    Dense,
    /// There is one for all.
    Single,
    /// They follow each other, and start again after this many.
    Cyclic(usize),
    /// They are those of a [coalesced](Layout::coalesced) layout, in row-major order.
    Strided(Box<Layout>),
}

impl Access {
    /// The cheapest way to read a [rebased](Layout::rebased) layout in row-major order.
    pub fn of(layout: &Layout) -> Self {
        let layout = layout.coalesced();
        match *layout.strides() {
            [1] => Self::Dense,
            [0] => Self::Single,
            [0, 1] if layout.shape()[1] <= REGISTER / 4 => Self::Cyclic(layout.shape()[1]),
            _ => Self::Strided(Box::new(layout)),
        }
    }
}

/// A value of one [`Planner`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(pub(super) u32);

type Values = SmallVec<[Value; 3]>;

#[derive(Debug)]
pub(super) struct Value {
    pub(super) source: Source,
    pub(super) dtype: DType,
    /// The bytes of an element.
    pub(super) size: u8,
    /// What it is computed from.
    pub(super) operands: [Slot; 3],
    /// The last value that reads it.
    pub(super) last_use: Slot,
    /// The output in which it is computed.
    pub(super) output: Option<u32>,
    /// Where its register starts, in bytes.
    pub(super) register: usize,
}

#[derive(Debug)]
pub(super) enum Source {
    Input(Access),
    /// As many copies as fill 16 bytes.
    Constant([u8; 16]),
    Loop(Kernel),
    /// The conversion, and the size of the operand's elements.
    Cast(DType),
}

impl Source {
    #[inline]
    fn is_computed(&self) -> bool {
        matches!(self, Self::Loop(_) | Self::Cast(..))
    }
}

/// Builds a [`Plan`]. Its methods panic on a slot that it did not give out.
#[derive(Debug, Default)]
pub struct Planner {
    values: Values,
    inputs: usize,
}

impl Planner {
    /// The next input.
    ///
    /// # Panics
    /// If anything but inputs came before, or a cycle is longer than [`Access::of`] makes them.
    #[inline]
    pub fn input(&mut self, dtype: DType, access: Access) -> Slot {
        assert_eq!(self.inputs, self.values.len(), "inputs come first");
        assert!(!matches!(access, Access::Cyclic(period) if period > REGISTER), "the period is too long");
        self.inputs += 1;
        self.push(Source::Input(access), dtype, [Slot::default(); 3])
    }

    /// The number whose element of `dtype` is at the start of `bytes`.
    #[inline]
    pub fn constant(&mut self, dtype: DType, bytes: &[u8]) -> Slot {
        self.push(Source::Constant(pattern(&bytes[..dtype.size()])), dtype, [Slot::default(); 3])
    }

    /// `value` converted to `to`.
    #[inline]
    pub fn cast(&mut self, value: Slot, to: DType) -> Slot {
        if self.dtype(value) == to { value } else { self.convert(value, to) }
    }

    /// `func` of `operands`, or `None` if it is not defined for them. A 16-bit float is computed as `f32`
    /// and rounded at once, so a chain gives what its functions give one by one.
    pub fn apply(&mut self, func: Func, operands: &[Slot]) -> Option<Slot> {
        let dtype = self.dtype(*operands.last()?);
        let wanted = |position| if func == Func::Select && position == 0 { DType::Bool } else { dtype };
        let typed = operands.iter().enumerate().all(|(position, &slot)| self.dtype(slot) == wanted(position));
        if !typed || operands.len() != func.arity() {
            return None;
        }
        let find = |dtype| Some((dtype, table::kernel(func, dtype)?));
        let (computed, kernel) = find(dtype).or_else(|| find(dtype.computed_as()))?;
        let mut given = [Slot::default(); 3];
        for (slot, &operand) in given.iter_mut().zip(operands) {
            *slot = if computed == dtype { operand } else { self.convert(operand, computed) };
        }
        let operands = table::order(func).map(|position| given[position]);
        let result = self.push(Source::Loop(kernel), func.gives(computed), operands);
        Some(self.cast(result, func.gives(dtype)))
    }

    /// Whether [`apply_pair`](Self::apply_pair) has a loop for these functions of `dtype`.
    pub fn has_pair(inner: Func, outer: Func, dtype: DType) -> bool {
        table::pair(inner, outer, false, dtype).is_some()
    }

    /// `outer(inner(a, b), c)` in one loop, or with `reversed`, `outer(c, inner(a, b))`. `None` if there is none.
    pub fn apply_pair(
        &mut self,
        inner: Func,
        outer: Func,
        reversed: bool,
        operands: [Slot; 3],
    ) -> Option<Slot> {
        let dtype = self.dtype(operands[0]);
        let kernel = table::pair(inner, outer, reversed, dtype)
            .filter(|_| operands.iter().all(|&slot| self.dtype(slot) == dtype))?;
        Some(self.push(Source::Loop(kernel), dtype, operands))
    }

    /// The type of a value.
    #[inline]
    pub fn dtype(&self, value: Slot) -> DType {
        self.values[value.0 as usize].dtype
    }

    /// The plan that writes `outputs`, with registers sized for runs of about `len` elements.
    pub fn finish(mut self, outputs: &[Slot], len: usize) -> Plan {
        let mut written = SmallVec::new();
        for (output, &(mut slot)) in (0..).zip(outputs) {
            let value = &self.values[slot.0 as usize];
            if !value.source.is_computed() || value.output.is_some() {
                slot = self.convert(slot, value.dtype);
            }
            self.values[slot.0 as usize].output = Some(output);
            written.push(slot);
        }
        let (mut widest, mut picos, mut streams) = (4, 0, true);
        for Value { source, dtype, output, .. } in &self.values {
            let (work, direct) = match source {
                Source::Constant(_) | Source::Input(Access::Single) => (0, true),
                Source::Input(Access::Dense) => (table::read_picos(*dtype), true),
                Source::Input(Access::Cyclic(_)) => (0, false),
                Source::Input(Access::Strided(_)) => (500, false),
                Source::Loop(kernel) => (kernel.picos as usize, output.is_some()),
                Source::Cast(..) => (300, output.is_some()),
            };
            (widest, picos, streams) = (dtype.size().max(widest), picos + work, streams && direct);
        }
        let block = (REGISTER >> widest.ilog2()).min(len).max(1).next_multiple_of(CHUNK);
        let registers = self.assign_registers(block, widest);
        let streams = streams && outputs.len() == 1;
        Plan { values: self.values, inputs: self.inputs, outputs: written, block, registers, streams, picos }
    }

    /// Computed values take over the registers of those that are no longer needed. Returns the total size.
    fn assign_registers(&mut self, block: usize, widest: usize) -> usize {
        let (values, mut free, mut end) = (&mut self.values[..], SmallVec::<[usize; 8]>::new(), 0);
        for index in 0..values.len() {
            let Value { source, operands, .. } = &values[index];
            let (computed, operands) = (source.is_computed(), *operands);
            let len = match source {
                Source::Constant(_) | Source::Input(Access::Single) => CHUNK,
                Source::Input(Access::Cyclic(period)) => block + period.next_multiple_of(CHUNK),
                _ => block,
            };
            let reused = if computed { free.pop() } else { None };
            values[index].register = reused.unwrap_or_else(|| {
                let start = end;
                end = len
                    .checked_mul(widest)
                    .and_then(|size| size.checked_add(end))
                    .expect("registers fit in memory");
                start
            });
            for operand in operands.iter().filter(|_| computed) {
                let Value { source, last_use, register, .. } = &values[operand.0 as usize];
                if last_use.0 as usize == index && source.is_computed() && !free.contains(register) {
                    free.push(*register);
                }
            }
        }
        end
    }

    fn convert(&mut self, value: Slot, to: DType) -> Slot {
        let from = self.dtype(value);
        if let Source::Constant(bytes) = self.values[value.0 as usize].source
            && from != to
        {
            let mut converted = [0; 16];
            nd4r_types::Scalar::read(from, &bytes, 0).write(to, &mut converted, 0);
            return self.constant(to, &converted);
        }
        self.push(casts::kernel(from, to).map_or(Source::Cast(from), Source::Loop), to, [value; 3])
    }

    #[inline]
    fn push(&mut self, source: Source, dtype: DType, operands: [Slot; 3]) -> Slot {
        let slot = Slot(self.values.len().try_into().expect("a plan has fewer than 2^32 values"));
        if source.is_computed() {
            operands.iter().for_each(|operand| self.values[operand.0 as usize].last_use = slot);
        }
        self.values.push(Value {
            source,
            dtype,
            size: dtype.size() as u8,
            operands,
            last_use: slot,
            output: None,
            register: 0,
        });
        slot
    }
}
