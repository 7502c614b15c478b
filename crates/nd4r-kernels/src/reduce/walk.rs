//! Takes a fold over any axes of any layout, one tile at a time.
//!
//! The elements of each output are cut into blocks, whose totals are joined in a binary tree that depends on
//! their number alone. Threads take whole outputs or whole subtrees, so they change no rounding.

use std::ops::Range;

use nd4r_indexing::{Dims, Layout, copy};
use nd4r_types::{DType, converter};

use super::fold::{Fold, Tile};
use crate::{Chunks, Cpu, Isa};

/// The elements that make a task worth handing to a thread.
const TASK: usize = 16 << 10;
/// The most outputs in one tile.
const WIDTH: usize = 2048;
/// The most elements that are gathered at once.
const GATHERED: usize = 4096;
/// The bytes of the widest vector, which is also the alignment of scratch space.
const VECTOR: usize = 64;

/// What a walk must know of the folds that it takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demands {
    /// The type of the elements in memory.
    pub(super) stored: DType,
    /// The type that they are folded in.
    pub(super) folded: DType,
    /// The bytes of one total.
    pub(super) total_size: usize,
    pub(super) visit: Visit,
}

/// The order in which an output's elements are visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visit {
    /// Whichever is fastest, in a tree.
    Pairwise,
    /// Row-major order, with each block resuming from the one before.
    Forward,
    /// The reverse of that.
    Backward,
}

/// How one layout is reduced.
#[derive(Clone, Debug)]
pub(super) struct Walk {
    pub(super) demands: Demands,
    /// The number of elements that go into each output.
    pub(super) count: usize,
    outputs: usize,
    source: Source,
    /// See [`Tile::in_rows`].
    in_rows: bool,
    /// The outputs in a tile, and the elements of each.
    width: usize,
    block: usize,
    /// The elements of each output that one task takes.
    slab: usize,
}

#[derive(Clone, Debug)]
enum Source {
    /// Tiles are read where they lie. `firsts` has the first element of each output, and `step` leads to the
    /// next.
    Direct { firsts: Layout, step: isize },
    /// Tiles are copied from this layout, which is a matrix of outputs by elements or its transpose.
    Gathered(Layout),
}

/// Folds the elements of some outputs: it takes the fold and the parameters, and writes the totals.
pub(super) type Pass<'a> = dyn FnMut(&Fold, &[u8], &mut [u8]) + 'a;

impl Walk {
    /// Bit `i` of `reduced` says whether axis `i` is reduced. The outputs come in the layout's own
    /// [order](Layout::order).
    pub(super) fn new(layout: &Layout, reduced: u64, demands: Demands, threads: usize) -> Self {
        let (mut outputs, mut count) = (1, 1);
        for (axis, &size) in layout.shape().iter().enumerate() {
            *if reduced >> axis & 1 == 1 { &mut count } else { &mut outputs } *= size;
        }
        let as_stored = demands.stored == demands.folded;
        let is_flat = layout.offset() == 0 && layout.is_contiguous();
        let (source, in_rows) = if layout.is_empty() {
            let firsts = Layout::new(&[outputs], &[0], 0).expect("the outputs have a shape");
            (Source::Direct { firsts, step: 1 }, true)
        } else if outputs == 1 && as_stored && demands.visit != Visit::Backward && is_flat {
            (Source::Direct { firsts: Layout::scalar(), step: 1 }, true)
        } else {
            Source::of(layout, reduced, demands.visit, as_stored)
        };
        let block = match (in_rows, &source) {
            // Complex numbers are folded in a single chain.
            (true, _) if demands.folded.is_complex() && demands.visit == Visit::Pairwise => 128,
            (true, Source::Direct { .. }) if demands.visit == Visit::Pairwise => 8192,
            (true, _) => 2048,
            (false, _) if outputs <= 32 => 128,
            (false, _) => 32,
        };
        let width = if in_rows && outputs > 1 { (TASK / count.max(1)).clamp(1, WIDTH) } else { WIDTH };
        let width = width.min(outputs).max(1);
        let mut slab = count;
        if threads > 1 && outputs < 4 * threads * width {
            let least = (count / (16 * threads)).max(TASK / width);
            slab = slab.min(block * least.div_ceil(block).next_power_of_two());
        }
        Self { demands, count, outputs, source, in_rows, width, block, slab }
    }

