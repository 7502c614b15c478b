//! Ops whose output has one entry for each element that a mask picks.

use std::iter;

use nd4r_indexing::{Dims, Index, Key, Layout, NDIndex, Shape, mask, resolve_axis};
use nd4r_kernels::gather::{Mask, gather};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};

use super::Indexer;
use crate::{
    Binding, Call, Context, Fact, Inferred, Op, PerOutput, Result, Staging, Step, arity, elements_mut, ensure,
};

/// The indices of the elements that are not zero, in row-major order, as `int64` of shape `[rank, count]`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NonZero;

impl Op for NonZero {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        arity::<1>(inputs).map(|_| [DType::I64].into())
    }

    fn infer(&self, _: &[Fact<'_>]) -> Result<Inferred> {
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let (shape, len) = (inputs[0].shape(), inputs[0].layout.len());
        // In a layout that steps along one axis alone, an element's position is its index on that axis.
        let counter = |axis| {
            let strides: Dims<isize> = (0..shape.len()).map(|other| (other == axis).into()).collect();
            Ok(Layout::new(shape, &strides, 0)?.coalesced())
        };
        let counters = (0..shape.len()).map(counter).collect::<Result<Vec<_>>>()?;
        let (cpu, tally) = (context.cpu_for(len / 2).clone(), Mask::tally_len(len));
        let step = Step::late(move |call| {
            let mask = Mask::new(&cpu, call.inputs[0].bytes, &mut elements_mut(call.scratch)[..tally]);
            let indices = elements_mut(call.late.allocate(0, &[counters.len(), mask.count()])?);
            let rows = indices.chunks_exact_mut(mask.count().max(1));
            rows.zip(&counters).for_each(|(row, counter)| mask.indices(counter, row));
            Ok(())
        });
        let staging = Staging::new(inputs, context).contiguous(0).cast(0, DType::Bool);
        staging.bind(|_| Ok(step.with_scratch(tally * size_of::<usize>())))
    }
}

/// NumPy's and ONNX's `Compress`: the slices along an axis for which a vector, input 1, is not zero. Slices
/// beyond the vector's end are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compress {
    /// The axis that the vector runs along.
    pub axis: isize,
}

impl Op for Compress {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        arity(inputs).map(|[data, _]| [data].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        resolve_axis(self.axis, inputs[0].rank())?;
        ensure!(
            inputs[1].rank() == 1,
            "the condition must be a vector, but has shape {:?}",
            inputs[1].shape()
        );
        Ok(Inferred::AfterRunning)
    }

    fn bind(&self, inputs: &[Fact<'_>], _: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let layout = inputs[0].layout.clone().narrow(axis, 0..inputs[1].shape()[0])?;
        let index = iter::repeat_n(NDIndex::All, axis).chain([NDIndex::Array(Indexer::Mask)]).collect();
        let step =
            masked_step(index, &Fact { layout: &layout, ..inputs[0] }, &[layout.shape()[axis]], context);
        Staging::new(inputs, context).contiguous(1).cast(1, DType::Bool).bind(|_| Ok(step))
    }
}

/// Applies an index whose only array is a mask of `shape`: the first flags of input 1, which is contiguous.
pub(super) fn masked_step(
    index: Index<Indexer>,
    data: &Fact<'_>,
    shape: &[usize],
    context: &Context,
) -> Step {
    let (layout, shape, size) = (data.layout.clone(), Shape::from_slice(shape), data.dtype.size());
    let (len, direct) = (shape.iter().product(), layout.is_contiguous() && layout.shape() == &shape[..]);
    let (tally, entries) = (Mask::tally_len(len), if direct { 0 } else { len });
    let cpu = context.cpu_for(len / 2 + layout.len() * size / 32).clone();
    let step = Step::late(move |Call { inputs, scratch, late, .. }| {
        let (flags, surplus) = inputs[1].bytes.split_at(len);
        ensure!(mask::count(surplus) == 0, "the condition picks a slice beyond the {len} that there are");
        let (tally, table) = scratch.split_at_mut(tally * size_of::<usize>());
        let mask = Mask::new(&cpu, flags, elements_mut(tally));
        let picks = index.picks(&layout, &[Key::Mask { shape: &shape, count: mask.count() }])?;
        let output = late.allocate(0, picks.shape())?;
        if direct {
            mask.compress(size, &inputs[0].bytes[layout.span().start * size..], output);
        } else {
            let table = elements_mut(&mut table[..mask.count() * size_of::<isize>()]);
            picks.masked().for_each(|covered| mask.positions(covered, table));
            gather(&cpu, size, inputs[0].bytes, &picks, table, output);
        }
        Ok(())
    });
    step.with_scratch((tally + entries) * size_of::<usize>())
}
