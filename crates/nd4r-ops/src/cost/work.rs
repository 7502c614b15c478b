//! The quantities that a step's time depends on.

use nd4r_indexing::copy::Plan;
use nd4r_types::DType;

use super::{Costs, table::OWN_CACHE_BYTES};

/// One call of a kernel. It says nothing of threads or of the machine.
///
/// Most ops need only [`copy`](Self::copy), [`compute`](Self::compute) or [`product`](Self::product).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Work {
    /// Whose rates apply.
    pub kernel: Kernel,
    /// Whether the kernel cannot use threads.
    pub serial: bool,
    /// How many calls the quantities are spread over.
    pub calls: f32,
    /// What the innermost loop does, idle lanes included. Each [`Kernel`] says what this and the next two count.
    pub operations: f32,
    /// What is done once for several operations.
    pub items: f32,
    /// What is done once for several items.
    pub rows: f32,
    /// Element-wise work, in nanoseconds on one core at 3 GHz with its data in the cache.
    pub nanos: f32,
    /// The bytes read and written, weights aside.
    pub bytes: f32,
    /// The bytes of constants. A whole run passes between two reads of them, so they leave the cache sooner.
    pub weights: f32,
    /// The arithmetic of the plain algorithm, where a multiply-add is 2. It is reported, and has no price.
    pub flops: u64,
}