    /// The bytes of scratch space that [`run`](Self::run) takes.
    pub(super) fn scratch(&self, cpu: &Cpu) -> usize {
        let depth = if self.count <= self.block { 0 } else { (self.count / self.block).ilog2() as usize + 1 };
        let task = depth * self.line() + 2 * self.buffer();
        if self.slab < self.count {
            (2 + self.count.div_ceil(self.slab)) * self.line() + cpu.scratch_for(task)
        } else {
            cpu.scratch_for(2 * self.line() + task)
        }
    }

    /// The bytes that hold the totals or the parameters of one tile.
    fn line(&self) -> usize {
        let padding = if self.in_rows { 0 } else { VECTOR };
        (self.width * self.demands.total_size + padding).next_multiple_of(VECTOR)
    }

    /// The bytes that hold a gathered tile, before or after its conversion.
    fn buffer(&self) -> usize {
        let Demands { stored, folded, .. } = self.demands;
        match self.source {
            Source::Direct { .. } => 0,
            Source::Gathered(_) => {
                let elements = GATHERED.min(self.outputs * self.count);
                (elements * stored.size().max(folded.size()) + VECTOR).next_multiple_of(VECTOR)
            }
        }
    }

    /// Calls `finish` for each stretch of `output`, whose elements take `size` bytes. It gets the means to
    /// make passes over the input, room for parameters and for totals, and the stretch.
    pub(super) fn run(
        &self,
        cpu: &Cpu,
        input: &[u8],
        (output, size): (&mut [u8], usize),
        mut scratch: &mut [u8],
        finish: impl Fn(&mut Pass<'_>, [&mut [u8]; 2], &mut [u8]) + Sync,
    ) {
        let (isa, line) = (cpu.isa(), self.line());
        let outputs_of = |number: usize| number * self.width..self.outputs.min((number + 1) * self.width);
        if self.slab == self.count {
            let task = |number, output: &mut [u8], mut scratch: &mut [u8]| {
                let room = [carve(&mut scratch, line), carve(&mut scratch, line)];
                let pass = &mut |fold: &Fold, parameters: &[u8], totals: &mut [u8]| {
                    let job = Job { walk: self, isa, input, fold, parameters, outputs: outputs_of(number) };
                    job.tree(0..self.count, totals, scratch);
                };
                finish(pass, room, output);
            };
            return match self.outputs <= self.width {
                true => task(0, output, scratch),
                false => cpu.for_each_with(Chunks::new(output, self.width * size), scratch, task),
            };
        }
        let slabs = self.count.div_ceil(self.slab);
        let [parameters, totals, parts] = [1, 1, slabs].map(|lines| carve(&mut scratch, lines * line));
        for (number, output) in output.chunks_mut(self.width * size).enumerate() {
            let pass = &mut |fold: &Fold, parameters: &[u8], totals: &mut [u8]| {
                let job = Job { walk: self, isa, input, fold, parameters, outputs: outputs_of(number) };
                cpu.for_each_with(Chunks::new(parts, line), scratch, |slab, part, scratch| {
                    job.tree(slab * self.slab..self.count.min((slab + 1) * self.slab), part, scratch);
                });
                for level in 0..slabs.next_power_of_two().ilog2() {
                    for pair in
                        parts.chunks_mut(line << (level + 1)).filter(|pair| pair.len() > line << level)
                    {
                        let (earlier, later) = pair.split_at_mut(line << level);
                        job.merge(earlier, later);
                    }
                }
                totals.copy_from_slice(&parts[..line]);
            };
            finish(pass, [&mut *parameters, &mut *totals], output);
        }
    }
}

fn carve<'a>(scratch: &mut &'a mut [u8], bytes: usize) -> &'a mut [u8] {
    scratch.split_off_mut(..bytes).expect("the walk asked for this much scratch")
}

