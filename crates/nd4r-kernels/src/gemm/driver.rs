//! Runs a planned product: walks the blocks of the output, and hands strips to the inner loops.
//!
//! It counts in bytes, so one copy serves every element type and instruction set.

use std::ops::Range;

use super::{
    Addend, Axes, Clamp, Epilogue, GROUP, LINE, Product, TILE_ROWS, Target,
    dots::{Dots, HANDFUL},
    list::List,
    pack::pack_block,
    plain,
    plan::{Cut, MOST_ROWS, MOST_SPLITS, Method},
    tile::{Fetch, Panels, Rows, Strip},
};

/// The most segments that a tile sums at once.
const MOST_SEGMENTS: usize = 128;

type Offsets = List<isize, MOST_ROWS>;
type Packer<'a> = &'a (dyn Fn([Range<usize>; 2], &mut [u8]) + Sync);
type Addends = List<Rows, { MOST_SPLITS + Epilogue::MOST_ADDENDS }>;

/// Where the right operand comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Bytes(&'a [u8]),
    /// A function that packs the panels for a depth and some columns. The plan must pack as needed.
    Made(Packer<'a>),
}

impl Product {
    /// Writes the product to `out`, through `epilogue`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes, or the epilogue has too many addends.
    #[inline]
    pub fn run(&self, a: &[u8], b: &[u8], out: &mut [u8], epilogue: &Epilogue<'_>, scratch: &mut [u8]) {
        self.run_from(a, Source::Bytes(b), out, epilogue, scratch);
    }

    pub(crate) fn run_from(
        &self,
        a: &[u8],
        b: Source<'_>,
        out: &mut [u8],
        epilogue: &Epilogue<'_>,
        scratch: &mut [u8],
    ) {
        if self.batches == 0 || self.rows.len == 0 || self.columns.len == 0 {
            return;
        }
        let (row_step, batch_step) = self.check(a, b, out, epilogue);
        let (partial, scratch) = scratch.split_at_mut(self.partial_bytes());
        let out = Rows { start: out.as_mut_ptr(), step: row_step };
        let partial = Rows { start: partial.as_mut_ptr(), step: self.columns.len * self.size };
        let job = Job { plan: self, a, b, out, batch_step, partial, epilogue };
        let blocks = self.blocks();
        if blocks == 1 {
            return job.run(0, scratch);
        }
        self.cpu.for_each_with(blocks.div_ceil(self.blocks_per_task), scratch, |task, (), scratch| {
            let first = task * self.blocks_per_task;
            (first..blocks.min(first + self.blocks_per_task)).for_each(|block| job.run(block, scratch));
        });
        if self.splits > 1 {
            job.add_splits(scratch);
        }
    }

    /// Makes sure that every buffer is long enough, and gives the bytes between the output's rows and matrices.
    #[inline]
    fn check(&self, a: &[u8], b: Source<'_>, out: &[u8], epilogue: &Epilogue<'_>) -> (usize, usize) {
        let bytes =
            |counts: &[usize]| counts.iter().fold(self.size, |bytes, &count| bytes.saturating_mul(count));
        let (batches, m, n) = (self.batches, self.rows.len, self.columns.len);
        let (row_step, batch_step) = match self.target {
            Target::Stacked { gap } => (bytes(&[n]), bytes(&[m, n]).saturating_add(bytes(&[gap]))),
            Target::SideBySide => (bytes(&[batches, n]), bytes(&[n])),
        };
        let len = bytes(&[batches, m, n]).max(batch_step.saturating_mul(batches));
        assert!(a.len() >= bytes(&[self.extents[0]]) && out.len() >= len);
        assert!(epilogue.addends.iter().all(|addend| match addend {
            Addend::Row(row) => row.len() >= row_step,
            Addend::Full(all) => all.len() >= len,
        }));
        match b {
            Source::Bytes(b) => assert!(b.len() >= bytes(&[self.extents[1]])),
            Source::Made(_) => assert_eq!(self.method, Method::PackAsNeeded),
        }
        (row_step, batch_step)
    }
}

/// One run of a plan, over buffers that [`Product::check`] has accepted. Whatever a block within the plan's
/// sizes describes therefore lies within them.
struct Job<'a> {
    plan: &'a Product,
    a: &'a [u8],
    b: Source<'a>,
    out: Rows,
    batch_step: usize,
    /// The sums over each piece of a split depth, one matrix after another.
    partial: Rows,
    epilogue: &'a Epilogue<'a>,
}

// SAFETY: the pointers come from exclusive borrows, and blocks of different numbers write disjoint parts of them.
unsafe impl Sync for Job<'_> {}

