//! Chooses how a product is computed and how it is divided into tasks.
//!
//! The order of every sum follows from the shapes alone. Threads only decide where the output is cut.

use std::ops::Range;

use nd4r_types::{Bool, Complex32, Complex64, DType};

use super::{
    Axes, GROUP, LINE, Matrix, TILE_ROWS,
    dots::{self, Dots},
    packed_bytes, plain,
    tile::{self, Strip},
};
use crate::{Cpu, Isa};

/// The most rows or columns in a task, whose offsets it keeps on the stack.
pub(super) const MOST_ROWS: usize = 43 * TILE_ROWS;

/// The most pieces that a long depth is cut into.
pub(super) const MOST_SPLITS: usize = 32;

/// A depth is split if it is at least this long, and the output is small.
const LONG: usize = 1 << 14;
const SMALL_OUTPUT: usize = 4096;

/// The most depth that a task packs at once.
const DEPTH_BLOCK: usize = 384;

/// A planned product of batches of matrices. It writes a row-major output.
#[derive(Clone)]
pub struct Product {
    pub(super) cpu: Cpu,
    pub(super) size: usize,
    pub(super) loops: &'static Loops,
    pub(super) method: Method,
    pub(super) a: Matrix,
    pub(super) b: Matrix,
    pub(super) target: Target,
    pub(super) batches: usize,
    pub(super) depth: usize,
    /// The panels from one packed matrix to the next.
    pub(super) batch_panels: usize,
    pub(super) rows: Cut,
    pub(super) columns: Cut,
    /// The depth that a tile sums before it adds to the output.
    pub(super) depth_block: usize,
    /// A small output with a long depth is summed in this many pieces, which threads share.
    pub(super) splits: usize,
    /// How many blocks of the output make one task.
    pub(super) blocks_per_task: usize,
    /// The scratch bytes in which a task packs panels.
    pub(super) packing: usize,
    /// For 8-bit products, which addend is really the factor that scales the integer sums into floats.
    pub(super) factor: Option<usize>,
    /// For 8-bit products, what is known of the left operand.
    pub(super) stretch: Option<super::quads::Stretch>,
    /// The elements that the buffers of `a` and `b` must hold.
    pub(super) extents: [usize; 2],
}

/// The right operand of a [`Product`].
#[derive(Clone, Debug)]
pub enum Right {
    /// It lies as described, with evenly spaced columns.
    Strided(Matrix),
    /// [`pack`](super::pack) has made it, with a matrix for each batch of the left operand.
    Packed {
        /// The number of columns.
        columns: usize,
    },
}

/// How the matrices of a batch lie in the output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    /// One after another, with so many elements between them.
    Stacked { gap: usize },
    /// Next to each other within each row, as the groups of a convolution do.
    SideBySide,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    /// Tiles over panels that were packed beforehand.
    Packed,
    /// Tiles over the rows of the right operand, where they lie.
    InPlace,
    /// Tiles over panels that each task packs as it goes.
    PackAsNeeded,
    Dots,
    Complex,
}

/// The inner loops for one element type.
pub(super) struct Loops {
    pub strip: unsafe fn(Isa, &Strip<'_>),
    pub dots: unsafe fn(Isa, &Dots<'_>),
}

impl Loops {
    pub fn of(dtype: DType) -> &'static Self {
        macro_rules! plain {
            ($type:ty) => {
                &Self {
                    strip: plain::multiply::<$type, { LINE / size_of::<$type>() }>,
                    dots: plain::dots::<$type, { LINE / size_of::<$type>() }>,
                }
            };
        }
        match dtype {
            DType::F32 => &Self { strip: tile::multiply::<f32>, dots: dots::multiply::<f32> },
            DType::F64 => &Self { strip: tile::multiply::<f64>, dots: dots::multiply::<f64> },
            DType::Bool => plain!(Bool),
            DType::U8 | DType::I8 => plain!(u8),
            DType::U16 | DType::I16 => plain!(u16),
            DType::U32 | DType::I32 => plain!(u32),
            DType::U64 | DType::I64 => plain!(u64),
            DType::C64 => plain!(Complex32),
            DType::C128 => plain!(Complex64),
            _ => panic!("products of {dtype} are computed in {}", dtype.computed_as()),
        }
    }
}

/// A length in nearly equal parts, each a whole number of units.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub len: usize,
    pub parts: usize,
    unit: usize,
}