impl Source {
    /// Also says whether tiles are in rows.
    fn of(layout: &Layout, reduced: u64, visit: Visit, as_stored: bool) -> (Self, bool) {
        type Axes = Dims<(usize, isize)>;
        let (order, mut offset) = (layout.order(), layout.offset());
        let (mut kept, mut folded) = (Axes::new(), Axes::new());
        let push = |axes: &mut Axes, size: usize, stride: isize| match axes.last_mut() {
            _ if size == 1 => {}
            Some(last) if last.1 == stride.wrapping_mul(size as isize) => *last = (last.0 * size, stride),
            _ => axes.push((size, stride)),
        };
        for &axis in order.iter().filter(|&axis| reduced >> axis & 1 == 0) {
            push(&mut kept, layout.shape()[axis], layout.strides()[axis]);
        }
        let visited = (0..layout.rank()).map(|at| if visit == Visit::Pairwise { order[at] } else { at });
        for axis in visited.filter(|axis| reduced >> axis & 1 == 1) {
            let (size, mut stride) = (layout.shape()[axis], layout.strides()[axis]);
            if visit == Visit::Backward || (visit == Visit::Pairwise && stride < 0) {
                (offset, stride) = (offset.wrapping_add_signed(stride * (size as isize - 1)), -stride);
            }
            push(&mut folded, size, stride);
        }
        // Tiles run in the direction of the shorter stride. A broadcast axis has no say.
        let pitch =
            |axes: &Axes| axes.last().map_or(usize::MAX, |last| last.1.unsigned_abs().wrapping_sub(1));
        let in_rows = pitch(&folded) <= pitch(&kept);
        let layout_of = |first: &[(usize, isize)], second: &[(usize, isize)]| {
            let (shape, strides): (Dims<_>, Dims<_>) = first.iter().chain(second).copied().unzip();
            Layout::new(&shape, &strides, offset).expect("these are positions of the input")
        };
        let (outer, inner) = if in_rows { (&kept, &folded) } else { (&folded, &kept) };
        let source = if as_stored && folded.len() <= 1 && inner.last().is_none_or(|last| last.1 == 1) {
            Self::Direct { firsts: layout_of(&kept, &[]), step: folded.first().map_or(1, |axis| axis.1) }
        } else {
            Self::Gathered(layout_of(outer, inner).coalesced())
        };
        (source, in_rows)
    }
}

/// One pass over the elements of some outputs.
struct Job<'a> {
    walk: &'a Walk,
    isa: Isa,
    input: &'a [u8],
    fold: &'a Fold,
    parameters: &'a [u8],
    outputs: Range<usize>,
}

