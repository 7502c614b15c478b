//! The product of a sparse matrix and a dense one.

use std::ops::AddAssign;

use bytemuck::Pod;
use nd4r_indexing::{Layout, Shape};
use nd4r_kernels::{
    gemm::{Epilogue, Matrix, Product, Right},
    sparse::{Malformed, Pattern, multiply},
};
use nd4r_memory::ALIGNMENT;
use nd4r_types::{DType, Kind};
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use crate::{
    Binding, Chunks, Context, Cpu, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, cost::Work,
    elements, elements_mut, ensure, invalid,
};

/// Multiplies a matrix in compressed sparse rows by a dense vector or matrix.
///
/// The inputs are the `int64` row offsets, the `int32` column of each entry, the value of each entry, and
/// the dense factor. Entries that are not stored take no part, so they do not spread NaN or infinity.
///
/// A matrix of floats that is full enough goes through the dense kernel, where that is predicted to be faster.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SparseMatMul {
    /// The number of columns of the sparse matrix.
    pub columns: usize,
}

impl Op for SparseMatMul {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        let [offsets, columns, values, dense] = arity(inputs)?;
        ensure!(offsets == DType::I64, "the row offsets must be int64, but have type {offsets}");
        ensure!(columns == DType::I32, "the columns must be int32, but have type {columns}");
        ensure!(values == dense, "cannot multiply {values} by {dense}: the types differ");
        Ok([values].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let [offsets, columns, values, dense] = [0, 1, 2, 3].map(|input| inputs[input].shape());
        ensure!(
            matches!((offsets, columns), ([(1..)], [_])) && columns == values,
            "offsets {offsets:?}, columns {columns:?} and values {values:?} are not the shapes of a sparse matrix"
        );
        let sparse = [offsets[0] - 1, self.columns];
        ensure!(
            matches!(dense.len(), 1 | 2),
            "cannot multiply sparse {sparse:?} by {dense:?}: expected a vector or a matrix"
        );
        ensure!(
            dense[0] == self.columns,
            "cannot multiply {sparse:?} by {dense:?}: the inner sizes {} and {} differ",
            self.columns,
            dense[0]
        );
        let mut shape = Shape::from_slice(dense);
        shape[0] = sparse[0];
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let dtype = inputs[2].dtype;
        let computed = if dtype.kind() < Kind::Float { DType::I64 } else { dtype.computed_as() };
        let width = shapes[0].get(1).copied().unwrap_or(1);
        let (shape, entries) = ([shapes[0][0], self.columns], inputs[1].layout.len());
        let work = Work::sparse(computed, shape, entries, width);
        let (cpu, dense) = (
            context.cpu_for_work(&work).clone(),
            Dense::if_faster(computed, shape, entries, width, work, context)?,
        );
        let staging = (0..4).fold(Staging::new(inputs, context), Staging::contiguous);
        staging.cast(2, computed).cast(3, computed).narrow(0, computed, dtype).bind(|_| {
            let scratch = dense.as_ref().map_or(0, Dense::scratch);
            let work = dense.as_ref().map_or(smallvec![work], |dense| dense.work.into());
            let step = Step::new(shapes, move |call| {
                let pattern = Pattern { offsets: call.inputs[0].data(), columns: call.inputs[1].data() };
                let (values, factor, output) =
                    (call.inputs[2].bytes, call.inputs[3].bytes, &mut *call.outputs[0]);
                if dense
                    .as_ref()
                    .is_some_and(|dense| dense.run(pattern, values, factor, output, call.scratch))
                {
                    return Ok(());
                }
                multiply(&cpu, computed, pattern, values, factor, width, output)
                    .map_err(|error| invalid!("{error}"))
            });
            Ok(Step { scratch, work, ..step? })
        })
    }
}

