//! Runs a plan over its inputs, a block at a time.

use std::{ops::Range, ptr, slice};

use nd4r_indexing::{Layout, copy};
use nd4r_types::DType;

use super::{
    Access, Plan, casts,
    loops::{Block, CHUNK, Operand, holds, pattern, splat},
    plan::{Source, Value},
};
use crate::{Cpu, Isa};

/// Enough tasks for each thread that one which starts late is not waited for.
const TASKS_PER_THREAD: usize = 8;

/// A shorter task spends too much of its time on finding its operands.
const LEAST_TASK_NANOS: usize = 3000;

impl Plan {
    /// The bytes of scratch space that [`run`](Self::run) needs.
    #[inline]
    pub fn scratch(&self, cpu: &Cpu) -> usize {
        self.ports_size() + self.thread_size() * cpu.threads()
    }

    /// Writes `len` elements to each output. The input of each `(output, input)` pair in `overwritten` is
    /// read from that output instead, and must be [dense](Access::Dense) with elements of the same size.
    ///
    /// # Panics
    /// If the inputs, outputs or scratch space are too few, too short or misaligned.
    #[inline]
    pub fn run<'a>(
        &self,
        cpu: &Cpu,
        len: usize,
        mut inputs: impl Iterator<Item = &'a [u8]>,
        outputs: &mut [&mut [u8]],
        overwritten: &[(usize, usize)],
        scratch: &mut [u8],
    ) {
        if len == 0 {
            return;
        }
        assert!(scratch.len() >= self.scratch(cpu) && scratch.as_ptr().cast::<Port>().is_aligned());
        assert_eq!(outputs.len(), self.outputs.len());
        let (ports, scratch) = scratch.split_at_mut(self.ports_size());
        let (ports, values) = (ports.as_mut_ptr().cast::<Port>(), &self.values[..]);
        // SAFETY: `ports` is aligned and has room for every input and output. All are written before it is
        // read, and they point to slices that stay borrowed until this function returns.
        let ports = unsafe {
            for input in 0..self.inputs {
                let bytes = inputs.next().expect("the plan has more inputs");
                ports.add(input).write(Port {
                    start: bytes.as_ptr().cast_mut(),
                    size: bytes.len(),
                    early: 0,
                });
            }
            for (output, bytes) in (self.inputs..).zip(outputs) {
                ports.add(output).write(Port { start: bytes.as_mut_ptr(), size: bytes.len(), early: 0 });
            }
            slice::from_raw_parts_mut(ports, self.inputs + self.outputs.len())
        };
        for &(output, input) in overwritten {
            let (read, writer) = (&values[input], self.outputs[output].0);
            assert!(read.dtype.size() == values[writer as usize].dtype.size());
            assert!(len == 1 || matches!(read.source, Source::Input(Access::Dense)));
            ports[..self.inputs][input] =
                Port { early: usize::from(writer < read.last_use.0), ..ports[self.inputs + output] };
        }
        for (port, value) in ports.iter().zip(&values[..self.inputs]) {
            port.check(
                value.dtype,
                if matches!(value.source, Source::Input(Access::Dense)) { len } else { 1 },
            );
        }
        for (port, slot) in ports[self.inputs..].iter().zip(&self.outputs) {
            port.check(values[slot.0 as usize].dtype, len);
        }
        let pass = Pass { plan: self, isa: cpu.isa(), ports };
        if cpu.threads() == 1 {
            // SAFETY: the ports were checked for `len` elements, and the scratch space for one thread.
            unsafe { pass.task(0..len, scratch) }
        } else {
            pass.threaded(cpu, len, &mut scratch[..self.thread_size() * cpu.threads()]);
        }
    }

    #[inline]
    fn ports_size(&self) -> usize {
        ((self.inputs + self.outputs.len()) * size_of::<Port>()).next_multiple_of(64)
    }

    /// A thread's scratch space holds the registers, and then where each value is in the current block.
    #[inline]
    fn thread_size(&self) -> usize {
        self.registers + (self.values.len() * size_of::<Operand>()).next_multiple_of(64)
    }
}

/// The bytes of an input or output. It has no padding, since it is kept in scratch space.
#[derive(Clone, Copy)]
struct Port {
    start: *mut u8,
    size: usize,
    /// Not zero for an input that is overwritten before its last use, and must be saved first.
    early: usize,
}

impl Port {
    #[inline(always)]
    fn check(&self, dtype: DType, len: usize) {
        assert!(holds(ptr::slice_from_raw_parts(self.start, self.size), dtype, len));
    }

    /// # Safety
    /// The port must be an input that is not being written.
    #[inline(always)]
    unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: it was made from a slice that is still borrowed.
        unsafe { slice::from_raw_parts(self.start, self.size) }
    }
}

/// One run of a plan, whose ports have been checked.
struct Pass<'a> {
    plan: &'a Plan,
    isa: Isa,
    ports: &'a [Port],
}

// SAFETY: threads write only the elements of their own tasks, and read no others that are being written.
unsafe impl Sync for Pass<'_> {}

