//! Reads the elements that index arrays pick.

use std::cmp::Ordering;

use nd4r_indexing::{Dims, Index, Picks, Shape, element_count, resolve_axis};
use nd4r_kernels::gather::{gather, gather_directly, prefers_no_table};
use nd4r_types::DType;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{
    Address, Indexer,
    address::{Table, mask_counts, stage_arrays},
    masks::masked_step,
};
use crate::{Binding, Context, Fact, Inferred, Need, Op, PerOutput, Result, Step, View};

/// NumPy's `take` and ONNX's `Gather`: the axes of the indices, input 1, replace one axis of the data.
/// The output's axes nest as the data's do. An index may count from the end, and one out of range is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gather {
    /// The axis that the indices count along.
    pub axis: isize,
}

impl Op for Gather {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        Address::Axis(self.axis).check(1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (data, axis) = (inputs[0].shape(), resolve_axis(self.axis, inputs[0].rank())?);
        let shape: Shape =
            data[..axis].iter().chain(inputs[1].shape()).chain(&data[axis + 1..]).copied().collect();
        element_count(&shape)?;
        Ok(Inferred::one(&shape))
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        let axis = resolve_axis(self.axis, inputs[0].rank())?;
        let (order, added) = (inputs[0].layout.order(), inputs[1].rank());
        let place = order.iter().position(|&other| other == axis).unwrap_or(axis);
        let in_output = |&other: &usize| match other.cmp(&axis) {
            Ordering::Less => other..other + 1,
            Ordering::Equal => axis..axis + added,
            Ordering::Greater => other + added - 1..other + added,
        };
        stage_arrays(inputs, 1, context).bind(|inputs| {
            let picks = Picks::along(&inputs[0].layout.permute(&order)?, place, inputs[1].layout)?;
            let step = read_step(picks.calling_the_axis(axis), inputs[0].dtype, shapes, context)?;
            step.even_if_empty(false).in_order(0, &order.iter().flat_map(in_output).collect::<Dims<_>>())
        })
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

/// The elements of input 0 at an address: NumPy's indexing and `take_along_axis`, and ONNX's `GatherElements`
/// and `GatherND`. An index without arrays gives a view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pick(pub Address);

impl Pick {
    /// With a mask and no other array, the step counts as it runs, and need not be bound for each mask.
    fn lone_mask(&self) -> Option<&Index<Indexer>> {
        if let Address::Index(index) = &self.0 {
            index.arrays().eq([&Indexer::Mask]).then_some(index)
        } else {
            None
        }
    }
}

impl Op for Pick {
    fn types(&self, inputs: &[DType]) -> Result<PerOutput<DType>> {
        self.0.check(1, inputs).map(|()| [inputs[0]].into())
    }

    fn infer(&self, inputs: &[Fact<'_>]) -> Result<Inferred> {
        let (data, arrays) = (inputs[0].layout, &inputs[1..]);
        match &self.0 {
            Address::Index(index) if arrays.is_empty() => Ok(Inferred::one(index.view(data)?.shape())),
            at if self.lone_mask().is_some() => at.picks(data, arrays, &[0]).map(|_| Inferred::AfterRunning),
            at => Ok(Inferred::one(at.picks(data, arrays, &mask_counts(arrays)?)?.shape())),
        }
    }

    fn bind(&self, inputs: &[Fact<'_>], shapes: &[Shape], context: &Context) -> Result<Binding> {
        if let (Address::Index(index), [data]) = (&self.0, inputs) {
            return Ok(Binding::View(index.view(data.layout)?));
        }
        let staging = stage_arrays(inputs, 1, context);
        if let Some(index) = self.lone_mask() {
            return staging.bind(|_| Ok(masked_step(index.clone(), &inputs[0], inputs[1].shape(), context)));
        }
        let counts = mask_counts(&inputs[1..])?;
        staging.bind(|inputs| {
            read_step(
                self.0.picks(inputs[0].layout, &inputs[1..], &counts)?,
                inputs[0].dtype,
                shapes,
                context,
            )
        })
    }

    fn needs(&self, input: usize) -> Need {
        if self.lone_mask().is_some() { Need::Data } else { self.0.need(1, input) }
    }

    fn handles_codes(&self) -> bool {
        true
    }
}

fn read_step(picks: Picks, dtype: DType, shapes: &[Shape], context: &Context) -> Result<Step> {
    let table = Table::new(picks, dtype, context);
    let direct = !shapes[0].contains(&0) && prefers_no_table(&table.picks, dtype.size());
    let (scratch, work) = (if direct { 0 } else { table.bytes() }, table.work);
    let step = Step::new(shapes, move |call| {
        let (Table { picks, cpu, .. }, source, target) =
            (&table, call.inputs[0].bytes, &mut *call.outputs[0]);
        if direct {
            let arrays: SmallVec<[_; 4]> = call.inputs[1..].iter().map(View::data).collect();
            return Ok(gather_directly(cpu, dtype.size(), source, picks, &arrays, target)?);
        }
        gather(cpu, dtype.size(), source, picks, table.fill(&call.inputs[1..], call.scratch)?, target);
        Ok(())
    });
    Ok(step?.with_scratch(scratch).with_work(work).even_if_empty(scratch > 0))
}