impl Job<'_> {
    fn tree(&self, elements: Range<usize>, totals: &mut [u8], mut scratch: &mut [u8]) {
        let block = self.walk.block;
        if elements.len() <= block {
            return self.leaf(elements, false, totals, scratch);
        }
        if self.walk.demands.visit != Visit::Pairwise {
            for first in elements.clone().step_by(block) {
                self.leaf(first..elements.end.min(first + block), first > elements.start, totals, scratch);
                if self.is_settled(totals) {
                    break;
                }
            }
            return;
        }
        // Blocks are powers of two, so this is a whole number of them.
        let middle = elements.start + elements.len().next_power_of_two() / 2;
        self.tree(elements.start..middle, totals, scratch);
        if self.is_settled(totals) {
            return;
        }
        let later = carve(&mut scratch, self.walk.line());
        self.tree(middle..elements.end, later, scratch);
        self.merge(totals, later);
    }

    /// Whether a single boolean has met the value that it looks for, so that later elements cannot matter.
    fn is_settled(&self, totals: &[u8]) -> bool {
        let flipped = |flag: u8| (self.parameters[0] ^ flag) as i8;
        let sought = flipped(0).max(flipped(1));
        self.walk.demands.folded == DType::Bool && self.outputs.len() == 1 && totals[0] as i8 == sought
    }

    fn merge(&self, totals: &mut [u8], later: &[u8]) {
        let bytes = self.outputs.len() * self.walk.demands.total_size;
        (self.fold.merge)(&mut totals[..bytes], &later[..bytes]);
    }

    fn leaf(&self, elements: Range<usize>, resumes: bool, totals: &mut [u8], mut scratch: &mut [u8]) {
        let &Walk { in_rows, demands: Demands { stored, folded, total_size, .. }, .. } = self.walk;
        let mut done = 0;
        let mut fold = |data: &[u8], start, outputs, stride| {
            let tile = Tile { data, start, outputs, elements: elements.clone(), in_rows, stride, resumes };
            let parameters = &self.parameters[done * folded.size()..];
            (self.fold.tile)(self.isa, &tile, parameters, &mut totals[done * total_size..]);
            done += outputs;
        };
        match &self.walk.source {
            &Source::Direct { ref firsts, step } => {
                let skipped = elements.start as isize * step;
                let Some(&pitch) = firsts.strides().last() else {
                    return fold(self.input, firsts.offset().wrapping_add_signed(skipped), 1, step);
                };
                for (first, outputs) in firsts.runs(self.outputs.clone()) {
                    let stride = if in_rows { pitch } else { step };
                    fold(self.input, first.wrapping_add_signed(skipped), outputs, stride);
                }
            }
            Source::Gathered(layout) => {
                let [buffer, spare] = [(); 2].map(|()| carve(&mut scratch, self.walk.buffer()));
                let reader = Reader { input: self.input, layout, stored, wanted: folded };
                let group = GATHERED / elements.len();
                for first in self.outputs.clone().step_by(group) {
                    let outputs = first..self.outputs.end.min(first + group);
                    let (mut lines, part, full) = match in_rows {
                        true => (outputs.clone(), elements.clone(), self.walk.count),
                        false => (elements.clone(), outputs.clone(), self.walk.outputs),
                    };
                    // Lines that are broadcast from a single one are read once.
                    let repeats = layout.strides().first() == Some(&0) && layout.shape()[1..] == [full];
                    if repeats {
                        lines.end = lines.start + 1;
                    }
                    let bytes = part.len() * folded.size();
                    let target = &mut buffer[..lines.len() * bytes];
                    // Whole lines follow each other in the layout.
                    let piece = if part.len() == full { target.len() } else { bytes };
                    for (line, target) in lines.zip(target.chunks_exact_mut(piece)) {
                        reader.read(line * full + part.start, target, spare);
                    }
                    fold(buffer, 0, outputs.len(), if repeats { 0 } else { part.len() as isize });
                }
            }
        }
    }
}

/// Copies stretches out of a coalesced layout, converting them.
pub(crate) struct Reader<'a> {
    pub(crate) input: &'a [u8],
    pub(crate) layout: &'a Layout,
    pub(crate) stored: DType,
    pub(crate) wanted: DType,
}

impl Reader<'_> {
    /// Fills `target` from element `first` on. `spare` must have room for as many stored elements.
    pub(crate) fn read(&self, first: usize, target: &mut [u8], spare: &mut [u8]) {
        let &Self { input, layout, stored, wanted } = self;
        if stored == wanted {
            return copy::read(stored.size(), input, layout, first, target);
        }
        let bytes = target.len() / wanted.size() * stored.size();
        if layout.strides() == [1] {
            return converter(stored, wanted)(
                &input[(layout.offset() + first) * stored.size()..][..bytes],
                target,
            );
        }
        copy::read(stored.size(), input, layout, first, &mut spare[..bytes]);
        converter(stored, wanted)(&spare[..bytes], target);
    }
}
