//! The tiled matrix product that serves `MatMul`, convolution and attention, and what is done to its sums.

use nd4r_array::DType;
use nd4r_ops::{
    contraction::{MatMul, matmul_shape},
    elementwise::Expr,
};

use crate::shader::{Indexed, Launch, Plan, THREADS, Tensor, is_float, lanes, rounded, wgsl_type};

/// The rows, and the vectors of columns, that each of 16 × 16 threads sums in its registers. Largest first.
const BLOCKS: [[usize; 2]; 4] = [[8, 2], [8, 1], [4, 1], [1, 1]];
/// The workgroups that keep a large GPU busy.
const BUSY: usize = 256;
/// The depth of a tile.
const STEP: usize = 16;
/// The depth is split no finer than this to make workgroups.
const LEAST_SHARE: usize = 128;
/// And it is always split as finely as this, which bounds a thread's turns and its rounding error.
const MOST_SHARE: usize = 4096;

/// What becomes of the sums. The indices of each tensor are the batch, the row and the column.
pub(super) struct Finish<'a> {
    /// The type of the sums, before the activation.
    pub(super) dtype: DType,
    pub(super) addends: Vec<Indexed>,
    pub(super) activation: Option<&'a Expr>,
    pub(super) output: Indexed,
}

impl Finish<'_> {
    pub(super) fn into(output: Indexed) -> Self {
        Self { dtype: output.dtype, addends: Vec::new(), activation: None, output }
    }

    pub(super) fn lanes(&self) -> usize {
        lanes(self.addends.iter().chain([&self.output]))
    }

    /// Defines `finish(batch, row, column, sums)`.
    pub(super) fn define(&self, launch: &mut Launch, lanes: usize) -> Option<()> {
        let mut value = rounded("sums[lane]".to_owned(), self.dtype);
        let mut loads = String::new();
        for (number, addend) in self.addends.iter().enumerate() {
            launch.reads(&format!("addend{number}"), addend, lanes)?;
            loads += &format!("let x{number} = addend{number}(batch, row, column);");
            value = rounded(format!("{value} + x{number}[lane]"), self.dtype);
        }
        let (statements, results) = match self.activation {
            Some(expr) => launch.expression(expr, &[self.dtype], |_| value.clone())?,
            None => (String::new(), vec![value]),
        };
        let (ty, result) = (wgsl_type(self.output.dtype)?, &results[0]);
        launch.writes("output", &self.output, lanes)?.add(format!(
            "fn finish(batch: u32, row: u32, column: u32, sums: vec4f) {{
                {loads} var y: vec4<{ty}>;
                for (var lane = 0u; lane < {lanes}u; lane++) {{ {statements} y[lane] = {result}; }}
                set_output(batch, row, column, y);
            }}"
        ));
        Some(())
    }
}

pub(super) fn matmul(plan: &mut Plan, op: &MatMul, inputs: &[Tensor], output: &Tensor) -> Option<()> {
    let ([left, right, addends @ ..], shape) = (inputs, output.shape()) else { return None };
    if !is_float(left.dtype) || matmul_shape(&left.shape(), &right.shape()).ok()?[..] != shape {
        return None;
    }
    let as_matrices = |result: &Tensor| {
        let result = result.broadcast(&shape);
        let result = if right.rank() == 1 { result.inserting(result.rank()) } else { result };
        if left.rank() == 1 { result.inserting(result.rank() - 1) } else { result }
    };
    let (results, whole) = (as_matrices(output), as_matrices(output).shape());
    let (batch, &[rows, columns]) = whole.split_last_chunk()?;
    let depth = left.axes[left.rank() - 1].0;
    let a = left.broadcast(&[batch, &[rows, depth]].concat());
    let b = if right.rank() == 1 { right.inserting(1) } else { right.clone() };
    let b = b.broadcast(&[batch, &[depth, columns]].concat());
    // With one matrix on the right, all batches on the left are just more rows.
    let batches = if b.axes[..batch.len()].iter().all(|axis| axis.1 == 0) { 0 } else { batch.len() };
    let split = |it: &Tensor| {
        it.indexed([it.pick(0..batches), it.pick(batches..=batch.len()), it.pick([batch.len() + 1])])
    };
    let finish = Finish {
        dtype: left.dtype,
        addends: addends.iter().map(|addend| split(&as_matrices(addend))).collect(),
        activation: op.epilogue.activation.as_ref(),
        output: split(&results),
    };
    multiply(plan, &split(&a), &b.matrices(), &finish)
}

/// The indices of `left` are the batch, the row and the depth.
pub(super) fn multiply(plan: &mut Plan, left: &Indexed, right: &Indexed, finish: &Finish<'_>) -> Option<()> {
    let (mut launch, lanes) = (Launch::default(), lanes([left]));
    launch.reads("matrix", left, lanes)?.constant("LEFT_LANES", lanes).add(
        "fn place(row: u32) -> vec4u { return vec4u(row); }
        fn left(batch: u32, at: vec4u, depth: u32) -> vec4f { return matrix(batch, at.x, depth); }",
    );
    product(plan, launch, right, finish)
}

/// `launch` must define `place(row)`, `left(batch, place, depth)` and its `LEFT_LANES`. The indices of `right` are
/// the batch, the depth and the column.
pub(super) fn product(
    plan: &mut Plan,
    mut launch: Launch,
    right: &Indexed,
    finish: &Finish<'_>,
) -> Option<()> {
    let [batches, rows, columns] = [0, 1, 2].map(|index| finish.output.indices[index].count());
    let depth = right.indices[1].count();
    let tiles = |[high, wide]: [usize; 2]| [rows.div_ceil(16 * high), columns.div_ceil(64 * wide)];
    let count = |block| batches * tiles(block)[0] * tiles(block)[1];
    let suits = |&block @ [high, wide]: &[usize; 2]| match high {
        8 => count(block) >= BUSY && rows > 64 && columns > 64 * (wide - 1),
        _ => high == 1 || rows > 32,
    };
    let block = BLOCKS.into_iter().find(suits)?;
    let wanted = (BUSY / count(block)).min(depth / LEAST_SHARE).max(depth.div_ceil(MOST_SHARE));
    let share = depth.div_ceil(wanted).next_multiple_of(STEP);
    let splits = depth.div_ceil(share);
    launch.add(include_str!("product.wgsl")).reads("right", right, lanes([right]))?;
    launch.constant("RIGHT_LANES", lanes([right])).constant("HIGH", block[0]).constant("WIDE", block[1]);
    launch
        .size("rows", rows)
        .size("columns", columns)
        .size("depth", depth)
        .size("share", share)
        .size("splits", splits);
    launch.size("row_tiles", tiles(block)[0]).size("column_tiles", tiles(block)[1]);
    let lanes = finish.lanes();
    launch.constant("LANES", lanes);
    if splits == 1 {
        finish.define(&mut launch, lanes)?;
        return plan.push(launch, count(block));
    }
    let partial = plan.temporary(DType::F32, &[batches, splits, rows, columns])?;
    Finish::into(partial.matrices()).define(&mut launch, lanes)?;
    plan.push(launch, count(block) * splits)?;
    let (mut launch, count) = (Launch::with(include_str!("partial_sums.wgsl")), batches * rows * columns);
    launch.reads("partial_sums", &partial.matrices(), lanes)?.constant("LANES", lanes);
    launch.size("count", count).size("rows", rows).size("columns", columns).size("splits", splits);
    finish.define(&mut launch, lanes).filter(|()| splits <= super::MOST_TURNS)?;
    plan.push(launch, count.div_ceil(lanes * THREADS))
}