impl Cut {
    /// The fewest parts that are at most `most` long, or one unit if that is more.
    #[inline]
    pub fn new(len: usize, unit: usize, most: usize) -> Self {
        let parts = if len <= most { 1 } else { len.div_ceil(unit).div_ceil((most / unit).max(1)) };
        Self { len, parts, unit }
    }

    /// Cuts it into `parts` if they stay about `least` long, in a number that threads can share evenly.
    fn refine(&mut self, parts: usize, least: usize, threads: usize) {
        let parts = parts.min(self.len.div_ceil(least)).max(self.parts);
        let even = if parts > 1 { parts.next_multiple_of(threads) } else { 1 };
        self.parts = if even <= self.len.div_ceil(self.unit) { even } else { parts };
    }

    #[inline]
    pub fn part(&self, number: usize) -> Range<usize> {
        if self.parts == 1 {
            return 0..self.len;
        }
        let units = self.len.div_ceil(self.unit);
        let (each, spare) = (units / self.parts, units % self.parts);
        let start = |number: usize| (number * each + number.saturating_mul(spare) / self.parts) * self.unit;
        start(number)..start(number + 1).min(self.len)
    }
}

/// Scratch bytes that are enough for any product of at most this depth, on one thread with no activation.
pub(super) fn most_scratch(dtype: DType, depth: usize) -> usize {
    let partial = if depth >= LONG { MOST_SPLITS * SMALL_OUTPUT * dtype.size() } else { 0 };
    partial + depth.clamp(1, DEPTH_BLOCK) * GROUP
}

/// About how long one core takes over `products` multiplications, of operands that have `elements` in all.
#[inline]
pub fn work_nanos(dtype: DType, products: usize, elements: usize) -> usize {
    let bytes = if dtype.is_float() { dtype.size() } else { 4 * dtype.size() };
    (products / 128).saturating_add(elements / 32).saturating_mul(bytes)
}

impl Product {
    /// Plans `a` times `b` on `cpu`. It is fastest if `a` is contiguous along its depth.
    ///
    /// # Panics
    /// If the operands differ in depth or batches, `b` has uneven columns, or `dtype` is a 16-bit float.
    #[inline]
    pub fn new(cpu: &Cpu, dtype: DType, a: Matrix, b: Right) -> Self {
        Self::with_target(cpu, dtype, a, b, Target::Stacked { gap: 0 })
    }