impl Pass<'_> {
    fn threaded(&self, cpu: &Cpu, len: usize, scratch: &mut [u8]) {
        let each = (self.plan.nanos(len) / (LEAST_TASK_NANOS * cpu.threads())).clamp(1, TASKS_PER_THREAD);
        let share = len.div_ceil(each * cpu.threads()).next_multiple_of(256);
        cpu.for_each_with(len.div_ceil(share), scratch, |task, (), scratch| {
            // SAFETY: tasks are disjoint and end at `len`, and each thread has an equal share of scratch.
            unsafe { self.task(task * share..len.min((task + 1) * share), scratch) }
        });
    }

    /// # Safety
    /// The ports must hold `elements`, which no other thread may be working on. `scratch` must be aligned
    /// and of the size for one thread.
    unsafe fn task(&self, elements: Range<usize>, scratch: &mut [u8]) {
        let (plan, registers) = (self.plan, scratch.as_mut_ptr());
        let (longest, mut first) = (if plan.streams { usize::MAX } else { plan.block }, elements.start);
        // SAFETY: each value has a register of a block's length, which no live value shares, and the planner
        // checked each loop's operand types. Operands come before their users, so their places are set. A
        // block is either whole chunks inside the ports, or a remainder that is staged in registers.
        unsafe {
            let places = registers.add(plan.registers).cast::<Operand>();
            while first < elements.end {
                let left = elements.end - first;
                let whole = left >= CHUNK;
                let len = if whole { longest.min(left - left % CHUNK) } else { left };
                for (index, value) in plan.values.iter().enumerate() {
                    let (register, size) = (registers.add(value.register), usize::from(value.size));
                    let fresh = first == elements.start;
                    let place = match &value.source {
                        Source::Constant(_) | Source::Input(Access::Single) if !fresh => continue,
                        Source::Constant(pattern) => splat(register, size, *pattern),
                        Source::Input(access) => load(
                            access,
                            &self.ports[index],
                            size,
                            first..first + len,
                            register,
                            fresh.then_some(plan.block),
                        ),
                        Source::Loop(_) | Source::Cast(..) => {
                            let output = value.output.map(|output| {
                                self.ports[plan.inputs + output as usize].start.add(first * size)
                            });
                            let target = output.filter(|_| whole).unwrap_or(register);
                            // Read as they were written, field by field, they need not wait for the cache.
                            let operands = value.operands.map(|slot| {
                                let Operand { start, mask } = &*places.add(slot.0 as usize);
                                Operand { start: ptr::read_volatile(start), mask: ptr::read_volatile(mask) }
                            });
                            self.compute(value, &Block { target, operands, len });
                            if let Some(output) = output.filter(|_| !whole) {
                                ptr::copy_nonoverlapping(register, output, len * size);
                            }
                            Operand::dense(target)
                        }
                    };
                    places.add(index).write(place);
                }
                first += len;
            }
        }
    }

    /// # Safety
    /// The block must be valid for the value.
    #[inline(always)]
    unsafe fn compute(&self, value: &Value, block: &Block) {
        // SAFETY: the caller's promise.
        unsafe {
            match value.source {
                Source::Loop(kernel) => (kernel.run)(self.isa, block),
                Source::Cast(from) => casts::convert(from, value.dtype, block),
                Source::Input(_) | Source::Constant(_) => {}
            }
        }
    }
}

/// Finds an input's `elements`, or brings them into its register. The first block of a task also gives the
/// longest that any can be.
///
/// # Safety
/// The port must have been checked, and the register must be of the size that the planner gives `access`.
#[inline(always)]
unsafe fn load(
    access: &Access,
    port: &Port,
    size: usize,
    elements: Range<usize>,
    register: *mut u8,
    longest: Option<usize>,
) -> Operand {
    let (first, len) = (elements.start, elements.len());
    // SAFETY: the caller's promise. Only dense inputs are overwritten while other threads run.
    unsafe {
        match access {
            Access::Dense if len >= CHUNK && port.early == 0 => Operand::dense(port.start.add(first * size)),
            Access::Dense => {
                ptr::copy_nonoverlapping(port.start.add(first * size), register, len * size);
                Operand::dense(register)
            }
            Access::Single => splat(register, size, pattern(&port.bytes()[..size])),
            Access::Cyclic(period) => {
                if let Some(block) = longest {
                    repeat(
                        &port.bytes()[..period * size],
                        slice::from_raw_parts_mut(register, (block + period) * size),
                    );
                }
                Operand::dense(register.add(first % period * size))
            }
            Access::Strided(layout) => gather(layout, port.bytes(), size, elements, register),
        }
    }
}

/// # Safety
/// `register` must have room for `elements`, rounded up to a chunk.
unsafe fn gather(
    layout: &Layout,
    source: &[u8],
    size: usize,
    elements: Range<usize>,
    register: *mut u8,
) -> Operand {
    let (first, len) = (elements.start, elements.len());
    if let Some((row, step @ (0 | 1))) = layout.axes().next_back()
        && len >= CHUNK
        && row >= len
        && first % row + len <= row
        && let Some((start, _)) = layout.runs(elements).next()
    {
        return match step {
            // SAFETY: the register holds at least a chunk.
            0 => unsafe { splat(register, size, pattern(&source[start * size..][..size])) },
            _ => Operand::dense(source[start * size..][..len * size].as_ptr()),
        };
    }
    // SAFETY: the caller's promise.
    copy::read(size, source, layout, first, unsafe { slice::from_raw_parts_mut(register, len * size) });
    Operand::dense(register)
}

fn repeat(cycle: &[u8], target: &mut [u8]) {
    target[..cycle.len()].copy_from_slice(cycle);
    let mut filled = cycle.len();
    while 0 < filled && filled < target.len() {
        let more = filled.min(target.len() - filled);
        target.copy_within(..more, filled);
        filled += more;
    }
}
