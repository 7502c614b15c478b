//! Products of floats with weights of a few bits, which are scaled in blocks along the depth.
//!
//! The weights stay small in memory. Each task expands the panels that it is about to use.

use std::ops::Range;

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};
use nd4r_types::DType;

use super::{
    Axes, Epilogue, GROUP, LINE, Matrix, Product, Right, Source, TILE_ROWS, load_part, packed_bytes,
    plan::Method, store_part,
};
use crate::{Chunks, Cpu, Isa, simd::dispatch};

const LANES: usize = LINE / size_of::<f32>();
const WORD: usize = u32::BITS as usize;

/// The sizes of a matrix whose columns are cut into blocks of codes, each with a scale and a zero point.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// The rows.
    pub depth: usize,
    /// The columns.
    pub columns: usize,
    /// The codes in a block: a power of two, and at least 16.
    pub block: usize,
    /// The bits of a code: 2, 4 or 8.
    pub bits: usize,
}

impl Blocks {
    /// The size of the packed matrix. It saturates.
    pub fn packed_bytes(self) -> usize {
        packed_bytes(DType::F32, self.depth.div_ceil(self.block), self.lines(), self.columns)
    }

    /// Packs `codes`, which hold the whole blocks of one column after another, from the lowest bit on.
    /// `parameters` gives the scale and the zero point of each block, counted in that order.
    ///
    /// # Panics
    /// If the buffers do not fit the sizes.
    pub fn pack(
        self,
        cpu: &Cpu,
        codes: &[u8],
        parameters: &(dyn Fn(usize) -> [f32; 2] + Sync),
        target: &mut [u8],
    ) {
        let (blocks, words) = (self.depth.div_ceil(self.block), self.lines() - 2);
        cpu.for_each(Chunks::new(target, blocks * self.lines() * LINE), |panel, target| {
            target.fill(0);
            for (lane, column) in (panel * LANES..self.columns).take(LANES).enumerate() {
                for (block, lines) in (column * blocks..).zip(target.chunks_exact_mut(self.lines() * LINE)) {
                    let codes = codes.as_chunks().0[block * words..][..words]
                        .iter()
                        .map(|&word| u32::from_le_bytes(word));
                    for (line, word) in lines
                        .chunks_exact_mut(LINE)
                        .zip(parameters(block).map(f32::to_bits).into_iter().chain(codes))
                    {
                        line.as_chunks_mut().0[lane] = word.to_ne_bytes();
                    }
                }
            }
        });
    }

    /// The lines that a block of a panel takes: its scales, its zero points, and then its codes.
    fn lines(self) -> usize {
        2 + self.block / (WORD / self.bits)
    }

    /// Writes some rows of the panels that hold `columns`, as floats.
    fn expand(self, isa: Isa, packed: &[u8], [depth, columns]: [Range<usize>; 2], target: &mut [u8]) {
        let (blocks, lines, packed) =
            (self.depth.div_ceil(self.block), self.lines(), packed.as_chunks::<LINE>().0);
        dispatch!(isa, simd => for (panel, target) in (columns.start / LANES..).zip(target.chunks_exact_mut(depth.len() * LINE)) {
            let (mut targets, mut k) = (target.as_chunks_mut::<LINE>().0.iter_mut(), depth.start);
            while k < depth.end {
                let (block, first) = (k >> self.block.ilog2(), k & (self.block - 1));
                let (lines, len) = (&packed[(panel * blocks + block) * lines..][..lines], (self.block - first).min(depth.end - k));
                let (scales, zeros): (f32x16<_>, f32x16<_>) = (load_part(simd, &lines[0]), load_part(simd, &lines[1]));
                for (row, target) in (first..first + len).zip(&mut targets) {
                    let words: u32x16<_> = load_part(simd, &lines[2 + row * self.bits / WORD]);
                    let codes = (words >> (row * self.bits % WORD) as u32) & ((1 << self.bits) - 1);
                    store_part((codes.bitcast::<i32x16<_>>().to_float::<f32x16<_>>() - zeros) * scales, target);
                }
                k += len;
            }
        });
    }
}

/// A planned product of a row-major `f32` matrix with [`Blocks`].
pub struct BlockProduct {
    blocks: Blocks,
    product: Product,
}

impl BlockProduct {
    /// Plans it on `cpu`, for so many `rows` on the left.
    pub fn new(cpu: &Cpu, rows: usize, blocks: Blocks) -> Self {
        let Blocks { depth, columns, .. } = blocks;
        let left = Matrix {
            outer: Axes::one(rows, depth as isize),
            depth: Axes::one(depth, 1),
            ..Matrix::default()
        };
        let right = Matrix { outer: Axes::one(columns, 0), depth: Axes::one(depth, 0), ..Matrix::default() };
        // Panels that only one tile uses must not leave the first-level cache in between.
        let depth_block = if rows <= TILE_ROWS { 64 } else { 256 };
        let product = Product::new(cpu, DType::F32, left, Right::Strided(right));
        Self {
            blocks,
            product: Product {
                method: Method::PackAsNeeded,
                depth_block,
                packing: depth_block * GROUP,
                ..product
            },
        }
    }

    /// The scratch bytes that [`run`](Self::run) needs, if the activation needs `activation`.
    pub fn scratch(&self, activation: usize) -> usize {
        self.product.scratch(activation)
    }

    /// Writes the product of `a` and what [`Blocks::pack`] has made to `out`, through `epilogue`.
    ///
    /// # Panics
    /// If a buffer is too short for what the plan describes.
    pub fn run(&self, a: &[u8], packed: &[u8], out: &mut [u8], epilogue: &Epilogue<'_>, scratch: &mut [u8]) {
        let expand =
            |ranges, panels: &mut [u8]| self.blocks.expand(self.product.cpu.isa(), packed, ranges, panels);
        self.product.run_from(a, Source::Made(&expand), out, epilogue, scratch);
    }
}