/// Part of one matrix of the output, summed over part of the depth.
struct Block {
    batch: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    depth: Range<usize>,
    /// Where its first element goes.
    out: Rows,
    /// Whether the sums are the final ones, which take the epilogue.
    complete: bool,
}

impl Job<'_> {
    fn run(&self, number: usize, scratch: &mut [u8]) {
        let block = self.block(number);
        match (self.plan.method, self.b) {
            _ if block.depth.is_empty() => self.finish(&block, &mut Addends::new()),
            (Method::Dots, Source::Bytes(b)) => self.dots(&block, b),
            (Method::Complex, Source::Bytes(b)) => self.complex(&block, b),
            _ => self.tiles(&block, scratch),
        }
        self.activate(&block, scratch);
    }

    /// Neighbouring numbers share the larger operand, since they tend to run on one thread.
    #[inline]
    fn block(&self, number: usize) -> Block {
        let Product { rows, columns, splits, depth, size, .. } = *self.plan;
        let peel = |number: usize, parts: usize| {
            if parts == 1 { (number, 0) } else { (number / parts, number % parts) }
        };
        let (matrix, within) = peel(number, rows.parts * columns.parts);
        let (row, column) = if self.plan.by_rows() {
            peel(within, columns.parts)
        } else {
            let (column, row) = peel(within, rows.parts);
            (row, column)
        };
        let (batch, out, depth) = if splits == 1 {
            (matrix, Rows { start: self.out.at(0, matrix * self.batch_step), ..self.out }, 0..depth)
        } else {
            let edge =
                |split: usize| if split == splits { depth } else { depth / splits / LINE * LINE * split };
            let out = Rows { start: self.partial.at(matrix * rows.len, 0), ..self.partial };
            (0, out, edge(matrix)..edge(matrix + 1))
        };
        let (rows, columns) = (rows.part(row), columns.part(column));
        let out = Rows { start: out.at(rows.start, columns.start * size), ..out };
        Block { batch, rows, columns, depth, out, complete: splits == 1 }
    }

    /// The first element of the block's matrix of the left operand.
    #[inline]
    fn left(&self, block: &Block) -> *const u8 {
        let a = &self.plan.a;
        self.element(self.a, a.start as isize + a.batches.offset(block.batch))
    }

    /// The block's first element of a strided right operand, at depth `k`.
    #[inline]
    fn right(&self, bytes: &[u8], block: &Block, k: usize) -> *const u8 {
        let b = &self.plan.b;
        let within = b.outer.offset(block.columns.start) + b.depth.offset(k);
        self.element(bytes, b.start as isize + b.batches.offset(block.batch) + within)
    }

    #[inline]
    fn element(&self, bytes: &[u8], position: isize) -> *const u8 {
        bytes.as_ptr().wrapping_offset(position * self.plan.size as isize)
    }

    #[inline]
    fn list_offsets(&self, axes: &Axes, range: Range<usize>, offsets: &mut Offsets) {
        let (size, step) = (self.plan.size as isize, axes.innermost().1);
        for (first, len) in axes.runs(range) {
            offsets.append(len, |index| (first + index as isize * step) * size);
        }
    }

    /// Appends the addends of the epilogue, and gives its clamp.
    #[inline]
    fn list_epilogue(&self, block: &Block, addends: &mut Addends) -> Option<Clamp> {
        if !block.complete {
            return None;
        }
        let at = block.out.start.addr() - self.out.start.addr();
        let group = if self.plan.target == Target::SideBySide { block.batch * self.batch_step } else { 0 };
        for addend in self.epilogue.addends {
            let (bytes, step) = match addend {
                Addend::Row(row) => (&row[group + block.columns.start * self.plan.size..], 0),
                Addend::Full(all) => (&all[at..], self.out.step),
            };
            addends.push(Rows { start: bytes.as_ptr().cast_mut(), step });
        }
        self.epilogue.clamp
    }

    fn tiles(&self, block: &Block, scratch: &mut [u8]) {
        let plan = self.plan;
        let mut rows = Offsets::new();
        let mut segments = Offsets::new();
        let mut addends = Addends::new();
        self.list_offsets(&plan.a.outer, block.rows.clone(), &mut rows);
        let width = block.columns.len() * plan.size;
        let mut k = block.depth.start;
        while k < block.depth.end {
            let run = self.list_segments(k..block.depth.end, &mut segments);
            let depth = k..k + run * segments.len();
            addends.clear();
            if k > block.depth.start {
                addends.push(block.out);
            }
            let factor = plan.factor.filter(|_| depth.end == block.depth.end).map(|at| addends.len() + at);
            let clamp =
                if depth.end == block.depth.end { self.list_epilogue(block, &mut addends) } else { None };
            let mut column = 0;
            while column < width {
                let (b, end) = self.panels(block, depth.clone(), column..width, scratch);
                let strip = Strip {
                    a: self.left(block),
                    rows: &rows,
                    segments: &segments,
                    run,
                    b,
                    fetch: self.fetch(block, &depth, b),
                    columns: column..end,
                    out: block.out,
                    addends: &addends,
                    factor,
                    stretch: plan.stretch,
                    clamp,
                };
                // SAFETY: the strip is part of this block, and `panels` gives whole lines.
                unsafe { (plan.loops.strip)(plan.cpu.isa(), &strip) };
                column = end;
            }
            k = depth.end;
        }
    }

    /// Lists the contiguous pieces of a left row that make up the next block of `depth`, and gives their length.
    #[inline]
    fn list_segments(&self, depth: Range<usize>, segments: &mut Offsets) -> usize {
        let (axes, most) = (&self.plan.a.depth, self.plan.depth_block.min(depth.len()));
        segments.clear();
        if axes.innermost().1 != 1 {
            self.list_offsets(axes, depth.start..depth.start + most.min(MOST_SEGMENTS), segments);
            return 1;
        }
        let mut runs = axes.runs(depth);
        let (first, len) = runs.next().expect("the depth is not empty");
        segments.push(first * self.plan.size as isize);
        if len >= most {
            return if len == most { len } else { len.div_ceil(len.div_ceil(most)) };
        }
        let alike = runs.take((most / len).min(MOST_SEGMENTS) - 1).take_while(|run| run.1 == len);
        alike.for_each(|run| segments.push(run.0 * self.plan.size as isize));
        len
    }

    /// The right operand for `depth`, in whole lines, and how far it reaches into `bytes` of the block's rows.
    #[inline]
    fn panels(
        &self,
        block: &Block,
        depth: Range<usize>,
        bytes: Range<usize>,
        scratch: &mut [u8],
    ) -> (Panels, usize) {
        let Product { size, method, ref b, .. } = *self.plan;
        match (method, self.b) {
            (Method::Packed, Source::Bytes(packed)) => {
                let panel = block.batch * self.plan.batch_panels + block.columns.start * size / LINE;
                let start = packed[(panel * self.plan.depth + depth.start) * LINE..].as_ptr();
                return (Panels::packed(start, self.plan.depth), bytes.end);
            }
            (Method::InPlace, Source::Bytes(source)) => {
                let (start, depth_step) =
                    (self.right(source, block, depth.start), b.depth.innermost().1 * size as isize);
                // The end of a line may hold anything, but must lie within the buffer.
                let highest = start.wrapping_offset(depth_step.max(0) * (depth.len() as isize - 1));
                let end = bytes.end.min((source.as_ptr_range().end.addr() - highest.addr()) / LINE * LINE);
                if end > bytes.start {
                    return (Panels { start, depth_step, panel_step: LINE as isize }, end);
                }
            }
            _ => {}
        }
        let (end, len) = (bytes.end.min(bytes.start + GROUP), depth.len());
        let column = |byte: usize| block.columns.start + (byte >> size.ilog2());
        let (ranges, target) = (
            [depth, column(bytes.start)..column(end)],
            &mut scratch[..(end - bytes.start).next_multiple_of(LINE) * len],
        );
        match self.b {
            Source::Bytes(source) => {
                pack_block(self.plan.cpu.isa(), size, b, source, block.batch, ranges, target)
            }
            Source::Made(make) => make(ranges, target),
        }
        (Panels::packed(target.as_ptr().wrapping_sub(bytes.start * len), len), end)
    }

    /// What to fetch while the panels `b` are in use.
    #[inline]
    fn fetch(&self, block: &Block, depth: &Range<usize>, b: Panels) -> Fetch {
        match (self.plan.method, block.rows.len() <= TILE_ROWS) {
            (Method::Packed, true) => Fetch::Beyond(32 * LINE),
            (Method::InPlace, true) => Fetch::Beyond(GROUP),
            (Method::Packed, false) if depth.end < self.plan.depth => {
                Fetch::Next(b.start.wrapping_add(depth.len() * LINE))
            }
            // Another block most likely takes the next panels from their start, on this thread.
            (Method::Packed, false) => {
                let Product { size, columns, batch_panels, .. } = *self.plan;
                let next = b.distance(match block.columns.end == columns.len {
                    true => batch_panels * LINE - block.columns.start * size,
                    false => block.columns.len() * size,
                });
                let next = b.start.wrapping_offset(next).wrapping_sub(depth.start * LINE);
                // What lies past the last panel may not be mapped, and each fetch there walks the page tables.
                let exists = matches!(self.b, Source::Bytes(packed) if packed.as_ptr_range().contains(&next));
                if exists { Fetch::Next(next) } else { Fetch::Nothing }
            }
            _ => Fetch::Nothing,
        }
    }

    fn dots(&self, block: &Block, b: &[u8]) {
        let (plan, k) = (self.plan, block.depth.start);
        let mut rows = Offsets::new();
        let mut columns = Offsets::new();
        self.list_offsets(&plan.a.outer, block.rows.clone(), &mut rows);
        self.list_offsets(&plan.b.outer, 0..block.columns.len(), &mut columns);
        let steps = [&plan.a, &plan.b].map(|matrix| matrix.depth.innermost().1);
        let skipped = k as isize * steps[0] * plan.size as isize;
        let left = (self.left(block).wrapping_offset(skipped), &rows, block.out.step, steps[0]);
        let right = (self.right(b, block, k), &columns, plan.size, steps[1]);
        let (many, few) = if rows.len() > columns.len() { (left, right) } else { (right, left) };
        for (first, rows) in (0..).step_by(HANDFUL).zip(many.1.chunks(HANDFUL)) {
            for (index, &offset) in few.1.iter().enumerate() {
                let dots = Dots {
                    matrix: many.0,
                    rows,
                    vector: few.0.wrapping_offset(offset),
                    len: block.depth.len(),
                    steps: [many.3, few.3],
                    out: block.out.start.wrapping_add(first * many.2 + index * few.2),
                    out_step: many.2,
                };
                // SAFETY: these rows and columns are part of this block, and evenly spaced along the depth.
                unsafe { (plan.loops.dots)(plan.cpu.isa(), &dots) };
            }
        }
        self.finish_in_place(block);
    }

    fn complex(&self, block: &Block, bytes: &[u8]) {
        let Product { size, ref a, ref b, .. } = *self.plan;
        let step = |axes: &Axes| axes.innermost().1;
        let within = a.outer.offset(block.rows.start) + a.depth.offset(block.depth.start);
        let left = (
            self.left(block).wrapping_offset(within * size as isize).cast_mut(),
            step(&a.outer),
            step(&a.depth),
        );
        let right = (self.right(bytes, block, block.depth.start).cast_mut(), step(&b.depth), step(&b.outer));
        let out = (block.out.start, (block.out.step / size) as isize, 1);
        assert!([left.0, right.0, out.0].iter().all(|start| start.addr().is_multiple_of(size / 2)));
        // SAFETY: the matrices are this block's, evenly strided and aligned.
        unsafe {
            plain::complex(size, [block.rows.len(), block.depth.len(), block.columns.len()], left, right, out)
        };
        self.finish_in_place(block);
    }

    fn finish_in_place(&self, block: &Block) {
        if block.complete && (self.epilogue.clamp.is_some() || !self.epilogue.addends.is_empty()) {
            let mut addends = Addends::new();
            addends.push(block.out);
            self.finish(block, &mut addends);
        }
    }

    /// Writes the sum of `addends` to the block, through the epilogue: that is a product of no depth.
    fn finish(&self, block: &Block, addends: &mut Addends) {
        let strip = Strip {
            a: self.a.as_ptr(),
            rows: &[0; MOST_ROWS][..block.rows.len()],
            segments: &[],
            run: 0,
            b: Panels::packed(self.a.as_ptr(), 0),
            fetch: Fetch::Nothing,
            columns: 0..block.columns.len() * self.plan.size,
            out: block.out,
            factor: self.plan.factor,
            stretch: None,
            clamp: self.list_epilogue(block, addends),
            addends,
        };
        // SAFETY: with no segments the operands are not read, and the rest is part of this block.
        unsafe { (self.plan.loops.strip)(self.plan.cpu.isa(), &strip) };
    }

    fn add_splits(&self, scratch: &mut [u8]) {
        let Product { rows, columns, splits, .. } = *self.plan;
        let cut = Cut::new(rows.len, TILE_ROWS, MOST_ROWS);
        for part in (0..cut.parts).map(|part| cut.part(part)) {
            let piece =
                |split| Rows { start: self.partial.at(split * rows.len + part.start, 0), ..self.partial };
            let mut pieces = Addends::new();
            pieces.append(splits, piece);
            let out = Rows { start: self.out.at(part.start, 0), ..self.out };
            let block =
                Block { batch: 0, rows: part, columns: 0..columns.len, depth: 0..0, out, complete: true };
            self.finish(&block, &mut pieces);
            self.activate(&block, scratch);
        }
    }

    #[inline]
    fn activate(&self, block: &Block, scratch: &mut [u8]) {
        if block.complete {
            let width = block.columns.len() * self.plan.size;
            // SAFETY: the bytes are this block's, and nothing else refers to them.
            unsafe { self.epilogue.activate(block.out, block.rows.len(), width, scratch) };
        }
    }
}