    pub(crate) fn with_target(cpu: &Cpu, dtype: DType, a: Matrix, b: Right, target: Target) -> Self {
        let (size, batches, m, depth) = (dtype.size(), a.batches.count(), a.outer.count(), a.depth.count());
        let (method, b_extent, b) = match b {
            Right::Packed { columns } => {
                let b = Matrix { outer: Axes::one(columns, 1), ..Matrix::default() };
                (Method::Packed, packed_bytes(dtype, batches, depth, columns) >> size.ilog2(), b)
            }
            Right::Strided(b) => {
                assert!(b.depth.count() == depth && b.batches.count() == batches && b.outer.step().is_some());
                (Method::choose(dtype, &a, &b), b.extent(), b)
            }
        };
        let n = b.outer.count();
        let far_rows = b.depth.innermost().1.unsigned_abs() > (4 * GROUP) >> size.ilog2();
        let depth_block = match method {
            // Few rows leave nothing to reuse, so what counts is long streams from memory, and few at once.
            Method::Packed if m <= TILE_ROWS => 2048,
            Method::InPlace if m <= 2 * TILE_ROWS && far_rows && b_extent > 1 << 16 => 16,
            Method::Packed => 2 * DEPTH_BLOCK,
            _ => DEPTH_BLOCK,
        };
        let depth_block =
            if depth <= depth_block { depth.max(1) } else { depth.div_ceil(depth.div_ceil(depth_block)) };
        let strip_width = if dtype.is_float() { tile::tile_width(cpu.isa(), m) } else { LINE };
        let long = depth >= LONG && batches == 1 && m.saturating_mul(n) <= SMALL_OUTPUT;
        let packs =
            method == Method::PackAsNeeded || method == Method::InPlace && !(n * size).is_multiple_of(LINE);
        let mut product = Self {
            cpu: cpu.clone(),
            size,
            loops: Loops::of(dtype),
            method,
            extents: [a.extent(), b_extent],
            a,
            b,
            target,
            batches,
            depth,
            batch_panels: n.div_ceil(LINE >> size.ilog2()),
            rows: Cut::new(m, TILE_ROWS, MOST_ROWS),
            columns: Cut::new(n, strip_width.max(LINE) >> size.ilog2(), n),
            depth_block,
            splits: if long { (depth >> 13).min(MOST_SPLITS) } else { 1 },
            factor: None,
            stretch: None,
            blocks_per_task: batches.max(1),
            packing: if packs { depth_block * (n * size).next_multiple_of(LINE).min(GROUP) } else { 0 },
        };
        if cpu.threads() > 1 || m > 8 * TILE_ROWS || n > MOST_ROWS {
            product.divide();
        }
        product
    }

    /// The same product with only the first columns of packed matrices that have `columns` each.
    pub(crate) fn among(mut self, columns: usize) -> Self {
        let (panels, lanes) = (columns.div_ceil(LINE / self.size), LINE / self.size);
        self.extents[1] += self.batches.saturating_sub(1) * (panels - self.batch_panels) * self.depth * lanes;
        Self { batch_panels: panels, ..self }
    }

    fn divide(&mut self) {
        const LEFT_BLOCK_BYTES: usize = 256 << 10;
        const TASKS_PER_THREAD: usize = 8;
        /// The multiplications beside which the set-up of a task is small.
        const LEAST_TASK: usize = 1 << 17;
        let (m, n, threads) = (self.rows.len, self.columns.len, self.cpu.threads());
        let repacks = matches!(self.method, Method::PackAsNeeded | Method::Complex);
        // While the right operand stays in the cache anyway, short blocks keep the output there too.
        let small_right = !repacks && self.depth.saturating_mul(n) <= (128 << 10) / self.size;
        let most_rows = if small_right {
            ((64 << 10) / (n.max(1) * self.size)).max(16 * TILE_ROWS)
        } else {
            LEFT_BLOCK_BYTES / (self.depth_block * self.size)
        };
        let streams = self.method == Method::InPlace && m <= 2 * TILE_ROWS;
        let most_columns = if streams { 4096 } else { MOST_ROWS };
        self.rows = Cut::new(m, TILE_ROWS, most_rows.min(MOST_ROWS));
        self.columns = Cut::new(n, self.columns.unit, most_columns);
        let products = [self.batches, m, n, self.depth].into_iter().fold(1, usize::saturating_mul);
        let wanted = match streams || threads == 1 || self.method == Method::Complex {
            true => threads,
            false => threads * (products / (LEAST_TASK * threads)).clamp(2, TASKS_PER_THREAD),
        };
        let each = wanted.div_ceil(self.batches.max(1) * self.splits);
        if each > 1 {
            let least_rows = if repacks { 16 * TILE_ROWS } else { 4 * TILE_ROWS };
            if self.by_rows() {
                self.rows.refine(each, least_rows, threads);
                self.columns.refine(each.div_ceil(self.rows.parts), self.columns.unit, 1);
            } else {
                self.columns.refine(each, self.columns.unit, threads);
                self.rows.refine(each.div_ceil(self.columns.parts), least_rows, 1);
            }
        }
        self.blocks_per_task = (self.blocks() / (8 * wanted)).max(1);
    }

