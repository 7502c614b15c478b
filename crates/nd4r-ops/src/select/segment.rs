//! Reduces the rows that share a segment number.

use nd4r_indexing::{Layout, Picks, Shape, copy, element_count};
use nd4r_kernels::gather::scatter;
use nd4r_types::{DType, Kind, Scalar};
use serde::{Deserialize, Serialize};

use super::{Combine, address::Table};
use crate::{
    Binding, Context, Error, Fact, Inferred, Integers, Need, Op, PerOutput, Result, Staging, Step,
    elements_mut, ensure, invalid,
};

/// Reduces the rows of input 0 by their segment numbers, input 1, whose shape is the start of the data's.
/// The numbers need not be sorted. Floats are added and multiplied in 64 bits, so long segments stay accurate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// The reduction.
    pub fold: Fold,
    /// The number of segments, which is the length of the output.
    pub count: Integers,
}

/// What [`Segment`] makes of a segment's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fold {
    /// Their sum, or 0 if there are none.
    Sum,
    /// Their mean, or NaN if there are none. Integers give `float64`.
    Mean,
    /// Their product, or 1 if there are none.
    Product,
    /// Their minimum, or the type's highest value if there are none.
    Min,
    /// Their maximum, or the type's lowest value if there are none.
    Max,
}

impl Fold {
    fn combine(self) -> Combine {
        match self {
            Self::Sum | Self::Mean => Combine::Add,
            Self::Product => Combine::Mul,
            Self::Min => Combine::Min,
            Self::Max => Combine::Max,
        }
    }

    fn identity(self, dtype: DType) -> Scalar {
        match (self, dtype.integer_range()) {
            (Self::Sum | Self::Mean, _) => 0.into(),
            (Self::Product, _) => 1.into(),
            (Self::Min | Self::Max, _) if dtype == DType::Bool => (self == Self::Min).into(),
            (Self::Min, range) => range.map_or(f64::INFINITY.into(), |range| Scalar::Int(*range.end())),
            (Self::Max, range) => range.map_or(f64::NEG_INFINITY.into(), |range| Scalar::Int(*range.start())),
        }
    }

    /// The types that it accumulates in and that it gives. Integers widen as in NumPy's `sum`.
    fn types(self, dtype: DType) -> (DType, DType) {
        match (self, dtype.kind()) {
            (Self::Min | Self::Max, _) => (dtype.computed_as(), dtype),
            (_, Kind::Float | Kind::Complex) => (dtype.promote(DType::F64), dtype),
            (Self::Mean, _) => (DType::F64, DType::F64),
            (_, Kind::Unsigned) => (DType::U64, DType::U64),
            _ => (DType::I64, DType::I64),
        }
    }
}

impl Op for Segment {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Integers::check(&[Some(&self.count)], 2, inputs)?;
        ensure!(inputs[1].is_integer(), "segment numbers must be integers, but have type {}", inputs[1]);
        if !self.fold.combine().supports(inputs[0]) {
            return Err(Error::unsupported_type(format_args!("segment {:?}", self.fold), inputs[0]));
        }
        Ok([self.fold.types(inputs[0]).1].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (data, numbers) = (inputs[0].shape(), inputs[1].shape());
        let row = data.strip_prefix(numbers);
        let row = row.ok_or_else(|| {
            invalid!("segment numbers of shape {numbers:?} do not match the start of {data:?}")
        })?;
        let mut shape = self.count.sizes(inputs, "the number of segments")?;
        ensure!(shape.len() == 1, "the number of segments must be one integer, found {shape:?}");
        shape.extend_from_slice(row);
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let (fold, (wide, result)) = (self.fold, self.fold.types(inputs[0].dtype));
        let (output, mut identity) = (Layout::contiguous(&shapes[0])?, [0; 16]);
        fold.identity(wide).write(wide, &mut identity, 0);
        let clear = copy::Plan::packing(wide.size(), &Layout::scalar().broadcast_to(&[output.len()])?);
        let (segments, row) = (shapes[0][0], shapes[0][1..].iter().product::<usize>());
        Staging::new(inputs, context).cast(1, DType::I64).narrow(0, wide, result).bind(|inputs| {
            let table = Table::new(Picks::along(&output, 0, inputs[1].layout)?, wide, context);
            let tally = if fold == Fold::Mean { segments * size_of::<u64>() } else { 0 };
            let scratch = tally + table.bytes();
            let step = Step::new(shapes, move |call| {
                let (data, (tally, scratch)) = (call.inputs[0], call.scratch.split_at_mut(tally));
                let (entries, target) = (table.fill(&call.inputs[1..2], scratch)?, &mut *call.outputs[0]);
                clear.run(&identity, target);
                scatter(
                    fold.combine(),
                    (data.bytes, data.dtype, data.layout),
                    (&table.picks, entries),
                    (target, wide),
                );
                if fold == Fold::Mean {
                    divide_by_counts(elements_mut(target), entries, row, elements_mut(tally));
                }
                Ok(())
            });
            Ok(step?.with_scratch(scratch))
        })
    }

    fn needs(&self, input: usize) -> Need {
        Integers::need(&[Some(&self.count)], input)
    }
}

/// `entries` are positions of rows of `row` elements. Complex sums are seen as their parts.
fn divide_by_counts(sums: &mut [f64], entries: &[isize], row: usize, counts: &mut [u64]) {
    counts.fill(0);
    entries.iter().for_each(|&entry| counts[entry as usize / row] += 1);
    for (sums, &count) in sums.chunks_exact_mut(sums.len() / counts.len()).zip(&*counts) {
        sums.iter_mut().for_each(|sum| *sum /= count as f64);
    }
}