/// The product by the dense kernel, with the matrix written out in scratch space.
struct Dense {
    dtype: DType,
    shape: [usize; 2],
    product: Product,
    /// Where the matrix is written out.
    cpu: Cpu,
    /// That of writing it out, and of the product.
    work: [Work; 2],
}

impl Dense {
    /// A matrix that is written out has at most this many elements for each entry, which bounds the scratch space.
    const MOST_ELEMENTS: usize = 16;

    fn if_faster(
        dtype: DType,
        shape @ [rows, columns]: [usize; 2],
        entries: usize,
        width: usize,
        sparse: Work,
        context: &Context,
    ) -> Result<Option<Self>> {
        let elements = rows.saturating_mul(columns);
        if !dtype.is_float()
            || width == 0
            || !(1..=entries.saturating_mul(Self::MOST_ELEMENTS)).contains(&elements)
        {
            return Ok(None);
        }
        let bytes = elements.saturating_add(entries).saturating_mul(dtype.size());
        let fill = Work::compute(entries, bytes.saturating_add(4 * entries));
        let work = [fill, Work::product(dtype, [1, rows, columns, width], false)];
        if context.costs().price(&work) >= context.costs().price(&[sparse]) {
            return Ok(None);
        }
        let left = Matrix::of(&Layout::contiguous(&shape)?, 0, 1);
        let right = Right::Strided(Matrix::of(&Layout::contiguous(&[columns, width])?, 1, 0));
        let product = Product::new(context.cpu_for_work(&work[1]), dtype, left, right);
        Ok(Some(Self { dtype, shape, product, cpu: context.cpu_for_work(&fill).clone(), work }))
    }

    fn bytes(&self) -> usize {
        self.shape[0] * self.shape[1] * self.dtype.size()
    }

    fn scratch(&self) -> usize {
        self.bytes().next_multiple_of(ALIGNMENT) + self.product.scratch(0)
    }

    /// Returns false if the sparse kernel must take over: to report a malformed matrix, or because the zeros may
    /// have met a value that is not finite. Every row of the output would then show that, so the first will do.
    fn run(
        &self,
        pattern: Pattern<'_>,
        values: &[u8],
        factor: &[u8],
        output: &mut [u8],
        scratch: &mut [u8],
    ) -> bool {
        let (matrix, scratch) = scratch.split_at_mut(self.bytes().next_multiple_of(ALIGNMENT));
        let (matrix, single) = (&mut matrix[..self.bytes()], self.dtype == DType::F32);
        let write_out = if single { Self::write_out::<f32> } else { Self::write_out::<f64> };
        if write_out(self, pattern, values, matrix).is_err() {
            return false;
        }
        self.product.run(matrix, factor, output, &Epilogue::default(), scratch);
        let first = &output[..output.len() / self.shape[0]];
        match single {
            true => elements::<f32>(first).iter().all(|value| value.is_finite()),
            false => elements::<f64>(first).iter().all(|value| value.is_finite()),
        }
    }

    fn write_out<T: Pod + AddAssign + Send + Sync>(
        &self,
        pattern: Pattern<'_>,
        values: &[u8],
        matrix: &mut [u8],
    ) -> Result<(), Malformed> {
        let (values, columns) = (elements::<T>(values), self.shape[1]);
        let rows_per_task = 4096usize.div_ceil(columns);
        self.cpu.try_for_each(
            Chunks::new(elements_mut::<T>(matrix), rows_per_task * columns),
            |task, rows| {
                rows.fill(T::zeroed());
                for (row, bounds) in
                    rows.chunks_mut(columns).zip(pattern.offsets[task * rows_per_task..].windows(2))
                {
                    let entries = bounds[0] as usize..bounds[1] as usize;
                    for (&column, &value) in
                        pattern.columns.get(entries.clone()).ok_or(Malformed)?.iter().zip(&values[entries])
                    {
                        *row.get_mut(column as usize).ok_or(Malformed)? += value;
                    }
                }
                Ok(())
            },
        )
    }
}
