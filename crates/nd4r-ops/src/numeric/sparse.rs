//! The product of a sparse matrix and a dense one.

use nd4r_indexing::Shape;
use nd4r_kernels::sparse::{Pattern, multiply};
use nd4r_types::{DType, Kind};
use serde::{Deserialize, Serialize};

use crate::{Binding, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, ensure, invalid};

/// Multiplies a matrix in compressed sparse rows by a dense vector or matrix.
///
/// The inputs are the `int64` row offsets, the `int32` column of each entry, the value of each entry, and
/// the dense factor. Entries that are not stored take no part, so they do not spread NaN or infinity.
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
        let work = (inputs[1].layout.len() + shapes[0][0]).saturating_mul(width.div_ceil(8));
        let cpu = context.cpu_for(work).clone();
        let staging = (0..4).fold(Staging::new(inputs, context), Staging::contiguous);
        staging.cast(2, computed).cast(3, computed).narrow(0, computed, dtype).bind(|_| {
            Step::new(shapes, move |call| {
                let pattern = Pattern { offsets: call.inputs[0].data(), columns: call.inputs[1].data() };
                let (values, dense) = (call.inputs[2].bytes, call.inputs[3].bytes);
                multiply(&cpu, computed, pattern, values, dense, width, call.outputs[0])
                    .map_err(|error| invalid!("{error}"))
            })
        })
    }
}