macro_rules! kernels {
    ($($(#[$doc:meta])* $kernel:ident $name:literal,)*) => {
        /// A class of loops that run at the same rates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Kernel {
            $($(#[$doc])* $kernel,)*
        }

        impl Kernel {
            /// Every class.
            pub const ALL: &[Self] = &[$(Self::$kernel),*];

            /// What profiles and reports call it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

kernels! {
    /// Copies of long runs, which are the rows.
    Copy "copy",
    /// Copies of single elements or short runs, which are the items.
    Rearrange "rearrange",
    /// Element-wise loops, and whatever else is known only by its nanoseconds.
    Map "map",
    /// Reductions. The operations are the bytes of all passes, and the items are elements summed across rows.
    Reduce "reduce",
    /// Softmax. The operations are elements.
    Softmax "softmax",
    /// Layer normalisation. The operations are elements.
    Normalize "normalize",
    /// Products with packed weights. The operations are multiply-adds, and the items are results.
    Layer "layer",
    /// The same for so few rows that each weight is loaded once.
    ThinLayer "thin-layer",
    /// Products of two values. The items are the right operand's elements, and the rows are the matrices.
    Product "product",
    /// The same for few rows, or for one column.
    ThinProduct "thin-product",
    /// Direct convolution. The items are results, and the rows are the pieces of windows that tiles read.
    Convolution "convolution",
    /// Winograd's convolution. The operations are multiply-adds of points, and the items are points transformed.
    Winograd "winograd",
    /// Depthwise convolution. The operations are taps, and the items are results.
    Depthwise "depthwise",
    /// Pooling, counted likewise.
    Pool "pool",
    /// A sparse matrix times a dense one. The items are entries times strips of columns.
    Sparse "sparse",
    /// A sparse matrix times a vector. The items are entries.
    SparseVector "sparse-vector",
    /// What a runner does between kernels. It counts runs, scalar instructions, other actions and steps.
    Dispatch "dispatch",
}

/// The bytes that a kernel's vectors cover at once, at the least.
const LINE: usize = 64;

/// The rows of a tile of a product.
const TILE_ROWS: usize = 6;

impl Work {
    /// One call of `kernel` that reads and writes `bytes` in all.
    #[inline]
    pub fn new(kernel: Kernel, bytes: usize) -> Self {
        let (operations, items, rows, nanos, weights) = Default::default();
        let bytes = bytes as f32;
        Self { kernel, serial: false, calls: 1.0, operations, items, rows, nanos, bytes, weights, flops: 0 }
    }

    /// A pass that does little more than read and write `bytes` in all.
    #[inline]
    pub fn copy(bytes: usize) -> Self {
        Self::new(Kernel::Copy, bytes)
    }

    /// A copy of `bytes` in runs of `width`, from one place to another.
    #[inline]
    pub fn runs(bytes: usize, width: usize) -> Self {
        let (work, runs) = (Self::copy(bytes.saturating_mul(2)), bytes as f32 / width.max(1) as f32);
        if width < LINE / 2 && width < bytes {
            Self { kernel: Kernel::Rearrange, items: runs, ..work }
        } else {
            Self { rows: runs, ..work }
        }
    }

    /// The copy that `plan` describes.
    #[inline]
    pub fn of_plan(plan: &Plan) -> Self {
        Self::runs(plan.bytes(), plan.width())
    }

    /// Work that takes one core about `nanos` nanoseconds while the `bytes` that it touches are in the cache.
    #[inline]
    pub fn compute(nanos: usize, bytes: usize) -> Self {
        Self::new(Kernel::Map, bytes).nanos(nanos)
    }

    /// So many products of `m` × `k` and `k` × `n` matrices. If the right one is `packed`, it counts as weights.
    #[inline]
    pub fn product(dtype: DType, [batches, m, k, n]: [usize; 4], packed: bool) -> Self {
        // A single column lies as a row does.
        let (m, n) = if n == 1 && !packed { (n, m) } else { (m, n) };
        let (kernel, lanes) = match (packed, m <= TILE_ROWS) {
            (true, false) => (Kernel::Layer, Self::lanes(dtype, n)),
            (true, true) => (Kernel::ThinLayer, Self::lanes(dtype, n)),
            (false, false) => (Kernel::Product, Self::lanes(dtype, n)),
            (false, true) => (Kernel::ThinProduct, n as f32 * Self::effort(dtype)),
        };
        let flops = [batches, m, k, n].iter().fold(2u64, |flops, &size| flops.saturating_mul(size as u64));
        let [batches, m, k, n, size] = [batches, m, k, n, dtype.size()].map(|size| size as f32);
        let (right, rest) = (batches * k * n, batches * m * (k + n));
        let work = Self { operations: batches * m * k * lanes, flops, ..Self::new(kernel, 0) };
        if packed {
            Self { items: batches * m * lanes, bytes: rest * size, weights: right * size, ..work }
        } else {
            Self { items: right, rows: batches, bytes: (rest + right) * size, ..work }
        }
    }

    /// A sparse matrix of `shape` with so many entries, which count as weights, times one with `width` columns.
    pub fn sparse(dtype: DType, shape: [usize; 2], entries: usize, width: usize) -> Self {
        let flops = entries.saturating_mul(width).saturating_mul(2);
        let strips = width / 32 + width % 32 / 16 + width % 16 / 8 + width % 8 / 2 + width % 2;
        let kernel = if width == 1 { Kernel::SparseVector } else { Kernel::Sparse };
        let [lines, depth, entries, width, strips, size] =
            [shape[0], shape[1], entries, width, strips, dtype.size()].map(|count| count as f32);
        let operations = entries * width * Self::effort(dtype);
        // Each entry reads a row of the dense factor from wherever that lies.
        let nanos = operations / 8.0 * Costs::misses(depth * width * size, OWN_CACHE_BYTES);
        let (bytes, weights) = ((lines + depth) * width * size, entries * (size + 4.0) + lines * 8.0);
        let (items, rows) = (entries * strips, lines * strips);
        Self { operations, items, rows, nanos, bytes, weights, ..Self::new(kernel, 0).flops(flops) }
    }

    /// The `float32` lanes that a kernel spends on `count` elements in whole vectors.
    #[inline]
    fn lanes(dtype: DType, count: usize) -> f32 {
        let spare = count.wrapping_neg() & ((LINE >> dtype.size().ilog2()) - 1);
        (count as f32 + spare as f32) * Self::effort(dtype)
    }

    /// What a multiply-add costs beside one of `float32`.
    #[inline]
    fn effort(dtype: DType) -> f32 {
        dtype.size() as f32 * if dtype.is_float() { 0.25 } else { 1.0 }
    }

    /// Sets the three counts: operations, items and rows.
    #[inline]
    pub fn counts(self, counts: [usize; 3]) -> Self {
        let [operations, items, rows] = counts.map(|count| count as f32);
        Self { operations, items, rows, ..self }
    }

    /// Adds element-wise work.
    #[inline]
    pub fn nanos(self, nanos: usize) -> Self {
        Self { nanos: self.nanos + nanos as f32, ..self }
    }

    /// Adds arithmetic to report.
    #[inline]
    pub fn flops(self, flops: usize) -> Self {
        Self { flops: self.flops.saturating_add(flops as u64), ..self }
    }

    /// The same for a kernel that cannot use threads.
    #[inline]
    pub fn serial(self) -> Self {
        Self { serial: true, ..self }
    }

    /// The same, `count` times in a row. The bytes are taken to be the same ones each time.
    pub fn repeated(self, count: usize) -> Self {
        Self { calls: self.calls * count as f32, ..self.times(count) }
    }

    /// One call that does `count` times as much.
    pub fn times(self, count: usize) -> Self {
        let [operations, items, rows, nanos, bytes, weights] =
            [self.operations, self.items, self.rows, self.nanos, self.bytes, self.weights]
                .map(|quantity| quantity * count as f32);
        let flops = self.flops.saturating_mul(count as u64);
        Self { operations, items, rows, nanos, bytes, weights, flops, ..self }
    }

    /// The bytes and weights of one call.
    #[inline]
    pub fn footprint(&self) -> f32 {
        (self.bytes + self.weights) / self.calls.max(1.0)
    }
}