    /// Whether threads share the rows before the columns. Each then reads all of the right operand, which should be
    /// smaller than the left one. It also pays for weights that are small, or smaller than the output, since what
    /// comes next reads that by rows.
    #[inline]
    pub(super) fn by_rows(&self) -> bool {
        let (m, n) = (self.rows.len, self.columns.len);
        let small = m >= 4 * TILE_ROWS && self.depth.saturating_mul(n) <= (256 << 10) / self.size;
        m > n || self.method == Method::Packed && (small || m > self.depth)
    }

    pub(super) fn blocks(&self) -> usize {
        (self.batches * self.splits).saturating_mul(self.rows.parts).saturating_mul(self.columns.parts)
    }

    /// The scratch bytes that [`run`](Self::run) needs, if the activation needs `activation`.
    #[inline]
    pub fn scratch(&self, activation: usize) -> usize {
        self.partial_bytes() + self.cpu.scratch_for(self.packing.max(activation))
    }

    /// The size of the sums over each piece of a split depth.
    #[inline]
    pub(super) fn partial_bytes(&self) -> usize {
        match self.splits {
            1 => 0,
            splits => (splits * self.rows.len * self.columns.len * self.size).next_multiple_of(LINE),
        }
    }
}

impl Method {
    fn choose(dtype: DType, a: &Matrix, b: &Matrix) -> Self {
        let (m, depth, n) = (a.outer.count(), a.depth.count(), b.outer.count());
        let along_depth = a.depth.step() == Some(1) && b.depth.step() == Some(1);
        let adjacent_columns = n > 1 && b.outer.step() == Some(1);
        let even = [&a.outer, &a.depth, &b.depth].iter().all(|axes| axes.step().is_some());
        // Packing pays only if several tiles use it, and the rows are too far apart to share the cache.
        let near = |step: isize| step.unsigned_abs().saturating_mul(depth.min(64) * dtype.size()) <= 32 << 10;
        let few = m.min(n) == 1 || m.min(n) <= 4 && depth >= 16;
        // A lone inner product uses each element once, so packing could never pay.
        if along_depth && !adjacent_columns && few || dtype.is_float() && even && [m, n] == [1; 2] {
            Self::Dots
        } else if dtype.is_complex() && even && m.min(n).min(depth) >= 16 {
            Self::Complex
        } else if adjacent_columns && b.depth.step().is_some_and(|step| m <= 2 * TILE_ROWS || near(step)) {
            Self::InPlace
        } else {
            Self::PackAsNeeded
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_keep_many_threads_busy() {
        let layers = [
            [3136, 64, 256],
            [784, 512, 128],
            [196, 1024, 256],
            [49, 512, 2048],
            [128, 1536, 384],
            [16, 384, 1536],
            [1, 768, 3072],
        ];
        for ([m, depth, n], threads) in
            layers.into_iter().flat_map(|it| [6, 16, 24].map(|threads| (it, threads)))
        {
            let a = Matrix {
                outer: Axes::one(m, depth as isize),
                depth: Axes::one(depth, 1),
                ..Matrix::default()
            };
            let plan = Product::new(&Cpu::new(threads).unwrap(), DType::F32, a, Right::Packed { columns: n });
            // Each block goes to the thread that is free first.
            let mut loads = vec![0; threads];
            for (row, column) in
                (0..plan.rows.parts).flat_map(|row| (0..plan.columns.parts).map(move |it| (row, it)))
            {
                *loads.iter_mut().min().unwrap() +=
                    plan.rows.part(row).len() * plan.columns.part(column).len();
            }
            let busy = (m * n) as f64 / (loads.iter().max().unwrap() * threads) as f64;
            assert!(busy >= 0.74, "{threads} threads are {busy:.2} busy with {m} x {depth} x {n}");
        }
    }
}
